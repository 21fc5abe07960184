"""Meters in simulated hwmon trees, laid out as their drivers' documentation and source have them."""

import json
import os

import pytest

from support import require, totals
from support.power import check_conservation, records_of, wait_node_watts
from support.sysfs import replace


@pytest.fixture
def start(sensors, sysfs):
    return lambda **keys: sensors.start(**{"sysfs_root": sysfs, "energy": True, **keys})


def found(sensor):
    [record] = sensor.wait_for(lambda: records_of(sensor, "start"), "the start record")
    return [(each["domain"], each["index"], each["name"]) for each in record["counters"].get("meters", [])]


def socket_watts(reports):
    machine = [report for report in reports if report.target == "all"][1:]
    seconds = sum(report.interval_ns for report in machine) / 1e9
    return {socket: sum(values["pkg_uj"] for report in machine for _, at, _, values in report.rows("energy_total")
                        if at == socket) / 1e6 / seconds for socket in machine[0].groups["energy_total"]}


def two_sockets(sysfs):
    require(os.cpu_count() > 1, "needs two CPUs")
    sysfs.set_sockets(36, 1852)


@pytest.mark.sanitize
def test_the_acpi_meter_is_the_node_and_a_failed_read_is_no_reading(start, sysfs):
    power = sysfs.add_acpi_meter(180)
    sysfs.add_acpi_meter(175)
    sysfs.add_chip("platform/coretemp.0", name="coretemp", temp1_input=40000)
    sensor = start()
    assert found(sensor) == [("node", 0, "power_meter ACPI000D:00")]
    assert "ACPI000D:01 is not read" in sensor.log()
    for value, watts in [(180_000_000, 180), ("", None), (95_000_000, 95), (0, None), (60_000_000, 60),
                         (0xFFFFFFFF * 1000, None)]:
        replace(power, value)
        wait_node_watts(sensor, watts)
    sensor.stop()
    assert {"unreadable", "impossible"} <= {each["cause"] for each in records_of(sensor)}


@pytest.mark.sanitize
def test_a_read_that_hangs_holds_up_no_tick_no_other_meter_and_not_the_exit(start, sysfs):
    power = sysfs.add_acpi_meter(0)
    power.unlink()
    os.mkfifo(power)
    sysfs.add_acpi_meter(50, "Grace Power Socket 0")
    sensor = start()
    sensor.wait_ticks(3)
    power.write_text("120000000\n")
    wait_node_watts(sensor, 120)
    sensor.wait_ticks(3)
    assert socket_watts(sensor.stop())[sysfs.sockets[0]] == pytest.approx(50, rel=0.02)


def test_graces_sockets_are_divided_and_the_meters_around_and_inside_them_are_not_added(start, sysfs, cgroup):
    two_sockets(sysfs)
    for socket in (1, 0):
        for part, watts in [("Module", 500), ("Grace", 100 + 50 * socket), ("CPU", 70), ("SysIO", 5)]:
            sysfs.add_acpi_meter(watts, f"{part} Power Socket {socket}")
    web = cgroup.make("lxc.payload.web")
    sensor = start(idle_watts={"pkg": [10, 20]})
    assert found(sensor) == [("pkg", 36, "Grace Power Socket 0"), ("pkg", 1852, "Grace Power Socket 1")]
    web.start_burn(5, rest_ms=20)
    sensor.wait_for(lambda: totals(sensor.reports(), "pkg_uj").get(web.target), "the container's joules")
    sensor.wait_ticks(3)
    reports = sensor.stop()
    assert socket_watts(reports) == pytest.approx({36: 100, 1852: 150}, rel=0.02)
    check_conservation(reports, "pkg")
    assert not any("energy_node" in report.groups for report in reports)


def test_amperes_cores_and_io_make_a_socket_which_calibrate_and_a_model_use(start, sysfs, cli, tmp_path):
    two_sockets(sysfs)
    for socket in (1, 0):
        sysfs.add_chip(f"platform/APMC0D29:0{socket}", name="apm_xgene", power1_label="CPU power",
                       power1_input=(12 + socket) * 10**6, power2_label="IO power", power2_input=30 * 10**6)
    idle = cli("calibrate", "--force", "--duration", "300ms", config={"sysfs_root": sysfs, "frequency": 100}).stdout
    assert json.loads(idle) == {"idle_watts": {"pkg": pytest.approx([42, 43], rel=0.02)}}
    (tmp_path / "model.json").write_text(json.dumps({"format": 1, "machine": "", "meters": [
        {"socket": 36, "domain": "pkg", "inputs": ["cpu_time"], "idle_watts": 30, "joules_per_cpu_second": 1}]}))
    sensor = start(model=tmp_path / "model.json")
    sensor.wait_ticks(4)
    reports = sensor.stop()
    assert socket_watts(reports) == pytest.approx({36: 42, 1852: 43}, rel=0.02)
    assert totals(reports, "pkg_predicted_uj")["all"]


def test_rapl_goes_before_a_socket_in_hwmon_and_a_feed_before_the_acpi_meter(start, sysfs, tmp_path):
    sysfs.add_zone("package-0")
    sysfs.add_acpi_meter(50, "Grace Power Socket 0")
    sysfs.add_acpi_meter(180)
    (tmp_path / "wall").write_text("200\n")
    sensor = start(meters=["auto", {"type": "feed", "path": tmp_path / "wall"}])
    assert found(sensor) == [("node", 0, str(tmp_path / "wall"))]
    wait_node_watts(sensor, 200)
    assert not totals(sensor.stop(), "pkg_uj")["all"]


def test_discrete_gpus_are_numbered_by_address_and_built_in_ones_and_tiles_are_left_out(start, sysfs):
    sysfs.add_gpu("0000:c1:00.0", "amdgpu", power1_input=9_000_000, in0_input=800, in1_input=700, in1_label="vddnb")
    sysfs.add_gpu("0000:83:00.0", "amdgpu", power1_average=120_000_000, power1_input=1, in0_input=800)
    sysfs.add_gpu("0000:4d:00.0", "i915_gt0", energy1_input=1)
    sysfs.add_gpu("0000:4d:00.0", "i915", energy1_input=5)
    sysfs.add_gpu("0000:03:00.0", "xe", energy2_input=7, energy2_label="pkg")
    sensor = start()
    assert found(sensor) == [("accel", 0, "xe 0000:03:00.0"), ("accel", 1, "i915 0000:4d:00.0"),
                             ("accel", 2, "amdgpu 0000:83:00.0")]
    sysfs.write("devices/pci0000:00/0000:83:00.0/power/runtime_status", "suspended\n")
    sensor.wait_log("the accel meter of device 2: the device is asleep")


def test_a_machine_without_such_meters_gets_no_thread_and_no_word_of_them(start, sysfs):
    sysfs.add_zone("package-0")
    sysfs.add_chip("platform/coretemp.0", name="coretemp", temp1_input=40000)
    sensor = start(meters="auto")
    assert found(sensor) == [] and "hwmon" not in sensor.log()
    tasks = f"/proc/{sensor.pid}/task"
    assert "sensor-meter\n" not in [open(f"{tasks}/{task}/comm").read() for task in os.listdir(tasks)]
