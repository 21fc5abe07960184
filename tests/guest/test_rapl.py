"""From a config to joules per container on the kernel's real RAPL drivers, over the registers of rapl_registers.c."""

import dataclasses
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from support import read_jsonl, read_records, ticks
from support.guest import Guest
from support.guest_files import Kernel

pytestmark = pytest.mark.lasts(60)

COUNTS_PER_JOULE = {"pkg": 2**14, "dram": 2**16}
EVENTS = {"pkg": "RAPL_ENERGY_PKG", "dram": "RAPL_ENERGY_DRAM"}
IDLE_WATTS = 1


@dataclasses.dataclass(frozen=True)
class Driver:
    name: str
    source: str
    cpu: str
    module: str
    count_uj: dict[str, float]  # what the driver takes one count of a register for; powercap's are rounded


DRIVERS = [
    Driver("intel-perf", "perf", "Skylake-Server-noTSX-IBRS", "rapl", {"pkg": 1e6 / 2**14, "dram": 1e6 / 2**16}),
    pytest.param(Driver("intel-powercap", "powercap", "Skylake-Server-noTSX-IBRS", "intel_rapl_msr",
                        {"pkg": 61.035, "dram": 15.3}), marks=pytest.mark.slow),
    # AMD's power PMU wants a CPUID bit that QEMU does not emulate.
    Driver("amd-powercap", "powercap", "EPYC-Rome", "intel_rapl_msr", {"pkg": 61.035}),
]

# Socket 0 wraps in the first phase. At the reset, perf's counts on socket 1 fall below zero (pkg) and leap (dram).
START = {"pkg": [2**32 - 2**14, 2**30], "dram": [2**32 - 2**14, 2**31 + 2**20]}
CONTAINERS = [f"/docker/{digit * 64}" for digit in "abc"]  # one busy on each socket, and one at rest

# What happens in each phase, and the joules that sockets 0 and 1 then draw; DRAM draws a quarter of that.
# Socket 1 has CPUs 2 and 3. The loads run from before the first draw until after it.
PHASES = {
    "wrap": (f"load {CONTAINERS[0]} 1; load {CONTAINERS[1]} 3; mark loaded", [400, 600]),
    "reset": ("kill $loads", None),
    "after-reset": ("", [8, 12]),
    "first-cpu-offline": ("plug 2 0", [16, 20]),
    "socket-offline": ("plug 3 0", [24, 28]),
    "socket-returns": ("plug 3 1; plug 2 1", [0, 0]),
    "after-return": ("", [32, 36]),
}

# A mark is a unit that is there until the sensor has reported it. A second one lets the tick of the first end.
PRELUDE = """
    base=/sys/fs/cgroup
    plug() { echo $2 > /sys/devices/system/cpu/cpu$1/online; mark plugged-$1-$2; }
    has_run() { read -r _ us < $base$1/cpu.stat; [ $us -gt 50000 ]; }
    load() { burn -c $2 -a -j $base$1 & loads="$loads $!"; until has_run $1; do sleep 0.1; done; }
    put() { echo $2 > /sys/module/rapl_registers/parameters/$1; }
    see() { mkdir $base/$1.service; grep -q /$1.service <&3; rmdir $base/$1.service; }
    mark() { see before-$1; see $1; }

    results=$PWD
    cp *.json *.ko /tmp; cd /tmp; PATH=/busybox:$PATH  # in memory, and so far quicker than the host's files
    echo -cpuset > $base/cgroup.subtree_control  # it would undo the choice of a CPU
    taskset -p 1 $$
"""

# At Debian's perf_event_paranoid, and at the kernel's own. The step is run just as the message gives it.
AS_A_USER = """
    cp $(which sensor) $(which burn) .
    draw() { echo "./burn -c 3 -m 2000; echo $1 > /sys/module/rapl_registers/parameters/pkg"; }
    measure() { /usr/bin/setpriv --reuid 65534 --regid 65534 --clear-groups ./sensor -r null --totals - -- sh -c "$2" \\
        > $results/$1.totals 2> $results/$1.log; }
    chmod a+w /sys/module/rapl_registers/parameters/pkg; put pkg 1,1
    measure denied true
    eval "$(sed -n 's/.*an administrator can run `\\([^`]*\\)`.*/\\1/p' $results/denied.log)"
    measure accounted "$(draw 163841,327681)"
    echo 2 > /proc/sys/kernel/perf_event_paranoid
    measure inherited "$(draw 327681,655361)"
"""


def drawn_counts(domain, joules):
    return joules * COUNTS_PER_JOULE[domain] // (4 if domain == "dram" else 1)


def script(driver):
    def listed(counts):
        return ",".join(str(count % 2**32) for count in counts)

    registers = dict(START)
    lines = [PRELUDE, f"insmod rapl_registers.ko pkg={listed(START['pkg'])} dram={listed(START['dram'])}",
             f"/sbin/modprobe {driver.module}", *(f"mkdir -p $base{path}" for path in CONTAINERS),
             "mkfifo pipe; sensor -c config.json > pipe & sensor=$!; exec 3< pipe; mark started"]
    for name, (action, joules) in PHASES.items():
        lines.append(action)
        for domain, counts in registers.items():
            registers[domain] = [c + drawn_counts(domain, j) for c, j in zip(counts, joules)] if joules else [0, 0]
            lines.append(f"put {domain} {listed(registers[domain])}")
        lines.append(f"mark {name}")
    return "\n".join([*lines, "kill $sensor; cat <&3 > /dev/null; wait $sensor; cp -r out *.jsonl $results",
                      AS_A_USER if driver.name == "intel-powercap" else ""])


class Run:
    def __init__(self, driver, directory):
        shutil.copy(Kernel("amd64").build_module(Path(__file__).with_name("rapl_registers.c")), directory)
        (directory / "config.json").write_text(json.dumps({
            "frequency": 200,
            "system": {"rapl": {"events": [EVENTS[domain] for domain in driver.count_uj]}},
            "container": {"core": {"events": ["cpu-clock"]}},
            "energy": True,
            "idle_watts": {domain: [IDLE_WATTS] * 2 for domain in driver.count_uj},
            "outputs": [{"type": "jsonl", "path": "reports.jsonl"}, {"type": "jsonl", "path": "-"},
                        {"type": "csv", "directory": "out"}],
        }))
        print(Guest(directory, cpu=driver.cpu, sockets=2, cores=2).shell(script(driver)).output)
        self.driver, self.directory = driver, directory
        self.reports = read_jsonl(directory / "reports.jsonl", complete=True)
        self.records = read_records(directory / "out/runs.jsonl", complete=True)

    def during(self, phase):
        marks = ["started", *PHASES]
        begin, end = (next(report.timestamp for report in self.reports if report.target == f"/{mark}.service")
                      for mark in (marks[marks.index(phase) - 1], phase))
        return [report for report in self.reports if begin < report.timestamp <= end]

    def expected_uj(self, domain, joules):
        return [drawn_counts(domain, each) * self.driver.count_uj[domain] for each in joules]


def by_socket(reports, group, column, target=None):
    sums = Counter()
    for report in reports:
        for _, socket, _, values in report.rows(group) if target in (None, report.target) else ():
            sums[socket] += values[column]
    return [sums[0], sums[1]]


@pytest.fixture(scope="module", params=DRIVERS, ids=lambda driver: driver.name)
def run(request, tmp_path_factory):
    return Run(request.param, tmp_path_factory.mktemp(request.param.name))


def check_joules(run):
    # While a socket is offline perf has no event there, but powercap's zone returns with the register's whole count.
    late = PHASES["socket-offline"][1][1] if run.driver.source == "powercap" else 0
    expected = {**{name: joules or [0, 0] for name, (_, joules) in PHASES.items()},
                "socket-offline": [PHASES["socket-offline"][1][0], 0], "socket-returns": [0, late]}
    for phase, joules in expected.items():
        for domain, count_uj in run.driver.count_uj.items():
            # Powercap gives whole microjoules, and the range that it wraps at is one count short of the register's.
            slack_uj = 0 if run.driver.source == "perf" else 2 + (count_uj if phase == "wrap" else 0)
            written_uj = run.expected_uj(domain, joules)
            raw_uj = [raw * 1e6 / 2**32 for raw in by_socket(run.during(phase), "rapl", EVENTS[domain])]
            assert raw_uj == pytest.approx(written_uj, rel=0, abs=slack_uj), (phase, domain)
            measured_uj = by_socket(run.during(phase), "energy_total", f"{domain}_uj")
            assert measured_uj == pytest.approx(written_uj, rel=0, abs=slack_uj), (phase, domain)


def due_uj(tick, domain, socket, target):
    """Its part of the socket's busy time, of the joules above idle. A stalled guest makes that part uneven."""
    measured, idle = (by_socket(tick, "energy_total", f"{domain}{part}_uj")[socket] for part in ("", "_idle"))
    busy_ns = max(1, by_socket(tick, "energy_busy_time", "busy_time")[socket],
                  by_socket(tick, "core", "cpu-clock")[socket])
    return (measured - idle) * by_socket(tick, "core", "cpu-clock", target)[socket] / busy_ns


def check_attribution(run):
    for domain in run.driver.count_uj:
        for tick in ticks(run.reports).values():
            parts = [by_socket(tick, "energy", f"{domain}_uj"),
                     *(by_socket(tick, "energy_total", f"{domain}_{part}_uj") for part in ("idle", "unattributed"))]
            assert [sum(socket) for socket in zip(*parts)] == by_socket(tick, "energy_total", f"{domain}_uj")
        work = run.during("wrap")
        first, second, resting = (by_socket(work, "energy", f"{domain}_uj", target) for target in CONTAINERS)
        for socket, charged in enumerate((first[0], second[1])):
            due = sum(due_uj(tick, domain, socket, CONTAINERS[socket]) for tick in ticks(work).values())
            assert due > 0 and charged == pytest.approx(due, rel=1e-3)
        assert [first[1], second[0], *resting] == [0] * 4
        assert all(by_socket(work, "energy_total", f"{domain}_idle_uj"))


def check_faults(run):
    def meters(cause, phases=PHASES):
        stamps = {report.timestamp for phase in phases for report in run.during(phase)}
        return {(record["domain"], record["socket"]) for record in run.records
                if record["type"] == "meter_fault" and record["cause"] == cause and record["timestamp"] in stamps}

    both = {(domain, socket) for domain in run.driver.count_uj for socket in (0, 1)}
    assert meters("impossible", ["reset"]) == both
    assert meters("impossible", set(PHASES) - {"reset"}) == set()
    assert meters("offline") == meters("offline", ["socket-offline"]) == {meter for meter in both if meter[1] == 1}
    assert meters("offline", ["after-return"]) == set()


def check_the_step_that_lets_a_user_read_rapl(run):
    denied, accounted, inherited = (json.loads((run.directory / f"{name}.totals").read_text())
                                    for name in ("denied", "accounted", "inherited"))
    assert "rapl" not in denied["machine"]["groups"] and "CVE-2020-8694" in " ".join(denied["notes"])
    assert (accounted["backend"], inherited["backend"]) == ("rusage", "inherited")
    for result in (accounted, inherited):
        assert result["machine"]["groups"]["rapl"]["RAPL_ENERGY_PKG"] / 2**32 == pytest.approx(30, rel=1e-4)
        assert result["command"]["cpu_time_ns"] > 1500e6 and not result["multiplexed"]
        assert "CVE" not in " ".join(result["notes"])
        assert 0 < result["command"]["joules"]["pkg"] <= result["machine"]["joules"]["pkg"]
    # The load ran on the second socket, which drew 20 J of the 30.
    assert min(result["command"]["joules"]["pkg"] for result in (accounted, inherited)) > 10


def test_the_joules_are_those_written_through_a_wrap_a_reset_and_an_offline_socket(run):
    check_joules(run)
    check_attribution(run)
    check_faults(run)
    if run.driver.name == "intel-powercap":
        check_the_step_that_lets_a_user_read_rapl(run)
