"""Prerequisites, waiting on conditions, and work that goes on meanwhile."""

import contextlib
import os
import threading
import time
from typing import Callable, Iterator, Optional, TypeVar, Union

T = TypeVar("T")


def require(condition: object, why: str) -> None:
    """Skips the test unless `condition` holds. Under CI=true, and outside pytest, that is a failure."""
    __tracebackhide__ = True
    if condition:
        return
    if os.environ.get("CI") == "true" or "PYTEST_CURRENT_TEST" not in os.environ:
        raise RuntimeError(f"missing prerequisite: {why}")
    import pytest
    pytest.skip(why)


def priority(level: int) -> list[str]:
    """The start of a command line that other tests' load should not delay."""
    return ["nice", "-n", str(-level)] if os.geteuid() == 0 else []


def wait_until(probe: Callable[[], Optional[T]], what: Union[str, Callable[[], str]] = "a condition",
               timeout: float = 60, interval: float = 0.02) -> T:
    """Returns the first true value of `probe()`. The timeout only bounds a failure, so it is generous."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        expired = time.monotonic() > deadline
        started = time.thread_time()
        value = probe()
        if value:
            return value
        if expired:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        # A costly probe, such as parsing a growing file, must not starve what it waits for.
        time.sleep(max(interval, 3 * (time.thread_time() - started)))


@contextlib.contextmanager
def repeating(step: Callable[[], None], seconds: float = 0.02) -> Iterator[None]:
    done = threading.Event()

    def run() -> None:
        while not done.wait(seconds):
            step()

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
