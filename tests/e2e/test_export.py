"""sensor export, from a real server."""

import datetime
import os
import pty
import subprocess

import pytest
from support import Report, free_port, read_csv, read_records, sensor_binary
from support.delivery import make_containers
from support.mongo import Mongod

NOON = datetime.datetime(2026, 3, 1, 12)
NOON_MS = 1772366400000


def document(second, sensor="a", target="/t", **events):
    """As hwpc-sensor writes it: no metadata, and keys in no order."""
    values = {"time_running": 1.0, **(events or {"cycles": float(second)}), "time_enabled": 2.0}
    return {"timestamp": NOON + datetime.timedelta(seconds=second), "sensor": sensor, "target": target,
            "groups": {"core": {"1": {"10": values, "9": dict(reversed(values.items()))}, "0": {"0": values}}}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Mongod(tmp_path_factory.mktemp("mongod")) as mongod:
        with mongod.client() as client:
            client.db.window.insert_many([document(second, node) for second in (3, 1, 0, 2) for node in "cab"])
            client.db.window_runs.insert_many([
                {"type": kind, "timestamp": NOON + datetime.timedelta(seconds=second), "sensor": "a", "n": second}
                for kind, second in (("stop", 4), ("reload", -0.5), ("start", -1), ("overrun", 2), ("start", -9),
                                     ("reload", -8), ("overrun", 0))])
            client.db.window_runs.insert_many([
                {"type": "drop", "timestamp": NOON + datetime.timedelta(seconds=second), "sensor": "a", "n": second,
                 "first_timestamp": NOON_MS + first_ms} for second, first_ms in ((6, 5000), (5, 1500))])
        yield mongod


def flags(server, collection):
    return ["export", "-r", "mongodb", "-U", server.uri, "-D", "db", "-C", collection]


@pytest.mark.sanitize
def test_an_export_of_two_sensors_equals_what_each_wrote_directly(sensors, cgroup, server, tmp_path):
    busy, *_ = make_containers(cgroup, 3)
    odd = cgroup.make(b'odd, "name" \\ \xc3\xa9 \xff')
    nodes = {name: sensors.start(name=name, container={"core": {"events": events}},
                                 extra_outputs=[server.output(), {"type": "csv", "directory": "csv"}])
             for name, events in (("node-1", ["cpu-clock"]), ("node-2", ["page-faults", "cpu-clock"]))}
    busy.burn(100)
    odd.burn(20)
    for sensor in nodes.values():
        sensor.wait_ticks(3)
        sensor.stop()
    result = sensors.run("export", tmp_path / "out", "-c", nodes["node-1"].config_path)
    assert sorted(os.listdir(tmp_path / "out")) == list(nodes) and "\r" not in result.stderr
    for name, sensor in nodes.items():
        direct, exported = sensor.directory / "csv", tmp_path / "out" / name
        assert sorted(os.listdir(exported)) == sorted(os.listdir(direct))
        for file in ("core.csv", "machine.csv", "targets.jsonl"):
            assert (exported / file).read_bytes() == (direct / file).read_bytes()
        assert read_records(exported / "runs.jsonl") == read_records(direct / "runs.jsonl")


@pytest.mark.parametrize("start, end", [
    ("2026-03-01T12:00:00Z", "2026-03-01t12:00:02.001z"),
    ("2026-03-01 13:00:00.5+01:00", "2026-03-01T07:00:02"),
    (NOON_MS + 999, NOON_MS // 1000 + 2),
])
def test_a_window_and_a_set_of_nodes(cli, server, tmp_path, start, end):
    cli(*flags(server, "window"), "--from", start, "--to", end, "--nodes", "c, a", "out", env={"TZ": "EST5"})
    assert sorted(os.listdir(tmp_path / "out")) == ["a", "c"]
    assert (tmp_path / "out/a/core.csv").read_text().splitlines() == [
        "timestamp,sensor,target,socket,cpu,cycles,time_enabled,time_running",
        *(f"{NOON_MS + 1000 * second},a,/t,{place},{second},2,1"
          for second in (1, 2) for place in ("0,0", "1,9", "1,10"))]
    assert [record["n"] for record in read_records(tmp_path / "out/a/runs.jsonl")] == [-1, -0.5, 2, 5]


def test_a_window_means_what_it_does_to_summary(cli, server):
    window = ["--from", NOON_MS + 1000, "--to", NOON_MS + 3000]
    cli(*flags(server, "window"), "--nodes", "b", "whole")
    cli(*flags(server, "window"), "--nodes", "b", *window, "part")
    expected = cli("summary", "--csv", *window, "whole").stdout
    assert ",15" in expected and cli("summary", "--csv", *window, "part").stdout == expected


@pytest.mark.sanitize
def test_names_from_the_database_stay_inside_their_folder_and_stay_text(cli, server, tmp_path):
    names = ["../up", "..", ".", "", "/abs", "a/b", "a%2Fb", "=1+1", "-rf", "x" * 300, "x" * 301, "tab\there"]
    escaping = {**document(0, "group"), "groups": {"../../g": {"0": {"0": {"cycles": 1.0}}}}}
    with server.client() as client:
        client.db.command("insert", "names", documents=[escaping, *(document(0, name, "=cmd()") for name in names)])
    (tmp_path / "deep").mkdir()
    cli(*flags(server, "names"), "deep/out")
    folders = list((tmp_path / "deep/out").iterdir())
    assert len(folders) == len(names) + 1
    assert sorted(path.parent for path in tmp_path.rglob("*.csv")) == sorted(folders)
    assert [(r.sensor, r.target) for r in read_csv(tmp_path / "deep/out/%3D1%2B1")] == [("'=1+1", "'=cmd()")]


@pytest.mark.sanitize
def test_what_is_not_a_report_is_left_out_and_counted(cli, server, tmp_path):
    power = {"timestamp": NOON, "sensor": "a", "target": "/t", "power": 4.2}
    strange = [power, document(0, target="/u", cycles=-1.0), document(0, target="/v", cycles=0.5),
               document(0, target="/w", cycles="7"), document(0, target="/x", other=1.0), {**document(0), "sensor": 5}]
    with server.client() as client:
        client.db.strange.insert_many([document(0), document(0), *strange, document(1)])
    result = cli(*flags(server, "strange"), "out")
    assert f"{len(strange)} documents that are not reports" in result.stderr
    assert "1 reports that repeat" in result.stderr
    row = {"cycles": 1, "time_enabled": 2, "time_running": 1}
    groups = {"core": {0: {0: row}, 1: {9: row, 10: row}}}
    assert read_csv(tmp_path / "out/a")[1:] == [Report(NOON_MS + 1000, "a", "/t", groups)]


def test_a_change_of_events_never_mixes_under_one_header(cli, server, tmp_path):
    with server.client() as client:
        client.db.changed.insert_many([document(0, cycles=5.0), document(1, faults=6.0)])
    cli(*flags(server, "changed"), "out")
    [part] = (tmp_path / "out/a").glob("part-*")
    assert [r.total("cycles") for r in read_csv(part)] == [15]
    assert [r.total("faults") for r in read_csv(tmp_path / "out/a")] == [18]


def test_progress_shows_on_a_terminal(server, tmp_path):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as device:
        subprocess.run([sensor_binary(), *flags(server, "window"), tmp_path / "out"], stderr=device, check=True,
                       timeout=60)
        assert b"node 1 at 2026-03-01T12:00:00.000Z, 1 reports\r" in terminal.read(4096)


def test_mistakes_are_named(cli, server, tmp_path):
    window = flags(server, "window")
    assert "-r mongodb" in cli("export", "out", expect=2).stderr
    assert "one directory" in cli(*window, expect=2).stderr
    for time in ("yesterday", "2026-02-30", "20260301", "2026-03-01T12"):
        assert "expected a time" in cli(*window, "--from", time, "out", expect=2).stderr
    assert "before --to" in cli(*window, "--from", "1m", "--to", "2m", "out", expect=2).stderr
    assert "holds no report" in cli(*window, "--to", "2020-01-01", "out", expect=1).stderr
    assert "cannot read" in cli(*window, "-U", f"mongodb://127.0.0.1:{free_port()}", "out", expect=1).stderr
    assert not (tmp_path / "out").exists()
    assert 'no report from "z"' in cli(*window, "--nodes", "a,z", "out", expect=1).stderr
    assert len(read_csv(tmp_path / "out/a")) == 4
    assert "not empty" in cli(*window, "out", expect=2).stderr
