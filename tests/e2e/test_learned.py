"""The power model of a live run. RAPL is simulated: 20 W, and 15 W for each busy CPU."""

import itertools
import json
import time
from pathlib import Path

import pytest

from support import read_records, totals
from support.power import check_conservation, drawing, drawing_by_load

MODEL = {"format": 1, "machine": "", "meters": [
    {"socket": 0, "domain": "pkg", "inputs": ["cpu_time"], "idle_watts": 20, "joules_per_cpu_second": 15}]}


@pytest.fixture
def meter(sysfs):
    """The keys that read it."""
    with drawing_by_load(sysfs.add_zone("package-0")):
        yield {"sysfs_root": sysfs, "energy": True}


def records(sensor, kind):
    return [each for each in read_records(sensor.directory / "reports.runs.jsonl") if each["type"] == kind]


def modelled(reports):
    return [report.timestamp for report in reports if "energy_model" in report.groups]


def saved(tmp_path, **changes):
    path = tmp_path / "model.json"
    path.write_text(json.dumps({**MODEL, "meters": [{**MODEL["meters"][0], **changes}]}))
    return path


@pytest.mark.alone
def test_a_model_is_learnt_charges_the_marginal_cost_and_survives_a_restart(sensors, cgroup, meter, tmp_path):
    load, job = cgroup.make("load.service"), cgroup.make("job.service")
    keys = {**meter, "frequency": 250, "model_state": tmp_path / "state.json"}
    sensor = sensors.start(**keys)
    levels = itertools.cycle([0, 1, 0, 2, 1, 2])

    def vary_until_learnt():
        burns = [load.start_burn(1000) for _ in range(next(levels))]
        time.sleep(1)
        for burn in burns:
            burn.wait()
        return records(sensor, "model")

    first = sensor.wait_for(vary_until_learnt, "a model", timeout=120)[0]
    job.burn(2000)
    reports = sensor.stop()
    check_conservation(reports, "pkg")
    assert (first["origin"], first["timestamp"]) == ("learned", modelled(reports)[0])
    assert first["meters"][0]["idle_watts"] == pytest.approx(20, rel=0.15) and first["meters"][0]["error_percent"] < 15
    assert totals(reports, "pkg_uj")[job.target] == pytest.approx(15 * totals(reports)[job.target] / 1000, rel=0.15)

    again = sensors.start(**keys)
    again.wait_ticks(1)
    reports = again.stop()
    assert records(again, "model")[0]["origin"] == "state" and modelled(reports)[0] == reports[0].timestamp

    other = sensors.start(**keys, idle_watts={"pkg": 3})
    other.wait_ticks(1)
    assert not modelled(other.stop()[:3]), "what was learnt with another idle power must not be used"


@pytest.mark.sanitize
def test_a_saved_model_divides_from_the_first_tick(sensors, cgroup, meter, tmp_path):
    job = cgroup.make("job.service")
    sensor = sensors.start("--model", saved(tmp_path), "--idle-watts", "5", **meter)
    job.burn(300)
    reports = sensor.stop()
    check_conservation(reports, "pkg")
    machine = [report for report in reports if report.target == "all"]
    assert modelled(reports) == [report.timestamp for report in machine]
    assert [record["origin"] for record in records(sensor, "model")] == ["file"]
    for report in machine:
        busy_ns = max(report.total("busy_time"), sum(r.total("cpu-clock", "core") for r in reports
                                                     if r.timestamp == report.timestamp and r.target != "all"))
        assert report.total("pkg_predicted_uj") == pytest.approx((5 * report.interval_ns + 15 * busy_ns) / 1000, abs=2)
        idle_uj = min(5 * report.interval_ns / 1000, report.total("pkg_uj"))
        assert report.total("pkg_idle_uj") == pytest.approx(idle_uj, abs=2)


def test_a_steady_meter_and_the_proportional_method_give_no_model(sensors, cgroup, sysfs):
    cgroup.make("job.service").start_burn()
    with drawing({sysfs.add_zone("package-0"): 30}):
        running = [sensors.start(*flags, sysfs_root=sysfs, energy=True)
                   for flags in ([], ["--attribution", "Proportional"])]
        running[0].wait_ticks(30)
        assert [modelled(sensor.stop()) for sensor in running] == [[], []]
    assert [records(sensor, "start")[0]["energy"]["attribution"] for sensor in running] == ["learned", "proportional"]


def test_what_attribution_reads_is_recorded_but_is_in_no_summary(sensors, cgroup, cli, meter):
    job = cgroup.make("job.service")
    sensor = sensors.start(**meter, container={"core": {"events": ["page-faults"]}})
    job.burn(100)
    reports = sensor.stop()
    assert totals(reports, "cpu-clock", "energy_activity")[job.target] == job.as_used(0.1)
    assert totals(reports, "busy_time", "energy_busy_time")["all"] > 50e6
    rows = json.loads(cli("summary", "--json", sensor.jsonl_path).stdout)
    assert "busy_time" not in rows[0] and rows[0]["cpu-clock"] is None


@pytest.mark.sanitize
@pytest.mark.parametrize("text, warning", [("{", "anew"),
                                           (json.dumps({**MODEL, "machine": "1 x Z80"}), "another machine")])
def test_a_state_that_cannot_be_used_is_replaced(sensors, meter, tmp_path, text, warning):
    state = tmp_path / "state.json"
    state.write_text(text)
    sensor = sensors.start(**meter, model_state=state)
    sensor.wait_log(warning)
    sensor.wait_ticks(3)
    assert not modelled(sensor.stop()[:2])
    assert json.loads(state.read_text())["meters"][0]["learner"]["ticks"] >= 2


def test_a_state_that_cannot_be_written_is_named_and_stops_nothing(sensors, meter, tmp_path):
    sensor = sensors.start(**meter, model_state=tmp_path / "missing/state.json")
    sensor.wait_log("cannot write .*missing/state.json.* will be lost")
    sensor.wait_ticks(1)


def test_a_model_is_refused_or_doubted_with_the_cause(sensors, cli, meter, tmp_path):
    def run(*arguments, expect):
        return sensors.run("--duration", "200ms", *arguments, config=sensors.config(**meter), expect=expect).stderr

    path = saved(tmp_path)
    assert "reads no model" in run("--model", path, "--attribution", "proportional", expect=2)
    assert "expected" in run("--attribution", "guess", expect=2)
    assert "none.json" in run("--model", "none.json", expect=2)
    assert "--model has no use here" in cli("summary", "--model", path, expect=2).stderr
    assert "--idle-watts" in cli("top", "--help").stdout and "--idle-watts" not in cli("events", "--help").stdout
    path.write_text(json.dumps({**MODEL, "machine": "1 x Z80"}))
    assert "of another machine (1 x Z80" in run("--model", path, expect=0)
    if not any(Path("/sys/bus/event_source/devices").glob("cpu*")):
        path.write_text(json.dumps({**MODEL, "meters": [
            {"socket": 0, "domain": "pkg", "inputs": ["cycles"], "idle_watts": 20, "joules_per_cycle": 1e-9}]}))
        assert "needs the cycles of each target" in run("--model", path, expect=3)
