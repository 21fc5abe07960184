"""Rules as users write them, seen through `sensor targets` and `sensor explain`."""

import json
import re

import pytest

from support import layouts, wait_until

ID = "a" * 64
POD = "97da3f9e-bf4f-8493-0c23-d5c56467f1c3"


@pytest.fixture
def targets(cli, cgroup):
    def run(**keys):
        listed = json.loads(cli("targets", "--json", config={"cgroup_basepath": cgroup, **keys}).stdout)
        return {each["target"]: each for each in listed}

    return run


@pytest.fixture
def explain(cli, cgroup):
    def run(*paths, **keys):
        answers = []
        for line in cli("explain", *paths, config={"cgroup_basepath": cgroup, **keys}).stdout.splitlines():
            if line.startswith("  "):
                answers[-1].update([line[2:].split(": ", 1)])
            else:
                answers.append({"path": line})
        return answers

    return run


def test_explain_knows_every_layout_without_its_directories(explain):
    rows = layouts.rows()
    answers = explain(*(row["path"] for row in rows), names={"enabled": False})
    assert [answer["target"] for answer in answers] == [row["target"] for row in rows]
    for row, answer in zip(rows, answers):
        layouts.check(row, answer)


def test_explain_takes_a_path_in_any_usual_spelling(explain, cgroup):
    spellings = ["/a.service/x", "a.service/x/", "./a.service//x", f"{cgroup}/a.service/x",
                 f"0::/{cgroup.path.name}/a.service/x"]
    assert {(answer["path"], answer["target"]) for answer in explain(*spellings)} == {("/a.service/x", "/a.service")}


def test_explain_says_why_a_path_is_not_counted(explain, cgroup):
    cgroup.make("system.slice/a.service")
    answers = explain("/scratch/x", "/system.slice", "/system.slice/a.service", "/",
                      rules=[{"name": "no-scratch", "pattern": "^/scratch$", "action": "ignore"}],
                      select={"deny": {"kind": "unit"}})
    assert [answer["target"] for answer in answers] == ["none"] * 4
    for answer, cause in zip(answers, ['"no-scratch"', "only holds", "select excludes", "rest_of_machine"]):
        assert cause in answer["reason"]


@pytest.mark.parametrize("arguments, message", [
    ([], "expected a cgroup path"), (["/a/../b"], '".."'), (["/a" * 101], "deep"), (["/" + "a" * 5000], "limit"),
    (["/sys/fs/cgroup/elsewhere"], "not below the base path"),
    (["0::/../../system.slice/x.scope"], "cgroup namespace"), (["7:perf_event:/.."], "cgroup namespace"),
    (["/../x.scope"], "cgroup namespace"),
])
def test_explain_refuses_what_is_no_cgroup_path(cli, cgroup, arguments, message):
    assert message in cli("explain", *arguments, config={"cgroup_basepath": cgroup}, expect=2).stderr


def test_the_table_shows_kind_rule_name_and_what_encloses(cli, cgroup):
    cgroup.make(f"containerd.service/docker-{ID}.scope")
    cgroup.make(b"red\x1b[31m")
    cgroup.child("containerd.service").start_burn(1, rest_ms=1000)
    wait_until(lambda: (cgroup.path / "containerd.service/cgroup.procs").read_text(), "the process to join")
    lines = [line.split() for line in cli("targets", "-p", cgroup).stdout.splitlines()]
    assert lines == [
        ["KIND", "RULE", "NAME", "ENCLOSES", "TARGET"],
        ["unit", "systemd", "containerd.service", "yes", "/containerd.service"],
        ["container", "docker", "-", "-", f"/containerd.service/docker-{ID}.scope"],
        ["cgroup", "leaf", "-", "-", "/red\\x1b[31m"],
    ]


@pytest.mark.sanitize
def test_users_rules_come_first_then_drop_ins_in_order_then_built_ins(targets, cgroup, tmp_path):
    for name in ("a.service", "b.service", "c.service", "d.service"):
        cgroup.make(name)
    files = {
        "10-first.json": b'\xef\xbb\xbf[{"Name": "first",\r\n "Pattern": "/[ab].service", "Kind": "JOB"}]\r\n',
        "20-second.JSON": b'{"rules": [{"name": "second", "pattern": "/[abc].service"}]}',
        "30-alone.json": b'{"pattern": "/nothing"}',
        ".hidden.json": b"not read",
        "notes.txt": b"not read",
    }
    (tmp_path / "rules.d").mkdir()
    for name, text in files.items():
        (tmp_path / "rules.d" / name).write_bytes(text)
    found = targets(rules=[{"name": "own", "pattern": "^/a"}], rules_directory=tmp_path / "rules.d")
    assert [(each["metadata"]["rule"], each["metadata"]["kind"]) for each in found.values()] == [
        ("own", "cgroup"), ("first", "job"), ("second", "cgroup"), ("systemd", "unit")]


def test_captures_fixed_values_and_run_labels_become_metadata(targets, cgroup):
    cgroup.make(b"team/RED/caf\xe9\\x2d1_2")
    found = targets(labels={"run": "7"}, rules=[
        {"pattern": "^/team/(?<team>[^/]+)$", "action": "describe", "transform": {"team": "lower_case"}},
        {"name": "ci", "pattern": "^/team/[^/]+/(?<job_id>[^/]+?)(?<retry>-again)?$", "kind": "job",
         "metadata": {"retry": "no", "site": 3},
         "transform": {"job_id": ["systemd_unescape", {"replace": "_", "with": ""}]}},
    ])
    assert [each["metadata"] for each in found.values()] == [
        {"rule": "ci", "kind": "job", "team": "red", "job_id": "caf\\xe9-12", "retry": "no", "site": "3",
         "label_run": "7"}]


@pytest.mark.parametrize("choice, expected", [
    (False, []), (["leaf"], [f"/docker/{ID}/sub", "/x.service"]), (["Docker"], [f"/docker/{ID}"]),
])
def test_builtin_rules_can_be_chosen(targets, cgroup, choice, expected):
    cgroup.make(f"docker/{ID}/sub")
    cgroup.make("x.service")
    assert list(targets(builtin_rules=choice)) == expected


def test_built_in_rules_see_the_place_of_the_base_path_and_users_rules_do_not(targets, cgroup):
    cgroup.make(f"docker/{ID}")
    cgroup.make(f"kubepods/burstable/pod{POD}/{ID}")
    found = targets(cgroup_basepath=f"{cgroup}/docker/", rules=[{"pattern": "docker", "action": "ignore"}])
    assert found[f"/{ID}"]["metadata"]["runtime"] == "docker"
    found = targets(cgroup_basepath=f"{cgroup}/kubepods/burstable/pod{POD}")
    assert (found[f"/{ID}"]["metadata"]["pod_uid"], found[f"/{ID}"]["metadata"]["qos"]) == (POD, "burstable")


def test_names_from_a_template_are_distinct_safe_and_unreserved(targets, cgroup):
    for path in ("lxc/web", "lxc.payload.web", "lxc/all", "lxc/=1+1", "plain", b"odd\xff", "odd\\xff"):
        cgroup.make(path)
    names = sorted(re.sub("~[0-9a-f]{8}$", "~", name) for name in targets(target_name="{container_name}"))
    assert names == ["/lxc/=1+1", "/odd\\xff", "/odd\\xff~", "/plain", "all~", "web", "web~"]


@pytest.mark.parametrize("keys, message", [
    ({"rules": [{"name": "ci", "pattern": "^/ci/(x"}]}, r'rule 1 \("ci"\).*missing closing parenthesis, at offset 7'),
    ({"rules": [{"pattern": "(?<target>.*)"}]}, '"target" is reserved'),
    ({"rules": [{"pattern": "x", "metadata": {"scope": "y"}}]}, '"scope" is reserved'),
    ({"rules": [{"pattern": "x"}, {"patern": "x"}]}, 'rule 2.*"pattern"'),
    ({"rules": [{"name": "x"}]}, '"pattern" is missing'),
    ({"rules": [{"pattern": "x", "kind": "pod"}]}, "expected container, vm, job, unit or cgroup"),
    ({"rules": [{"pattern": "x", "action": "skip"}]}, "expected monitor, ignore"),
    ({"rules": [{"pattern": "x", "transform": {"y": "lower_case"}}]}, 'no capture named "y"'),
    ({"rules": [{"pattern": "(?<y>.)", "transform": {"y": {"with": "z"}}}]}, "expected systemd_unescape"),
    ({"rules": [{"pattern": "(x)" * 65}]}, "the limit is 64"),
    ({"rules": [{"pattern": "x"}] * 1001}, "more than 1000 rules"),
    ({"rules": ["^/ci"]}, "expected an object"),
    ({"builtin_rules": ["dokcer"]}, 'named "dokcer".* docker,'),
    ({"rules_directory": "absent"}, "rules_directory: cannot list"),
])
def test_a_bad_rule_is_refused_with_its_place_and_cause(cli, keys, message):
    assert re.search(message, cli("targets", config=keys, expect=2).stderr)


def test_a_base_path_outside_the_hierarchy_is_refused_with_the_right_one(cli, cgroup, tmp_path):
    for path in (tmp_path, cgroup.path / "absent"):
        assert f"set cgroup_basepath to {cgroup.path.parent}" in cli("targets", "-p", path, expect=3).stderr


def test_a_warning_says_why_nothing_matches(cli, cgroup):
    assert "holds no cgroup" in cli("targets", "-p", cgroup).stderr
    cgroup.make("x")
    assert "nothing matches" not in cli("targets", "-p", cgroup).stderr
    assert "sensor explain" in cli("targets", config={"cgroup_basepath": cgroup, "builtin_rules": False}).stderr
