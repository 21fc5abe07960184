"""The processes of a GPU find their targets on cgroup v1, also from inside a cgroup namespace. NVML is a stand-in."""

import json

import pytest

from support import read_jsonl, totals
from support.gpus import Nvml, accel_totals

A, B = "/docker/" + "a" * 64, "/docker/" + "b" * 64

# The parent of the third never waits for it, so it stays a zombie, which v1 shows in the root cgroup.
SCRIPT = f"""
    root=/sys/fs/cgroup/perf_event
    await() {{ until grep -qs "$1" $2; do kill -0 $sensor; sleep 0.2; done; }}
    mkdir -p $root{A}/inner $root{B} $root/docker/own
    sleep 900 & a=$!
    sleep 900 & b=$!
    sh -c 'sleep 0.5 & echo $! > zombie; exec sleep 900' &
    echo $a > $root{A}/inner/cgroup.procs
    echo $b > $root{B}/cgroup.procs
    sensor=$$; await . zombie; await "^State:.Z" /proc/$(cat zombie)/status
    printf '%s 0 0\\n' "$a 50" "$b 25" "$(cat zombie) 25" > nvml/0/processes
    for how in plain namespace; do
        mkdir $how
        (cd $how; echo 0 > $root/docker/own/cgroup.procs
         export NVML_STAND_IN=../nvml LD_LIBRARY_PATH=../nvml
         if [ $how = plain ]; then exec sensor -c ../config.json; else exec unshare -C sensor -c ../config.json; fi
        ) 2> log & sensor=$!
        await "{B}.*accel_busy_ns" $how/reports.jsonl
        echo $(($(cat nvml/0/energy_mj) + 8000)) > new; mv new nvml/0/energy_mj
        await '"accel_uj": *8000000' $how/reports.jsonl
        kill $sensor; wait $sensor
    done
"""


@pytest.mark.slow
@pytest.mark.lasts(30)
def test_the_joules_go_to_the_targets_of_the_perf_event_hierarchy(guest, tmp_path):
    Nvml(tmp_path / "nvml")
    (tmp_path / "config.json").write_text(json.dumps({
        "frequency": 500, "energy": True, "rest_of_machine": True, "container": {"core": {"events": ["cpu-clock"]}},
        "output": {"type": "jsonl", "path": "reports.jsonl"}}))
    guest(cgroup="v1").shell(SCRIPT)
    for how in ("plain", "namespace"):
        reports = read_jsonl(tmp_path / how / "reports.jsonl")
        assert accel_totals(reports) == pytest.approx({A: 4e6, B: 2e6, "unattributed": 2e6}, abs=100)
        assert not totals(reports, "accel_busy_ns")["/"]
