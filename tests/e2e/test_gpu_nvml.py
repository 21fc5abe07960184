"""NVIDIA's GPUs, behind a stand-in for NVML. The processes and their cgroups are real."""

import json
import re
import signal
import subprocess
import time

import pytest

from support import conda_program, free_port, gpus, read_csv, read_records, sensor_binary, ticks, totals
from support.gpus import Nvml, Users, accel_totals, require_host_pids
from support.kubernetes import with_component
from support.power import drawing
from support.prometheus import fetch
from support.recordings import pick, summary_rows
from support.waiting import repeating

A, B = "/docker/" + "a" * 64, "/docker/" + "b" * 64
J = 1_000_000


def near(**joules):
    """Each tick may round a few microjoules to the unattributed part."""
    names = {"a": A, "b": B, "rest": "/"}
    return {names.get(name, name): pytest.approx(value * J, abs=100) for name, value in joules.items()}


class Rig:
    def __init__(self, sensors, sysfs, nvml, users):
        self.sensors, self.nvml, self.users, self.gpu = sensors, nvml, users, nvml.gpus[0]
        self.keys = {"sysfs_root": sysfs, "energy": True}
        self.a, self.b = (users.start(sensors.cgroup.make(path)) for path in (A, B))

    def start(self, **keys):
        self.sensor = self.sensors.start(**{**self.keys, **keys}, env=self.nvml.env,
                                         extra_outputs=[{"type": "csv", "directory": "out"}])
        self.sensor.wait_ticks(2)
        return self.sensor

    def run(self, *arguments, keys=None, **options):
        return self.sensors.run(*arguments, config=self.sensors.config(**{**self.keys, **(keys or {})}),
                                env=self.nvml.env, **options)

    def records(self, kind):
        return [record for record in read_records(self.sensor.directory / "out/runs.jsonl") if record["type"] == kind]

    def await_fault(self, device, words):
        """In the records, since the log withholds some of many faults."""
        return self.sensor.wait_for(lambda: [
            fault for fault in self.records("meter_fault")
            if (fault["domain"], fault["socket"]) == ("accel", device) and words in fault["message"]], words)[0]

    def await_use(self, percents, device=0):
        """Until two new ticks in a row have this use: by target, and of `all`."""
        since_ms = time.time() * 1000

        def use_in(reports):
            rows = [(report, row[3]) for report in reports for row in report.rows()
                    if row[1] == device and "accel_busy_ns" in row[3]]
            return {report.target: round(100 * row["accel_busy_ns"] / report.interval_ns) for report, row in rows}

        def probe():
            latest = [reports for stamp, reports in ticks(self.sensor.reports()).items() if stamp > since_ms][-3:-1]
            return [use_in(reports) for reports in latest] == [percents] * 2

        self.sensor.wait_for(probe, f"the use {percents}")

    def draw(self, joules, device=0):
        """Returns how they were divided."""
        before = accel_totals(self.sensor.reports(), device)
        self.nvml.gpus[device].draw(joules * 1000)

        def gained():
            now = accel_totals(self.sensor.reports(), device)
            parts = {name: uj - before.get(name, 0) for name, uj in now.items()}
            return sum(parts.values()) == joules * J and {name: uj for name, uj in parts.items() if uj > 100}

        return self.sensor.wait_for(gained, f"{joules} J")


@pytest.fixture
def rig(sensors, sysfs, tmp_path):
    require_host_pids()
    with Users(tmp_path) as users:
        yield Rig(sensors, sysfs, Nvml(tmp_path / "nvml", 2), users)


@pytest.mark.backends
@pytest.mark.sanitize
def test_each_devices_joules_are_those_written_and_go_by_use(rig, cgroup):
    inner, outsider = rig.users.start(cgroup.make(A + "/inner/most")), rig.users.start(None)
    rig.gpu.use({rig.a.pid: 30, inner.pid: 20, rig.b.pid: 10, outsider.pid: 20})
    rig.nvml.gpus[1].set(processes=f"{rig.b.pid} 0 3 2\n0 0 0 0\n{rig.a.pid} 4000000 0 0")
    sensor = rig.start()
    rig.await_use({A: 50, B: 10, "all": 80})
    assert rig.draw(80) == near(a=50, b=10, unattributed=20)
    assert rig.draw(7, device=1) == near(b=7)
    rig.gpu.use({})
    rig.await_use({"all": 0})
    assert rig.draw(5) == near(unattributed=5)
    reports = sensor.stop()
    assert [sum(accel_totals(reports, device).values()) for device in (0, 1)] == [85 * J, 7 * J]
    assert read_csv(sensor.directory / "out") == reports
    assert [(meter["source"], meter["address"]) for meter in rig.records("start")[0]["counters"]["meters"]] \
        == [("nvml", "0000:3b:00.0"), ("nvml", "0000:3c:00.0")]


def test_more_processes_than_the_first_buffer_holds_all_count(rig):
    rig.gpu.use({**{5_000_000 + number: 1 for number in range(300)}, rig.a.pid: 100})
    rig.start()
    rig.await_use({A: 100, "all": 400})
    assert rig.draw(8) == near(a=2, unattributed=6)


def test_a_gpu_without_the_counter_gives_its_power_less_idle(rig):
    rig.gpu.set(energy_error=gpus.NOT_SUPPORTED, power_mw=100_000)
    rig.gpu.use({rig.a.pid: 40})
    sensor = rig.start(idle_watts={"accel": [30, 0]})
    rig.await_use({A: 40, "all": 40})
    reports = sensor.stop()
    seconds = sum(report.interval_ns for report in reports if report.target == "all") / 1e9
    parts = accel_totals(reports)
    assert (parts[A], parts["idle"]) == pytest.approx((70 * seconds * J, 30 * seconds * J), rel=0.05)


def test_samples_and_energy_that_come_less_often_than_ticks_are_all_divided(rig):
    rig.gpu.set(sample_us=500_000)
    rig.gpu.use({rig.a.pid: 75, rig.b.pid: 25})
    rig.start(frequency=50)
    rig.await_use({A: 75, B: 25, "all": 100})
    for _ in range(8):
        assert rig.draw(4) == near(a=3, b=1)


@pytest.mark.parametrize("reaped", [False, True], ids=["zombie", "gone"])
def test_the_samples_of_a_process_that_has_ended_go_to_no_other_target(rig, cgroup, reaped):
    cgroup.start_burn(1, rest_ms=100)
    rig.gpu.use({rig.a.pid: 60, rig.b.pid: 20})
    rig.start(frequency=20, rest_of_machine=True).wait_targets("/")
    rig.await_use({A: 60, B: 20, "all": 80})
    rig.a.kill()
    if reaped:
        rig.a.wait()
        cgroup.child(A).remove()
    rig.await_use({B: 20, "all": 80})
    assert rig.draw(8) == near(b=2, unattributed=6)
    assert not totals(rig.sensor.stop(), "accel_busy_ns")["/"]


def test_a_sample_from_before_a_process_began_is_not_its_own(rig, cgroup):
    before_us = int(time.time() * 1e6) - 100_000
    heir = rig.users.start(cgroup.child(B))
    rig.start()
    rig.gpu.set(stamp_us=before_us)
    rig.gpu.use({heir.pid: 50})
    rig.sensor.wait_for(lambda: rig.sensor.totals("accel_busy_ns")["all"], "the sample")
    assert not totals(rig.sensor.stop(), "accel_busy_ns")[B]


def test_a_process_that_moves_takes_its_use_to_the_innermost_target(rig, cgroup):
    unit = cgroup.make("system.slice/ci.service")
    nested = cgroup.make("system.slice/ci.service/docker/" + "c" * 64)
    worker = rig.users.start(unit)
    rig.gpu.use({worker.pid: 10, rig.users.start(nested).pid: 30})
    rig.start()
    rig.await_use({unit.target: 10, nested.target: 30, "all": 40})
    (cgroup.child(B).path / "cgroup.procs").write_text(str(worker.pid))
    rig.await_use({B: 10, nested.target: 30, "all": 40})


def test_processes_are_found_from_inside_a_cgroup_namespace(rig, cgroup):
    own = cgroup.make("docker/" + "c" * 64)
    near_by = rig.users.start(own)
    rig.gpu.use({rig.a.pid: 30, near_by.pid: 10, rig.users.start(None).pid: 10})
    rig.start(prefix=["sh", "-ec", f'echo $$ > {own}/cgroup.procs; exec unshare --cgroup "$@"', "sh"])
    rig.await_use({A: 30, own.target: 10, "all": 50})


@pytest.mark.parametrize("files, prefix, cause, words", [
    ({"mig": 1}, [], "mig", "MIG mode"),
    ({"use_error": gpus.NOT_SUPPORTED}, [], "unsupported", "Not Supported"),
    ({"use_error": gpus.NO_PERMISSION}, [], "permission", "/dev/nvidiactl"),
    ({}, ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"], "processes_hidden", "hostPID"),
], ids=["mig", "old", "denied", "pid-namespace"])
def test_where_the_use_is_not_known_the_joules_stay_unattributed_and_it_says_why(rig, tmp_path, files, prefix, cause,
                                                                                 words):
    rig.gpu.set(**files)
    rig.gpu.use({rig.a.pid: 50, 1: 10})
    said = f"the energy of GPU 0 stays unattributed: .*{words}"
    assert re.search(f"warning .*{said}", rig.run("check", prefix=prefix).stdout)
    with repeating(lambda: rig.gpu.draw(1000)):
        log = rig.run("--duration", "400ms", prefix=prefix, keys={"output": {"type": "csv", "directory": "out"}}).stderr
    assert len(re.findall(said, log)) == 1
    reports = read_csv(tmp_path / "out")
    assert set(accel_totals(reports)) == {"unattributed"}
    assert not any(0 in report.groups.get("energy_accel", {}) for report in reports)
    assert [(record["known"], record["cause"]) for record in read_records(tmp_path / "out/runs.jsonl")
            if record["type"] == "gpu_use" and record["device"] == 0] == [(False, cause)]


@pytest.mark.sanitize
def test_a_device_that_falls_off_the_bus_is_recorded_and_the_other_goes_on(rig):
    for gpu in rig.nvml.gpus:
        gpu.use({rig.a.pid: 50})
    sensor = rig.start()
    rig.gpu.set(error=gpus.GPU_IS_LOST)
    assert rig.await_fault(0, "fallen off the bus")["cause"] == "unreadable"
    sensor.wait_log("GPU 0 stays unattributed")
    assert rig.draw(3, device=1) == near(a=3)
    assert list([report for report in sensor.reports() if report.target == "all"][-1].groups["energy_accel_total"]) \
        == [1]
    rig.gpu.set(error=None)
    sensor.wait_log("GPU 0 is now divided")
    rig.await_use({A: 50, "all": 50})
    assert rig.draw(4) == near(a=4)
    sensor.stop()
    assert [record["known"] for record in rig.records("gpu_use")] == [False, True]


@pytest.mark.sanitize
def test_after_a_reload_of_the_driver_each_gpu_keeps_its_number_and_counts_from_its_new_value(rig):
    rig.gpu.use({rig.a.pid: 50})
    sensor = rig.start()
    rig.draw(2)
    rig.nvml.set(error=gpus.DRIVER_NOT_LOADED, load=1)
    rig.await_fault(0, "Driver Not Loaded")
    for gpu in rig.nvml.gpus:
        gpu.draw(-gpu.energy_mj)
    rig.nvml.set(error=None)
    rig.await_fault(0, "the counter was reset")
    rig.await_use({A: 50, "all": 50})
    assert rig.draw(3) == near(a=3)
    reports = sensor.stop()
    assert [sum(accel_totals(reports, device).values()) for device in (0, 1)] == [5 * J, 0]


def test_an_impossible_step_is_left_out(rig):
    rig.start()
    rig.gpu.draw(10 ** 12)
    assert rig.await_fault(0, "not possible")["cause"] == "impossible"
    assert rig.draw(2) == near(unattributed=2)


@pytest.mark.sanitize
def test_a_call_that_hangs_holds_up_no_tick_no_other_gpu_and_no_stop(rig):
    for gpu in rig.nvml.gpus:
        gpu.use({rig.a.pid: 50})
    sensor = rig.start()
    rig.gpu.set(hang=1)
    sensor.wait_log("GPU 0 stays unattributed: its driver is slow")
    assert rig.draw(3, device=1) == near(a=3)
    sensor.stop()


def test_a_config_reload_keeps_the_gpus(rig):
    rig.gpu.use({rig.a.pid: 50})
    sensor = rig.start()
    sensor.write_config({**sensor.config, "frequency": 50})
    sensor.signal(signal.SIGHUP)
    sensor.wait_log("reloaded")
    rig.await_use({A: 50, "all": 50})
    assert rig.draw(3) == near(a=3)


def test_a_missing_library_or_driver_is_an_error_only_if_it_was_asked_for(rig, sensors, sysfs):
    asked = {"meters": [{"type": "nvml"}]}
    rig.nvml.set(error=gpus.DRIVER_NOT_LOADED)
    assert "load NVIDIA's driver" in rig.run(keys=asked, expect=3).stderr
    assert "NVML" not in rig.run("--duration", "100ms", keys={"energy": "auto"}).stderr
    (sysfs.root / "bus/pci/drivers/nvidia").mkdir(parents=True)
    assert "/dev/nvidiactl" in rig.run("--duration", "100ms", keys={"energy": "auto"}).stderr
    (rig.nvml.path / "libnvidia-ml.so.1").unlink()
    (rig.nvml.path / "libnvidia-ml.so.1").write_text("no library")
    assert re.search("cannot load NVML.*install NVIDIA's driver", rig.run(keys=asked, expect=3).stderr)


def test_a_gpu_that_cannot_be_measured_is_named_and_the_others_are_read(rig):
    rig.gpu.set(error=gpus.NO_PERMISSION)
    assert re.search("GPU 0 is not measured.*Insufficient Permissions", rig.run("check").stdout)
    rig.nvml.gpus[1].set(energy_error=gpus.NOT_SUPPORTED, power_error=gpus.NOT_SUPPORTED)
    assert "neither energy nor power" in rig.run(keys={"meters": [{"type": "nvml"}]}, expect=3).stderr
    rig.gpu.set(error=None)
    assert "lists 2 GPUs, and this machine has 1" in rig.run(keys={"idle_watts": {"accel": [1, 2]}}, expect=3).stderr


def test_summary_and_the_metrics_show_the_joules_with_their_basis_and_attribute_keeps_or_remakes_them(rig, cli, sysfs,
                                                                                                      tmp_path):
    package = sysfs.add_zone("package-0")
    port = free_port()
    rig.gpu.use({rig.a.pid: 30, rig.b.pid: 10})
    sensor = rig.start(http={"port": port})
    with drawing({package: 40}):
        rig.await_use({A: 30, B: 10, "all": 40})
        rig.draw(40)
    text = sensor.wait_for(lambda: re.search(r'idle.*accel', text := fetch(port, "/metrics")[1]) and text, "metrics")
    assert 'sensor_attribution_info{domain="accel",method="proportional"} 1' in text and "accel_busy" not in text
    sensor.wait_for(lambda: re.search(r'^sensor_energy_joules_total\{.*aaaa.*"accel".* (30|29\.9999)',
                                      fetch(port, "/metrics")[1], re.M), "the metric")
    reports = sensor.stop()
    out = sensor.directory / "out"
    [(joules, method)] = pick(summary_rows(cli, out), "accel_joules", "accel_attribution", target=A)
    assert (float(joules), method) == (pytest.approx(30), "proportional")

    cli("attribute", out, "kept")
    assert re.search(" (learned|mixed), accel proportional ", cli("summary", "kept").stdout)
    assert accel_totals(read_csv(tmp_path / "kept")) == accel_totals(reports)
    cli("attribute", "kept", "remade", config={"idle_watts": {"accel": [10, 0]}})
    parts = accel_totals(read_csv(tmp_path / "remade"))
    assert sum(parts.values()) == 40 * J and parts["idle"] > 0 and parts[A] == pytest.approx(3 * parts[B], abs=100)
    assert read_records(tmp_path / "remade/runs.jsonl")[0]["energy_accel"]["idle_uw_by_device"] == [10 * J, 0]


@pytest.mark.parametrize("component, lines", [
    ("gpu-nvidia", ["hostPID: true", "runtimeClassName: nvidia", "name: NVIDIA_DRIVER_CAPABILITIES"]),
    ("gpu-drm", ["hostPID: true", "- SYS_PTRACE", "- DAC_READ_SEARCH"])])
def test_the_components_for_gpus_apply_to_the_daemonset(tmp_path, component, lines):
    rendered = subprocess.check_output([conda_program("kubernetes-client", "kubectl"), "kustomize",
                                        with_component(component, tmp_path)], text=True)
    assert [line for line in lines if line not in rendered] == []


def test_top_and_a_commands_totals_show_the_joules_with_their_basis(rig, tmp_path):
    line = r"\naccel: proportional, .*baseline"
    rig.gpu.use({rig.a.pid: 30})
    with repeating(lambda: rig.gpu.draw(1000)):
        assert re.search(line, rig.run("top", "--duration", "500ms").stdout)
        job = f"echo $$ 90 0 0 > new; mv new {rig.gpu.path}/processes; " \
              "until grep -qs 'sensor-.*accel_busy_ns' reports.jsonl; do sleep 0.1; done; sleep 0.3"
        (tmp_path / "reports.jsonl").unlink(missing_ok=True)
        assert re.search(line, rig.run("--", "sh", "-c", job).stderr)
        (tmp_path / "reports.jsonl").unlink()
        rig.run("--totals", "totals.json", "--", "sh", "-c", job)
    result = json.loads((tmp_path / "totals.json").read_text())
    assert result["attribution"]["accel"]["method"] == "proportional"
    assert 0 < result["command"]["joules"]["accel"] <= result["machine"]["joules"]["accel"]


def test_a_command_whose_use_is_not_known_has_no_figure_and_not_0(rig, tmp_path):
    for gpu in rig.nvml.gpus:
        gpu.set(mig=1)
    with repeating(lambda: rig.gpu.draw(1000)):
        rig.run("--totals", "totals.json", "--", "sleep", "0.2")
    result = json.loads((tmp_path / "totals.json").read_text())
    assert "joules" not in result["command"] and result["machine"]["joules"]["accel_unattributed"] > 0


def test_a_library_needs_no_function_but_those_that_find_a_gpu_and_read_it(rig):
    rig.nvml.remove_functions("Shutdown", "ErrorString", "DeviceGetName", "DeviceGetUUID", "DeviceGetPciInfo_v3",
                              "DeviceGetPowerUsage", "DeviceGetMigMode")
    rig.gpu.use({rig.a.pid: 50})
    sensor = rig.start()
    rig.await_use({A: 50, "all": 50})
    assert (rig.draw(3), rig.draw(2, device=1)) == (near(a=3), near(unattributed=2))
    sensor.stop()
    rig.nvml.remove_functions("DeviceGetProcessUtilization")
    assert "GPU 0 stays unattributed: NVML does not report the use" in rig.run("check").stdout
    rig.nvml.remove_functions("Init_v2")
    assert "lacks nvmlInit_v2" in rig.run(keys={"meters": ["nvml"]}, expect=3).stderr


def test_gpus_that_are_functions_of_one_pci_device_are_each_measured(rig):
    rig.nvml.set(one_slot=1)
    meters = json.loads(rig.run("check", "--json").stdout)["counters"]["meters"]
    assert [meter["address"] for meter in meters] == ["0000:3b:00.0", "0000:3b:00.1"]


@pytest.mark.sanitize
def test_a_call_that_hangs_at_the_start_costs_only_what_it_was_for(rig, sensors, tmp_path):
    stuck = Nvml(tmp_path / "stuck")
    stuck.set(hang=1)
    asked = sensors.start(**rig.keys, meters=["nvml"], env=stuck.env, wait=False)
    automatic = sensors.start(**{**rig.keys, "energy": "auto"}, env=stuck.env, wait=False)
    rig.gpu.set(hang=1)
    sensor = rig.start()
    assert "GPU 0 is not measured: NVML gave no answer" in sensor.log()
    automatic.wait_ticks(1)
    asked.wait(expect=3)
    assert "NVML gave no answer" in asked.log() and "NVML gave no answer" in automatic.log()
    for hung in (rig.gpu, stuck):
        hung.set(hang=None)
    rig.nvml.gpus[1].draw(2000)
    sensor.wait_for(lambda: accel_totals(sensor.reports()) == {"unattributed": 2 * J}, "the other GPU's joules")


@pytest.mark.parametrize("unknown", [0, 1, 2])
def test_whatever_shows_a_workloads_joules_says_when_they_lack_a_gpu(rig, cli, tmp_path, unknown):
    for number, gpu in enumerate(rig.nvml.gpus):
        gpu.set(mig=int(number < unknown))
        gpu.use({rig.a.pid: 50})
    port = free_port()
    with repeating(lambda: [gpu.draw(1000) for gpu in rig.nvml.gpus]):
        sensor = rig.start(http={"port": port})
        sensor.wait_ticks(2)
        metrics = fetch(port, "/metrics")[1]
        reports = sensor.stop()
        top = rig.run("top", "--duration", "200ms").stdout
    out = sensor.directory / "out"
    rows = summary_rows(cli, out)
    [(joules, coverage, notes)] = pick(rows, "accel_joules", "accel_coverage_percent", "notes", target=A)
    cli("report", out, "-o", "page.html")
    page = (tmp_path / "page.html").read_text()
    assert ["use was not known" in text for text in (notes or "", page, top)] == [unknown > 0] * 3
    assert ("MIG mode" in page) == (unknown > 0) == (coverage == 0)
    assert not unknown or pick(rows, "complete", target=A) == [(False,)]
    assert "use was not known" not in str(pick(rows, "notes", scope="machine"))
    assert [joules is None, not re.search(r"^sensor_energy_joules_total.*accel", metrics, re.M),
            not re.search(r"^a{12} .*\d$", top, re.M)] == [unknown == 2] * 3
    cli("attribute", out, "kept")
    assert accel_totals(read_csv(tmp_path / "kept"), 1) == accel_totals(reports, 1)


def test_compare_has_no_estimate_for_a_use_that_is_not_known(rig, tmp_path):
    for gpu in rig.nvml.gpus:
        gpu.set(mig=1)
    with repeating(lambda: rig.gpu.draw(1000)):
        text = rig.run("compare", "--runs", "2", "--warmup", "0", "--json", "result.json", "sleep 0.1",
                       keys={"output": {"type": "null"}}).stdout
    result = json.loads((tmp_path / "result.json").read_text())
    assert ["accel_uj" in run["metrics"] for run in result["commands"][0]["runs"]] == [False, False]
    assert result["attribution"]["accel"]["unknown_use_ns"] > 0
    assert "since a GPU's use was not known" in text and "estimated accel" not in text and "model" not in text


def test_a_mark_takes_none_of_the_gpus_joules_by_its_cpu_time(rig, tmp_path):
    job = f"echo $$ 90 0 0 > new; mv new {rig.gpu.path}/processes; " \
          "until grep -qs 'sensor-.*accel_busy_ns' reports.jsonl; do sleep 0.1; done; " \
          'for i in 1 2 3; do "$0" mark work; sleep 0.1; done'
    with repeating(lambda: rig.gpu.draw(1000)):
        rig.run("--totals", "totals.json", "--", "sh", "-c", job, sensor_binary())
    result = json.loads((tmp_path / "totals.json").read_text())
    before, [work], marks = result["before_phases"], result["phases"], result["marks"]
    assert marks["cpu_time_ns"] > 0 and marks["joules"]["accel"] == 0 and work["joules"]["accel"] > 0
    assert before["joules"]["accel"] + work["joules"]["accel"] == pytest.approx(result["command"]["joules"]["accel"])
