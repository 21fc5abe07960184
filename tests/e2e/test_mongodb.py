"""The MongoDB output against real servers."""

import contextlib
import datetime
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest
from support import Report, free_port, read_csv, read_mongodb, read_records, ticks, wait_until
from support.delivery import add_to_spool, assert_drops_equal_the_gap, drops, make_containers
from support.mongo import Mongod, Mongos

CSV = {"type": "csv", "directory": "csv"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Shared by the tests that leave it running; each has a database of its own."""
    with Mongod(tmp_path_factory.mktemp("mongod"), "--setParameter", "enableTestCommands=1") as mongod:
        yield mongod


def fail_next_insert(server, login=(), **how):
    with server.client(**dict(login)) as client:
        client.admin.command("configureFailPoint", "failCommand", mode={"times": 1},
                             data={"failCommands": ["insert"], "appName": "sensor", **how})


@contextlib.contextmanager
def every_insert(server, **how):
    with server.client() as client:
        client.admin.command("configureFailPoint", "failCommand", mode="alwaysOn",
                             data={"failCommands": ["insert"], "appName": "sensor", **how})
        try:
            yield
        finally:
            client.admin.command("configureFailPoint", "failCommand", mode="off")


def in_order(reports):
    return sorted(reports, key=lambda report: (report.timestamp, report.target))


@pytest.mark.lasts(45)
def test_a_server_killed_for_thirty_seconds_gets_every_tick_once(sensors, cgroup, mongod):
    make_containers(cgroup, 5)
    sensor = sensors.start(extra_outputs=[mongod.output()])
    sensor.wait_ticks(5, mongod.reports)
    mongod.kill()
    time.sleep(30)
    mongod.start()
    sensor.wait_log("is back")
    sensor.wait_ticks(1, mongod.reports)
    reports = sensor.stop()
    assert len(ticks(reports)) > 200 and mongod.reports() == reports


@pytest.mark.parametrize("database, options, concern", [
    ("safe", "", {"w": 1, "j": True}), ("chosen", "/?w=1&journal=false", {"w": 1, "j": False})])
def test_a_lone_server_is_asked_to_wait_for_its_journal(sensors, server, database, options, concern):
    """Asked for a majority, MongoDB 8 answers first, and loses its last write in about one kill of five."""
    with server.client() as client:
        client[database].command("profile", 2)
        sensor = sensors.start(output=server.output(database, uri=server.uri + options))
        insert = sensor.wait_for(lambda: client[database].system.profile.find_one({"op": "insert"}), "an insert")
    assert insert["writeConcern"].items() >= concern.items()


@pytest.mark.lasts(20)
def test_a_primary_that_steps_down_leaves_every_tick_stored_once(sensors, cgroup, start_mongod):
    make_containers(cgroup, 5)
    members = [start_mongod("--replSet", "set", "--oplogSize", 50, wait=False) for _ in range(2)]
    for member in members:
        member.wait_ready()
    with members[0].client() as first, members[1].client() as second:
        first.admin.command("replSetInitiate", {
            "_id": "set", "members": [{"_id": i, "host": member.address} for i, member in enumerate(members)],
            "settings": {"heartbeatIntervalMillis": 500, "electionTimeoutMillis": 3000}})
        uri = f"mongodb://{members[0].address},{members[1].address}/?replicaSet=set"
        sensor = sensors.start(extra_outputs=[members[0].output(uri=uri)], frequency=50)

        def primary():
            return next((c for c in (first, second) if c.admin.command("hello")["isWritablePrimary"]), None)

        old = wait_until(primary, "a primary")
        sensor.wait_log("is back")
        sensor.wait_ticks(5, members[1].reports)
        old.admin.command("replSetStepDown", 60, secondaryCatchUpPeriodSecs=30)
        assert wait_until(primary, "another primary") is not old
    sensor.wait_ticks(5, members[1].reports)
    reports = sensor.stop()
    # A secondary applies inserts in parallel, and so stores them in an order of its own.
    for member in members:
        wait_until(lambda: len(member.reports()) >= len(reports), "the member to catch up")
        assert in_order(member.reports()) == reports


@pytest.mark.sanitize
def test_documents_are_hwpc_sensors_and_run_records_lie_beside_them(sensors, cgroup, server):
    [container] = make_containers(cgroup, 1)
    sensor = sensors.start(extra_outputs=[server.output("shape"), CSV], labels={"app.kubernetes.io/name": "$web"})
    container.burn(50)
    sensor.wait_targets(container.target)
    reports = sensor.stop()
    stored = server.reports("shape")
    assert [(r, r.metadata, r.interval_ns) for r in stored] == [(r, r.metadata, r.interval_ns) for r in reports]
    with server.client() as client:
        document = client.shape.reports.find_one({"target": container.target})
        records = list(client.shape.reports_runs.find({}, {"_id": False}))
    assert list(document) == ["_id", "timestamp", "sensor", "target", "groups", "interval_ns", "metadata"]
    assert {type(value) for value in document["groups"]["core"]["0"]["0"].values()} == {float}
    epoch = datetime.datetime(1970, 1, 1)
    assert records == [{**record, "timestamp": epoch + datetime.timedelta(milliseconds=record["timestamp"])}
                       for record in read_records(sensor.directory / "csv/runs.jsonl")]


@pytest.mark.sanitize
def test_an_insert_that_was_stored_but_not_acknowledged_is_not_stored_again(sensors, cgroup, server):
    make_containers(cgroup, 5)
    sensor = sensors.start(extra_outputs=[server.output("doubt")])
    sensor.wait_ticks(2, lambda: server.reports("doubt"))
    fail_next_insert(server, writeConcernError={"code": 64, "errmsg": "waiting for replication timed out"})
    sensor.wait_log("is back")
    fail_next_insert(server, closeConnection=True)
    sensor.wait_log("is back", count=2)
    assert sensor.stop() == server.reports("doubt")


def test_a_server_that_takes_longer_than_a_period_to_answer_is_kept_up_with(sensors, server):
    with every_insert(server, blockConnection=True, blockTimeMS=300):
        sensor = sensors.start(extra_outputs=[server.output("slow")], frequency=20)
        sensor.wait_ticks(60, lambda: server.reports("slow"))
        assert sensor.stop() == server.reports("slow")


def test_a_server_away_past_the_queue_gets_all_but_the_ticks_of_the_drop_records(sensors, cgroup, server):
    make_containers(cgroup, 30)
    with every_insert(server, closeConnection=True):
        sensor = sensors.start(extra_outputs=[server.output("gap", queue_size="128k"), CSV], frequency=20)
        sensor.wait_log("queue is full")
        sensor.wait_ticks(10)
    sensor.wait_ticks(1, lambda: server.reports("gap"))
    everything = sensor.stop()
    with server.client() as client:
        records = list(client.gap.reports_runs.find({"type": "drop"}))
    assert assert_drops_equal_the_gap(everything, server.reports("gap"), records) >= 10


def test_ticks_given_up_unacknowledged_are_an_uncertain_drop_and_the_run_still_ends(sensors, server):
    sensor = sensors.start(extra_outputs=[server.output("unsure"), CSV])
    sensor.wait_ticks(2, lambda: server.reports("unsure"))
    with every_insert(server, namespace="unsure.reports",
                      writeConcernError={"code": 64, "errmsg": "waiting for replication timed out"}):
        sensor.wait_log("is down")
        made = len(ticks(sensor.stop()))
    with server.client() as client:
        records = list(client.unsure.reports_runs.find())
    lost, uncertain = (sum(r["count"] for r in records if r.get("uncertain") is flag) for flag in (False, True))
    assert uncertain and 0 <= made - len(ticks(server.reports("unsure"))) - lost <= uncertain
    assert "stop" in [record["type"] for record in records]


def test_a_reader_that_deletes_sees_again_what_was_stored_but_not_acknowledged(sensors, server):
    """The limit of retrying: the server can only turn away a document that it still holds."""
    sensor = sensors.start(extra_outputs=[server.output("stream")])
    taken = []
    with server.client() as client:
        def take():
            taken.extend(iter(lambda: client.stream.reports.find_one_and_delete({}), None))
            return len(taken) - len({document["_id"] for document in taken})

        sensor.wait_ticks(2, lambda: server.reports("stream"))
        assert not take()
        with every_insert(server, namespace="stream.reports",
                          writeConcernError={"code": 64, "errmsg": "waiting for replication timed out"}):
            sensor.wait_for(take, "a document to come twice")
        reports = sensor.stop()
        take()
    assert len({document["_id"] for document in taken}) == len(reports)
    assert len({(document["_id"], document["timestamp"]) for document in taken}) == len(reports)


@pytest.mark.sanitize
def test_a_damaged_tick_in_a_batch_costs_no_other(sensors, server, tmp_path):
    outputs = [server.output("damaged", spool={"path": tmp_path / "spool.db"}), CSV]
    sensors.start(outputs=outputs).stop()
    old = [Report(timestamp, "old", "/a", {"core": {0: {0: {"cycles": timestamp}}}}) for timestamp in range(1, 6)]
    add_to_spool(tmp_path / "spool.db", old)
    with contextlib.closing(sqlite3.connect(tmp_path / "spool.db")) as spool, spool:
        spool.execute("UPDATE parcels SET body = substr(body, 1, 30) WHERE timestamp_ms % 2")
    sensor = sensors.start(outputs=outputs)
    sensor.wait_ticks(1, lambda: server.reports("damaged"))
    sensor.stop()
    assert [report for report in server.reports("damaged") if report.sensor == "old"] == old[1::2]
    assert [(r["reason"], r["count"]) for r in drops(sensor.directory / "csv")] == [("spool_damaged", 3)]


@pytest.mark.slow
def test_a_sharded_cluster_stores_every_tick_once_and_exports_it(sensors, cgroup, start_mongod, tmp_path):
    make_containers(cgroup, 5)
    sets = {name: start_mongod(role, "--replSet", name, "--oplogSize", 50, "--setParameter", "enableTestCommands=1")
            for name, role in (("config", "--configsvr"), ("one", "--shardsvr"), ("two", "--shardsvr"))}
    for name, member in sets.items():
        with member.client() as client:
            client.admin.command("replSetInitiate", {"_id": name, "members": [{"_id": 0, "host": member.address}]})
    with Mongos(tmp_path / "mongos", "--configdb", f"config/{sets['config'].address}",
                "--setParameter", "enableTestCommands=1") as router, router.client() as client:
        for name in ("one", "two"):
            client.admin.command("addShard", f"{name}/{sets[name].address}")
        client.admin.command("shardCollection", "db.reports", key={"sensor": "hashed", "timestamp": 1})
        client.db.reports.create_index([("sensor", 1), ("timestamp", 1)])
        nodes = {f"node-{n}": sensors.start(name=f"node-{n}", extra_outputs=[router.output(), CSV]) for n in range(6)}
        with every_insert(router, writeConcernError={"code": 64, "errmsg": "waiting for replication timed out"}):
            for sensor in nodes.values():
                sensor.wait_log("is down.*replication timed out")
        for sensor in nodes.values():
            sensor.wait_log("is back")
        written = {name: sensor.stop() for name, sensor in nodes.items()}
        shards = [sets[name].reports() for name in ("one", "two")]
        assert all(shards) and not {r.sensor for r in shards[0]} & {r.sensor for r in shards[1]}
        sensors.run("export", tmp_path / "out", "-c", nodes["node-0"].config_path)
    for name, reports in written.items():
        assert [r for r in shards[0] + shards[1] if r.sensor == name] == reports == read_csv(tmp_path / "out" / name)


def test_a_killed_sensor_leaves_nothing_in_shared_memory(sensors, server):
    for sensor in (sensors.start(), sensors.start(output=server.output("killed"))):
        sensor.kill()
        assert not list(Path("/dev/shm").glob(f"*-{sensor.pid}"))


def test_two_sensors_of_one_name_do_not_pass_for_each_others_retries(sensors, server):
    twins = [sensors.start(extra_outputs=[server.output("twins")]) for _ in range(2)]
    twins[1].wait_ticks(3)
    assert sum(len(twin.stop()) for twin in twins) == len(server.reports("twins"))


def test_dotted_names_wide_ticks_and_the_size_limit(sensors, server, tmp_path):
    """No machine here has 256 CPUs or such a report, so they come from a spool."""
    output = server.output("limits", spool={"path": tmp_path / "spool.db"})
    sensors.start(output=output).stop()

    def report(timestamp, target, cpus=1, padding=0):
        rows = {cpu: {"INST_RETIRED.ANY": cpu, "energy.total": 2**53 + 1} for cpu in range(cpus)}
        return Report(timestamp, "old", target, {"core.v2": {0: rows}}, {"label_a.b": "x" * padding})

    wide = [report(1000, f"/{number:03}", cpus=256) for number in range(160)]
    large = [report(2000, "/a"), report(2000, "/b", padding=(16 << 20) - 1000), report(2000, "/c")]
    oversized = [report(3000, "/a"), report(3000, "/b", padding=16 << 20), report(3000, "/c")]
    add_to_spool(tmp_path / "spool.db", wide + large + oversized)
    sensor = sensors.start(outputs=[output, CSV])
    sensor.wait_log('left out the report of "/b".*over MongoDB\'s limit')
    sensor.stop()
    assert [r for r in server.reports("limits") if r.sensor == "old"] == wide + large + oversized[::2]
    assert [(r["reason"], r["first_timestamp"], r["count"]) for r in drops(sensor.directory / "csv")] == \
        [("refused", 3000, 1)]


def test_a_document_that_the_server_refuses_holds_up_no_other(sensors, cgroup, server):
    refused, _ = make_containers(cgroup, 2)
    with server.client() as client:
        client.picky.create_collection("reports", validator={"target": {"$ne": refused.target}})
    sensor = sensors.start(extra_outputs=[server.output("picky")])
    sensor.wait_log("refused a document.*validation")
    assert [r for r in sensor.stop() if r.target != refused.target] == server.reports("picky")


@pytest.mark.lasts(10)
def test_shutdown_does_not_wait_for_a_frozen_server(sensors, server, tmp_path):
    output = server.output("frozen", spool={"path": tmp_path / "spool.db"})
    sensor = sensors.start(extra_outputs=[output])
    sensor.wait_ticks(2, lambda: server.reports("frozen"))
    server.process.send_signal(signal.SIGSTOP)
    try:
        sensor.wait_ticks(3)
        earlier = sensor.stop(timeout=12)
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert "does not answer" in sensor.log() and "spooled" in sensor.log()
    again = sensors.start(extra_outputs=[output])
    again.wait_ticks(1, lambda: server.reports("frozen"))
    assert earlier + again.stop() == server.reports("frozen")


@pytest.mark.lasts(10)
def test_tls_and_authentication(sensors, start_mongod, tmp_path):
    for name in ("server", "stranger"):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1",
                        "-nodes", "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-days", "2",
                        "-keyout", f"{name}.pem", "-out", f"{name}.crt"], cwd=tmp_path, check=True, capture_output=True)
    certificate, pem = tmp_path / "server.crt", tmp_path / "server.pem"
    pem.write_text(pem.read_text() + certificate.read_text())
    mongod = start_mongod("--auth", "--tlsMode", "requireTLS", "--tlsCertificateKeyFile", pem,
                          "--tlsCAFile", certificate, "--tlsAllowConnectionsWithoutCertificates")
    tls = {"tls": True, "tlsCAFile": str(certificate)}
    with mongod.client(**tls) as client:
        client.admin.command("createUser", "owner", pwd="owner", roles=["root"])
    with mongod.client(username="owner", password="owner", **tls) as client:
        client.admin.command("createUser", "writer", pwd="s3cret/@", roles=[{"role": "readWrite", "db": "db"}])

    def output(login="writer:s3cret%2F%40@", authority=certificate, **keys):
        return mongod.output(uri=f"mongodb://{login}{mongod.address}/?tls=true&tlsCAFile={authority}", **keys)

    good = sensors.start(extra_outputs=[output(), CSV])
    good.wait_ticks(2)
    assert good.stop() == mongod.reports(username="writer", password="s3cret/@", **tls)
    assert "s3cret" not in good.log() + (good.directory / "csv/runs.jsonl").read_text()

    for denied in (output("writer:s3cret-not@"), output(""), output(database="other")):
        message = sensors.run(config=sensors.config(output=denied), expect=1).stderr
        assert "rejected the credentials" in message and "s3cret" not in message
    assert "missing.crt" in sensors.run(config=sensors.config(output=output(authority="missing.crt")), expect=1).stderr
    wary = sensors.start(output=output(authority=tmp_path / "stranger.crt"))
    wary.wait_log("is down.*certificate")
    wary.kill()


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A server that wants a login, and its owner's client."""
    with Mongod(tmp_path_factory.mktemp("mongod"), "--auth", "--setParameter", "enableTestCommands=1") as mongod:
        with mongod.client() as client:
            client.admin.command("createUser", "owner", pwd="owner", roles=["root"])
        with mongod.client(username="owner", password="owner") as owner:
            owner.admin.command("createRole", "inserter", roles=[], privileges=[
                {"resource": {"db": "", "collection": name}, "actions": ["insert"]}
                for name in ("reports", "reports_runs")])
            yield mongod, owner


def writer(guarded, name, **keys):
    """Makes a user that may only insert, and returns its output to the database of the same name."""
    mongod, owner = guarded
    owner.admin.command("createUser", name, pwd="s3cret", roles=["inserter"])
    return mongod.output(name, uri=f"mongodb://{name}:s3cret@{mongod.address}", **keys)


@pytest.mark.parametrize("name, how", [("cut", {"closeConnection": True}), ("stopping", {"errorCode": 91})])
def test_a_login_that_is_cut_short_is_no_denial(sensors, guarded, name, how):
    _, owner = guarded
    output = writer(guarded, name)
    owner.admin.command("configureFailPoint", "failCommand", mode={"times": 4},
                        data={"failCommands": ["saslStart", "saslContinue"], "appName": "sensor", **how})
    sensor = sensors.start(extra_outputs=[output])
    sensor.wait_log("is back")
    assert sensor.stop() == read_mongodb(owner[name].reports)
    assert "credentials" not in sensor.log()


@pytest.mark.parametrize("name", ["rotated", "revoked", "spooled"])
def test_a_denial_is_an_outage_after_a_write_or_with_a_spool(sensors, guarded, tmp_path, name):
    mongod, owner = guarded
    output = writer(guarded, name, **({"spool": {"path": tmp_path / "spool.db"}} if name == "spooled" else {}))
    if name == "spooled":
        owner.admin.command("updateUser", name, pwd="other")
    sensor = sensors.start(extra_outputs=[output])
    if name != "spooled":
        sensor.wait_ticks(1, lambda: read_mongodb(owner[name].reports))
        owner.admin.command("updateUser", name, **({"pwd": "other"} if name == "rotated" else {"roles": []}))
        fail_next_insert(mongod, {"username": "owner", "password": "owner"}, closeConnection=True)
    sensor.wait_log("error: .*stores nothing.*rejected the credentials")
    sensor.wait_ticks(15)
    owner.admin.command("updateUser", name, pwd="s3cret", roles=["inserter"])
    sensor.wait_ticks(1, lambda: read_mongodb(owner[name].reports))
    assert sensor.stop() == read_mongodb(owner[name].reports)
    assert "s3cret" not in sensor.log()


@pytest.mark.parametrize("collection", ["reports", "reports_runs"])
def test_a_time_series_collection_is_refused(sensors, guarded, collection):
    database = guarded[1][f"series_{collection}"]
    database.create_collection(collection, timeseries={"timeField": "timestamp"})
    config = sensors.config(output=writer(guarded, database.name))
    assert f'"{collection}" is a time-series' in sensors.run("--duration", "5s", config=config, expect=1).stderr
    assert not database[collection].find_one()


@pytest.mark.parametrize("keys", [
    {"uri": "mongodb://"},
    {"uri": "mongodb://user:s3cret@127.0.0.1:notaport"},
    {"uri": "mongodb://user:s3cret/s3cret?s3cret@127.0.0.1"},
    {"uri": "mongodb://user:s3cret%s3cret@127.0.0.1"},
    {"uri": "mongodb://user:s3cret@s3cret@127.0.0.1"},
    {"uri": "mongodb://127.0.0.1:1/s3cret@127.0.0.1"},
    {"uri": "mongodb://127.0.0.1:1/?tlsCertificateKeyFilePassword=s3cret&s3cret"},
    {"database": "a.b"},
    {"collection": "system.users"},
])
def test_a_malformed_output_exits_2_without_its_secret(sensors, keys):
    output = {"type": "mongodb", "uri": f"mongodb://127.0.0.1:{free_port()}", "database": "d", "collection": "c"}
    message = sensors.run("--duration", "1s", config=sensors.config(output=output | keys), expect=2).stderr
    assert next(iter(keys)) in message and "s3cret" not in message
