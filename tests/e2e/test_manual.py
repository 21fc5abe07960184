"""The manual's commands run and print what it shows, its configs load, and its links lead somewhere."""

import ast
import contextlib
import importlib.util
import json
import re
import subprocess
import sys

import pytest

from support import ROOT, conda_program, require
from support.gpus import example_gpu
from support.manual import FENCE, ExampleMachine, blocks
from support.users import counting_capability

INDEX = ROOT / "docs/README.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
GUIDES = [ROOT / "docs" / name for name in re.findall(r"^\d+\. \[.*?\]\((.*?)\)", INDEX.read_text(), re.M)]
RUNNABLE = [page for page in PAGES if any(block.steps() and not block.not_run for block in blocks(page))]
WITHOUT_WORKLOADS = {"measuring.md", "comparing.md", "energy.md"}
# A number, with the prefix or unit by which a table scales it.
QUANTITY = re.compile(r"<?\d+(\.\d+)?([kMG]\b| [nuµm]?s\b| [uµmk]?[JW]\b)?")


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def missing_lines(shown, output):
    """The lines that a page shows and the command did not print, whatever their numbers and spacing."""
    def shapes(text):
        return [" ".join(QUANTITY.sub("0", line).split()) for line in text.splitlines()]

    printed = shapes(output)
    return [line for line, shape in zip(shown.splitlines(), shapes(shown))
            if shape not in ("", "...")
            and not any(re.fullmatch(".*".join(map(re.escape, shape.split("..."))), other) for other in printed)]


def like_the_manuals_machine(cli, sysfs):
    """It has one socket, the TSC and no hardware event, and CAP_PERFMON is enough to count."""
    events = {event["name"].lower() for event in json.loads(cli("events", "--json").stdout)}
    return (len(sysfs.sockets) == 1 and events & {"tsc", "aperf", "cycles"} == {"tsc"}
            and counting_capability() == "perfmon")


@each(RUNNABLE)
def test_the_commands_run_and_print_what_is_shown(page, request, cli, cgroup, sysfs, tmp_path):
    machine = ExampleMachine(tmp_path, cgroup, sysfs)
    commands = "\n".join(command for block in blocks(page) if not block.not_run for command, _ in block.steps())
    if "kubectl" in commands:
        (machine.bin / "kubectl").symlink_to(conda_program("kubernetes-client", "kubectl"))
    if "helm" in commands:
        (machine.bin / "helm").symlink_to(conda_program("kubernetes-helm", "helm"))
    if "duckdb" in commands:
        (machine.bin / "duckdb").symlink_to(conda_program("duckdb-cli", "duckdb"))
    if "python3" in commands:
        require(importlib.util.find_spec("pandas"), "the manual's scripts need python3-pandas")
        (machine.bin / "python3").symlink_to(sys.executable)
    if any(block.file and "MONGODB_URI" in block.text for block in blocks(page)):
        machine.env["MONGODB_URI"] = request.getfixturevalue("mongod").uri
    if page.name not in WITHOUT_WORKLOADS:
        machine.start_workloads()
    with example_gpu(machine, tmp_path) if page.name == "gpus.md" else contextlib.nullcontext():
        ran = machine.run(blocks(page))
    if like_the_manuals_machine(cli, sysfs):
        for command, shown, output in ran:
            assert missing_lines(shown, output) == [], f"`{command}` printed:\n{output}"


def test_output_may_differ_only_in_numbers_and_in_what_is_left_out():
    output = "sensor: counting 3 cgroups\nworkload  web  722 mJ  1.04k\n"
    assert missing_lines("...\nworkload web   2.73 J  57\nsensor: ... cgroups\n", output) == []
    assert missing_lines("workload db 2.73 J 57\nworkload web 2.73 J\n", output) == [
        "workload db 2.73 J 57", "workload web 2.73 J"]


def test_each_guide_opens_with_a_command_and_its_output():
    assert len(GUIDES) > 1
    for page in GUIDES:
        opening = page.read_text().split("\n## ")[0]
        assert any(block.text in opening and not block.not_run and any(shown.strip(".\n") for _, shown in block.steps())
                   for block in blocks(page)), page


@each([page for page in PAGES if blocks(page)])
def test_every_block_parses_and_every_config_loads(page, cli, tmp_path):
    assert page.read_text().count("\n```") == 2 * len(blocks(page)), "a block is not closed, or is malformed"
    for block in blocks(page):
        assert block.language in {"console", "sh", "json", "jsonl", "python", "yaml", "js", "promql", "sql", "xml",
                                  "text"}
        for command, _ in block.steps():
            subprocess.run(["bash", "-n", "-c", command], check=True)
        for path in re.findall(r"(?<![\w/])(?:scripts|tests|bench|docker)/[\w./-]*\w", f"{block.not_run} {block.text}"):
            assert (ROOT / path).exists(), path
        if block.language == "json":
            (tmp_path / "shown.json").write_text(block.text)
            result = cli("check", "--config-only", "-c", "shown.json",
                         env={"NODE_NAME": "node-1", "MONGODB_URI": "mongodb://127.0.0.1"})
            assert result.stdout.startswith("ok"), block.text
        elif block.language == "jsonl":
            assert {"timestamp", "sensor"} <= set(json.loads(block.text))
        elif block.language == "python":
            ast.parse(block.text)


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", prose(page), re.M)}


def links(page):
    """The file and the anchor of each relative link."""
    return [((page.parent / path).resolve() if path else page, anchor)
            for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page))]


def test_every_link_leads_to_a_file_and_a_heading():
    assert [f"{page.name}: {target}#{anchor}" for page in PAGES for target, anchor in links(page)
            if not target.exists() or (anchor and anchor not in anchors(target))] == []


def test_the_index_lists_every_page():
    assert set(ROOT.glob("docs/*.md")) - {target for target, _ in links(INDEX)} == {INDEX}
