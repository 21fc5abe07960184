"""`sensor -- COMMAND`. RAPL is simulated."""

import json
import platform
import re
import signal
import sys

import pytest

from support import read_jsonl, read_records, require, tool, totals
from support.power import drawing
from support.terminal import Terminal

# Says which signals it gets, and ends on SIGTERM.
LISTEN = """
import os, signal, sys
wanted = {signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
if sys.argv[1:]:
    os.setpgid(0, 0)
os.write(2, b"listening\\n")
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    os.write(2, f"got {number.name}\\n".encode())
sys.exit(42)
"""
OWN_CGROUP = 'own=$(echo "$0"/sensor-run-*); '


@pytest.fixture
def measure(sensors, tmp_path):
    """Runs a command, and returns its totals."""
    def run(*command, flags=(), expect=0, prefix=(), **keys):
        sensors.run("--totals", "totals.json", *flags, "--", *command, config=sensors.config(**keys), expect=expect,
                    prefix=prefix)
        return json.loads((tmp_path / "totals.json").read_text())

    return run


def children(cgroup):
    return [path.name for path in cgroup.path.iterdir() if path.is_dir()]


def inside(cgroup):
    return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup]


@pytest.mark.backends
@pytest.mark.sanitize
def test_totals_cover_the_command_and_its_children_and_equal_the_reports(measure, cgroup, tmp_path):
    result = measure("sh", "-c", '"$0" -m 100 & "$0" -m 200; wait; exit 7', tool("burn"), expect=7,
                     flags=["--label", "run=3"])
    command = result["command"]
    reports = read_jsonl(tmp_path / "reports.jsonl", complete=True)
    assert command["cpu_time_ns"] == command["groups"]["core"]["cpu-clock"] == totals(reports)[command["target"]]
    assert command["cpu_time_ns"] == cgroup.as_used(0.2)
    assert result["sampled_ns"] == sum(report.interval_ns for report in reports if report.target == "all")
    assert 190e6 < result["elapsed_ns"]
    assert (result["exit_status"], result["started_meanwhile"], result["complete"]) == (7, [], True)
    assert {command["metadata"]["label_run"]} | {report.metadata["label_run"] for report in reports} == {"3"}
    assert children(cgroup) == []


def test_the_streams_are_the_commands_and_the_totals_follow_on_standard_error(sensors):
    result = sensors.run("--", "cat", config=sensors.config(), input="through\n")
    assert result.stdout == "through\n"
    assert re.search(r"s elapsed +exit status 0\n.* s CPU time .*\n *[1-9]\d* +cpu-clock\n$", result.stderr)


def test_the_command_inherits_what_it_would_without_the_sensor(sensors):
    show = ["sh", "-c", "ls /proc/self/fd; ulimit -n; exec grep -E '^(Sig[BI]|Cap|NoNew|[UG]id)' /proc/self/status"]
    prefix = ["sh", "-c", 'ulimit -Sn 500; trap "" USR1; "$@"', "-"]
    twice = sensors.run("--totals", "totals.json", "--", *show, config=sensors.config(),
                        prefix=[*prefix, "sh", "-c", f'sh -c "{show[2]}"; echo ===; exec "$@"', "-"])
    alone, measured = twice.stdout.split("===\n")
    assert measured == alone and "\n500\n" in alone


@pytest.mark.parametrize("command, status", [(["missing"], 127), (["/"], 126), (["sh", "-c", "kill -9 $$"], 137)])
def test_the_exit_status_is_a_shells(measure, cgroup, command, status):
    assert measure(*command, expect=status)["exit_status"] == status
    assert children(cgroup) == []


@pytest.mark.sanitize
def test_signals_are_passed_on(sensors):
    sensor = sensors.start("--", sys.executable, "-c", LISTEN)
    sensor.wait_log("listening")
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2):
        sensor.signal(number)
        sensor.wait_log(f"got {number.name}")
    sensor.signal(signal.SIGTERM)
    sensor.wait(42)


@pytest.mark.parametrize("own_group", [[], ["own group"]])
def test_ctrl_c_and_a_hang_up_reach_the_command_once(sensors, own_group):
    with Terminal() as terminal:
        sensor = sensors.launch("--", sys.executable, "-c", LISTEN, *own_group, config=sensors.config(),
                                **terminal.options())
        sensor.wait_log("listening")
        terminal.type("\x03")
        sensor.wait_log("got SIGINT")
        terminal.hang_up()
        sensor.wait_log("got SIGHUP")
        sensor.signal(signal.SIGTERM)
        sensor.wait(42)
    assert re.findall("got (.*)", sensor.log()) == ["SIGINT", "SIGHUP"]


def test_an_interrupt_that_ends_the_command_ends_the_sensor_after_the_totals(sensors, cgroup):
    result = sensors.run("--", "env", "--default-signal=INT", "sh", "-c", "kill -INT $$", config=sensors.config(),
                         expect=-signal.SIGINT)
    assert "exit status 130" in result.stderr and children(cgroup) == []


@pytest.mark.backends
def test_the_command_waits_for_no_boundary(measure, tmp_path):
    result = measure(tool("burn"), "-m", "20", frequency=3_600_000)
    assert result["command"]["cpu_time_ns"] > 15e6 and "phases" not in result
    assert result["sampled_ns"] >= result["elapsed_ns"]


def test_ticks_stay_on_their_boundaries_and_the_records_tell_the_rest(measure, cli, tmp_path):
    result = measure("sh", "-c", "sleep 0.35; exit 3", expect=3, extra_outputs=[{"type": "csv", "directory": "out"}])
    machine = [report for report in read_jsonl(tmp_path / "reports.jsonl") if report.target == "all"]
    assert len(machine) > 1 and {report.timestamp % 100 for report in machine[:-1]} == {0}
    records = read_records(tmp_path / "out/runs.jsonl")
    [ended] = [record for record in records if record["type"] == "exit"]
    assert (ended["exit_status"], ended["elapsed_ns"]) == (3, result["elapsed_ns"])
    assert records[0]["timestamp"] < ended["timestamp"] <= machine[-1].timestamp and records[-1]["type"] == "stop"
    assert machine[0].interval_ns in [record.get("interval_ns") for record in records
                                      if record["timestamp"] == machine[0].timestamp]


def test_totals_can_go_to_standard_output(sensors, tmp_path):
    result = sensors.run("--totals", "-", "--", "true", config=sensors.config())
    assert json.loads(result.stdout)["program"] == "true" and "Totals" not in result.stderr
    assert not (tmp_path / "-").exists()


def test_a_signal_that_comes_first_keeps_the_command_from_running(sensors, cgroup, tmp_path):
    signalled = ["env", "--block-signal=TERM", sys.executable, "-c",
                 "import os, sys; os.kill(os.getpid(), 15); os.execv(sys.argv[1], sys.argv[1:])"]
    sensors.run("--totals", "-", "--", "env", "--default-signal=TERM", "touch", "started", config=sensors.config(),
                prefix=signalled, expect=143)
    assert not (tmp_path / "started").exists() and children(cgroup) == []


def test_a_command_loads_no_library_that_it_does_not_use(sensors):
    require(platform.machine() in ("x86_64", "aarch64"), "libraries are loaded at the start on this architecture")
    maps = sensors.run("--", "sh", "-c", "cat /proc/$PPID/maps", config=sensors.config()).stdout
    assert "libczmq" in maps and not re.search("libmongoc|libcurl|libmicrohttpd", maps)


def test_the_duration_ends_the_command(measure):
    assert measure("sleep", "600", flags=["--duration", "300ms"], expect=143)["elapsed_ns"] >= 300e6


@pytest.mark.sanitize
def test_what_the_command_leaves_behind_goes_on_and_its_cgroups_are_removed(sensors, cgroup):
    script = OWN_CGROUP + 'mkdir -p $own/a/b; sleep 600 >&- 2>&- & echo $! | tee $own/a/b/cgroup.procs'
    result = sensors.run("--", "sh", "-c", script, cgroup, config=sensors.config())
    assert "left 1 process running" in result.stderr and children(cgroup) == []
    assert (cgroup.path / "cgroup.procs").read_text() == result.stdout


@pytest.mark.parametrize("keys", [{}, {"select": {"allow": [{"kind": "vm"}]}}, {"builtin_rules": False},
                                  {"rules": [{"pattern": "^/user.slice$", "action": "ignore"}]}])
def test_the_command_stays_below_its_caller_and_is_counted_whatever_the_rules(measure, cgroup, keys):
    caller = cgroup.make("user.slice/session-1.scope")
    command = measure(tool("burn"), "-m", "50", prefix=inside(caller), **keys)["command"]
    assert command["target"].startswith(f"{caller.target}/sensor-run-")
    assert command["cpu_time_ns"] > 40e6 and children(caller) == []


@pytest.mark.sanitize
def test_containers_that_start_meanwhile_are_listed_apart(sensors, cgroup):
    cgroup.make("lxc/before")
    for flags in ([], ["--totals", "totals.json"]):
        sensor = sensors.launch(*flags, "--", "sh", "-c", "until [ -e done ]; do sleep 0.1; done",
                                config=sensors.config())
        meanwhile = cgroup.make("lxc/\x1b[2Jweb")
        sensor.wait_targets("/lxc/\\x1b[2Jweb")
        meanwhile.burn(100)
        meanwhile.remove()
        (sensor.directory / "done").touch()
        sensor.wait()
    assert re.search(r"STARTED MEANWHILE +CPU TIME\n\\x1b\[2Jweb +[\d.]+ m?s\n$", sensors.started[0].log())
    [other] = json.loads((sensor.directory / "totals.json").read_text())["started_meanwhile"]
    assert other["cpu_time_ns"] == sensor.totals()[other["target"]] > 80e6


def test_joules_add_up_and_the_machines_watts_are_over_the_time_sampled(sensors, measure, sysfs, tmp_path):
    keys = {"sysfs_root": str(sysfs), "energy": True, "idle_watts": {"pkg": 10}}
    with drawing({sysfs.add_zone("package-0"): 40}):
        result = measure(tool("burn"), "-m", "300", **keys)
        (tmp_path / "reports.jsonl").unlink()
        printed = sensors.run("--", "true", config=sensors.config(**keys)).stderr
    own, machine = result["command"]["joules"]["pkg"], result["machine"]["joules"]
    assert own > 0 and own + machine["pkg_idle"] + machine["pkg_unattributed"] == pytest.approx(machine["pkg"])
    basis = result["attribution"]["pkg"]
    assert (basis["method"], basis["proportional_ns"], basis["learned_ns"]) == ("proportional", result["sampled_ns"], 0)
    assert basis["baseline_watts"] == pytest.approx(machine["pkg_idle"] * 1e9 / result["sampled_ns"], abs=1e-5)
    assert "\npkg: proportional, baseline " in printed

    reports = [report for report in read_jsonl(tmp_path / "reports.jsonl") if report.target == "all"]
    joules, watts, prefix = re.search(r"([\d.]+) +J pkg +([\d.]+) (\w?)W, whole machine", printed).groups()
    assert float(joules) == pytest.approx(totals(reports, "pkg_uj")["all"] / 1e6)
    assert float(watts) * {"m": 1e-3, "": 1, "k": 1e3}[prefix] == \
        pytest.approx(float(joules) * 1e9 / sum(report.interval_ns for report in reports), rel=0.01)


@pytest.mark.parametrize("flags, keys, status, message", [
    (["--totals", "missing/totals.json"], {}, 1, "cannot write missing/totals.json"),
    ([], {"container": None}, 2, "container groups"),
    ([], {"container": {"core": {"events": ["no-such-event"]}}}, 3, "no-such-event"),
])
def test_a_run_that_cannot_be_measured_does_not_start(sensors, cgroup, tmp_path, flags, keys, status, message):
    assert message in sensors.run(*flags, "--", "touch", "started", config=sensors.config(**keys), expect=status).stderr
    assert not (tmp_path / "started").exists() and children(cgroup) == []


@pytest.mark.backends
@pytest.mark.parametrize("recording", ["out", "reports.jsonl"])
def test_the_summary_of_the_recording_agrees_with_the_live_totals(measure, cli, sysfs, tmp_path, recording):
    package = sysfs.add_zone("package-0")
    with drawing({package: 40, sysfs.add_zone("dram", package): 5}):
        live = measure(tool("burn"), "-m", "300", sysfs_root=str(sysfs), energy=True, idle_watts={"pkg": 10},
                       container={"core": {"events": ["cpu-clock", "page-faults"]}},
                       extra_outputs=[{"type": "csv", "directory": tmp_path / "out"}])
    rows = {row["scope"]: row for row in json.loads(cli("summary", "--json", recording).stdout)}
    command, machine = live["command"], live["machine"]
    assert rows["workload"]["target"] == command["target"] and command["joules"]["pkg"] > 0
    for event in ("cpu-clock", "page-faults"):
        assert rows["workload"][event] == command["groups"]["core"][event] > 0
    for domain in ("pkg", "dram"):
        assert {scope: row[f"{domain}_joules"] for scope, row in rows.items()} == {
            "workload": command["joules"][domain], "machine": machine["joules"][domain],
            "idle": machine["joules"][f"{domain}_idle"], "unattributed": machine["joules"][f"{domain}_unattributed"]}
