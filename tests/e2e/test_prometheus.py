"""/metrics and the probes, judged by promtool and by a real Prometheus. RAPL is simulated."""

import concurrent.futures
import contextlib
import os
import re
import signal
import socket
import subprocess
import time

import pytest

from support import free_port, totals
from support.prometheus import Prometheus, fetch, program

RULES = [{"name": "pods", "kind": "container",
          "pattern": "^/(?<namespace>[^/]+)/(?<pod_name>[^/]+)/(?<container_name>[^/]+)$"}]
# A directory's name, and the label's value.
HOSTILE = {
    'a",b="c"} 1': 'a",b="c"} 1',
    "ends in \\": "ends in \\",
    "\\n # HELP": "\\n # HELP",
    "\x1b[2J\r\t": "\\x1b[2J\\x0d\\x09",
    os.fsdecode(b"\xff\xfe"): "\\xff\\xfe",
    "日本語": "日本語",
}


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def serve(sensors, port):
    return lambda http=(), **keys: sensors.start(**{"rules": RULES, "http": {"port": port, **dict(http)}, **keys})


def scrape(port):
    status, text = fetch(port, "/metrics")
    assert status == 200
    pairs = [line.rsplit(" ", 1) for line in text.split("\n")[:-1] if not line.startswith("#")]
    assert len(dict(pairs)) == len(pairs), "a series is there twice"
    return {series: float(value) for series, value in pairs}


def values(port, name, **labels):
    return [value for series, value in scrape(port).items()
            if series.split("{")[0] == name and all(f'{key}="{text}"' in series for key, text in labels.items())]


def settle(sensor, port):
    """Waits until the exporter has taken in a tick that began after this call."""
    def written():
        return values(port, "sensor_output_written_ticks_total", output="http")[0]

    wanted = values(port, "sensor_ticks_total")[0] + 3
    sensor.wait_for(lambda: written() >= wanted, "the exporter to catch up")


@pytest.mark.sanitize
def test_metrics_pass_promtool_and_equal_the_reports(serve, port, cgroup, sysfs):
    package = sysfs.add_zone("package-0")
    dram = sysfs.add_zone("dram", package)
    for name in HOSTILE:
        cgroup.make(f"{name}/{name}/{name}")
    web = cgroup.make("shop/web-0/app")
    sensor = serve(sysfs_root=str(sysfs), energy=True, name='node "1"',
                   system={"rapl": {"events": ["RAPL_ENERGY_PKG", "RAPL_ENERGY_DRAM"]}},
                   container={"core": {"events": ["cpu-clock", "page-faults"]}, "more": {"events": ["task-clock"]}})
    load = web.start_burn(200)
    while load.poll() is None:
        package.advance(1_000_000)
        dram.advance(250_000)
        sensor.wait_ticks(1)
    settle(sensor, port)

    checked = subprocess.run([program("promtool"), "check", "metrics"], input=fetch(port, "/metrics")[1], text=True,
                             capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    metrics = scrape(port)
    reports = sensor.stop()
    own = 'target="/shop/web-0/app",kind="container",container="app",pod="web-0",namespace="shop"'
    for series, event, unit in [
        ("sensor_cpu_seconds_total{%s}", "cpu-clock", 1e-9),
        ('sensor_events_total{%s,group="core",event="page-faults"}', "page-faults", 1),
        ('sensor_event_seconds_total{%s,group="more",event="task-clock"}', "task-clock", 1e-9),
        ('sensor_energy_joules_total{%s,domain="pkg"}', "pkg_uj", 1e-6),
    ]:
        expected = pytest.approx(totals(reports, event)[web.target] * unit, rel=1e-12)
        assert metrics[series % own] == expected
        assert metrics[series.replace("sensor_", "sensor_namespace_") % 'namespace="shop"'] == expected
    assert metrics["sensor_cpu_seconds_total{%s}" % own] > 0.15
    assert metrics['sensor_machine_rapl_joules_total{group="rapl",event="RAPL_ENERGY_PKG",domain="pkg"}'] == \
        pytest.approx(package.total_uj / 1e6)
    for domain, zone in (("pkg", package), ("dram", dram)):
        parts = [value for series, value in metrics.items() if f'domain="{domain}"' in series
                 and re.match("sensor_(machine_idle_|machine_unattributed_)?energy", series)]
        assert sum(parts) == pytest.approx(zone.total_uj / 1e6)
        assert metrics[f'sensor_machine_energy_joules_total{{domain="{domain}"}}'] == pytest.approx(sum(parts))
        assert metrics[f'sensor_attribution_info{{domain="{domain}",method="proportional"}}'] == 1
        assert metrics[f'sensor_attribution_seconds_total{{domain="{domain}",method="proportional"}}'] > 0.15
        assert metrics[f'sensor_attribution_baseline_watts{{domain="{domain}"}}'] == 0
    assert metrics["sensor_targets"] == len(HOSTILE) + 1


@pytest.mark.lasts(12)
def test_prometheus_computes_the_rate_that_the_kernel_accounts(serve, port, cgroup, tmp_path):
    containers = {label: cgroup.make(f"ns/pod/{name}") for name, label in HOSTILE.items()}
    sensor = serve()
    with Prometheus(tmp_path, port) as prometheus:
        def next_sample():
            settle(sensor, port)
            now = time.time()

            def later():
                found = prometheus.query("timestamp(sensor_cpu_seconds_total)")
                return len(found) == len(containers) and [t for t in [float(found[0]["value"][1])] if t > now]

            return sensor.wait_for(later, "a scrape", timeout=180)[0]

        start = next_sample()
        for index, container in enumerate(containers.values()):
            container.burn(100 + 40 * index)
        end = next_sample()
        window_ms = round((end - start) * 1000) + 1
        rates = prometheus.query(f"rate(sensor_cpu_seconds_total[{window_ms}ms])", time=f"{end:.3f}")
    rates = {rate["metric"]["container"]: float(rate["value"][1]) for rate in rates}
    counted = sensor.totals()
    assert rates.keys() == containers.keys()
    for label, container in containers.items():
        assert rates[label] == pytest.approx(counted[f"/ns/pod/{label}"] / 1e6 / window_ms, rel=0.002)
        assert rates[label] == pytest.approx(container.usage_ns() / 1e6 / window_ms, rel=0.2)


@pytest.mark.sanitize
def test_an_ended_target_stays_for_a_while_and_its_namespace_for_good(serve, port, cgroup):
    pods = [cgroup.make(f"batch/job-{i}/main") for i in range(2)]
    sensor = serve(http={"keep_ended": "3s"})
    for pod in pods:
        pod.burn(50)
    sensor.wait_for(lambda: values(port, "sensor_cpu_seconds_total"), "the series to come")
    removed = time.monotonic()
    cgroup.child("batch").remove()
    sensor.wait_for(lambda: values(port, "sensor_targets") == [0], "the removal")
    sensor.wait_for(lambda: not values(port, "sensor_cpu_seconds_total"), "the series to go")
    assert time.monotonic() - removed > 2.5
    counted = sum(sensor.totals()[pod.target] for pod in pods) / 1e9
    assert counted > 0.08
    assert values(port, "sensor_namespace_cpu_seconds_total", namespace="batch") == [pytest.approx(counted)]


def test_a_namespace_found_late_gets_what_its_pod_did_before(serve, port, cgroup, tmp_path):
    uid = "0f0e0d0c-0b0a-4908-8706-050403020100"
    container = cgroup.make(f"kubepods/pod{uid}/{'a' * 64}")
    (tmp_path / "log/pods").mkdir(parents=True)
    sensor = serve(rules=None, names={"kubelet": [tmp_path / "log"]})
    container.burn(50)
    sensor.wait_for(lambda: any(values(port, "sensor_cpu_seconds_total")), "the nameless container")
    (tmp_path / f"log/pods/shop_web-0_{uid}").mkdir()
    sensor.wait_for(lambda: values(port, "sensor_cpu_seconds_total", pod="web-0"), "the pod's name")
    settle(sensor, port)
    counted = [pytest.approx(sensor.totals()[container.target] / 1e9)]
    assert values(port, "sensor_cpu_seconds_total") == counted
    assert values(port, "sensor_namespace_cpu_seconds_total", namespace="shop") == counted


@pytest.mark.sanitize
def test_series_are_capped_and_the_namespace_still_counts_what_is_left_out(serve, port, cgroup):
    pods = [cgroup.make(f"ns/pod-{i:02}/app") for i in range(40)]
    sensor = serve(http={"max_series": 100})
    pods[-1].burn(30)
    settle(sensor, port)
    assert 90 < len(scrape(port)) <= 100
    assert values(port, "sensor_omitted_targets") == [40 - len(values(port, "sensor_cpu_seconds_total"))]
    assert not values(port, "sensor_cpu_seconds_total", pod="pod-39")
    assert values(port, "sensor_namespace_cpu_seconds_total") == [pytest.approx(sensor.totals()[pods[-1].target] / 1e9)]
    sensor.wait_log("raise http.max_series")


@pytest.mark.sanitize
def test_ended_targets_and_namespaces_give_way_to_live_ones(serve, port, cgroup):
    ended = [cgroup.make(f"old-{i:02}/pod/app") for i in range(40)]
    steady = cgroup.make("a/pod/app")
    sensor = serve(http={"max_series": 100, "keep_ended": "1h"})
    steady.burn(30)
    settle(sensor, port)
    for pod in ended:
        cgroup.child(pod.target.split("/")[1]).remove()
    sensor.wait_for(lambda: values(port, "sensor_targets") == [1], "the removals")
    cgroup.make("0-new/pod/app")
    sensor.wait_targets("/0-new/pod/app")
    settle(sensor, port)
    assert 90 < len(scrape(port)) <= 100 and values(port, "sensor_omitted_targets") == [0]
    for name in ("sensor_cpu_seconds_total", "sensor_namespace_cpu_seconds_total"):
        assert values(port, name, namespace="0-new") == [0]
        assert values(port, name, namespace="a") == [pytest.approx(sensor.totals()[steady.target] / 1e9)]
    sensor.wait_log("ended targets or namespaces go early")


@pytest.mark.sanitize
@pytest.mark.parametrize("addresses", [1, 4, 100])
def test_clients_that_never_finish_a_request_keep_no_probe_out(serve, port, addresses):
    sensor = serve()
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection(
            ("127.0.0.1", port), source_address=(f"127.0.0.{1 + i % addresses}", 0))) for i in range(100)]
        with concurrent.futures.ThreadPoolExecutor() as pool:
            probe = pool.submit(fetch, port, "/healthz")
            while concurrent.futures.wait([probe], 0.5).not_done:
                for client in clients:
                    with contextlib.suppress(OSError):
                        client.send(b"G")
        assert probe.result() == (200, "ok\n")
        assert values(port, "sensor_info") == [1]
    sensor.wait_log("HTTP connections are in use")


@pytest.mark.sanitize
def test_slow_clients_delay_neither_ticks_nor_others_nor_the_exit(serve, port, cgroup):
    for i in range(200):
        cgroup.make(f"{'n' * 250}/{'p' * 250}/{i:0250}")
    sensor = serve(frequency=500, container={f"g{i}": {"events": ["cpu-clock", "page-faults"]} for i in range(4)},
                   output={"type": "null"})
    sensor.wait_for(lambda: len(fetch(port, "/metrics")[1]) > 5_000_000, "more than the sockets' buffers hold")
    with contextlib.ExitStack() as clients:
        for request in [b"GET /metrics HTTP/1.0\r\n\r\n"] * 2 + [b"GET /met"] * 60:
            client = clients.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            client.bind(("127.0.0.2", 0))
            client.connect(("127.0.0.1", port))
            client.sendall(request)
        settle(sensor, port)
        assert fetch(port, "/readyz") == (200, "ok\n")
        assert values(port, "sensor_output_dropped_ticks_total", output="http") == [0]
        sensor.stop()


@pytest.mark.sanitize
def test_probes_ignore_an_output_that_is_down_and_metrics_show_it(serve, port):
    sensor = serve(extra_outputs=[{"type": "socket", "uri": "127.0.0.1", "port": free_port()}])
    settle(sensor, port)
    assert fetch(port, "/healthz") == fetch(port, "/readyz") == (200, "ok\n")
    sensor.wait_for(lambda: sorted(values(port, "sensor_output_up")) == [0, 1, 1], "one output to be down")
    assert max(values(port, "sensor_output_queued_ticks")) >= 2
    sensor.config_path.write_text("{")
    sensor.signal(signal.SIGHUP)
    sensor.wait_for(lambda: values(port, "sensor_failed_reloads_total")[0], "the failed reload")
    assert [fetch(port, "/")[0], fetch(port, "/metrics", "POST")[0]] == [404, 405]
    assert fetch(port, "/metrics", "HEAD") == (200, "")


def test_it_listens_on_loopback_alone_and_only_when_asked(sensors, serve, port):
    def listening(sensor):
        rows = [line.split() for name in ("tcp", "tcp6") for line in open(f"/proc/{sensor.pid}/net/{name}")]
        return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sensor.descriptors()]

    assert listening(sensors.start()) == []
    assert listening(serve()) == [f"0100007F:{port:04X}"]
    refused = sensors.run(config=sensors.config(http={"port": port}), expect=1)
    assert re.search(f"cannot listen on 127.0.0.1 port {port}: .*in use; change http", refused.stderr)
