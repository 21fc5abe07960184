"""The corners of delivery: every tick that was made is stored, or is in a `drop` record."""

import os
import shutil
import socket
import stat
import time

import pytest
from support import Listener, parse_jsonl, read_csv, ticks
from support.delivery import (SOFTWARE_EVENTS, assert_accounted_for, assert_drops_equal_the_gap, drops, limit_files,
                              make_containers, read_parts, records_of)

CSV = {"type": "csv", "directory": "csv"}
WIDE = {"core": {"events": SOFTWARE_EVENTS}}


def run(sensors, count=3, **keys):
    sensor = sensors.start(**keys)
    sensor.wait_ticks(count)
    return sensor.stop()


def test_ticks_spooled_for_a_socket_go_into_a_directory_that_has_later_rows(sensors, cli, tmp_path):
    spool, csv = {"path": tmp_path / "spool.db"}, {"type": "csv", "directory": tmp_path / "out"}
    made = run(sensors, extra_outputs=[Listener().output(spool=spool)])
    made += run(sensors, extra_outputs=[csv])
    made += run(sensors, extra_outputs=[{**csv, "spool": spool}])
    assert sorted(read_parts(tmp_path / "out"), key=lambda report: report.timestamp) == made
    assert len(records_of(tmp_path / "out", "stop")) == 3
    cli("summary", tmp_path / "out")


@pytest.mark.sanitize
@pytest.mark.parametrize("victim", ["", "spool.db", "spool.db-wal"], ids=["directory", "file", "log"])
def test_a_spool_that_is_removed_is_made_again_with_all_its_ticks(sensors, tmp_path, victim):
    listener = Listener()
    output = listener.output(spool={"path": tmp_path / "state/spool.db"})
    sensor = sensors.start(extra_outputs=[output])
    sensor.wait_ticks(4)
    (os.unlink if victim else shutil.rmtree)(tmp_path / "state" / victim)
    sensor.wait_log("its spool was removed, and has been made again")
    sensor.wait_ticks(2)
    made = sensor.stop()
    with listener:
        made += run(sensors, 1, extra_outputs=[output])
        listener.wait_closed()
    assert listener.reports(complete=True) == made


def test_a_spool_that_cannot_be_made_again_is_a_recorded_loss(sensors, tmp_path):
    sensor = sensors.start(extra_outputs=[Listener().output(spool={"path": tmp_path / "state/spool.db"}), CSV])
    sensor.wait_ticks(4)
    (tmp_path / "state").rename(tmp_path / "gone")
    (tmp_path / "state").touch()
    shutil.rmtree(tmp_path / "gone")
    made = sensor.stop()
    if "made again with" not in sensor.log():  # it may have been, between the first two steps
        assert "for the next start" not in sensor.log()
        assert_drops_equal_the_gap(made, [], drops(sensor.directory / "csv"))


def test_the_spool_is_private_also_if_it_was_not(sensors, tmp_path):
    for _ in range(2):
        sensor = sensors.start(extra_outputs=[Listener().output(spool={"path": tmp_path / "spool.db"})])
        sensor.wait_ticks(2)
        files = list(tmp_path.glob("spool.db*"))
        assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600, 0o600]
        sensor.kill()
        for file in files:
            file.chmod(0o644)


@pytest.mark.sanitize
@pytest.mark.parametrize("waits_for_data", [False, True], ids=["at once", "after the first bytes"])
def test_a_backlog_is_not_poured_into_a_connection_that_is_closed_unread(sensors, cgroup, waits_for_data):
    make_containers(cgroup, 3)
    listener = Listener()
    sensor = sensors.start(extra_outputs=[listener.output(), CSV])
    sensor.wait_ticks(15)
    with socket.create_server((listener.host, listener.port)) as proxy, proxy.accept()[0] as connection:
        if waits_for_data:
            connection.recv(1, socket.MSG_PEEK)
            time.sleep(0.2)
    with listener:
        sensor.wait_ticks(1, listener.reports)
        made = sensor.stop()
        listener.wait_closed()
    records = drops(sensor.directory / "csv")
    assert_accounted_for(made, listener.reports(), records)
    assert len(ticks(made)) - len(ticks(listener.reports())) <= 1
    assert all(record["uncertain"] and record["reason"] == "connection_lost" for record in records)


@pytest.mark.parametrize("unix", [False, True], ids=["tcp", "unix"])
@pytest.mark.parametrize("returns", [False, True], ids=["for good", "for a moment"])
def test_what_a_peer_leaves_unread_is_an_uncertain_drop(sensors, tmp_path_factory, unix, returns):
    listener = Listener(path=tmp_path_factory.mktemp("s") / "s" if unix else None)
    with listener:
        sensor = sensors.start(extra_outputs=[{"type": "socket", "path": listener.path} if unix else listener.output(),
                                              CSV])
        sensor.wait_ticks(2, listener.reports)
        listener.reading = False
        sensor.wait_ticks(25)
    listener.reading = True
    if returns:
        listener.start()
        sensor.wait_ticks(1, listener.reports)
    made = sensor.stop()
    listener.stop()
    assert len(ticks(made)) - len(ticks(listener.reports())) > 20
    assert_accounted_for(made, listener.reports(), drops(sensor.directory / "csv"))


def test_what_a_reader_leaves_in_a_named_pipe_is_an_uncertain_drop(sensors, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    sensor = sensors.start(extra_outputs=[{"type": "jsonl", "path": tmp_path / "pipe"}, CSV])
    sensor.wait_ticks(2)
    got = os.read(reader, 1 << 20)
    sensor.wait_ticks(3)
    os.close(reader)
    assert_accounted_for(sensor.stop(), parse_jsonl(got), drops(sensor.directory / "csv"))


@pytest.mark.sanitize
def test_ticks_that_the_last_spooling_evicts_are_recorded(sensors, cgroup, tmp_path):
    make_containers(cgroup, 100)
    listener = Listener()
    outputs = [listener.output(spool={"path": tmp_path / "spool.db", "max_size": "1M"}),
               {"type": "csv", "directory": tmp_path / "csv"}]
    sensor = sensors.start(outputs=outputs, frequency=20, container=WIDE)
    sensor.wait_log("spool is full")
    sensor.stop()
    with listener:
        sensors.start(outputs=outputs, frequency=1000, container=WIDE).stop()
        listener.wait_closed()
    assert assert_drops_equal_the_gap(read_csv(tmp_path / "csv"), listener.reports(), drops(tmp_path / "csv"))


@pytest.mark.sanitize
def test_a_full_file_of_rows_does_not_keep_out_the_last_records(sensors, cgroup, listener):
    make_containers(cgroup, 30)
    sensor = sensors.start(outputs=[CSV, listener.output()], container=WIDE, frequency=20)
    limit_files(sensor.pid, 100_000)
    sensor.wait_log("is down.*core.csv")
    sensor.stop()
    listener.wait_closed()
    out = sensor.directory / "csv"
    assert assert_drops_equal_the_gap(listener.reports(), read_csv(out, complete=True), drops(out))
    [stop] = records_of(out, "stop")
    assert stop["ticks"] == len(ticks(listener.reports()))


def test_a_cap_alone_rotates_and_deletes(sensors, cgroup):
    make_containers(cgroup, 30)
    sensor = sensors.start(extra_outputs=[{**CSV, "rotate": {"keep_size": "64k"}}], frequency=20)
    sensor.wait_log("past the retention cap")
    made = sensor.stop()
    kept = read_parts(sensor.directory / "csv")
    assert 0 < len(kept) < len(made) and kept == made[-len(kept):]
