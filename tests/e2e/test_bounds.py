"""Configs and paths that would swell or stall a running sensor."""

import json
import signal

import pytest


@pytest.mark.parametrize("lead, item, count", [
    ("", "{}", 340_000), ("", "[]", 340_000), ("", "0", 500_000), ('/* " */', "{}", 340_000), ("", "{}", 25_000)])
def test_a_config_of_many_values_is_refused_in_little_memory(sensors, lead, item, count):
    sensor = sensors.start()
    before_kb = sensor.status("VmRSS")
    draft = sensor.config_path.with_suffix(".new")
    draft.write_text(f'{lead}{{"rules": [{",".join([item] * count)}]}}')
    draft.replace(sensor.config_path)
    sensor.wait_log("cannot reload")
    assert sensor.status("VmHWM") < 128 << 10
    sensor.wait_for(lambda: sensor.status("VmRSS") < before_kb + (8 << 10), "the memory to go back", timeout=10)


def test_the_longest_lists_that_a_config_may_have_are_reloaded(sensors):
    sensor = sensors.start()
    entries = [{"name": f"{{,}}{number}"} for number in range(4096)]
    rules = [{"name": f"r{number}", "pattern": f"^/{number}/(?<a>.*)$", "metadata": {"b": "c"},
              "transform": {"a": [{"replace": "_", "with": "-"}]}} for number in range(900)]
    sensor.config_path.write_text(json.dumps({**sensor.config, "rules": rules,
                                              "select": {"allow": entries, "deny": entries}}))
    sensor.signal(signal.SIGHUP)
    sensor.wait_log("reloaded the config")


@pytest.mark.parametrize("pattern", ["[a-z/]*[a-z/]*[0#]$", "[a-z/]*(?=[a-z/]*[0#])", r"([a-z/]+)[a-z/]*\1[0#]"])
def test_a_slow_pattern_on_a_deep_path_holds_up_neither_discovery_nor_the_exit(sensors, cgroup, pattern):
    sensor = sensors.start(rules=[{"name": "slow", "pattern": pattern, "kind": "job"}])
    cgroup.make("/".join(["a" * 40] * 90))
    sensor.wait_log('rule "slow" backtracks too much', timeout=20)
    cgroup.make("after.service")
    sensor.wait_targets("/after.service", timeout=20)
    sensor.stop(timeout=20)
