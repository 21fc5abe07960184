"""Processes whose page faults are known exactly."""

import os
import subprocess

from .cgroups import Cgroup
from .paths import tool


class Faulter:
    """A process on one CPU that takes page faults when told to, and otherwise sleeps. Use it in a `with`."""

    def __init__(self, cpu: int):
        self.process = subprocess.Popen([tool("faults")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        os.sched_setaffinity(self.process.pid, {cpu})
        self.start()
        self.stop()
        self.stop()

    def __enter__(self) -> "Faulter":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def join(self, cgroup: Cgroup) -> "Faulter":
        (cgroup.path / "cgroup.procs").write_text(str(self.process.pid))
        return self

    def take(self, count: int) -> int:
        """Takes `count` faults. Returns how many it has taken since the last answer, by the kernel's account."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(b"%d\n" % count)
        return int(self.process.stdout.readline()) if count else 0

    def start(self) -> None:
        """Takes faults without a rest."""
        self.take(0)

    def stop(self) -> int:
        return self.take(1)
