"""Rules and selection that change while the sensor runs."""

import contextlib
import json
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support.following import catch_up
from support.ledger import Ledger

JOBS = [{"name": "ci", "pattern": "^/ci/(?<job_id>[^/]+)$", "kind": "job"}]


def wait_rule(sensor, target, rule):
    sensor.wait_for(lambda: any(r.target == target and r.metadata["rule"] == rule for r in sensor.reports()),
                    f"{target} to be reported by the rule {rule}")


def counters(sensor):
    """Each perf descriptor's number. Opening before closing, or in another order, would change them."""
    directory = f"/proc/{sensor.pid}/fd"
    return {name for name in os.listdir(directory) if "perf_event" in os.path.realpath(f"{directory}/{name}")}


@pytest.mark.backends
@pytest.mark.sanitize
def test_a_changed_file_adds_and_removes_targets_and_the_others_lose_nothing(sensors, cgroup):
    steady, dropped, job = cgroup.make("steady.service"), cgroup.make("dropped.service"), cgroup.make("ci/7")
    sensor = sensors.start(rules=[{"pattern": "^/ci$", "action": "ignore"}])
    catch_up(sensor, cgroup)
    ledger = Ledger()
    ledger.burn(dropped, 100)
    job.burn(50)

    sensor.write_config({**sensor.config, "rules": JOBS, "select": {"deny": {"unit": "dropped.service"}}})
    while job.target not in sensor.totals():
        ledger.burn(steady, 100)
        assert ledger.used[steady.target] < 30e9, "the reload never came"
    dropped.burn(50)
    ledger.burn_together([steady, job], 100)
    reports = sensor.stop()
    ledger.check(reports)
    stamps = [[r.timestamp for r in reports if r.target == name] for name in ("all", steady.target)]
    assert stamps[0] == stamps[1]


def test_a_target_that_only_changes_its_rule_or_name_keeps_its_counters(sensors, cgroup):
    gone = cgroup.make("gone.service")
    sensor = sensors.start()
    cgroup.make("kept.service")
    catch_up(sensor, cgroup)
    # This leaves lower numbers free, which reopened counters would take.
    gone.remove()
    sensor.wait_ticks(3)
    before = counters(sensor)
    sensor.write_config({**sensor.config, "target_name": "job-{job_id}",
                         "rules": [{"name": "mine", "pattern": "^/(?<job_id>kept)", "kind": "job"}]})
    wait_rule(sensor, "job-kept", "mine")
    assert counters(sensor) == before


@pytest.mark.backends
def test_sighup_reads_what_no_watch_can_see(sensors, cgroup, tmp_path):
    (tmp_path / "rules.d").mkdir()
    (tmp_path / "elsewhere").mkdir()
    original = tmp_path / "elsewhere/ci.json"
    original.write_text("[]")
    os.link(original, tmp_path / "rules.d/ci.json")
    cgroup.make("ci/7")
    sensor = sensors.start(rules_directory=tmp_path / "rules.d")
    original.write_text(json.dumps(JOBS))
    sensor.signal(signal.SIGHUP)
    wait_rule(sensor, "/ci/7", "ci")


def test_a_drop_in_applies_when_it_is_added_and_ends_when_it_is_removed(sensors, cgroup, tmp_path):
    (tmp_path / "rules.d").mkdir()
    cgroup.make("ci/7.scope")
    sensor = sensors.start(rules_directory=tmp_path / "rules.d")
    (tmp_path / "rules.d/ci.json").write_text(json.dumps(JOBS))
    wait_rule(sensor, "/ci/7.scope", "ci")
    (tmp_path / "rules.d/ci.json").unlink()
    sensor.wait_for(lambda: catch_up(sensor, cgroup)[0].metadata["rule"] == "systemd", "the built-in rule")


def test_a_configmap_update_applies_each_time(sensors, cgroup, tmp_path):
    volume = tmp_path / "volume"

    def publish(version):
        """As the kubelet does: a new directory, then one rename of the link ..data, then the old directory goes."""
        (volume / f"..{version}").mkdir(parents=True)
        config = sensors.config(rules=[{**JOBS[0], "name": f"version-{version}"}])
        (volume / f"..{version}/config.json").write_text(json.dumps(config))
        (volume / "..data_tmp").symlink_to(f"..{version}")
        (volume / "..data_tmp").rename(volume / "..data")
        if version:
            (volume / f"..{version - 1}/config.json").unlink()
            (volume / f"..{version - 1}").rmdir()

    publish(0)
    (volume / "config.json").symlink_to("..data/config.json")
    cgroup.make("ci/7")
    sensor = sensors.launch("-c", volume / "config.json")
    for version in (1, 2):
        publish(version)
        wait_rule(sensor, "/ci/7", f"version-{version}")


@pytest.mark.sanitize
def test_an_invalid_file_is_logged_and_the_old_rules_stay(sensors, cgroup):
    sensor = sensors.start(rules=JOBS)
    good = sensor.config
    sensor.write_config({**good, "rules": [{"name": "broken", "pattern": "("}]})
    sensor.wait_log("broken.*missing closing parenthesis")
    sensor.config_path.write_text('{"rules": [')
    sensor.wait_log(r"config\.json.*line 1")
    cgroup.make("ci/7")
    wait_rule(sensor, "/ci/7", "ci")
    sensor.write_config({**good, "rules": [{**JOBS[0], "name": "mended"}]})
    wait_rule(sensor, "/ci/7", "mended")


def test_a_key_that_needs_a_restart_is_named_and_the_rest_applies(sensors, cgroup):
    cgroup.make("ci/7")
    sensor = sensors.start(labels={"run": "old"})
    sensor.write_config({**sensor.config, "frequency": 700, "labels": {"run": "new"}, "rules": JOBS})
    for key in ("frequency", "labels"):
        sensor.wait_log(f'"{key}" has changed.*restart')
    wait_rule(sensor, "/ci/7", "ci")
    [report] = catch_up(sensor, cgroup)
    assert report.metadata["label_run"] == "old" and report.timestamp % 100 == 0
    assert min(r.interval_ns for r in sensor.reports()[-4:]) < 600_000_000


def wait_asleep(sensor):
    """Until it has set its watches, after which only they can tell it of a change."""
    inode = f"ino:{os.stat(sensor.config_path).st_ino:x} "
    sensor.wait_for(lambda: inode in "".join(fd_infos(sensor)), "a watch on the config file")


def fd_infos(sensor):
    for entry in Path(f"/proc/{sensor.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            yield entry.read_text()


def write_in_place(path, text):
    path.write_text(text)


def rename_away_and_write(path, text):
    path.rename(path.with_suffix(".old"))
    path.write_text(text)


def write_through_a_hard_link(path, text):
    os.link(path, path.parent.parent / "other-name")
    (path.parent.parent / "other-name").write_text(text)
    (path.parent.parent / "other-name").unlink()


def make_the_directory_anew(path, text):
    shutil.rmtree(path.parent)
    path.parent.mkdir()
    path.write_text(text)


def swap_a_directory_above(path, text):
    above = path.parent.parent
    above.rename(tempfile.mkdtemp(dir=above.parent))
    path.parent.mkdir(parents=True)
    path.write_text(text)


@pytest.mark.parametrize("save", [write_in_place, rename_away_and_write, write_through_a_hard_link,
                                  make_the_directory_anew, swap_a_directory_above])
def test_each_way_to_save_the_file_is_seen_each_time(sensors, cgroup, tmp_path, save):
    def version(number):
        return json.dumps(sensors.config(rules=[{**JOBS[0], "name": f"version-{number}"}]))

    path = tmp_path / "etc/sensor/config.json"
    path.parent.mkdir(parents=True)
    path.write_text(version(0))
    cgroup.make("ci/7")
    sensor = sensors.launch("-c", path)
    sensor.config_path = path
    for number in (1, 2):
        wait_asleep(sensor)
        save(path, version(number))
        wait_rule(sensor, "/ci/7", f"version-{number}")


@pytest.mark.sanitize
def test_a_rules_directory_is_followed_while_it_is_gone_and_held_open(sensors, cgroup, tmp_path):
    rules = tmp_path / "etc/rules.d"
    rules.mkdir(parents=True)
    cgroup.make("ci/7")
    sensor = sensors.start(rules_directory=rules)
    wait_asleep(sensor)
    held = os.open(rules, os.O_RDONLY)
    rules.rmdir()
    sensor.wait_ticks(3)
    rules.mkdir()
    (tmp_path / "linked.json").write_text(json.dumps(JOBS))
    (rules / "ci.json").symlink_to("../../linked.json")
    wait_rule(sensor, "/ci/7", "ci")
    os.close(held)
    sensor.wait_ticks(3)
    (tmp_path / "linked.json").write_text(json.dumps([{**JOBS[0], "name": "edited"}]))
    wait_rule(sensor, "/ci/7", "edited")
