"""totals_by, the zeros that let increase() see all of a counter, and Kepler's families. RAPL is simulated."""

import os
import signal
import socket

import pytest

from support import free_port, totals
from support.pods import CLEAN_ENVIRONMENT, ScriptedApiServer, make_container
from support.power import drawing
from support.prometheus import Scrape, fetch

RULES = [{"name": "pods", "kind": "container", "pattern": "^/(?<namespace>[a-z]+)/(?<team>[^/]+)/[^/]+$"}]
PROMETHEUS = {"User-Agent": "Prometheus/2", "X-Prometheus-Scrape-Timeout-Seconds": "10"}
CPU = "sensor_namespace_cpu_seconds_total"
NODE = {"node_name", "zone", "path"}
CONTAINER = {"node_name", "container_id", "container_name", "runtime", "state", "pod_id"}
POD = {"node_name", "pod_id", "pod_name", "pod_namespace", "state"}
VM = {"node_name", "vm_id", "vm_name", "hypervisor", "state"}
# As Kepler's reference of its metrics has them.
KEPLER = {
    **{f"kepler_node_cpu_{part}{unit}": NODE for part in ("", "active_", "idle_")
       for unit in ("joules_total", "watts")},
    **{f"kepler_{level}_cpu_{unit}": labels | {"zone"} for unit in ("joules_total", "watts")
       for level, labels in (("container", CONTAINER), ("pod", POD), ("vm", VM))},
    "kepler_container_cpu_seconds_total": CONTAINER,
    "kepler_node_cpu_usage_ratio": {"node_name"},
    "kepler_node_cpu_info": {"processor", "vendor_id", "model_name", "physical_id", "core_id"},
}


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def serve(sensors, port):
    return lambda http=(), **keys: sensors.start(**{"rules": RULES, "http": {"port": port, **dict(http)}, **keys})


def settled(sensor, port):
    """A scrape, by a client of its own, that has had its zeros and a tick that began after this call."""
    def scrape():
        return Scrape(port, headers={"User-Agent": "settle"})

    wanted = scrape().values("sensor_ticks_total")[0] + 3
    sensor.wait_for(lambda: scrape().values("sensor_output_written_ticks_total", output="http")[0] >= wanted, "ticks")
    return scrape()


def seconds(sensor, *cgroups):
    return [pytest.approx(sum(sensor.totals()[cgroup.target] for cgroup in cgroups) / 1e9)]


@pytest.mark.sanitize
def test_totals_have_every_target_with_one_of_their_keys_and_outlive_it(serve, port, cgroup):
    red, other_red, blue = (cgroup.make(path) for path in ("shop/red/a", "batch/red/a", 'shop/bl"ue/a'))
    docker = cgroup.make("docker/" + "a" * 64)
    sensor = serve({"keep_ended": "1ms", "totals_by": ["Runtime", ["namespace", "team"], ["label_a.b/c", "team"]]},
                   labels={"a.b/c": "x"})
    for each in (red, other_red, blue, docker):
        each.burn(20)
        each.remove()
    sensor.wait_for(lambda: not settled(sensor, port).values("sensor_cpu_seconds_total", kind="container"), "the end")
    scrape = settled(sensor, port)
    scrape.lint()
    name = "sensor_total_cpu_seconds_total"
    assert scrape.values(name, by="runtime") == scrape.values(name, runtime="docker") == seconds(sensor, docker)
    assert scrape.values(name, by="namespace,team", namespace="shop", team="red") == seconds(sensor, red)
    assert scrape.values(name, by="namespace,team", team='bl\\"ue') == seconds(sensor, blue)
    assert scrape.values(name, by="label_a.b/c,team", label_a_b_c="x", team="red") == seconds(sensor, red, other_red)
    assert scrape.values(name, by="label_a.b/c,team", team=None) == seconds(sensor, docker)


def test_a_total_without_room_is_counted_and_takes_none_from_the_others(serve, port, cgroup):
    for i in range(30):
        cgroup.make(f"shop/team-{i}/a")
    sensor = serve({"max_series": 150, "totals_by": ["team", "kind"], "kepler": True})
    scrape = settled(sensor, port)
    teams = len(scrape.values("sensor_total_cpu_seconds_total", by="team"))
    containers = len(scrape.values("kepler_container_cpu_seconds_total"))
    assert len(scrape.series) <= max(150, 60 + os.cpu_count()) and 0 < teams < 30
    assert scrape.values("sensor_omitted_sums") == [60 - teams - containers]
    assert scrape.values("sensor_total_cpu_seconds_total", by="kind") == [0]
    sensor.wait_log("no room for .* sums")


@pytest.mark.parametrize("totals_by, message", [
    ("namespace,owner_name", "several go in a list"), ([[]], "1 to 8 keys"), ([7], "a metadata key"),
    (["kind", ["KIND"]], "is there twice"), ([["label_a.b", "label_a-b"]], '"label_a_b" twice'),
    (["domain"], '"domain" twice'), ([f"k{i}" for i in range(17)], "at most 16"),
])
def test_totals_that_cannot_be_served_are_refused(cli, totals_by, message):
    assert message in cli("check", "--config-only", config={"http": {"totals_by": totals_by}}, expect=2).stderr


def test_keys_that_no_target_has_are_warned_of(cli):
    config = {"http": {"totals_by": ["pod", "label_team", "label_app", "owner_name", "image"]}, "report_labels": "a*"}
    log = cli("check", "--config-only", config=config).stderr
    warned = [line.split('"')[1] for line in log.splitlines() if "totals_by" in line]
    assert warned == ["pod", "label_team", "owner_name"]


@pytest.mark.sanitize
def test_each_client_gets_a_new_counter_as_zero_once(serve, port, cgroup):
    old = cgroup.make("old/t/a")
    sensor = serve({"totals_by": "namespace"})
    old.burn(20)
    settled(sensor, port)
    clients = [{}, {"source": "127.0.0.2"}, {"headers": PROMETHEUS}]
    # Only a scraper is taken to have missed all that a young sensor has counted.
    assert [Scrape(port, **client).values(CPU) for client in clients] == [seconds(sensor, old)] * 2 + [[0]]

    job = cgroup.make("new/t/a")
    sensor.wait_targets(job.target)
    job.burn(20)
    cgroup.child("new").remove()
    settled(sensor, port)
    assert fetch(port, "/metrics", "HEAD")[0] == 200
    sensor.signal(signal.SIGSTOP)
    with socket.create_connection(("127.0.0.1", port)) as timed_out:
        timed_out.sendall(("GET /metrics HTTP/1.0\r\n%s\r\n" % "".join(
            f"{key}: {value}\r\n" for key, value in PROMETHEUS.items())).encode())
    sensor.signal(signal.SIGCONT)
    settled(sensor, port)
    for client in clients:
        for expected in ([0], seconds(sensor, job)):
            scrape = Scrape(port, **client)
            for prefix in ("sensor_", "sensor_namespace_", "sensor_total_"):
                assert scrape.values(prefix + "cpu_seconds_total", namespace="new") == expected
            assert scrape.values(CPU, namespace="old") == seconds(sensor, old)

    # A client that has been forgotten must not count everything again.
    for i in range(70):
        fetch(port, "/metrics", headers={"User-Agent": str(i)})
    assert Scrape(port, headers=PROMETHEUS).values(CPU, namespace="old") == seconds(sensor, old)


def test_metrics_count_the_meters_and_what_selection_leaves_out(serve, port, cgroup, sysfs):
    for namespace in ("shop", "x", "y"):
        cgroup.make(f"{namespace}/t/a")
    keys = {"sysfs_root": str(sysfs), "energy": "auto", "select": {"allow": {"namespace": "shop"}}}
    sensor = serve(**keys)
    scrape = settled(sensor, port)
    assert (scrape.values("sensor_meters"), scrape.values("sensor_excluded_targets")) == ([0], [2])
    cgroup.child("x").remove()
    sensor.wait_for(lambda: Scrape(port).values("sensor_excluded_targets") == [1], "the removal")
    sensor.write_config({**sensor.config, "select": {}})
    sensor.wait_for(lambda: Scrape(port).values("sensor_excluded_targets") == [0], "the reload")
    sensor.stop()

    package = sysfs.add_zone("package-0")
    dram = sysfs.add_zone("dram", package)
    with drawing({package: 20}):
        sensor = serve({"kepler": True}, **keys)
        (dram.path / "energy_uj").write_text("broken\n")
        scrape = settled(sensor, port)
    assert scrape.values("sensor_meters") == [2]
    assert [scrape.values("sensor_meter_up", domain=domain) for domain in ("pkg", "dram")] == [[1], [0]]
    assert scrape.values("sensor_meter_faulty_ticks_total", domain="dram")[0] >= 2
    for name in ("kepler_node_cpu_watts", "kepler_container_cpu_watts"):
        assert [labels["zone"] for labels in scrape.labels(name)] == ["package"]


@pytest.mark.sanitize
def test_keplers_families_have_its_labels_and_our_joules(sensors, port, cgroup, sysfs, tmp_path):
    package = sysfs.add_zone("package-0")
    zones = {package: 40, sysfs.add_zone("dram", package): 5, sysfs.add_zone("psys"): 70}
    with ScriptedApiServer(tmp_path) as api:
        pod = api.add_pod("web")
        containers = [make_container(cgroup, pod["metadata"]["uid"]) for _ in range(2)]
        pod["status"] = {"containerStatuses": [{"name": f"c{i}", "containerID": f"cri-o://{container.path.name}"}
                                               for i, container in enumerate(containers)]}
        vm = cgroup.make("machine.slice/machine-qemu-1-db.scope")
        with drawing(zones):
            sensor = sensors.start(prefix=CLEAN_ENVIRONMENT, kubernetes=api.config(node_name="n1"), names=False,
                                   http={"port": port, "kepler": True}, sysfs_root=str(sysfs), energy=True,
                                   system={"rapl": {"events": "auto"}}, idle_watts={"pkg": 10}, frequency=200)
            sensor.wait_log("watching the 1 pod")
            for each in (*containers, vm):
                each.burn(30)
            live = settled(sensor, port)
            containers[0].remove()
            settled(sensor, port)
            ended = settled(sensor, port)
        reports = sensor.stop()
    live.lint()
    assert {name: set(labels) for name, labels, _ in live.series if name.startswith("kepler_")} == KEPLER
    assert len(live.values("kepler_node_cpu_info")) == os.cpu_count()
    assert 0 <= live.values("kepler_node_cpu_usage_ratio", node_name="n1")[0] <= 1
    assert {labels["zone"] for labels in live.labels("kepler_node_cpu_watts")} == {"package", "dram", "psys"}

    def node(name):
        return live.values(f"kepler_node_cpu_{name}", zone="package")[0]

    machine = [r for r in reports if r.target == "all"]
    assert pytest.approx(node("watts")) in [r.total("pkg_uj") * 1e3 / r.interval_ns for r in machine]
    assert [node("joules_total")] == pytest.approx(live.values("sensor_machine_energy_joules_total", domain="pkg"))
    for unit in ("joules_total", "watts"):
        assert node(unit) == pytest.approx(node(f"active_{unit}") + node(f"idle_{unit}")) and node(f"idle_{unit}") > 0
    joules = {target: uj / 1e6 for target, uj in totals(reports, "pkg_uj", "energy").items()}
    first, second = (joules[container.target] for container in containers)
    assert first > 0
    for scrape, state in ((live, "running"), (ended, "terminated")):
        own = {"zone": "package", "container_id": containers[0].path.name}
        assert scrape.values("kepler_container_cpu_joules_total", state=state, **own) == [pytest.approx(first)]
        assert len(scrape.values("kepler_container_cpu_watts", **own)) == (state == "running")
        assert scrape.values("kepler_pod_cpu_joules_total", zone="package", state="running", pod_name="web",
                             pod_namespace="prod") == [pytest.approx(first + second)]
    assert live.values("kepler_vm_cpu_joules_total", zone="package", vm_name="db", hypervisor="kvm") == \
        [pytest.approx(joules[vm.target])]


def test_a_short_container_is_seen_running_from_zero_to_its_total_before_it_is_terminated(serve, port, cgroup):
    sensor = serve({"kepler": True})
    Scrape(port)
    job = cgroup.make("new/t/a")
    sensor.wait_targets(job.target)
    job.burn(20)
    cgroup.child("new").remove()
    sensor.wait_for(lambda: settled(sensor, port).values("sensor_targets") == [0], "the removal")
    settled(sensor, port)
    for state, expected in [("running", [0]), ("running", seconds(sensor, job)), ("terminated", seconds(sensor, job))]:
        assert Scrape(port).values("kepler_container_cpu_seconds_total", state=state) == expected


def test_a_meter_of_the_whole_machine_is_keplers_platform(serve, port, sysfs):
    sysfs.add_acpi_meter(180)
    sensor = serve({"kepler": True}, sysfs_root=str(sysfs), energy=True)
    watts = sensor.wait_for(lambda: Scrape(port).values("kepler_platform_watts", node_name="test"), "a reading")
    assert watts == [pytest.approx(180, rel=0.01)]
    scrape = settled(sensor, port)
    scrape.lint()
    assert scrape.values("sensor_meters") == [1] and not scrape.values("kepler_node_cpu_watts")
    assert scrape.values("sensor_machine_energy_joules_total", domain="node")[0] > 0
