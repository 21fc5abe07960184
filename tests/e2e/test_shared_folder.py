"""The powercap meter with a path, on a folder that the test writes as a VM's host does."""

import os

import pytest

from support import read_csv, require, totals
from support.power import check_conservation, records_of
from support.recordings import pick, summary_rows
from support.sysfs import replace

JOULE_UJ = 10**6
RANGE_UJ = 262143328850


@pytest.fixture
def counter(tmp_path):
    zone = tmp_path / "vm/intel-rapl:0"
    zone.mkdir(parents=True)
    for name, value in [("name", "package-0"), ("max_energy_range_uj", RANGE_UJ), ("energy_uj", RANGE_UJ - JOULE_UJ)]:
        replace(zone / name, value)
    return zone / "energy_uj"


@pytest.fixture
def start(sensors, sysfs, counter):
    def started(timeout="1h", **keys):
        meter = {"type": "powercap", "path": counter.parents[1], "timeout": timeout}
        return sensors.start(sysfs_root=sysfs, energy=True, meters=[meter], attribution="proportional", **keys)
    return started


def wait_joules(sensor, joules):
    sensor.wait_for(lambda: totals(sensor.reports(), "pkg_uj").get("all") == joules * JOULE_UJ, f"{joules} J")


@pytest.mark.sanitize
def test_the_joules_are_those_written_through_a_wrap_a_rewrite_an_absence_and_a_reset(start, counter):
    sensor = start()
    replace(counter, 4 * JOULE_UJ)
    wait_joules(sensor, 5)
    counter.write_text(str(11 * JOULE_UJ))
    wait_joules(sensor, 12)
    counter.unlink()
    sensor.wait_log("the pkg meter of socket .*cannot read")
    replace(counter, 20 * JOULE_UJ)
    wait_joules(sensor, 21)
    replace(counter, 0)
    sensor.wait_log("not possible")
    replace(counter, JOULE_UJ)
    wait_joules(sensor, 22)
    check_conservation(sensor.stop(), "pkg")


@pytest.mark.sanitize
def test_a_step_pays_for_the_work_of_all_sockets_since_the_step_before(start, counter, sysfs, cgroup, cli, tmp_path):
    require(os.cpu_count() > 1, "needs two CPUs")
    sysfs.set_sockets(0, 1)
    small, large = cgroup.make("lxc.payload.small"), cgroup.make("lxc.payload.large")
    sensor = start()
    sensor.wait_targets(small.target, large.target)
    for container, cpu, time_ms in [(small, 0, 50), (large, 1, 150)]:
        container.burn(time_ms, cpu=cpu)
        sensor.wait_ticks(2)
    replace(counter, 99 * JOULE_UJ)
    wait_joules(sensor, 100)
    reports = sensor.stop()
    check_conservation(reports, "pkg")
    joules, times = totals(reports, "pkg_uj"), totals(reports)
    assert joules[large.target] / joules[small.target] == pytest.approx(times[large.target] / times[small.target], 1e-3)
    assert not records_of(sensor)
    cli("attribute", sensor.jsonl_path, "again", "--attribution", "proportional")
    assert totals(read_csv(tmp_path / "again"), "pkg_uj") == joules


def test_a_host_that_has_stopped_writing_is_a_fault_and_one_that_writes_the_same_is_not(start, counter):
    (counter.parent / "name").unlink()
    (counter.parent / "max_energy_range_uj").unlink()
    sensor = start(timeout="1s")
    for _ in range(8):
        replace(counter, RANGE_UJ - JOULE_UJ)
        sensor.wait_ticks(2)
    assert not records_of(sensor)
    sensor.wait_for(lambda: [each["cause"] for each in records_of(sensor)] == ["frozen"], "the fault")


def test_the_guests_own_rapl_is_not_added(start, counter, sysfs):
    zone = sysfs.add_zone("package-0")
    sensor = start(system=None, container=None)
    zone.advance(50 * JOULE_UJ)
    replace(counter, JOULE_UJ)
    wait_joules(sensor, 2)
    assert not any("rapl" in report.groups for report in sensor.stop())


def test_rapl_that_a_guest_names_gives_a_summary_neither_joules_nor_faults(start, counter, sysfs, cli):
    require(os.cpu_count() > 1, "needs two CPUs")
    sysfs.set_sockets(0, 1)
    zones = [sysfs.add_zone(f"package-{socket}") for socket in (0, 1)]
    sensor = start(system={"rapl": {"events": ["RAPL_ENERGY_PKG"]}})
    sensor.wait_ticks(2)
    zones[1].advance(50 * JOULE_UJ)
    (zones[0].path / "energy_uj").write_text("broken")
    sensor.wait_for(lambda: records_of(sensor), "the fault")
    replace(counter, JOULE_UJ)
    wait_joules(sensor, 2)
    sensor.wait_ticks(2)
    assert totals(sensor.stop(), "RAPL_ENERGY_PKG")["all"] == 50 << 32
    assert {each["domain"] for each in records_of(sensor)} == {"RAPL_ENERGY_PKG"}
    assert pick(summary_rows(cli, sensor.jsonl_path), "pkg_joules", "notes", scope="machine") == [(2, None)]
