"""Under a memory limit: finding it, and having more targets than fit and an output that is down."""

import json

import pytest

from support import read_jsonl

SCRIPT = """
root=/sys/fs/cgroup
await() { until grep -qs "$1" log; do kill -0 $sensor; sleep 0.2; done; }
echo +memory > $root/cgroup.subtree_control
mkdir $root/own $root/work $root/work/docker
echo 40M > $root/own/memory.max
sh -c "echo \\$\\$ > $root/own/cgroup.procs; exec sensor -c config.json" 2> log &
sensor=$!
await 'sampling every'
seq -f "$root/work/%g.service" 250 | xargs mkdir
await 'refusing the unit .* fit the memory limit'
mkdir $root/work/docker/$CONTAINER
await 'queue is full'
until grep -q $CONTAINER reports.jsonl; do sleep 1; done
seq -f "$root/work/%g.service" 220 | xargs rmdir
await 'now counting /2[2-5][0-9].service'
kill $sensor
wait $sensor
cat $root/own/memory.events > events
"""
EVENTS = ["cpu-clock", "task-clock", "page-faults", "minor-faults", "major-faults", "context-switches",
          "cpu-migrations", "alignment-faults"]


@pytest.mark.lasts(30)
def test_it_refuses_targets_and_drops_ticks_instead_of_being_killed(guest, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({
        "frequency": 100, "cgroup_basepath": "/sys/fs/cgroup/work",
        "container": {name: {"events": EVENTS} for name in "abcd"},
        "outputs": [{"type": "socket", "path": "absent.sock"}, {"type": "jsonl", "path": "reports.jsonl"}]}))
    directory = guest(cores=2, env={"CONTAINER": "a" * 64}).shell(SCRIPT).directory

    assert "oom_kill 0" in (directory / "events").read_text()
    reports = read_jsonl(directory / "reports.jsonl", complete=True)
    with_container = min(report.timestamp for report in reports if report.target.startswith("/docker/"))
    assert 30 < sum(report.timestamp == with_container for report in reports) < 200


NAMESPACES = """
cd $MOUNT
mkdir -p pod/container free/inner inner
[ $LIMIT != memory.max ] || echo +memory > cgroup.subtree_control
echo 48M | tee pod/$LIMIT > inner/$LIMIT
cd -
# A name, the cgroup to start in, and the words before the sensor.
try() (
    name=$1
    echo 0 > $MOUNT/$2/cgroup.procs
    shift 2
    "$@" sensor -c config.json --duration 100ms 2> $name.log || true
)
try host pod/container
try own pod/container unshare --cgroup
try pids pod/container unshare --cgroup --pid --fork --mount-proc
try mounted pod unshare --cgroup --mount sh -c 'mount --bind $MOUNT/pod $MOUNT; exec "$@"' sh
try namesake free unshare --cgroup sh -c 'echo 0 > $MOUNT/free/inner/cgroup.procs; exec "$@"' sh
"""


@pytest.mark.lasts(15)
@pytest.mark.parametrize("version, mount, limit", [("v2", "/sys/fs/cgroup", "memory.max"),
                                                   ("v1", "/sys/fs/cgroup/memory", "memory.limit_in_bytes")])
def test_it_finds_its_own_limit_from_inside_a_cgroup_namespace(guest, tmp_path, version, mount, limit):
    """The queue alone is over the limit. The namesake has none, but in its namespace a limited cgroup's path."""
    (tmp_path / "config.json").write_text(json.dumps({
        "container": {"core": {"events": ["cpu-clock"]}}, "output": {"type": "csv", "queue_size": "64M"}}))
    result = guest(cgroup=version, env={"MOUNT": mount, "LIMIT": limit}).shell(
        "[ -d $MOUNT ] || exit 77" + NAMESPACES, expect=None)
    if result.status == 77:  # no package mends this, so it is no failure under CI either
        pytest.skip("this kernel has no v1 memory controller")
    assert result.status == 0, result.output
    for name in ("host", "own", "pids", "mounted"):
        assert "the memory limit" in (tmp_path / f"{name}.log").read_text(), name
    assert "sampling every" in (tmp_path / "namesake.log").read_text()
