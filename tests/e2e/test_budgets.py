"""Limits on targets and descriptors: what is refused, in which order, and when it is let in."""

import os

import pytest

from support import read_records, ticks, totals


def counted_now(sensor):
    sensor.wait_ticks(3)
    return {report.target for report in list(ticks(sensor.reports()).values())[-2]} - {"all"}


@pytest.mark.backends
@pytest.mark.sanitize
def test_containers_go_before_units_and_a_refused_target_starts_without_its_past(sensors, cgroup, ledger):
    sensor = sensors.start(limits={"targets": 2})
    unit = cgroup.make("a.service")
    sensor.wait_targets(unit.target)
    first, second = (cgroup.make(f"docker/{digit * 64}") for digit in "ab")
    sensor.wait_log("refusing the unit /a.service until there is room: 2 targets fit limits.targets")
    third = cgroup.make("docker/" + "c" * 64)
    sensor.wait_log(f"refusing the container {third.target}")
    assert counted_now(sensor) == {first.target, second.target}
    third.burn(100)
    unit.burn(100)

    first.remove()
    sensor.wait_log(f"now counting {third.target}")
    assert counted_now(sensor) == {second.target, third.target}
    second.remove()
    sensor.wait_log("now counting /a.service")
    ledger.burn_together([third, unit], 100)
    ledger.check(sensor.stop())


@pytest.mark.sanitize
def test_the_descriptor_limit_is_raised_and_never_reached(sensors, cgroup):
    fitting = 100
    hard = 200 + fitting * os.cpu_count()
    units = [cgroup.make(f"{number}.service") for number in range(3 * fitting)]
    sensor = sensors.start(prefix=["prlimit", f"--nofile=64:{hard}"], backend="perf", frequency=200)
    sensor.wait_log("refusing the unit .* fit the descriptor limit")
    counted = counted_now(sensor)
    assert fitting <= len(counted) < 2 * fitting

    for unit in units:
        if unit.target in counted:
            unit.remove()
    sensor.wait_for(lambda: len(counted_now(sensor) - counted) == len(counted), "as many others")
    assert "Too many open files" not in sensor.log()


def test_a_limit_that_fits_no_target_is_refused_at_start(sensors):
    result = sensors.run(config=sensors.config(limits={"memory": "4M"}), expect=3)
    assert "does not fit the memory limit" in result.stderr


def test_a_target_that_is_never_let_in_is_not_reported_as_zero(sensors, cgroup):
    cgroup.make("docker/" + "a" * 64)
    refused = cgroup.make("a.service")
    sensor = sensors.start(limits={"targets": 1})
    sensor.wait_ticks(2)
    assert refused.target not in totals(sensor.stop())


@pytest.mark.backends
def test_a_target_that_is_refused_for_its_whole_life_is_in_the_records(sensors, cgroup):
    cgroup.make("docker/" + "a" * 64)
    early = cgroup.make("early.service")
    sensor = sensors.start(limits={"targets": 1})
    brief = cgroup.make("brief.service")
    sensor.wait_log("refusing the unit /brief.service")
    brief.remove()
    sensor.wait_ticks(3)
    sensor.stop()
    records = [r for r in read_records(sensor.directory / "reports.runs.jsonl") if r["type"] == "uncounted"]
    assert [entry for record in records for entry in record["targets"]] == [
        {"target": target, "cause": "refused"} for target in (early.target, brief.target)]
    assert sum(record["count"] for record in records) == 2
