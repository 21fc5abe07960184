"""Cgroup files as events, against the files themselves. Controllers and cgroup v1 are in tests/guest."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from support import Sensors, free_port, read_csv, read_records, require, sensor_binary, totals
from support.faults import Faulter
from support.following import catch_up, frozen
from support.prometheus import fetch
from support.recordings import Recording, pick, summary_rows
from support.users import as_nobody, home_of_nobody

USAGE, PRESSURE = "cpu.stat:usage_usec", "cpu.pressure:some"
FILES = {"stats": {"events": [USAGE, PRESSURE]}}
BOTH = {"core": {"events": ["cpu-clock"]}, **FILES}
CONTAINER = f"docker-{'a' * 64}.scope"
ROUNDING = 4  # each of the nested files rounds down to a microsecond
CPU = max(os.sched_getaffinity(0))


@pytest.fixture(autouse=True)
def _has_files(cgroup):
    require((cgroup.path / "cpu.pressure").exists(), "needs cgroup v2 with pressure")


def used(cgroup):
    return cgroup.usage_ns() // 1000


def stalled(cgroup):
    return int((cgroup.path / "cpu.pressure").read_text().split("\n")[0].rpartition("=")[2])


def causes(sensor):
    records = read_records(sensor.jsonl_path.with_suffix(".runs.jsonl"))
    return [(each["target"], each["cause"]) for record in records if record["type"] == "uncounted"
            for each in record["targets"]]


@pytest.mark.backends
@pytest.mark.sanitize
def test_usage_sums_to_the_files_own_value(sensors, cgroup):
    old = cgroup.make("old.service")
    old.burn(30)
    before = used(old)
    sensor = sensors.start(container=BOTH, scale_multiplexed=True, sum_per_socket=True, omit_idle_cpus=True)
    with frozen(sensor):
        new = cgroup.make(f"docker/{'b' * 64}")
        new.burn(20)
    cgroup.make("still.service")
    loads = [each.start_burn(40, cpu=CPU) for each in (old, new, new)]
    assert [load.wait() for load in loads] == [0, 0, 0]
    sensor.wait_targets("/still.service")
    reports = sensor.stop()
    assert totals(reports, USAGE) == {"all": 0, old.target: used(old) - before, new.target: used(new),
                                      "/still.service": 0}
    assert totals(reports, PRESSURE)[new.target] == stalled(new) > 0
    assert {len(list(report.rows("stats"))) for report in reports if "stats" in report.groups} == {1}


@pytest.mark.sanitize
def test_a_cgroup_is_read_as_it_empties_and_a_missed_tail_is_recorded(sensors, cgroup):
    sensor = sensors.start(container=FILES, system=None, frequency=1000)
    kept, lost, idle = (cgroup.make(f"{name}.service") for name in ("kept", "lost", "idle"))
    sensor.wait_targets(kept.target, lost.target, idle.target)
    thread, = (task for task in Path(f"/proc/{sensor.pid}/task").iterdir()
               if (task / "comm").read_text() == "sensor-cgroups\n")

    def reads():
        return int((thread / "io").read_text().split("syscr: ")[1].split()[0])

    before = reads()
    kept.burn(50)
    sensor.wait_for(lambda: reads() >= before + 5 and "S" in (thread / "stat").read_text().split()[2], "the look")
    expected = used(kept)
    kept.remove()
    idle.remove()
    with frozen(sensor):
        lost.burn(20)
        lost.remove()
    sensor.wait_log("lost.service was removed before its files could be read")
    assert expected - 1000 <= totals(sensor.stop(), USAGE)[kept.target] <= expected
    assert causes(sensor) == [(lost.target, "tail_missed")]


@pytest.mark.backends
@pytest.mark.sanitize
def test_an_outer_target_keeps_its_pressure_but_not_the_time_of_inner_ones(sensors, cgroup):
    outer = cgroup.make("outer.service")
    with Faulter(CPU) as sleeper:
        sleeper.join(outer)
        first = outer.make(CONTAINER)
        sensor = sensors.start(container=BOTH, rest_of_machine=True, frequency=50, workers=2)
        before = {"all": used(cgroup), "outer": used(outer), "stalled": stalled(outer)}
        second = outer.make(CONTAINER.replace("a", "c"))
        loads = [each.start_burn(40, cpu=CPU) for each in (first, second, outer, cgroup)]
        assert [load.wait() for load in loads] == [0] * 4
        catch_up(sensor, cgroup)
        inner = {each.target: used(each) for each in (first, second)}
        second.remove()
        first.burn(20)
        inner[first.target] = used(first)
        reports = sensor.stop()
        counted = totals(reports, USAGE)
        assert {target: counted[target] for target in inner} == inner
        assert 0 <= counted[outer.target] - (used(outer) - before["outer"] - sum(inner.values())) <= ROUNDING
        assert 0 <= sum(counted.values()) - (used(cgroup) - before["all"]) <= ROUNDING
        assert totals(reports, PRESSURE)[outer.target] == stalled(outer) - before["stalled"]


@pytest.mark.backends
def test_work_that_passes_between_targets_is_counted_once(sensors, cgroup):
    part = cgroup.make("a.service/part")
    sensor = sensors.start(container=BOTH, rest_of_machine=True, frequency=20)
    load = part.start_burn(2, rest_ms=4)
    for turn, rules in enumerate([[{"pattern": "/part$", "kind": "job"}], []] * 2):
        sensor.write_config({**sensor.config, "rules": [{"pattern": f"^/marker-{turn}$", "kind": "container"}, *rules]})
        sensor.signal(signal.SIGHUP)
        catch_up(sensor, cgroup, f"marker-{turn}")
    load.kill()
    load.wait()
    counted = totals(sensor.stop(), USAGE)
    assert counted["/a.service"] > 0 and counted[part.target] > 0
    assert 0.8 * used(cgroup) <= sum(counted.values()) <= used(cgroup) + ROUNDING


def test_a_hidden_file_costs_only_its_group_and_only_meanwhile(sensors, cgroup):
    unit = cgroup.make("a.service")
    require((unit.path / "cgroup.pressure").exists(), "needs Linux 6.1")
    sensor = sensors.start(container={"time": {"events": [USAGE]}, "waits": {"events": [PRESSURE]}})
    (unit.path / "cgroup.pressure").write_text("0")
    sensor.wait_log('a.service is reported without the group "waits": cpu.pressure:some: .*cgroup.pressure')
    unit.burn(20)
    (unit.path / "cgroup.pressure").write_text("1")
    sensor.wait_log('a.service has the group "waits" from now on')
    reports = [report for report in sensor.stop() if report.target == unit.target]
    assert {tuple(report.groups) for report in reports} == {("time",), ("time", "waits")}
    assert totals(reports, USAGE)[unit.target] == used(unit)
    assert causes(sensor) == [(unit.target, "file_missing")]


def test_no_privilege_is_needed(cgroup, monkeypatch):
    unit = cgroup.make("a.service")
    with home_of_nobody() as home, Sensors(home, cgroup, None) as sensors:
        monkeypatch.setenv("SENSOR_BINARY", str(shutil.copy(sensor_binary(), home)))
        keys = {"container": FILES, "system": {"host": {"events": [PRESSURE]}},
                "output": {"type": "csv", "directory": "../out"}}
        sensor = sensors.start(prefix=as_nobody(), **keys)
        unit.burn(20)
        sensor.stop()
        reports = read_csv(home / "out")
        assert totals(reports, USAGE)[unit.target] == used(unit) and "all" in totals(reports, PRESSURE)
        keys["output"] = {"type": "null"}
        checked = sensors.run("check", config=sensors.config(**keys), prefix=as_nobody())
        assert "with 1 for each of 1 targets" in checked.stdout
        assert USAGE in sensors.run("events", "cgroup", prefix=as_nobody()).stdout


@pytest.mark.backends
@pytest.mark.sanitize
def test_churn_counts_nothing_twice(sensors, cgroup):
    sensor = sensors.start(container=BOTH, rest_of_machine=True, frequency=10, workers=2)
    for number in range(40):
        top = cgroup.child(f"top-{number % 3}")
        top.make(["x/y", CONTAINER, f"a.service/{CONTAINER}"][number % 4 % 3]).burn(2)
        if number % 5:
            top.remove()
    # What the rest of the machine was given before a new target was noticed is taken back from its own later work.
    cgroup.burn(20)
    catch_up(sensor, cgroup)
    assert 0.5 * used(cgroup) <= sum(totals(sensor.stop(), USAGE).values()) <= used(cgroup) + 40 * ROUNDING


@pytest.mark.parametrize("events, message", [
    (["cpu.stat:usage_used"], f'did you mean "{USAGE}"'), (["cpu.presure:some"], f'did you mean "{PRESSURE}"'),
    (["CPU.stat"], f'needs a key, as in "{USAGE}"'), ([USAGE, "cpu-clock"], "give each a group of its own")])
def test_a_mistake_is_named(sensors, cli, events, message):
    assert message in cli("check", config=sensors.config(container={"g": {"events": events}}), expect=3).stdout


def test_the_metrics_sum_time_but_not_pressure_over_a_namespace(sensors, cgroup):
    port = free_port()
    pods = [cgroup.make(f"shop/{name}") for name in "ab"]
    rules = [{"kind": "container", "pattern": "^/(?<namespace>shop)/[ab]$"}]
    sensor = sensors.start(container=FILES, rules=rules, http={"port": port})
    for pod in pods:
        pod.burn(20)
    line = (f'sensor_namespace_cgroup_seconds_total{{namespace="shop",group="stats",event="{USAGE}"}} '
            f"{sum(map(used, pods)) / 1e6:.15g}\n")
    sensor.wait_for(lambda: line in fetch(port, "/metrics")[1], line)
    text = fetch(port, "/metrics")[1]
    assert [line.split("{")[0] for line in text.splitlines() if PRESSURE in line] == ["sensor_cgroup_seconds_total"] * 2
    assert "sensor_cpu_seconds_total" not in text


def test_a_commands_totals_and_top_show_them(sensors, cli, cgroup, tmp_path):
    config = sensors.config(container=BOTH)
    cli("--totals", "totals.json", "--", "sh", "-c", "true", config=config)
    command = json.loads((tmp_path / "totals.json").read_text())["command"]
    assert command["groups"]["stats"][USAGE] > 0 and PRESSURE in command["groups"]["stats"]
    assert "% of the time" in cli("--", "true", config=config).stderr
    cgroup.make("a.service")
    shown = cli("top", "--duration", "300ms", config=sensors.config(container=FILES)).stdout
    assert f"{USAGE} %" in shown and "CPU %" not in shown


@pytest.mark.parametrize("prefix", [[], ["setpriv", "--bounding-set=-all"]], ids=["root", "no capability"])
def test_energy_is_divided_beside_them_where_that_is_permitted(sensors, cgroup, sysfs, prefix):
    require(int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 0, "anybody may count here")
    sysfs.add_zone("package-0")
    unit = cgroup.make("a.service")
    sensor = sensors.start(container=FILES, system=None, sysfs_root=str(sysfs), energy="auto", prefix=prefix)
    unit.burn(10)
    reports = sensor.stop()
    assert totals(reports, USAGE)[unit.target] == used(unit)
    assert ("energy is not divided among targets" in sensor.log()) == bool(prefix)
    assert prefix or any("energy" in report.groups for report in reports)


def test_mongodb_keeps_names_with_dots(sensors, cgroup, mongod):
    unit = cgroup.make("a.service")
    sensor = sensors.start(container=FILES, extra_outputs=[mongod.output()])
    unit.burn(10)
    sensor.stop()
    assert totals(mongod.reports(), USAGE)[unit.target] == used(unit)


def test_a_summary_without_a_start_record_sums_neither_levels_nor_others_pressure(cli, tmp_path):
    def write(recording, target, seconds, levels):
        for second, level in zip(seconds, levels):
            recording.row("stats", second, target, time_enabled=10 ** 9, time_running=10 ** 9,
                          **{USAGE: 10, PRESSURE: 3, "memory.current": level})

    one, two = Recording(tmp_path / "one", "one"), Recording(tmp_path / "two", "two")
    for second, level in zip((1, 2, 3, 4), (100, 100, 100, 500)):
        write(one, "/a", [second], [level])
        write(one, "/b", [second][:second < 3], [1000])
    write(two, "/a", (1, 2, 3, 4), [40] * 4)
    columns = (USAGE, PRESSURE, "memory.current_mean", "memory.current_peak")
    assert pick(summary_rows(cli, "one"), "target", *columns) == [("/a", 40, 12, 200, 500), ("/b", 20, 6, 1000, 1000)]
    assert pick(summary_rows(cli, "one", "two", "--by", "node"), "node", *columns) == [
        ("one", 60, None, 700, 1100), ("two", 40, 12, 40, 40)]
    assert pick(summary_rows(cli, "one", "two", "--by", "namespace"), *columns) == [(100, None, 740, None)]
    assert pick(summary_rows(cli, "one", "--every", "2s"), "memory.current_mean", target="/a") == [(100,), (300,)]
    assert "do not add up over cgroups" in cli("summary", "one", "--by", "node").stderr
