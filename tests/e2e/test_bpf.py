"""What the BPF back end does beyond the perf back end, and that the two agree."""

import os
import re
import signal
import statistics
import subprocess

import pytest

from support import read_records, require, tool, totals, wait_until
from support.cgroups import STAT_UNIT_NS, stolen_ns
from support.following import frozen

CPUS = sorted(os.sched_getaffinity(0))


@pytest.fixture
def backend():
    return "bpf"


def container(cgroup, number):
    return cgroup.make(f"docker/{number:064x}")


@pytest.fixture
def slack_ns():
    """The most that a hypervisor can have taken in this test so far: cpu-clock includes it, and cpu.stat does not."""
    before = stolen_ns()
    return lambda: stolen_ns() - before + STAT_UNIT_NS


def run_briefly(cgroup, numbers, **entry):
    """Makes, runs and removes one container after another, and returns the CPU time of each."""
    usage = {}
    for number in numbers:
        brief = container(cgroup, number)
        brief.burn(5, **entry)
        usage[brief.target] = brief.usage_ns()
        brief.remove()
    return usage


@pytest.mark.sanitize
def test_both_back_ends_give_the_same_rows_and_counts(sensors, cgroup, slack_ns):
    busy, idle = container(cgroup, 1), container(cgroup, 2)
    groups = {"core": {"events": ["page-faults", "cpu-clock"]}, "other": {"events": ["task-clock"]}}
    running = [sensors.start(backend=name, container=groups) for name in ("perf", "bpf")]
    busy.burn(500, cpu=CPUS[0], clone=True)
    busy.make("sub/deeper").burn(500, cpu=CPUS[-1], clone=True)
    perf, bpf = (sensor.stop() for sensor in running)

    def counts(reports, target):
        sums = {}
        for report in reports:
            for group, socket, cpu, values in report.rows() if report.target == target else ():
                for event, value in values.items():
                    sums[group, socket, cpu, event] = sums.get((group, socket, cpu, event), 0) + value
        return sums

    assert counts(bpf, busy.target) == {
        key: pytest.approx(value, rel=0.01, abs=1 if "page-faults" in key else slack_ns() - STAT_UNIT_NS)
        for key, value in counts(perf, busy.target).items()}
    print(f"bpf counted {totals(bpf)[busy.target] / totals(perf)[busy.target]:.4f} of perf")
    assert totals(bpf)[busy.target] == busy.as_used()
    assert counts(bpf, idle.target) == counts(perf, idle.target)
    assert set(counts(bpf, idle.target).values()) == {0}


@pytest.mark.alone
def test_500_containers_of_5_ms_are_all_counted(sensors, cgroup, slack_ns):
    cgroup.make("docker")
    sensor = sensors.start()
    usage = run_briefly(cgroup, range(500), clone=True)
    counted = totals(sensor.stop())
    assert [target for target in usage if counted.get(target, 0) < 0.75 * usage[target]] == []
    total, used = sum(counted[target] for target in usage), sum(usage.values())
    print(f"counted {total / used:.4f} of cpu.stat; the median container "
          f"{statistics.median(counted[target] / usage[target] for target in usage):.4f}")
    assert 0.99 * used <= total < 1.01 * used + slack_ns()


def test_containers_joined_through_cgroup_procs_are_not_overcharged(sensors, cgroup, slack_ns):
    cgroup.make("docker")
    sensor = sensors.start()
    usage = run_briefly(cgroup, range(100), awake=True)
    counted = totals(sensor.stop())
    shares = sorted(counted[target] / usage[target] for target in usage)
    print(f"counted {shares[0]:.3f} to {shares[-1]:.3f} of cpu.stat; the median container {shares[50]:.4f}")
    assert 0.95 < shares[50] < 1.01
    assert sum(max(0, counted[target] - 1.01 * usage[target]) for target in usage) < slack_ns()


@pytest.mark.sanitize
def test_containers_that_are_gone_before_the_sensor_looks_are_counted(sensors, cgroup, slack_ns):
    cgroup.make("docker")
    sensor = sensors.start(rest_of_machine=True)
    with frozen(sensor):
        usage = run_briefly(cgroup, range(20), clone=True)
        again = run_briefly(cgroup, range(10), clone=True)
    sensor.wait_targets(*usage)
    counted = totals(sensor.stop())
    for target in usage:
        assert counted[target] > 0.9 * (usage[target] + again.get(target, 0))
    assert sum(counted[target] for target in usage) < 1.02 * cgroup.usage_ns() + slack_ns()
    assert counted.get("/", 0) == 0


def test_a_running_task_is_charged_to_its_new_cgroup_from_the_move(sensors, cgroup, slack_ns):
    source, destination = container(cgroup, 1), container(cgroup, 2)
    sensor = sensors.start()
    with frozen(sensor):
        load = source.start_burn(cpu=CPUS[-1])
        wait_until(lambda: source.usage_ns() > 100e6, "the load to run")
        subprocess.run(["taskset", "-c", str(CPUS[0]), "tee", destination.path / "cgroup.procs"],
                       input=b"%d" % load.pid, stdout=subprocess.DEVNULL, check=True)
        wait_until(lambda: destination.usage_ns() > 100e6, "the load to run on")
        load.kill()
        load.wait()
    counted = totals(sensor.stop())
    for each in (source, destination):
        assert counted[each.target] == pytest.approx(each.usage_ns(), abs=5e6 + slack_ns())


@pytest.mark.parametrize("made", ["before", "after"])
def test_a_target_that_a_reload_adds_is_not_charged_its_past(sensors, cgroup, made, slack_ns):
    if made == "before":
        container(cgroup, 1)
    sensor = sensors.start(rules=[{"name": "no", "pattern": "^/docker$", "action": "ignore"}])
    late = container(cgroup, 1)
    late.burn(200, clone=True)
    past = late.usage_ns()
    sensor.write_config({**sensor.config, "rules": []})
    sensor.signal(signal.SIGHUP)
    sensor.wait_targets(late.target)
    late.burn(50, clone=True)
    assert 45e6 < totals(sensor.stop())[late.target] < late.usage_ns() - past + slack_ns()


@pytest.mark.sanitize
def test_a_target_that_waited_for_room_is_not_charged_its_past(sensors, cgroup, slack_ns):
    first = container(cgroup, 1)
    sensor = sensors.start(limits={"targets": 1})
    late = container(cgroup, 2)
    sensor.wait_log("refusing the container")
    late.burn(100, clone=True)
    late.make("sub").burn(100, clone=True)
    past = late.usage_ns()
    first.remove()
    sensor.wait_log("now counting")
    late.burn(50, clone=True)
    assert 45e6 < totals(sensor.stop())[late.target] < late.usage_ns() - past + slack_ns()


@pytest.mark.sanitize
def test_more_cgroups_than_a_cpu_has_rows_for_are_all_counted(sensors, cgroup):
    visited = [container(cgroup, number) for number in range(300)]
    sensor = sensors.start(omit_idle_cpus=True)
    with frozen(sensor):
        subprocess.run([tool("visit"), cgroup.child("docker")], check=True)
    ran = {(report.target, cpu) for report in sensor.stop() for _, _, cpu, values in report.rows("core")
           if values["cpu-clock"]}
    assert ran >= {(each.target, cpu) for each in visited for cpu in CPUS[:2]}


@pytest.mark.alone
def test_ten_thousand_targets_need_no_more_descriptors_and_a_full_map_is_logged(sensors, cgroup):
    def descriptors_with(count):
        for number in range(count):
            container(cgroup, number)
        sensor = sensors.start(frequency=1000, omit_idle_cpus=True)
        sensor.wait_ticks(1)
        return sensor, min(len(sensor.descriptors()) for _ in range(20))

    sensor, few = descriptors_with(1000)
    assert len(totals(sensor.stop())) == 1 + 1000
    sensor, many = descriptors_with(10_000)
    print(f"{few} descriptors for 1,000 targets, {many} for 10,000")
    assert few == many < 100 + 4 * (os.cpu_count() - 2)

    require(len(CPUS) >= 2, "needs two CPUs")
    if os.cpu_count() > 32:
        pytest.skip("this machine's map has room for them all")
    with frozen(sensor):
        subprocess.run([tool("visit"), cgroup.child("docker")], check=True)
    lost = int(re.search(r"(\d+) time slices", sensor.wait_log("the BPF map is full at 16384"))[1])
    assert lost >= 2 * (10_000 - 256) - 16384
    recovered = container(cgroup, 10_000)
    recovered.burn(100, clone=True)
    counted = totals(sensor.stop())
    assert len(counted) == 1 + 10_001
    assert counted[recovered.target] == recovered.as_used(0.05)


def test_a_cgroup_whose_notice_was_lost_is_still_counted(sensors, cgroup):
    outer = container(cgroup, 1)
    sensor = sensors.start()
    with frozen(sensor):
        for _ in range(4000):
            os.rmdir(outer.make("x" * 250))
        outer.make("unannounced").burn(100, clone=True)
    sensor.wait_log("lists them again")
    assert totals(sensor.stop())[outer.target] == outer.as_used(0.05)


def test_the_most_events_fit_and_one_more_is_refused(sensors, cgroup):
    busy = container(cgroup, 1)
    groups = {f"g{number}": {"events": ["page-faults", "cpu-clock"]} for number in range(32)}
    sensor = sensors.start(system=None, container=groups)
    busy.burn(100, clone=True)
    assert totals(sensor.stop(), group="g31")[busy.target] == busy.as_used(0.1)
    groups["g0"]["events"].append("task-clock")
    assert "64" in sensors.run(config=sensors.config(system=None, container=groups), expect=3).stderr


def only(*capabilities):
    return ["setpriv", "--bounding-set", ",".join(["-all", *(f"+{name}" for name in capabilities)])]


@pytest.mark.parametrize("command", [["check"], ["--duration", "1s"]])
def test_a_missing_capability_is_named(sensors, command):
    result = sensors.run(*command, config=sensors.config(), prefix=only("perfmon"), expect=3)
    assert re.search(r"BPF back end: permission denied; grant CAP_BPF,", result.stdout + result.stderr)


@pytest.mark.parametrize("capabilities, chosen", [(["perfmon"], "perf"), (["perfmon", "bpf"], "bpf")])
def test_auto_takes_bpf_where_it_works(sensors, cgroup, capabilities, chosen):
    busy = container(cgroup, 1)
    sensor = sensors.start(backend="auto", prefix=only(*capabilities),
                           extra_outputs=[{"type": "csv", "directory": "out"}])
    busy.burn(100, clone=True)
    assert totals(sensor.stop())[busy.target] == busy.as_used(0.05)
    assert read_records(sensor.directory / "out/runs.jsonl")[0]["counters"]["backend"] == chosen
