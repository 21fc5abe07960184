"""promtool judges the alerts and the recording rules on written-out series."""

import json
import re
import subprocess

import yaml

from support import ROOT
from support.prometheus import program

FILES = ROOT / "docker/chart/sensor/files"
OUTPUT, DOMAIN = {"output": "mongodb"}, {"domain": "pkg"}
TICKS = {"sensor_ticks_total": "0+60x120"}
JUDGED = {"sensor_attribution_judged_seconds_total": "0+60x120"}
SPOOL = {"sensor_output_spool_limit_bytes": "1000x120"}
QUEUE = {"sensor_output_queue_limit_bytes": "1000x120"}
# An alert's labels, the series of a sensor for which it fires after two hours, and those of sensors for which not.
ALERTS = {
    "SensorDown": ({}, {"up": "1x60 0x60", "sensor_info": "1x60"},
                   [{"up": "1x115 0x5", "sensor_info": "1x115"}, {"up": "0x120"}]),
    "SensorDroppingTicks": (OUTPUT, {"sensor_output_dropped_ticks_total": "0x110 3x10"},
                            [{"sensor_output_dropped_ticks_total": "0x10 3x110"}]),
    "SensorOutputDown": (OUTPUT, {"sensor_output_up": "1x100 0x20"}, [{"sensor_output_up": "1x117 0x3"}]),
    "SensorSpoolFilling": (OUTPUT, {"sensor_output_spooled_bytes": "0+10x100 1000x20", **SPOOL},
                           [{"sensor_output_spooled_bytes": "0+3x120", **SPOOL},
                            {"sensor_output_spooled_bytes": "0x117 900x3", **SPOOL},
                            {name: "0x120" for name in ("sensor_output_spooled_bytes", *SPOOL)}]),
    "SensorQueueFilling": (OUTPUT, {"sensor_output_queued_bytes": "0x110 600x10", **QUEUE},
                           [{"sensor_output_queued_bytes": "400x120", **QUEUE},
                            {"sensor_output_queued_bytes": "0x119 900", **QUEUE}]),
    "SensorTargetsUncounted": ({}, {"sensor_refused_targets": "2x120", "sensor_failing_targets": "0x120"},
                               [{"sensor_refused_targets": "0x120", "sensor_failing_targets": "0x118 1x2"}]),
    "SensorSeriesOmitted": ({}, {"sensor_omitted_targets": "0x120", "sensor_omitted_sums": "1x120"},
                            [{"sensor_omitted_targets": "0x120", "sensor_omitted_sums": "0x120"}]),
    "SensorMeterFaulty": (DOMAIN, {"sensor_meter_faulty_ticks_total": "0x100 0+6x20", **TICKS},
                          [{"sensor_meter_faulty_ticks_total": "0x112 1x8", **TICKS}]),
    "SensorModelFitsBadly": (DOMAIN, {"sensor_attribution_error_seconds_total": "0+18x120", **JUDGED},
                             [{"sensor_attribution_error_seconds_total": "0+3x120", **JUDGED},
                              {name: "0x120" for name in ("sensor_attribution_error_seconds_total", *JUDGED)}]),
}


def selector(name, **labels):
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


def promtool_test(directory, rules, tests):
    (directory / "test.json").write_text(json.dumps({"rule_files": [str(FILES / rules)], "tests": tests}))
    result = subprocess.run([program("promtool"), "test", "rules", directory / "test.json"], capture_output=True,
                            text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_fires_for_the_sensor_in_trouble_and_for_no_other(tmp_path):
    rules = yaml.safe_load((FILES / "alerts.yaml").read_text())["groups"][0]["rules"]
    assert [rule["alert"] for rule in rules] == list(ALERTS)
    series, checks = [], []
    for rule in rules:
        own, firing, quiet = ALERTS[rule["alert"]]
        for number, sensor in enumerate([firing, *quiet]):
            instance = f"{rule['alert']}-{number}"
            series += [{"series": selector(name, instance=instance, **({} if name in TICKS else own)),
                        "values": values} for name, values in sensor.items()]
        labels = {"instance": f"{rule['alert']}-0", **own}
        annotations = {key: re.sub(r"{{ \$labels\.(\w+) }}", lambda m: labels[m[1]], text)
                       for key, text in rule["annotations"].items()}
        checks += [{"eval_time": "1m", "alertname": rule["alert"], "exp_alerts": []},
                   {"eval_time": "2h", "alertname": rule["alert"],
                    "exp_alerts": [{"exp_labels": {**labels, **rule["labels"]}, "exp_annotations": annotations}]}]
    promtool_test(tmp_path, "alerts.yaml", [{"interval": "1m", "input_series": series, "alert_rule_test": checks}])


def test_the_recorded_minutes_add_up_to_what_was_used(tmp_path):
    used = {  # a namespace's counter at every 20 s, and its joules
        "steady": ("0+10x20", 200),
        "short-job": ("_x10 0 94x20", 94),
        "restart-within-a-minute": ("0 10 20 30 40 50 0 5 7x9", 57),
        "back-much-later-and-higher": ("0 10x3 stale _x40 0 500x5", 510),
        "failed-scrapes": ("0 10 20 stale _x20 300x5", 300),
        "first-seen-when-old": ("_x6 9000+10x9", 90),
    }
    owner = {"by": "namespace,owner_name", "owner_name": "web"}
    series = [{"series": selector(name, instance=node, namespace=namespace, **DOMAIN, **labels), "values": values}
              for namespace, (values, _) in used.items() for node in "ab"
              for name, labels in [("sensor_namespace_energy_joules_total", {}),
                                   ("sensor_total_energy_joules_total", owner),
                                   ("sensor_total_energy_joules_total", {"by": "namespace,runtime"})]]
    checks = [{"expr": f"sum_over_time({level}:sensor_energy_joules:increase1m[1h])", "eval_time": "30m",
               "exp_samples": [{"labels": selector("", namespace=namespace, **DOMAIN, **labels), "value": 2 * joules}
                               for namespace, (_, joules) in used.items()]}
              for level, labels in [("namespace", {}), ("owner", owner)]]
    promtool_test(tmp_path, "recording-rules.yaml",
                  [{"interval": "20s", "input_series": series, "promql_expr_test": checks}])
