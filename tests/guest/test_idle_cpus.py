"""The BPF back end lets an idle CPU sleep, and still counts all that ran there. One boot serves all."""

import json

import pytest

from support import read_jsonl, totals
from support.guest import Guest

pytestmark = pytest.mark.lasts(20)

TICKS = 20
# The scheduler and the counters change tasks moments apart, and a busy host may hold the guest up in between.
STALL_NS = 60e6

# The sensor stays on CPU 0. On CPU 1 a task never switches, on CPU 2 one often sleeps, and CPU 3 is idle.
SCRIPT = f"""
    base=/sys/fs/cgroup
    tracing=/sys/kernel/tracing
    ticks() {{ for _ in $(seq $1); do until read -r line <&3; [ -z "${{line##*steady.scope*}}" ]; do :; done; done; }}
    start() {{ mkfifo $1.pipe; sensor -c $1.json > $1.pipe & sensor=$!; exec 3< $1.pipe; ticks 1; }}
    stop() {{ kill $sensor; cat <&3 > /dev/null; wait $sensor; }}

    results=$PWD
    cp *.json /tmp; cd /tmp; PATH=/busybox:$PATH  # in memory, and so far quicker than the host's files
    echo -cpuset > $base/cgroup.subtree_control  # it would undo the choice of a CPU
    taskset -p 1 $$
    mkdir $base/steady.scope $base/fitful.scope $base/once.scope
    mount -t tracefs tracefs $tracing
    echo "p:flush __bpf_prog_test_run_raw_tp" > $tracing/kprobe_events; echo 1 > $tracing/events/kprobes/flush/enable
    sensor -c peer.json 2> peer.log & peer=$!
    start units
    until grep -q "sampling every" peer.log; do ticks 1; done
    burn -c 1 -j $base/steady.scope & steady=$!
    burn -c 2 -m 3 -r 7 -j $base/fitful.scope & fitful=$!
    burn -c 3 -m 200 -i $base/once.scope
    : > $tracing/trace; first=$(grep -c steady.scope units.jsonl)
    until [ $(grep -c steady.scope units.jsonl) -ge $((first + {TICKS})) ]; do ticks 1; done
    for cpu in 1 3; do grep -c flush: $tracing/per_cpu/cpu$cpu/trace || true; done > calls
    cp units.jsonl meanwhile.jsonl
    kill $steady $fitful; wait $steady $fitful || true
    stop; kill $peer; wait $peer
    read -r _ us < $base/once.scope/cpu.stat; echo $us > usage
    start rest; ticks 5; stop
    cp *.jsonl calls usage $results
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("idle")
    for name in ("units", "rest", "peer"):
        (directory / f"{name}.json").write_text(json.dumps({
            "backend": "perf" if name == "peer" else "bpf", "frequency": 100, "rest_of_machine": name == "rest",
            "container": {"core": {"events": ["cpu-clock", "context-switches"]}},
            "outputs": [{"type": "jsonl", "path": f"{name}.jsonl"},
                        {"type": "null"} if name == "peer" else {"type": "jsonl", "path": "-"}],
        }))
    Guest(directory, cores=4, timed=True).shell(SCRIPT)
    return directory


def clocks_on(results, name, target, cpu):
    return [values["cpu-clock"] for report in read_jsonl(results / f"{name}.jsonl") if report.target == target
            for _, _, on, values in report.rows("core") if on == cpu]


def test_an_idle_cpu_is_not_interrupted(results):
    busy, idle = map(int, (results / "calls").read_text().split())
    print(f"{busy} flushes of the busy CPU, {idle} of the idle one")
    assert idle < TICKS / 2 <= busy


def test_what_ran_before_a_cpu_fell_idle_is_reported_while_it_sleeps(results):
    used_ns = 1000 * int((results / "usage").read_text())
    assert sum(clocks_on(results, "meanwhile", "/once.scope", 3)) == pytest.approx(used_ns, rel=0.1, abs=STALL_NS)


def test_a_task_that_never_switches_is_counted_in_every_tick(results):
    assert all(clocks_on(results, "meanwhile", "/steady.scope", 1)[-TICKS // 2:])


def test_no_time_slice_is_lost_as_a_cpu_leaves_idle(results):
    """One back end counts the switches into the target, and the other those out of it."""
    bpf, perf = (totals(read_jsonl(results / f"{name}.jsonl", complete=True), "context-switches")["/fitful.scope"]
                 for name in ("units", "peer"))
    print(f"{bpf} switches with bpf, {perf} with perf")
    assert perf > TICKS and bpf == pytest.approx(perf, abs=2)


def test_the_rest_of_the_machine_gets_the_idle_time_of_every_tick(results):
    clocks = clocks_on(results, "rest", "/", 3)
    assert len(clocks) >= 5 and all(clocks)
