"""Meters that misbehave, on simulated powercap zones: what is reported, recorded, charged and summed."""

import contextlib
import itertools
import json
import shutil
import signal
import time

import pytest

from support import free_port, read_csv, read_records, tool, totals
from support.power import check_conservation, drawing
from support.prometheus import fetch

PKG, DRAM = "RAPL_ENERGY_PKG", "RAPL_ENERGY_DRAM"
JOULE_UJ = 10**6
WITHOUT_FILE_CAPABILITIES = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"]


@pytest.fixture
def start(sensors, sysfs):
    def started(events=(PKG,), **keys):
        groups = {"machine": {"events": ["cpu-clock"]}, "rapl": {"events": events}}
        return sensors.start(**{"sysfs_root": sysfs, "system": groups, "energy": True, **keys})
    return started


def faults(sensor):
    return [each for each in read_records(sensor.directory / "reports.runs.jsonl") if each["type"] == "meter_fault"]


def joules(reports, domain="pkg"):
    return totals(reports, f"{domain}_uj", "energy_total")["all"] / JOULE_UJ


def raw_joules(reports, event=PKG):
    return totals(reports, event)["all"] / 2**32


def draw(sensor, zone, amount_j):
    zone.advance(amount_j * JOULE_UJ)
    sensor.wait_ticks(2)


def set_register(zone, value_uj):
    zone.start_uj = value_uj - zone.total_uj
    zone.advance(0)


def break_zone(zone):
    (zone.path / "energy_uj").write_text("")


def summary(cli, sensor):
    result = cli("summary", "--json", sensor.directory)
    return {row["target"] if row["scope"] == "workload" else row["scope"]: row
            for row in json.loads(result.stdout)}, result.stderr


@contextlib.contextmanager
def held(sensor):
    """What happens meanwhile falls into one tick."""
    sensor.signal(signal.SIGSTOP)
    yield
    sensor.signal(signal.SIGCONT)


@pytest.mark.sanitize
@pytest.mark.parametrize("range_uj, faulty_uj", [
    (262_143_328_850, 0), (65_532_610_987, 50_005_999_000), (262_143_328_850, 150_000 * JOULE_UJ)],
    ids=["reset", "step back", "leap"])
def test_an_impossible_step_is_left_out_and_counting_goes_on(start, sysfs, range_uj, faulty_uj):
    package = sysfs.add_zone("package-0", range_uj=range_uj, start_uj=50_000 * JOULE_UJ)
    sensor = start()
    draw(sensor, package, 6)
    set_register(package, faulty_uj)
    sensor.wait_ticks(2)
    draw(sensor, package, 6)
    reports = sensor.stop()

    assert (joules(reports), raw_joules(reports)) == (12, 12)
    [fault] = (each for each in faults(sensor) if each["cause"] == "impossible")
    assert (fault["domain"], fault["socket"], fault["covered_ns"], fault["ongoing"]) == ("pkg", 0, 0, False)
    assert "read 50006000000 and" in fault["message"] and f"later, {faulty_uj}," in fault["message"]
    [machine] = (r for r in reports if r.timestamp == fault["timestamp"] and r.target == "all")
    assert set(machine.groups) == {"machine", "energy_busy_time"}
    assert fault["from"] == max(r.timestamp for r in reports if r.timestamp < fault["timestamp"])
    assert "the pkg meter of socket 0: powercap read" in sensor.log()


def test_what_counters_gain_during_a_suspend_is_left_out(start, sysfs):
    package = sysfs.add_zone("package-0")
    sensor = start(env={"LD_PRELOAD": str(tool("preload_suspend"))})
    draw(sensor, package, 6)
    with held(sensor):
        (sensor.directory / "slept").touch()
        package.advance(900 * JOULE_UJ)
    sensor.wait_ticks(3)
    draw(sensor, package, 6)
    reports = sensor.stop()

    assert joules(reports) == 12
    assert "suspend" in {fault["cause"] for fault in faults(sensor)}
    [record] = (each for each in read_records(sensor.directory / "reports.runs.jsonl") if each["type"] == "suspend")
    assert record["suspended_ns"] == pytest.approx(8 * 3600e9)


@pytest.mark.parametrize("range_text", ["0\n", ""])
def test_a_zone_without_a_range_is_read(start, sysfs, range_text):
    package = sysfs.add_zone("package-0", start_uj=5 * JOULE_UJ)
    (package.path / "max_energy_range_uj").write_text(range_text)
    sensor = start()
    draw(sensor, package, 6)
    set_register(package, 0)
    sensor.wait_ticks(2)
    draw(sensor, package, 6)
    assert joules(sensor.stop()) == 12


def test_a_zone_that_is_empty_at_the_start_is_read_once_it_is_not(start, sysfs):
    package = sysfs.add_zone("package-0", start_uj=900 * JOULE_UJ)
    break_zone(package)
    sensor = start()
    sensor.wait_log("energy_uj: it holds no number; it is tried again at each tick")
    draw(sensor, package, 0)
    draw(sensor, package, 6)
    assert joules(sensor.stop()) == 6


@pytest.mark.sanitize
@pytest.mark.parametrize("start_uj, expected", [(50_008 * JOULE_UJ, 14), (0, 12)], ids=["counted on", "reset"])
def test_a_zone_that_is_made_again_under_another_number_is_found(start, sysfs, start_uj, expected):
    package = sysfs.add_zone("package-0", start_uj=50_000 * JOULE_UJ)
    sensor = start()
    draw(sensor, package, 6)
    (sysfs.root / "class/powercap" / package.path.name).unlink()
    shutil.rmtree(package.path)
    sensor.wait_log("the pkg meter of socket 0")
    with held(sensor):
        sysfs.add_zone("psys", start_uj=50_100 * JOULE_UJ)
        package = sysfs.add_zone("package-0", start_uj=start_uj)
    sensor.wait_ticks(2)
    draw(sensor, package, 6)
    assert joules(sensor.stop()) == expected


@pytest.mark.sanitize
def test_rapl_that_appears_after_the_start_is_read(sensors, sysfs, cgroup, ledger, tmp_path):
    container = cgroup.make("docker/" + "a" * 64)
    port = free_port()
    sensor = sensors.start(sysfs_root=sysfs, energy="auto", http={"port": port},
                           system={"rapl": {"events": "auto"}, "machine": {"events": ["cpu-clock"]}},
                           extra_outputs=[{"type": "csv", "directory": tmp_path / "out"}])
    ledger.burn(container, 50)
    package = sysfs.add_zone("package-0")
    sensor.wait_for(lambda: any("energy_total" in r.groups for r in sensor.reports()), "a tick with energy")
    ledger.burn(container, 50)
    draw(sensor, package, 6)
    sensor.wait_for(lambda: "joules_total" in fetch(port, "/metrics")[1], "energy in the metrics")
    reports = sensor.stop()

    assert (joules(reports), raw_joules(reports)) == (6, 6)
    ledger.check(reports)
    assert read_csv(tmp_path / "out", complete=True) == reports
    runs = [each for each in read_records(tmp_path / "out/runs.jsonl") if each["type"] in ("start", "stop")]
    assert [(each["type"], "energy" in each) for each in runs] == [
        ("start", False), ("stop", False), ("start", True), ("stop", False)]
    assert runs[1]["ticks"] + runs[3]["ticks"] == len({r.timestamp for r in reports})


def test_a_frozen_counter_is_named_and_is_no_zero_watts(start, sensors, sysfs, cli):
    package = sysfs.add_zone("package-0")
    sysfs.add_zone("dram", package, start_uj=77)
    with drawing({package: 10}):
        config = sensors.config(sysfs_root=sysfs, energy=True)
        findings = json.loads(cli("check", "--json", config=config).stdout)["findings"]
        sensor = start([PKG, DRAM])
        sensor.wait_log("the dram meter of socket 0: .* does not advance")
        sensor.wait_ticks(2)
        sensor.stop()
    assert any(each["verdict"] == "warning" and each["message"].startswith("dram of socket 0")
               and "does not advance" in each["message"] for each in findings)
    rows, warnings = summary(cli, sensor)
    assert rows["machine"]["dram_watts"] is None and rows["machine"]["dram_joules"] is None
    assert rows["machine"]["pkg_watts"] == pytest.approx(10, rel=0.2)
    assert "dram energy was not measured" in warnings
    assert "does not advance" in cli("calibrate", "--force", "--duration", "300ms", config=config, expect=1).stderr
    assert "does not advance" in cli("--duration", "300ms", config=config).stderr


def test_a_frozen_counter_that_is_reset_gets_both_records(start, sysfs):
    package = sysfs.add_zone("package-0", start_uj=JOULE_UJ)
    sensor = start()
    sensor.wait_log("does not advance")
    set_register(package, 0)
    sensor.wait_log("is not possible")
    sensor.wait_ticks(2)
    assert joules(sensor.stop()) == 0
    assert [cause for cause, _ in itertools.groupby(each["cause"] for each in faults(sensor))] == [
        "frozen", "impossible", "frozen"]


@pytest.mark.backends
def test_a_late_reading_is_not_charged_to_whoever_runs_when_it_comes(start, sysfs, cgroup, cli):
    package = sysfs.add_zone("package-0")
    first, second = (cgroup.make("docker/" + letter * 64) for letter in "ab")
    sensor = start(idle_watts={"pkg": 10})
    draw(sensor, package, 5)
    break_zone(package)
    sensor.wait_log("it holds no number")
    first.burn(300)
    sensor.wait_ticks(12)
    with held(sensor):
        second.burn(100)
        package.advance(100 * JOULE_UJ)
    sensor.wait_ticks(2)
    reports = sensor.stop()

    check_conservation(reports, "pkg")
    [late] = (each for each in faults(sensor) if each["cause"] == "unreadable" and not each["ongoing"])
    [machine] = (r for r in reports if r.timestamp == late["timestamp"] and r.target == "all")
    assert late["covered_ns"] == machine.total("time_enabled", "rapl") > 1.2e9
    assert late["covered_ns"] == pytest.approx((late["timestamp"] - late["from"]) * 1e6, rel=0.1)
    assert machine.total("pkg_idle_uj") == late["covered_ns"] // 100
    charged_uj = totals(reports, "pkg_uj", "energy")[second.target]
    assert 0 < charged_uj <= 100 * JOULE_UJ * machine.interval_ns / late["covered_ns"]
    row = summary(cli, sensor)[0]["machine"]
    assert row["pkg_joules"] == 105 and row["pkg_watts"] == pytest.approx(105 / row["seconds"], rel=0.02)


@pytest.mark.sanitize
def test_when_dram_fails_the_package_keeps_its_joules(start, sysfs, cgroup, cli):
    package = sysfs.add_zone("package-0")
    dram = sysfs.add_zone("dram", package)
    cgroup.make("a.service").start_burn(1, rest_ms=10)
    sensor = start([PKG, DRAM])
    package.advance(JOULE_UJ)
    draw(sensor, dram, 2)
    break_zone(dram)
    sensor.wait_log("the dram meter")
    for _ in range(3):
        draw(sensor, package, 5)
    reports = sensor.stop()

    assert (joules(reports), joules(reports, "dram")) == (16, 2)
    for domain in ("pkg", "dram"):
        check_conservation(reports, domain)
    began, *_, last = (each for each in faults(sensor) if each["domain"] == "dram")
    assert last["ongoing"] and (last["from"], last["timestamp"]) == (began["from"], reports[-1].timestamp)
    covered_s = sum(r.interval_ns for r in reports if r.target == "all" and r.timestamp <= began["from"]) / 1e9
    rows, warnings = summary(cli, sensor)
    assert rows["machine"]["dram_watts"] == pytest.approx(2 / covered_s, rel=1e-3)
    assert "dram energy was not measured" in warnings


def test_totals_and_top_say_that_a_meter_has_no_reading(sensors, sysfs, cgroup, tmp_path):
    cgroup.make("a.service")
    package = sysfs.add_zone("package-0")
    break_zone(sysfs.add_zone("dram", package))
    config = sensors.config(sysfs_root=sysfs, energy=True)
    with drawing({package: 10}):
        text = sensors.run("--", "sleep", "0.2", config=config).stderr
        sensors.run("--totals", "totals.json", "--", "sleep", "0.2", config=config)
        top = sensors.run("top", "--duration", "300ms", config=config).stdout
    assert "J dram incomplete" in " ".join(text.split())
    assert "The dram meter was at fault" in text
    result = json.loads((tmp_path / "totals.json").read_text())
    assert result["unmeasured_ns"]["dram"] == result["sampled_ns"]
    assert "no reading of dram on socket 0" in top and "measured:" not in top


@pytest.mark.lasts(10)
def test_a_meter_is_read_between_the_ticks_of_a_long_period(start, sysfs):
    package = sysfs.add_zone("package-0")
    sensor = start(frequency=3_600_000, wait=False)
    sensor.wait_log("counting")
    counter = package.path / "energy_uj"
    package.advance(1)
    written = time.time()
    sensor.wait_for(lambda: counter.stat().st_atime >= written, "a read of the zone")


@pytest.mark.parametrize("hide, prefix, word", [
    (lambda zone: shutil.rmtree(zone.path.parent), [], "it is hidden"),
    (lambda zone: zone.path.parent.chmod(0), WITHOUT_FILE_CAPABILITIES, "access is denied"),
    (lambda zone: (zone.path.parents[4] / "class/powercap").chmod(0), WITHOUT_FILE_CAPABILITIES, "access is denied")],
    ids=["masked", "zone closed", "class closed"])
def test_a_zone_that_is_hidden_or_denied_is_not_called_absent(sensors, sysfs, hide, prefix, word):
    hide(sysfs.add_zone("package-0"))
    config = sensors.config(sysfs_root=sysfs, energy=True)
    for result in (sensors.run(*command, config=config, prefix=prefix, expect=3) for command in (["check"], [])):
        said = " ".join((result.stdout + result.stderr).split())
        assert word in said and "has no RAPL" not in said


def test_check_fails_where_the_run_does(sensors, sysfs):
    sysfs.add_zone("package-0")
    config = sensors.config(sysfs_root=sysfs, energy=True, idle_watts={"pkg": [1] * (len(sysfs.sockets) + 1)})
    assert "idle_watts.pkg lists" in sensors.run(config=config, expect=3).stderr
    assert "idle_watts.pkg lists" in sensors.run("check", config=config, expect=3).stdout
