"""Throttling, memory and I/O from the kernel's own controllers, on cgroup v2, on v1 and on both at once."""

import json
from pathlib import Path

import pytest

from support import read_jsonl, read_records, totals

SCRIPT = r"""
import json, re, subprocess, sys, time, urllib.request
from pathlib import Path

layout, top = sys.argv[1], Path("/sys/fs/cgroup")
v2 = layout == "v2"
mounts = [top] if v2 else [top / name for name in ("cpu", "memory", "blkio", "unified", "perf_event")
                           if (top / name).exists()]

def file(controller, path, name):
    return (top if v2 else top / controller) / path / name

def key(path, name):
    return int(dict(line.split() for line in path.read_text().splitlines())[name])

def make(path, where=mounts):
    for mount in where:
        (mount / path).mkdir(parents=True)

def start(path, command):
    join = "".join(f"echo $$ > {mount / path}/cgroup.procs; " for mount in mounts)
    return subprocess.Popen(["sh", "-ec", join + command])

def wait(probe):
    while not probe():
        assert not sensor or sensor.poll() is None, Path("log").read_text()
        time.sleep(0.2)

def logged(text):
    wait(lambda: text in Path("log").read_text())

def ticks():
    def count():
        return Path("reports.jsonl").read_text().count('"/slow.service"') if Path("reports.jsonl").exists() else 0
    first = count()
    wait(lambda: count() >= first + 3)

subprocess.run("truncate -s 8M /dev/shm/disk; losetup /dev/loop0 /dev/shm/disk", shell=True, check=True)
inner = "outer.service/docker-" + "a" * 64 + ".scope"
make("slow.service")
make(inner)
make("bare.slice/bare.service", mounts[-1:])
sensor = None
if v2:
    (top / "slow.service/cpu.max").write_text("10000 100000")
else:
    (top / "cpu/slow.service/cpu.cfs_quota_us").write_text("10000")
    # Some kernels count on v1 only where there is a limit.
    (top / "blkio" / inner / "blkio.throttle.read_iops_device").write_text("7:0 1000000")
    start("outer.service", "exec sleep 1000")
    wait(lambda: (top / "perf_event/outer.service/tasks").read_text())
Path("checked").write_bytes(subprocess.run(["sensor", "check", "-c", "config.json"], capture_output=True).stdout)
sensor = subprocess.Popen(["sensor", "-c", "config.json"], stderr=open("log", "w"))
logged("sampling every")
if v2:
    (top / "outer.service/cgroup.subtree_control").write_text("+cpu +memory +io")
assert start("slow.service", "burn -m 100").wait() == 0
assert start(inner, "dd if=/dev/loop0 of=/dev/shm/kept bs=1M count=8 iflag=direct").wait() == 0
logged('bare.service is reported without the group "memory"')
if v2:
    (top / "bare.slice/cgroup.subtree_control").write_text("+memory")
else:
    make("bare.slice/bare.service", [top / "memory"])
logged('bare.service has the group "memory"')
ticks()
Path("metrics").write_bytes(urllib.request.urlopen("http://127.0.0.1:9779/metrics").read())
if v2:
    (top / "bare.slice/cgroup.subtree_control").write_text("-memory")
else:
    (top / "memory/bare.slice/bare.service").rmdir()
ticks()
sensor.terminate()
assert sensor.wait() == 0
stat = file("cpu", "slow.service", "cpu.stat")
Path("truth").write_text(json.dumps({
    "usage": key(stat, "usage_usec") if v2 else int(file("cpu", "slow.service", "cpuacct.usage").read_text()) // 1000,
    "user": key(stat, "user_usec") if v2 else key(file("cpu", "slow.service", "cpuacct.stat"), "user") * 10000,
    "throttled": key(stat, "throttled_usec") if v2 else key(stat, "throttled_time") // 1000,
    "read": int(re.search(r"(?:rbytes=|Read )(\d+)", file(
        "blkio", inner, "io.stat" if v2 else "blkio.throttle.io_service_bytes").read_text())[1]),
    "periods": key(stat, "nr_throttled"),
    "memory": int(file("memory", inner, "memory.current" if v2 else "memory.usage_in_bytes").read_text()),
}))
subprocess.run("sensor -c config.json --totals totals.json -- dd if=/dev/loop0 of=/dev/shm/more bs=1M count=2 "
               "iflag=direct; sensor events cgroup > events", shell=True, check=True)
assert not list(top.glob("**/sensor-run-*"))
"""
INNER = "/outer.service/docker-" + "a" * 64 + ".scope"
BARE = "/bare.slice/bare.service"
MIB = 2 ** 20


@pytest.mark.lasts(40)
@pytest.mark.parametrize("layout", ["v2", pytest.param("v1", marks=pytest.mark.slow),
                                    pytest.param("hybrid", marks=pytest.mark.slow)])
def test_controllers_files_are_read_as_they_are(guest, tmp_path: Path, layout):
    groups = {"cpu": ["cpu.stat:usage_usec", "cpu.stat:user_usec", "cpu.stat:throttled_usec", "cpu.stat:nr_throttled"],
              "memory": ["memory.current", "memory.stat:shmem", "memory.stat:pgfault"],
              "io": ["io.stat:rbytes", "io.stat:wbytes"]}
    if layout != "v1":
        groups["waits"] = ["cpu.pressure:some"]
    (tmp_path / "config.json").write_text(json.dumps({
        "frequency": 250, "container": {name: {"events": events} for name, events in groups.items()},
        "sum_per_socket": True, "omit_idle_cpus": True, "scale_multiplexed": True, "http": {"port": 9779},
        "output": {"type": "jsonl", "path": "reports.jsonl"}}))
    guest(cgroup=layout, modules=["loop"]).python(SCRIPT, layout)

    truth = json.loads((tmp_path / "truth").read_text())
    reports = read_jsonl(tmp_path / "reports.jsonl", complete=True)
    assert [totals(reports, event)["/slow.service"] for event in groups["cpu"]] == [
        truth["usage"], truth["user"], truth["throttled"], truth["periods"]]
    assert truth["throttled"] > 300_000
    assert {target: count for target, count in totals(reports, "io.stat:rbytes").items()
            if count and "sensor-run" not in target} == {INNER: truth["read"]}
    assert truth["read"] >= 8 * MIB
    last = {report.target: report for report in reports}
    assert last[INNER].total("memory.current") == pytest.approx(truth["memory"], abs=MIB // 2)
    assert last[INNER].total("memory.stat:shmem") == pytest.approx(8 * MIB, abs=MIB // 2)
    if layout != "v2":  # where a cgroup with controllers below it can have processes
        assert last["/outer.service"].total("memory.stat:shmem") == 0
        assert 0 < last["/outer.service"].total("memory.current") < 4 * MIB
    if layout != "v1":
        assert totals(reports, "cpu.pressure:some")["/slow.service"] > 0

    had = ["memory" in report.groups for report in reports if report.target == BARE]
    assert True in had and (layout != "v2" or not had[0] and not had[-1])
    records = read_records(tmp_path / "reports.runs.jsonl")
    assert any({"target": BARE, "cause": "file_missing"} in record.get("targets", []) for record in records)
    reason = "the memory controller is not enabled" if layout == "v2" else "there is no cgroup /sys/fs/cgroup/memory/"
    assert reason in (tmp_path / "log").read_text()
    assert "missing for" in (tmp_path / "checked").read_text()
    assert ("memory.events:oom_kill" in (tmp_path / "events").read_text()) == (layout == "v2")

    metrics = (tmp_path / "metrics").read_text()
    gauge, = (line for line in metrics.splitlines() if INNER in line and "memory.stat:shmem" in line)
    assert gauge.startswith("sensor_cgroup_used_bytes{") and "# TYPE sensor_cgroup_used_bytes gauge" in metrics
    assert float(gauge.split()[-1]) == pytest.approx(8 * MIB, abs=MIB // 2)
    command = json.loads((tmp_path / "totals.json").read_text())["command"]["groups"]
    assert layout != "v2" or command["io"]["io.stat:rbytes"] >= 2 * MIB
    assert command["cpu"]["cpu.stat:usage_usec"] > 0
    assert command["memory"]["memory.current_peak"] >= max(2 * MIB, command["memory"]["memory.current_mean"])
