"""Four sensors, one MongoDB and one Prometheus give one bill. RAPL and the API server are simulated."""

import collections
import contextlib
import json
import re
import time
import types

import pytest
import yaml

from support import ROOT, Cgroup, Mongod, Sensors, Sysfs, free_port, wait_until
from support.mongo import Mongos
from support.pods import CLEAN_ENVIRONMENT, ScriptedApiServer, make_container
from support.power import drawing
from support.prometheus import Prometheus

FILES = ROOT / "docker/chart/sensor/files"
KEYS = ("namespace", "owner_kind", "owner_name")
WEB, NIGHTLY, ONCE = ("shop", "Deployment", "web"), ("batch", "CronJob", "nightly"), ("rare", "Job", "once")
BARE = ("shop", None, None)
MODEL = {"format": 1, "machine": "", "meters": [
    {"socket": 0, "domain": "pkg", "inputs": ["cpu_time"], "idle_watts": 20, "joules_per_cpu_second": 15}]}


def add_pods(api):
    def add(name, namespace, kind=None, owner=None, **keys):
        owners = [{"kind": kind, "name": owner, "controller": True}] if kind else []
        metadata = api.add_pod(name, ownerReferences=owners, **keys)["metadata"]
        metadata["namespace"] = namespace
        return metadata["uid"]

    return {WEB: add("web-5d4f8-x", "shop", "ReplicaSet", "web-5d4f8", labels={"pod-template-hash": "5d4f8"}),
            NIGHTLY: add("nightly-29000000-x", "batch", "Job", "nightly-29000000"),
            ONCE: add("once-x", "rare", "Job", "once"), BARE: add("debug", "shop")}


class Node:
    def __init__(self, stack, directory, api, pods, watts, **keys):
        self.cgroup = stack.enter_context(Cgroup.scratch())
        self.sensors = stack.enter_context(Sensors(directory, self.cgroup))
        self.pods, self.port, self.reports = pods, free_port(), []
        sysfs = Sysfs(directory / "sys")
        package = watts and sysfs.add_zone("package-0")
        self.watts = {package: watts, sysfs.add_zone("dram", package): watts / 8} if watts else {}
        self.keys = {"name": directory.name, "frequency": 200, "sysfs_root": str(sysfs), "energy": "auto",
                     "names": False, "kubernetes": api.config(), "system": None,
                     "select": {"deny": {"annotation_sensor/monitor": "false"}},
                     "http": {"port": self.port, "kepler": True, "totals_by": ["kind", list(KEYS)]}, **keys}
        self.services = [make_container(self.cgroup, pods[owner]) for owner in (WEB, BARE)]
        self.services.append(self.cgroup.make("machine.slice/machine-qemu-1-db.scope"))

    def start(self, mongo):
        outputs = [mongo.output(), {"type": "csv", "directory": self.sensors.directory / "csv"}]
        self.sensor = self.sensors.start(prefix=CLEAN_ENVIRONMENT, extra_outputs=outputs, **self.keys)
        self.sensor.wait_log("watching the 4 pods")
        self.sensor.wait_ticks(2)

    def stop(self):
        self.reports += self.sensor.stop()

    def work(self, *jobs):
        for owner in jobs:
            counters = self.sensor.open_counters()
            job = make_container(self.cgroup, self.pods[owner])
            self.sensor.wait_for(lambda: self.sensor.open_counters() > counters, "the job's counters")
            job.burn(30)
            self.cgroup.child(job.target.rsplit("/", 1)[0]).remove()
            self.sensor.wait_counters(counters)
        for service in self.services:
            service.burn(20)


@contextlib.contextmanager
def run_fleet(directory, mongo):
    """The second node restarts, the third has a model, and the fourth has no meter."""
    with contextlib.ExitStack() as stack:
        api = stack.enter_context(ScriptedApiServer(directory))
        pods = add_pods(api)
        (directory / "model.json").write_text(json.dumps(MODEL))
        nodes = [Node(stack, directory / f"node-{n}", api, pods, watts, **keys) for n, (watts, keys) in enumerate([
            (40, {"idle_watts": {"pkg": 10}}), (80, {}), (60, {"model": directory / "model.json"}), (0, {})])]
        prometheus = stack.enter_context(Prometheus(directory, *(node.port for node in nodes)))
        stack.enter_context(drawing({zone: watts for node in nodes for zone, watts in node.watts.items()}))

        def wait_scrapes(count):
            for node in nodes:
                node.sensor.wait_ticks(2)
            since = time.time()

            def enough():
                now = time.time()
                found = prometheus.query(f"sum_over_time(up[{int((now - since) * 1000) + 1}ms]) >= {count}", time=now)
                return len(found) == len(nodes)

            wait_until(enough, f"{count} scrapes of each node", timeout=300, interval=0.5)

        began = int(time.time())
        for node in nodes:
            node.start(mongo)
        for node in nodes:
            node.work(NIGHTLY)
        wait_scrapes(8)
        nodes[1].stop()
        nodes[1].start(mongo)
        nodes[1].work(NIGHTLY, NIGHTLY)
        nodes[0].work(ONCE)
        # increase() adds half a scrape to each series, which is under 2 % only of one that has had this many.
        wait_scrapes(32)
        live = time.time()
        for node in nodes:
            node.stop()
        yield types.SimpleNamespace(nodes=nodes, mongo=mongo, prometheus=prometheus, began=began, live=live)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Mongod(tmp_path_factory.mktemp("mongod")) as mongo, run_fleet(tmp_path_factory.mktemp("fleet"), mongo) as run:
        yield run


def joules_by(keys, results):
    sums = collections.Counter()
    for result in results:
        if result["metric"].get("domain", "pkg") == "pkg":
            sums[tuple(result["metric"].get(key) for key in keys)] += float(result["value"][1])
    return dict(sums)


def check_bill(fleet):
    pipeline = json.loads((ROOT / "config/queries/energy-by-owner.json").read_text())
    with fleet.mongo.client() as client:
        rows = {tuple(row[key] for key in KEYS): row for row in client.db.reports.aggregate(pipeline)}
    summary = json.loads(fleet.nodes[0].sensors.run(
        "summary", "--json", "--by", ",".join(KEYS), *(node.sensors.directory / "csv" for node in fleet.nodes)).stdout)
    files = {tuple(row[key] or None for key in KEYS): row for row in summary if row["scope"] == "workload"}
    assert rows.keys() == files.keys() >= {WEB, NIGHTLY, ONCE, BARE}
    for owner, row in rows.items():
        reports = [report for node in fleet.nodes for report in node.reports
                   if report.target != "all" and tuple(map(report.metadata.get, KEYS)) == owner]
        for domain in ("pkg", "dram"):
            assert row[f"{domain}_uj"] == round(files[owner][f"{domain}_joules"] * 1e6) \
                == sum(report.total(f"{domain}_uj", "energy") for report in reports) > 0
        assert (row["reports"], row["accel_uj"]) == (len(reports), None)
        assert row["unmetered_reports"] == sum(report.sensor == "node-3" for report in reports)

    by_owner = {owner: row["pkg_uj"] / 1e6 for owner, row in rows.items() if owner[0]}
    by_namespace = {(name,): sum(joules for owner, joules in by_owner.items() if owner[0] == name)
                    for name, _, _ in by_owner}
    rules = yaml.safe_load((FILES / "recording-rules.yaml").read_text())["groups"][0]["rules"]
    for keys, expected, series, rule in [
        (KEYS[:1], by_namespace, "sensor_namespace_energy_joules_total", rules[0]),
        (KEYS, by_owner, f'sensor_total_energy_joules_total{{by="{",".join(KEYS)}"}}', rules[1]),
    ]:
        increase = fleet.prometheus.query(f"increase({series}[1h])", time=fleet.live + 600)
        assert joules_by(keys, increase) == pytest.approx(expected, rel=0.02)
        # The run is short, so a second stands for each of the rule's minutes.
        quick = rule["expr"].replace("[1m] offset 30s", "[1s] offset 1s").replace("offset 90s", "offset 2s")
        steps = [result for second in range(fleet.began, int(fleet.live) + 5)
                 for result in fleet.prometheus.query(quick, time=second)]
        assert joules_by(keys, steps) == pytest.approx(expected, rel=0.001)


@pytest.mark.lasts(30)
def test_files_mongodb_and_prometheus_agree_on_the_bill(fleet):
    check_bill(fleet)


@pytest.mark.slow
def test_they_agree_with_a_sharded_mongodb(start_mongod, tmp_path):
    sets = {name: start_mongod(role, "--replSet", name, "--oplogSize", 50)
            for name, role in (("config", "--configsvr"), ("one", "--shardsvr"), ("two", "--shardsvr"))}
    for name, member in sets.items():
        with member.client() as client:
            client.admin.command("replSetInitiate", {"_id": name, "members": [{"_id": 0, "host": member.address}]})
    with Mongos(tmp_path / "mongos", "--configdb", f"config/{sets['config'].address}") as router:
        with router.client() as client:
            for name in ("one", "two"):
                client.admin.command("addShard", f"{name}/{sets[name].address}")
            client.admin.command("shardCollection", "db.reports", key={"sensor": "hashed", "timestamp": 1})
        with run_fleet(tmp_path, router) as fleet:
            check_bill(fleet)
            assert all(sets[name].reports() for name in ("one", "two"))


def test_every_query_of_the_dashboard_returns_data(fleet):
    dashboard = json.loads((FILES / "dashboard.json").read_text())
    variables = {"__rate_interval": "5s", "__range": "1h"}
    for variable in dashboard["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        offered = {result["metric"][label] for result in fleet.prometheus.query(metric, time=fleet.live)}
        assert offered and variable["current"]["value"] in offered | {"$__all"}
        variables[variable["name"]] = variable.get("allValue", variable["current"]["value"])
    shown = collections.defaultdict(dict)
    for panel in dashboard["panels"]:
        for target in panel.get("targets", []):
            results = fleet.prometheus.query(re.sub(r"\$(\w+)", lambda m: variables[m[1]], target["expr"]),
                                             time=fleet.live)
            assert results, target["expr"]
            for result in results:
                legend = re.sub(r"{{(\w+)}}", lambda m: result["metric"].get(m[1], ""), target["legendFormat"])
                shown[panel["title"]][legend] = float(result["value"][1])
    assert shown["Sensors"] == {"": 4} and shown["Nodes without this meter"] == {"": 1}
    assert shown["Nodes by method"]["learned"] >= 1 and shown["Power models"]["error of the worst model"] > 0
    assert shown["Power by node"] == pytest.approx({"node-0": 40, "node-1": 80, "node-2": 60}, rel=0.3)
    assert shown["Power by workload"].keys() == {"shop/web", "shop/", "batch/nightly", "rare/once"}


@pytest.mark.parametrize("page", ["fleet", "monitoring", "kepler"])
def test_every_query_of_the_manual_returns_data(fleet, page):
    blocks = re.findall(r"^```promql\n(.*?)^```", (ROOT / f"docs/{page}.md").read_text(), re.M | re.S)
    queries = [query for block in blocks for query in block.splitlines() if query and not query.startswith("#")]
    rules = yaml.safe_load((FILES / "recording-rules.yaml").read_text())["groups"][0]["rules"]
    assert queries
    for query in queries:
        # This Prometheus has not run for long enough to record, so a subquery stands in for a rule.
        for rule in rules:
            query = re.sub(re.escape(rule["record"]) + r"(\{.*?\})?\[\w+\]",
                           lambda _: f"({rule['expr']})[10m:1m]", query)
        assert fleet.prometheus.query(query, time=fleet.live + 120 * ("[10m:1m]" in query)), query
