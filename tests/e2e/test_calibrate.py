"""`sensor calibrate`, on simulated powercap."""

import json
import os

import pytest

from support import read_records
from support.power import drawing


@pytest.mark.sanitize
def test_it_prints_each_domains_power_as_a_config_takes_it(sensors, sysfs):
    package = sysfs.add_zone("package-0", start_uj=262_100_000_000)
    with drawing({package: 42, sysfs.add_zone("dram", package): 5}):
        result = sensors.run("calibrate", "--force", "--duration", "2500ms", "-f", "500",
                             config={"sysfs_root": str(sysfs)})
    printed = json.loads(result.stdout)
    assert printed == {"idle_watts": {"pkg": [pytest.approx(42, rel=0.2)], "dram": [pytest.approx(5, rel=0.2)]}}

    sensor = sensors.start(sysfs_root=str(sysfs), energy=True, output={"type": "csv", "directory": "out"}, **printed)
    sensor.stop()
    start = json.dumps(read_records(sensor.directory / "out/runs.jsonl")[0])
    for [watts] in printed["idle_watts"].values():
        assert f'"idle_uw_by_socket": [{round(watts * 1e6)}]' in start


def test_a_burst_does_not_move_the_figure(sensors, sysfs, tmp_path):
    package = sysfs.add_zone("package-0")
    (tmp_path / "c.json").write_text(json.dumps({"sysfs_root": str(sysfs), "frequency": 200, "duration": "1s"}))
    sensor = sensors.launch("calibrate", "--force", "-c", tmp_path / "c.json", wait=False)
    sensor.wait_log("measuring")
    package.advance(500_000_000)
    sensor.wait()
    assert json.loads(sensor.stdout_path.read_text()) == {"idle_watts": {"pkg": [0]}}


def test_a_busy_machine_is_refused(cli, cgroup, sysfs):
    sysfs.add_zone("package-0")
    for _ in range(os.cpu_count() // 4 + 1):
        cgroup.start_burn()
    result = cli("calibrate", "--duration", "500ms", config={"sysfs_root": str(sysfs)}, expect=1)
    assert result.stdout == "" and "% busy" in result.stderr and "--force" in result.stderr


def test_without_rapl_there_is_no_figure(cli, sysfs):
    result = cli("calibrate", config={"sysfs_root": str(sysfs)}, expect=3)
    assert result.stdout == "" and "no RAPL" in result.stderr


def test_it_reads_the_meters_alone_and_says_nothing_of_its_run(cli, cgroup, sysfs):
    cgroup.make("docker/" + "a" * 64)
    with drawing({sysfs.add_zone("package-0"): 10}):
        result = cli("calibrate", "--force", "--duration", "400ms", "-f", "200", config={"sysfs_root": str(sysfs)})
    assert [line.split()[1] for line in result.stderr.splitlines()] == ["measuring", "the"], result.stderr
