"""Knowing how far a running sensor's discovery has come."""

import contextlib
import itertools
import os
import signal
from pathlib import Path
from typing import Iterator, Optional

from .cgroups import Cgroup
from .process import Sensor
from .reports import Report, parse_jsonl

_markers = itertools.count()


def watch_count(sensor: Sensor) -> int:
    """How many inotify watches it holds."""
    count = 0
    for entry in Path(f"/proc/{sensor.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(entry) == "anon_inode:inotify":
                count += Path(f"/proc/{sensor.pid}/fdinfo/{entry.name}").read_text().count("inotify wd:")
    return count


def catch_up(sensor: Sensor, cgroup: Cgroup, marker: Optional[str] = None) -> list[Report]:
    """Waits until all earlier changes to the tree are in force, and returns the reports of a tick since then.

    Changes apply in order, so it makes one more, a known target whose name starts with "marker", and waits for that.
    A tick may fall between two of the stops that came before it, so the next can still have last readings.
    """
    start = sensor.jsonl_path.stat().st_size if sensor.jsonl_path.exists() else 0
    made = cgroup.make(marker or f"marker-{next(_markers)}.service")

    def third_tick() -> Optional[list[Report]]:
        if not sensor.jsonl_path.exists():
            return None
        with open(sensor.jsonl_path, "rb") as file:
            file.seek(start)
            reports = parse_jsonl(file.read().partition(b"\n")[2])
        stamps = [report.timestamp for report in reports if report.target == made.target]
        return [report for report in reports if report.timestamp == stamps[2]] if len(stamps) > 3 else None

    reports = sensor.wait_for(third_tick, f"reports of {made.target}")
    made.remove()
    return [report for report in reports if report.target != "all" and not report.target.startswith("/marker")]


@contextlib.contextmanager
def frozen(sensor: Sensor) -> Iterator[None]:
    """Stops every thread meanwhile, so that the kernel's events pile up."""
    sensor.signal(signal.SIGSTOP)
    os.waitid(os.P_PID, sensor.pid, os.WSTOPPED)
    try:
        yield
    finally:
        sensor.signal(signal.SIGCONT)
