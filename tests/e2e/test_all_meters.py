"""GPUs, an Arm socket, a wattmeter and cgroup files in one run, and their way through the spool and MongoDB."""

import os

import pytest

from support import Listener, read_csv, totals
from support.gpus import Nvml, Users, accel_totals, require_host_pids
from support.recordings import Recording, pick, summary_rows
from support.waiting import repeating

EVENTS = ["cpu.stat:usage_usec", "cpu.pressure:some"]


def test_every_meters_reports_come_back_from_the_spool_and_from_mongodb(sensors, sysfs, cgroup, mongod, cli, tmp_path):
    require_host_pids()
    nvml, listener, web = Nvml(tmp_path / "nvml", 2), Listener(), cgroup.make("lxc.payload.web")
    nvml.gpus[0].set(mig=1)
    sysfs.set_sockets(4236)
    sysfs.add_acpi_meter(80, "Grace Power Socket 0")
    os.mkfifo(tmp_path / "wall.fifo")
    spooled = listener.output(spool={"path": tmp_path / "spool.db"})
    with Users(tmp_path) as users, repeating(lambda: [gpu.draw(1000) for gpu in nvml.gpus]):
        nvml.gpus[1].use({users.start(web).pid: 50})
        sensor = sensors.start(
            sysfs_root=sysfs, container={"stats": {"events": EVENTS}}, env=nvml.env,
            meters=[{"type": "nvml"}, {"type": "hwmon"}, {"type": "feed", "path": tmp_path / "wall.fifo"}],
            extra_outputs=[spooled, mongod.output(), {"type": "csv", "directory": "csv"},
                           {"type": "vm_energy", "directory": "vms"}])
        sensor.wait_ticks(2)
        (tmp_path / "wall.fifo").write_text("400\n")
        web.burn(50)
        sensor.wait_for(lambda: sensor.totals("node_uj")["all"] and sensor.totals("accel_uj")[web.target], "joules")
        reports = sensor.stop()
    assert accel_totals(reports, 0) and totals(reports, "pkg_uj")[web.target] and totals(reports, EVENTS[0])[web.target]

    with listener:
        sensors.start(output=spooled, name="later").wait_for(
            lambda: any(report.sensor == "later" for report in listener.reports()), "the end of the spool")
    assert [report for report in listener.reports() if report.sensor == "test"] == reports

    sensors.run("export", tmp_path / "exported", "-c", sensor.config_path)
    assert read_csv(tmp_path / "exported/test") == reports
    rows = summary_rows(cli, "--carbon", "300", tmp_path / "exported")
    assert rows == summary_rows(cli, "--carbon", "300", sensor.directory / "csv")
    assert all(pick(rows, "pkg_joules", "accel_joules", "node_joules", scope="machine")[0])


@pytest.mark.parametrize("known_ms, coverage", [([990, 1010], 100), ([1000, 500], 75), ([None, None], 100)],
                         ids=["jitter", "part", "not-recorded"])
def test_a_workload_lacks_only_the_time_in_which_a_gpus_use_was_not_known(cli, tmp_path, known_ms, coverage):
    recording = Recording(tmp_path / "recording").record("start", 0, period_ms=1000)
    for second, known in enumerate(known_ms, 1):
        recording.row("energy_accel", second, "/a", accel_uj=5)
        recording.row("energy_accel_total", second, "all", accel_uj=9, accel_idle_uj=0, accel_unattributed_uj=4)
        if known:
            recording.row("energy_accel_use_total", second, "all", accel_busy_ns=1, accel_known_ns=known * 10**6)
    assert pick(summary_rows(cli, recording.directory), "accel_coverage_percent", "complete", target="/a") \
        == [(coverage, coverage == 100)]
