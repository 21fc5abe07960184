"""The sensor sleeps between ticks, and records what it cost."""

import collections
import os
import re
import signal
import time
from pathlib import Path

import pytest

from support import free_port, read_records
from support.pages import Page
from support.recordings import Recording


def sleeps(sensor):
    counts = collections.Counter()
    for task in Path(f"/proc/{sensor.pid}/task").iterdir():
        name = "main" if task.name == str(sensor.pid) else (task / "comm").read_text().strip()
        counts[name] += int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", (task / "status").read_text(), re.M)[1])
    return counts


@pytest.mark.backends
def test_only_the_ticker_and_the_outputs_wake_while_nothing_changes(sensors, cgroup, sysfs, tmp_path):
    cgroup.make("a.service")
    (tmp_path / "etc/rules.d").mkdir(parents=True)
    sensor = sensors.start(frequency=200, sysfs_root=sysfs, energy="auto", http={"port": free_port()},
                           rules_directory=tmp_path / "etc/rules.d", **{"cgroup-discovery-interval": 600})

    def stays_asleep():
        """For longer than any of the pauses between rescans and looks. Load may wake others now and then."""
        before = sleeps(sensor)
        sensor.wait_ticks(8)
        return set(sleeps(sensor) - before) == {"sensor-ticker", "sensor-output"}

    sensor.wait_for(stays_asleep, "eight ticks that wake nothing else", timeout=30)


@pytest.mark.parametrize("workers", [None, 2])
def test_the_stop_record_has_the_kernels_account(sensors, cgroup, workers):
    for number in range(20):
        cgroup.make(f"{number}.service")
    launched_ns = time.monotonic_ns()
    sensor = sensors.start(frequency=10, workers=workers)

    def account():
        return time.clock_gettime_ns(~sensor.pid << 3 | 2), sum(sleeps(sensor).values())

    first_cpu_ns, first_sleeps = account()
    sensor.wait_ticks(60)
    later_cpu_ns, later_sleeps = account()
    sensor.signal(signal.SIGTERM)
    _, sensor.process.returncode, usage = os.wait4(sensor.pid, 0)
    lived_ns = time.monotonic_ns() - launched_ns

    stop = read_records(sensor.directory / "reports.runs.jsonl")[-1]
    assert (sensor.process.returncode, stop["type"]) == (0, "stop")
    assert 0 < stop["setup_cpu_time_ns"] <= first_cpu_ns
    # The kernel rounds each of its two times down to a microsecond.
    whole_ns = (usage.ru_utime + usage.ru_stime) * 1e9 + 2000
    assert later_cpu_ns <= stop["setup_cpu_time_ns"] + stop["cpu_time_ns"] <= whole_ns
    assert 60 <= later_sleeps - first_sleeps <= stop["wakeups"] < usage.ru_nvcsw
    covered_ns = sum(r.interval_ns for r in sensor.reports() if r.target == "all")
    assert 0.9 * covered_ns < stop["elapsed_ns"] < lived_ns


def test_the_report_states_the_cost_of_the_runs_that_give_it(cli, tmp_path):
    def text():
        cli("report", "out", "-o", "page.html")
        return Page(tmp_path / "page.html").text

    node = Recording(tmp_path / "out", "n")
    node.record("start", 0).ticks(range(1, 11)).record("stop", 10)
    assert "the sensor itself" not in text()
    for second, cpu_ns, wakeups in ((20, 10**7, 25), (40, 3 * 10**7, 35)):
        node.record("start", second).ticks(range(second + 1, second + 11))
        node.record("stop", second + 10, elapsed_ns=10**10, cpu_time_ns=cpu_ns, wakeups=wakeups)
    assert ("In 20.0 s of sampling, which were 2 of the 3 runs, the sensor itself used 40.0 ms of CPU time (0.200 % of "
            "one CPU), and its threads woke 60 times (3.0 a second).") in text()
