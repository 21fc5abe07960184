"""The manifests and the capture script: under a seccomp filter, and against a real API server with no node."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support import ROOT, conda_program, require, tool, totals, wait_until
from support.kubernetes import MANIFESTS, strict_cluster, with_component
from support.users import counting_capability, permitted

OVERLAYS = sorted(f"overlays/{path.name}" for path in (MANIFESTS / "overlays").iterdir())


def under_crio(*capabilities):
    """A prefix for a command: user 0 with these capabilities alone, under the filter that CRI-O would give it."""
    listed = "".join(f",+{name.lower()}" for name in capabilities)
    return ["setpriv", "--inh-caps=-all", f"--bounding-set=-all{listed}", tool("crio_seccomp")]


@pytest.mark.parametrize("directory", [".", *OVERLAYS])
def test_the_pods_capabilities_count_under_crios_profile_and_sys_admin_is_given_up(sensors, cgroup, directory):
    rendered = subprocess.check_output([conda_program("kubernetes-client", "kubectl"), "kustomize",
                                        MANIFESTS / directory], text=True)
    added, = re.findall(r"^ +add:\n((?: +- \w+\n)+)", rendered, re.M)
    backend = "bpf" if "SENSOR_BACKEND\n" in rendered else "perf"
    container = cgroup.make("docker/" + "a" * 64)
    sensor = sensors.start(prefix=under_crio(*re.findall(r"\w+", added)), backend=backend)
    with open(f"/proc/{sensor.pid}/status") as status:
        assert permitted(status.read()) == {"perfmon", counting_capability(), *{backend} & {"bpf"}}
    container.burn(200)
    assert totals(sensor.stop())[container.target] == container.as_used(0.1)


@pytest.mark.parametrize("command", [["--duration", "1s"], ["check"], ["events"]], ids=["run", "check", "events"])
@pytest.mark.parametrize("capability", ["PERFMON", "SYS_ADMIN"])
def test_with_one_capability_the_advice_names_the_filter_and_not_the_kernel(sensors, capability, command):
    result = sensors.run(*command, config=sensors.config(), prefix=under_crio(capability), expect=3)
    refusal = result.stdout + result.stderr
    assert re.search("seccomp.*CAP_PERFMON.*CAP_SYS_ADMIN.*CRI-O.*both", refusal) and "CONFIG_PERF" not in refusal


@pytest.mark.parametrize("kind", ["container_t", "spc_t"])
def test_a_denial_under_selinuxs_container_type_names_the_type_to_use(sensors, tmp_path, kind):
    """Only the label is SELinux's. The denial is for want of a capability."""
    require(int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 0, "needs perf_event_paranoid above 0")
    (tmp_path / "label").write_text(f"system_u:system_r:{kind}:s0:c1,c2\0")
    labelled = ["unshare", "--mount", "sh", "-ec",
                'mount -t tmpfs attr /proc/$$/attr; cp label /proc/$$/attr/current; exec "$@"', "sh"]
    refusal = sensors.run("--duration", "1s", config=sensors.config(), expect=3,
                          prefix=[*labelled, "setpriv", "--inh-caps=-all", "--bounding-set=-all"]).stderr
    assert ("the type spc_t" in refusal) == (kind == "container_t")


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with strict_cluster(tmp_path_factory.mktemp("api")) as server:
        server.kubectl("apply", "-k", MANIFESTS)
        server.kubectl("-n", "sensor", "create", "serviceaccount", "default")
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("directory, capabilities", [
    (".", ["PERFMON", "SYS_ADMIN"]), ("overlays/bpf", ["PERFMON", "SYS_ADMIN", "BPF"]),
    ("overlays/podmonitor", ["PERFMON", "SYS_ADMIN"]), ("overlays/sys-admin", ["PERFMON", "SYS_ADMIN"]),
    ("no-sys-admin", ["PERFMON"])])
def test_the_api_server_accepts_the_manifests_and_their_pod(api, tmp_path, directory, capabilities):
    path = MANIFESTS / directory
    api.kubectl("apply", "--validate=strict", "-k", path if path.exists() else with_component(directory, tmp_path))
    spec = api.request("GET", "/apis/apps/v1/namespaces/sensor/daemonsets/sensor")["spec"]["template"]["spec"]
    api.request("POST", "/api/v1/namespaces/sensor/pods?dryRun=All", {"metadata": {"name": "one"}, "spec": spec})
    container, = spec["containers"]
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"], "add": capabilities}
    assert [mount["name"] for mount in container["volumeMounts"] if not mount.get("readOnly")] == ["spool", "run"]
    assert container["securityContext"]["seLinuxOptions"] == {"type": "spc_t"}


@pytest.mark.slow
def test_a_namespace_without_the_quota_admits_no_pod_of_that_priority(api):
    spec = api.request("GET", "/apis/apps/v1/namespaces/sensor/daemonsets/sensor")["spec"]["template"]["spec"]
    api.kubectl("-n", "default", "create", "serviceaccount", "sensor")
    with pytest.raises(AssertionError, match="insufficient quota"):
        api.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", {"metadata": {"name": "one"}, "spec": spec})


@pytest.mark.slow
def test_the_network_policy_covers_the_pod_and_opens_its_port_to_one_namespaces_scraper(api):
    template = api.request("GET", "/apis/apps/v1/namespaces/sensor/daemonsets/sensor")["spec"]["template"]
    policy = api.request("GET", "/apis/networking.k8s.io/v1/namespaces/sensor/networkpolicies/sensor")["spec"]
    assert policy["podSelector"] == {"matchLabels": template["metadata"]["labels"]}
    assert policy["policyTypes"] == ["Ingress"]
    rule, = policy["ingress"]
    assert [port["port"] for port in rule["ports"]] == [
        port["containerPort"] for port in template["spec"]["containers"][0]["ports"]]
    # As two peers, the selectors would each let pods in.
    scraper, = rule["from"]
    assert scraper["namespaceSelector"]["matchLabels"] and scraper["podSelector"]


@pytest.mark.slow
def test_the_service_account_may_only_list_and_watch_pods(api):
    def allowed(verb, resource):
        return api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": {
            "user": "system:serviceaccount:sensor:sensor",
            "resourceAttributes": {"verb": verb, "resource": resource}}})["status"]["allowed"]

    assert {(verb, resource) for verb in ("get", "list", "watch", "create", "patch", "delete")
            for resource in ("pods", "nodes", "secrets") if allowed(verb, resource)} == {("list", "pods"),
                                                                                         ("watch", "pods")}


@pytest.mark.slow
def test_capture_lists_the_nodes_that_failed_and_leaves_nothing_behind(api, tmp_path):
    api.request("POST", "/api/v1/nodes", {"metadata": {"name": "dead", "labels": {"pool": "a"}}})
    path = f"{conda_program('kubernetes-client', 'kubectl').parent}:{os.defpath}"
    result = subprocess.run([ROOT / "scripts/capture", "--timeout=2", "-o", "out", "-l", "pool=a", "missing"],
                            cwd=tmp_path, env={"PATH": path, "KUBECONFIG": api.kubeconfig, "HOME": tmp_path},
                            capture_output=True, text=True, timeout=300)
    assert result.returncode == 1
    reasons = dict(line.split("\t") for line in (tmp_path / "out/failed.txt").read_text().splitlines())
    assert set(reasons) == {"dead", "missing"}
    assert "timed out, with the pod Pending" in reasons["dead"] and "not found" in reasons["missing"]
    assert not api.request("GET", "/api/v1/secrets")["items"]
    assert [pod["metadata"].get("deletionTimestamp") is not None
            for pod in api.request("GET", "/api/v1/pods")["items"]] == [True]


# With no kubelet, nothing can be run in a pod. This stands in for those two verbs alone.
KUBECTL = """#!/bin/sh
case "$*" in
*" logs "*) echo log ;;
*" exec "*" -c sensor "*) touch "$HOME/stopped-$4" ;;
*" exec "*" -c files "*) exec tar -cf - -C {recording} . ;;
*) exec {kubectl} "$@" ;;
esac
"""


@contextlib.contextmanager
def capturing(api, directory, *arguments):
    (directory / "kubectl").write_text(KUBECTL.format(kubectl=conda_program("kubernetes-client", "kubectl"),
                                                      recording=ROOT / "tests/data/format-1/csv"))
    (directory / "kubectl").chmod(0o755)
    env = {"PATH": f"{directory}:{os.defpath}", "KUBECONFIG": api.kubeconfig, "HOME": directory}
    # A shell cannot catch a signal that was ignored when it started.
    command = ["env", "--default-signal=INT", ROOT / "scripts/capture", "-o", "out", *arguments]
    with open(directory / "log", "w") as log, subprocess.Popen(command, cwd=directory, env=env, stderr=log,
                                                               start_new_session=True) as script:
        try:
            yield script
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(script.pid, signal.SIGKILL)


@pytest.mark.slow
def test_a_capture_copies_each_nodes_daemon_and_fetches_what_ctrl_c_ends(api, tmp_path, cli):
    pods = "/api/v1/namespaces/sensor/pods"
    for node in ("with", "without", "late"):
        api.request("POST", "/api/v1/nodes", {"metadata": {"name": node, "labels": {"pool": "b"}}})
    template = api.request("GET", "/apis/apps/v1/namespaces/sensor/daemonsets/sensor")["spec"]["template"]
    daemon = api.request("POST", pods, {"metadata": {**template["metadata"], "name": "daemon"}, "spec": {
        **template["spec"], "nodeName": "with", "hostPID": True, "imagePullSecrets": [{"name": "pull"}]}})["spec"]
    api.request("PATCH", f"{pods}/daemon/status", {"status": {"phase": "Running"}})

    def captures():
        found = {pod["spec"]["nodeName"]: pod for pod in api.request("GET", f"{pods}?labelSelector=sensor/capture")[
            "items"] if "deletionTimestamp" not in pod["metadata"]}
        return len(found) == 3 and found

    def report(pod, state, ready):
        status = {"image": "", "imageID": "", "restartCount": 0, "ready": ready}
        api.request("PATCH", f"{pods}/{pod['metadata']['name']}/status", {"status": {
            "initContainerStatuses": [{**status, "name": "sensor", "state": state}],
            "containerStatuses": [{**status, "name": "files"}]}})

    when = {"startedAt": "2020-01-01T00:00:00Z"}
    with capturing(api, tmp_path, "--until-cancelled", "-p", "50", "-l", "pool=b") as script:
        made = wait_until(captures, "the pods")
        running = [made["with"], made["without"]]
        for pod in running:
            report(pod, {"running": when}, False)
        wait_until(lambda: "Ctrl-C ends" in (tmp_path / "log").read_text(), "the offer to cancel")
        os.killpg(script.pid, signal.SIGINT)
        for pod in running:
            wait_until((tmp_path / f"stopped-{pod['metadata']['name']}").exists, "the request to stop")
            report(pod, {"running": None, "terminated": {**when, "exitCode": 0}}, True)
        assert script.wait(120) == 1
    assert (tmp_path / "out/failed.txt").read_text() == "late\tcancelled before it began to record\n"
    assert (tmp_path / "out/with/core.csv").exists() and (tmp_path / "out/without/sensor.log").exists()
    cli("summary", "out/with")

    copy, = made["with"]["spec"]["initContainers"]
    original, = daemon["containers"]
    assert all(copy[key] == original[key] for key in ("image", "env", "securityContext"))
    for key in ("serviceAccountName", "hostPID", "imagePullSecrets"):
        assert made["with"]["spec"][key] == daemon[key]
    assert copy["args"][:4] == [*original["args"], "-f", "50"]
    assert copy["volumeMounts"][:-2] == [{**mount, "readOnly": True} for mount in original["volumeMounts"]]
    assert made["without"]["spec"]["automountServiceAccountToken"] is False


@pytest.mark.parametrize("arguments, message", [
    ([], "name the nodes"), (["-d", "soon", "a"], "expected a time"), (["a\nkind: Job"], "is not valid"),
    (["--period", "0", "a"], "is not valid"), (["--perod", "5", "a"], "unknown option"),
    (["-o", ROOT, "a"], "is not empty")])
def test_capture_refuses_bad_usage_before_it_calls_kubectl(tmp_path, arguments, message):
    (tmp_path / "kubectl").write_text("#!/bin/sh\ntouch called\n")
    (tmp_path / "kubectl").chmod(0o755)
    result = subprocess.run([ROOT / "scripts/capture", *arguments], cwd=tmp_path, capture_output=True, text=True,
                            env={"PATH": f"{tmp_path}:{os.defpath}"}, timeout=60)
    assert result.returncode == 2 and message in result.stderr
    assert os.listdir(tmp_path) == ["kubectl"]


@pytest.mark.parametrize("config", ["docker/kubernetes/base/config.json", "docker/compose/config.json"])
def test_the_shipped_configs_are_valid(cli, config):
    cli("check", "--config-only", "-c", ROOT / config,
        env={"NODE_NAME": "n1", "POD_IP": "::1", "MONGODB_URI": "mongodb://127.0.0.1"})
