"""CPUs that go offline and return, and a task that is moved, under both back ends at once. One boot serves all."""

import json
import re
from collections import Counter

import pytest

from support import read_jsonl, totals
from support.guest import Guest

pytestmark = [pytest.mark.lasts(30), pytest.mark.parametrize("source", ["perf", "bpf"])]

# Each load has a unit of its own, and runs on one CPU.
LOADS = {"first-online": 3, "before-leaving": 2, "after-returning": 2, "after-bouncing": 2}
MOVE = ["moved-from", "moved-to"]
# The scheduler and the counters change tasks moments apart, and a busy host may hold the guest up in between.
STALL_NS = 60e6

# Socket 1 has CPUs 2 and 3. CPU 3 starts offline; CPU 2 leaves for some ticks, and then again between two ticks.
# A mark is a unit that is there until both sensors have reported it, and so have seen all that came before.
SCRIPT = f"""
    base=/sys/fs/cgroup
    plug() {{ echo $2 > /sys/devices/system/cpu/cpu$1/online; }}
    start() {{ mkfifo $1.pipe; sensor -c $1.json > $1.pipe 2> $1.log & sensors="$sensors $!"; }}
    mark() {{ mkdir $base/$1.service; grep -q $1.service <&3; grep -q $1.service <&4; rmdir $base/$1.service; }}
    usage() {{ read -r _ us < $base/$1.scope/cpu.stat; }}
    load() {{ burn -c $2 -m 300 -i $base/$1.scope; }}
    units="{' '.join([*LOADS, *MOVE])}"

    results=$PWD
    cp *.json /tmp; cd /tmp; PATH=/busybox:$PATH  # in memory, and so far quicker than the host's files
    echo -cpuset > $base/cgroup.subtree_control  # it would undo the choice of a CPU
    taskset -p 1 $$
    mkdir $(printf "$base/%s.scope " $units)
    plug 3 0
    trap "cat *.log" EXIT
    start perf; start bpf; exec 3< perf.pipe 4< bpf.pipe
    mark started
    plug 3 1; mark added
    load first-online 3
    load before-leaving 2; plug 2 0; mark leaving; mark offline
    plug 2 1; mark returned
    load after-returning 2
    kill -STOP $sensors; plug 2 0; plug 2 1; kill -CONT $sensors; mark bounced
    load after-bouncing 2

    # Nothing else runs on CPU 1 and there is no tick, so only an interrupt tells of the move.
    kill -STOP $sensors
    burn -c 1 -a -j $base/moved-from.scope & moved=$!
    await() {{ until usage $1; [ $us -gt 300000 ]; do sleep 0.2; done; }}
    await moved-from; echo $moved > $base/moved-to.scope/cgroup.procs; await moved-to
    kill $moved; wait $moved || true
    kill -CONT $sensors; mark ended
    for unit in $units; do usage $unit; echo $unit $us; done > usage

    kill $sensors; cat <&3 > /dev/null & cat <&4 > /dev/null
    for sensor in $sensors; do wait $sensor; done
    cp *.jsonl *.log usage $results
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("hotplug")
    for backend in ("perf", "bpf"):
        (directory / f"{backend}.json").write_text(json.dumps({
            "backend": backend,
            "frequency": 200,
            "system": {"socket": {"events": ["cpu-clock"], "monitoring_type": "MONITOR_ONE_CPU_PER_SOCKET"}},
            "container": {"core": {"events": ["page-faults", "cpu-clock"]}, "alone": {"events": ["cpu-clock"]}},
            "outputs": [{"type": "jsonl", "path": f"{backend}.jsonl"}, {"type": "jsonl", "path": "-"}],
        }))
    Guest(directory, sockets=2, cores=2, timed=True).shell(SCRIPT)
    return directory


@pytest.fixture
def reports(results, source):
    return read_jsonl(results / f"{source}.jsonl", complete=True)


def used_ns(results, unit):
    return 1000 * int(dict(map(str.split, (results / "usage").read_text().splitlines()))[unit])


def test_no_read_fails(results, source):
    log = (results / f"{source}.log").read_text()
    assert "CPU 2 went offline" in log
    failures = [line for line in log.splitlines() if re.search("cannot read|could not be read|was reset", line)]
    # A pinned group fails as soon as its CPU starts to go offline.
    if source == "bpf" and "groups are pinned" in log:
        failures = [line for line in failures if "the counters of CPU 2 could not be read" not in line]
    assert failures == []


def test_a_cpu_that_returns_counts_again(results, reports):
    for unit, cpu in LOADS.items():
        for group in ("core", "alone"):
            counted = Counter()
            for report in reports:
                for _, _, on, values in report.rows(group) if report.target == f"/{unit}.scope" else ():
                    counted[on] += values["cpu-clock"]
            print(f"{unit}, {group}: {counted[cpu] / used_ns(results, unit):.4f} of cpu.stat")
            assert +counted == {cpu: pytest.approx(used_ns(results, unit), rel=0.1, abs=STALL_NS)}


def test_a_group_that_moves_to_another_cpu_gives_no_spike(reports):
    elapsed_ns = sum(report.interval_ns for report in reports if report.target == "all")
    for socket in (0, 1):
        clock_ns = sum(values["cpu-clock"] for report in reports for _, on, _, values in report.rows("socket")
                       if on == socket)
        assert 0.5 * elapsed_ns < clock_ns < 1.1 * elapsed_ns


@pytest.mark.parametrize("mark, cpus, second_socket", [
    ("started", [0, 1, 2], 2), ("offline", [0, 1, 3], 3), ("ended", [0, 1, 2, 3], 2),
])
def test_only_cpus_that_are_online_have_entries(reports, mark, cpus, second_socket):
    stamp = next(report.timestamp for report in reports if report.target == f"/{mark}.service")
    tick = {report.target: report for report in reports if report.timestamp == stamp}
    rows = tick["/moved-to.scope"].rows("core")
    assert [(socket, cpu) for _, socket, cpu, _ in rows] == [(cpu // 2, cpu) for cpu in cpus]
    assert [(socket, cpu) for _, socket, cpu, _ in tick["all"].rows("socket")] == [(0, 0), (1, second_socket)]


def test_a_running_task_is_charged_to_its_new_cgroup_from_the_move(results, reports):
    for unit in MOVE:
        counted = totals(reports, group="core")[f"/{unit}.scope"]
        print(f"{unit}: {counted / used_ns(results, unit):.4f} of cpu.stat")
        assert counted == pytest.approx(used_ns(results, unit), rel=0.1, abs=2 * STALL_NS)
