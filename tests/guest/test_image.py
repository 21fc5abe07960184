"""The image, built from the Dockerfile, under real runtimes and a real kubelet."""

import json
import re
import shlex
import shutil
import ssl
import subprocess

import pytest
from support import ROOT, conda_program, read_csv, read_records, totals
from support.guest_files import Kernel
from support.images import IMAGE, idle_image, sensor_image, unpack_image
from support.kubernetes import CHART, MANIFESTS, SERVICE_ADDRESS, ApiServer, helm, make_certificate, with_component
from support.runtimes import runtimes_prelude
from support.users import permitted

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

IDLE = "localhost/idle:1"
SOFTWARE_EVENTS = ["cpu-clock", "task-clock", "page-faults", "minor-faults", "major-faults", "context-switches"]
BUSY_LOOP = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done"


def test_the_image_takes_hwpc_sensors_arguments_and_counts_a_neighbour(guest, tmp_path):
    guest(memory_mb=2048, timeout=1500).shell(runtimes_prelude() + f"""
        echo 2 > /proc/sys/kernel/perf_event_paranoid
        podman="podman --cgroup-manager=cgroupfs --events-backend=none --runtime=crun"
        $podman load -q -i {sensor_image()}
        # Podman 4's seccomp profile allows perf_event_open only with CAP_SYS_ADMIN.
        $podman run --network=none --cap-drop=ALL --cap-add=PERFMON {IMAGE} check > refusal || echo $? >> refusal
        mkdir out
        $podman run -d --name sensor --network=none --read-only --cap-drop=ALL --cap-add=SYS_ADMIN \\
            --security-opt=no-new-privileges -v /sys/fs/cgroup:/sys/fs/cgroup:ro -v "$PWD/out:/data" \\
            -v /var/lib/containers/storage:/var/lib/containers/storage:ro \\
            {IMAGE} -n node -f 500 -r csv -U /data -s machine -e cpu-clock -c core -e cpu-clock
        await test -s out/machine.csv || {{ $podman logs sensor; exit 1; }}
        $podman run --name neighbour --network=none --rootfs /image \\
            /bin/sh -c '{BUSY_LOOP}; busybox cat /sys/fs/cgroup/cpu.stat' > cpu.stat
        $podman stop -t 60 sensor
        $podman logs sensor 2> sensor.log
        test "$($podman wait sensor)" = 0
    """)
    assert re.search(r"seccomp.*\n3\n$", (tmp_path / "refusal").read_text(), re.S)
    target, = {record["target"] for record in read_records(tmp_path / "out/targets.jsonl")
               if record["metadata"].get("container_name") == "neighbour" and record["metadata"]["kind"] == "container"}
    used_ns = int(re.search(r"usage_usec (\d+)", (tmp_path / "cpu.stat").read_text())[1]) * 1000
    assert totals(read_csv(tmp_path / "out"))[target] == pytest.approx(used_ns, rel=0.1)


def test_the_compose_file_runs_the_sensor(guest, tmp_path):
    compose = conda_program("docker-compose=2", "docker-compose")
    guest(memory_mb=2048, timeout=1500).shell(runtimes_prelude() + f"""
        dockerd --iptables=false 2> dockerd.log &
        await docker version
        docker load -q -i {sensor_image()}
        docker tag {IMAGE} sensor:0.1.0
        SENSOR_CAPABILITY=SYS_ADMIN {compose} -f {ROOT}/docker/compose.yaml up -d --no-deps --pull never sensor
        await sh -c 'curl -sf 127.0.0.1:9779/metrics > metrics && grep sensor-sensor-1 metrics' ||
            {{ docker logs sensor-sensor-1; exit 1; }}
        docker logs sensor-sensor-1 2> sensor.log
    """)
    assert 'container="sensor-sensor-1"' in (tmp_path / "metrics").read_text()


def test_the_image_trusts_its_own_authorities_and_no_other(start_mongod, tmp_path):
    """In a chroot on the host, as mongod needs a newer CPU than the guest's."""
    certificate, key = make_certificate(tmp_path, "mongod")
    (tmp_path / "mongod.pem").write_text(key.read_text() + certificate.read_text())
    mongod = start_mongod("--tlsMode", "requireTLS", "--tlsCertificateKeyFile", tmp_path / "mongod.pem",
                          "--tlsCAFile", certificate, "--tlsAllowConnectionsWithoutCertificates")
    root = unpack_image(sensor_image(), tmp_path / "root")
    bundle = root / "etc/ssl/certs/ca-certificates.crt"
    assert len(ssl.create_default_context(cafile=bundle).get_ca_certs()) > 50

    def run():
        script = 'mkdir -p proc sys; mount -t proc proc proc; mount -o bind,ro /sys sys; exec env -i "$@"'
        return subprocess.run(["unshare", "--mount", "sh", "-ec", script, "sh", shutil.which("chroot"), ".",
                               "/usr/bin/sensor", "--duration", "2s", "-f", "200", "-s", "machine", "-e", "cpu-clock",
                               "-r", "mongodb", "-U", f"{mongod.uri}/?tls=true", "-D", "db", "-C", "reports"],
                              cwd=root, capture_output=True, text=True, timeout=120).stderr

    assert "certificate verify failed" in run()
    bundle.write_text(bundle.read_text() + certificate.read_text())
    log = run()
    assert mongod.reports(tls=True, tlsCAFile=str(certificate)), log


NODE_FILES = {
    "containerd.toml": f"""
        version = 2
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{IDLE}"
        cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "/etc/cni/test" }}
    """,
    "network.conf": json.dumps({
        "cniVersion": "0.4.0", "name": "pods", "type": "ptp",
        "ipam": {"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": f"{SERVICE_ADDRESS}/32"}]}}),
    "kubelet.json": json.dumps({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "resolvConf": "",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"}, "localStorageCapacityIsolation": False,
        "evictionHard": {"memory.available": "1Mi"}, "imageGCHighThresholdPercent": 100,
        "makeIPTablesUtilChains": False, "runtimeRequestTimeout": "10m", "staticPodPath": "/etc/static-pods"}),
}


def idle_pod(name, **metadata):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "shop", **metadata},
            "spec": {"nodeName": "guest", "automountServiceAccountToken": False,
                     "containers": [{"name": "app", "image": IDLE}]}}


def daemon_pod(api, name, directory):
    """What the DaemonSet controller would create, but for the image's tag."""
    api.kubectl("apply", "-k", MANIFESTS / directory)
    template = api.request("GET", "/apis/apps/v1/namespaces/sensor/daemonsets/sensor")["spec"]["template"]
    template["spec"]["nodeName"] = "guest"
    template["spec"]["containers"][0]["image"] = IMAGE
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "sensor"},
            "spec": template["spec"]}


def small_pod(api, directory):
    """With no CAP_SYS_ADMIN, little memory, and so many events that 250 targets do not fit."""
    pod = daemon_pod(api, "small", with_component("no-sys-admin", directory / "small"))
    container, = pod["spec"]["containers"]
    container["resources"] = {"limits": {"memory": "48Mi"}}
    events = [word for event in SOFTWARE_EVENTS for word in ("-e", event)]
    container["args"] += ["-f", "5000", *(word for group in "abcdef" for word in ("-c", group, *events))]
    return pod


def chart_pod(api, directory):
    """The pod of a release beside the manifests, with its labels, by which scripts/capture finds it."""
    repository, tag = IMAGE.split(":")
    helm("install", "chart", CHART, "-n", "sensor", "-f", CHART / "presets/k3s.yaml", home=directory,
         kubeconfig=api.kubeconfig, values={
             "image": {"repository": repository, "tag": tag}, "stateDirectory": "/var/lib/chart",
             "outputs": {"files": {"type": "csv"}, "mongodb": {"enabled": True, "uri": "mongodb://127.0.0.1"}}})
    template = api.request("GET", "/apis/apps/v1/namespaces/sensor/daemonsets/chart-sensor")["spec"]["template"]
    return {"apiVersion": "v1", "kind": "Pod", "spec": {**template["spec"], "nodeName": "guest"},
            "metadata": {**template["metadata"], "name": "chart", "namespace": "sensor"}}


def target_of(pod, recording):
    target, = {record["target"] for record in read_records(recording / "targets.jsonl")
               if record["metadata"].items() >= {"namespace": "shop", "pod_name": pod, "container_name": "app"}.items()}
    return target


def prepare_cluster(api, directory):
    """Fills etcd outside the guest, where it is quick, with what controllers and an operator would put there."""
    (directory / "bpf.json").write_text(json.dumps(daemon_pod(api, "bpf", "overlays/bpf")))
    (directory / "small.json").write_text(json.dumps(small_pod(api, directory)))
    sensor = daemon_pod(api, "sensor", ".")
    (directory / "chart.json").write_text(json.dumps(chart_pod(api, directory)))
    api.kubectl("create", "namespace", "shop")
    for namespace in ("sensor", "shop"):
        api.kubectl("-n", namespace, "create", "serviceaccount", "default")
    api.kubectl("-n", "sensor", "create", "configmap", "kube-root-ca.crt", f"--from-file=ca.crt={api.ca_file}")
    api.kubectl("-n", "sensor", "create", "secret", "generic", "sensor-mongodb",
                "--from-literal=uri=mongodb://127.0.0.1")
    for pod in (sensor, idle_pod("web"), idle_pod("private", annotations={"sensor/monitor": "false"})):
        api.kubectl("create", "-f", "-", input=json.dumps(pod))
    api.kill()
    api.kill("etcd")
    shutil.copytree(api.directory / "etcd", directory / "etcd")
    (directory / "static.json").write_text(json.dumps(idle_pod("static")))
    for name, text in NODE_FILES.items():
        (directory / name).write_text(text)


def test_a_kubelet_runs_the_daemonsets_pod_the_charts_and_a_capture(guest, tmp_path):
    idle_image(IDLE, Kernel("amd64").busybox, tmp_path / "idle.tar")
    with ApiServer(tmp_path / "api") as api:
        prepare_cluster(api, tmp_path)
    (tmp_path / "kubeconfig").write_text(api.kubeconfig.read_text().replace(api.url, f"https://{SERVICE_ADDRESS}"))
    guest(memory_mb=4096, cores=2, timeout=3000).shell(runtimes_prelude() + f"""
        export KUBECONFIG=$PWD/kubeconfig PATH=$PATH:{conda_program("kubernetes-client", "kubectl").parent}
        trap 'cp -r /var/log/pods pod-logs; kubectl get pods -A -o json > pods.json' EXIT
        echo 2 > /proc/sys/kernel/perf_event_paranoid
        mount --make-rshared /
        ip link add node type dummy
        ip address add {SERVICE_ADDRESS}/32 dev node
        ip link set node up
        mkdir -p /etc/cni/test /etc/static-pods
        cp network.conf /etc/cni/test
        cp static.json /etc/static-pods
        cp -r etcd /var/lib/etcd
        {shlex.join(api.etcd_command("/var/lib/etcd"))} 2> etcd.log &
        containerd -c containerd.toml 2> containerd.log &
        await ctr version
        ctr -n k8s.io images import idle.tar
        ctr -n k8s.io images import {sensor_image()}
        # On a loaded host it may give up while it starts.
        until {shlex.join(api.server_command())} --bind-address={SERVICE_ADDRESS} --secure-port=443; do
            sleep 1
        done 2> server.log &
        await sh -c 'sleep 2; curl -skf https://{SERVICE_ADDRESS}/readyz'
        await kubectl get --raw /readyz
        {conda_program("kubernetes-node", "kubelet")} --config=kubelet.json --kubeconfig=kubeconfig \\
            --node-ip={SERVICE_ADDRESS} 2> kubelet.log &

        await_pod() {{
            kubectl -n sensor wait --for=condition=Ready --timeout=900s pod/$1
            address=$(kubectl -n sensor get pod $1 -o 'jsonpath={{.status.podIP}}')
            for pod in web static-guest; do
                await sh -c "curl -sf $address:9779/metrics | tee $1.metrics | grep pod=.$pod | grep container=.app"
            done
        }}
        # Each pod is two targets, with its pause container.
        await_targets() {{ await sh -c "curl -sf $address:9779/metrics | grep -x 'sensor_targets $1'"; }}
        await_pod sensor
        await_targets 6
        kubectl -n shop annotate --overwrite pod private sensor/monitor=true
        await_targets 8
        kubectl -n sensor get configmap sensor -o json |
            sed 's|\\\\"select\\\\"|\\\\"report_labels\\\\": \\\\"app\\\\", &|' | kubectl replace -f -
        await sh -c 'grep -r reloaded /var/log/pods/sensor_sensor_*'
        kubectl -n sensor exec sensor -- sensor check -c /etc/sensor/config.json > check.log
        kubectl -n sensor logs sensor > sensor.log
        kubectl -n sensor exec sensor -- cat /proc/1/status > sensor.status
        kubectl -n sensor delete pod sensor
        cp -r /var/lib/sensor spool

        kubectl create -f bpf.json
        await_pod bpf
        kubectl -n sensor logs bpf > bpf.log
        kubectl -n sensor delete pod bpf

        kubectl create -f small.json
        await_pod small
        kubectl -n sensor exec small -- cat /proc/1/cgroup > small.cgroup
        seq -f /sys/fs/cgroup/%g.service 250 | xargs mkdir
        await sh -c 'grep -r "refusing the unit .* fit the memory limit" /var/log/pods/sensor_small_*'
        await sh -c "curl -sf $address:9779/metrics | grep 'target=./[0-9]*.service'"
        flags=$(kubectl -n sensor get pod small -o 'jsonpath={{.spec.containers[0].args[*]}}')
        kubectl -n sensor exec small -- sensor capture $flags --duration 1s /run/sensor/out 2> beside.log || test $? = 3
        kubectl -n sensor get pod small -o 'jsonpath={{.status.containerStatuses[0].restartCount}}' > small.restarts
        cat $(find /sys/fs/cgroup/kubepods -name memory.events) > memory.events
        kubectl -n sensor delete pod small
        rmdir /sys/fs/cgroup/*.service

        kubectl -n shop annotate --overwrite pod private sensor/monitor=false
        kubectl create -f chart.json
        await_pod chart
        {ROOT}/scripts/capture --until-cancelled -p 200 --timeout 10m -o cancelled --all 2> cancelled.log &
        capture=$!
        await sh -c 'grep -rs "sampling every 200 ms" /var/log/pods/sensor_sensor-capture-*'
        web=$(kubectl -n shop get pod web -o 'jsonpath={{.status.containerStatuses[0].containerID}}')
        web=$(find /sys/fs/cgroup/kubepods -name "${{web##*/}}")
        cat $web/cpu.stat > before.stat
        kubectl -n shop exec web -- /busybox sh -c '{BUSY_LOOP}'
        cat $web/cpu.stat > after.stat
        kill $capture
        wait $capture
        kubectl -n sensor exec chart -- sensor status --json > chart.status || test $? = 1
        kubectl -n sensor get pod chart -o 'jsonpath={{.status.containerStatuses[0].restartCount}}' > chart.restarts
        kubectl -n sensor delete pod chart
        cp -r /var/lib/chart chart

        echo 3 > /proc/sys/kernel/perf_event_paranoid
        {ROOT}/scripts/capture --image {IMAGE} -d 5 -p 500 --timeout 10m -o refused --capability PERFMON guest && exit 1
        {ROOT}/scripts/capture --image {IMAGE} -d 5 -p 500 --timeout 10m -o capture --all --capability SYS_ADMIN
    """)
    for backend in ("sensor", "bpf", "chart"):
        series = (tmp_path / f"{backend}.metrics").read_text().splitlines()
        assert any(all(label in line for label in ('namespace="shop"', 'pod="web"', 'container="app"'))
                   for line in series)
    assert (tmp_path / "spool/spool.db").stat().st_size
    assert permitted((tmp_path / "sensor.status").read_text()) == {"perfmon"}

    assert (tmp_path / "small.cgroup").read_text() == "0::/\n"
    assert (tmp_path / "small.restarts").read_text() == "0"
    assert set(re.findall(r"^oom_kill (\d+)", (tmp_path / "memory.events").read_text(), re.M)) == {"0"}

    assert "the memory limit" in (tmp_path / "beside.log").read_text()

    before_us, after_us = (int((tmp_path / f"{name}.stat").read_text().split()[1]) for name in ("before", "after"))
    captured = tmp_path / "cancelled/guest"
    web = target_of("web", captured)
    assert totals(read_csv(captured))[web] == pytest.approx((after_us - before_us) * 1000, rel=0.1)
    assert totals(read_csv(tmp_path / "chart/files"))[web] == pytest.approx(totals(read_csv(captured))[web], rel=0.1)
    assert "private" not in {each["metadata"].get("pod_name") for each in read_records(captured / "targets.jsonl")}
    assert read_records(captured / "runs.jsonl")[-1]["type"] == "stop"
    assert json.loads((tmp_path / "chart.status").read_text())["targets"] >= 6
    assert (tmp_path / "chart.restarts").read_text() == "0" and (tmp_path / "chart/spool.db").exists()

    assert re.match(r"guest\t.*CAP_SYS_ADMIN", (tmp_path / "refused/failed.txt").read_text())
    assert not (tmp_path / "capture/failed.txt").read_text()
    web = target_of("web", tmp_path / "capture/guest")
    stamps = [report.timestamp for report in read_csv(tmp_path / "capture/guest") if report.target == web]
    assert len(stamps) > 1 and all(stamp % 500 == 0 for stamp in stamps[:-1])
