"""AMD's and Intel's GPUs. Real processes hold a device's node open; sysfs and the text of fdinfo are simulated."""

import re
import time
from pathlib import Path

import pytest

from support import ticks, totals
from support.gpus import DrmGpu, Users, accel_totals, require_host_pids
from support.users import permitted
from support.waiting import repeating

A, B = "/docker/" + "a" * 64, "/docker/" + "b" * 64
MS = 1_000_000


@pytest.fixture
def users(tmp_path):
    require_host_pids()
    with Users(tmp_path) as started:
        yield started


@pytest.fixture
def start(sensors, sysfs, users):
    return lambda **keys: sensors.start(sysfs_root=sysfs, energy=True, env=users.env, **keys)


def watts_in_ticks_with_use(reports, device=0):
    """By target, over the ticks in which just one had use."""
    watts = {}
    for of_tick in ticks(reports).values():
        busy = [report for report in of_tick if device in report.groups.get("energy_accel_use", {})]
        if len(busy) == 1:
            watts[busy[0].target] = busy[0].groups["energy_accel"][device][0]["accel_uj"] * 1e3 / busy[0].interval_ns
    return watts


def test_a_client_counts_once_for_its_youngest_holder_and_not_again_after_a_step_back(start, sysfs, users, cgroup):
    gpu = DrmGpu(sysfs, "amdgpu", 0, users.nodes)
    gpu.hwmon.set(power1_average=200_000_000)
    parent = users.start(cgroup.make(B), gpu)
    child = users.start(cgroup.make(A), gpu)

    def count(gfx_ms):
        for process in (parent, child):
            users.describe(process.pid, gpu, 7, {"engine-gfx": f"{gfx_ms * MS} ns", "memory-vram": "64 KiB"})

    count(90_000)
    sensor = start(frequency=500)
    sensor.wait_ticks()
    assert not sensor.totals("accel_busy_ns")["all"]
    count(90_040)
    sensor.wait_for(lambda: sensor.totals("accel_busy_ns")["all"], "the use")
    count(90_010)
    sensor.wait_ticks(2)
    count(90_040)
    sensor.wait_ticks(2)
    reports = sensor.stop()
    busy = totals(reports, "accel_busy_ns")
    assert (busy[A], busy[B]) == (busy["all"], 0)
    assert sum(1 for report in reports if "energy_accel_use" in report.groups) == 1
    assert watts_in_ticks_with_use(reports) == {A: pytest.approx(200, rel=0.05)}
    assert set(accel_totals(reports)) == {A, "unattributed"}


def test_engine_time_and_cycles_divide_each_devices_own_energy(start, sysfs, users, cgroup):
    old, new = DrmGpu(sysfs, "i915", 0, users.nodes), DrmGpu(sysfs, "xe", 1, users.nodes)
    a, b = cgroup.make(A), cgroup.make(B)
    clients = [(users.start(at, gpu).pid, gpu, number, part)
               for gpu in (old, new) for number, (at, part) in enumerate([(a, 3), (b, 1)] if gpu is old else [(b, 2)])]
    began = time.monotonic_ns()

    def count():
        tenth = (time.monotonic_ns() - began) // 10
        for pid, gpu, number, part in clients:
            users.describe(pid, gpu, number, {"engine-render": f"{part * tenth} ns", "engine-capacity-video": 2}
                           if gpu is old else {"cycles-ccs": part * tenth // 50, "total-cycles-ccs": 99 + tenth // 5})

    count()
    with repeating(count):
        sensor = start(frequency=500)
        sensor.wait_ticks(2)
        old.hwmon.set(energy1_input=80_000_000)
        new.hwmon.set(energy1_input=9_000_000)
        sensor.wait_ticks(2)
        reports = sensor.stop()
    first, second = accel_totals(reports, 0), accel_totals(reports, 1)
    assert (sum(first.values()), sum(second.values())) == (80_000_000, 9_000_000)
    assert set(first) - {"unattributed"} == {A, B} and second[B] == pytest.approx(9_000_000, abs=100)
    # The files are not all written at one moment, so only the whole run has the written ratio.
    busy = {(target, device): sum(row[3]["accel_busy_ns"] for report in reports if report.target == target
                                  for row in report.rows("energy_accel_use") if row[1] == device)
            for target in (A, B) for device in (0, 1)}
    assert (busy[A, 0] / busy[B, 0], busy[A, 1], busy[B, 1] / busy[B, 0]) == pytest.approx((3, 0, 2), rel=0.3)


def test_a_client_that_comes_later_is_found(start, sysfs, users, cgroup):
    gpu = DrmGpu(sysfs, "amdgpu", 0, users.nodes)
    gpu.hwmon.set(power1_average=50_000_000)
    container = cgroup.make(A)
    sensor = start()
    late = users.start(container, gpu)
    began = time.monotonic_ns()
    with repeating(lambda: users.describe(late.pid, gpu, 1, {"engine-compute": f"{time.monotonic_ns() - began} ns"})):
        sensor.wait_for(lambda: A in accel_totals(sensor.reports()), "its joules")


def test_it_keeps_the_right_to_look_into_processes_only_for_such_a_gpu(start, sysfs, users):
    def held():
        return "sys_ptrace" in permitted(Path(f"/proc/{start().pid}/status").read_text())

    sysfs.add_zone("package-0")
    assert not held()
    DrmGpu(sysfs, "xe", 0, users.nodes)
    assert held()


@pytest.mark.parametrize("case, words", [
    ("denied", "grant CAP_SYS_PTRACE"), ("old kernel", "does not report the use"), ("rocm", "ROCm")])
def test_check_says_why_the_use_is_not_known(sensors, sysfs, users, cgroup, case, words):
    gpu = DrmGpu(sysfs, "amdgpu", 0, users.nodes)
    user = users.start(cgroup.make(A), gpu)
    if case != "old kernel":
        users.describe(user.pid, gpu, 1, {})
    if case == "rocm":
        (sysfs.root / f"class/kfd/kfd/proc/{user.pid}").mkdir(parents=True)
    prefix = ["setpriv", "--bounding-set=-sys_ptrace"] if case == "denied" else []
    said = sensors.run("check", config=sensors.config(sysfs_root=sysfs, energy=True), env=users.env, prefix=prefix)
    assert re.search(f"warning .*GPU 0 stays unattributed: .*{words}", said.stdout)
