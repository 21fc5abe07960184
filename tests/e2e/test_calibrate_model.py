"""`sensor calibrate --model`, on a simulated meter of 20 W, and 15 W for each busy CPU."""

import json
import os
import signal

import pytest

from support import read_records
from support.power import drawing, drawing_by_load


def saved_meter(tmp_path):
    [meter] = json.loads((tmp_path / "model.json").read_text())["meters"]
    return meter


@pytest.mark.alone
@pytest.mark.lasts(12)
def test_it_learns_the_meter_from_its_own_loads(sensors, sysfs, tmp_path):
    with drawing_by_load(sysfs.add_zone("package-0")):
        result = sensors.run("calibrate", "--model", tmp_path / "model.json", "--duration", "12s",
                             config={"sysfs_root": str(sysfs)})
    meter = saved_meter(tmp_path)
    assert meter["determined"] and "well determined" in result.stdout and "step 15 of 15" in result.stderr
    if meter["inputs"] == ["cpu_time"]:
        assert meter["joules_per_cpu_second"] == pytest.approx(15, rel=0.15)
    assert meter["idle_watts"] + meter["awake_watts"] == pytest.approx(20, rel=0.2)


@pytest.mark.sanitize
def test_the_model_suits_a_run_of_the_same_config_and_can_be_saved_among_another_users_files(sensors, sysfs, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    os.chown(home, 65534, 65534)
    config = sensors.config(sysfs_root=str(sysfs), energy=True, model=str(home / "model.json"))
    with drawing_by_load(sysfs.add_zone("package-0")):
        sensors.run("calibrate", "--model", home / "model.json", "--duration", "3s", "--force", config=config)
        sensor = sensors.start(sysfs_root=sysfs, energy=True, model=home / "model.json")
        sensor.wait_ticks(2)
        assert "energy_model" in sensor.stop()[-1].groups and "another machine" not in sensor.log()
    [used] = (each for each in read_records(sensor.directory / "reports.runs.jsonl") if each["type"] == "model")
    assert used["meters"][0]["idle_watts"] == saved_meter(home)["idle_watts"]
    assert os.listdir(home) == ["model.json"]


def test_a_model_that_is_poorly_determined_is_not_saved(cli, cgroup, sysfs, tmp_path):
    for cpu in range(os.cpu_count()):
        cgroup.start_burn(cpu=cpu)
    with drawing_by_load(sysfs.add_zone("package-0")):
        result = cli("calibrate", "--model", "model.json", "--duration", "3s", config={"sysfs_root": str(sysfs)},
                     expect=1)
    assert "poorly determined" in result.stdout and "--force" in result.stderr
    assert not (tmp_path / "model.json").exists()


@pytest.mark.sanitize
@pytest.mark.parametrize("cause", ["signal", "meter"])
def test_a_signal_or_a_fault_ends_it_with_no_model(sensors, sysfs, tmp_path, cause):
    package = sysfs.add_zone("package-0")
    (tmp_path / "c.json").write_text(json.dumps({"sysfs_root": str(sysfs)}))
    with drawing({package: 20}):
        sensor = sensors.launch("calibrate", "--force", "--model", tmp_path / "model.json", "-c", tmp_path / "c.json",
                                wait=False)
        sensor.wait_log("step 1 of")
        if cause == "signal":
            sensor.signal(signal.SIGTERM)
            sensor.wait_log("no model is saved")
        else:
            package.start_uj += 10**11
    sensor.wait(expect=1)
    [error] = (line for line in sensor.log().splitlines() if "error:" in line)
    assert cause in error and not list(tmp_path.glob("model.json*"))


@pytest.mark.parametrize("flags, status, words", [
    (["--model", "missing/model.json"], 2, "cannot write missing/model.json"),
    (["--model", "/proc/model.json"], 2, "cannot write"),
    (["--model", "."], 2, "is no model"),
    (["--model", ""], 2, "expected the name of a file"),
    (["--model", "model.json", "--duration", "1s"], 2, "at least 3s"),
    (["--model", "model.json"], 3, "RAPL"),
])
def test_what_cannot_work_is_refused_before_any_load(cli, sysfs, flags, status, words):
    result = cli("calibrate", *flags, config={"sysfs_root": str(sysfs)}, expect=status)
    assert words in result.stderr and "step 1" not in result.stderr
