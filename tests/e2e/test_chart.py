"""The Helm chart: what it renders, that it agrees with the Kustomize manifests, and what a real API server says."""

import base64
import json
import subprocess

import pytest
import yaml
from support import conda_program
from support.kubernetes import CHART, MANIFESTS, helm, strict_cluster, with_component

PRESETS = sorted(path.stem for path in (CHART / "presets").iterdir())
MONGODB = {"outputs": {"mongodb": {"enabled": True}}}
EVERYTHING = {
    "backend": "auto", "period": "2s", "select": {"allow": [{"namespace": "shop"}]},
    "meters": ["auto", {"type": "feed", "path": "/run/wall/fifo"}, {"type": "powercap", "path": "/mnt/host"}],
    "image": {"pullSecrets": ["pull"]}, "metrics": {"port": 9100, "kepler": True}, "gpus": {"drm": True},
    "outputs": {"mongodb": {"enabled": True}, "files": {"type": "csv", "queue_size": 10000000},
                "second": {"type": "mongodb", "uri": "mongodb://me:hunter2@db", "database": "a", "collection": "b"},
                "power": {"type": "socket", "uri": "smartwatts", "port": 8080}},
    "podMonitor": {"enabled": True, "labels": {"release": "a"}, "interval": "15s"},
    "prometheusRule": {"enabled": True, "labels": {"release": "a"}}, "dashboard": {"enabled": True},
    "podLabels": {"team": "a"}, "podAnnotations": {"note": "b: c"}, "extraEnv": [{"name": "A", "value": "b"}],
    "extraVolumes": [{"name": "more", "emptyDir": {}}], "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}],
    "config": {"http": {"max_series": 5000000}, "omit_idle_cpus": True}}


def by_name(text):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


@pytest.fixture
def render(tmp_path):
    return lambda values=None, *arguments: by_name(
        helm("template", "sensor", CHART, "-n", "sensor", *arguments, values=values, home=tmp_path).stdout)


def config_of(objects):
    return json.loads(objects["ConfigMap", "sensor"]["data"]["config.json"])


def pod_of(objects):
    return objects["DaemonSet", "sensor"]["spec"]["template"]


def check_config(cli, objects):
    """With just the variables that the pod has."""
    made_up = {"NODE_NAME": "n1", "POD_IP": "::1"}
    env = {each["name"]: made_up.get(each["name"], "mongodb://127.0.0.1")
           for each in pod_of(objects)["spec"]["containers"][0]["env"]}
    assert "warning" not in cli("check", "--config-only", config=config_of(objects), env=env).stderr


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_lints_and_gives_a_valid_config(render, cli, tmp_path, preset):
    values = CHART / f"presets/{preset}.yaml"
    helm("lint", "--strict", CHART, "-f", values, home=tmp_path)
    check_config(cli, render(None, "-f", values))


def comparable(value):
    """Without what Helm needs for itself. The chart names a Secret only if it uses it, so that is not optional."""
    helms = {"app.kubernetes.io/instance", "app.kubernetes.io/version", "app.kubernetes.io/managed-by", "annotations",
             "imagePullPolicy", "optional"}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: comparable(item) for key, item in value.items() if key not in helms}


SAME_AS = {None: {}, "bpf": {"backend": "bpf"}, "no-sys-admin": {"capabilities": ["PERFMON"]}, "sys-admin": {},
           "podmonitor": {"podMonitor": {"enabled": True}}, "gpu-nvidia": {"gpus": {"nvidia": True}},
           "gpu-drm": {"gpus": {"drm": True}}}


@pytest.mark.parametrize("component", [None, *sorted(path.name for path in (MANIFESTS / "components").iterdir())])
def test_the_chart_makes_what_kustomize_makes(render, tmp_path, component):
    directory = with_component(component, tmp_path / "user") if component else MANIFESTS
    kubectl = conda_program("kubernetes-client", "kubectl")
    manifests = by_name(subprocess.check_output([kubectl, "kustomize", directory]))
    chart = render({**MONGODB, **SAME_AS[component]})
    del manifests["Namespace", "sensor"]
    # Kustomize cannot edit the config, so there a variable chooses the back end.
    env = pod_of(manifests)["spec"]["containers"][0]["env"]
    backend = env.pop()["value"] if env[-1]["name"] == "SENSOR_BACKEND" else "perf"
    assert config_of(chart) == {**config_of(manifests), "backend": backend}
    for objects in (chart, manifests):
        del objects["ConfigMap", "sensor"]["data"]
        for each in objects.values():
            each["metadata"].pop("labels", None)
    assert {key: comparable(each) for key, each in chart.items()} \
        == {key: comparable(each) for key, each in manifests.items()}


def test_every_value_reaches_its_place_and_a_password_only_a_secret(render, cli):
    objects = render(EVERYTHING)
    check_config(cli, objects)
    assert "hunter2" not in json.dumps(list(objects.values()))
    assert base64.b64decode(objects["Secret", "sensor"]["data"]["second"]) == b"mongodb://me:hunter2@db"
    config, pod = config_of(objects), pod_of(objects)["spec"]
    container, = pod["containers"]
    assert [each["valueFrom"]["secretKeyRef"] for each in container["env"] if each["name"].endswith("_URI")] \
        == [{"name": "sensor-mongodb", "key": "uri"}, {"name": "sensor", "key": "second"}]
    assert set(config["select"]) == {"allow", "deny"} and len(config["outputs"]) == 4
    assert config["http"]["port"] == container["ports"][0]["containerPort"] \
        == objects["NetworkPolicy", "sensor"]["spec"]["ingress"][0]["ports"][0]["port"] == 9100
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    on_node = {mounts[each["name"]]: each["hostPath"]["path"] for each in pod["volumes"] if "hostPath" in each}
    _, feed, folder = config["meters"]
    assert (on_node[feed["path"].removesuffix("/fifo")], on_node[folder["path"]]) == ("/run/wall", "/mnt/host")

    assert objects["ConfigMap", "sensor-dashboard"]["data"]["sensor.json"] \
        == (CHART / "files/dashboard.json").read_text()
    assert objects["PrometheusRule", "sensor"]["spec"]["groups"] == [
        group for name in ("recording-rules", "alerts")
        for group in yaml.safe_load((CHART / f"files/{name}.yaml").read_text())["groups"]]


def test_only_a_change_that_cannot_be_reloaded_replaces_the_pods(render):
    default = pod_of(render())
    assert pod_of(render({"select": {"allow": {"kind": "container"}}, "config": {"report_labels": "app"}})) == default
    assert pod_of(render({"period": 500})) != default


def test_what_is_turned_off_grants_nothing(render, cli):
    objects = render({"watchPods": False, "select": None, "metrics": {"totalsBy": []},
                      "networkPolicy": {"from": []}})
    check_config(cli, objects)
    assert ("ClusterRole", "sensor") not in objects and not pod_of(objects)["spec"]["automountServiceAccountToken"]
    assert "ingress" not in objects["NetworkPolicy", "sensor"]["spec"]


@pytest.mark.parametrize("values, word", [
    ({"bakend": "bpf"}, "bakend"), ({"backend": "ebpf"}, "backend"), ({"capabilities": ["CAP_BPF"]}, "capabilities"),
    ({"outputs": {"files": {"type": "csv", "uri": "x"}}}, "uri"), ({"config": {"outputs": []}}, "outputs"),
    ({"outputs": {"db": {"type": "mongodb", "database": "a", "collection": "b"}}}, "needs `secret` or `uri`"),
    ({"meters": [{"type": "feed", "path": "/wall.fifo"}]}, "path"), ({"watchPods": False}, "watchPods")])
def test_a_mistake_in_the_values_is_refused_by_name(tmp_path, values, word):
    result = helm("template", CHART, values=values, home=tmp_path, check=False)
    assert result.returncode and word in result.stderr


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with strict_cluster(tmp_path_factory.mktemp("api")) as server:
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_the_api_server_accepts_each_preset_its_pod_and_an_upgrade_to_every_value(api, tmp_path, preset):
    name = f"sensor-{preset}"
    api.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    release = [name, CHART, "-n", name, "-f", CHART / f"presets/{preset}.yaml"]
    api.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-",
                input=helm("template", *release, values=EVERYTHING, home=tmp_path).stdout)
    for verb, values in (("install", None), ("upgrade", EVERYTHING)):
        helm(verb, *release, values=values, home=tmp_path, kubeconfig=api.kubeconfig)
        spec = api.request("GET", f"/apis/apps/v1/namespaces/{name}/daemonsets/{name}")["spec"]["template"]["spec"]
        api.request("POST", f"/api/v1/namespaces/{name}/pods?dryRun=All", {"metadata": {"name": "one"}, "spec": spec})
    assert api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": {
        "user": f"system:serviceaccount:{name}:{name}", "resourceAttributes": {
            "namespace": name, "verb": "use", "group": "security.openshift.io", "name": "privileged",
            "resource": "securitycontextconstraints"}}})["status"]["allowed"] == (preset == "openshift")
