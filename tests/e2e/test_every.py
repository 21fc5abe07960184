"""`every`: an output of sums, held against a second output that has each tick."""

import json
import signal
import time

import pytest
from support import free_port, read_csv, read_jsonl, read_records, ticks
from support.delivery import assert_sums, make_containers, records_of
from support.power import check_conservation, drawing, drawing_by_load

EVERY, EVERY_MS = "500ms", 500
RAPL = {"machine": {"events": ["cpu-clock"]}, "rapl": {"events": ["RAPL_ENERGY_PKG"]}}


def summed_outputs(tmp_path, **keys):
    return [{"type": "csv", "directory": tmp_path / "sums", "every": EVERY, **keys},
            {"type": "jsonl", "path": tmp_path / "lines/sums.jsonl", "every": EVERY, **keys}]


def wait_into_window(sensor):
    """Until a sum has been written, and the next has a tick or two."""
    def inside():
        stamps = list(ticks(sensor.reports()))
        return stamps[-1] > first + EVERY_MS - first % EVERY_MS and 0 < stamps[-1] % EVERY_MS <= 200
    first = sensor.wait_for(sensor.reports, "a tick")[-1].timestamp
    sensor.wait_for(inside, "the next window")


def assert_same_summary(cli, each_tick, sums, *flags):
    expected, got = (json.loads(cli("summary", "--json", *flags, path).stdout) for path in (each_tick, sums))
    assert len(got) == len(expected)
    for ours, theirs in zip(got, expected):
        # The first depends on how late a tick was read. A target that lived for a part of a sum gets the sum's mean.
        for key in ("window_seconds", "pkg_baseline_watts"):
            assert ours.pop(key, 0) == pytest.approx(theirs.pop(key, 0), abs=5 if "watts" in key else 0.5)
        for key in ("coverage_percent", "pkg_coverage_percent"):
            assert ours.pop(key, 0) == pytest.approx(theirs.pop(key, 0), abs=5)
        if ours["scope"] in ("idle", "unattributed"):  # a single tick without a reading has no such row
            assert ours.pop("seconds") >= theirs.pop("seconds") - 1e-6
        assert ours == {key: pytest.approx(value, rel=1e-5, abs=2e-6) if isinstance(value, float) else value
                        for key, value in theirs.items()}
    return got


@pytest.mark.sanitize
def test_sums_are_exact_through_removal_renaming_reload_and_shutdown(sensors, cgroup, cli, tmp_path):
    stays, goes = make_containers(cgroup, 2)
    sensor = sensors.start(frequency=50, omit_idle_cpus=True, extra_outputs=summed_outputs(tmp_path))
    goes.burn(30)
    wait_into_window(sensor)
    goes.remove()
    brief = cgroup.make("docker/" + "b" * 64)
    sensor.wait_targets(brief.target)
    brief.burn(30)
    brief.remove()
    wait_into_window(sensor)
    sensor.write_config({**sensor.config, "target_name": "{runtime}/{container_id}"})
    sensor.signal(signal.SIGHUP)
    sensor.wait_targets("docker/" + "0" * 64)
    stays.burn(30)
    made = sensor.stop()

    sums = read_jsonl(tmp_path / "lines/sums.jsonl", complete=True)
    assert_sums(made, sums)
    assert len(ticks(sums)) >= 3
    assert read_csv(tmp_path / "sums", complete=True) == sums
    assert all(stamp % EVERY_MS == 0 for stamp in list(ticks(sums))[:-1]) and sums[-1].timestamp == made[-1].timestamp
    assert sum(record["ticks"] for record in records_of(tmp_path / "sums", "summed")) == len(ticks(made))
    assert any("offset_ns" in line for line in read_records(tmp_path / "sums/intervals.jsonl"))
    for path in (tmp_path / "sums", tmp_path / "lines"):
        for by in ("target", "container_id", "kind"):
            assert_same_summary(cli, sensor.directory / "reports.jsonl", path, "--by", by)


def test_energy_adds_up_and_a_fault_inside_a_sum_is_left_out_of_its_power(sensors, cgroup, sysfs, cli, tmp_path):
    zone = sysfs.add_zone("package-0")
    stays, goes = make_containers(cgroup, 2)
    sensor = sensors.start(frequency=50, sysfs_root=sysfs, system=RAPL, energy=True, attribution="proportional",
                           idle_watts={"pkg": 5}, extra_outputs=summed_outputs(tmp_path))
    with drawing({zone: 30}):
        goes.burn(50)
        wait_into_window(sensor)
        goes.remove()
        sensor.wait_ticks(2)
    (zone.path / "energy_uj").write_text("")
    sensor.wait_log("it is tried again")
    wait_into_window(sensor)
    zone.advance(10**6)
    sensor.wait_log("works again")
    zone.advance(10**6)
    stays.burn(30)
    made = sensor.stop()

    sums = read_csv(tmp_path / "sums")
    assert_sums(made, sums)
    check_conservation(sums, "pkg")
    raw = sensor.directory / "reports.jsonl"
    rows = assert_same_summary(cli, raw, tmp_path / "sums")
    assert not {row["target"]: row for row in rows}[stays.target]["complete"]

    cli("attribute", tmp_path / "sums", tmp_path / "again", "--attribution", "proportional")
    again = json.loads(cli("summary", "--json", tmp_path / "again").stdout)
    assert ({row["target"]: (row["seconds"], row["cpu-clock"]) for row in again if row["scope"] == "workload"}
            == {row["target"]: (row["seconds"], row["cpu-clock"]) for row in rows if row["scope"] == "workload"})
    assert again[-1]["pkg_watts"] == pytest.approx(rows[-1]["pkg_watts"])


def test_a_sum_keeps_the_error_that_the_model_had_in_each_tick(sensors, cgroup, sysfs, cli, tmp_path):
    zone = sysfs.add_zone("package-0")
    container, = make_containers(cgroup, 1)
    keys = {"frequency": 50, "sysfs_root": sysfs, "system": RAPL, "energy": True}
    with drawing_by_load(zone):
        first = sensors.start(**keys)
        container.burn(50)
        first.wait_ticks(10)
        first.stop()
        cli("attribute", first.directory / "reports.jsonl", "fitted", "--save-model", "model.json")
        sensor = sensors.start(**keys, model=tmp_path / "model.json",
                               extra_outputs=[{"type": "csv", "directory": tmp_path / "sums", "every": "1d"}])
        container.burn(50)
        sensor.wait_ticks(10)
        sensor.stop()
    row = assert_same_summary(cli, sensor.directory / "reports.jsonl", tmp_path / "sums")[0]
    assert row["pkg_attribution"] in ("learned", "mixed") and row["pkg_error_percent"] > 0
    cli("report", "sums", "-o", "page.html")
    assert "stored as sums" in (tmp_path / "page.html").read_text()


def test_a_new_run_with_other_columns_ends_the_sum(sensors, cgroup, sysfs, tmp_path):
    package = sysfs.add_zone("package-0")
    make_containers(cgroup, 1)
    output = {"type": "jsonl", "path": tmp_path / "sums.jsonl", "every": "1d"}
    sensor = sensors.start(sysfs_root=sysfs, system={"rapl": {"events": ["RAPL_ENERGY_PKG", "RAPL_ENERGY_DRAM"]}},
                           extra_outputs=[output])
    sensor.wait_ticks(2)
    sysfs.add_zone("dram", package)
    sensor.wait_for(lambda: any("RAPL_ENERGY_DRAM" in values for report in sensor.reports()
                                for *_, values in report.rows()), "the new column")
    assert_sums(sensor.stop(), read_jsonl(output["path"]))
    assert len(ticks(read_jsonl(output["path"]))) >= 2


def test_a_skipped_boundary_is_no_gap_and_only_the_sums_beside_it_are_withheld(sensors, cgroup, cli, tmp_path):
    make_containers(cgroup, 1)
    regular = {"type": "jsonl", "path": tmp_path / "regular.jsonl", "every": EVERY, "withhold_irregular_ticks": True}
    sensor = sensors.start(frequency=50, extra_outputs=[*summed_outputs(tmp_path), regular])
    wait_into_window(sensor)
    sensor.signal(signal.SIGSTOP)
    time.sleep(0.7)
    sensor.signal(signal.SIGCONT)
    sensor.wait_for(lambda: any(not each.get("irregular") for each in records_of(tmp_path / "sums", "summed")[3:]),
                    "a whole sum")
    made = sensor.stop()

    sums = read_csv(tmp_path / "sums")
    assert_sums(made, sums)
    records = records_of(tmp_path / "sums", "summed")
    assert any("until" in record for record in records) and records_of(tmp_path / "sums", "overrun")
    assert "gap" not in cli("summary", tmp_path / "sums").stderr
    assert_same_summary(cli, sensor.directory / "reports.jsonl", tmp_path / "sums")
    whole = {record["timestamp"] for record in records if not record.get("irregular")}
    kept = read_jsonl(regular["path"])
    assert kept == [report for report in sums if report.timestamp in whole]
    assert all(abs(report.interval_ns / 1e6 - EVERY_MS) <= 25 for report in kept)


def test_a_part_survives_the_spool_mongodb_and_export(sensors, cgroup, mongod, cli, tmp_path):
    _, goes = make_containers(cgroup, 2)
    spool = {"path": tmp_path / "spool.db"}
    down = {**mongod.output(every="1d", spool=spool),
            "uri": f"mongodb://127.0.0.1:{free_port()}/?serverSelectionTimeoutMS=100"}
    sensor = sensors.start(frequency=50, extra_outputs=[down])
    goes.burn(20)
    goes.remove()
    sensor.wait_ticks(5)
    made = sensor.stop()
    replay = sensors.start(name="another", output=mongod.output(spool=spool))
    replay.wait_for(lambda: any(report.sensor == "another" for report in mongod.reports()), "the replay")
    replay.stop()

    assert_sums(made, [report for report in mongod.reports() if report.sensor != "another"])
    cli("export", "exported", "--node", made[0].sensor, config={"output": mongod.output()})
    assert_same_summary(cli, sensor.directory / "reports.jsonl", tmp_path / "exported")


def test_a_sum_crowded_with_ended_targets_is_written_early(sensors, cgroup, tmp_path):
    containers = make_containers(cgroup, 40)
    output = {"type": "jsonl", "path": tmp_path / "sums.jsonl", "every": "1d", "queue_size": "32k"}
    sensor = sensors.start(extra_outputs=[output])
    sensor.wait_targets(*(each.target for each in containers))
    for container in containers:
        container.remove()
    sensor.wait_log("written early")
    sensor.wait_ticks(2)
    assert_sums(sensor.stop(), read_jsonl(output["path"]))
    assert len(ticks(read_jsonl(output["path"]))) >= 2


@pytest.mark.parametrize("keys, message", [
    ({"every": "1500ms"}, "a multiple of the period"), ({"every": "500ms"}, "a multiple of the period"),
    ({"every": "2d"}, "at most 1d"), ({"rotate": {"size": "1M", "compress": "gzip"}}, "zstd")])
def test_what_cannot_work_is_refused(cli, keys, message):
    assert message in cli("check", "--config-only", config={"output": {"type": "csv", **keys}}, expect=2).stderr


@pytest.mark.parametrize("keys", [{}, {"sum_per_socket": True}])
def test_check_estimates_what_each_output_writes(sensors, cgroup, tmp_path, keys):
    make_containers(cgroup, 20)
    config = sensors.config(frequency=20, **keys, outputs=[
        {"type": "jsonl", "path": tmp_path / "lines/reports.jsonl"},
        {"type": "csv", "directory": tmp_path / "sums", "every": "100ms"},
        {"type": "csv", "directory": tmp_path / "kept", "rotate": {"keep_size": "100M"}}, {"type": "null"}])
    lines, sums, kept = json.loads(sensors.run("check", "--json", config=config).stdout)["volumes"]
    sensor = sensors.launch(config=config)
    sensor.wait_for(lambda: len(records_of(tmp_path / "sums", "summed")) >= 10, "ten sums")
    sensor.stop()

    def bytes_per_day(directory, pattern, reports, step_ms):
        return sum(path.stat().st_size for path in directory.glob(pattern)) / len(ticks(reports)) * 86400e3 / step_ms

    for volume, real in ((lines, bytes_per_day(tmp_path, "lines/reports.jsonl", read_csv(tmp_path / "kept"), 20)),
                         (sums, bytes_per_day(tmp_path, "sums/*.csv", read_csv(tmp_path / "sums"), 100)),
                         (kept, bytes_per_day(tmp_path, "kept/*.csv", read_csv(tmp_path / "kept"), 20))):
        assert volume["idle"]["bytes_per_day"] == pytest.approx(real, rel=0.07)
        assert real < volume["busy"]["bytes_per_day"] < 1.5 * real
    assert kept["idle"]["retention_days"] == pytest.approx(75 * 2**20 / real, rel=0.07)
