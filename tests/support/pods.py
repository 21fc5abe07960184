"""Pods as the API server and the cgroup tree show them, and a scripted API server for faults."""

import contextlib
import http.server
import json
import queue
import secrets
import ssl
import threading
import urllib.parse
import uuid
from pathlib import Path
from typing import Any, Optional

from .cgroups import Cgroup
from .kubernetes import make_certificate

# The sensor must speak to the test's own server alone, whatever the environment says.
CLEAN_ENVIRONMENT = ["env", "-u", "KUBERNETES_SERVICE_HOST", "-u", "KUBERNETES_SERVICE_PORT", "no_proxy=*"]


def pod_manifest(name: str, node: str = "test", **metadata: Any) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **metadata},
            "spec": {"nodeName": node, "automountServiceAccountToken": False,
                     "containers": [{"name": "app", "image": f"{name}:1"}]}}


def make_container(cgroup: Cgroup, pod_uid: str) -> Cgroup:
    return cgroup.make(f"kubepods/besteffort/pod{pod_uid}/{secrets.token_hex(32)}")


class ScriptedApiServer(http.server.ThreadingHTTPServer):
    """Serves a list of `pods`, and to a watch whatever is put in `events`: an object, bytes, or None to end it."""

    def __init__(self, directory: Path):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.ca_file, key = make_certificate(directory, "scripted")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.ca_file, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.token = "first-secret"
        self.token_file = directory / "token"
        self.token_file.write_text(self.token + "\r\n")
        self.pods: list[dict[str, Any]] = []
        self.cached = True  # then a list of version 0 comes whole; any other comes in pages of 25
        self.events: queue.Queue[Any] = queue.Queue()
        self.refusals: list[Optional[int]] = []  # statuses for the next requests; None serves one
        self.requests: list[dict[str, str]] = []

    def config(self, **keys: Any) -> dict[str, Any]:
        return {"watch_pods": True, "api_server": f"https://127.0.0.1:{self.server_port}",
                "token_file": self.token_file, "ca_file": self.ca_file, **keys}

    def add_pod(self, name: str, **metadata: Any) -> dict[str, Any]:
        self.pods.append(pod_manifest(name, namespace="prod", uid=str(uuid.uuid4()), resourceVersion="1", **metadata))
        return self.pods[-1]

    def __enter__(self) -> "ScriptedApiServer":
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.events.put(None)
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    server: ScriptedApiServer

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        server = self.server
        query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        refusal = server.refusals.pop(0) if server.refusals else None
        status = refusal or (200 if self.headers["Authorization"] == f"Bearer {server.token}" else 401)
        if "continue" in query and "resourceVersion" in query:
            status = 400
        server.requests.append({**query, "status": str(status)})
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            if status != 200:
                self._send(str(self.headers).encode())
            elif "watch" in query:
                for event in iter(server.events.get, None):
                    self._send(event)
            else:
                start = int(query.get("continue", "a+/=0").removeprefix("a+/="))
                whole = server.cached and query.get("resourceVersion") == "0"
                end = len(server.pods) if whole else start + min(int(query["limit"]), 25)
                more = {"continue": f"a+/={end}"} if end < len(server.pods) else {}
                self._send({"metadata": {"resourceVersion": "10", **more}, "items": server.pods[start:end]})
            self.wfile.write(b"0\r\n\r\n")

    def _send(self, item: Any) -> None:
        data = item if isinstance(item, bytes) else json.dumps(item, separators=(",", ":")).encode() + b"\n"
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
