"""The scenarios about stored readings: how much room they take, and how fast they are summed."""

import contextlib
import csv
import io
import json
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Iterator

from support import ROOT, Mongod, conda_program, sensor_binary, wait_until

from .contenders import program

if TYPE_CHECKING:
    from .scenarios import Bench, Table

EVENTS = ["CPU_CLK_THREAD_UNHALTED:REF_P", "CPU_CLK_THREAD_UNHALTED:THREAD_P", "INSTRUCTIONS_RETIRED", "LLC_MISSES"]
MINUTES_A_DAY = 1440


@contextlib.contextmanager
def recorder(directory: Path, config: dict[str, Any], targets: int, cpus: int,
             groups: str = "energy") -> Iterator[Callable[[int], None]]:
    """Gives a function that has bench/recorder.c make so many more ticks."""
    path = directory / "recorder.json"
    path.write_text(json.dumps({"name": "node-1", **config}, default=str))
    with subprocess.Popen([program("recorder"), path, str(targets), str(cpus), groups], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as process:
        def record(ticks: int) -> None:
            assert process.stdin and process.stdout
            print(ticks, file=process.stdin, flush=True)
            assert process.stdout.readline(), "the recorder failed"
        yield record
    assert process.returncode == 0, "the recorder failed"


def size_of(directory: Path, pattern: str = "**/*.*") -> int:
    return sum(path.stat().st_size for path in directory.glob(pattern) if path.is_file())


def timed(directory: Path, *command: Any) -> tuple[float, float, float, str]:
    """Wall seconds, CPU seconds, peak MB and output. A child of ours would start with our own peak, so time(1) asks."""
    started = time.monotonic()
    result = subprocess.run(["/usr/bin/time", "-o", directory / "time", "-f", "%U %S %M", *command],
                            capture_output=True, text=True)
    seconds = time.monotonic() - started
    assert result.returncode == 0, result.stderr
    user, system, peak_kb = map(float, (directory / "time").read_text().split())
    return seconds, user + system, peak_kb / 1000, result.stdout


def sums_of(text: str) -> dict[str, list[str]]:
    return {row["target"]: [row[event] for event in EVENTS] for row in csv.DictReader(io.StringIO(text))
            if row["target"] != "all"}


def summary(bench: "Bench") -> "Table":
    """`summary` of 300 MB of CSV, beside DuckDB making the same sums on all CPUs"""
    yield ["Recording", "MB", "summary, s", "DuckDB, s", "Ratio", "Ratio of CPU time", "summary, MB", "DuckDB, MB"]
    directory = bench.destinations.directory
    out = directory / "summed-up"
    sums = ", ".join(f'sum("{event}") AS "{event}"' for event in EVENTS)
    commands = [[sensor_binary(), "summary", "--csv", "--by", "target", out],
                [conda_program("duckdb-cli", "duckdb"), "-csv", "-c",
                 f"SELECT target, {sums}, sum(time_enabled), sum(time_running) FROM '{out}/core.csv' GROUP BY target"]]
    for targets, cpus in ((1000, 2), (100, 64)):
        with recorder(directory, {"frequency": 100, "output": {"type": "csv", "directory": out}}, targets, cpus,
                      "counters") as record:
            while not out.exists() or size_of(out) < 300e6:
                record(5)
        os.sync()
        ours, theirs = zip(*([timed(directory, *command) for command in commands] for _ in range(bench.rounds + 1)))
        assert sums_of(ours[0][3]) == sums_of(theirs[0][3]) != {}, "the sums differ"
        (wall, cpu, peak), (their_wall, their_cpu, their_peak) = (
            [statistics.median(each[i] for each in rounds[1:]) for i in range(3)] for rounds in (ours, theirs))
        yield [f"{targets} targets, {cpus} CPUs", f"{size_of(out) / 1e6:.0f}", f"{wall:.2f}", f"{their_wall:.2f}",
               f"{wall / their_wall:.2f}", f"{cpu / their_cpu:.2f}", f"{peak:.0f}", f"{their_peak:.0f}"]
        shutil.rmtree(out)


def month(bench: "Bench") -> "Table":
    """31 days of 100 busy containers on 64 CPUs, with the package's config; the ticks are made up, a minute each"""
    yield ["Config", "MB a day, as CSV", "Stored, MB a day", "On disk, MB", "Most on disk, MB", "Days kept"]
    directory = bench.destinations.directory
    out = directory / "month"
    with recorder(directory, {"output": {"type": "csv", "directory": out}}, 100, 64) as record:
        record(20)
    raw_mb = size_of(out, "*.csv") / 20 * 86400 / 1e6
    yield ["Every tick and CPU", f"{raw_mb:.0f}", f"{raw_mb:.0f}", "", "", f"{2**31 / 1e6 / raw_mb:.3f}"]
    shutil.rmtree(out)

    config = json.loads((ROOT / "config/packaging/config.json").read_text())
    config = {**config, "frequency": 60_000, "model_state": None, "output": {**config["output"], "directory": out}}
    most = plain = 0
    with recorder(directory, {key: value for key, value in config.items() if value}, 100, 64) as record:
        for day in range(31):
            record(MINUTES_A_DAY - (day == 0))
            wait_until(lambda: not list(out.glob("part-*/*.csv")), "the parts to be compressed", 600)
            most, plain = max(most, size_of(out)), max(plain, size_of(out, "*.*"))
    seconds = next(csv.DictReader(io.StringIO(
        timed(directory, sensor_binary(), "summary", "--csv", "--scope", "machine", out)[3])))["seconds"]
    days = float(seconds) / 86400
    yield ["The package's", f"{plain / 1e6:.0f}", f"{size_of(out, 'part-*/*') / (days - 1) / 1e6:.1f}",
           f"{size_of(out) / 1e6:.0f}", f"{most / 1e6:.0f}", f"{days:.1f}"]
    shutil.rmtree(out)
    assert days > 30.9, "the package's config does not hold a month"


def cluster(bench: "Bench") -> "Table":
    """MongoDB by socket and minute, with indexes: 8 made-up nodes of 50 containers for 4 hours, scaled to 1,000"""
    yield ["Compressor", "Reports", "Bytes each, as BSON", "On disk", "GB a day for 1,000 nodes"]
    nodes, minutes = 8, 240
    directory = bench.destinations.directory
    with Mongod(directory / "cluster", on_disk=True) as server, server.client() as client:
        for compressor in ("snappy", "zstd"):
            database = client[compressor]
            database.create_collection("reports", storageEngine={
                "wiredTiger": {"configString": f"block_compressor={compressor}"}})
            for name in ("reports", "reports_runs"):
                database[name].create_index([("sensor", 1), ("timestamp", 1)])
            database.reports.create_index([("timestamp", 1)], expireAfterSeconds=2**31 - 1)
            output = {**server.output(every="1m"), "database": compressor}
            with contextlib.ExitStack() as stack:
                feeds = []
                for node in range(nodes):
                    config = {"name": f"node-{node}", "frequency": 60_000, "sum_per_socket": True, "output": output}
                    feeds.append(stack.enter_context(recorder(directory, config, 50, 32)))
                    feeds[-1](0)
                for _ in range(minutes):
                    for record in feeds:
                        record(1)
            client.admin.command("fsync")
            reports, runs = (database.command("collStats", name) for name in ("reports", "reports_runs"))
            assert reports["count"] == nodes * minutes * 51, "some reports were not stored"
            total = reports["totalSize"] + runs["totalSize"]
            yield [compressor, reports["count"], reports["avgObjSize"], f"{total / reports['count']:.0f}",
                   f"{total * 1000 / nodes * MINUTES_A_DAY / minutes / 1e9:.1f}"]
