"""The main job: count real cgroups, and deliver the same whole ticks to every output."""

import os
import re
import shutil
import signal
import time

import pytest

from support import Sensors, read_csv, read_jsonl, read_records, require, ticks, totals

POD = "97da3f9e-bf4f-8493-0c23-d5c56467f1c3"
# A path with a place for a 64-digit id, and the kind of target that it is.
LAYOUTS = [
    ("docker/{}", "container"),
    ("system.slice/docker-{}.scope", "container"),
    (f"kubepods/burstable/pod{POD}/{{}}", "container"),
    (f"kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod{POD.replace('-', '_')}.slice/"
     "cri-containerd-{}.scope", "container"),
    ("system.slice/backup-{}.service", "unit"),
    ("user.slice/user-1000.slice/session-{}.scope", "unit"),
]
# The name of a directory, and how reports spell it.
ODD_NAMES = {
    b"a,b": "/a,b",
    b'say "hi"': '/say "hi"',
    b"it's": "/it's",
    b" two  words ": "/ two  words ",
    b"back\\slash\\": "/back\\slash\\",
    "café-日本-🙂".encode(): "/café-日本-🙂",
    b"latin-\xe9": "/latin-\\xe9",
    b"latin-\xe8": "/latin-\\xe8",
    b"cut-\xe2\x82": "/cut-\\xe2\\x82",
    b"surrogate-\xed\xa0\x80": "/surrogate-\\xed\\xa0\\x80",
    b"tab\treturn\rescape\x1b[31m": "/tab\\x09return\\x0descape\\x1b[31m",
    b"$dollar.dot%s": "/$dollar.dot%s",
}
EVENTS = {"core": {"events": ["cpu-clock", "context-switches"]}, "memory": {"events": ["page-faults"]}}


def containers(cgroup, count):
    return [cgroup.make(f"docker/{number:064x}") for number in range(count)]


def other_outputs(tmp_path, listener, mongod):
    return [{"type": "csv", "directory": tmp_path / "csv"}, listener.output(), mongod.output(), {"type": "null"}]


def assert_all_outputs_hold(reports, tmp_path, listener, mongod):
    listener.wait_closed()
    assert read_csv(tmp_path / "csv", complete=True) == reports
    for copy in (listener.reports(complete=True), mongod.reports()):
        assert copy == reports
        assert [(r.metadata, r.interval_ns) for r in copy] == [(r.metadata, r.interval_ns) for r in reports]


@pytest.mark.backends
@pytest.mark.alone
@pytest.mark.parametrize("made", ["before-start", "while-running"])
def test_cpu_time_equals_cpu_stat_in_every_layout_and_an_idle_sibling_reads_zero(sensors, cgroup, made):
    busy = {cgroup.child(path.format("a" * 64)): kind for path, kind in LAYOUTS}
    idle = [cgroup.child(path.format("b" * 64)) for path, _ in LAYOUTS]
    sensor = sensors.start() if made == "while-running" else None
    for each in [*busy, *idle]:
        each.create()
    sensor = sensor or sensors.start()
    sensor.wait_targets(*(each.target for each in [*busy, *idle]))

    # Amounts differ, so that two targets cannot be swapped unnoticed.
    loads = [each.start_burn(150 + 20 * index) for index, each in enumerate(busy)]
    assert [load.wait() for load in loads] == [0] * len(busy)
    reports = sensor.stop()

    counted = totals(reports, group="core")
    del counted["all"]
    assert counted == {**{each.target: each.as_used() for each in busy}, **{each.target: 0 for each in idle}}
    kinds = {report.target: report.metadata.get("kind") for report in reports}
    assert {each: kinds[each.target] for each in busy} == busy


@pytest.mark.sanitize
@pytest.mark.lasts(10)
def test_csv_socket_mongodb_and_jsonl_hold_the_same_values(sensors, cgroup, tmp_path, listener, mongod):
    busy, idle = containers(cgroup, 2)
    sensor = sensors.start(container=EVENTS, extra_outputs=other_outputs(tmp_path, listener, mongod))
    busy.burn(300)
    sensor.wait_ticks(3, mongod.reports)
    reports = sensor.stop()

    assert totals(reports, group="core") == {"all": 0, busy.target: busy.as_used(), idle.target: 0}
    assert_all_outputs_hold(reports, tmp_path, listener, mongod)
    assert (tmp_path / "csv/core.csv").read_text().split("\n")[0] == \
        "timestamp,sensor,target,socket,cpu,context-switches,cpu-clock,time_enabled,time_running"
    values = mongod.client().db.reports.find_one({"target": busy.target})["groups"]["core"]["0"]["0"]
    assert {type(value) for value in values.values()} == {float}


@pytest.mark.backends
@pytest.mark.sanitize
def test_ticks_of_200_targets_are_whole_aligned_and_sorted(sensors, cgroup, tmp_path):
    # Made out of order, with names whose bytewise order is neither numeric nor alphabetic.
    units = [cgroup.make(f"system.slice/{'aZé_'[n % 4]}{n * 37 % 200}.service") for n in range(200)]
    expected = sorted(["all", *(unit.target for unit in units)], key=str.encode)
    sensor = sensors.start(frequency=250, workers=3, extra_outputs=[{"type": "csv", "directory": tmp_path / "csv"}])
    sensor.wait_ticks(8)
    reports = sensor.stop()

    stamps = [report.timestamp for report in reports]
    assert stamps == sorted(stamps)
    by_time = ticks(reports)
    cpus = os.sysconf("SC_NPROCESSORS_ONLN")
    for tick in by_time.values():
        assert [report.target for report in tick] == expected
        assert {len(list(report.rows())) for report in tick} == {cpus}
        assert len({report.interval_ns for report in tick}) == 1

    regular = list(by_time)[:-1]
    assert [stamp % 250 for stamp in regular] == [0] * len(regular)
    gaps = [stamp for before, stamp in zip(regular, regular[1:]) if stamp - before != 250]
    overruns = [record for record in read_records(tmp_path / "csv/runs.jsonl") if record["type"] == "overrun"]
    assert set(gaps) <= {record["timestamp"] for record in overruns}

    rows = [line.split(b",") for line in (tmp_path / "csv/core.csv").read_bytes().splitlines()[1:]]
    keys = [(int(row[0]), row[2]) for row in rows]
    assert keys == sorted(keys) and len(keys) == len(by_time) * 200 * cpus


@pytest.mark.sanitize
@pytest.mark.lasts(10)
def test_odd_cgroup_names_leave_every_output_valid(sensors, cgroup, tmp_path, listener, mongod):
    leaves = [cgroup.make(name) for name in ODD_NAMES]
    sensor = sensors.start(name='node "1", é', verbose=True, extra_outputs=other_outputs(tmp_path, listener, mongod))
    for leaf in leaves:
        leaf.burn(5)
    sensor.wait_ticks(2, mongod.reports)
    reports = sensor.stop()

    assert {report.target for report in reports} == {"all", *ODD_NAMES.values()}
    assert {report.sensor for report in reports} == {'node "1", é'}
    assert all(totals(reports).values())
    assert_all_outputs_hold(reports, tmp_path, listener, mongod)
    assert {record["target"] for record in read_records(tmp_path / "csv/targets.jsonl")} >= set(ODD_NAMES.values())
    assert not re.search(r"[\x00-\x09\x0b-\x1f]", sensor.log_path.read_bytes().decode("utf-8"))


@pytest.mark.backends
@pytest.mark.sanitize
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_a_signal_flushes_the_tick_under_way_and_exits_within_a_second(sensors, cgroup, tmp_path, listener, number):
    busy, *_ = containers(cgroup, 20)
    sensor = sensors.start(frequency=2000,
                           extra_outputs=[{"type": "csv", "directory": tmp_path / "csv"}, listener.output()])
    sensor.wait_ticks(1)
    busy.burn(150)

    signalled_ms = int(time.time() * 1000)
    sensor.signal(number)
    sensor.wait()
    exited_ms = time.time() * 1000
    assert exited_ms - signalled_ms < 1000

    reports = read_jsonl(sensor.jsonl_path, complete=True)
    assert signalled_ms <= reports[-1].timestamp <= exited_ms + 1
    assert totals(reports)[busy.target] == busy.as_used()
    listener.wait_closed()
    assert listener.reports(complete=True) == read_csv(tmp_path / "csv", complete=True) == reports


@pytest.mark.lasts(30)
def test_no_memory_or_descriptor_is_left_at_exit(cgroup, tmp_path, listener, mongod):
    require(shutil.which("valgrind"), "needs valgrind")
    log = tmp_path / "valgrind.log"
    valgrind = ["valgrind", "--leak-check=full", "--track-fds=yes", "--vgdb=no", f"--log-file={log}"]
    kept, removed = containers(cgroup, 2)
    with Sensors(tmp_path, cgroup) as sensors:
        sensor = sensors.start(prefix=valgrind, wait=False, frequency=500, container=EVENTS,
                               extra_outputs=other_outputs(tmp_path, listener, mongod))
        sensor.wait_log("sampling every", timeout=200)
        kept.burn(20)
        removed.remove()
        sensor.wait_targets(cgroup.make("system.slice/late.service").target)
        sensor.wait_ticks(1, mongod.reports)
        sensor.stop()

    report = log.read_text()
    assert "ERROR SUMMARY: 0 errors" in report, report
    assert "FILE DESCRIPTORS" in report
    assert report.count("Open ") == report.count("<inherited from parent>"), report


def test_without_a_config_it_records_this_machine_to_csv(cli, cgroup, tmp_path):
    busy = cgroup.make("system.slice/busy.service")
    busy.start_burn()
    log = cli("--duration", "2s").stderr

    target = f"/{cgroup.path.name}{busy.target}"
    mine = [r for r in read_csv(tmp_path / "sensor-data", complete=True) if r.target == target]
    assert sum(report.total("time_running", "core") for report in mine) > 0, log
