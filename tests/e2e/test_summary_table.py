"""A summary's rows for each tick, its filters and its failed runs; and the guide's recipes for that table."""

import collections
import csv
import importlib.util
import io
import json
import random
import subprocess
import sys
from decimal import Decimal

import pytest
from support import ROOT, conda_program, require
from support.manual import blocks
from support.recordings import T0, Recording, pick, summary_rows

TABLE = ("--every", "tick", "--scope", "workload")


def describe(recording, second, target, **metadata):
    with open(recording.directory / "targets.jsonl", "a") as file:
        print(json.dumps({"timestamp": T0 + round(second * 1000), "sensor": recording.sensor, "target": target,
                          "metadata": metadata}), file=file)


def two_socket_nodes(directory, seed):
    """Returns the microjoules and the CPU time of each row. Some targets come and go, and one tick is long."""
    generator, expected = random.Random(seed), {}
    for node in "mn":
        recording = Recording(directory / node, node).record("start", 0, period_ms=1000)
        recording.record("overrun", 6, interval_ns=2 * 10 ** 9)
        for target, name in (("/a", "007"), ("/b", "NA"), ("/c", 'x, "y"')):
            describe(recording, 1, target, container_name=name)
        for second in (1, 2, 3, 4, 6, 7):
            for socket in (0, 1):
                recording.row("energy_total", second, "all", socket, pkg_uj=10 ** 8, pkg_idle_uj=1,
                              pkg_unattributed_uj=1)
            for target in ["/a", *generator.sample(["/b", "/c", "/nameless"], 2)]:
                uj, ns = ([generator.randrange(10 ** 7) for _ in range(count)] for count in (2, 4))
                for socket, value in enumerate(uj):
                    recording.row("energy", second, target, socket, pkg_uj=value)
                with open(recording.directory / "core.csv", "a") as file:
                    file.write("" if file.tell() else "timestamp,sensor,target,socket,cpu,cpu-clock\n")
                    file.writelines(f"{T0 + second * 1000},{node},{target},{cpu % 2},{cpu},{value}\n"
                                    for cpu, value in enumerate(ns))
                expected[T0 + second * 1000, node, target] = (sum(uj), sum(ns), 2 if second == 6 else 1)
    return expected


@pytest.mark.sanitize
@pytest.mark.parametrize("seed", range(3))
def test_the_table_has_one_row_for_each_tick_and_target(cli, tmp_path, seed):
    expected = two_socket_nodes(tmp_path / "out", seed)
    rows = summary_rows(cli, "out", *TABLE)
    assert len(rows) == len(expected)
    assert {(row["timestamp"], row["node"], row["target"]):
            (row["pkg_joules"] * 10 ** 6, row["cpu-clock"], row["seconds"]) for row in rows} == expected
    assert set(pick(rows, "scope", "complete", "coverage_percent")) == {("workload", True, 100)}
    assert all(row["window_seconds"] == row["seconds"] for row in rows)
    assert set(pick(rows, "name", target="/a")) == {("007",)}


@pytest.mark.parametrize("recipe", ["workloads.py", "workloads.sql"])
def test_the_guides_recipe_gives_the_true_totals(cli, tmp_path, recipe):
    expected = collections.defaultdict(lambda: [0, 0, 0])
    for (_, node, target), values in two_socket_nodes(tmp_path / "out", 0).items():
        expected[node, target] = [total + value for total, value in zip(expected[node, target], values)]
    unmetered = Recording(tmp_path / "out/o", "o")
    for second in (1, 2):
        unmetered.row("core", second, "/a", **{"cpu-clock": 10 ** 9})
    (tmp_path / "ticks.csv").write_text(cli("summary", "out", *TABLE).stdout)
    [script] = [block.text for block in blocks(ROOT / "docs/storing.md") if block.file == recipe]
    if recipe.endswith(".py"):
        require(importlib.util.find_spec("pandas"), "the recipe needs python3-pandas")
    command = [sys.executable, "-"] if recipe.endswith(".py") else [conda_program("duckdb-cli", "duckdb"), "-csv"]
    output = subprocess.run(command, input=script, cwd=tmp_path, text=True, stdout=subprocess.PIPE, check=True).stdout
    rows = {(row["node"], row["target"]): row for row in csv.DictReader(io.StringIO(output))}
    unmeasured = rows.pop(("o", "/a"))
    assert unmeasured["pkg_joules"] in ("", "NULL") and unmeasured["incomplete"] == "2"
    assert rows.keys() == expected.keys()
    for key, (uj, ns, seconds) in expected.items():
        assert [float(rows[key][column]) for column in ("pkg_joules", "watts", "cpu_seconds", "incomplete")] \
            == pytest.approx([uj / 1e6, uj / 1e6 / seconds, ns / 1e9, 0], abs=1e-6)
    assert {"007", "NA", 'x, "y"'} < {row["name"] for row in rows.values()}


def test_a_tick_that_a_node_lacks_shows_in_a_row_of_all_nodes(cli, tmp_path):
    Recording(tmp_path / "out/m", "m").ticks([1, 2, 3, 4, 5])
    Recording(tmp_path / "out/n", "n").record("start", 0, period_ms=1000).ticks([1, 2, 4, 5])
    pooled = ("out", *TABLE, "--by", "kind")
    assert pick(summary_rows(cli, *pooled), "pkg_watts", "complete") \
        == [(16, True), (16, True), (8, False), (16, True), (16, True)]
    assert pick(summary_rows(cli, *pooled, "--where", "node=m"), "pkg_watts", "complete") == [(8, True)] * 5
    Recording(tmp_path / "out/o", "o").ticks([0.5, 1, 1.5, 2])
    assert "add node to --by" in cli("summary", *pooled).stderr


def test_the_tables_memory_does_not_grow_with_its_ticks(cli, tmp_path):
    def peak_kb(name, ticks):
        (tmp_path / name).write_text("timestamp,sensor,target,socket,cpu,cycles\n" + "".join(
            f"{T0 + tick * 100},n,/t{target},0,0,1\n" for tick in range(ticks) for target in range(4)))
        result = cli("summary", name, *TABLE, "--where", "target!=/t0", prefix=["/usr/bin/time", "-f", "%M"])
        assert result.stdout.count("\n") == 1 + 3 * ticks
        return int(result.stderr)

    assert peak_kb("long.csv", 30000) < peak_kb("short.csv", 300) + 1024


@pytest.fixture
def campaign(tmp_path):
    """Four runs of 2 s. The second fails, and begins as the first ends. The last has no command."""
    recording = Recording(tmp_path / "out")
    for start, command, status in ((0, "xz", 0), (2, "xz", 3), (6, "ls [ab]", 0), (10, "none", None)):
        recording.record("start", start, period_ms=1000).ticks([start + 1, start + 2])
        for target, own in (("all", {}), ("/a", {"namespace": "shop", "pod_name": "web-1"}), ("/b", {})):
            describe(recording, start + 1, target, label_cmd=command, **own)
        if status is not None:
            recording.record("exit", start + 2, exit_status=status, elapsed_ns=2 * 10 ** 9)
        recording.record("stop", start + 2, interval_ns=10 ** 9)


@pytest.mark.sanitize
def test_a_failed_run_is_marked_and_has_rows_of_its_own(cli, campaign):
    rows = summary_rows(cli, "out", "--by", "label:cmd", "--scope", "machine")
    assert sorted(pick(rows, "label_cmd", "exit_status", "pkg_joules", "seconds")) \
        == [("ls [ab]", 0, 80, 2), ("none", None, 80, 2), ("xz", 0, 80, 2), ("xz", 3, 80, 2)]
    assert [row["exit_status"] for row in rows if "failed, with exit status 3" in row["notes"]] == [3]
    assert set(pick(rows, "coverage_percent")) == {(Decimal("66.666667"),)}
    assert [row["exit_status"] for row in summary_rows(cli, "out", *TABLE, "--where", "target=/a")] \
        == [0, 0, 3, 3, 0, 0, None, None]
    table = cli("summary", "out")
    assert "exit_status" in table.stdout and "failed" in table.stdout and "--where exit_status=0" in table.stderr
    assert pick(summary_rows(cli, "out", "--from", "+2s", "--to", "+3s"), "exit_status", target="/a") == [(3,)]
    good = cli("summary", "out", "--json", "--where", "exit_status=0")
    assert pick(json.loads(good.stdout), "pkg_joules", target="/a") == [(24,)] and "failed" not in good.stderr


def test_an_exit_may_be_stamped_after_the_last_tick_and_be_stored_twice(cli, tmp_path):
    for output in "ab":
        recording = Recording(tmp_path / output).record("start", 0, period_ms=1000).ticks([1, 2, 3])
        recording.record("exit", 3.002, exit_status=1).record("stop", 3, interval_ns=10 ** 9 // 2)
    assert pick(summary_rows(cli, "a", "b", "--scope", "machine"), "exit_status", "seconds") == [(1, 2.5)]


def test_good_runs_add_no_column_unless_asked(cli, tmp_path):
    Recording(tmp_path / "out").record("start", 0, period_ms=1000).ticks([1, 2]).record("exit", 2, exit_status=0)
    assert "exit_status" not in cli("summary", "out", "--csv").stdout
    assert set(pick(summary_rows(cli, "out", "--by", "exit_status"), "exit_status")) == {(0,)}


@pytest.mark.parametrize("conditions, joules", [
    (["label:cmd=xz"], {"/a": 24, "/b": 8, "all": 160}),
    (["Label:cmd=ls [ab]"], {"/a": 12, "/b": 4, "all": 80}),
    (["label_cmd=xz", "label:cmd=none", "pod=web-*"], {"/a": 36}),
    (["label:cmd!=xz", "label:cmd!=none", "namespace="], {"/b": 4, "all": 80}),
    (["namespace=*", "exit_status!=3"], {"/a": 36}),
])
def test_where_keeps_what_matches(cli, campaign, conditions, joules):
    found = collections.Counter()
    for row in summary_rows(cli, "out", "--scope", "Workload,machine", *(f"--where={each}" for each in conditions)):
        found[row["target"]] += row["pkg_joules"]
    assert found == joules


def test_where_changes_no_share_and_no_coverage(cli, campaign):
    flags = ("out", "--share-idle", "--every", "3s", "--by", "target", "--by", "label:cmd")
    assert summary_rows(cli, *flags, "--where", "label:cmd=none", "--where", "target=/b") \
        == [row for row in summary_rows(cli, *flags) if (row["label_cmd"], row["target"]) == ("none", "/b")] != []


def test_where_warns_of_a_name_that_was_learnt_late(cli, tmp_path):
    describe(Recording(tmp_path / "out").ticks([1, 2, 3]), 2, "/a", pod_name="web")
    assert "had no pod in their first ticks" in cli("summary", "out", "--where", "pod=web").stderr


def test_a_key_need_not_occur_in_the_window(cli, tmp_path):
    describe(Recording(tmp_path / "out").ticks([1, 2, 3]), 3, "/a", label_run="1")
    assert set(pick(summary_rows(cli, "out", "--by", "label:run", "--to", "+1s"), "label_run")) == {(None,)}


@pytest.mark.sanitize
@pytest.mark.parametrize("flags, status, message", [
    ("--by cmd", 2, '--by: no target has "cmd"; did you mean "label:cmd"?'),
    ("--by label:cdm --every tick", 2, 'no target has "label:cdm"; did you mean "label:cmd"?'),
    ("--by lable:cmd", 2, 'did you mean "label:cmd"?'),
    ("--by pods", 2, 'did you mean "pod"?'),
    ("--by colour", 2, "label:cmd"),
    ("--where namspace!=shop --every 1s", 2, '--where: no target has "namspace"; did you mean "namespace"?'),
    ("--where scope=idle", 2, "--scope"),
    ("--where xz", 2, "KEY=VALUE"),
    ("--where !=xz", 2, "KEY=VALUE"),
    ("--where label:cmd=XZ", 1, 'its values include "xz", "ls [ab]", "none"'),
    ("--where image=x --json", 1, "no target has that key"),
    ("--where namespace=shop --where target=/b", 1, "nothing meets all"),
    ("--where namespace=shop --scope idle", 1, "no row that --where keeps"),
    ("--scope workloads", 2, "workload"),
    ("--every ticks", 2, '"tick"'),
])
def test_a_slip_prints_no_rows(cli, campaign, flags, status, message):
    result = cli("summary", "out", *flags.split(), expect=status)
    assert message in result.stderr and result.stdout == ""
