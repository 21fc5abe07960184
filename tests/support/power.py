"""A steady draw on simulated powercap zones, the check that energy adds up, and what a sensor says of its meters."""

import contextlib
import os
import time
from pathlib import Path
from typing import Any, Callable, ContextManager, Iterator, Optional

from .process import Sensor
from .reports import Report, read_records, ticks
from .sysfs import Zone
from .waiting import repeating


@contextlib.contextmanager
def drawing(watts: dict[Zone, float], extra_uj: Optional[dict[Zone, Callable[[], int]]] = None) -> Iterator[None]:
    """`extra_uj` gives what a zone has used so far beyond its steady draw."""
    started = time.monotonic()

    def advance() -> None:
        for zone, power in watts.items():
            extra = extra_uj[zone]() if extra_uj and zone in extra_uj else 0
            zone.advance(int((time.monotonic() - started) * power * 1e6) + extra - zone.total_uj)

    with repeating(advance, 0.005):
        yield


def drawing_by_load(zone: Zone) -> ContextManager[None]:
    """20 W, and 15 W for each busy CPU of the machine."""
    def busy_seconds() -> float:
        fields = Path("/proc/stat").read_text().split()
        return time.monotonic() * (os.cpu_count() or 1) - (int(fields[4]) + int(fields[5])) / os.sysconf("SC_CLK_TCK")

    start, most = busy_seconds(), [0.0]

    def work_uj() -> int:
        most[0] = max(most[0], busy_seconds() - start)
        return int(15e6 * most[0])

    return drawing({zone: 20}, extra_uj={zone: work_uj})


def check_conservation(reports: list[Report], domain: str) -> None:
    """Targets + idle + unattributed = measured, on each socket that has an entry. A missing column is an error."""
    checked = 0
    for reports_of_tick in ticks(reports).values():
        parts: dict[int, int] = {}
        for report in reports_of_tick:
            for _, socket, _, values in report.rows("energy"):
                parts[socket] = parts.get(socket, 0) + values[f"{domain}_uj"]
        for _, socket, _, values in reports_of_tick[-1].rows("energy_total"):
            rest = values[f"{domain}_idle_uj"] + values[f"{domain}_unattributed_uj"]
            assert parts.pop(socket, 0) + rest == values[f"{domain}_uj"]
            checked += 1
        assert not parts, "targets have energy on a socket that was not measured"
    assert checked, "no tick has energy_total"


def records_of(sensor: Sensor, kind: str = "meter_fault") -> list[dict[str, Any]]:
    return [each for each in read_records(sensor.directory / "reports.runs.jsonl") if each["type"] == kind]


def node_watts(sensor: Sensor) -> Optional[float]:
    """The node's power in the latest tick; None if that has no entry."""
    last = [report for report in sensor.reports() if report.target == "all"][-1:]
    if not last or "energy_node" not in last[0].groups:
        return None
    return last[0].total("node_uj") * 1000 / (last[0].interval_ns or 1)


def wait_node_watts(sensor: Sensor, watts: Optional[float]) -> None:
    def reached() -> bool:
        now = node_watts(sensor)
        return now == watts or (now is not None and watts is not None and abs(now - watts) < watts / 200)

    sensor.wait_for(reached, f"a tick with {watts} W")
