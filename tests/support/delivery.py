"""For tests of outputs: wide ticks, accounts of gaps, and a spool written without the sensor."""

import bisect
import collections
import contextlib
import resource
import shutil
import sqlite3
import struct
import subprocess
from pathlib import Path
from typing import Any, Iterable

from .cgroups import Cgroup
from .reports import Report, read_csv, read_records, ticks

SOFTWARE_EVENTS = ["cpu-clock", "page-faults", "context-switches", "cpu-migrations"]


def make_containers(cgroup: Cgroup, count: int) -> list[Cgroup]:
    return [cgroup.make(f"docker/{number:064x}") for number in range(count)]


def parts_of(directory: Path) -> list[Path]:
    """The folders of a CSV output, oldest first."""
    return [*sorted(directory.glob("part-0*")), directory]


def records_of(directory: Path, kind: str) -> list[dict[str, Any]]:
    return [record for part in parts_of(directory) for record in read_records(part / "runs.jsonl")
            if record["type"] == kind]


def drops(directory: Path) -> list[dict[str, Any]]:
    return records_of(directory, "drop")


def read_parts(directory: Path) -> list[Report]:
    return [report for part in parts_of(directory) for report in read_csv(part, complete=True)]


def unpacked(directory: Path, copy: Path) -> Path:
    """A copy in which zstd(1) has decompressed the parts. A file that is there in both forms must be the same."""
    shutil.copytree(directory, copy)
    files = list(copy.glob("**/*.zst"))
    twice = {file: file.with_suffix("").read_bytes() for file in files if file.with_suffix("").exists()}
    if files:
        subprocess.run(["zstd", "-qdf", "--rm", *files], check=True)
    assert all(file.with_suffix("").read_bytes() == data for file, data in twice.items())
    return copy


def assert_sums(made: list[Report], sums: list[Report]) -> None:
    """Checks that each report is the sum of its target's ticks since the sum before, and that no tick is left over."""
    stamps = sorted(ticks(sums))
    expected: dict[tuple[int, bytes], collections.Counter[Any]] = collections.defaultdict(collections.Counter)
    for report in made:
        counter = expected[stamps[bisect.bisect_left(stamps, report.timestamp)], report.target.encode()]
        counter.update({(*place, event): value for *place, values in report.rows() for event, value in values.items()})
        counter["interval_ns"] += report.interval_ns or 0
    assert [(report.timestamp, report.target.encode()) for report in sums] == sorted(expected)
    for report in sums:
        counter = expected[report.timestamp, report.target.encode()]
        assert report.interval_ns in (None, counter.pop("interval_ns"))
        assert counter == {(*place, event): n for *place, values in report.rows() for event, n in values.items()}


def assert_accounted_for(everything: list[Report], received: list[Report], records: list[dict[str, Any]]) -> None:
    """Checks that stored + surely lost <= made <= stored + surely lost + uncertain, and the same tick by tick."""
    made = ticks(everything)
    got = ticks(received)
    assert set(got) <= set(made)
    stored = {stamp for stamp, reports in made.items() if all(report in got.get(stamp, ()) for report in reports)}
    sure, uncertain = (sum(r["count"] for r in records if r["uncertain"] == flag) for flag in (False, True))
    assert len(stored) + sure <= len(made) <= len(stored) + sure + uncertain, records
    for stamp in set(made) - stored:
        assert any(r["first_timestamp"] <= stamp <= r["last_timestamp"] for r in records), (stamp, records)


def limit_files(pid: int, size_bytes: int = resource.RLIM_INFINITY) -> None:
    """To that process, the disk is full for every file that has reached this size."""
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size_bytes, resource.RLIM_INFINITY))


def assert_drops_equal_the_gap(everything: list[Report], received: list[Report], records: list[dict[str, Any]]) -> int:
    """Checks that what is missing is whole ticks, and exactly those of the drop records. Returns their number."""
    missing = set(ticks(everything)) - set(ticks(received))
    assert received == [report for report in everything if report.timestamp not in missing]
    for record in records:
        span = sorted(t for t in missing if record["first_timestamp"] <= t <= record["last_timestamp"])
        assert (span[0], span[-1], len(span)) == (record["first_timestamp"], record["last_timestamp"], record["count"])
    assert sum(record["count"] for record in records) == len(missing)
    return len(missing)


def assert_no_tick_is_missing(directory: Path) -> None:
    """Checks that a CSV directory of one run has a tick for each period, but for those that an overrun covers."""
    start, *records = read_records(directory / "runs.jsonl")
    overruns = {record["timestamp"] for record in records if record["type"] == "overrun"}
    stamps = list(ticks(read_csv(directory, complete=True)))[:-1]
    late = {after for before, after in zip(stamps, stamps[1:]) if after - before != start["period_ms"]}
    assert stamps and late <= overruns


def _pack(*items: Any) -> bytes:
    return b"".join(item.encode() + b"\0" if isinstance(item, str) else struct.pack("=Q", item) for item in items)


def add_to_spool(path: Path, reports: Iterable[Report]) -> None:
    """Appends ticks in format 1, which every later sensor has to read. A tick has one group, with the same events."""
    with contextlib.closing(sqlite3.connect(path)) as spool, spool:
        for timestamp, tick in ticks(reports).items():
            group, _, _, events = next(tick[0].rows())
            roster = _pack(tick[0].sensor, 1, group, 0, 0, 0, len(events), *(x for e in events for x in (e, 0)))
            roster += _pack(len(tick))
            readings = _pack(tick[0].interval_ns or 0, 0)
            for report in tick:
                roster += _pack(report.target, "", 1, len(report.metadata), *sum(report.metadata.items(), ()))
                rows = [struct.pack("=HHI", 0, socket, cpu) + _pack(*values.values())
                        for _, socket, cpu, values in report.rows()]
                readings += _pack(len(rows) * (1 + len(events))) + b"".join(rows)
            number = 1 + (spool.execute("SELECT max(id) FROM parcels").fetchone()[0] or 0)
            spool.execute("INSERT INTO rosters VALUES (?, ?)", (number, roster))
            spool.execute("INSERT INTO parcels VALUES (?, ?, ?, ?)", (number, number, timestamp, readings))
