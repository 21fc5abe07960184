"""An ordinary user measures a command, with inherited counters or else by the kernel's accounting."""

import json
import re
import shutil
from pathlib import Path

import pytest

from support import Sysfs, read_csv, require, sensor_binary, tool, totals
from support.power import check_conservation, drawing
from support.process import run_sensor
from support.users import as_nobody, counting_capability, home_of_nobody

PARANOIA = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
BACKENDS = ["inherited", "rusage"]


@pytest.fixture
def home(monkeypatch):
    with home_of_nobody() as home:
        for name in ("burn", "crio_seccomp"):
            shutil.copy(tool(name), home)
        monkeypatch.setenv("SENSOR_BINARY", str(shutil.copy(sensor_binary(), home)))
        yield home


def user(backend):
    """With no capability left in its bounding set, crio_seccomp denies perf_event_open."""
    if backend == "rusage":
        return [*as_nobody(), "--bounding-set=-all", "./crio_seccomp"]
    require(PARANOIA <= 2, "needs perf_event_paranoid of at most 2")
    return as_nobody()


def measure(home, prefix, script, *flags, **options):
    result = run_sensor("--totals", "-", *flags, "--", "sh", "-c", script, cwd=home, prefix=prefix, **options)
    return json.loads(result.stdout)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_command_is_counted_with_its_children_and_recorded(home, backend):
    # The second load is orphaned, and the pipe waits for it.
    result = measure(home, user(backend), "./burn -m 100; (./burn -m 100 &) | cat; exit 5", "-f", "20", "--label",
                     "run=1", expect=5)
    command = result["command"]
    assert result["backend"] == backend and 195e6 < command["cpu_time_ns"] < 260e6
    reports = read_csv(home / "sensor-data")
    assert totals(reports)[command["target"]] == command["cpu_time_ns"] and command["metadata"]["label_run"] == "1"
    assert command["metadata"]["program"] == "sh"
    assert sum(report.target == command["target"] and report.total("cpu-clock") > 0 for report in reports) > 2
    rows = json.loads(run_sensor("summary", "--json", "sensor-data", cwd=home).stdout)
    assert [row["cpu-clock"] for row in rows if row["scope"] == "workload"] == [command["cpu_time_ns"]]
    assert any("left out: other workloads" in note for note in result["notes"])


@pytest.mark.parametrize("backend, error_ns", [("inherited", 6e6), ("rusage", 26e6)])
def test_a_user_has_phases(home, backend, error_ns):
    result = measure(home, user(backend), "./sensor mark a; ./burn -m 60; ./sensor mark b; ./burn -m 120")
    assert {phase["name"]: phase["cpu_time_ns"] for phase in result["phases"]} == \
        pytest.approx({"a": 60e6, "b": 120e6}, abs=error_ns)


@pytest.mark.parametrize("backend, kept, left_out", [
    ("inherited", {"cpu-clock", "page-faults:u", "minor-faults:u"}, "context-switches"),
    ("rusage", {"cpu-clock", "page-faults"}, "context-switches, minor-faults")])
def test_what_a_config_names_and_the_user_may_not_count_is_left_out_by_name(home, backend, kept, left_out):
    require(backend == "rusage" or PARANOIA == 2, "needs perf_event_paranoid 2")
    config = {"system": {"machine": {"events": ["cpu-migrations"]}}, "output": {"type": "null"},
              "container": {"core": {"events": ["cpu-clock", "context-switches", "page-faults", "minor-faults"]}}}
    result = measure(home, user(backend), "true", config=config)
    counted = result["command"]["groups"]["core"]
    assert set(counted) == kept | {"time_enabled", "time_running"} and all(counted.values())
    assert f"cpu-migrations, {left_out};" in " ".join(result["notes"])
    config["container"] = {"core": {"events": ["no-such-event"]}}
    refusal = run_sensor("--", "true", cwd=home, prefix=user(backend), config=config, expect=3).stderr
    assert "no-such-event" in refusal


def test_with_the_right_to_count_only_the_cgroup_is_missed(home):
    result = measure(home, as_nobody(counting_capability()), "sleep 0.01", "-r", "null", "-c", "core", "-e",
                     "context-switches", "-s", "machine", "-e", "cpu-clock")
    assert result["backend"] == "inherited" and result["command"]["groups"]["core"]["context-switches"] > 0
    assert result["machine"]["groups"]["machine"]["cpu-clock"] > 0 and "no cgroup" in " ".join(result["notes"])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_user_gets_joules_where_rapl_is_readable_and_else_the_step_that_grants_it(home, backend):
    sysfs = Sysfs(home / "sys")
    zones = {sysfs.add_zone(f"package-{socket}"): 40 for socket in sysfs.sockets}
    counters = list(sysfs.root.glob("class/powercap/*/energy_uj"))
    for counter in counters:
        counter.chmod(0o400)
    config = {"sysfs_root": str(sysfs)}
    denied = measure(home, user(backend), "true", "-r", "null", config=config)
    assert "joules" not in denied["command"]
    assert re.search(r"`chmod a\+r \S+/energy_uj`, which .* every user", " ".join(denied["notes"]))
    for counter in counters:
        counter.chmod(0o644)
    with drawing(zones):
        result = measure(home, user(backend), "./burn -m 100", config=config)
    assert 0 < result["command"]["joules"]["pkg"] <= result["machine"]["joules"]["pkg"]
    check_conservation(read_csv(home / "sensor-data"), "pkg")


def test_root_of_a_user_namespace_has_inherited_counters(home):
    require(PARANOIA in (1, 2), "needs perf_event_paranoid 1 or 2")
    assert measure(home, [*as_nobody(), "unshare", "-Ur"], "true")["backend"] == "inherited"


def test_only_a_recording_that_was_asked_for_must_be_writable(home):
    (home / "sensor-data").mkdir()
    assert "nothing is recorded" in run_sensor("--", "true", cwd=home, prefix=as_nobody()).stderr
    refusal = run_sensor("-r", "csv", "-U", "sensor-data", "--", "true", cwd=home, prefix=as_nobody(), expect=1).stderr
    assert "permission denied" in refusal.lower()


def test_what_a_command_leaves_running_is_told(home):
    result = run_sensor("-r", "null", "--", "sh", "-c", "sleep 1 >&- 2>&- &", cwd=home, prefix=as_nobody())
    assert "left 1 process running" in result.stderr
