"""`sensor mark`, the phases in the totals, and the control socket. RAPL is simulated."""

import json
import os
import re
import shutil
import socket
import stat
from pathlib import Path

import pytest

from support import read_jsonl, read_records, require, sensor_binary, tool, totals
from support.pages import Page, quantity
from support.power import check_conservation, drawing
from support.recordings import summary_rows
from support.users import NOBODY, as_nobody, home_of_nobody

PRELUDE = 'sensor=$0 burn=$1; mark() { "$sensor" mark "$@"; }; '
WAIT = 'echo "control $SENSOR_CONTROL ." >&2; read -r line'


@pytest.fixture
def measure(sensors):
    """Runs a script that has `mark` and $burn, and returns its totals."""
    def run(script, shell="sh", **keys):
        return json.loads(sensors.run("--totals", "-", "--", shell, "-c", PRELUDE + script, sensor_binary(),
                                      tool("burn"), config=sensors.config(**keys)).stdout)

    return run


@pytest.fixture
def waiting(sensors):
    """A sensor whose command waits, and the path of its socket."""
    hold, release = os.pipe()
    sensor = sensors.launch("--totals", "totals.json", "--", "sh", "-c", WAIT + "; true", config=sensors.config(),
                            stdin=hold)
    sensor.wait_log(r"control \S+ \.")
    path = Path(re.search(r"control (\S+)", sensor.log())[1])
    yield path
    os.close(release)
    os.close(hold)
    sensor.wait()
    assert not path.parent.exists()


def connect(path):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(60)
    client.connect(str(path))
    return client


def ask(path, line):
    with connect(path) as client:
        client.sendall(line + b"\n")
        return json.loads(client.makefile().readline())


def parts(result):
    return [result["before_phases"], *result["phases"], result["marks"]]


@pytest.mark.backends
@pytest.mark.sanitize
@pytest.mark.parametrize("keys", [{"frequency": 10, "sum_per_socket": True}, {"frequency": 3_600_000}])
def test_the_phases_add_up_to_the_totals_and_those_to_the_recording(measure, sysfs, tmp_path, keys):
    with drawing({sysfs.add_zone("package-0"): 40}):
        result = measure("for i in 1 2; do mark load; $burn -m 30; mark wait; sleep 0.03; done", sysfs_root=str(sysfs),
                         energy=True, extra_outputs=[{"type": "csv", "directory": "out"}], **keys)
    assert [(phase["name"], phase["count"]) for phase in result["phases"]] == [("load", 2), ("wait", 2)]
    reports = read_jsonl(tmp_path / "reports.jsonl", complete=True)
    target = result["command"]["target"]
    check_conservation(reports, "pkg")
    assert sum(part["cpu_time_ns"] for part in parts(result)) == totals(reports)[target]
    assert sum(part["groups"]["energy"]["pkg_uj"] for part in parts(result)) == totals(reports, "pkg_uj")[target]
    assert sum(part["machine"]["groups"]["energy_total"]["pkg_uj"] for part in parts(result)[:-1]) \
        == totals(reports, "pkg_uj")["all"] == result["machine"]["groups"]["energy_total"]["pkg_uj"]
    machine = [report for report in reports if report.target == "all"]
    assert sum(part["sampled_ns"] for part in parts(result)) == sum(report.interval_ns for report in machine)
    assert sum(part["elapsed_ns"] for part in parts(result)) <= result["elapsed_ns"]
    assert all(report.timestamp % keys["frequency"] == 0 for report in machine[:-1])
    assert result["phases"][0]["joules"]["pkg"] > 0
    marks = [record for record in read_records(tmp_path / "out/runs.jsonl") if record["type"] == "mark"]
    assert [record["name"] for record in marks] == ["load", "wait"] * 2
    assert marks[3]["timestamp"] - marks[0]["timestamp"] >= 85


@pytest.mark.sanitize
def test_the_report_has_the_exact_phases_until_the_energy_is_divided_anew(measure, cli, sysfs, tmp_path):
    with drawing({sysfs.add_zone("package-0"): 40}):
        results = [measure("mark work; $burn -m 20; mark rest; sleep 0.03", sysfs_root=str(sysfs), energy=True,
                           frequency=3_600_000, outputs=[{"type": "csv", "directory": "out"}]) for _ in range(2)]
    records = read_records(tmp_path / "out/runs.jsonl")
    assert [record["totals"] for record in records if record["type"] == "phase"] \
        == results[0]["phases"] + results[1]["phases"]
    assert records[-1]["type"] == "stop"
    cli("report", "out", "-o", "page.html")
    rows = Page(tmp_path / "page.html").rows("phase")
    assert [(row["phase"], row["marks"]) for row in rows] == [("work", "2"), ("rest", "2")]
    for row, *phases in zip(rows, *(result["phases"] for result in results)):
        expected = {"time": [phase["elapsed_ns"] / 1e9 for phase in phases],
                    "CPU time": [phase["cpu_time_ns"] / 1e9 for phase in phases],
                    "pkg energy, estimated": [phase["joules"]["pkg"] for phase in phases],
                    "pkg energy of the machine": [phase["machine"]["joules"]["pkg"] for phase in phases]}
        for title, figures in expected.items():
            assert quantity(row[title]) == pytest.approx(sum(figures), rel=0.006), title
    cli("attribute", "out", "anew", "--attribution", "proportional", "--idle-watts", 30)
    cli("report", "anew", "-o", "page.html")
    assert "pkg energy, estimated" not in Page(tmp_path / "page.html").rows("phase")[0]


def test_a_command_goes_by_its_program_and_never_by_its_arguments(sensors, cli, tmp_path):
    sensors.run("--", shutil.which("true"), "s3cret", config=sensors.config())
    [row] = summary_rows(cli, "reports.jsonl", "--scope", "workload")
    assert row["name"] == "true" and row["target"].startswith("/sensor-run-")
    cli("report", "reports.jsonl", "-o", "page.html")
    assert "true" in Page(tmp_path / "page.html").table("workload")
    assert not any("s3cret" in path.read_text() for path in tmp_path.glob("reports*"))


def test_a_command_is_counted_where_containers_fill_the_budget(measure, cgroup):
    for digit in "abcde":
        cgroup.make(f"docker/{digit * 64}")
    assert measure("$burn -m 10", limits={"targets": 2})["command"]["cpu_time_ns"] > 5e6


def test_the_marks_have_no_reading_of_cgroup_files(measure, cgroup):
    require((cgroup.path / "cpu.pressure").exists(), "needs cgroup v2 with pressure")
    usage = "cpu.stat:usage_usec"
    result = measure("mark a; mark b", container={"core": {"events": ["cpu-clock"]}, "stats": {"events": [usage]}})
    assert usage not in result["marks"]["groups"]["stats"]
    for column in (usage, "time_enabled"):
        assert sum(part["groups"]["stats"][column] for part in parts(result)[:-1]) \
            == result["command"]["groups"]["stats"][column]


def test_a_phase_of_20_ms_is_resolved_and_the_marks_are_left_out(measure):
    result = measure("for i in $(seq 10); do mark work; $burn -m 20; mark nothing; done; mark end")
    work, nothing, _ = (phase["cpu_time_ns"] / phase["count"] for phase in result["phases"])
    marker = result["marks"]["cpu_time_ns"] / result["marks"]["count"]
    assert 18e6 < work - nothing < 25e6
    assert result["marks"]["count"] == 21 and nothing < marker


def test_a_shell_that_becomes_its_last_mark_keeps_its_own_work(measure):
    result = measure('mark loop; for ((i = 0; i < 50000; i++)); do :; done; exec "$sensor" mark end', shell="bash")
    assert result["phases"][0]["cpu_time_ns"] > 0.6 * result["command"]["cpu_time_ns"]


def test_a_meter_that_fails_leaves_the_phases_of_that_tick_incomplete(measure, sysfs):
    sysfs.add_zone("package-0")
    [counter] = sysfs.root.glob("class/powercap/*/energy_uj")
    result = measure(f"mark early; echo broken > {counter}; mark late", sysfs_root=str(sysfs), energy=True,
                     frequency=3_600_000)
    assert all("pkg" in total["unmeasured_ns"] for total in (result, *result["phases"], result["marks"]))


@pytest.mark.sanitize
def test_the_text_lists_the_phases_and_a_name_stays_text(sensors, sysfs):
    with drawing({sysfs.add_zone("package-0"): 40}):
        printed = sensors.run("--", "sh", "-c", PRELUDE + 'mark "$1"; sleep 0.03; mark -- -x', sensor_binary(),
                              "\x1b[2J é", config=sensors.config(sysfs_root=str(sysfs), energy=True)).stderr
    assert re.search(r"PHASE +COUNT +ELAPSED +CPU TIME +EST. ENERGY +WHOLE MACHINE\n\(before the first mark\) .*\n"
                     r"\\x1b\[2J é +1 .*s .*s .*J .*J\n-x +1 .*\n\(the marks themselves\) +2 ", printed)


@pytest.mark.parametrize("control", [None, "", "missing/control", "dead"])
def test_without_a_sensor_a_mark_does_nothing(cli, tmp_path, monkeypatch, control):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind("dead")
    result = cli("mark", "phase", env={} if control is None else {"SENSOR_CONTROL": control})
    assert result.stdout + result.stderr == ""


@pytest.mark.parametrize("words, message", [([], "expected the name"), (["a", "b"], "expected the name"),
                                            (["-v"], "expected the name"), ([""], "needs a name"),
                                            (["x" * 201], "limit of 200 bytes")])
def test_a_mark_takes_one_name(cli, words, message):
    assert message in cli("mark", *words, expect=2).stderr


@pytest.mark.sanitize
def test_stalled_and_confused_clients_hold_up_nobody(waiting, cli):
    stalled = [connect(waiting) for _ in range(40)]
    stalled[-1].sendall(b'{"request": "ma')
    assert "expected a line of JSON" in ask(waiting, b"[1")["error"]
    assert 'serve the request "dance"' in ask(waiting, b'{"request": "dance"}')["error"]
    assert "limit of 4096 bytes" in ask(waiting, b" " * 5000)["error"]
    assert "needs a name" in ask(waiting, b'{"request": "mark"}')["error"]
    cli("mark", "outside", env={"SENSOR_CONTROL": str(waiting)})
    stalled[-1].sendall(b'rk", "name": "slow"}\n')
    assert stalled[-1].recv(100) == b"{}\n"
    for client in stalled:
        client.close()


def test_the_number_of_phases_is_limited_and_the_number_of_marks_is_not(waiting):
    replies = [ask(waiting, json.dumps({"request": "mark", "name": str(name)}).encode()) for name in [*range(1001), 0]]
    assert "limit is 1000 phases" in replies.pop(1000)["error"] and not any(replies)


def test_only_the_owner_and_root_may_mark(waiting, cli, monkeypatch):
    assert (stat.S_IMODE(waiting.stat().st_mode), stat.S_IMODE(waiting.parent.stat().st_mode)) == (0o600, 0o700)
    with home_of_nobody() as home:
        monkeypatch.setenv("SENSOR_BINARY", str(shutil.copy(sensor_binary(), home)))
        for _ in ("by the files' modes", "by the sensor itself"):
            refusal = cli("mark", "a", env={"SENSOR_CONTROL": str(waiting)}, prefix=as_nobody(), expect=1).stderr
            assert "only the sensor's own user and root" in refusal
            waiting.parent.chmod(0o755)
            os.chown(waiting, NOBODY, NOBODY)
