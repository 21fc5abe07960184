"""Runs the sensor as a plain user with chosen capabilities, and reads what a process holds."""

import contextlib
import os
import re
import tempfile
from pathlib import Path
from typing import Iterator

NOBODY = 65534
CAPABILITIES = {"dac_override": 1, "dac_read_search": 2, "kill": 5, "net_bind_service": 10, "sys_ptrace": 19,
                "sys_admin": 21, "perfmon": 38, "bpf": 39}


def as_nobody(*capabilities: str) -> list[str]:
    """A prefix for a command."""
    listed = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", f"--inh-caps={listed}",
            f"--ambient-caps={listed}"]


def counting_capability() -> str:
    """Above 2, perf_event_paranoid makes Debian's and Ubuntu's kernels ask for more than CAP_PERFMON."""
    return "sys_admin" if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2 else "perfmon"


def permitted(status: str) -> set[str]:
    """The capabilities in the text of a /proc/PID/status."""
    match = re.search(r"^CapPrm:\s+(\w+)", status, re.MULTILINE)
    assert match, status
    names = {bit: name for name, bit in CAPABILITIES.items()}
    return {names.get(bit, str(bit)) for bit in range(64) if int(match[1], 16) >> bit & 1}


@contextlib.contextmanager
def home_of_nobody() -> Iterator[Path]:
    """A directory that a plain user owns and can reach, unlike pytest's."""
    with tempfile.TemporaryDirectory(prefix="sensor-user-") as directory:
        os.chown(directory, NOBODY, NOBODY)
        yield Path(directory)
