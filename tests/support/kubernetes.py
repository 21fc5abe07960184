"""A real kube-apiserver with etcd, on loopback."""

import contextlib
import http.client
import json
import os
import secrets
import ssl
import subprocess
from pathlib import Path
from typing import Any, Iterator, Optional

from .conda import conda_program
from .paths import ROOT
from .ports import free_port
from .waiting import wait_until

# The cluster's first service address, from a range for documentation. Only a guest, which has no network, uses it.
SERVICE_ADDRESS = "192.0.2.1"
MANIFESTS = ROOT / "docker/kubernetes"
CHART = ROOT / "docker/chart/sensor"
# Kubernetes' own way to do what GKE does: the critical classes need a quota in the pod's namespace.
ADMISSION = {
    "apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration",
    "plugins": [{"name": "ResourceQuota", "configuration": {
        "apiVersion": "apiserver.config.k8s.io/v1", "kind": "ResourceQuotaConfiguration",
        "limitedResources": [{"resource": "pods", "matchScopes": [
            {"scopeName": "PriorityClass", "operator": "In",
             "values": ["system-node-critical", "system-cluster-critical"]}]}]}}]}


def helm(*arguments: object, home: Path, values: Optional[dict[str, Any]] = None, kubeconfig: object = os.devnull,
         check: bool = True) -> "subprocess.CompletedProcess[str]":
    """`values` come after any file among the arguments."""
    result = subprocess.run([conda_program("kubernetes-helm", "helm"), *map(str, arguments),
                             *(["-f", "-"] if values else [])], input=json.dumps(values), text=True,
                            env={"HOME": str(home), "KUBECONFIG": str(kubeconfig)}, capture_output=True)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def with_component(name: str, directory: Path) -> Path:
    """Makes `directory` a user's kustomization of the shipped manifests and one component."""
    directory.mkdir(exist_ok=True)
    shipped = os.path.relpath(MANIFESTS, directory)
    (directory / "kustomization.yaml").write_text(json.dumps({
        "namespace": "sensor", "resources": [shipped], "components": [f"{shipped}/components/{name}"]}))
    return directory


def make_certificate(directory: Path, name: str) -> tuple[Path, Path]:
    """A self-signed certificate and its key."""
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-days", "2", "-subj", f"/CN={name}", "-keyout", key, "-out", certificate, "-addext",
                    f"subjectAltName=IP:127.0.0.1,IP:{SERVICE_ADDRESS}"], check=True, capture_output=True)
    return certificate, key


class ApiServer:
    """Authorises by RBAC. It has no controllers, so a pod is only a record. Use it in a `with`."""

    def __init__(self, directory: Path, *arguments: str):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self._arguments = arguments
        self.port, self._etcd_port, self._peer_port = free_port(), free_port(), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca_file, self._key = make_certificate(directory, "server")
        self.kubeconfig = directory / "kubeconfig"
        self._token = secrets.token_hex(16)
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        (directory / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        self.kubeconfig.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": str(self.ca_file)}}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}))

    def etcd_command(self, data: object) -> list[str]:
        client, peer = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{self._peer_port}"
        return [str(conda_program("etcd", "etcd")), f"--data-dir={data}", f"--listen-client-urls={client}",
                f"--advertise-client-urls={client}", f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}", "--unsafe-no-fsync"]

    def server_command(self) -> list[str]:
        return [str(conda_program("kubernetes-server", "kube-apiserver")),
                f"--etcd-servers=http://127.0.0.1:{self._etcd_port}", "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", f"--secure-port={self.port}",
                f"--tls-cert-file={self.ca_file}", f"--tls-private-key-file={self._key}",
                f"--token-auth-file={self.directory}/tokens.csv", "--authorization-mode=RBAC",
                f"--service-account-issuer={self.url}", f"--service-account-key-file={self.ca_file}",
                f"--service-account-signing-key-file={self._key}", "--service-cluster-ip-range=192.0.2.0/24",
                "--kubelet-preferred-address-types=InternalIP", "--enable-priority-and-fairness=false",
                *self._arguments]

    def _spawn(self, name: str, command: list[str]) -> None:
        with open(self.directory / f"{name}.log", "ab") as log:
            self._processes[name] = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *command], stdout=log,
                                                     stderr=log, stdin=subprocess.DEVNULL, env={})

    def _ready(self) -> bool:
        assert self._processes["server"].poll() is None, (self.directory / "server.log").read_text()[-3000:]
        with contextlib.suppress(OSError, AssertionError):
            return self.request("GET", "/api/v1/namespaces/default") and self.request("GET", "/readyz") == "ok"
        return False

    def start(self) -> None:
        if "etcd" not in self._processes:
            self._spawn("etcd", self.etcd_command(self.directory / "etcd"))
        self._spawn("server", self.server_command())
        wait_until(self._ready, "the API server", timeout=240, interval=0.2)

    def kill(self, name: str = "server") -> None:
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def __enter__(self) -> "ApiServer":
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self._processes)):
            self.kill(name)
        subprocess.run(["rm", "-rf", self.directory / "etcd"], check=True)

    def kubectl(self, *arguments: object, input: Optional[str] = None) -> str:
        """Fails on a warning too."""
        return subprocess.run([conda_program("kubernetes-client", "kubectl"), "--warnings-as-errors",
                               f"--cache-dir={self.directory}/cache", *map(str, arguments)], input=input, text=True,
                              env={"KUBECONFIG": str(self.kubeconfig)}, stdout=subprocess.PIPE, check=True).stdout

    def request(self, method: str, path: str, body: Optional[dict[str, Any]] = None) -> Any:
        """As the administrator. PATCH is a merge patch."""
        context = ssl.create_default_context(cafile=self.ca_file)
        with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60,
                                                            context=context)) as connection:
            kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
            connection.request(method, path, json.dumps(body) if body else None,
                               {"Authorization": f"Bearer {self._token}", "Content-Type": kind})
            response = connection.getresponse()
            text = response.read().decode()
        assert response.status < 300, f"{method} {path}: {response.status} {text}"
        return json.loads(text) if text.startswith("{") else text


@contextlib.contextmanager
def strict_cluster(directory: Path) -> Iterator[ApiServer]:
    """Asks for a quota as GKE does, and knows the Prometheus Operator's kinds, though not their fields."""
    (directory / "admission.json").write_text(json.dumps(ADMISSION))
    with ApiServer(directory, f"--admission-control-config-file={directory}/admission.json") as server:
        for kind in ("PodMonitor", "PrometheusRule"):
            plural = f"{kind.lower()}s"
            server.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
                "metadata": {"name": f"{plural}.monitoring.coreos.com"},
                "spec": {"group": "monitoring.coreos.com", "scope": "Namespaced",
                         "names": {"plural": plural, "kind": kind},
                         "versions": [{"name": "v1", "served": True, "storage": True, "schema": {
                             "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}}]}})
        server.kubectl("wait", "--for=condition=established", "crd", "--all")
        yield server
