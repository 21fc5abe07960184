"""Runs a command on the distribution's kernel in QEMU, for what must not be done to the machine itself."""

import argparse
import dataclasses
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from typing import BinaryIO, Optional, Sequence, Union

from .guest_files import Kernel, arm64_build, arm64_sysroot
from .paths import ROOT, build_directory
from .waiting import priority, require

BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]
KERNEL_ARGUMENTS = "quiet panic=-1 mitigations=off nowatchdog cryptomgr.notests rcupdate.rcu_cpu_stall_suppress=1"


@dataclasses.dataclass
class GuestResult:
    status: int
    output: str  # standard output and standard error
    directory: Path  # the job's working directory, with the files that it left


@dataclasses.dataclass
class Guest:
    """A machine's description. Each run boots it anew; only `directory` is written on the host."""

    directory: Path
    arch: str = "amd64"
    cgroup: str = "v2"
    cpu: str = "Nehalem"  # amd64: one of QEMU's models
    sockets: int = 1
    cores: int = 1
    threads: int = 1
    memory_mb: int = 1024
    modules: Sequence[str] = ()
    kernel_arguments: str = ""
    icount_shift: int = 0  # arm64: an instruction takes 2^shift ns and as many cycles
    timeout: float = 500
    env: dict[str, str] = dataclasses.field(default_factory=dict)
    host_cgroup: Optional[Path] = None  # the directory of the cgroup in which QEMU runs
    timed: bool = False  # its test compares clocks, which part while the host holds a virtual CPU up

    def shell(self, script: str, expect: Optional[int] = 0) -> GuestResult:
        """Runs a script under `sh -e`: the host's on amd64, busybox's on arm64."""
        __tracebackhide__ = True
        return self.run(["sh", "-ec", textwrap.dedent(script)], expect)

    def python(self, program: Union[str, Path], *arguments: str, expect: Optional[int] = 0) -> GuestResult:
        """Runs source text or a file with the host's Python, which can import `support`. Not on arm64."""
        __tracebackhide__ = True
        source = [str(program)] if isinstance(program, Path) else ["-c", textwrap.dedent(program)]
        return self.run(["/usr/bin/python3", "-u", *source, *arguments], expect)

    def run(self, command: Sequence[str], expect: Optional[int] = 0, echo: Optional[BinaryIO] = None) -> GuestResult:
        """Boots, runs `command` as root, powers off, and checks the status unless `expect` is None."""
        __tracebackhide__ = True
        assert self.cgroup in ("v1", "v2", "hybrid", "none") and self.arch in ("amd64", "arm64")
        require(platform.machine() == "x86_64", "guests need an x86-64 host")
        require(shutil.which(self._machine()[0]), f"needs {self._machine()[0]}")
        kernel = Kernel(self.arch)
        work = self.directory / ".guest"
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir(parents=True)
        self._write_job(work / "job", command)
        self._write_initramfs(work / "initramfs", kernel)
        finished = self._boot(work, kernel, echo)
        (work / "initramfs").unlink()

        output = (work / "output").read_text(errors="backslashreplace")
        assert (work / "status").exists(), (
            f"the guest {'died' if finished else f'still ran after {self.timeout} s'}:\n{output[-6000:]}\n"
            f"its console:\n{(work / 'console').read_text(errors='replace')[-4000:]}")
        status = int((work / "status").read_text())
        assert expect in (None, status), f"the guest's job exited with {status}, not {expect}:\n{output[-10000:]}"
        return GuestResult(status, output, self.directory)

    def _machine(self) -> list[str]:
        if self.arch == "arm64":
            board = "virt" if self.sockets * self.cores * self.threads <= 8 else "virt,gic-version=3"
            return ["qemu-system-aarch64", "-M", board, "-cpu", "cortex-a57",
                    "-icount", f"shift={self.icount_shift},sleep=off"]
        return ["qemu-system-x86_64", "-M", "q35,sata=off", "-cpu", self.cpu]

    def _write_job(self, path: Path, command: Sequence[str]) -> None:
        build = arm64_build() if self.arch == "arm64" else build_directory()
        programs = "/busybox" if self.arch == "arm64" else "/usr/sbin:/usr/bin:/sbin:/bin:/busybox"
        env = {"PATH": f"{build}:{build}/tests/tools:{programs}", "HOME": "/root", "LANG": "C.UTF-8",
               "SENSOR_BUILD": str(build), "PYTHONPATH": str(ROOT / "tests"), **self.env}
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
        # Busybox prefers its own applets to what is on PATH.
        launcher = "" if self.arch == "arm64" else "/usr/bin/env"
        path.write_text(f"ulimit -Hn 524288\n{exports}exec {launcher} {shlex.join(command)}\n")

    def _write_initramfs(self, path: Path, kernel: Kernel) -> None:
        settings = {"arch": self.arch, "cgroup": self.cgroup, "shared": ROOT, "results": self.directory.resolve(),
                    "root": arm64_sysroot() if self.arch == "arm64" else "/", "modules": kernel.modules}
        with tempfile.TemporaryDirectory() as name, open(path, "wb") as archive:
            tree = Path(name)
            for directory in ("busybox", "modules", "dev", "proc"):
                (tree / directory).mkdir()
            shutil.copy(kernel.busybox, tree / "busybox/busybox")
            (tree / "busybox/sh").symlink_to("busybox")
            shutil.copy(Path(__file__).with_name("guest_init.sh"), tree / "init")
            (tree / "init").chmod(0o755)
            (tree / "settings").write_text("".join(f"{k}={shlex.quote(str(v))}\n" for k, v in settings.items()))
            for index, image in enumerate(kernel.module_images([*BOOT_MODULES, *self.modules])):
                (tree / f"modules/{index:03}.ko").write_bytes(image)
            listing = "\n".join(sorted(str(entry.relative_to(tree)) for entry in tree.rglob("*")))
            subprocess.run(["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0"], cwd=tree, input=listing.encode(),
                           stdout=archive, check=True)

    def _boot(self, work: Path, kernel: Kernel, echo: Optional[BinaryIO]) -> bool:
        """False if the guest had to be killed."""
        console = "console=ttyAMA0" if self.arch == "arm64" else "console=ttyS0 no_timer_check tsc=reliable"
        cpus = self.sockets * self.cores * self.threads
        results = str(self.directory.resolve()).replace(",", ",,")
        command = [
            *(priority(5) if self.timed else []),
            *self._machine(), "-accel", "tcg", "-nic", "none", "-nodefaults", "-display", "none", "-no-reboot",
            "-serial", "stdio", "-m", str(self.memory_mb),
            "-smp", f"{cpus},sockets={self.sockets},cores={self.cores},threads={self.threads}",
            "-kernel", str(kernel.image), "-initrd", str(work / "initramfs"),
            "-append", f"{console} {KERNEL_ARGUMENTS} {self.kernel_arguments}",
            "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
            "-virtfs", f"local,path={results},mount_tag=results,security_model=none",
        ]
        deadline = time.monotonic() + self.timeout
        with open(work / "console", "wb") as log, open(work / "output", "w+b") as output:
            # The death signal ends a guest whose test was killed.
            qemu = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *command], stdin=subprocess.DEVNULL, stdout=log,
                                    stderr=log)
            try:
                if self.host_cgroup:
                    (self.host_cgroup / "cgroup.procs").write_text(str(qemu.pid))
                while True:
                    finished = qemu.poll() is not None
                    if echo:
                        echo.write(output.read())
                        echo.flush()
                    if finished or time.monotonic() > deadline:
                        return finished
                    time.sleep(0.1)
            finally:
                qemu.kill()
                qemu.wait()


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/guest", description=__doc__)
    parser.add_argument("--arch", choices=["amd64", "arm64"], default=Guest.arch)
    parser.add_argument("--cgroup", choices=["v1", "v2", "hybrid", "none"], default=Guest.cgroup)
    parser.add_argument("--cpu", default=Guest.cpu, metavar="MODEL")
    for name in ("sockets", "cores", "threads", "memory_mb", "icount_shift", "timeout"):
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=getattr(Guest, name), metavar="N")
    parser.add_argument("--module", action="append", dest="modules", default=[], metavar="NAME")
    parser.add_argument("--kernel-arguments", default="", metavar="TEXT")
    parser.add_argument("--directory", type=Path, help="the writable working directory; default: a temporary one")
    parser.add_argument("command", nargs="+", help="put -- before it; a file is named by its absolute path")
    options = vars(parser.parse_args())
    command = options.pop("command")
    with tempfile.TemporaryDirectory(prefix="sensor-guest-") as temporary:
        options["directory"] = Path(os.path.abspath(options["directory"] or temporary))
        try:
            return Guest(**options).run(command, expect=None, echo=sys.stdout.buffer).status
        except (AssertionError, RuntimeError) as error:
            print(f"guest: {error}", file=sys.stderr)
            return 125


if __name__ == "__main__":
    sys.exit(main())
