"""The least that each feature needs, and what is left of root's capabilities."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import Sensors, read_csv, require, sensor_binary, totals
from support.users import NOBODY, as_nobody, counting_capability, home_of_nobody, permitted

ID = "a" * 64
COUNTING = counting_capability()


@pytest.fixture
def user_sensors(cgroup, backend, monkeypatch):
    """As `sensors`, with the binary and its files where a plain user can reach them."""
    with home_of_nobody() as home, Sensors(home, cgroup, backend) as sensors:
        monkeypatch.setenv("SENSOR_BINARY", str(shutil.copy(sensor_binary(), home)))
        yield sensors


def start(sensors, *capabilities, **keys):
    return sensors.start(prefix=as_nobody(*capabilities), output={"type": "csv", "directory": "../out"}, **keys)


def held(sensor):
    """What any of its threads may use."""
    return set().union(*(permitted(path.read_text()) for path in Path(f"/proc/{sensor.pid}/task").glob("*/status")))


@pytest.mark.backends
def test_a_plain_user_counts_with_perfmon_and_for_bpf_one_more(user_sensors, cgroup, backend):
    container = cgroup.make(f"docker/{ID}")
    granted = {COUNTING, "bpf"} if backend == "bpf" else {COUNTING}
    sensor = start(user_sensors, *granted)
    assert held(sensor) == granted
    container.burn(200)
    sensor.stop()
    counted = totals(read_csv(user_sensors.directory / "out"))[container.target]
    assert counted == container.as_used(0.1)


def test_a_missing_capability_is_named(user_sensors):
    def refusal(*capabilities, **keys):
        config = user_sensors.config(output={"type": "null"}, **keys)
        return user_sensors.run("--duration", "1s", config=config, prefix=as_nobody(*capabilities), expect=3).stderr

    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 0:
        assert "CAP_PERFMON" in refusal()
    if COUNTING == "perfmon":
        assert "CAP_BPF" in refusal("perfmon", backend="bpf")


@pytest.mark.backends
@pytest.mark.parametrize("command", [["--duration", "1s"], ["check"], ["events"]], ids=["run", "check", "events"])
def test_root_of_a_user_namespace_is_told_of_it_and_not_to_become_root(sensors, command):
    require(int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 0, "needs perf_event_paranoid above 0")
    result = sensors.run(*command, config=sensors.config(), prefix=["unshare", "-Ur"], expect=3)
    refusal = result.stdout + result.stderr
    assert "in a user namespace" in refusal and "as root" not in refusal and "grant" not in refusal


@pytest.mark.parametrize("extra", [[], ["dac_read_search"]])
def test_roots_files_of_a_runtime_need_dac_read_search(user_sensors, cgroup, extra):
    cgroup.make(f"docker/{ID}")
    data = user_sensors.directory / "docker"
    (data / "containers" / ID).mkdir(parents=True)
    (data / "containers" / ID / "config.v2.json").write_text(json.dumps({"Name": "/web"}))
    (data / "containers").chmod(0o710)
    sensor = start(user_sensors, COUNTING, *extra, names={"docker": str(data)})
    targets = user_sensors.directory / "out/targets.jsonl"
    if extra:
        sensor.wait_for(lambda: targets.exists() and '"web"' in targets.read_text(), "the container's name")
    else:
        sensor.wait_log("CAP_DAC_READ_SEARCH")
    sensor.stop()


def test_powercap_needs_dac_read_search(user_sensors, sysfs):
    for socket in sysfs.sockets:
        sysfs.add_zone(f"package-{socket}")
    root = shutil.copytree(sysfs.root, user_sensors.directory / "sys", symlinks=True)
    config = user_sensors.config(sysfs_root=root, system={"rapl": {"events": ["RAPL_ENERGY_PKG"]}},
                                 output={"type": "jsonl", "path": "-"})
    run = ["--duration", "100ms"]
    assert "CAP_DAC_READ_SEARCH" in user_sensors.run(*run, config=config, prefix=as_nobody(COUNTING), expect=3).stderr
    assert "RAPL_ENERGY_PKG" in user_sensors.run(*run, config=config,
                                                 prefix=as_nobody(COUNTING, "dac_read_search")).stdout


def test_root_keeps_only_counting_and_reading(sensors):
    sensor = sensors.start()
    assert held(sensor) == {"perfmon", COUNTING, "dac_read_search"}
    assert sensor.status("NoNewPrivs") == 1


@pytest.mark.parametrize("foreign", ["home", "home/out/machine.csv"])
def test_root_still_writes_where_another_user_owns_the_place(sensors, tmp_path, foreign):
    (tmp_path / "home").mkdir(0o700)
    output = {"type": "csv", "directory": tmp_path / "home/out"}
    if foreign != "home":
        sensors.run("--duration", "100ms", config=sensors.config(output=output, name="earlier"))
    os.chown(tmp_path / foreign, NOBODY, NOBODY)
    sensor = sensors.start(output=output)
    assert held(sensor) == {"perfmon", COUNTING, "dac_read_search", "dac_override"}
    sensor.stop()
    assert "test" in {report.sensor for report in read_csv(tmp_path / "home/out")}


def test_a_command_keeps_what_the_sensor_drops(sensors):
    def privileges(status):
        return [line for line in status.splitlines() if line.startswith(("Cap", "NoNewPrivs"))]

    result = sensors.run("--", "cat", "/proc/self/status", config=sensors.config())
    assert privileges(result.stdout) == privileges(Path("/proc/self/status").read_text())
