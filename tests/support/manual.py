"""The manual's code blocks, and the example machine on which its commands run; docs/testing.md has the conventions."""

import contextlib
import dataclasses
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Iterator, Optional

from .cgroups import Cgroup
from .paths import ROOT, sensor_binary
from .ports import free_port
from .power import drawing
from .sysfs import Sysfs
from .waiting import priority

FENCE = re.compile(r"^(?:<!-- (not run|file): (.*?) -->\n)?```(\w*)\n(.*?)^```\n", re.M | re.S)
METRICS_PORT = "9779"
# Each workload's milliseconds of work and of rest.
WORKLOADS = {"lxc.payload.web": (6, 20), "slurm/uid_0/job_73/step_0": (10, 15),
             "system.slice/postgresql.service": (2, 30)}

SUDO = '#!/bin/sh\n[ "$1" != -E ] || shift\nexec "$@"\n'
# Stands in for `sensor`, and adds the example machine's keys to the config of each command that looks at the machine.
WRAPPER = """#!{python} -S
import json, os, sys
words, keys, name = sys.argv[1:], {keys!r}, "no file"
end = words.index("--") if "--" in words else len(words)
own, command = words[:end], words[end:]
if not {{"summary", "report", "export", "mark", "status", "--config-only", "--version"}} & set(own):
    for i, word in enumerate(own):
        if word.endswith(".json") and own[i - 1] in ("-c", "--config-file"):
            name, keys = word, {{**json.load(open(word)), **keys}}
            del own[i - 1:i + 1]
    path = {configs!r} + name
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as config:
        json.dump(keys, config)
    # Other tests keep the machine busy.
    own += ["-x", path] + ["--force"] * ("calibrate" in own)
os.execv({binary!r}, ["sensor", *own, *command])
"""


@dataclasses.dataclass
class Block:
    language: str
    text: str
    not_run: Optional[str]
    file: Optional[str]

    def steps(self) -> list[tuple[str, str]]:
        """Each command, with the output that the page shows for it."""
        if self.language == "console":
            return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", self.text, re.M)
        return [(self.text, "")] if self.language == "sh" else []


def blocks(page: Path) -> list[Block]:
    return [Block(language, text, note if mark == "not run" else None, note if mark == "file" else None)
            for mark, note, language, text in FENCE.findall(page.read_text())]


class ExampleMachine:
    """A shell's view of a machine called node-1: a scratch cgroup is its root, and its RAPL is simulated."""

    def __init__(self, directory: Path, cgroup: Cgroup, sysfs: Sysfs):
        self.home, self.bin = directory / "home", directory / "bin"
        self.configs = f"{directory}/configs/"
        self.cgroup, self.sysfs, self.port = cgroup, sysfs, str(free_port())
        self.env = {**os.environ, "PATH": f"{self.bin}:{os.environ['PATH']}", "TZ": "UTC", "no_proxy": "*"}
        for folder in ("config", "docker"):
            shutil.copytree(ROOT / folder, self.home / folder)
        self.bin.mkdir()
        (self.home / "build").symlink_to(self.bin)
        keys = {"name": "node-1", "cgroup_basepath": str(cgroup), "sysfs_root": str(sysfs)}
        wrapper = WRAPPER.format(python=sys.executable, keys=keys, configs=self.configs, binary=str(sensor_binary()))
        for name, text in (("sensor", wrapper), ("sudo", SUDO)):
            (self.bin / name).write_text(text)
            (self.bin / name).chmod(0o755)

    def start_workloads(self) -> None:
        for path, (work_ms, rest_ms) in WORKLOADS.items():
            self.cgroup.make(path).start_burn(work_ms, rest_ms=rest_ms)

    @contextlib.contextmanager
    def _powered(self) -> Iterator[None]:
        """A package draws 20 W, and the first draws 15 W more for each CPU that this machine's cgroups keep busy."""
        packages = [self.sysfs.add_zone(f"package-{socket}") for socket in self.sysfs.sockets]
        watts = {package: 20.0 for package in packages} | {self.sysfs.add_zone("dram", zone): 3.0 for zone in packages}
        with drawing(watts, extra_uj={packages[0]: lambda: self.cgroup.usage_ns() * 15 // 1000}):
            yield

    def run(self, page: list[Block]) -> list[tuple[str, str, str]]:
        """Runs a page in one shell. Returns each command, the output that is shown, and the output that it gave."""
        script, steps = ["set -eo pipefail"], []
        for block in page:
            if block.file:
                script.append(f"printf %s {shlex.quote(block.text)} > {block.file}")
            for command, shown in [] if block.not_run else block.steps():
                steps.append((command, shown, self.bin / f"{len(steps)}.out"))
                script.append(f"{{\n{command}\n}} &> {steps[-1][2]}")
        text = "\n".join(script).replace(METRICS_PORT, self.port)
        with self._powered(), subprocess.Popen([*priority(10), "bash", "-c", text], cwd=self.home, env=self.env,
                                               stdin=subprocess.DEVNULL, start_new_session=True) as shell:
            try:
                status = shell.wait(120)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
        ran = [(command, shown, self._as_shown(out.read_text())) for command, shown, out in steps if out.exists()]
        assert status == 0, f"`{ran[-1][0]}` exited with {status}:\n{ran[-1][2]}"
        return ran

    def _as_shown(self, output: str) -> str:
        for real, shown in ((self.cgroup, "/sys/fs/cgroup"), (self.sysfs, "/sys"), (self.home, "."),
                            (self.configs, ""), (f":{self.port}", f":{METRICS_PORT}")):
            output = output.replace(str(real), shown)
        return output
