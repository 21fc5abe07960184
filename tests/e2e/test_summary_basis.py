"""A summary says what its joules rest on, and what they cover."""

import csv
import io
import shutil

import pytest

from support.power import drawing
from support.recordings import T0, Recording, pick, summary_rows

BASIS = ("pkg_attribution", "pkg_baseline_watts", "pkg_error_percent")
COVERAGE = ("pkg_coverage_percent", "complete", "notes")


@pytest.fixture
def node(tmp_path):
    return lambda sensor="n": Recording(tmp_path / "out" / sensor, sensor)


def energy(basis="cycles", idle_uw=10 ** 7, **more):
    return {"domains": {"pkg": {"basis": basis, "idle_uw_by_socket": [idle_uw]}}, **more}


def test_estimates_show_method_baseline_and_error_in_every_format(cli, node):
    node().ticks((1, 2), predicted=44).ticks((3, 4), idle=20, predicted=38)
    rows = summary_rows(cli, "out")
    assert pick(rows, *BASIS) == [("learned", 15, 7.5)] * 4 + [(None, None, None)]
    assert set(pick(rows, "window_seconds", "coverage_percent", *COVERAGE)) == {(4, 100, 100, True, None)}
    first = next(csv.DictReader(io.StringIO(cli("summary", "out", "--csv").stdout)))
    assert list(first) == list(rows[0]) and list(first)[4:7] == ["seconds", "pkg_joules", "pkg_watts"]
    assert [first[name] for name in (*BASIS, "complete")] == ["learned", "15.000000", "7.500000", "true"]
    titles, row, *_ = (" ".join(line.split()) for line in cli("summary", "out").stdout.splitlines())
    assert titles.endswith("attribution pkg baseline pkg error") and row.endswith("learned 15.0 W 7.5 %")
    assert pick(summary_rows(cli, "out", "--every", "2s"), *BASIS, target="/a") \
        == [("learned", 10, 10), ("learned", 20, 5)]


def test_each_socket_and_domain_has_its_own_method(cli, node):
    recording = node()
    for second in (1, 2):
        for socket in (0, 1):
            recording.row("energy_total", second, "all", socket, pkg_uj=100, pkg_idle_uj=10, pkg_unattributed_uj=90,
                          dram_uj=8, dram_idle_uj=1, dram_unattributed_uj=7)
        recording.row("energy_model", second, "all", 1, pkg_predicted_uj=90, dram_predicted_uj=0)
    assert pick(summary_rows(cli, "out"), "pkg_attribution", "pkg_error_percent", "dram_attribution",
                "dram_error_percent", scope="idle") == [("mixed", 10, "proportional", None)]


@pytest.mark.parametrize("second_run, ticks, note", [
    (energy(), {}, None),
    (energy(), {"predicted": 40}, "pkg mixes learned and proportional attribution"),
    (energy(idle_uw=2 * 10 ** 7), {"idle": 20}, "pkg mixes different idle powers"),
    (None, {"idle": 0}, "pkg mixes different idle powers"),
    (energy("cpu_time"), {}, "pkg mixes shares of different events"),
])
def test_runs_of_different_methods_are_not_pooled_in_silence(cli, node, second_run, ticks, note):
    recording = node().record("start", 0, period_ms=1000, energy=energy()).ticks((1, 2))
    recording.record("start", 2.001, period_ms=1000, energy=second_run).ticks((3, 4), **ticks)
    rows = summary_rows(cli, "out")
    assert pick(rows, "pkg_attribution", "notes", target="/a") == [("mixed" if note else "proportional", note)]
    assert pick(rows, "notes", scope="machine") == [(None,)]
    assert cli("summary", "out").stdout.endswith(f"\n[1] {note}\n") == bool(note)
    assert pick(summary_rows(cli, "out", "--to", "+2s"), "pkg_attribution", target="/a") == [("proportional",)]


def test_a_model_that_was_fitted_to_the_recording_says_so(cli, node):
    recording = node().record("start", 0, period_ms=1000, energy=energy(fitted_to_recording=True))
    recording.record("model", 0, meters=[{"socket": 0, "domain": "pkg", "error_percent": 8}])
    recording.ticks((1, 2), predicted=41)
    [(error, fit_error, notes)] = pick(summary_rows(cli, "out"), "pkg_error_percent", "pkg_fit_error_percent", "notes",
                                       target="/a")
    assert (error, fit_error) == (2.5, 8) and "fitted to these very ticks" in notes and "8.0 %" in notes


@pytest.mark.parametrize("seconds, window, percent", [
    (range(1, 9), ["--from", T0 - 8000], 50),
    (range(1, 9), ["--to", T0 + 10_000], 80),
    (range(1, 9), ["--from", T0 + 1700, "--to", T0 + 6900], 100),
    ((1, 2, 3, 4, 7, 8), [], 75),
    ((1, 2, 3, 4, 7, 8), ["--from", T0 + 2000, "--to", T0 + 6000], 50),
    ((1, 2, 3, 4, 7, 8), ["--from", T0 + 4000], 50),
])
def test_a_total_says_how_much_of_its_window_it_covers(cli, node, seconds, window, percent):
    node().ticks(seconds)
    assert set(pick(summary_rows(cli, "out", *window), "coverage_percent", "pkg_coverage_percent", "complete")) \
        == {(percent, percent, percent == 100)}
    assert (f"{percent}.0 %   [1]" in cli("summary", "out", *window).stdout) == (percent < 100)


def test_steps_say_what_they_cover(cli, node):
    node().ticks((3, 4, 5, 6, 7, 8, 9, 12, 13)).ticks([13.5]).record("stop", 13.5, interval_ns=5 * 10 ** 8)
    assert pick(summary_rows(cli, "out", "--every", "4s"), "coverage_percent", target="/a") \
        == [(50,), (100,), (50,), (37.5,)]
    assert pick(summary_rows(cli, "out", "--every", "4s", "--from", "+0s", "--to", T0 + 6000), "window_seconds",
                "complete", target="/a") == [(2, True), (2, True)]


def test_a_node_that_lacks_time_shows_in_the_rows_that_it_could_have_added_to(cli, node):
    node("m").ticks(range(1, 9))
    node("n").ticks(range(5, 9))
    lacking = (75, False, "readings are missing for 4.00 s on n")
    assert set(pick(summary_rows(cli, "out", "--by", "namespace"), *COVERAGE)) == {lacking}
    assert pick(summary_rows(cli, "out"), "node", "coverage_percent", target="/a") == [("m", 100), ("n", 50)]
    assert pick(summary_rows(cli, "out", "--by", "kind", "--every", "4s"), "coverage_percent", "pkg_baseline_watts",
                scope="workload") == [(50, 10), (100, 20)]
    assert set(pick(summary_rows(cli, "out", "--by", "kind", "--to", "+4s"), "coverage_percent")) == {(50,)}
    assert "n has no readings in the window" in cli("summary", "out", "--to", "+4s").stderr


@pytest.mark.parametrize("targets", [["/a"], ["/a", "all"]])
def test_a_node_without_rapl_is_not_one_that_drew_nothing(cli, node, targets):
    node("m").ticks((1, 2))
    virtual = node("vm")
    for second in (1, 2):
        for target in targets:
            virtual.row("core", second, target, cycles=5)
    rows = summary_rows(cli, "out", "--by", "kind")
    assert set(pick(rows, "coverage_percent", "pkg_coverage_percent", "complete")) == {(100, 50, False)}
    assert pick(rows, "pkg_joules", "notes", scope="machine") == [(80, "pkg was not measured for 2.00 s on vm")]
    assert pick(summary_rows(cli, "out"), "node", "pkg_joules", "pkg_coverage_percent", "complete", target="/a") \
        == [("m", 12, 100, True), ("vm", None, 0, False)]


def test_a_meter_at_fault_shows_beside_its_joules(cli, node):
    recording = node().ticks((1, 2, 3))
    recording.record("meter_fault", 4, domain="pkg", socket=0, ongoing=True, cause="unreadable", covered_ns=0)
    recording.row("energy", 4, "/a", pkg_uj=0)
    recording.row("energy_total", 4, "all", pkg_uj=0, pkg_idle_uj=0, pkg_unattributed_uj=0)
    assert pick(summary_rows(cli, "out"), "pkg_coverage_percent", "complete", *BASIS, target="/a") \
        == [(75, False, "proportional", 10, None)]
    assert pick(summary_rows(cli, "out", "--from", "+3s"), "pkg_joules", "pkg_coverage_percent") == [(None, 0)] * 4


def test_a_meter_that_is_found_frozen_later_gives_no_zero_joules(cli, node):
    recording = node().ticks((1, 2, 3))
    for second in range(4, 9):
        recording.row("energy_total", second, "all", pkg_uj=0, pkg_idle_uj=0, pkg_unattributed_uj=0)
    recording.record("meter_fault", 8, domain="pkg", socket=0, ongoing=True, cause="frozen", **{"from": T0 + 3000})
    columns = ("pkg_joules", "pkg_coverage_percent")
    assert pick(summary_rows(cli, "out", "--every", "2s"), *columns, scope="machine") \
        == [(80, 100), (40, 50), (None, 0), (None, 0)]
    assert pick(summary_rows(cli, "out", "--to", "+6s"), *columns, scope="machine") == [(120, 50)]
    assert pick(summary_rows(cli, "out"), *columns, scope="machine") == [(120, 37.5)]


@pytest.mark.sanitize
def test_a_real_recording_is_complete_until_its_early_parts_are_deleted(sensors, cgroup, sysfs, cli, tmp_path):
    cgroup.make("a.service")
    with drawing({sysfs.add_zone("package-0"): 40}):
        sensor = sensors.start(frequency=50, energy=True, sysfs_root=sysfs, idle_watts={"pkg": 10},
                               extra_outputs=[{"type": "csv", "directory": tmp_path / "out", "rotate": {"size": "8k"}}])
        sensor.wait_ticks(20)
        sensor.wait_for(lambda: len(list(tmp_path.glob("out/part-*"))) > 2, "three parts")
        sensor.stop()
    assert set(pick(summary_rows(cli, "out"), "pkg_coverage_percent", "complete")) == {(100, True)}
    for part in sorted(tmp_path.glob("out/part-*"))[:-1]:
        shutil.rmtree(part)
    [(percent, notes)] = pick(summary_rows(cli, "out"), "coverage_percent", "notes", scope="machine")
    assert percent < 90 and notes.startswith("readings are missing")
    assert "there are no readings from" in cli("summary", "out", "--every", "100ms").stderr
