"""`sensor capture` beside a running daemon."""

import json
import os
import signal

import pytest

from support import free_port, read_csv, read_records, totals
from support.power import check_conservation, drawing, wait_node_watts
from support.process import Sensor

STATE = {"format": 1, "meters": [
    {"socket": 0, "domain": "pkg", "inputs": ["cpu_time"], "idle_watts": 20, "joules_per_cpu_second": 15,
     "determined": True}]}


def start_of(directory):
    return read_records(directory / "runs.jsonl")[0]


def begin(sensors, config_path, *arguments) -> Sensor:
    return sensors.launch("capture", "-c", config_path, "--duration", "1h", *arguments, "burst")


@pytest.mark.backends
@pytest.mark.sanitize
def test_both_count_all_and_the_capture_needs_nothing_of_the_daemons(sensors, cgroup, listener, tmp_path, cli):
    container = cgroup.make("docker/" + "a" * 64)
    cgroup.make("private.service")
    daemon = sensors.start(
        frequency=500, control=tmp_path / "control", http={"port": "${PORT}"},
        select={"deny": {"unit": "private.service"}}, env={"PORT": str(free_port()), "SECRET": str(tmp_path / "csv")},
        extra_outputs=[{"type": "csv", "directory": "${SECRET}"},
                       {**listener.output(), "spool": {"path": tmp_path / "spool.db"}}])
    capture = begin(sensors, daemon.config_path, "-f", "20", "--label", "why=slow")
    container.burn(200)
    capture.signal(signal.SIGINT)
    capture.wait()
    reports = read_csv(capture.directory / "burst")
    assert totals(reports).keys() == {"all", container.target}
    assert totals(reports)[container.target] == container.as_used(0.1)
    cli("status", "--control", tmp_path / "control")
    assert totals(daemon.stop())[container.target] == container.as_used(0.1)
    assert all(report.timestamp % 500 == 0 for report in read_csv(tmp_path / "csv")[:-2])
    assert len(listener.connections) == 1
    start = start_of(capture.directory / "burst")
    assert start["period_ms"] == 20 and not {"http", "control", "outputs"} & set(start["config"])
    assert container.target in cli("summary", "--csv", capture.directory / "burst").stdout


def test_the_daemons_keys_are_left_out_in_any_spelling_and_the_directory_is_taken_as_it_is(sensors, tmp_path):
    config = sensors.config(outputs=None, duration="1h", HTTP={"address": "${UNSET}"}, Control="${UNSET}",
                            Storage={"type": "mongodb", "uri": "${UNSET}", "database": "a", "collection": "b"})
    sensors.run("capture", "--duration", "200ms", "${x}", config=config)
    assert read_csv(tmp_path / "${x}")


def test_it_divides_by_the_daemons_model_and_never_writes_it(sensors, cgroup, sysfs, tmp_path):
    cgroup.make("load.service")
    state = tmp_path / "state/model.json"
    state.parent.mkdir()
    config = sensors.config(sysfs_root=sysfs, model_state=state,
                            output={"type": "vm_energy", "directory": tmp_path / "vms"})
    with drawing({sysfs.add_zone("package-0"): 30}):
        sensors.run("capture", "--duration", "500ms", "first", config=config)
        assert os.listdir(state.parent) == []
        sensors.run("--duration", "500ms", config={**config, "output": {"type": "null"}, "energy": True})
        state.write_text(json.dumps({**STATE, "machine": json.loads(state.read_text())["machine"]}))
        before = state.stat()
        sensors.run("capture", "--duration", "500ms", "second", config=config)
    assert (state.stat().st_ino, state.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert [each["origin"] for each in read_records(tmp_path / "second/runs.jsonl") if each["type"] == "model"] \
        == ["state"]
    check_conservation(read_csv(tmp_path / "second"), "pkg")
    assert not (tmp_path / "vms").exists()


@pytest.mark.parametrize("name", ["wall.fifo", "elsewhere.fifo"], ids=["found", "relative to the daemon"])
def test_a_fifo_is_left_to_the_daemon(sensors, sysfs, tmp_path, name):
    fifo = tmp_path / name
    os.mkfifo(fifo)
    daemon = sensors.start(sysfs_root=sysfs, energy=True, meters=[
        {"type": "feed", "path": fifo if name == "wall.fifo" else f"../{name}", "timeout": "1h"}])
    capture = sensors.launch("capture", "-c", daemon.config_path, "--duration", "1h", tmp_path / "burst",
                             prefix=["env", "-C", "/"])
    assert str(fifo) not in [os.path.realpath(entry) for entry in os.scandir(f"/proc/{capture.pid}/fd")]
    fifo.write_text("200\n")
    wait_node_watts(daemon, 200)
    assert "leaves out the feed" in capture.log()
    capture.signal(signal.SIGHUP)
    capture.wait()
    assert any("leaves out the feed" in note for note in start_of(tmp_path / "burst")["counters"]["notes"])
    assert not (tmp_path / "burst/energy_node.csv").exists()


def test_a_feed_in_a_file_is_read(sensors, sysfs, tmp_path):
    (tmp_path / "wall").write_text("200\n")
    sensors.run("capture", "--duration", "500ms", "burst", config=sensors.config(
        sysfs_root=sysfs, meters=[{"type": "feed", "path": "wall", "timeout": "1h"}]))
    assert totals(read_csv(tmp_path / "burst"), "node_uj", "energy_node")["all"] > 0


@pytest.mark.parametrize("period, coarse", [(20, True), (100, False)])
def test_it_says_when_shares_by_cpu_time_are_coarse(sensors, sysfs, tmp_path, period, coarse):
    with drawing({sysfs.add_zone("package-0"): 30}):
        log = sensors.run("capture", "-f", period, "--duration", "200ms", "burst",
                          config=sensors.config(sysfs_root=sysfs, energy=True)).stderr
    coarse &= (tmp_path / "burst/energy_busy_time.csv").exists()  # a machine with a PMU goes by cycles
    assert ("are coarse" in log) == coarse
    assert any("are coarse" in note for note in start_of(tmp_path / "burst")["counters"]["notes"]) == coarse


@pytest.mark.parametrize("arguments, message", [
    (["new"], "expected --duration"), (["--duration", "1s"], "expected one directory"),
    (["--duration", "1s", "new", "two"], "expected one directory"), (["--duration", "0", "new"], "above 0"),
    (["--duration", "1s", "-r", "jsonl", "new"], "only CSV"), (["--duration", "1s", "old"], "holds a recording")])
def test_bad_usage_is_refused_before_anything_is_written(sensors, tmp_path, arguments, message):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/runs.jsonl").touch()
    assert message in sensors.run("capture", *arguments, config=sensors.config(duration="1s"), expect=2).stderr
    assert not (tmp_path / "new").exists() and os.listdir(tmp_path / "old") == ["runs.jsonl"]
