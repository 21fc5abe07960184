"""Processes whose page faults are known exactly."""

import os
import subprocess
from pathlib import Path
from typing import Optional

from .cgroups import Cgroup
from .paths import tool
from .waiting import wait_until


class Faulter:
    """A process on one CPU that takes page faults when told to, and otherwise sleeps. Use it in a `with`."""

    def __init__(self, cpu: int):
        self.process = subprocess.Popen([tool("faults")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        os.sched_setaffinity(self.process.pid, {cpu})
        self._answered = 0
        self.take(1)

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
        if not count:
            return 0
        assert self.process.stdout.readline(), "the process has ended"
        before = self._answered
        self._answered = wait_until(self._faults_if_asleep, "the process to sleep", interval=0.0005)
        return self._answered - before

    def _faults_if_asleep(self) -> Optional[int]:
        """A process cannot count its own: it may fault while it answers, as on a page that the kernel is moving."""
        path = Path(f"/proc/{self.process.pid}/stat")
        if path.read_text().rpartition(")")[2].split()[0] != "S":
            return None
        fields = path.read_text().rpartition(")")[2].split()
        return int(fields[7]) + int(fields[9])

    def start(self) -> None:
        """Takes faults without a rest."""
        self.take(0)

    def stop(self) -> int:
        return self.take(1)
