"""The programs that are compared, and how one of them is measured."""

import abc
import contextlib
import dataclasses
import datetime
import functools
import json
import mmap
import os
import re
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Iterator, Optional

from support import Cgroup, Listener, Mongod, build_directory, sensor_binary, wait_until
from support.process import Sensor as Process

EVENTS = ["cpu-clock", "context-switches", "page-faults", "cpu-migrations"]
CPUS = os.sysconf("SC_NPROCESSORS_ONLN")
DESCRIPTORS_PER_TARGET = CPUS * len(EVENTS)
WARM_UP_S = 0.5
PEER_EXIT_S = 20


def program(name: str) -> Path:
    return build_directory() / "bench" / name


@dataclasses.dataclass
class Fleet:
    """The cgroups that contenders share."""

    root: Cgroup
    members: list[Cgroup]
    host: Path  # holds the files in which Docker would keep their names


@contextlib.contextmanager
def make_fleet(size: int, busy: bool = False) -> Iterator[Fleet]:
    """With `busy`, every tenth member runs several times a tick, and together they burn up to half a CPU."""
    with Cgroup.scratch() as root, tempfile.TemporaryDirectory(prefix="sensor-bench-") as host:
        fleet = Fleet(root, [root.make(f"docker/{number:064x}") for number in range(size)], Path(host))
        for number, member in enumerate(fleet.members):
            directory = fleet.host / "var/lib/docker/containers" / member.path.name
            directory.mkdir(parents=True)
            container = {"Name": f"/web-{number}", "Config": {"Image": "web"}}
            (directory / "config.v2.json").write_text(json.dumps(container))
        for member in fleet.members[::10] if busy else []:
            member.start_burn(ms=min(200 / size, 2), rest_ms=40)
        yield fleet


class Destinations:
    """Outputs that start empty, and count the reports that they were given."""

    def __init__(self, directory: Path):
        self.directory = directory
        self.listener = Listener()
        self._cleanup = contextlib.ExitStack()

    def close(self) -> None:
        self._cleanup.close()

    @functools.cached_property
    def mongod(self) -> Mongod:
        return self._cleanup.enter_context(Mongod(self.directory / "mongod"))

    @contextlib.contextmanager
    def open(self, kind: str) -> Iterator[dict[str, Any]]:
        """Yields the output's config."""
        if kind == "csv":
            shutil.rmtree(self.directory / "csv", ignore_errors=True)
            (self.directory / "csv").mkdir()
            yield {"type": "csv", "directory": str(self.directory / "csv")}
        elif kind == "socket":
            self.listener = Listener()
            with self.listener:
                yield self.listener.output()
        else:
            with self.mongod.client() as client:
                client.drop_database("db")
            yield self.mongod.output()

    def count(self, kind: str, start_ms: int, end_ms: int) -> int:
        """The reports of cgroups with a timestamp in [start_ms, end_ms)."""
        if kind == "mongodb":
            start, end = (datetime.datetime.fromtimestamp(ms / 1e3, datetime.timezone.utc) for ms in (start_ms, end_ms))
            with self.mongod.client() as client:
                query = {"timestamp": {"$gte": start, "$lt": end}, "target": {"$ne": "all"}}
                return int(client.db.reports.count_documents(query))
        if kind == "csv":
            keys = re.findall(rb"^(\d+),[^,]*,(/[^,]*),", (self.directory / "csv/core.csv").read_bytes(), re.M)
        else:
            stream = b"".join(self.listener.connections)
            keys = re.findall(rb'^\{"timestamp":(\d+),.*?"target":"(/[^"]*)"', stream, re.M)
        return sum(start_ms <= int(stamp) < end_ms for stamp, _ in set(keys))


class Contender(abc.ABC):
    """A sampler of a fleet. `process` is set while it runs, and its files stay until the next run."""

    name: str
    must_deliver = True
    exit_status: Optional[int] = 0
    process: Process

    def __init__(self, fleet: Fleet, destinations: Destinations, period_ms: int = 100):
        self.fleet = fleet
        self.destinations = destinations
        self.period_ms = period_ms
        self.directory = Path(tempfile.mkdtemp(dir=destinations.directory))
        self.env: dict[str, str] = {}
        self.start_s = self.stop_s = 0.0

    @abc.abstractmethod
    def command(self, cleanup: contextlib.ExitStack) -> list[object]:
        """Prepares a run."""

    @abc.abstractmethod
    def delivered(self, start_ms: int, end_ms: int) -> float:
        """After a run: how many reports of one target in one tick came out in that time."""

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def counting(self) -> bool:
        return self.descriptors() > len(self.fleet.members) * DESCRIPTORS_PER_TARGET

    def cpu_s(self) -> float:
        """User and system time of all its threads; the number is what clock_getcpuclockid() would give."""
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def wakeups(self) -> int:
        """How often its threads have gone to sleep."""
        statuses = (path.read_text() for path in Path(f"/proc/{self.process.pid}/task").glob("*/status"))
        return sum(int(count) for text in statuses
                   for count in re.findall(r"^voluntary_ctxt_switches:\s+(\d+)", text, re.M))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with contextlib.ExitStack() as cleanup:
            command = self.command(cleanup)
            started = time.monotonic()
            self.process = Process(self.directory, None, command, env={**os.environ, **self.env})
            cleanup.callback(self.process.kill)
            wait_until(lambda: self.process.process.poll() is not None or self.counting(), self.name, 120, 0.005)
            assert self.process.process.poll() is None, f"{self.name} did not start:\n{self.process.log()}"
            self.start_s = time.monotonic() - started
            yield
            stopped = time.monotonic()
            self.process.signal(signal.SIGINT)
            if self.exit_status is None:
                # hwpc-sensor sometimes hangs here. What was measured is on disk by then, and the cleanup kills it.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.process.wait(PEER_EXIT_S)
            else:
                self.process.wait(self.exit_status, timeout=120)
            self.stop_s = time.monotonic() - stopped


class Floor(Contender):
    name = "floor"

    def command(self, cleanup: contextlib.ExitStack) -> list[object]:
        return [program("floor"), self.period_ms, *self.fleet.members]

    def delivered(self, start_ms: int, end_ms: int) -> float:
        stamps = map(int, self.process.stdout_path.read_text().split())
        return sum(start_ms <= stamp < end_ms for stamp in stamps) * len(self.fleet.members)


class Sensor(Contender):
    def __init__(self, fleet: Fleet, destinations: Destinations, output: str = "csv", period_ms: int = 100,
                 **keys: Any):
        super().__init__(fleet, destinations, period_ms)
        self.name = f"sensor, {output}"
        self.output = output
        self.keys = keys
        self.binary = sensor_binary()

    def own_keys(self) -> dict[str, Any]:
        return {"names": {"root": str(self.fleet.host)}}

    def command(self, cleanup: contextlib.ExitStack) -> list[object]:
        config = {"name": "bench", "frequency": self.period_ms, "cgroup_basepath": str(self.fleet.root),
                  "container": {"core": {"events": EVENTS}}, **self.own_keys(),
                  "output": cleanup.enter_context(self.destinations.open(self.output)), **self.keys}
        config = {key: value for key, value in config.items() if value is not None}
        (self.directory / "config.json").write_text(json.dumps(config))
        return [self.binary, "--config-file", "config.json"]

    def counting(self) -> bool:
        return "sampling every" in self.process.log()

    def delivered(self, start_ms: int, end_ms: int) -> float:
        return self.destinations.count(self.output, start_ms, end_ms)


class Hwpc(Sensor):
    must_deliver = False
    exit_status = None
    counting = Contender.counting

    def __init__(self, fleet: Fleet, destinations: Destinations, binary: Path):
        super().__init__(fleet, destinations)
        self.name = "hwpc-sensor, csv"
        self.binary = binary

    def own_keys(self) -> dict[str, Any]:
        return {}


class PerfStat(Contender):
    name = "perf stat"
    must_deliver = False
    exit_status = None
    origin_ms = 0.0

    def command(self, cleanup: contextlib.ExitStack) -> list[object]:
        return ["perf", "stat", "-a", "-A", "-x,", "-I", self.period_ms, "-o", "stat.csv", "-e",
                "{" + ",".join(EVENTS) + "}", "--for-each-cgroup", f"^{self.fleet.root.path.name}/docker/..*"]

    def _stamps(self) -> list[float]:
        path = self.directory / "stat.csv"
        text = path.read_bytes() if path.exists() else b""
        return [float(seconds) * 1e3 for seconds in re.findall(rb"^ *(\d+\.\d+),", text, re.M)]

    def counting(self) -> bool:
        """Its stamps count from its own start, which the first of them places on the wall clock."""
        stamps = self._stamps()
        self.origin_ms = time.time() * 1e3 - stamps[0] if stamps else 0
        return bool(stamps)

    def delivered(self, start_ms: int, end_ms: int) -> float:
        return sum(start_ms <= self.origin_ms + stamp < end_ms for stamp in self._stamps()) / DESCRIPTORS_PER_TARGET


class Probe:
    """What probe.c has counted inside a contender."""

    def __init__(self, contender: Contender):
        path = contender.directory / "probe"
        path.write_bytes(bytes(24))
        contender.env = {"LD_PRELOAD": str(program("probe.so")), "SENSOR_PROBE": str(path)}
        with open(path, "r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)

    def _field(self, index: int) -> int:
        return int(struct.unpack_from("q", self._memory, 8 * index)[0])

    def allocations(self) -> int:
        return self._field(0)

    def opened_events(self) -> int:
        return self._field(1)

    def last_start_ns(self) -> int:
        return self._field(2)


@dataclasses.dataclass
class Measurement:
    cpu_share: float  # of one CPU
    us_per_report: float  # for each target and tick that was delivered
    delivered: float  # of the reports that were due
    peak_rss_mb: float
    rss_mb: float
    kernel_mb: float
    threads: int
    descriptors: int


def kernel_memory_mb() -> float:
    fields = re.findall(r"^(?:SUnreclaim|Percpu|VmallocUsed):\s+(\d+)", Path("/proc/meminfo").read_text(), re.M)
    return sum(map(int, fields)) / 1024


def measure(contender: Contender, seconds: float) -> Measurement:
    due_ticks = max(1, round(seconds * 1e3 / contender.period_ms))
    kernel_before_mb = kernel_memory_mb()
    with contender.running():
        time.sleep(WARM_UP_S)
        # Halfway between two of the sensor's ticks, so that the window holds the whole cost of each.
        period_s = contender.period_ms / 1e3
        time.sleep((period_s / 2 - time.time()) % period_s)
        start_s, cpu_before_s = time.time(), contender.cpu_s()
        time.sleep(due_ticks * period_s)
        cpu_share = (contender.cpu_s() - cpu_before_s) / (time.time() - start_s)
        status = contender.process.status
        footprint = (status("VmHWM") / 1024, status("VmRSS") / 1024, kernel_memory_mb() - kernel_before_mb,
                     status("Threads"), contender.descriptors())
        time.sleep(2 * period_s)
    start_ms = int(start_s * 1e3)
    reports = contender.delivered(start_ms, start_ms + due_ticks * contender.period_ms)
    us_per_report = cpu_share * due_ticks * period_s * 1e6 / reports if reports else float("inf")
    return Measurement(cpu_share, us_per_report, reports / due_ticks / len(contender.fleet.members), *footprint)


def run_for_number(*command: object) -> int:
    return int(subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, timeout=300).stdout)
