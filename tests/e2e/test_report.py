"""`sensor report` draws what `sensor summary` totals, and says what it rests on and lacks."""

import random
import re
import shutil
import subprocess

import pytest
from pytest import approx

from support import ROOT, read_records, require
from support.pages import Page, TimeChart, quantity
from support.power import drawing
from support.recordings import T0, Recording, summary_rows

STEADY = {"idle (baseline)": 10, "/a": 6, "/b": 2, "unattributed": 22}


@pytest.fixture
def node(tmp_path):
    return lambda sensor="n": Recording(tmp_path / "out" / sensor, sensor)


@pytest.fixture
def report(cli, tmp_path):
    def make(*flags, recording="out"):
        cli("report", recording, "-o", "page.html", "--figures", "figures/new", *flags)
        return Page(tmp_path / "page.html")
    return make


@pytest.fixture
def chart(tmp_path):
    return lambda name="power-pkg": TimeChart(tmp_path / f"figures/new/{name}.svg")


def watts(expected):
    return approx(expected, abs=0.1)


@pytest.mark.sanitize
def test_the_page_has_power_by_workload_and_the_basis_of_its_joules(node, report, chart, tmp_path):
    node().ticks(range(1, 11), predicted=42)
    page = report()
    assert chart().at(0.1) == chart().at(9.9) == watts(STEADY)
    assert {"pkg power (W)", "Time (s)"} <= set(chart().texts)
    assert page.rows("domain") == [{
        "domain": "pkg", "measured": "400 J", "mean power": "40.0 W", "covers": "100.0 %", "workloads": "80.0 J",
        "unattributed": "220 J", "idle": "100 J", "attribution": "learned", "baseline": "10.0 W",
        "model error": "5.0 %"}]
    assert "incomplete" not in page.text and "script" not in page.tags
    figures = sorted((tmp_path / "figures/new").iterdir())
    assert [figure.name for figure in figures] == ["power-pkg.svg", "top-workloads.svg"]
    for figure in figures:
        assert "learned attribution, baseline 10.0 W, model error 5.0 %" in " ".join(Page(figure).text.split())


@pytest.mark.parametrize("seed", range(6))
def test_areas_and_tables_agree_with_the_summary(cli, node, report, chart, seed):
    chance = random.Random(seed)
    for name in "abc"[:1 + seed % 3]:
        period = chance.choice([0.25, 1, 2])
        recording = node(name).record("start", 0, period_ms=round(period * 1000))
        lost = range(start := chance.randrange(5, 25), start + chance.randrange(6))
        for tick in (tick for tick in range(1, round(120 / period) + 1) if tick not in lost):
            shares = {f"/t{i}": round(chance.uniform(0, i + 1) * period * 1e6)
                      for i in range(9) if chance.random() < 0.8}
            for target, share in shares.items():
                recording.row("energy", tick * period, target, pkg_uj=share)
            rest = round(5e6 * period)
            recording.row("energy_total", tick * period, "all", pkg_uj=sum(shares.values()) + 2 * rest,
                          pkg_idle_uj=rest, pkg_unattributed_uj=rest)
    flags = ["--carbon", "56", "--pue", "1.5", *["--share-idle"] * (seed % 2)]
    table = report(*flags).table("workload")
    areas, layers, totals = chart().areas(), {}, {}
    for row in summary_rows(cli, "out", *flags):
        label = f"({row['scope']})"
        if row["scope"] == "workload":
            label = row["target"] + f" on {row['node']}" * (seed % 3 > 0)
        layer = {"(idle)": "idle (baseline)", "(unattributed)": "unattributed"}.get(label, label)
        if row["scope"] != "machine" and row["pkg_joules"]:
            layer = layer if layer in areas else "other workloads"
            layers[layer] = layers.get(layer, 0) + float(row["pkg_joules"])
        total = totals.setdefault(label if label in table else "7 others", [0, 0, 0])
        for i, value in enumerate((row["pkg_joules"], row["kwh"] * 1000, row["co2e_grams"])):
            total[i] += float(value)
    assert areas == approx(layers, rel=0.02) and len(areas) >= 9
    assert {label: approx([quantity(row[title]) for title in ("pkg energy", "electricity", "CO2e")], rel=0.006)
            for label, row in table.items()} == totals


@pytest.mark.sanitize
def test_a_gap_and_a_fault_are_holes_that_are_marked_and_listed(node, report, chart):
    recording = node().record("start", 0, period_ms=1000).ticks([*range(1, 11), *range(14, 21)])
    fault = {"domain": "pkg", "socket": 0, "cause": "frozen", "covered_ns": 0, "ongoing": True, "from": T0 + 20_000}
    for second in range(21, 26):
        recording.row("energy_total", second, "all", pkg_uj=0, pkg_idle_uj=0, pkg_unattributed_uj=0)
    recording.record("meter_fault", 23, **fault).record("meter_fault", 25, **{**fault, "ongoing": False})
    recording.ticks(range(26, 31)).record("drop", 27, output="csv:out", reason="queue_full", count=3)
    page = report()
    assert [chart().at(time) for time in (9.9, 13.1, 25.1)] == [watts(STEADY)] * 3
    assert [chart().at(time) for time in (11.5, 21, 24)] == [{}] * 3
    assert chart().hatched() == approx([10, 13, 20, 25], abs=0.1)
    assert [(row["what happened"], row["for"]) for row in page.rows("from (UTC)")] == [
        ("Gap: there are no readings.", "3.00 s"), ("Fault of the pkg meter of socket 0: frozen.", "5.00 s"),
        ("The output csv:out lost 3 ticks: queue_full.", "–")]
    assert "incomplete: some cover only 73.3 %" in page.text and "cover 73.3 % of the time" in " ".join(chart().texts)
    assert "readings are missing for 3.00 s on n; pkg was not measured for 5.00 s on n" in page.text


def test_a_late_tick_does_not_show_as_a_peak(node, report, chart):
    recording = node().record("start", 0, period_ms=1000)
    for second, length in ((1, 1), (2, 1.4), (3, 0.6), (4, 1)):
        recording.record("overrun", second, interval_ns=round(length * 1e9))
        recording.row("rapl", second, "all", RAPL_ENERGY_PKG=round(length * 30 * 2 ** 32))
    report()
    assert [chart().at(time / 5) for time in range(1, 20)] == [watts({"measured, not divided": 30})] * 19


@pytest.mark.sanitize
def test_runs_far_apart_are_drawn_side_by_side_with_their_phases_and_failures(node, report, chart):
    recording = node()
    for start, status in ((0, 0), (5000, 3)):
        recording.record("start", start, period_ms=1000, program="make").ticks(range(start + 1, start + 11))
        for second, name in ((0.5, "load"), (4, "blink"), (4.02, "work")):
            recording.record("mark", start + second, name=name)
        recording.record("exit", start + 9.5, exit_status=status, elapsed_ns=9_500_000_000).record("stop", start + 10)
    page = report()
    assert chart().areas() == approx({label: 20 * power for label, power in STEADY.items()}, rel=0.01)
    assert {"load", "blink", "work", "failed run", "long gap, cut out", "Time, less the long gaps (s)"} \
        <= set(chart().texts)
    assert [tuple(row.values()) for row in page.rows("phase")] == [
        ("load", "2", "7.00 s", "≈ 280 J"), ("blink", "2", "40.0 ms", "–"), ("work", "2", "11.0 s", "≈ 438 J")]
    assert [row["end"] for row in page.rows("start (UTC)")] == ["succeeded", "failed with status 3"]
    assert "The command failed in 1 of 2 runs" in page.text


def test_nodes_that_differ_in_method_meter_and_time_say_so(node, report, chart):
    node("a").ticks(range(1, 11), predicted=44)
    node("b").ticks(range(6, 11))
    raw, bare = node("c"), node("d")
    for second in range(1, 11):
        raw.row("rapl", second, "all", RAPL_ENERGY_PKG=15 * 2 ** 32)
        bare.row("core", second, "/x", **{"cpu-clock": 10 ** 9})
    page = report()
    assert sum(chart().at(2).values()) == watts(55) and sum(chart().at(8).values()) == watts(95)
    assert chart().at(2)["measured, not divided"] == watts(15) and chart().hatched() == approx([0, 5], abs=0.1)
    domain, = page.rows("domain")
    assert (domain["measured"], domain["covers"], domain["attribution"]) == ("750 J", "62.5 %", "mixed")
    assert [page.table("workload")[f"/a on {name}"]["pkg attribution, baseline, error"] for name in "ab"] \
        == ["learned, 10.0 W, 10.0 %", "proportional, 10.0 W"]
    assert {name: row["pkg energy"] for name, row in page.table("node").items()} \
        == {"a": "400 J", "b": "200 J", "c": "150 J"}


def test_each_domain_has_a_chart_of_its_own(node, report, chart):
    recording = node()
    for second in (1, 2, 3):
        recording.row("rapl", second, "all", RAPL_ENERGY_DRAM=4 * 2 ** 32, RAPL_ENERGY_PSYS=50 * 2 ** 32)
    page = report()
    assert [sum(chart(f"power-{name}").at(1).values()) for name in ("dram", "psys")] == watts([4, 50])
    assert re.search(r"Measured energy, dram\s+12.0 J", page.text) and "without a record of the machine" in page.text


def test_devices_and_the_whole_node_show_beside_the_package(node, report, chart):
    recording = node().ticks(range(1, 11))
    for second in range(1, 11):
        recording.row("energy_node", second, "all", node_uj=360 * 10 ** 6)
        for device in (0, 1):
            recording.row("energy_accel", second, "/b", device, accel_uj=80 * 10 ** 6)
            recording.row("energy_accel_total", second, "all", device, accel_uj=100 * 10 ** 6,
                          accel_idle_uj=20 * 10 ** 6, accel_unattributed_uj=0)
    page = report("--carbon", "500")
    assert chart("power-accel").at(5) == approx({"idle (baseline)": 40, "/b": 160}, abs=0.5)
    assert chart("power-node").at(5) == approx({"measured, not divided": 360}, abs=0.5)
    table = page.table("workload")
    assert list(table)[:2] == ["/b", "/a"] and table["(other)"]["node energy"] == "1.20 kJ"
    assert re.search(r"pkg \+ accel\s+2.40 kJ.*whole machine\s+3.60 kJ.*CO2e\s+500 mg", page.text, re.S)


def test_a_recording_without_energy_shows_cpu_time(cli, node, report, chart):
    recording = node()
    for second in range(1, 5):
        for target, cpus in (("/a", 0.5), ("/b", 1.25)):
            for socket in (0, 1):
                recording.row("core", second, target, socket, **{"cpu-clock": round(cpus * 5e8), "page-faults": 7})
    page = report()
    assert chart("activity").at(2) == approx({"/b": 1.25, "/a": 0.5}, abs=0.01)
    assert [(row["workload"], row["CPU time"]) for row in page.rows("workload")] == [("/b", "5.00 s"), ("/a", "2.00 s")]
    assert "No energy was measured" in page.text
    assert "no energy" in cli("report", "out", "-o", "x.html", "--carbon", "56", expect=2).stderr


def test_one_tick_of_unknown_length_has_totals_and_no_chart_of_time(node, report, tmp_path):
    node().ticks([1])
    assert report().table("workload")["/a"]["pkg energy"] == "6.00 J"
    assert not (tmp_path / "figures/new/power-pkg.svg").exists()


@pytest.mark.sanitize
@pytest.mark.parametrize("junk", [None, 7, -1e300, "<x>", [[]], {"a": None}])
def test_records_may_hold_anything(node, report, junk):
    keys = ("host", "counters", "energy", "program", "version", "name", "exit_status", "elapsed_ns", "count", "step_ns")
    recording = node().record("start", 0, period_ms=1000, **dict.fromkeys(keys, junk)).ticks((1, 2, 3))
    recording.record("start", 1.1, period_ms=1000, counters={"groups": [junk, {"events": [junk]}]},
                     host={"cpu": junk, "topology": {"sockets": junk, "online": junk}, "power_limits": [junk]})
    for kind in ("mark", "exit", "drop", "uncounted", "suspend", "clock_step", "meter_fault"):
        recording.record(kind, 2, **dict.fromkeys(keys, junk))
    page = report()
    assert page.table("domain")["pkg"]["measured"] == "120 J" and "x" not in page.tags
    assert not re.search(r"\b(nan|inf)\b", page.text)


@pytest.mark.parametrize("words, status, message", [
    (["out"], 2, "-o report.html"),
    (["out", "-o", "out/n/energy.csv"], 2, "will not be written"),
    (["out", "-o", "x.html", "--pue", "0.5"], 2, "--pue"),
    (["out", "-o", "no/x.html"], 1, "cannot write no/x.html"),
    (["out", "-o", "x.html", "--figures", "out/n/energy.csv"], 1, "energy.csv"),
    (["absent", "-o", "x.html"], None, "absent"),
])
def test_a_mistake_is_named_and_leaves_no_page(cli, node, tmp_path, words, status, message):
    node().ticks((1, 2))
    result = cli("report", *words, expect=status)
    assert result.returncode and message in result.stderr and not (tmp_path / "x.html").exists()


@pytest.mark.parametrize("switch, value, turbo", [("intel_pstate/no_turbo", 1, "off"), ("cpufreq/boost", 1, "on")])
def test_the_methods_come_from_the_record_of_a_real_run(cli, cgroup, sysfs, report, tmp_path, switch, value, turbo):
    zones = [sysfs.add_zone(f"package-{socket}") for socket in sysfs.sockets]
    limits = {"0_name": "long_term", "0_power_limit_uw": 65_000_000, "0_time_window_us": 28_000_000,
              "1_name": "peak_power", "1_power_limit_uw": 0}
    for name, text in limits.items():
        (zones[0].path / f"constraint_{name}").write_text(f"{text}\n")
    sysfs.write(f"devices/system/cpu/{switch}", f"{value}\n")
    sysfs.write("devices/system/cpu/cpu0/cpufreq/scaling_governor", "userspace\n")
    with drawing(dict.fromkeys(zones, 20)):
        cli("-f", "50", "--duration", "200ms", "-r", "csv", "-U", "out",
            config={"cgroup_basepath": cgroup, "sysfs_root": sysfs})
    start = read_records(tmp_path / "out/runs.jsonl")[0]
    assert start["host"]["power_limits"] == [{
        "directory": "intel-rapl:0", "zone": "package-0", "enabled": True,
        "constraint": "long_term", "limit_uw": 65_000_000, "window_us": 28_000_000}]
    text = report().text
    for words in (f"sensor {start['version']} (commit {start.get('commit', 'unknown')}), at a period of 50 ms",
                  f"Linux {start['host']['kernel']}", "governor was userspace", f"Turbo was {turbo}.",
                  "65.0 W over 28.0 s (package-0 long_term)", "RAPL_ENERGY_PKG of the machine through powercap"):
        assert text.count(words) == 1


def test_the_commit_is_known_in_a_checkout_and_in_its_archive(tmp_path):
    require(shutil.which("git") and shutil.which("cmake"), "needs git and cmake")
    checkout, archive, output = tmp_path / "checkout", tmp_path / "checkout/archive", tmp_path / "commit.c"
    (checkout / "cmake").mkdir(parents=True)
    script = (ROOT / "cmake/WriteCommit.cmake").read_text()
    (checkout / "cmake/WriteCommit.cmake").write_text(re.sub(r'"[0-9a-f]{40}"', '"$Format' ':%H$"', script))
    shutil.copy(ROOT / ".gitattributes", checkout)

    def shell(command):
        return subprocess.run(command, shell=True, cwd=checkout, check=True, capture_output=True, text=True).stdout

    def found(source, given=""):
        shell(f"cmake -Dsource={source} -Dcommit={given} -Doutput={output} -P {source}/cmake/WriteCommit.cmake")
        return re.search(r"= (.*);", output.read_text())[1].strip('"'), output.stat().st_mtime_ns

    assert found(checkout)[0] == "0" and found(checkout, "v1.2")[0] == "v1.2"
    commit = shell("git init -q && git add . && git -c user.name=a -c user.email=a@a.invalid -c commit.gpgsign=false "
                   "commit -qm a && git archive --prefix=archive/ HEAD | tar x && git rev-parse HEAD")[:12]
    first = found(checkout)
    assert first[0] == commit and found(checkout) == found(archive) == first
    shell("echo >> .gitattributes")
    assert found(checkout)[0] == f"{commit}-dirty"


@pytest.mark.slow
def test_a_day_of_1000_targets_gives_a_small_page_in_bounded_memory(cli, tmp_path):
    def measure(name, period_s):
        directory, chance = tmp_path / name, random.Random(1)
        recording = Recording(directory).record("start", 0, period_ms=period_s * 1000)
        with open(directory / "energy.csv", "w") as energy, open(directory / "core.csv", "w") as core:
            energy.write("timestamp,sensor,target,socket,cpu,pkg_uj,dram_uj,cores_uj\n")
            core.write("timestamp,sensor,target,socket,cpu,cpu-clock\n")
            for second in range(period_s, 86_401, period_s):
                shares = [chance.randrange(period_s * 10 ** 7 // (i + 1)) for i in range(1000)]
                for i, share in enumerate(shares):
                    key = f"{T0 + second * 1000},n,/kubepods/burstable/pod{i:04}/{'c' * 64},0,0"
                    energy.write(f"{key},{share},{share},{share}\n")
                    core.write(f"{key},{share * 100}\n")
                parts = {"uj": sum(shares) + period_s * 3 * 10 ** 7, "idle_uj": period_s * 2 * 10 ** 7,
                         "unattributed_uj": period_s * 10 ** 7}
                recording.row("energy_total", second, "all", **{
                    f"{domain}_{part}": value for part, value in parts.items() for domain in ("pkg", "dram", "cores")})
                recording.record("mark", second, name=f"phase {second // period_s % 70}")
                recording.record("uncounted", second, count=1)
        result = cli("report", name, "-o", f"{name}.html", prefix=["/usr/bin/time", "-f", "%M"], timeout=500)
        shutil.rmtree(directory)
        return (tmp_path / f"{name}.html").stat().st_size, int(result.stderr.split()[-1])

    (few_bytes, few_kib), (many_bytes, many_kib) = measure("few", 900), measure("many", 120)
    print(f"96 ticks: {few_bytes} bytes in {few_kib} KiB; 720 ticks: {many_bytes} bytes in {many_kib} KiB")
    assert max(few_bytes, many_bytes) < 2_000_000 and many_kib < few_kib + 2048
