"""Selection by pods' labels and annotations: against a real API server, and a scripted one for faults."""

import json
import re
import socket

import pytest
from support.kubernetes import ApiServer, make_certificate
from support.pods import CLEAN_ENVIRONMENT, ScriptedApiServer, make_container, pod_manifest

OPT_IN = {"allow": [{"annotation_sensor/monitor": "true"}]}
MONITORED = {"sensor/monitor": "true"}
PODS = "/api/v1/namespaces/default/pods"
RBAC = "/apis/rbac.authorization.k8s.io/v1"


@pytest.fixture
def start(sensors):
    return lambda kubernetes, **keys: sensors.start(prefix=CLEAN_ENVIRONMENT, kubernetes=kubernetes,
                                                    names={"enabled": False}, **keys)


@pytest.fixture
def scripted(tmp_path):
    with ScriptedApiServer(tmp_path) as server:
        yield server


def wait_monitored(sensor, *containers):
    """Waits for a tick that has just these, and returns their metadata."""
    def probe():
        reports = sensor.reports()
        stamps = sorted({report.timestamp for report in reports})[-2:-1]
        tick = {r.target: r.metadata for r in reports if r.timestamp in stamps and r.target != "all"}
        return stamps and set(tick) == {container.target for container in containers} and (tick or True)

    return sensor.wait_for(probe, f"a tick with just {[container.target for container in containers]}", 120)


def grant_pod_watch(api):
    api.request("POST", f"{RBAC}/clusterroles", {
        "metadata": {"name": "watch"},
        "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}]})
    api.request("POST", f"{RBAC}/clusterrolebindings", {
        "metadata": {"name": "watch"}, "roleRef": {"kind": "ClusterRole", "name": "watch"},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": "default"}]})


@pytest.mark.lasts(30)
def test_annotating_a_pod_starts_and_stops_its_monitoring_across_a_restart(start, cgroup, tmp_path):
    # As before Kubernetes 1.34, where pages come from etcd.
    with ApiServer(tmp_path / "api", "--feature-gates=ListFromCacheSnapshot=false") as api:
        accounts = "/api/v1/namespaces/default/serviceaccounts"
        api.request("POST", accounts, {"metadata": {"name": "default"}})
        token = api.request("POST", f"{accounts}/default/token", {"spec": {}})["status"]["token"]
        (tmp_path / "token").write_text(token)

        def run_pod(name, uid=None, **keys):
            pod = api.request("POST", PODS, pod_manifest(name, **keys))
            return make_container(cgroup, uid or pod["metadata"]["uid"])

        def annotate(name, value):
            api.request("PATCH", f"{PODS}/{name}", {"metadata": {"annotations": {"sensor/monitor": value}}})

        for number in range(55):
            api.request("POST", PODS, pod_manifest(f"filler-{number}"))
        web = run_pod("web", annotations={**MONITORED, "private": "not-for-logs"}, labels={"app": "shop"})
        api.request("PATCH", f"{PODS}/web/status", {"status": {"containerStatuses": [
            {"name": "app", "containerID": f"containerd://{web.path.name}", "image": "x", "imageID": ""}]}})
        quiet = run_pod("quiet")
        elsewhere = run_pod("elsewhere", node="other", annotations=MONITORED)
        static = run_pod("static", uid="5e" * 16, annotations={**MONITORED, "kubernetes.io/config.mirror": "5e" * 16})

        sensor = start({"watch_pods": True, "api_server": api.url, "token_file": tmp_path / "token",
                        "ca_file": api.ca_file}, select=OPT_IN, report_labels=["app"], verbose=2)
        sensor.wait_log("status 403; grant the service account")
        grant_pod_watch(api)
        sensor.wait_log('watching the 58 pods of node "test"')
        assert re.search(r'^apiserver_cache_list_total{.*index="f:spec.nodeName"', api.request("GET", "/metrics"), re.M)
        tick = wait_monitored(sensor, web, static)
        assert tick[static.target]["pod_name"] == "static"
        assert tick[web.target].items() >= {"pod_name": "web", "namespace": "default", "container_name": "app",
                                            "image": "web:1", "label_app": "shop"}.items()
        assert not [key for key in tick[web.target] if key.startswith("annotation_")]
        sensor.wait_log(f"{elsewhere.target}.*select excludes it")
        sensor.wait_ticks(2)
        with_two = sensor.open_counters()

        annotate("quiet", "true")
        wait_monitored(sensor, web, static, quiet)
        with_three = sensor.open_counters()
        assert with_three > with_two
        annotate("web", None)
        wait_monitored(sensor, static, quiet)
        sensor.wait_counters(with_two)

        # A write elsewhere leaves the watch's version behind, so the restarted server answers 410 Gone.
        annotate("elsewhere", "false")
        api.kill()
        sensor.wait_ticks(3)
        wait_monitored(sensor, static, quiet)
        api.start()
        annotate("quiet", "false")
        annotate("web", "true")
        wait_monitored(sensor, static, web)
        sensor.wait_log("listed again")

        late = run_pod("late", annotations=MONITORED)
        sensor.wait_counters(with_three)
        late.burn(100)
        wait_monitored(sensor, static, web, late)
        sensor.stop()
        assert sensor.totals()[late.target] == late.as_used(0.05)
        assert token not in sensor.log() and "not-for-logs" not in sensor.log()


def modified(pod, version, **metadata):
    pod["metadata"].update(resourceVersion=version, **metadata)
    return {"type": "MODIFIED", "object": pod}


@pytest.mark.sanitize
def test_the_watch_resumes_with_a_rotated_token_and_lists_again_when_it_must(start, cgroup, scripted):
    for number in range(30):
        scripted.add_pod(f"filler-{number}")
    pod = scripted.add_pod("web")
    web = make_container(cgroup, pod["metadata"]["uid"])
    scripted.cached = False
    scripted.refusals = [None, 410]  # the second page has expired
    sensor = start(scripted.config(), select=OPT_IN)
    sensor.wait_log("watching the 31 pods")

    line = json.dumps(modified(pod, "11", annotations=MONITORED)).encode() + b"\n"
    scripted.events.put(line[:40])
    scripted.events.put(line[40:] + b'{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"15"}}}\n')
    wait_monitored(sensor, web)

    scripted.token = "second-secret"
    scripted.events.put(None)
    sensor.wait_log("status 401")
    scripted.token_file.write_text(scripted.token)
    sensor.wait_for(lambda: scripted.requests[-1]["status"] == "200", "a watch with the new token")
    assert scripted.requests[-1]["resourceVersion"] == "15"

    modified(pod, "16", annotations={})
    scripted.events.put({"type": "ERROR", "object": {"kind": "Status", "metadata": {}, "code": 410}})
    wait_monitored(sensor)
    sensor.stop()
    assert {request["fieldSelector"] for request in scripted.requests} == {"spec.nodeName=test"}
    assert "-secret" not in sensor.log()


def test_a_pod_that_opted_out_is_never_reported_even_once_deleted(start, cgroup, scripted):
    pods = [scripted.add_pod("in"), scripted.add_pod("out", labels={"sensor": "off"})]
    sensor = start(scripted.config(), select={"deny": {"label_sensor": "off"}}, report_labels=["*"])
    counted, _ = [make_container(cgroup, pod["metadata"]["uid"]) for pod in pods]
    wait_monitored(sensor, counted)
    scripted.events.put({"type": "DELETED", "object": pods[1]})
    scripted.events.put(modified(pods[0], "12", labels={"seen": "yes"}))
    sensor.wait_for(lambda: any("label_seen" in report.metadata for report in sensor.reports()), "the new label")
    assert {report.target for report in sensor.stop()} == {"all", counted.target}


@pytest.mark.sanitize
def test_a_huge_pod_hides_no_other(start, cgroup, scripted):
    huge = scripted.add_pod("huge", managedFields=[{}] * 100_000)
    pod = scripted.add_pod("web")
    web = make_container(cgroup, pod["metadata"]["uid"])
    sensor = start(scripted.config(), select=OPT_IN)
    sensor.wait_log("a pod is over .* too complex")
    sensor.wait_log("watching the 1 pod")
    scripted.events.put(modified(huge, "11", annotations={"x": "x" * 5_000_000}))
    scripted.events.put(modified(pod, "12", annotations=MONITORED))
    wait_monitored(sensor, web)
    assert sum("watch" in request for request in scripted.requests) == 1


@pytest.mark.sanitize
def test_a_full_node_is_listed_in_one_request_to_the_cache(start, cgroup, scripted):
    """The cache sends all at once: here more than the sensor would parse whole, with JSON's punctuation in strings."""
    texts = ['}]}', '{"items":[{', '\\', '\\"}', '"']
    for number in range(250):
        scripted.add_pod(f"filler-{number}", managedFields=[{}] * 200,
                         annotations={"bulk": "x" * 20_000, "odd": texts[number % len(texts)]})
    scripted.add_pod("long", annotations={"x": "{" * 5_000_000})
    web = make_container(cgroup, scripted.add_pod("web", annotations=MONITORED)["metadata"]["uid"])
    sensor = start(scripted.config(), select=OPT_IN)
    sensor.wait_log("watching the 251 pods")
    wait_monitored(sensor, web)
    assert [request.get("resourceVersion") for request in scripted.requests if "watch" not in request] == ["0"]


def test_a_server_of_another_authority_never_sees_the_token(start, cgroup, scripted, tmp_path):
    web = make_container(cgroup, scripted.add_pod("web")["metadata"]["uid"])
    sensor = start(scripted.config(ca_file=make_certificate(tmp_path, "other")[0]))
    sensor.wait_log("cannot list pods: .*certificate.*kubernetes.ca_file")
    sensor.wait_targets(web.target)
    assert not scripted.requests


def test_a_silent_server_delays_neither_counting_nor_the_exit(start, cgroup, scripted):
    web = make_container(cgroup, scripted.add_pod("web")["metadata"]["uid"])
    with socket.create_server(("127.0.0.1", 0)) as silent:
        sensor = start(scripted.config(api_server=f"http://127.0.0.1:{silent.getsockname()[1]}"))
        with silent.accept()[0] as connection:
            assert b"secret" not in connection.recv(4096)
            sensor.wait_targets(web.target)
            sensor.stop(timeout=30)


@pytest.mark.parametrize("key, message", [("api_server", "this is not a pod"), ("token_file", "kubernetes.token_file"),
                                          ("ca_file", "kubernetes.ca_file")])
def test_a_watch_that_cannot_work_is_refused_at_the_start(sensors, scripted, tmp_path, key, message):
    kubernetes = scripted.config(**{key: tmp_path / "missing"})
    if key == "api_server":
        del kubernetes[key]
    result = sensors.run(config=sensors.config(kubernetes=kubernetes), prefix=CLEAN_ENVIRONMENT, expect=3)
    assert message in result.stderr


@pytest.mark.sanitize
def test_a_pod_is_given_the_workload_that_people_name_with_no_further_request(start, scripted, cgroup):
    def owned(kind, name, **keys):
        return {"ownerReferences": [{"kind": "Other", "name": "x"}, {"kind": kind, "name": name, "controller": True}],
                **keys}

    cases = [
        (owned("ReplicaSet", "my-web-5d4f8", labels={"pod-template-hash": "5d4f8"}), "Deployment", "my-web"),
        (owned("ReplicaSet", "by-hand", labels={"pod-template-hash": "5d4f8"}), "ReplicaSet", "by-hand"),
        (owned("ReplicaSet", "canary-7c", labels={"rollouts-pod-template-hash": "7c"}), "Rollout", "canary"),
        (owned("ReplicationController", "old-3", annotations={"openshift.io/deployment-config.latest-version": "3"}),
         "DeploymentConfig", "old"),
        (owned("Job", "night-ly-29000000"), "CronJob", "night-ly"),
        (owned("Job", "backup-20260301"), "Job", "backup-20260301"),
        (owned("Job", "run-1772366401"), "Job", "run-1772366401"),
        (owned("StatefulSet", "db-29000000"), "StatefulSet", "db-29000000"),
        (owned("Node", "test"), None, None),
        ({"ownerReferences": [None, 7]}, None, None),
        ({}, None, None),
    ]
    containers = [make_container(cgroup, scripted.add_pod("p", **keys)["metadata"]["uid"]) for keys, _, _ in cases]
    make_container(cgroup, scripted.add_pod("p", **owned("DaemonSet", "agent"))["metadata"]["uid"])
    sensor = start(scripted.config(), select={"deny": {"owner_kind": "daemonset"}})
    tick = wait_monitored(sensor, *containers)
    assert [(tick[c.target].get("owner_kind"), tick[c.target].get("owner_name")) for c in containers] == \
        [case[1:] for case in cases]
    sensor.wait_for(lambda: len(scripted.requests) > 1, "the watch")
    assert ["watch" in request for request in scripted.requests] == [False, True]
