"""Debian's Prometheus on loopback. It is unpacked into the cache, so no service is installed or started."""

import http.client
import json
import re
import subprocess
import urllib.parse
from contextlib import closing
from pathlib import Path
from typing import Any, Optional

from .guest_files import _cached, unpack_packages
from .ports import free_port
from .waiting import priority, wait_until


def program(name: str) -> Path:
    """`prometheus` or `promtool`, which newer releases package apart."""
    root = _cached("prometheus", lambda root: unpack_packages("amd64", ["prometheus"], root, "(prometheus|promtool)$"))
    return root / "usr/bin" / name


def fetch(port: int, path: str, method: str = "GET", source: str = "127.0.0.1",
          headers: Optional[dict[str, str]] = None) -> tuple[int, str]:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60, source_address=(source, 0))) as connection:
        connection.request(method, path, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()


class Scrape:
    """One scrape, as a list of (name, labels, value)."""

    def __init__(self, port: int, **options: Any):
        status, self.text = fetch(port, "/metrics", **options)
        assert status == 200
        lines = re.findall(r"^(\w+)(?:\{(.*)\})? (\S+)$", self.text, re.M)
        assert len({line[:2] for line in lines}) == len(lines), "a series is there twice"
        self.series = [(name, dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
                       for name, labels, value in lines]

    def values(self, name: str, **labels: Optional[str]) -> list[float]:
        """Of the series that have these labels, and lack those that are None."""
        return [value for own, its, value in self.series
                if own == name and all(its.get(key) == text for key, text in labels.items())]

    def labels(self, name: str) -> list[dict[str, str]]:
        return [labels for own, labels, _ in self.series if own == name]

    def lint(self) -> None:
        checked = subprocess.run([program("promtool"), "check", "metrics"], input=self.text, text=True,
                                 capture_output=True)
        assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


class Prometheus:
    """Scrapes each port five times a second."""

    def __init__(self, directory: Path, *scraped_ports: int):
        self.port = free_port()
        config = directory / "prometheus.yml"
        config.write_text(json.dumps({"scrape_configs": [{
            "job_name": "sensor", "scrape_interval": "200ms",
            "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in scraped_ports]}]}]}))
        self.log_path = directory / "prometheus.log"
        with open(self.log_path, "wb") as log:
            self.process = subprocess.Popen(
                [*priority(12), str(program("prometheus")), f"--config.file={config}",
                 f"--storage.tsdb.path={directory}/tsdb", f"--web.listen-address=127.0.0.1:{self.port}"],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def __enter__(self) -> "Prometheus":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def query(self, query: str, **parameters: object) -> Any:
        def ready() -> bool:
            assert self.process.poll() is None, self.log_path.read_text()
            return "ready to receive" in self.log_path.read_text()

        wait_until(ready, "Prometheus to start", timeout=180)
        status, body = fetch(self.port, "/api/v1/query?" + urllib.parse.urlencode({"query": query, **parameters}))
        assert status == 200, body
        return json.loads(body)["data"]["result"]
