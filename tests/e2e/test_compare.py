"""`sensor compare`. RAPL is simulated."""

import csv
import html
import importlib.util
import json
import math
import random
import re
import shutil
import signal
import subprocess

import pytest

from support import read_jsonl, require, sensor_binary, tool, wait_until
from support.pages import Page
from support.power import drawing, drawing_by_load
from support.recordings import summary_rows
from support.terminal import Terminal
from support.users import as_nobody, home_of_nobody

QUICK = ["--warmup", "0", "--rest", "0"]


@pytest.fixture
def compare(sensors, tmp_path):
    """Returns the JSON, with what was printed as `text` and `log`."""
    def run(*arguments, expect=0, **keys):
        config = sensors.config(**{"system": None, "outputs": None, **keys})
        done = sensors.run("compare", *QUICK, "--json", "result.json", *arguments, config=config, expect=expect)
        return {**json.loads((tmp_path / "result.json").read_text()), "text": done.stdout, "log": done.stderr}

    return run


def burn(milliseconds):
    return f"{tool('burn')} -m {milliseconds}"


def values(command, metric):
    return [run["metrics"][metric] for run in command["runs"]]


def growth(first, second, metric):
    """By the medians, since a hypervisor now and then adds to the CPU time of one run."""
    return second["summary"][metric]["median"] / first["summary"][metric]["median"]


def warnings(result):
    return {warning["kind"] for warning in result["warnings"]}


def baseline(samples):
    return {"format": 1, "commands": [
        {"command": command, "runs": [{"exit_status": 0, "metrics": {"cpu_time_ns": value}} for value in sample]}
        for command, sample in samples.items()]}


def test_means_intervals_and_p_agree_with_scipy(compare, tmp_path):
    require(importlib.util.find_spec("scipy"), "SciPy is not installed")
    import numpy
    from scipy import stats

    usual = compare("--runs", 3, ": 0")["commands"][0]["summary"]["cpu_time_ns"]["mean"]
    seeded = random.Random(16)
    earlier = {f": {n}": [usual * seeded.lognormvariate(0, sigma) for _ in range(count)]
               for n, (count, sigma) in enumerate((count, sigma) for count in (2, 3, 30, 400) for sigma in (0.01, 1))}
    (tmp_path / "earlier.json").write_text(json.dumps(baseline(earlier)))
    commands = compare("--runs", 6, "--baseline", "earlier.json", *earlier)["commands"]

    def check_versus(found, own, other):
        def degrees(a, b):
            return (a + b) ** 2 / (a ** 2 / (len(own) - 1) + b ** 2 / (len(other) - 1))

        (a, of_a), (b, of_b) = ((numpy.mean(sample), stats.sem(sample) ** 2) for sample in (own, other))
        assert found["p"] == pytest.approx(stats.ttest_ind(own, other, equal_var=False).pvalue, rel=1e-6)
        assert found["ratio"] == pytest.approx(a / b)
        t = stats.t.ppf(0.975, degrees(of_a, of_b))
        if b * b > t * t * of_b:
            ends = sorted(numpy.roots([b * b - t * t * of_b, -2 * a * b, a * a - t * t * of_a]).clip(0))
        else:
            parts = of_a / a ** 2, of_b / b ** 2
            ends = numpy.exp(stats.t.interval(0.95, degrees(*parts), math.log(a / b), math.sqrt(sum(parts))))
        assert found["ci95"] == pytest.approx(ends, rel=1e-3, abs=1e-5)

    assert "versus_first" not in commands[0]
    for command in commands:
        check_versus(command["versus_baseline"]["cpu_time_ns"], values(command, "cpu_time_ns"),
                     earlier[command["command"]])
        for metric in ("elapsed_ns", "cpu_time_ns"):
            own, summary = values(command, metric), command["summary"][metric]
            assert [summary[key] for key in ("n", "mean", "stddev", "median", "min", "max")] == pytest.approx(
                [6, numpy.mean(own), numpy.std(own, ddof=1), numpy.median(own), min(own), max(own)])
            assert summary["ci95"] == pytest.approx(stats.t.interval(0.95, 5, numpy.mean(own), stats.sem(own)),
                                                    abs=1e-6 * max(own))
            if command is not commands[0]:
                check_versus(command["versus_first"][metric], own, values(commands[0], metric))


@pytest.mark.backends
def test_more_work_loses_and_fails_the_gate(compare):
    result = compare("--runs", 8, "--fail-above", "cpu_time_ns=20%", "true", burn(100), expect=4)
    assert (result["verdict"]["metric"], result["verdict"]["least"]) == ("cpu_time_ns", 0)
    assert result["verdict"]["text"] in result["text"] and "Gate failed" in result["text"]
    assert [gate["failed"] for gate in result["gates"]] == [True]


@pytest.mark.alone
def test_twice_the_work_is_twice_the_joules_on_one_learnt_basis(compare, sysfs, tmp_path):
    with drawing_by_load(sysfs.add_zone("package-0")):
        result = compare("--runs", 5, "--rest", "150ms", "--csv", "runs.csv", burn(150), burn(300), sysfs_root=sysfs)
    assert growth(*result["commands"], "cpu_time_ns") == pytest.approx(2, rel=0.15)
    assert growth(*result["commands"], "pkg_uj") == pytest.approx(2, rel=0.25)
    assert growth(*result["commands"], "machine_pkg_uj") == pytest.approx(2, rel=0.35)
    basis = result["attribution"]["pkg"]
    assert (basis["method"], basis["origin"]) == ("learned", "comparison")
    assert basis["baseline_watts"] == pytest.approx(20, rel=0.2) or "other_load" in warnings(result)
    assert re.search(r"^pkg: learned, baseline .* W, model error .* %$", result["text"], re.M)
    rows = list(csv.DictReader((tmp_path / "runs.csv").open()))
    assert [int(row["pkg_uj"]) for row in rows] == [uj for each in result["commands"] for uj in values(each, "pkg_uj")]
    assert {(row["pkg_attribution"], float(row["pkg_baseline_watts"]), float(row["pkg_error_percent"]))
            for row in rows} == {("learned", basis["baseline_watts"], basis["error_percent"])}


def test_an_ordinary_user_sees_twice_the_cpu_time():
    with home_of_nobody() as home:
        for program in (sensor_binary(), tool("burn")):
            shutil.copy(program, home)
        done = subprocess.run([*as_nobody(), "./sensor", "compare", *QUICK, "--runs", "5", "--json", "-",
                               "--parameter", "ms=50,100", "./burn -m {ms}"],
                              cwd=home, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        assert sorted(path.name for path in home.iterdir()) == ["burn", "sensor"]
    first, second = json.loads(done.stdout)["commands"]
    assert growth(first, second, "cpu_time_ns") == pytest.approx(2, rel=0.15)
    assert first["summary"]["cpu_time_ns"]["median"] == pytest.approx(55e6, rel=0.2)
    assert "In CPU time, " in done.stderr


@pytest.mark.sanitize
def test_a_given_basis_serves_and_a_baseline_lends_its_model(compare, sysfs, tmp_path):
    sysfs.write("devices/system/cpu/cpu0/cpufreq/scaling_governor", "powersave\n")
    (tmp_path / "model.json").write_text(json.dumps({"format": 1, "meters": [
        {"socket": 0, "domain": "pkg", "inputs": ["cpu_time"], "idle_watts": 7, "joules_per_cpu_second": 15}]}))

    def basis(*flags):
        result = compare("--runs", 2, *flags, f"{sensor_binary()} mark work; {burn(30)}", sysfs_root=sysfs)
        assert "governor" in warnings(result)
        return result, [result["attribution"]["pkg"][key] for key in ("method", "origin", "baseline_watts")]

    with drawing({sysfs.add_zone("package-0"): 200}):
        assert basis("--model", "model.json")[1] == ["learned", "file", pytest.approx(7, abs=4)]
        assert basis("--attribution", "proportional", "--idle-watts", 9)[1] == [
            "proportional", "config", pytest.approx(9, abs=5)]
        assert "--idle-watts" not in basis("--idle-watts", 9)[0]["text"]
        first = basis()[0]
        second, (_, origin, _) = basis("--baseline", "result.json")
        assert (origin, second["model"]) == ("baseline", first["model"]) and "baseline" not in warnings(second)
        assert "baseline" in warnings(basis("--baseline", "result.json", "--model", "model.json")[0])


def test_a_run_in_which_the_meter_fails_has_no_joules(compare, sysfs):
    zone = sysfs.add_zone("package-0")
    result = compare("--runs", 2, f"echo broken > {zone.path}/energy_uj", sysfs_root=sysfs)
    assert [set(run["metrics"]) for run in result["commands"][0]["runs"]] == 2 * [{"elapsed_ns", "cpu_time_ns"}]
    assert "meter_fault" in warnings(result) and result["verdict"]["metric"] == "cpu_time_ns"


@pytest.mark.sanitize
def test_the_order_is_shuffled_by_the_seed_and_each_run_is_prepared(compare, tmp_path):
    def order(seed):
        (tmp_path / "log").write_text("")
        result = compare("--runs", 4, "--warmup", 1, "--seed", seed, "--parameter", "x=a, b,c", "--prepare",
                         "printf {x} >> log", "printf {x} | tr a-c A-C >> log; echo noise")
        runs = sorted((run["order"], each["parameters"]["x"]) for each in result["commands"] for run in each["runs"])
        letters = "".join(letter for _, letter in runs)
        assert [number for number, _ in runs] == list(range(1, 13))
        assert (tmp_path / "log").read_text() == "".join(letter + letter.upper() for letter in "abc" + letters)
        assert all(set(letters[start:start + 3]) == set("abc") for start in range(0, 12, 3))
        assert "noise" not in result["text"].splitlines()
        return letters

    assert order(1) == order(1) != order(2)


def test_a_preparation_is_not_measured_and_a_named_output_records(compare, tmp_path):
    result = compare("--runs", 2, "--parameter", "ms=50,60", "--prepare", burn("{ms}"), "--html", "page.html", "true",
                     container={"core": {"events": ["cpu-clock", "page-faults"]}},
                     outputs=[{"type": "jsonl", "path": "reports.jsonl"}])
    assert [command["label"] for command in result["commands"]] == ["true (ms=50)", "true (ms=60)"]
    assert "true (ms=60)" in Page(tmp_path / "page.html").table("command")
    for command in result["commands"]:
        assert min(values(command, "cpu_time_ns")) < 25e6 and min(values(command, "page-faults")) > 10
    assert sum(report.total("cpu-clock") for report in read_jsonl(tmp_path / "reports.jsonl")) > 200e6


@pytest.mark.sanitize
def test_a_recording_has_the_comparison_as_one_workload_which_failed_if_a_run_did(compare, cli, tmp_path):
    compare("--runs", 3, "echo >> log; sleep 0.03; test $(wc -l < log) != 2", expect=1, frequency=10,
            outputs=[{"type": "csv", "directory": "out"}])
    [row] = summary_rows(cli, "out", "--scope", "workload")
    assert (row["name"], str(row["exit_status"])) == ("sensor compare", "1")
    cli("report", "out", "-o", "page.html")
    assert "ran 3 commands, of which 1 failed" in Page(tmp_path / "page.html").text


def test_cgroup_files_have_their_units_and_levels_are_left_out(compare, cgroup):
    require((cgroup.path / "cpu.pressure").exists(), "needs cgroup v2 with pressure")
    usage, pressure = "cpu.stat:usage_usec", "cpu.pressure:some"
    result = compare("--runs", 3, burn(30), container={
        "core": {"events": ["cpu-clock"]}, "stats": {"events": [usage, pressure]}, "use": {"events": ["pids.current"]}})
    assert (result["metrics"][usage]["unit"], result["metrics"][usage]["scale"]) == ("s", 1e-6)
    assert re.search(rf"{usage} +[\d.]+ ms", result["text"])
    assert "pids.current" not in result["metrics"] and "levels" in warnings(result)
    [command] = result["commands"]
    assert 25e3 < min(values(command, usage)) < 55e3
    assert sum(values(command, pressure)) * 1000 < sum(values(command, "elapsed_ns")) + 30e6


def test_what_a_run_leaves_behind_is_in_no_cgroup_of_the_next(compare, tmp_path):
    """With cgroup v1, the command has another cgroup for its pids.current."""
    compare("--runs", 2, "if test -e left; then cat /proc/$(cat left)/cgroup > places; kill $(cat left); "
            "else sleep 60 & echo $! > left; fi",
            container={"core": {"events": ["cpu-clock"]}, "use": {"events": ["pids.current"]}})
    assert "sensor-run-" not in (tmp_path / "places").read_text()


def test_phases_are_compared_and_stay_text(compare, tmp_path):
    mark = f"{sensor_binary()} mark"
    script = f"X=1; {mark} '=load'; {burn(20)}; {mark} work; {burn('{ms}')}; {mark} '=load'; {burn(20)}"
    result = compare("--runs", 3, "--parameter", "ms=40,80", "--csv", "runs.csv", script)
    load, work = result["commands"][1]["phases"]
    assert (load["name"], work["name"]) == ("=load", "work")
    assert load["summary"]["cpu_time_ns"]["median"] == pytest.approx(45e6, rel=0.25)
    earlier = result["commands"][0]["phases"][1]
    assert growth(earlier, work, "cpu_time_ns") == pytest.approx(2, rel=0.2)
    assert work["versus_first"]["cpu_time_ns"]["ratio"] == pytest.approx(
        work["summary"]["cpu_time_ns"]["mean"] / earlier["summary"]["cpu_time_ns"]["mean"])
    assert "phase work" in result["text"]
    rows = list(csv.DictReader((tmp_path / "runs.csv").open()))
    assert [row["parameter_ms"] for row in rows] == 3 * ["40"] + 3 * ["80"]
    assert all(0 < int(row["phase_work_cpu_time_ns"]) + int(row["phase_=load_cpu_time_ns"]) <= int(row["cpu_time_ns"])
               for row in rows)


def test_a_command_stays_text_in_a_terminal_and_a_spreadsheet(compare, tmp_path):
    result = compare("--runs", 1, "--csv", "runs.csv", "=x 2>&-; : '\x1b[2J,\"'")
    assert "\x1b" not in result["text"] and "no verdict" in result["text"]
    assert next(csv.DictReader((tmp_path / "runs.csv").open()))["command"] == "'=x 2>&-; : '\\x1b[2J,\"'"


def test_a_failed_run_is_listed_but_not_pooled(compare):
    result = compare("--runs", 4, 'echo >> count; [ $(wc -l < count) != 2 ] || exit 7', expect=1)
    command = result["commands"][0]
    assert [run["exit_status"] for run in command["runs"]] == [0, 7, 0, 0]
    good = values(command, "elapsed_ns")
    assert command["summary"]["elapsed_ns"]["mean"] == pytest.approx((sum(good) - good[1]) / 3)
    assert result["complete"] and "failed_runs" in warnings(result)


@pytest.mark.parametrize("arguments, runs", [(["exit 3"], 1), (["--warmup", 1, "exit 3"], 0),
                                             (["--prepare", "exit 3", "true"], 0)])
def test_what_has_never_worked_stops_the_comparison(compare, arguments, runs):
    result = compare(*arguments, expect=1)
    assert "'exit 3' exited with status 3" in result["log"]
    assert (len(result["commands"][0]["runs"]), result["complete"]) == (runs, False)


@pytest.mark.sanitize
def test_ctrl_c_keeps_the_runs_so_far_and_a_terminal_gets_a_progress_bar(sensors, cgroup, tmp_path):
    script = "echo >> count; [ $(wc -l < count) != 4 ] || { touch waiting; exec sleep 600; }"
    with Terminal() as terminal, subprocess.Popen(
            ["setsid", "--ctty", sensor_binary(), "compare", "-p", cgroup, *QUICK, "--json", "result.json", script],
            cwd=tmp_path, stdin=terminal.fd, stdout=terminal.fd, stderr=terminal.fd) as process:
        try:
            wait_until((tmp_path / "waiting").exists, "the fourth run")
            terminal.type("\x03")
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()
        assert re.search(r"\[#+-+\] run 4 of 30, [\d.]+ .?s left", terminal.output())
        assert "stopped after 3 of its 30 runs" in terminal.output()
    result = json.loads((tmp_path / "result.json").read_text())
    assert [run["exit_status"] for run in result["commands"][0]["runs"]] == [0, 0, 0] and not result["complete"]
    assert not [path for path in cgroup.path.iterdir() if path.is_dir()]


def test_a_baseline_gates_by_command_however_it_was_saved(compare, tmp_path):
    def gate(samples, expect):
        text = json.dumps(baseline(samples), indent=1).replace("\n", "\r\n")
        (tmp_path / "earlier.json").write_text(text, encoding="utf-8-sig")
        return compare("--runs", 10, "--baseline", "earlier.json", "--fail-above", "CPU_time_ns=5", burn(20),
                       expect=expect)

    assert "baseline" not in warnings(gate({"other": [1, 1], burn(20): ["1e9", 1.01e9]}, 0))
    renamed = gate({"its old name": [1e6, 1.01e6]}, 4)
    assert "baseline" in warnings(renamed) and "uses more than the baseline" in renamed["text"]


def test_the_page_has_a_chart_and_the_verdict(compare, tmp_path):
    result = compare("--runs", 2, "--html", "page.html", "--figures", "charts", ": '<img src=x>'", "true")
    page = (tmp_path / "page.html").read_text()
    assert "<svg" in page and "<img" not in page and result["verdict"]["text"] in html.unescape(page)
    assert list((tmp_path / "charts").glob("*.svg"))


def test_other_load_is_warned_of(compare, cgroup):
    cgroup.make("neighbour").start_burn()
    assert "other_load" in warnings(compare("--runs", 2, "--rest", "200ms", "true"))


@pytest.mark.sanitize
@pytest.mark.parametrize("line, message", [
    ("--runs 0", "--runs: expected a number from 1"),
    ("--runs 99999 true", "at most 100000 runs"),
    ("--rest soon", "--rest: "),
    ("--parameter n=1,2", "no command has {n}"),
    ("--parameter n", "expected NAME=A,B"),
    ("--fail-above cpu_time_ns=5", "needs a --baseline, or a second command"),
    ("--fail-above cpu_time_ns=5,5 true", "expected METRIC=PERCENT"),
    ("--fail-above joules=5 true", "the metrics are elapsed_ns, cpu_time_ns"),
    ("--baseline missing.json", "missing.json"),
    ("--baseline kept.json", "expected what `sensor compare --json` writes"),
    ("--baseline two.json", "it has no command './start'"),
    ("--baseline two.json --fail-above elapsed_ns=5 true", "fewer than two values of elapsed_ns"),
    ("--html kept.json", "give each a file"),
    ("--html -", "expected a file"),
    ("--figures charts", "--figures needs --html"),
    ("-- true", "each in quotes"),
])
def test_a_slip_runs_nothing_and_leaves_the_files_alone(cli, cgroup, tmp_path, line, message):
    (tmp_path / "kept.json").write_text("{}")
    (tmp_path / "two.json").write_text(json.dumps(baseline({"a": [1, 2], "b": [1, 2]})))
    result = cli("compare", "-p", cgroup, "--json", "kept.json", "--csv", "new.csv", "./start", *line.split(), expect=2)
    assert message in result.stderr and "exited with" not in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept.json", "two.json"]
    assert (tmp_path / "kept.json").read_text() == "{}"
