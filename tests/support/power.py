"""A steady draw on simulated powercap zones, and the check that energy adds up."""

import contextlib
import threading
import time
from typing import Callable, Iterator, Optional

from .reports import Report, ticks
from .sysfs import Zone


@contextlib.contextmanager
def drawing(watts: dict[Zone, float], extra_uj: Optional[dict[Zone, Callable[[], int]]] = None) -> Iterator[None]:
    """`extra_uj` gives what a zone has used so far beyond its steady draw."""
    started = time.monotonic()
    done = threading.Event()

    def advance() -> None:
        while not done.wait(0.005):
            for zone, power in watts.items():
                extra = extra_uj[zone]() if extra_uj and zone in extra_uj else 0
                zone.advance(int((time.monotonic() - started) * power * 1e6) + extra - zone.total_uj)

    thread = threading.Thread(target=advance)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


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
