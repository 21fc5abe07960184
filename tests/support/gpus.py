"""Simulated GPUs: NVIDIA's behind a stand-in for NVML, and the others in sysfs and fdinfo. Their users are real."""

import contextlib
import os
import secrets
import shutil
import stat
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Iterator, Optional

from .cgroups import Cgroup
from .manual import ExampleMachine
from .paths import tool
from .reports import Report, ticks
from .sysfs import Sysfs
from .waiting import repeating, require

NOT_SUPPORTED, NO_PERMISSION, DRIVER_NOT_LOADED, GPU_IS_LOST, UNKNOWN = 3, 4, 9, 15, 999
DRM_MAJOR = 226


class Files:
    """A directory whose files change in one step."""

    def __init__(self, path: Path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)

    def set(self, **files: object) -> None:
        """None removes a file."""
        for name, value in files.items():
            if value is None:
                (self.path / name).unlink(missing_ok=True)
            else:
                (self.path / f".{name}").write_text(f"{value}\n" if value != "" else "")
                (self.path / f".{name}").replace(self.path / name)


class NvidiaGpu(Files):
    """`error` fails every call, and `energy_error`, `power_error` and `use_error` one each. While `hang` is 1, no call
    returns. `mig` is its MIG mode, `power_mw` its power, `sample_us` the time between two samples of its processes,
    and `stamp_us` fixes the time of the latest."""

    energy_mj = 0

    def draw(self, millijoules: int) -> None:
        self.energy_mj += millijoules
        self.set(energy_mj=self.energy_mj)

    def use(self, percent_by_pid: dict[int, int]) -> None:
        self.set(processes="\n".join(f"{pid} {percent} 0 0" for pid, percent in percent_by_pid.items()))


class Nvml(Files):
    """`error` fails nvmlInit, and `hang` holds it. A new `load` is a reload of the driver. With `one_slot`, the GPUs
    are functions of one PCI device."""

    def __init__(self, path: Path, count: int = 1):
        super().__init__(path)
        (path / "libnvidia-ml.so.1").symlink_to(tool("nvml_stand_in"))
        self.gpus = [NvidiaGpu(path / str(index)) for index in range(count)]
        for gpu in self.gpus:
            gpu.draw(5_000_000_000)
        self.set(count=count)
        self.env = {"LD_LIBRARY_PATH": str(path), "NVML_STAND_IN": str(path)}

    def remove_functions(self, *names: str) -> None:
        library = self.path / "libnvidia-ml.so.1"
        code = library.read_bytes()
        for name in names:
            assert f"nvml{name}\0".encode() in code
            code = code.replace(f"nvml{name}\0".encode(), f"gone{name}\0".encode())
        library.unlink()
        library.write_bytes(code)


class DrmGpu:
    """A card as amdgpu (power) or i915 and xe (energy) show it. Its node leads to no driver."""

    def __init__(self, sysfs: Sysfs, driver: str, number: int, nodes: Path):
        self.driver, self.address = driver, f"0000:{3 + number:02x}:00.0"
        device = sysfs.root / "devices/pci0000:00" / self.address
        meter = "power1_average" if driver == "amdgpu" else "energy1_input"
        self.hwmon = Files(sysfs.add_gpu(self.address, driver, **{meter: 0}))
        minor = 128 + secrets.randbelow(1 << 19)  # the sensors of other tests meet its users too
        (device / f"drm/renderD{minor}").mkdir(parents=True)
        (device / "vendor").write_text("0x1002\n" if driver == "amdgpu" else "0x8086\n")
        (sysfs.root / "bus/pci/devices").mkdir(parents=True, exist_ok=True)
        (sysfs.root / "bus/pci/devices" / self.address).symlink_to(device)
        self.node = nodes / f"renderD{minor}"
        os.mknod(self.node, stat.S_IFCHR | 0o600, os.makedev(DRM_MAJOR, minor))


class Users:
    """Sleeping processes, and what fdinfo says of their descriptors. Use it in a `with`."""

    def __init__(self, directory: Path):
        self.processes: list[subprocess.Popen[bytes]] = []
        self.fdinfo = Files(directory / "fdinfo")
        self.nodes = Path(tempfile.mkdtemp(dir="/dev/shm"))
        self.env = {"LD_PRELOAD": str(tool("preload_fdinfo")), "FDINFO": str(self.fdinfo.path)}

    def __enter__(self) -> "Users":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.kill()
            process.wait()
        shutil.rmtree(self.nodes)

    def start(self, cgroup: Optional[Cgroup], gpu: Optional[DrmGpu] = None) -> "subprocess.Popen[bytes]":
        """With a GPU, its descriptors 0 and 1 are one opening of that device."""
        fd = os.open(gpu.node, os.O_PATH) if gpu else None
        self.processes.append(subprocess.Popen(["sleep", "900"], stdin=fd, stdout=fd, user=65534))
        if fd is not None:
            os.close(fd)
        if cgroup:
            (cgroup.path / "cgroup.procs").write_text(str(self.processes[-1].pid))
        return self.processes[-1]

    def describe(self, pid: int, gpu: DrmGpu, client: int, counters: dict[str, object]) -> None:
        lines = {"driver": gpu.driver, "client-id": client, "pdev": gpu.address, **counters}
        text = "pos:\t0\nflags:\t02100002\n" + "\n".join(f"drm-{key}:\t{value}" for key, value in lines.items())
        self.fdinfo.set(**{f"{pid}-0": text, f"{pid}-1": text})


@contextlib.contextmanager
def example_gpu(machine: ExampleMachine, directory: Path) -> Iterator[None]:
    """Gives the manual's machine a GPU that draws 300 W, and that two of its workloads use."""
    require_host_pids()
    nvml = Nvml(directory / "nvml")
    gpu, began, start_mj = nvml.gpus[0], time.monotonic(), nvml.gpus[0].energy_mj
    machine.env.update(nvml.env)
    with Users(directory) as users, repeating(
            lambda: gpu.set(energy_mj=start_mj + int((time.monotonic() - began) * 300_000)), 0.005):
        gpu.use({users.start(machine.cgroup.child(path)).pid: percent
                 for path, percent in (("slurm/uid_0/job_73/step_0", 72), ("lxc.payload.web", 18))})
        yield


def require_host_pids() -> None:
    require(os.readlink("/proc/self/ns/pid") == "pid:[4026531836]", "needs the host's PID namespace")


def accel_totals(reports: list[Report], device: int = 0) -> dict[str, int]:
    """The microjoules that are not 0: by target, "idle" and "unattributed". Checks that each tick adds up."""
    sums: dict[str, int] = {}
    for of_tick in ticks(reports).values():
        if of_tick[-1].target != "all":
            continue
        parts = {report.target: values["accel_uj"] for report in of_tick
                 for _, at, _, values in report.rows("energy_accel") if at == device}
        total = of_tick[-1].groups.get("energy_accel_total", {}).get(device, {}).get(0)
        if total:
            parts |= {"idle": total["accel_idle_uj"], "unattributed": total["accel_unattributed_uj"]}
        assert (sum(parts.values()) == total["accel_uj"]) if total else not parts
        for name, microjoules in parts.items():
            assert microjoules >= 0
            sums[name] = sums.get(name, 0) + microjoules
    return {name: microjoules for name, microjoules in sums.items() if microjoules}
