"""Energy attribution on real cgroups, with simulated powercap."""

import signal

import pytest

from support import read_csv, read_records, totals
from support.power import check_conservation


@pytest.mark.backends
@pytest.mark.sanitize
def test_loads_of_three_to_one_get_energy_in_that_ratio_and_idle_gets_none(sensors, cgroup, sysfs, ledger, tmp_path):
    package = sysfs.add_zone("package-0", start_uj=262_140_000_000)
    dram = sysfs.add_zone("dram", package)
    heavy, light, idle = (cgroup.make(f"docker/{digit * 64}") for digit in "abc")
    sensor = sensors.start(sysfs_root=sysfs, energy=True, system=None,
                           extra_outputs=[{"type": "csv", "directory": tmp_path / "out"}])
    for light_ms in (100, 200):
        # Held still, the sensor finds the simulated energy in the same tick as the work, however late we write it.
        sensor.signal(signal.SIGSTOP)
        ledger.burn_together([light], light_ms)
        ledger.burn_together([heavy], 3 * light_ms)
        package.advance(80_000 * light_ms)
        dram.advance(9_001 * light_ms)
        sensor.signal(signal.SIGCONT)
        sensor.wait_ticks(2)
    reports = sensor.stop()

    for domain, zone in (("pkg", package), ("dram", dram)):
        energy = totals(reports, f"{domain}_uj", "energy")
        tolerance = 0.05 + ledger.stolen_ns / ledger.used[light.target]
        assert energy[heavy.target] / energy[light.target] == pytest.approx(3, rel=tolerance)
        assert energy[idle.target] == 0
        assert totals(reports, f"{domain}_uj", "energy_total")["all"] == pytest.approx(zone.total_uj, abs=1)
        check_conservation(reports, domain)
    assert read_csv(tmp_path / "out", complete=True) == reports
    start = read_records(tmp_path / "out/runs.jsonl")[0]
    assert start["energy"]["estimated"] and set(start["energy"]["domains"]) == {"pkg", "dram"}


def test_the_idle_share_is_the_configured_power_and_never_more_than_was_measured(sensors, cgroup, sysfs):
    package = sysfs.add_zone("package-0")
    cgroup.make("a.service").start_burn(1, rest_ms=10)
    sensor = sensors.start(sysfs_root=sysfs, energy=True, idle_watts={"pkg": 10})
    for microjoules in (10**9, 5):
        package.advance(microjoules)
        sensor.wait_ticks(2)
    reports = sensor.stop()

    check_conservation(reports, "pkg")
    large, small = (r for r in reports if r.total("pkg_uj", "energy_total"))
    assert large.total("pkg_idle_uj") == large.interval_ns // 100
    assert small.total("pkg_idle_uj") == small.total("pkg_uj")


def test_without_rapl_there_is_no_energy_figure(sensors, cgroup, sysfs):
    cgroup.make("a.service")
    refusal = sensors.run(config=sensors.config(sysfs_root=sysfs, energy=True), expect=3)
    assert "cannot attribute energy" in refusal.stderr
    sensor = sensors.start(sysfs_root=sysfs, energy="auto")
    sensor.wait_ticks(1)
    assert {group for report in sensor.stop() for group in report.groups} == {"machine", "core"}
