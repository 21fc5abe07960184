"""`sensor attribute` on what a live run recorded, with simulated powercap."""

import json

import pytest

from support import read_csv, read_records
from support.power import check_conservation, drawing

MODEL = {"format": 1, "meters": [
    {"socket": 0, "domain": "pkg", "inputs": ["cpu_time"], "idle_watts": 11, "awake_watts": 4, "knee_input": "cpu_time",
     "knee_per_second": 1.9e9, "joules_per_cpu_second": 15},
    {"socket": 0, "domain": "dram", "inputs": ["cpu_time"], "idle_watts": 1, "joules_per_cpu_second": 2}]}


def record(sensors, cgroup, sysfs, tmp_path, fault=False, outputs=(), **keys):
    """Into the folder `csv` and into the sensor's JSON Lines file."""
    (tmp_path / "model.json").write_text(json.dumps(MODEL))
    package = sysfs.add_zone("package-0")
    dram = sysfs.add_zone("dram", package)
    jobs = [cgroup.make(name) for name in ("a/b", "job.service")]
    with drawing({package: 40} if fault else {package: 40, dram: 5}):
        sensor = sensors.start(sysfs_root=sysfs, energy=True, model=tmp_path / "model.json",
                               extra_outputs=[{"type": "csv", "directory": tmp_path / "csv"}, *outputs], **keys)
        if fault:
            dram.advance(1_000_000)
            sensor.wait_ticks(2)
            (dram.path / "energy_uj").write_text("")
            sensor.wait_log("it holds no number")
        for job in jobs:
            job.burn(150)
            sensor.wait_ticks(2)
        if fault:
            dram.advance(9_000_000)
            sensor.wait_log("works again")
        sensor.stop()
    return sensor


def summary(cli, path):
    return json.loads(cli("summary", "--json", path).stdout)


@pytest.mark.sanitize
@pytest.mark.parametrize("keys", [
    {}, {"sum_per_socket": True}, {"omit_idle_cpus": True}, {"scale_multiplexed": True}, {"fault": True},
    {"system": {"rapl": {"events": "auto"}}, "container": {"core": {"events": ["page-faults"]}}},
], ids=lambda keys: "-".join(keys) or "plain")
def test_a_fixed_model_gives_exactly_the_live_result(sensors, cgroup, sysfs, cli, tmp_path, keys):
    sensor = record(sensors, cgroup, sysfs, tmp_path, **keys)
    live = read_csv(tmp_path / "csv")
    assert sum(report.total("pkg_uj", "energy") for report in live) > 0
    for result, source in (("from-csv", tmp_path / "csv"), ("from-jsonl", sensor.jsonl_path)):
        cli("attribute", source, result, "--model", "model.json")
        reports = read_csv(tmp_path / result)
        assert reports == live
        assert [report.metadata for report in reports] == [report.metadata for report in live]
        for domain in ("pkg", "dram"):
            check_conservation(reports, domain)
        assert summary(cli, result) == summary(cli, source)
        before, after = ([each for each in read_records(tmp_path / name / "runs.jsonl")
                          if each["type"] not in ("start", "model", "interval")] for name in ("csv", result))
        assert after == before


def test_an_export_gives_exactly_the_live_result(sensors, cgroup, sysfs, mongod, tmp_path):
    sensor = record(sensors, cgroup, sysfs, tmp_path, outputs=[mongod.output()])
    sensors.run("export", tmp_path / "export", "-c", sensor.config_path)
    sensors.run("attribute", tmp_path / "export", tmp_path / "out", "--model", tmp_path / "model.json")
    assert read_csv(tmp_path / "out") == read_csv(tmp_path / "csv")


def test_repeated_records_are_written_once_and_a_cgroup_is_no_pod(sensors, cgroup, sysfs, cli, tmp_path):
    sensor = record(sensors, cgroup, sysfs, tmp_path)
    (tmp_path / "csv/targets.jsonl").unlink()
    (tmp_path / "csv/copy.runs.jsonl").write_bytes((sensor.directory / "reports.runs.jsonl").read_bytes())
    cli("attribute", "csv", "out")
    found = {each["target"]: each["metadata"] for each in read_records(tmp_path / "out/targets.jsonl")}
    assert found["/a/b"] == {"kind": "cgroup", "rule": "leaf"} and found["/job.service"]["unit"] == "job.service"
    kinds = [each.get("origin", each["type"]) for each in read_records(tmp_path / "out/runs.jsonl")]
    assert [kind for kind in kinds if kind not in ("interval", "overrun")] == ["start", "recording", "stop"]
