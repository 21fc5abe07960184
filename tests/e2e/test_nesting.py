"""Targets inside targets: work is counted once, and never for an outer target. Page faults are the exact truth."""

import contextlib
import os
import signal
import time

import pytest

from support import tool, totals
from support.faults import Faulter
from support.following import catch_up, frozen

CPU = max(os.sched_getaffinity(0))
CONTAINER = f"docker-{'a' * 64}.scope"
KEYS = {"frequency": 20, "container": {"core": {"events": ["page-faults"]}}, "cgroup-discovery-interval": 3_600_000}


@pytest.fixture
def resident():
    """Puts a new process in a cgroup. It sleeps until it is told to take faults."""
    with contextlib.ExitStack() as stack:
        yield lambda cgroup: stack.enter_context(Faulter(CPU)).join(cgroup)


def charged(sensor):
    return {target: count for target, count in totals(sensor.stop(), "page-faults").items() if count}


def reload(sensor, cgroup, name, **keys):
    """The marker is a container only by the new rules, so waiting for it waits for them."""
    rules = [{"pattern": f"^/marker-{name}$", "kind": "container"}, *keys.pop("rules", [])]
    sensor.write_config({**sensor.config, "select": {}, **keys, "rules": rules})
    sensor.signal(signal.SIGHUP)
    catch_up(sensor, cgroup, f"marker-{name}")


@pytest.mark.backends
@pytest.mark.parametrize("workers", [1, 3])
def test_services_that_come_and_go_around_a_busy_container_get_none_of_its_work(sensors, cgroup, resident, workers):
    container = cgroup.make(f"outer.service/inner.service/{CONTAINER}")
    resident(cgroup.child("outer.service"))
    resident(cgroup.child("outer.service/inner.service"))
    busy = resident(container)
    sensor = sensors.start(rest_of_machine=True, workers=workers, **KEYS)
    busy.start()
    for turn in range(3):
        reload(sensor, cgroup, f"less-{turn}", select={"allow": [{"kind": "container"}]})
        reload(sensor, cgroup, f"more-{turn}")
    taken = busy.stop()
    assert charged(sensor) == {container.target: taken}


@pytest.mark.backends
@pytest.mark.parametrize("workers", [1, 3])
def test_a_sleeping_service_gets_nothing_from_the_first_tick_to_the_last(sensors, cgroup, resident, workers):
    for number in range(200):
        cgroup.make(f"idle-{number}.service")
    container = cgroup.make(f"outer.service/{CONTAINER}")
    resident(cgroup.child("outer.service"))
    resident(container).start()
    sensor = sensors.start(rest_of_machine=True, workers=workers, **KEYS)
    sensor.wait_ticks(20)
    assert set(charged(sensor)) == {container.target}


@pytest.mark.backends
def test_the_rest_of_the_machine_gets_nothing_as_work_passes_from_one_target_to_another(sensors, cgroup, resident):
    busy = resident(cgroup.make("a.service/part"))
    sensor = sensors.start(rest_of_machine=True, **KEYS)
    busy.start()
    for turn in range(3):
        reload(sensor, cgroup, f"split-{turn}", rules=[{"pattern": "/part$", "kind": "job"}])
        reload(sensor, cgroup, f"whole-{turn}")
    taken = busy.stop()
    counted = charged(sensor)
    assert set(counted) == {"/a.service", "/a.service/part"}
    assert taken * (1 if sensors.backend == "bpf" else 0.8) <= sum(counted.values()) <= taken


@pytest.mark.parametrize("backend", ["bpf"])
def test_no_work_is_lost_as_targets_are_dismissed_between_two_ticks_in_a_row(sensors, cgroup, resident):
    cgroup.make("job")
    busy = resident(cgroup.make("a.service"))
    rules = [{"pattern": "^/job$", "kind": "job"}]
    sensor = sensors.start(rest_of_machine=True, rules=rules,
                           env={"LD_PRELOAD": str(tool("preload_hold_read")), "HOLD_MS": "20"}, **KEYS)
    busy.start()
    # Each tick takes a whole period to read, so the next is due as soon as it is out.
    (sensor.directory / "hold-each-tick").touch()
    for turn in range(3):
        reload(sensor, cgroup, f"none-{turn}", rules=rules, select={"deny": [{"kind": "job"}, {"kind": "unit"}]})
        reload(sensor, cgroup, f"all-{turn}", rules=rules)
    taken = busy.stop()
    assert sum(charged(sensor).values()) == taken


@pytest.mark.backends
@pytest.mark.sanitize
def test_a_service_that_comes_to_be_ignored_gets_nothing_as_its_container_stops(sensors, cgroup, resident):
    container = cgroup.make(f"a.service/{CONTAINER}")
    resident(cgroup.child("a.service"))
    resident(container).start()
    sensor = sensors.start(**KEYS)
    for turn in range(3):
        reload(sensor, cgroup, f"ignored-{turn}", rules=[{"pattern": "^/a.service$", "action": "ignore"}])
        reload(sensor, cgroup, f"counted-{turn}")
    assert set(charged(sensor)) == {container.target}


@pytest.mark.backends
@pytest.mark.sanitize
def test_a_rest_of_the_machine_that_is_added_with_its_targets_gets_none_of_their_work(sensors, cgroup, resident):
    container = cgroup.make(CONTAINER)
    resident(container).start()
    for number in range(200):
        cgroup.make(f"docker/{number:064x}")
    sensor = sensors.start(**KEYS)
    for turn in range(3):
        reload(sensor, cgroup, f"none-{turn}", rest_of_machine=False, select={"deny": [{"runtime": "docker"}]})
        reload(sensor, cgroup, f"all-{turn}", rest_of_machine=True)
        reload(sensor, cgroup, f"no-rest-{turn}", rest_of_machine=False)
    assert set(charged(sensor)) == {container.target}


@pytest.mark.parametrize("with_process", [True, False])
@pytest.mark.parametrize("backend, brief", [("perf", False), ("bpf", False), ("bpf", True)])
def test_a_container_that_starts_while_the_sensor_is_held_up_is_not_its_services(
        sensors, cgroup, backend, resident, with_process, brief):
    service, parking = cgroup.make("a.service"), cgroup.make("parking")
    if with_process:
        resident(service)
    busy = resident(parking)
    sensor = sensors.start(**{**KEYS, "frequency": 20 if backend == "bpf" else 1000})
    with frozen(sensor):
        container = service.make(CONTAINER)
        taken = busy.join(container).take(20_000)
        busy.join(parking)
        if brief:
            container.remove()
    if backend == "bpf":
        sensor.wait_targets(container.target)
        assert charged(sensor) == {container.target: taken}
    else:
        sensor.wait_log("ran before its counters could open, so the work of /a.service")
        assert charged(sensor) == {}


@pytest.mark.parametrize("backend", ["perf"])
def test_a_tick_that_is_due_as_a_hold_up_ends_gives_no_service_a_new_containers_work(sensors, cgroup, resident):
    services, parking = [cgroup.make(f"{name}.service") for name in "abcd"], cgroup.make("parking")
    for service in services[::2]:
        resident(service)
    busy = resident(parking)
    sensor = sensors.start(**{**KEYS, "frequency": 500})
    for service in services:
        sensor.wait_ticks(1)
        with frozen(sensor):
            # Other news comes first, so that the tick is read before discovery gets to the container.
            for number in range(20):
                cgroup.make(f"{service.path.stem}{number}.service")
            busy.join(service.make(CONTAINER)).take(20_000)
            busy.join(parking)
            time.sleep(-time.time() % 0.5)
    sensor.wait_ticks(1)
    assert charged(sensor) == {}


@pytest.mark.parametrize("backend", ["bpf"])
@pytest.mark.parametrize("end", ["signal", "duration", "reload"])
def test_counts_that_wait_for_a_target_go_out_with_the_last_tick(sensors, cgroup, resident, end):
    arguments = ["--duration", "1500ms"] if end == "duration" else []
    sensor = sensors.start(*arguments, rest_of_machine=True, rules=[{"pattern": "^/new$", "action": "ignore"}], **KEYS)
    taken = resident(cgroup.make("new")).take(1000)
    if end == "duration":
        sensor.wait()
    elif end == "reload":
        reload(sensor, cgroup, "no-rest", rest_of_machine=False, rules=sensor.config["rules"])
    assert charged(sensor) == {"/": taken}


@pytest.mark.backends
def test_a_process_that_joins_a_parent_is_found_without_a_rescan(sensors, cgroup, backend, resident):
    cgroup.make(f"pod.scope/{CONTAINER}")
    sensor = sensors.start(**KEYS)
    sandbox = resident(cgroup.child("pod.scope"))
    taken = sandbox.take(1000) if backend == "bpf" else 0
    sensor.wait_targets("/pod.scope")
    taken += sandbox.take(1000)
    assert charged(sensor) == {"/pod.scope": taken}


def test_a_process_that_only_a_rescan_finds_is_logged(sensors, cgroup, resident):
    resident(cgroup.make(f"pod.scope/{CONTAINER}"))
    sensor = sensors.start(**{**KEYS, "cgroup-discovery-interval": 100})
    cgroup.child("pod.scope").start_burn(1, rest_ms=3_600_000, clone=True)
    sensor.wait_log("/pod.scope: only a rescan found the processes")
    sensor.wait_targets("/pod.scope")


@pytest.mark.backends
def test_a_budget_refuses_the_outermost_target_first(sensors, cgroup, resident):
    inner = cgroup.make("outer.service/inner.service")
    inner.make(CONTAINER)
    resident(cgroup.child("outer.service"))
    sensor = sensors.start(limits={"targets": 2}, **KEYS)
    sensor.wait_targets("/outer.service")
    busy = resident(inner)
    sensor.wait_log("refusing the unit /outer.service until")
    sensor.wait_targets(inner.target)
    taken = busy.take(1000)
    assert charged(sensor) == {inner.target: taken}


@pytest.mark.backends
def test_a_target_that_is_displaced_keeps_what_it_counted_since_the_last_tick(sensors, cgroup, resident):
    busy = resident(cgroup.make("a.service"))
    sensor = sensors.start(limits={"targets": 1}, **{**KEYS, "frequency": 1000})
    taken = busy.take(1000)
    cgroup.make(CONTAINER)
    sensor.wait_log("refusing the unit")
    assert charged(sensor) == {"/a.service": taken}


@pytest.mark.parametrize("backend", ["perf"])
@pytest.mark.parametrize("fault", ["no-open", "no-read"])
def test_a_service_gets_nothing_of_a_container_whose_counters_fail(sensors, cgroup, resident, fault):
    service = cgroup.make("a.service")
    own = resident(service)
    sensor = sensors.start(env={"LD_PRELOAD": str(tool("preload_fail_counters"))}, **KEYS)
    for name in ("fragile", fault):
        (sensor.directory / name).touch()
    container = service.make(CONTAINER)
    busy = resident(container)
    sensor.wait_log("/a.service is not reported while")
    busy.start()
    sensor.wait_ticks(10)
    busy.stop()
    (sensor.directory / fault).unlink()
    since = len(sensor.reports())
    sensor.wait_for(lambda: service.target in {each.target for each in sensor.reports()[since:]}, "its return")
    sensor.wait_targets(container.target)
    catch_up(sensor, cgroup)
    taken = own.take(1000)
    assert charged(sensor)[service.target] == taken
