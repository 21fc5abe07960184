"""What version 0.1.0 stored opens whole. The files are one run, in each of its stores."""

import collections
import csv
import io
import shutil
from decimal import Decimal

import bson
import pytest
from support import ROOT, read_csv, read_jsonl, read_records, totals

STORED = ROOT / "tests/data/format-1"
REPORTS = read_jsonl(STORED / "jsonl/reports.jsonl", complete=True)
RECORDS = read_records(STORED / "csv/runs.jsonl", complete=True)
NAMES = {"/docker/" + "a" * 64: "web", "/docker/" + "b" * 64: "db", "/system.slice/backup.service": "backup.service",
         "all": ""}


def documents(collection):
    return bson.decode_all((STORED / f"mongodb/{collection}.bson").read_bytes())


def without_ids(found):
    return [{key: value for key, value in document.items() if key != "_id"} for document in found]


def seconds_by_target(store):
    """CSV keeps the interval of an irregular tick only, in its run record."""
    irregular = {record["timestamp"]: record["interval_ns"] for record in RECORDS if "interval_ns" in record}
    seconds = collections.Counter()
    for report in REPORTS:
        interval_ns = irregular.get(report.timestamp, 200_000_000) if store == "csv" else report.interval_ns
        seconds[report.target] += Decimal(interval_ns) / 10 ** 9
    return seconds


@pytest.mark.sanitize
@pytest.mark.parametrize("store", ["csv", "jsonl"])
def test_the_summary_equals_an_independent_sum(cli, store):
    rows = list(csv.DictReader(io.StringIO(cli("summary", STORED / store, "--csv").stdout)))
    targets = {row["target"]: row for row in rows if row["scope"] in ("workload", "machine")}
    assert {target: row["name"] for target, row in targets.items()} == NAMES
    assert {target: Decimal(row["seconds"]) for target, row in targets.items()} == seconds_by_target(store)
    for event in ("cpu-clock", "page-faults"):
        assert {target: int(row[event] or 0) for target, row in targets.items()} == totals(REPORTS, event)
    for domain in ("pkg", "dram"):
        expected = {("machine" if target == "all" else "workload", target): microjoules
                    for target, microjoules in totals(REPORTS, f"{domain}_uj").items()}
        for scope in ("idle", "unattributed"):
            expected[scope, "all"] = totals(REPORTS, f"{domain}_{scope}_uj")["all"]
        assert {(row["scope"], row["target"]): Decimal(row[f"{domain}_joules"]) * 10 ** 6 for row in rows} == expected


@pytest.mark.sanitize
def test_an_export_of_the_documents_equals_the_csv(cli, mongod, tmp_path):
    with mongod.client() as client:
        for collection in ("reports", "reports_runs"):
            client.db[collection].insert_many(documents(collection))
    cli("export", "out", config={"output": mongod.output()})
    exported = tmp_path / "out/node-1"
    assert read_csv(exported, complete=True) == REPORTS
    for path in [*STORED.glob("csv/*.csv"), STORED / "csv/targets.jsonl"]:
        assert (exported / path.name).read_bytes() == path.read_bytes()
    assert read_records(exported / "runs.jsonl") == RECORDS


@pytest.mark.sanitize
def test_the_spool_is_delivered_as_the_documents(sensors, mongod, tmp_path):
    spool = shutil.copy(STORED / "spool.db", tmp_path)
    sensor = sensors.start(output=mongod.output(spool={"path": spool}))
    sensor.wait_ticks(1, lambda: [report for report in mongod.reports() if report.sensor == "test"])
    sensor.stop()
    with mongod.client() as client:
        for collection in ("reports", "reports_runs"):
            delivered = client.db[collection].find({"sensor": "node-1"}).sort("$natural")
            assert without_ids(delivered) == without_ids(documents(collection))
