"""Parts compressed with zstd: written, kept, killed and read."""

import contextlib
import json
import random
import shutil
import sqlite3
import subprocess
import time

import pytest
from support import Report, read_csv, sensor_binary, ticks
from support.delivery import add_to_spool, make_containers, read_parts, unpacked
from support.power import drawing


def compressing(directory, **keys):
    return {"type": "csv", "directory": directory, "rotate": {"size": "20k", "compress": "zstd", **keys}}


def wait_parts(sensor, directory, count):
    sensor.wait_for(lambda: len(list(directory.glob("*part-0*/*runs.jsonl.zst"))) >= count, "compressed parts")


@pytest.fixture
def recorded(sensors, cgroup, sysfs, tmp_path):
    make_containers(cgroup, 10)[0].start_burn(5, rest_ms=20)
    lines = {**compressing(None), "type": "jsonl", "path": tmp_path / "lines/reports.jsonl", "directory": None}
    with drawing({sysfs.add_zone("package-0"): 30}):
        sensor = sensors.start(frequency=20, sysfs_root=sysfs, system={"rapl": {"events": ["RAPL_ENERGY_PKG"]}},
                               extra_outputs=[compressing(tmp_path / "out"), {k: v for k, v in lines.items() if v}])
        wait_parts(sensor, tmp_path / "out", 3)
        wait_parts(sensor, tmp_path / "lines", 3)
        return sensor.stop()


@pytest.mark.sanitize
def test_every_reader_opens_compressed_parts_and_names_a_damaged_one(recorded, cli, tmp_path):
    out = tmp_path / "out"
    plain = unpacked(out, tmp_path / "plain")
    assert read_parts(plain) == recorded
    expected = cli("summary", "--json", plain)
    result = cli("summary", "--json", out)
    assert (result.stdout, result.stderr) == (expected.stdout, expected.stderr)
    assert ([row["cpu-clock"] for row in json.loads(cli("summary", "--json", tmp_path / "lines").stdout)]
            == [row["cpu-clock"] for row in json.loads(expected.stdout)])
    for name in ("out", "plain"):
        cli("attribute", name, f"{name}-divided")
    assert read_csv(tmp_path / "out-divided") == read_csv(tmp_path / "plain-divided") != []

    cli("report", out, "-o", "page.html")

    file = sorted(out.glob("part-0*/core.csv.zst"))[1]
    assert cli("summary", file).stdout
    whole = file.read_bytes()
    # One flipped bit may be of no consequence, as in an unused entry of a table.
    flipped = [whole[:at] + bytes(byte ^ 255 for byte in whole[at:at + 16]) + whole[at + 16:]
               for at in (0, len(whole) // 2, len(whole) - 2)]
    for damaged in (b"", whole[:3], whole[:len(whole) // 2], whole[:-1], whole + b"more", *flipped):
        file.write_bytes(damaged)
        assert f"{file.parent.name}/core.csv.zst" in cli("summary", out, expect=1).stderr


def test_what_a_kill_can_leave_is_read_once_and_finished_by_the_next_start(recorded, sensors, cli, tmp_path):
    out = tmp_path / "out"
    expected = cli("summary", "--json", out)
    both, draft = sorted(out.glob("part-0*/core.csv.zst"))[:2]
    subprocess.run(["zstd", "-qd", both, draft, both.with_name("runs.jsonl.zst")], check=True)
    draft.with_name("core.csv.zst.tmp").write_bytes(draft.read_bytes()[:100])
    draft.unlink()
    (both.parent / "mine.csv").write_text("")
    result = cli("summary", "--json", out)
    assert (result.stdout, result.stderr) == (expected.stdout, expected.stderr)

    sensor = sensors.start(output=compressing(out, size="1G"))
    sensor.wait_for(lambda: {path.name for path in out.glob("part-0*/[a-z]*") if path.suffix != ".zst"} == {"mine.csv"},
                    "the rest to be compressed")
    sensor.stop()
    assert read_parts(unpacked(out, tmp_path / "plain"))[:len(recorded)] == recorded


def test_a_part_may_be_compressed_while_it_is_being_read(cli, tmp_path):
    """With a row every two minutes, the reader lets go of its file between ticks, and has to find its place again."""
    files = [tmp_path / f"out/part-00000{part}-20270101T000000Z/core.csv" for part in (1, 2)]
    for part, file in enumerate(files):
        file.parent.mkdir(parents=True)
        file.write_text("timestamp,sensor,target,socket,cpu,x\n" + "".join(
            f"{1_800_000_000_000 + 120_000 * n},node,/a,0,0,{n}\n" for n in range(3000 * part, 3000 * part + 3000)))
    expected = cli("summary", "--every", "tick", "out").stdout
    with subprocess.Popen([sensor_binary(), "summary", "--every", "tick", tmp_path / "out"], stdout=subprocess.PIPE,
                          text=True) as reader:
        first = reader.stdout.readline()
        subprocess.run(["zstd", "-q", "--rm", *files], check=True)
        assert first + reader.stdout.read() == expected
    assert reader.returncode == 0


def test_kills_at_random_moments_lose_no_part(sensors, cgroup, cli, tmp_path):
    make_containers(cgroup, 20)
    chance = random.Random(1)
    out = tmp_path / "out"
    for _ in range(8):
        parts = len(list(out.glob("part-0*")))
        sensor = sensors.start(frequency=10, output=compressing(out, size="1k"))
        sensor.wait_for(lambda: len(list(out.glob("part-0*"))) > parts + 1, "parts")
        time.sleep(chance.uniform(0, 0.02))
        sensor.kill()
        assert "repeats" not in cli("summary", out).stderr
    sensors.start(output=compressing(out)).stop()
    parts = sorted(unpacked(out, tmp_path / "plain").glob("part-0*"))
    assert [int(part.name.split("-")[1]) for part in parts] == list(range(1, len(parts) + 1))
    stored = [report for part in parts for report in read_csv(part, complete=True)]
    assert all(read_csv(part) for part in parts) and {len(each) for each in ticks(stored).values()} == {21}


def test_retention_counts_what_is_on_the_disk(sensors, cgroup, tmp_path):
    make_containers(cgroup, 40)
    out = tmp_path / "out"
    sensor = sensors.start(frequency=10, output=compressing(out, size="30k", keep_size="100k"))
    sensor.wait_log("past the retention cap", count=3)
    sensor.wait_for(lambda: len(list(out.glob("part-0*/core.csv.zst"))) > 5, "more parts than fit uncompressed")
    sensor.stop()
    files = [path for path in out.glob("**/[a-z]*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) <= 102 * 1024
    assert not list(out.glob("part-000001*")) and all(list(part.glob("core.csv*")) for part in out.glob("part-0*"))


def test_a_spooled_tick_that_is_in_a_compressed_part_is_not_stored_again(sensors, tmp_path):
    out, spool = tmp_path / "out", tmp_path / "spool.db"
    old = [Report(10**12 + 1000 * n, "old", "/a", {"old": {0: {cpu: {"x": n} for cpu in range(300)}}})
           for n in range(12)]
    sensors.start(output={"type": "csv", "directory": tmp_path / "other", "spool": {"path": spool}}).stop()
    add_to_spool(spool, old)
    shutil.copy(spool, tmp_path / "copy.db")
    for path in (spool, tmp_path / "copy.db"):
        sensor = sensors.start(output={**compressing(out), "spool": {"path": path}})
        sensor.wait_for(lambda: len(list(out.glob("part-0*/old.csv.zst"))) >= 2 and not list(out.glob("part-0*/*.csv"))
                        and (out / "machine.csv").exists(), "the replay, and compression")
        sensor.stop()
        with contextlib.closing(sqlite3.connect(path)) as database:
            assert database.execute("SELECT count(*) FROM parcels").fetchone() == (0,)
    assert [report for report in read_parts(unpacked(out, tmp_path / "plain")) if report.sensor == "old"] == old


@pytest.mark.slow
@pytest.mark.parametrize("busy", [False, True])
def test_check_estimates_the_compressed_size(sensors, cgroup, tmp_path, busy):
    containers = make_containers(cgroup, 8)
    config = sensors.config(frequency=50, output=compressing(tmp_path / "out", size="200k"))
    volume, = json.loads(sensors.run("check", "--json", config=config).stdout)["volumes"]
    for container in containers if busy else []:
        container.start_burn(1, rest_ms=10)
    sensor = sensors.launch(config=config)
    part = sensor.wait_for(lambda: list(tmp_path.glob("out/part-0*/core.csv.zst")), "a part")[0].parent
    sensor.wait_for(lambda: not list(part.glob("*.csv")), "its other files")
    sensor.stop()
    count = len(ticks(read_csv(unpacked(part, tmp_path / "plain"))))
    real = sum(path.stat().st_size for path in part.glob("*.csv.zst")) / count * 86400e3 / 50
    assert real == pytest.approx(volume["busy" if busy else "idle"]["compressed_bytes_per_day"], rel=0.5)
