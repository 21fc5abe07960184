"""sensor summary against sums made here, from real recordings and from written ones."""

import collections
import csv
import io
import json
import random
import re
import shutil
import signal
from decimal import Decimal

import pytest
from support import read_csv, read_records, totals
from support.terminal import Terminal

T0 = 1_800_000_000_000
KEYS = "timestamp,sensor,target,socket,cpu"
JOULE = 2 ** 32


def write(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([f"{KEYS},{header}".split(","), *rows])


def write_lines(path, objects):
    path.write_text("".join(json.dumps(each) + "\n" for each in objects))


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def column(result, key, name):
    return {row[key]: Decimal(row[name]) for row in rows_of(result) if row[name]}


def workloads(result, key, name):
    return {row[key]: Decimal(row[name]) for row in rows_of(result) if row["scope"] == "workload"}


def steady(directory, seconds=(1, 2, 3, 4), sensor="n", targets=("/a",), uj=2_000_000):
    write(directory / "energy.csv", "pkg_uj",
          [[T0 + round(second * 1000), sensor, target, 0, 0, uj] for second in seconds for target in targets])


def record(kind, second, **fields):
    return {"type": kind, "timestamp": T0 + round(second * 1000), "sensor": "n", **fields}


def described(target, second=1, sensor="n", **metadata):
    return {"timestamp": T0 + second * 1000, "sensor": sensor, "target": target, "metadata": metadata}


@pytest.mark.sanitize
def test_a_rotated_and_restarted_recording_equals_an_independent_sum(sensors, cgroup, sysfs, cli, tmp_path):
    out, lines = tmp_path / "out", tmp_path / "lines"
    zone = sysfs.add_zone("package-0")
    containers = [cgroup.make("docker/" + letter * 64) for letter in "ab"]
    rotate = {"size": "12k"}
    outputs = [{"type": "csv", "directory": out, "rotate": rotate},
               {"type": "jsonl", "path": lines / "r.jsonl", "rotate": rotate}]
    reports = []
    for run in "12":
        sensor = sensors.start("--label", f"run={run}", frequency=50, energy=True, sysfs_root=sysfs,
                               extra_outputs=outputs)
        sensor.wait_ticks(1)
        for container in containers:
            container.burn(60)
            zone.advance(1_234_567)
        sensor.signal(signal.SIGSTOP)
        containers[0].burn(150)
        sensor.signal(signal.SIGCONT)
        sensor.wait_ticks(12)
        reports += sensor.stop()
    assert list(out.glob("part-*"))
    stored = [report for folder in [*out.glob("part-*"), out] for report in read_csv(folder)]
    irregular = {record["timestamp"] for path in out.rglob("runs.jsonl") for record in read_records(path)
                 if record["type"] in ("overrun", "stop")}
    measured, recorded = collections.Counter(), collections.Counter()
    for report in reports:
        measured[report.target] += report.interval_ns / 1e9
        # CSV keeps the interval of an irregular tick only.
        recorded[report.target] += report.interval_ns / 1e9 if report.timestamp in irregular else 0.05

    for path, seconds in ((out, recorded), (lines, measured)):
        result = cli("summary", path, "--csv")
        assert "1 gap" in result.stderr
        rows = {row["target"]: row for row in rows_of(result) if row["scope"] in ("workload", "machine")}
        assert {target: int(row["cpu-clock"]) for target, row in rows.items()} == totals(stored)
        assert {target: Decimal(row["pkg_joules"]) * 10 ** 6 for target, row in rows.items()} \
            == totals(stored, "pkg_uj")
        assert {target: float(row["seconds"]) for target, row in rows.items()} == pytest.approx(seconds, abs=1e-6)
        shares = sum(Decimal(row["pkg_joules"]) for row in rows_of(result) if row["scope"] != "machine")
        assert shares == Decimal(rows["all"]["pkg_joules"]) == Decimal(zone.total_uj) / 10 ** 6
        assert workloads(cli("summary", path, "--csv", "--by", "label:run"), "label_run", "cpu-clock") == {
            run: sum(r.total() for r in reports if r.target != "all" and r.metadata["label_run"] == run)
            for run in "12"}


@pytest.mark.sanitize
@pytest.mark.parametrize("seed", range(3))
def test_random_clusters_equal_an_independent_sum(cli, tmp_path, seed):
    chance = random.Random(seed)
    expected = collections.Counter()
    for node in ("n1", "n2", "n3"):
        for part in range(3):
            folder, rows, lines = tmp_path / "out" / node / f"part-{part}", [], []
            spaces = {f"/t{number}": chance.choice("xyz") for number in range(5)}
            for second in range(part * 10 + 1, part * 10 + 11):
                for target in chance.sample(sorted(spaces), 3):
                    spaces[target] = chance.choice([spaces[target]] * 4 + ["w"])
                    lines.append(described(target, second, node, namespace=spaces[target]))
                    for cpu in range(3):
                        rows.append([T0 + second * 1000, node, target, cpu // 2, cpu, chance.getrandbits(64), 5, 5])
                        if 4 < second <= 27:
                            expected[T0 + -(-second // 5) * 5000, spaces[target]] += rows[-1][5]
            write(folder / "core.csv", "cycles,time_enabled,time_running", rows)
            write_lines(folder / "targets.jsonl", lines)
    window = ["summary", "out", "--by", "namespace", "--from", "+4s", "--to", "2027-01-15T09:00:27+01:00"]
    result = cli(*window, "--every", "5s", "--json")
    assert {(row["timestamp"], row["namespace"]): row["cycles"] for row in json.loads(result.stdout)} == expected
    assert result.stderr == ""
    assert column(cli(*window, "--csv"), "namespace", "cycles") == {
        space: sum(value for (_, key), value in expected.items() if key == space) for _, space in expected}


def test_hwpc_sensors_repeated_rapl_rows_count_once_despite_jitter_and_disorder(cli, tmp_path):
    stamps = [T0 + 1000 * second + second % 3 for second in range(10)]
    write(tmp_path / "out/rapl.csv", "RAPL_ENERGY_DRAM,RAPL_ENERGY_PKG,time_enabled,time_running",
          [[stamp, "n", "all", cpu // 2, cpu, JOULE // 2, 10 * JOULE + cpu % 2 * 9999, 5, 5]
           for stamp in stamps for cpu in (3, 1, 0, 2)])
    rows = [[stamp, "n", target, 0, 0, 7, 5, 5] for stamp in stamps for target in ("/a", "/b")]
    rows[3], rows[6] = rows[6], rows[3]
    write(tmp_path / "out/core.csv", "LLC_MISSES,time_enabled,time_running", rows)
    result = cli("summary", "out", "--csv")
    assert column(result, "target", "pkg_joules") == {"all": 200}
    assert column(result, "target", "dram_joules") == {"all": 10}
    assert float(column(result, "target", "pkg_watts")["all"]) == pytest.approx(20, rel=0.001)
    assert column(result, "target", "LLC_MISSES") == {"/a": 70, "/b": 70}
    assert result.stderr == ""


def test_attributed_and_raw_energy_are_not_added_together(cli, tmp_path):
    write(tmp_path / "out/a.csv", "RAPL_ENERGY_PKG", [[T0 + s * 1000, "n", "all", 0, 0, 6 * JOULE] for s in (1, 2, 3)])
    write(tmp_path / "out/energy_total.csv", "pkg_idle_uj,pkg_uj,pkg_unattributed_uj",
          [[T0 + s * 1000, "n", "all", 0, 0, 1_000_000, 6_000_000, 3_000_000] for s in (1, 2)])
    steady(tmp_path / "out", (1, 2))
    assert column(cli("summary", "out", "--csv", "--by", "node"), "scope", "pkg_joules") \
        == {"workload": 4, "idle": 2, "unattributed": 6, "machine": 18}


def test_an_event_of_two_groups_gets_two_columns_and_multiplexing_is_named(cli, tmp_path):
    write(tmp_path / "out/a.csv", "cycles,time_enabled,time_running", [[T0, "n", "/a", 0, 0, 3, 10, 5]])
    write(tmp_path / "out/b.csv", "cycles,time_enabled,time_running", [[T0, "n", "/a", 0, 0, 4, 10, 10]])
    result = cli("summary", "out", "--json")
    [row] = json.loads(result.stdout)
    assert (row["a/cycles"], row["b/cycles"], row["seconds"]) == (3, 4, None)
    assert "group a was multiplexed, and counted for 50 %" in result.stderr


def test_a_pod_is_one_row_even_if_its_name_came_late(cli, tmp_path):
    steady(tmp_path / "out", targets=("/a", "/b"))
    write_lines(tmp_path / "out/targets.jsonl", [
        described("/a", pod_uid="u"), described("/b", pod_uid="u"),
        *(described(target, 3, pod_uid="u", pod_name="web", namespace="shop") for target in ("/a", "/b"))])
    [row] = json.loads(cli("summary", "out", "--by", "pod", "--json").stdout)
    assert row == {"scope": "workload", "namespace": "shop", "pod": "web", "pod_uid": "u", "seconds": 4,
                   "pkg_joules": 16, "pkg_watts": 4}


def test_an_overrun_is_no_gap_but_lost_ticks_are(cli, tmp_path):
    steady(tmp_path / "out", (1, 4, 5, 8, 8.25))
    write_lines(tmp_path / "out/runs.jsonl", [
        record("start", -0.5, period_ms=1000), record("overrun", 4, interval_ns=3 * 10 ** 9, missed_periods=2),
        record("stop", 8.25, interval_ns=250_000_000)])
    result = cli("summary", "out", "--csv")
    assert column(result, "target", "seconds") == {"/a": Decimal("6.25")}
    assert column(result, "target", "pkg_watts") == {"/a": Decimal("1.6")}
    assert "for 2.000 s, from 2027-01-15T08:00:05.000Z to 2027-01-15T08:00:07.000Z" in result.stderr
    assert "1 gap of" in result.stderr
    assert cli("summary", "out", "--to", "+5s").stderr == ""


def test_the_short_tick_after_a_long_one_is_no_gap(cli, tmp_path):
    def warnings(*intervals_ms):
        write_lines(tmp_path / "r.jsonl", [
            {**described("/a", second), "interval_ns": ms * 10 ** 6, "groups": {"core": {"0": {"0": {"cycles": 7}}}}}
            for second, ms in enumerate(intervals_ms) if ms])
        return cli("summary", "r.jsonl").stderr

    assert warnings(1000, 1800, 200, 1000) == ""
    assert "1 gap of 1.000 s" in warnings(1000, 1800, 200, None, 1000)
    assert "1 gap of 1.200 s" in warnings(1000, 1800, None, None, 1000)


def test_a_copy_counts_once_and_a_conflict_is_refused(cli, tmp_path):
    steady(tmp_path / "out/one")
    shutil.copytree(tmp_path / "out/one", tmp_path / "out/two")
    result = cli("summary", "out", "--csv")
    assert column(result, "target", "pkg_joules") == {"/a": 8} and "count once" in result.stderr
    steady(tmp_path / "out/two", uj=5)
    assert "two sensors share a name" in cli("summary", "out", expect=1).stderr


def test_what_a_crash_left_unfinished_is_left_out(cli, tmp_path):
    steady(tmp_path / "out")
    with open(tmp_path / "out/energy.csv", "a") as file:
        file.write(f"{T0 + 4000},n,/b,0")
    (tmp_path / "out/.sensor-files").write_text(f"sensor-files 1\n{T0 + 4000:020} writing\n+energy.csv\n")
    result = cli("summary", "out", "--csv")
    assert column(result, "target", "pkg_joules") == {"/a": 6} and "cut short" in result.stderr


SAVED_AGAIN = {
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";").replace("2000000", "2.000.000,00"),
    "title and blank rows": lambda text: "Run 4,,,,,\n,,,,,\n" + text.replace("timestamp", "Timestamp") + ",,,,,\n",
    "remarks": lambda text: text.replace("pkg_uj", "pkg_uj,Remarks").replace("2000000", "2000000,checked"),
    "quotes": lambda text: text.replace("2000000", '"2,000,000"').rstrip(),
}


@pytest.mark.parametrize("change", SAVED_AGAIN)
def test_a_file_saved_again_by_a_spreadsheet_gives_the_same_result(cli, tmp_path, change):
    steady(tmp_path / "out")
    clean = cli("summary", "out", "--csv").stdout
    path = tmp_path / "out/energy.csv"
    path.write_bytes(SAVED_AGAIN[change](path.read_text()).encode())
    assert cli("summary", "out", "--csv").stdout == clean


@pytest.mark.parametrize("row, message", [
    ("1.80001E+12,n,/a,0,0,1", "line 6: column timestamp: 1.80001E+12 has lost digits"),
    (f"{T0 + 5000},n,/a,0,0,", "line 6: column pkg_uj: the cell is empty"),
    (f"{T0 + 5000},n,/a,b,0,0,1", "line 6: more cells than"),
    (f"{T0 + 4000},n,/a,0,0,1", "line 6: it repeats a row"),
    ("1800000005,n,/a,0,0,1", "1800000005 looks like seconds"),
    ("\0\0", "line 6: a NUL byte"),
])
def test_a_damaged_row_is_named(cli, tmp_path, row, message):
    steady(tmp_path / "out")
    with open(tmp_path / "out/energy.csv", "a") as file:
        file.write(row + "\n")
    result = cli("summary", "out", expect=1)
    assert message in result.stderr and result.stdout == ""


def test_rows_far_out_of_order_are_refused(cli, tmp_path):
    steady(tmp_path / "out", [*range(20, 60), 1])
    assert "sort the rows by timestamp" in cli("summary", "out", expect=1).stderr


def test_hostile_names_stay_text(cli, tmp_path):
    steady(tmp_path / "out", targets=("=1+1", '/\x1b[2J;"@x'))
    write_lines(tmp_path / "out/targets.jsonl", [described("=1+1", container_name="-2\n\u202e")])
    assert [(row["target"], row["name"]) for row in rows_of(cli("summary", "out", "--csv"))] \
        == [('/\\x1b[2J;"@x', ""), ("'=1+1", "'-2\\x0a\\xe2\\x80\\xae")]
    assert json.loads(cli("summary", "out", "--json").stdout)[1]["target"] == "=1+1"
    table = cli("summary", "out").stdout.splitlines()
    assert len(table) == 3 and all(line.isprintable() for line in table)
    assert table[1].endswith("4.00 s      8.00 J     2.00 W")


def test_a_table_too_wide_for_the_terminal_folds_and_loses_no_figure(sensors, tmp_path):
    events = [f"EVENT_NUMBER_{number:02}" for number in range(12)]
    write(tmp_path / "out/core.csv", ",".join(events), [[T0, "n", "/" + "a" * 99, 0, 0, *range(12)]])
    with Terminal(80) as terminal:
        sensors.launch("summary", tmp_path / "out", wait=False, **terminal.options()).wait()
        lines = terminal.output().splitlines()
    assert max(map(len, lines)) <= 80
    figures = [pair for titles, row in zip(lines[::3], lines[1::3]) for pair in zip(titles.split(), row.split())]
    assert [pair for pair in figures if pair[0] in events] == [(event, str(n)) for n, event in enumerate(events)]
    assert all(row.startswith("workload  /aaa") for row in lines[1::3])


def test_a_retyped_header_gets_a_warning(cli, tmp_path):
    write(tmp_path / "out/energy.csv", "Pkg Uj", [[T0, "n", "/a", 0, 0, 5]])
    assert 'no event is spelled "Pkg Uj"' in cli("summary", "out").stderr


def test_memory_and_descriptors_do_not_grow_with_the_recording(cli, tmp_path):
    def peak_kb(name, part_count):
        for part in range(part_count):
            steady(tmp_path / name / f"part-{part}", range(part * 100 + 1, part * 100 + 101),
                   targets=[f"/t{number}" for number in range(20)])
        limits = ["prlimit", "--nofile=32", "/usr/bin/time", "-f", "%M"]
        result = cli("summary", name, "--every", "10s", prefix=limits)
        assert result.stdout.count("\n") == 1 + part_count * 10 * 20
        return int(result.stderr)

    assert peak_kb("long", 150) < peak_kb("short", 3) + 1024


@pytest.mark.parametrize("arguments, status, message", [
    (["missing"], 2, "cannot read missing"),
    (["empty"], 1, "empty holds no reports"),
    (["out", "--by", "label"], 2, "label:KEY"),
    (["out", "--by", "namspace"], 2, 'no target has "namspace"; did you mean "namespace"?'),
    (["out", "--by", "image"], 0, 'no target has "image"'),
    (["out", "--from", "yesterday"], 2, "expected a time"),
    (["out", "--from", "+1h"], 1, "runs from 2027-01-15T08:00:00.000Z to 2027-01-15T08:00:04.000Z"),
    (["out", "--every", "100ms"], 0, "shorter than the recording's period"),
    (["out", "--format", "xml"], 2, "table, csv or json"),
])
def test_a_mistake_is_explained(cli, tmp_path, arguments, status, message):
    steady(tmp_path / "out")
    (tmp_path / "empty").mkdir()
    assert message in cli("summary", *arguments, expect=status).stderr


def test_json_lines_may_hold_any_character_but_only_one_object(cli, tmp_path):
    line = json.dumps({**described("/café/日本"), "groups": {"core": {"0": {"0": {"cycles": 7}}}}}, ensure_ascii=False)
    (tmp_path / "r.jsonl").write_text(f"{line} \r\n", encoding="utf-8")
    assert workloads(cli("summary", "r.jsonl", "--csv"), "target", "cycles") == {"/café/日本": 7}
    (tmp_path / "r.jsonl").write_text(f"{line}{line}\n", encoding="utf-8")
    assert "line 1: not JSON: more text" in cli("summary", "r.jsonl", expect=1).stderr


def test_ticks_that_were_read_late_cost_no_time(cli, tmp_path):
    write_lines(tmp_path / "r.jsonl", [
        {**described("/a", second, node), "interval_ns": interval_ms * 10 ** 6,
         "groups": {"energy": {"0": {"0": {"pkg_uj": interval_ms * 2000}}}}}
        for second, interval_ms in enumerate([1000, 1080, 920, 1050, 950]) for node in "mn"])
    assert workloads(cli("summary", "r.jsonl", "--csv", "--by", "node"), "node", "pkg_watts") == {"m": 2, "n": 2}
    assert workloads(cli("summary", "r.jsonl", "--csv", "--by", "kind"), "kind", "pkg_watts") == {"": 4}


@pytest.mark.parametrize("end", ["\n", ""])
@pytest.mark.parametrize("objects, message", [(1_000_000, "out of memory"), (5_000_000, "the limit is 1 GiB")])
def test_a_line_that_memory_cannot_hold_is_not_taken_for_a_damaged_one(cli, tmp_path, objects, message, end):
    def summarise(padding, **options):
        lines = [json.dumps({"timestamp": T0 + 1000 * i, "sensor": "n", "target": "/a", "interval_ns": 10 ** 9,
                             "groups": {"core": {"0": {"0": {"cycles": 7}}}}}) for i in range(2)]
        (tmp_path / "r.jsonl").write_text(f'{lines[0]}\n{lines[1][:-1]},"padding":{padding}}}{end}')
        return cli("summary", "--csv", "r.jsonl", prefix=["prlimit", f"--as={512 << 20}"], **options)

    assert re.search(f"line 2: .*{message}", summarise(f"[{'{},' * objects}0]", expect=1).stderr)
    assert workloads(summarise(f'"{"{}," * objects}"'), "target", "cycles") == {"/a": 14}


def test_the_start_record_says_what_each_column_is(sensors, cgroup, cli, tmp_path):
    unit = cgroup.make("a.service")
    sensor = sensors.start(container={"core": {"events": ["cpu-clock:u"]}})
    unit.burn(50)
    sensor.stop()
    start = read_records(sensor.directory / "reports.runs.jsonl")[0]
    assert [each for each in start["columns"] if each["name"] == "cpu-clock:u"] == [{
        "name": "cpu-clock:u", "group": "core", "scope": "container", "role": "cpu_time", "unit": "ns", "scale": 1,
        "adds_over_time": True, "adds_over_cgroups": True}]
    assert re.search(r"a\.service .* [\d.]+ ms\n", cli("summary", sensor.jsonl_path).stdout)


def test_columns_go_by_their_description_where_there_is_one(cli, tmp_path):
    write(tmp_path / "out/core.csv", "r3c:u,rc0:u,rc0:k,in_use,cycles",
          [[T0 + s * 1000, "n", "/a", 0, 0, 4, 10, 1, 7, 9] for s in (1, 2)])
    columns = [{"name": "r3c:u", "role": "cycles", "exclude_kernel": True},
               {"name": "rc0:u", "role": "instructions", "exclude_kernel": True},
               {"name": "rc0:k", "role": "instructions", "exclude_user": True},
               {"name": "in_use", "adds_over_time": False}]
    write_lines(tmp_path / "out/runs.jsonl", [record("start", 0, columns=[{**c, "group": "core"} for c in columns])])
    result = cli("summary", "out")
    header, row = (line.split() for line in result.stdout.splitlines())
    assert (header[-1], row[-1]) == ("IPC", "2.50") and "in_use" not in header
    assert "left out in_use of the group core" in result.stderr


def test_a_group_whose_events_changed_between_runs_keeps_one_column_for_each(cli, tmp_path):
    write(tmp_path / "out/1/core.csv", "a,b", [[T0 + 1000, "n", "/a", 0, 0, 1, 10]])
    write(tmp_path / "out/2/core.csv", "c,b", [[T0 + 2000, "n", "/a", 0, 0, 100, 20]])
    [row] = json.loads(cli("summary", "out", "--json").stdout)
    assert (row["a"], row["b"], row["c"]) == (1, 30, 100)


def test_a_report_that_one_file_has_twice_counts_once(cli, tmp_path):
    def report(target, cycles):
        return {**described(target), "groups": {"core": {"0": {"0": {"cycles": cycles}}}}}
    write_lines(tmp_path / "r.jsonl", [report("/a", 5), report("/b", 1), report("/a", 5)])
    assert column(cli("summary", "r.jsonl", "--csv"), "target", "cycles") == {"/a": 5, "/b": 1}
    write_lines(tmp_path / "r.jsonl", [report("/a", 5), report("/b", 1), report("/a", 6)])
    assert "different readings of /a" in cli("summary", "r.jsonl", expect=1).stderr
