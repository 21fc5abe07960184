"""`scripts/run`, and the demonstration that it gives without arguments."""

import os
import re
import signal
import subprocess

import pytest

from support import ROOT, read_csv, require, sensor_binary, totals, wait_until

LOADS = ["checksum", "compress", "spawn"]


@pytest.fixture
def options(cgroup, tmp_path):
    return {"cwd": tmp_path, "env": {**os.environ, "SENSOR_DEMO_BASE": str(cgroup)}, "text": True}


@pytest.fixture
def run():
    require((ROOT / "build/sensor").exists(), "scripts/run uses ./build, which is not built")
    return ROOT / "scripts/run"


def rows(output):
    return re.findall(r"^workload +(\S+)", output, re.M)


def test_it_measures_its_loads_beside_what_runs_and_says_what_to_try(run, options, cgroup, tmp_path):
    cgroup.make("lxc.payload.neighbour").start_burn(5, rest_ms=50)
    earlier = cgroup.make("earlier.service")
    subprocess.run([sensor_binary(), "-p", cgroup, "-f", "50", "--duration", "100ms"], check=True, **options)
    earlier.remove()

    output = subprocess.check_output([run], **options)
    assert not list(cgroup.path.glob("sensor-demo-*"))
    busy_ns = totals(read_csv(tmp_path / "sensor-data"), "time_enabled", "core")
    loads = {target: ns for target, ns in busy_ns.items() if target.startswith("/sensor-demo-")}
    assert sorted(map(os.path.basename, loads)) == LOADS and min(loads.values()) > 10_000_000
    assert set(rows(output)) == {*loads, "neighbour"}

    suggested = re.findall(r"^  (?:sudo )?(\S*sensor) (.*)", output, re.M)
    assert len(suggested) == 4
    for program, arguments in suggested:
        words = arguments.split()
        place = 0 if words[0] == "--" else 1
        if words[0] != "summary":
            words[place:place] = ["-p", cgroup, "-f", "50", *["--duration", "100ms"] * (words[0] == "top")]
        subprocess.run([program, *words], check=True, **options)
    assert (tmp_path / re.search(r"The manual starts at (.*)\.", output)[1]).exists()


def test_on_a_full_machine_it_shows_the_busiest_workloads(options, cgroup):
    for number in range(30):
        cgroup.make(f"idle-{number}.service")
    output = subprocess.check_output([ROOT / "scripts/demo", sensor_binary()], **options)
    assert len(rows(output)) == 15 and sorted(map(os.path.basename, rows(output)[:3])) == LOADS
    assert "15 of 33 workloads" in output


def test_with_arguments_it_is_the_sensor(run, options, cgroup):
    assert subprocess.check_output([run, "--version"], **options).startswith("sensor ")
    assert subprocess.run([run, "-p", cgroup, "-f", "50", "--", "sh", "-c", "exit 7"], **options).returncode == 7


def test_ctrl_c_ends_the_loads_and_removes_their_cgroups(options, cgroup):
    command = ["env", "--default-signal=INT", ROOT / "scripts/demo", sensor_binary()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True, **options) as demo:
        assert any("sampling every" in line for line in demo.stderr)
        scratch, = cgroup.path.glob("sensor-demo-*")
        wait_until(lambda: all((scratch / load / "cgroup.procs").read_text() for load in LOADS), "the loads to start")
        os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait() == 130
    # The kernel removes a cgroup only once it has no process.
    assert not scratch.exists()


def test_when_the_sensor_fails_it_gives_that_status_and_leaves_no_cgroup(options, cgroup, tmp_path):
    (tmp_path / "sensor-data").write_text("not a directory")
    result = subprocess.run([ROOT / "scripts/demo", sensor_binary()], capture_output=True, **options)
    assert result.returncode == 1 and result.stdout == ""
    assert "measuring three loads" in result.stderr and "sensor-data" in result.stderr
    assert not list(cgroup.path.glob("sensor-demo-*"))
