"""The scenarios. Each yields the header of its table and then the rows; its docstring is the caption."""

import contextlib
import dataclasses
import json
import operator
import random
import resource
import shutil
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Iterator, Optional

from support import ROOT, Cgroup, Sensors, Sysfs, free_port, read_records, sensor_binary, totals, wait_until
from support.power import drawing, drawing_by_load
from support.users import NOBODY, home_of_nobody

from .contenders import (DESCRIPTORS_PER_TARGET, EVENTS, WARM_UP_S, Contender, Destinations, Floor, Hwpc, Measurement,
                         PerfStat, Probe, Sensor, make_fleet, measure, program, run_for_number)
from .machines import MACHINES, score_models
from .storage import cluster, month, summary
from .wide import guests, wide

Table = Iterator[list[object]]
MOST_COMMAND_RATIO = 3


@dataclasses.dataclass
class Bench:
    destinations: Destinations
    targets: int
    seconds: float
    rounds: int
    outputs: list[str]
    hwpc: Optional[Path]
    recordings: list[Path]
    shortfalls: list[str] = dataclasses.field(default_factory=list)

    def measure(self, contender: Contender, share_of_time: float = 1) -> Measurement:
        result = measure(contender, self.seconds * share_of_time)
        if contender.must_deliver and result.delivered < 1:
            self.shortfalls.append(f"{contender.name} delivered {result.delivered:.1%} of the reports of "
                                   f"{len(contender.fleet.members)} targets every {contender.period_ms} ms")
        return result

    def medians(self, contenders: list[Contender]) -> list[Measurement]:
        """Measures them in turn, several times over, so that a drift of the machine meets them all."""
        rounds = [[self.measure(contender) for contender in contenders] for _ in range(self.rounds)]
        ranked = (sorted(results, key=operator.attrgetter("cpu_share")) for results in zip(*rounds))
        return [results[self.rounds // 2] for results in ranked]


def most_targets() -> int:
    """How many the descriptor limit leaves room for, in round hundreds where it can."""
    room = (resource.getrlimit(resource.RLIMIT_NOFILE)[1] - 512) // DESCRIPTORS_PER_TARGET
    return room // 100 * 100 or room


COST_HEADER = ["CPU", "µs per target and tick", "× floor", "Delivered"]


def cost(result: Measurement, floor: Measurement) -> list[str]:
    return [f"{result.cpu_share:.2%}", f"{result.us_per_report:.2f}",
            f"{result.us_per_report / floor.us_per_report:.2f}", f"{result.delivered:.0%}"]


def compare(bench: Bench, busy: bool) -> Table:
    yield ["Program", *COST_HEADER, "Peak RSS, MB", "Threads", "Descriptors"]
    with make_fleet(bench.targets, busy) as fleet:
        contenders = [Floor(fleet, bench.destinations),
                      *(Sensor(fleet, bench.destinations, output) for output in bench.outputs)]
        if bench.hwpc:
            contenders.append(Hwpc(fleet, bench.destinations, bench.hwpc))
        results = bench.medians(contenders)
        if shutil.which("perf"):
            contenders.append(PerfStat(fleet, bench.destinations))
            results.append(bench.measure(contenders[-1]))
    for contender, result in zip(contenders, results):
        yield [contender.name, *cost(result, results[0]), f"{result.peak_rss_mb:.1f}", result.threads,
               result.descriptors]


def idle(bench: Bench) -> Table:
    """Idle targets"""
    return compare(bench, busy=False)


def busy(bench: Bench) -> Table:
    """A tenth of the targets busy"""
    return compare(bench, busy=True)


def scaling(bench: Bench) -> Table:
    """Growth with the number of idle targets, into CSV"""
    yield ["Targets", *COST_HEADER, "Peak RSS, MB", "Threads"]
    for size in sorted({max(1, bench.targets // 10), bench.targets, min(most_targets(), 10 * bench.targets)}):
        with make_fleet(size) as fleet:
            floor, result = bench.medians([Floor(fleet, bench.destinations), Sensor(fleet, bench.destinations)])
        yield [size, *cost(result, floor), f"{result.peak_rss_mb:.1f}", result.threads]


def spread(name: str, values_ms: list[float]) -> list[object]:
    ranked = sorted(values_ms)
    return [name, len(ranked), *(f"{value:.2f}" for value in (
        statistics.median(ranked), ranked[-1 - len(ranked) // 100], ranked[-1]))]


def latency(bench: Bench) -> Table:
    """Starting, stopping, and a new container among the targets"""
    yield ["From, to", "Runs", "Median, ms", "99th percentile", "Longest"]
    with make_fleet(bench.targets) as fleet:
        runs = [Sensor(fleet, bench.destinations) for _ in range(5)]
        for sensor in runs:
            with sensor.running():
                time.sleep(0.25)
        yield spread("exec, all targets counting", [sensor.start_s * 1e3 for sensor in runs])
        yield spread("signal, exit", [sensor.stop_s * 1e3 for sensor in runs])

        sensor = Sensor(fleet, bench.destinations)
        probe = Probe(sensor)
        pauses, delays_ms = random.Random(1), []
        with sensor.running():
            time.sleep(WARM_UP_S)
            for number in range(max(1, round(bench.seconds * 80))):
                expected = probe.opened_events() + DESCRIPTORS_PER_TARGET
                member = fleet.root.child(f"docker/f{number:063x}")
                made_ns = time.monotonic_ns()
                member.create()
                time.sleep(pauses.uniform(0.002, 0.008))
                wait_until(lambda: probe.opened_events() >= expected, "the new container's counters", interval=0.002)
                time.sleep(0.001)
                delays_ms.append((probe.last_start_ns() - made_ns) / 1e6)
                member.remove()
                time.sleep(pauses.uniform(0.002, 0.008))
        yield spread("mkdir, counting", delays_ms)


def allocations(bench: Bench) -> Table:
    """Heap allocations in a steady tick, between two safety rescans"""
    few = max(1, bench.targets // 10)
    yield ["Output", f"A tick of {few} targets", f"Of {bench.targets}", "For each further target"]

    def per_tick(size: int, output: str) -> float:
        keys: dict[str, Any] = {"cgroup-discovery-interval": 600000}
        with make_fleet(size) as fleet:
            sensor = Sensor(fleet, bench.destinations, output, **keys)
            probe = Probe(sensor)
            with sensor.running():
                time.sleep(WARM_UP_S + (0.05 - time.time()) % 0.1)
                before = probe.allocations()
                time.sleep(1)
                return (probe.allocations() - before) / 10

    for output in bench.outputs:
        small, large = per_tick(few, output), per_tick(bench.targets, output)
        yield [output, f"{small:.1f}", f"{large:.1f}", f"{(large - small) / max(1, bench.targets - few):.3f}"]


def stop_record(bench: Bench) -> dict[str, Any]:
    return next(r for r in read_records(bench.destinations.directory / "csv/runs.jsonl") if r["type"] == "stop")


def fast(bench: Bench) -> Table:
    """100 targets at 100 Hz, into CSV"""
    yield ["CPU", "Delivered", "Ticks", "Overruns"]
    with make_fleet(100) as fleet:
        result = bench.measure(Sensor(fleet, bench.destinations, period_ms=10))
    record = stop_record(bench)
    yield [f"{result.cpu_share:.2%}", f"{result.delivered:.1%}", record["ticks"], record["overruns"]]


def skew(bench: Bench) -> Table:
    """The time to read a tick, and from its RAPL reading to the farthest container's; powercap is simulated"""
    yield ["Targets", "Read, mean ms", "Read, longest", "Skew, mean ms", "Skew, longest"]
    sysfs = Sysfs(bench.destinations.directory / "sys")
    for socket in sysfs.sockets:
        sysfs.add_zone(f"package-{socket}")
    for size in (max(1, bench.targets // 10), bench.targets):
        with make_fleet(size, busy=True) as fleet:
            bench.measure(Sensor(fleet, bench.destinations, sysfs_root=str(sysfs),
                                 system={"rapl": {"events": ["RAPL_ENERGY_PKG"]}}), 0.4)
        record = stop_record(bench)
        yield [size, *(f"{record[key] / 1e6:.2f}"
                       for key in ("read_mean_ns", "read_max_ns", "skew_mean_ns", "skew_max_ns"))]


def encoders(bench: Bench) -> Table:
    """CPU time to encode and write a synthetic tick of 100 targets that ran on every CPU"""
    yield ["Output", "CPUs", "ms per tick", "ns per target and CPU"]
    config = bench.destinations.directory / "encoders.json"
    for kind in bench.outputs:
        for cpus in (64, 128, 256):
            with bench.destinations.open(kind) as output:
                config.write_text(json.dumps({"output": output}))
                tick_ns = run_for_number(program("encoders"), "-c", config, 100, cpus)
            yield [kind, cpus, f"{tick_ns / 1e6:.2f}", f"{tick_ns / 100 / cpus:.0f}"]


def switches(bench: Bench) -> Table:
    """A context switch between two of the targets, on one CPU"""
    yield ["Sensor", "ns per switch", "Added"]
    with make_fleet(max(2, bench.targets)) as fleet:
        ends = [member.path / "cgroup.procs" for member in fleet.members[:2]]
        times_ns: dict[str, list[int]] = {"none": [], "perf": [], "bpf": []}
        for backend in [*times_ns] * bench.rounds:
            # The kernel takes its hooks off the scheduler a second after the last cgroup event is closed.
            time.sleep(1.5 if backend == "none" else 0)
            sensor = Sensor(fleet, bench.destinations, backend=backend)
            with contextlib.nullcontext() if backend == "none" else sensor.running():
                times_ns[backend] += [run_for_number(program("pingpong"), *ends) for _ in range(7)]
    medians_ns = {backend: statistics.median_low(times) for backend, times in times_ns.items()}
    for backend, switch_ns in medians_ns.items():
        yield [backend, switch_ns, switch_ns - medians_ns["none"]]


def backends(bench: Bench) -> Table:
    """The back ends, into CSV, with a tenth of the targets busy and idle CPUs omitted"""
    yield ["Back end", "Targets", *COST_HEADER, "RSS, MB", "Peak RSS", "Kernel, MB", "Descriptors"]
    floor = None
    for size, names in ((bench.targets, ("floor", "perf", "bpf")), (10 * bench.targets, ("bpf",))):
        with make_fleet(size, busy=True) as fleet:
            for name in names:
                # The kernel frees the last run's events, and sets up new loads, in the background.
                time.sleep(1)
                result = bench.measure(Floor(fleet, bench.destinations) if name == "floor" else
                                       Sensor(fleet, bench.destinations, backend=name, omit_idle_cpus=True))
                floor = floor or result
                yield [name, size, *cost(result, floor), f"{result.rss_mb:.1f}", f"{result.peak_rss_mb:.1f}",
                       f"{result.kernel_mb:.1f}", result.descriptors]


def wakeups(bench: Bench) -> Table:
    """Wake-ups of all threads, with 100 idle targets at 1 Hz; powercap is simulated"""
    yield ["Program", "Wake-ups a tick", "CPU, µs a tick", "Threads"]
    directory = bench.destinations.directory
    sysfs = Sysfs(directory / "sys-wakeups")
    zones = {sysfs.add_zone(f"package-{socket}"): 50.0 for socket in sysfs.sockets}
    metered = {"sysfs_root": str(sysfs), "energy": True}
    package = json.loads((ROOT / "config/packaging/config.json").read_text().replace("/var/lib/sensor", str(directory)))
    variants: dict[str, dict[str, Any]] = {
        "`bpf`": {"backend": "bpf"}, "`perf`": {"backend": "perf"},
        "`bpf`, metrics that nobody fetches": {"backend": "bpf", "http": {"port": free_port()}},
        "`bpf`, energy": {"backend": "bpf", **metered},
        "The package's config": {"sysfs_root": str(sysfs), "container": None, **package}}
    ticks = max(1, round(2 * bench.seconds))
    with make_fleet(100) as fleet, drawing(zones):
        contenders: dict[str, Contender] = {"floor": Floor(fleet, bench.destinations, 1000)}
        for name, keys in variants.items():
            contenders[name] = sensor = Sensor(fleet, bench.destinations, period_ms=1000)
            sensor.keys = keys
        for name, contender in contenders.items():
            with contender.running():
                time.sleep(2 + (0.5 - time.time()) % 1)
                before, cpu_before_s = contender.wakeups(), contender.cpu_s()
                time.sleep(ticks)
                row = [name, f"{(contender.wakeups() - before) / ticks:.1f}",
                       f"{(contender.cpu_s() - cpu_before_s) / ticks * 1e6:.0f}", contender.process.status("Threads")]
            yield row


def attribution(bench: Bench) -> Table:
    """Power models, learnt on alternate blocks of 20 ticks and tried on the others"""
    yield ["Meter", "Method", "Baseline, W", "Error, %", "Error of a share, points", "Effect of a neighbour, W"]
    for recording in bench.recordings:
        yield from score_models(recording)
    for machine in MACHINES:
        yield from score_models(machine.record(bench.destinations.directory), machine.idle_w + machine.awake_w)


def learning(bench: Bench) -> Table:
    """A job's joules against its marginal cost, after 30 s of varied load at 4 Hz, on a simulated meter"""
    yield ["Attribution", "The job runs", "Charged, J", "Marginal cost, J", "Error"]
    sysfs = Sysfs(bench.destinations.directory / "sys-learning")
    with drawing_by_load(sysfs.add_zone("package-0")), Cgroup.scratch() as cgroup, \
            Sensors(bench.destinations.directory, cgroup) as sensors:
        load, alone, beside = (cgroup.make(f"{name}.service") for name in ("load", "alone", "beside"))
        running = {method: sensors.start(sysfs_root=sysfs, energy=True, frequency=250, attribution=method)
                   for method in ("proportional", "learned")}
        for level in [0, 1, 0, 2, 1, 2] * 5:
            burns = [load.start_burn(1000) for _ in range(level)]
            time.sleep(1)
            for burn in burns:
                burn.wait()
        alone.burn(2000)
        load.start_burn()
        beside.burn(2000)
        for method, sensor in running.items():
            charged = totals(sensor.stop(), "pkg_uj")
            for name, job in (("alone", alone), ("beside a busy loop", beside)):
                charged_j, marginal_j = charged[job.target] / 1e6, 15 * job.usage_ns() / 1e9
                yield [method, name, f"{charged_j:.1f}", f"{marginal_j:.1f}", f"{charged_j / marginal_j - 1:+.1%}"]


def energy(bench: Bench) -> Table:
    """The cost of attribution, with a tenth of the targets busy; powercap is simulated"""
    yield ["Attribution", "Output", "CPU", "× none", "Peak RSS, MB"]
    sysfs = Sysfs(bench.destinations.directory / "sys-energy")
    zones = {sysfs.add_zone(f"package-{socket}"): 50.0 for socket in sysfs.sockets}
    methods: dict[str, dict[str, Any]] = {"none": {}, "proportional": {"energy": True, "attribution": "proportional"},
                                          "learned": {"energy": True}}
    with make_fleet(bench.targets, busy=True) as fleet, drawing(zones):
        for output in bench.outputs:
            results = bench.medians([Sensor(fleet, bench.destinations, output, sysfs_root=str(sysfs),
                                            system={"rapl": {"events": ["RAPL_ENERGY_PKG"]}}, **keys)
                                     for keys in methods.values()])
            for name, result in zip(methods, results):
                yield [name, output, f"{result.cpu_share:.2%}", f"{result.cpu_share / results[0].cpu_share:.2f}",
                       f"{result.peak_rss_mb:.1f}"]


def command(bench: Bench) -> Table:
    """Measuring `true`, from start to exit"""
    assert shutil.which("perf"), "perf is not installed"
    yield ["Program", "Elapsed, ms", "× perf stat"]
    with home_of_nobody() as home, Cgroup.scratch() as cgroup:
        sensor = shutil.copy(sensor_binary(), home)
        (home / "config.json").write_text(json.dumps({
            "cgroup_basepath": str(cgroup), "frequency": 100, "container": {"core": {"events": EVENTS}},
            "output": {"type": "csv", "directory": "configured"}}))
        lines = {"`perf stat true`": ["perf", "stat", "true"],
                 "`sensor -- true`": [sensor, "--", "true"],
                 "The same with a config": [sensor, "-c", "config.json", "--", "true"],
                 "The same as an ordinary user": [sensor, "-r", "csv", "-U", "user", "--", "true"],
                 "`sensor mark`, with no sensor": [sensor, "mark", "phase"]}

        def elapsed_ms(name: str) -> float:
            start = time.perf_counter()
            subprocess.run(lines[name], cwd=home, check=True, stderr=subprocess.DEVNULL,
                           user=NOBODY if "user" in name else None)
            return (time.perf_counter() - start) * 1e3

        rounds = [{name: elapsed_ms(name) for name in lines} for _ in range(bench.rounds * 10)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in lines}
    for name, median in medians.items():
        ratio = median / medians["`perf stat true`"]
        if ratio > MOST_COMMAND_RATIO:
            bench.shortfalls.append(f"{name} took {ratio:.1f} times as long as perf stat")
        yield [name, f"{median:.1f}", f"{ratio:.2f}"]


SCENARIOS: dict[str, Callable[[Bench], Table]] = {
    scenario.__name__: scenario
    for scenario in (idle, busy, scaling, latency, allocations, fast, skew, encoders, switches, backends, wakeups,
                     attribution, learning, energy, command, summary, month, cluster, wide, guests)
}
