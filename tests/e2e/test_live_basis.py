"""top, a command's totals and the metrics show a model's basis. It expects 30 W of a simulated meter that draws 40."""

import itertools
import json
import re

import pytest

from support import free_port, read_jsonl
from support.power import drawing
from support.prometheus import fetch
from support.recordings import pick, summary_rows

LINE = r"\npkg: learned, baseline [\d.]+ .?W, model error [\d.]+ %\n"


@pytest.fixture
def keys(sysfs, tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format": 1, "machine": "", "meters": [
        {"socket": 0, "domain": "pkg", "inputs": ["cpu_time"], "idle_watts": 30, "joules_per_cpu_second": 0.001}]}))
    with drawing({sysfs.add_zone("package-0"): 40}):
        yield {"sysfs_root": sysfs, "energy": True, "model": tmp_path / "model.json", "frequency": 200}


def error_ratio(reports):
    ticks = [(report.total("pkg_predicted_uj"), report.total("pkg_uj"), report.interval_ns) for report in reports
             if report.target == "all" and report.total("pkg_uj")]
    return sum(abs(predicted - measured) / measured * ns for predicted, measured, ns in ticks) \
        / sum(ns for _, _, ns in ticks)


def test_a_commands_totals_agree_with_its_ticks_and_its_summary(sensors, keys, cli, tmp_path):
    sensors.run("--totals", "totals.json", "--", "sleep", "0.5", config=sensors.config(**keys))
    basis = json.loads((tmp_path / "totals.json").read_text())["attribution"]["pkg"]
    assert (basis["method"], basis["proportional_ns"]) == ("learned", 0)
    assert basis["error_percent"] == pytest.approx(100 * error_ratio(read_jsonl(tmp_path / "reports.jsonl")), abs=1e-5)
    [(method, watts, error)] = pick(summary_rows(cli, "reports.jsonl"), "pkg_attribution", "pkg_baseline_watts",
                                    "pkg_error_percent", scope="idle")
    assert (method, float(watts), float(error)) \
        == ("learned", pytest.approx(basis["baseline_watts"]), pytest.approx(basis["error_percent"]))


def test_top_and_printed_totals_name_the_model_and_its_error(sensors, keys):
    config = sensors.config(**keys)
    assert re.search(LINE, sensors.run("--", "sleep", "0.3", config=config).stderr)
    assert re.search(LINE, sensors.run("top", "--duration", "500ms", config=config).stdout)


def test_the_metrics_have_the_error_of_the_ticks_so_far(sensors, keys):
    port = free_port()
    sensor = sensors.start(**keys, http={"port": port})
    text = sensor.wait_for(lambda: "error_ratio{" in (text := fetch(port, "/metrics")[1]) and text, "a model's error")
    metrics = dict(line.rsplit(" ", 1) for line in text.splitlines())
    machine = [report for report in sensor.stop() if report.target == "all"]
    assert metrics['sensor_attribution_info{domain="pkg",method="learned"}'] == "1"
    seconds = float(metrics['sensor_attribution_seconds_total{domain="pkg",method="learned"}'])
    count = list(itertools.accumulate(report.interval_ns for report in machine)).index(round(seconds * 1e9)) + 1
    assert float(metrics['sensor_attribution_error_ratio{domain="pkg"}']) == pytest.approx(error_ratio(machine[:count]))
    assert float(metrics['sensor_attribution_baseline_watts{domain="pkg"}']) \
        == pytest.approx(machine[count - 1].total("pkg_idle_uj") * 1000 / machine[count - 1].interval_ns)
