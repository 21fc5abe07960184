"""RAPL through powercap, on simulated zones below `sysfs_root`."""

import os
import time

import pytest

from support import totals

PKG, DRAM = "RAPL_ENERGY_PKG", "RAPL_ENERGY_DRAM"
WITHOUT_FILE_CAPABILITIES = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"]


def start(sensors, sysfs, events, **keys):
    return sensors.start(sysfs_root=str(sysfs), system={"rapl": {"events": events}}, container=None, **keys)


def microjoules(reports, event):
    return round(totals(reports, event)["all"] * 10**6 / 2**32)


def wait_until_read(sensor, zone):
    """Reading a file moves its access time, if that is older than its last change."""
    path = zone.path / "energy_uj"
    for _ in range(2):  # the first read may have begun before the write
        os.utime(path, (0, time.time()))
        sensor.wait_for(lambda: path.stat().st_atime > 0, "a read of the zone")


@pytest.mark.sanitize
def test_the_joules_reported_equal_those_written_across_wraps(sensors, sysfs):
    package = sysfs.add_zone("package-0", range_uj=2_621_433_288, start_uj=2_620_000_000)
    dram = sysfs.add_zone("dram", package, range_uj=657_129_996)
    sensor = start(sensors, sysfs, [PKG, DRAM], frequency=20)
    sensor.wait_ticks(1)
    for _ in range(8):
        package.advance(1_500_000_001)
        dram.advance(400_000_007)
        sensor.wait_ticks(2)
    reports = sensor.stop()
    assert package.total_uj > 4 * package.range_uj and dram.total_uj > 4 * dram.range_uj
    assert (microjoules(reports, PKG), microjoules(reports, DRAM)) == (package.total_uj, dram.total_uj)
    assert {(socket, cpu) for report in reports for _, socket, cpu, _ in report.rows()} == {(0, 0)}


@pytest.mark.sanitize
def test_a_period_longer_than_a_wrap_loses_nothing(sensors, sysfs):
    package = sysfs.add_zone("package-0", range_uj=10_000_000)
    sensor = start(sensors, sysfs, [PKG], frequency=1000)
    sensor.wait_ticks(1)
    for _ in range(12):
        package.advance(7_000_001)
        wait_until_read(sensor, package)
    reports = sensor.stop()
    assert microjoules(reports, PKG) == package.total_uj
    assert max(report.total(PKG) for report in reports) > 10 * 2**32


def test_a_missing_domain_has_no_column(sensors, sysfs):
    sysfs.add_zone("package-0")
    sensor = start(sensors, sysfs, [PKG, DRAM])
    sensor.wait_ticks(1)
    assert {name for report in sensor.stop() for *_, values in report.rows() for name in values} == {
        "time_enabled", "time_running", PKG}
    assert f'"{DRAM}" has no column' in sensor.log()


def test_an_unreadable_zone_is_named_with_the_remedy(cli, sysfs):
    dram = sysfs.add_zone("dram", sysfs.add_zone("package-0"))
    (dram.path / "energy_uj").chmod(0)
    config = {"sysfs_root": str(sysfs), "system": {"rapl": {"events": [PKG, DRAM]}}, "output": {"type": "null"}}
    log = cli("--duration", "1s", config=config, prefix=WITHOUT_FILE_CAPABILITIES, expect=3).stderr
    assert f'zone "dram", {sysfs}/class/powercap/intel-rapl:0:0/energy_uj' in log
    assert "CAP_DAC_READ_SEARCH" in log
