"""The scenarios of machines with more CPUs than this one: counts in guests, and times of synthetic ticks."""

import json
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Iterator

from support.guest import Guest
from support.guest_files import arm64_build

from .contenders import EVENTS, program

if TYPE_CHECKING:
    from .scenarios import Bench, Table

GUEST_CPUS = (8, 32, 64)
PERIOD_MS = 1000
TICKS = 5
# Each is a back end, a number of targets, and how many of them run.
GUEST_RUNS = [("perf", 20, 0), ("bpf", 20, 0), ("bpf", 20, 4), ("bpf", 200, 0)]

# The guest's clock advances with instructions, so the host's load changes nothing. Load N stays on CPU N.
SCRIPT = """
    results=$PWD; base=/sys/fs/cgroup/fleet
    cp *.json {tool} /tmp; cd /tmp
    mount -t tracefs tracefs /sys/kernel/tracing
    mkdir $base
    measure() {{
        mkdir -p $(printf "$base/%s.scope " $(seq $2))
        loads=""
        for n in $(seq $3); do burn -m 0.05 -r 200 -c $n -j $base/$n.scope & loads="$loads $!"; done
        sensor -c $1.json 2> log & sensor=$!
        until grep -q "sampling every" log; do kill -0 $sensor || {{ cat log; exit 1; }}; sleep 1; done
        sleep 3
        ./tick_cost $sensor {period_ms} {ticks} > $results/$1-$2-$3.counts
        kill $sensor $loads; wait $sensor
        cut -d, -f1,3 out/core.csv | uniq > $results/$1-$2-$3.reports; rm -r out
    }}
"""


def count_in_guest(directory: Path, cpus: int) -> Iterator[list[object]]:
    directory.mkdir()
    build = arm64_build()
    subprocess.run(["ninja", "-C", build, "bench_tick_cost"], check=True, stdout=subprocess.DEVNULL)
    for backend in ("perf", "bpf"):
        (directory / f"{backend}.json").write_text(json.dumps({
            "backend": backend, "frequency": PERIOD_MS, "cgroup_basepath": "/sys/fs/cgroup/fleet", "energy": False,
            "omit_idle_cpus": True, "container": {"core": {"events": EVENTS}},
            "output": {"type": "csv", "directory": "out"}}))
    script = SCRIPT.format(tool=build / "bench/tick_cost", period_ms=PERIOD_MS, ticks=TICKS)
    Guest(directory, arch="arm64", cores=cpus, timeout=1800).shell(
        script + "".join(f"    measure {backend} {targets} {running}\n" for backend, targets, running in GUEST_RUNS))
    for backend, targets, running in GUEST_RUNS:
        name = f"{backend}-{targets}-{running}"
        start_ms, calls, user, instructions, interrupts = map(int, (directory / f"{name}.counts").read_text().split())
        stamps = [int(line.split(",")[0]) for line in (directory / f"{name}.reports").read_text().split()[1:]]
        reports = sum(start_ms <= stamp < start_ms + TICKS * PERIOD_MS for stamp in stamps)
        assert reports == TICKS * targets, f"{name} on {cpus} CPUs delivered {reports} of {TICKS * targets} reports"
        yield [cpus, backend, targets, running, f"{calls / TICKS:,.0f}", f"{interrupts / TICKS:,.1f}",
               f"{user / TICKS / 1e3:,.0f}", f"{instructions / TICKS / 1e3:,.0f}"]


def guests(bench: "Bench") -> "Table":
    """What a tick takes in emulated arm64 guests, into CSV with idle CPUs omitted"""
    yield ["CPUs", "Back end", "Targets", "That run", "System calls", "Interrupts between CPUs",
           "Instructions in user space, thousands", "With the kernel's"]
    for cpus in GUEST_CPUS:
        yield from count_in_guest(bench.destinations.directory / f"guest-{cpus}", cpus)


def wide(bench: "Bench") -> "Table":
    """CPU time of all that follows the reads, with attribution and into CSV, for synthetic ticks of two sockets"""
    yield ["Back end", "CPUs", "Targets that run", "CPUs of each", "Idle CPUs", "Rows", "Packing, ms", "Steps",
           "Output", "Together"]
    config = bench.destinations.directory / "wide.json"
    tenth = bench.targets // 10
    for backend, cpus, running, spread, omit in [
            ("bpf", 8, tenth, 4, True), ("bpf", 256, 0, 0, True), ("bpf", 256, tenth, 4, True),
            ("bpf", 256, bench.targets, 4, True), ("bpf", 256, tenth, 256, True), ("bpf", 256, tenth, 4, False),
            ("perf", 8, tenth, 4, True), ("perf", 256, tenth, 4, True)]:
        with bench.destinations.open("csv") as output:
            config.write_text(json.dumps({"backend": backend, "energy": True, "omit_idle_cpus": omit,
                                          "container": {"core": {"events": EVENTS}}, "output": output}))
            command = [program("wide_tick"), "-c", config, bench.targets, cpus, running, spread]
            *times_ns, rows = map(int, subprocess.check_output([str(word) for word in command], timeout=300).split())
        yield [backend, cpus, running, spread, "omitted" if omit else "kept", f"{rows:,}",
               *(f"{time_ns / 1e6:.2f}" for time_ns in [*times_ns, sum(times_ns)])]
