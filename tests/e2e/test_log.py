"""The log, with a standard error that nobody reads."""

import contextlib
import fcntl
import os
import re
import signal
import subprocess

import pytest
from support import free_port, sensor_binary
from support.prometheus import fetch


@pytest.fixture
def pipe():
    """The two ends of a pipe that is full of empty lines."""
    ours, theirs = os.pipe()
    os.write(theirs, b"\n" * fcntl.fcntl(theirs, fcntl.F_SETPIPE_SZ, 4096))
    with open(ours, "rb") as reader, open(theirs, "wb") as writer:
        yield reader, writer


def read_all(pipe):
    pipe[1].close()
    return pipe[0].read().decode().lstrip("\n")


@pytest.mark.sanitize
def test_a_full_pipe_stops_neither_sampling_nor_the_exit(sensors, cgroup, pipe):
    sensor = sensors.launch(config=sensors.config(verbose=True), wait=False, stderr=pipe[1])
    sensor.wait_ticks(2, timeout=20)
    sensor.wait_targets(cgroup.make("late.service").target)
    assert os.get_blocking(pipe[1].fileno())
    assert sensor.stop(timeout=20)


@pytest.mark.lasts(10)
def test_the_oldest_lines_are_dropped_and_counted_and_the_rest_arrive_in_order(sensors, pipe):
    os.set_blocking(pipe[1].fileno(), False)  # as another process that shares it may
    port = free_port()
    sensor = sensors.launch(config=sensors.config(http={"port": port}), wait=False, stderr=pipe[1])
    sensor.wait_ticks(1, timeout=20)

    def refused():
        return int(re.search(r"^sensor_failed_reloads_total (\d+)", fetch(port, "/metrics")[1], re.MULTILINE)[1])

    while (count := refused()) < 1200:
        sensor.write_config({"rules": [{"pattern": f"#{count}#" + "\x01" * 280 + "("}]})
        sensor.signal(signal.SIGHUP)
        while refused() == count:
            pass
    sensor.signal(signal.SIGTERM)
    log = read_all(pipe)
    sensor.wait()
    numbers = [int(number) for number in re.findall(r"^sensor: error: cannot reload.*#(\d+)#.*offset \d+$", log, re.M)]
    [dropped] = re.findall(r"^sensor: warning: dropped (\d+) log lines", log, re.M)
    assert numbers == sorted(numbers) and numbers[0] > 0 and numbers[-1] >= count - 2
    assert count <= len(numbers) + int(dropped) < count + 10


def test_a_short_command_waits_for_its_reader(pipe):
    with subprocess.Popen([sensor_binary(), "summary", "missing"], stderr=pipe[1]) as command:
        with contextlib.suppress(subprocess.TimeoutExpired):
            command.wait(2.5)
        assert re.fullmatch("sensor: error: .*missing.*\n", read_all(pipe))


@pytest.mark.sanitize
def test_what_a_limit_withheld_is_counted_at_the_exit(sensors, cgroup):
    sensor = sensors.start(limits={"targets": 1})
    sensor.wait_targets(cgroup.make("first.service").target)
    for number in range(40):
        cgroup.make(f"{number}.service")
    sensor.wait_ticks(5)
    sensor.stop()
    lines = [line for line in sensor.log().splitlines() if "refusing the unit" in line]
    assert len(lines) < 40
    assert len(lines) - 1 + int(re.search(r"\.\.\. \(and (\d+) more like it\)$", lines[-1])[1]) == 40


def test_a_full_pipe_does_not_keep_a_signal_from_ending_a_measured_command(sensors, pipe):
    sensor = sensors.launch("--", "sh", "-c", "grep flags /proc/self/fdinfo/2; exec sleep 600",
                            config=sensors.config(), wait=False, stderr=pipe[1])
    flags = sensor.wait_for(lambda: sensor.stdout_path.read_text().split(), "the command", timeout=20)[1]
    assert not int(flags, 8) & os.O_NONBLOCK
    sensor.signal(signal.SIGTERM)
    sensor.wait(128 + signal.SIGTERM, timeout=20)


def test_the_totals_of_a_command_wait_for_their_reader_and_come_last(sensors, pipe):
    sensor = sensors.launch("--", "true", config=sensors.config(), wait=False, stderr=pipe[1])
    sensor.wait_for(lambda: sensor.jsonl_path.exists() and sensor.reports(), "the last tick", timeout=20)
    with contextlib.suppress(subprocess.TimeoutExpired):
        sensor.process.wait(2.5)
    assert re.search("sampling every.*\nTotals of the command:.* cpu-clock\n$", read_all(pipe), re.DOTALL)
    sensor.wait()
