"""`sensor status` and a daemon's control socket. RAPL is simulated."""

import fcntl
import json
import os
import re
import shlex
import signal
import socket
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support import free_port, require, sensor_binary, tool
from support.power import drawing
from support.prometheus import fetch
from support.users import as_nobody, counting_capability

FILE = {"type": "jsonl", "path": "reports.jsonl"}


@pytest.fixture
def control():
    """A short path, whose directory any user may enter."""
    with tempfile.TemporaryDirectory(prefix="sensor-status-") as directory:
        os.chmod(directory, 0o755)
        yield Path(directory) / "control"


@pytest.fixture
def status(cli, control):
    def ask():
        result = cli("status", "--control", control, "--json", expect=None)
        reply = json.loads(result.stdout)
        assert result.returncode == reply["losing_data"] == bool(reply["losses"])
        return reply
    return ask


@pytest.fixture
def await_status(status):
    def wait(sensor, holds):
        def probe():
            reply = status()
            return reply if holds(reply) else time.sleep(0.15)
        return sensor.wait_for(probe, "a status")
    return wait


@pytest.mark.sanitize
def test_a_sound_sensor_shows_its_targets_meters_model_and_outputs(sensors, cgroup, sysfs, control, await_status, cli):
    for name in "abc":
        cgroup.make(f"{name}.service")
    with drawing({sysfs.add_zone("package-0"): 30}):
        sensor = sensors.start(control=control, sysfs_root=sysfs, energy=True, attribution="proportional",
                               idle_watts={"pkg": [5] * len(sysfs.sockets)}, select={"deny": {"unit": "c.service"}})
        reply = await_status(sensor, lambda reply: reply["outputs"][0]["written_ticks"] > 2)
        text = cli("status", "--control", control).stdout
    assert (reply["targets"], reply["refused_targets"], reply["excluded_targets"]) == (2, 0, 1)
    assert (reply["pid"], reply["losing_data"], reply["stalled"]) == (sensor.pid, False, False)
    assert reply["meters"] == [{"domain": "pkg", "state": "ok", "faults": []}]
    assert "2 counted, 0 refused, 0 failing, 1 left out by selection" in text
    assert "pkg: proportional, with a baseline of" in text and "jsonl:reports.jsonl: ok" in text
    assert text.endswith("\nNo data is being lost.\n")
    sensor.stop()
    assert not control.exists()
    assert f"no sensor answers at {control}; start one" in cli("status", "--control", control, expect=1).stderr


def test_a_model_is_shown_with_its_baseline_and_its_error(sensors, sysfs, control, await_status, cli, tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format": 1, "machine": "", "meters": [
        {"socket": 0, "domain": "pkg", "inputs": ["cpu_time"], "idle_watts": 30, "joules_per_cpu_second": 0.001}]}))
    with drawing({sysfs.add_zone("package-0"): 60}):
        sensor = sensors.start(control=control, sysfs_root=sysfs, energy=True, model=tmp_path / "model.json")
        [model] = await_status(sensor, lambda reply: 40 < reply["model"][0].get("error_percent", 0) < 60
                               and 29 < reply["model"][0]["baseline_watts"] < 31)["model"]
        text = cli("status", "--control", control).stdout
    assert (model["domain"], model["method"]) == ("pkg", "learned")
    assert re.search(r"pkg: learned, with a baseline of [\d.]+ .?W; the model's error is [\d.]+ %", text)


@pytest.mark.sanitize
def test_a_refused_target_is_a_loss_until_it_is_gone_and_its_name_stays_text(sensors, cgroup, control, await_status,
                                                                             cli):
    cgroup.make("a.service")
    sensor = sensors.start(control=control, limits={"targets": 1})
    refused = [cgroup.make(f'\x1b[2J"{number}.service') for number in range(30)]
    reply = await_status(sensor, lambda reply: reply["refused_targets"] == 30)
    assert reply["targets"] == 1 and "30 targets are refused; raise" in reply["losses"][0]
    assert [each["count"] for each in reply["problems"] if "refusing" in each["message"]] == [30]
    text = cli("status", "--control", control, expect=1).stdout
    assert '\\x1b[2J"' in text and "\x1b" not in text and text.endswith("\nData is being lost.\n")
    for each in refused:
        each.remove()
    assert await_status(sensor, lambda reply: not reply["losing_data"])["problems"]


@pytest.mark.lasts(10)
def test_a_failing_meter_is_a_loss_until_it_has_worked_for_a_while(sensors, sysfs, control, await_status):
    package = sysfs.add_zone("package-0")
    sensor = sensors.start(control=control, sysfs_root=sysfs, energy=True)
    (package.path / "energy_uj").write_text("")
    reply = await_status(sensor, lambda reply: reply["losing_data"])
    assert reply["meters"][0]["state"] == "failing" and "holds no number" in reply["losses"][0]
    with drawing({package: 30}):
        assert await_status(sensor, lambda reply: not reply["losing_data"])["meters"][0]["state"] == "ok"


@pytest.mark.lasts(10)
@pytest.mark.sanitize
def test_an_outage_is_a_loss_only_while_it_drops_ticks(sensors, control, listener, await_status, cli):
    listener.stop()
    port = free_port()
    outputs = [listener.output(spool={"path": "spool.db", "max_size": "4M"}), FILE]
    sensor = sensors.start(control=control, outputs=outputs, http={"port": port})
    reply = await_status(sensor, lambda reply: reply["outputs"][0]["spooled_ticks"] > 2)
    output = reply["outputs"][0]
    assert output["state"] == "down" and not reply["losing_data"]
    assert 0 < output["spooled_bytes"] < output["spool_limit_bytes"] <= 4 << 20
    text = cli("status", "--control", control).stdout
    assert "in the spool" in text and "is down, and is retried" in text and "No data is being lost yet" in text
    metrics = fetch(port, "/metrics")[1]
    for name in ("queue_limit_bytes", "spool_limit_bytes"):
        assert f'sensor_output_{name}{{output="{output["output"]}"}} {output[name]}\n' in metrics
    sensor.stop()

    sensor = sensors.start(control=control, outputs=[listener.output(queue_size="1K"), FILE])
    reply = await_status(sensor, lambda reply: reply["losing_data"])
    assert [each["state"] for each in reply["outputs"]] == ["dropping", "ok"] and "spool" in reply["losses"][0]
    listener.start()
    assert await_status(sensor, lambda reply: not reply["losing_data"])["outputs"][0]["dropped_ticks"]


def test_a_spool_is_about_as_full_as_its_limit_when_it_drops(sensors, cgroup, control, listener, await_status):
    listener.stop()
    for number in range(100):
        cgroup.make(f"{number}.service")
    sensor = sensors.start(control=control, frequency=10,
                           output=listener.output(spool={"path": "spool.db", "max_size": "256K"}))
    [output] = await_status(sensor, lambda reply: reply["losing_data"])["outputs"]
    assert 0.9 < output["spooled_bytes"] / output["spool_limit_bytes"] <= 1


@pytest.mark.lasts(10)
def test_it_answers_while_an_output_hangs_the_log_is_full_and_clients_are_silent(sensors, control, await_status):
    ours, theirs = os.pipe()
    os.write(theirs, b"\n" * fcntl.fcntl(theirs, fcntl.F_SETPIPE_SZ, 4096))
    with open(ours, "rb") as reader, open(theirs, "wb") as full:
        config = sensors.config(control=control, outputs=[{"type": "jsonl", "path": "-"}, FILE])
        sensor = sensors.launch(config=config, wait=False, stdout=full, stderr=full)
        sensor.wait_ticks(2)
        silent = [socket.socket(socket.AF_UNIX) for _ in range(40)]
        for client in silent:
            client.connect(str(control))
        sensor.write_config({"frequncy": 1})
        reply = await_status(sensor, lambda reply: reply["outputs"][0]["state"] == "behind")
        assert reply["outputs"][0]["queued_ticks"] > 2 and not reply["losing_data"]
        assert any("cannot reload" in each["message"] for each in reply["problems"])
        for client in silent:
            client.close()
        sensor.kill()
        assert reader.read(1)


@pytest.mark.lasts(10)
def test_a_stalled_sampler_is_a_loss_until_its_next_tick(sensors, control, await_status):
    sensor = sensors.start(control=control, env={"LD_PRELOAD": str(tool("preload_hold_read")), "HOLD_MS": "9000"})
    (sensor.directory / "hold").touch()
    assert "sampling has stalled" in await_status(sensor, lambda reply: reply["stalled"])["losses"][0]
    assert await_status(sensor, lambda reply: not reply["losing_data"])["overruns"]


def test_an_idle_socket_wakes_nothing(sensors, control, status):
    sensor = sensors.start(control=control)
    status()
    sensor.wait_ticks(1)
    before, since = sensor.status("voluntary_ctxt_switches"), time.monotonic()
    sensor.wait_ticks(10)
    # The main thread looks at the config twice a second, and for RAPL once.
    assert sensor.status("voluntary_ctxt_switches") - before <= 3 * (time.monotonic() - since) + 3


def test_no_secret_is_shown(sensors, control, await_status, cli):
    uri = f"mongodb://me:hunter2@127.0.0.1:{free_port()}/?serverSelectionTimeoutMS=50"
    sensor = sensors.start(control=control, output={"type": "mongodb", "uri": uri, "database": "d", "collection": "c"})
    sensor.write_config({"frequency": uri})
    reply = await_status(sensor, lambda reply: all(any(text in each["message"] for each in reply["problems"])
                                                   for text in ("cannot reload", "is down")))
    assert "hunter2" not in json.dumps(reply) + cli("status", "--control", control).stdout
    sensor.kill()


@pytest.mark.sanitize
def test_a_stale_socket_is_replaced_and_nothing_else_is(sensors, control, status, cli):
    sensors.start(control=control).kill()
    assert "no sensor answers" in cli("status", "--control", control, expect=1).stderr
    sensor = sensors.start(control=control)
    assert "another sensor" in sensors.run(config=sensors.config(control=control), expect=1).stderr
    assert status()["pid"] == sensor.pid

    link = control.with_name("link")
    link.symlink_to(control)
    control.unlink()
    control.write_text("precious")
    sensor.stop()
    for path in (control, link):
        assert "is no socket" in sensors.run(config=sensors.config(control=path), expect=1).stderr
    assert link.read_text() == "precious"


def test_other_commands_leave_the_socket_alone(sensors, sysfs, control, status):
    with drawing({sysfs.add_zone("package-0"): 30}):
        sensor = sensors.start(control=control, sysfs_root=sysfs)
        inode = control.stat().st_ino
        for words in (["check"], ["top", "--duration", "200ms"], ["calibrate", "--force", "--duration", "300ms"],
                      ["compare", "--runs", "2", "--warmup", "0", "true"], ["--", sensor_binary(), "mark", "a"]):
            sensors.run(*words, config=sensor.config)
    assert (status()["pid"], control.stat().st_ino) == (sensor.pid, inode)


def test_only_the_owner_and_root_are_served(sensors, control, cli):
    sensors.start(control=control)
    assert stat.S_IMODE(control.stat().st_mode) == 0o600
    assert "run this with sudo" in cli("status", "--control", control, prefix=as_nobody(), expect=1).stderr
    control.chmod(0o666)
    result = cli("status", "--control", control, prefix=as_nobody(), expect=1)
    assert "only the sensor's own user and root" in result.stderr and not result.stdout


@pytest.mark.slow
def test_a_stopped_sensor_is_given_up_on(sensors, control, cli):
    sensors.start(control=control).signal(signal.SIGSTOP)
    assert "did not answer within" in cli("status", "--control", control, expect=1).stderr


def test_true_means_a_place_that_status_finds():
    """With a /run and a /tmp of its own, so that it meets none of this machine's sensors."""
    require(subprocess.run(["unshare", "--mount", "true"]).returncode == 0, "a mount namespace")
    config = {"control": True, "duration": "60s", "system": {"machine": {"events": ["cpu-clock"]}},
              "output": {"type": "null"}}
    result = subprocess.run(["unshare", "--mount", "sh", "-ec", f"""
        mount -t tmpfs -o mode=755 run /run
        cp {shlex.quote(str(sensor_binary()))} /run/program
        mount -t tmpfs tmp /tmp
        cd /run && echo '{json.dumps(config)}' > config.json
        user='{" ".join(as_nobody(counting_capability()))}'
        serve() {{
            rm -f log
            "$@" ./program -c config.json 2> log &
            until grep -qs 'sampling every' log; do kill -0 $!; sleep 0.05; done
            grep answering log
            "$@" ./program status | grep "process $!," > /dev/null
            $user ./program status 2>&1 | grep error || true
            kill $! && wait $!
        }}
        unset XDG_RUNTIME_DIR
        $user ./program status 2>&1 || true
        serve env
        serve $user
        stat -c 'mode %a' /tmp/sensor-65534
        install -d -o 65534 -m 700 login user/65534
        serve $user env XDG_RUNTIME_DIR=/run/login
        serve $user
        rm -r user
        chown 1 /tmp/sensor-65534
        $user ./program -c config.json 2>&1 || true
        chown 65534 sensor
        serve $user
    """], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    expected = ['no sensor answers at /tmp/sensor-65534/control or /run/sensor/control; start one with "control"',
                "at /run/sensor/control$", "/run/sensor/control: .* run this with sudo",
                "at /tmp/sensor-65534/control$", "mode 700", "at /run/login/sensor/control$",
                "no sensor answers at /run/user/65534/", "at /run/user/65534/sensor/control$",
                "/tmp/sensor-65534 is not a directory that only this user", "at /run/sensor/control$"]
    for pattern, line in zip(expected, result.stdout.splitlines(), strict=True):
        assert re.search(pattern, line), result.stdout
