"""A tree for `sysfs_root`: this machine's CPUs and PMUs, with simulated powercap zones and hwmon chips."""

import os
from pathlib import Path
from typing import Any, Optional

COPIED = [
    "devices/system/cpu/online", "devices/system/cpu/possible", "devices/system/cpu/present",
    "devices/system/cpu/cpu[0-9]*/online", "devices/system/cpu/cpu[0-9]*/topology/*",
    "devices/system/cpu/cpu[0-9]*/cpufreq/scaling_governor",
    *(f"bus/event_source/devices/*/{name}" for name in ("type", "cpus", "cpumask", "events/*", "format/*", "caps/*")),
]


class Zone:
    """One powercap zone. `total_uj` is the energy added so far, without wrap-around."""

    def __init__(self, path: Path, range_uj: int, start_uj: int):
        self.path = path
        self.range_uj = range_uj
        self.start_uj = start_uj
        self.total_uj = 0
        self.advance(0)

    def advance(self, microjoules: int) -> None:
        self.total_uj += microjoules
        text = f"{(self.start_uj + self.total_uj) % self.range_uj}\n".encode()
        # As in sysfs, an open descriptor sees the new value, and no reader sees an empty file or old digits.
        fd = os.open(self.path / "energy_uj", os.O_WRONLY | os.O_CREAT, 0o400)
        try:
            os.write(fd, text.ljust(os.fstat(fd).st_size, b"\n"))
            os.ftruncate(fd, len(text))
        finally:
            os.close(fd)


class Sysfs:
    def __init__(self, root: Path):
        self.root = root
        for pattern in COPIED:
            for source in Path("/sys").glob(pattern):
                if "power" not in source.parts:
                    self.write(str(source.relative_to("/sys")), source.read_text())
        (root / "class/powercap").mkdir(parents=True)
        packages = root.glob("devices/system/cpu/cpu*/topology/physical_package_id")
        self.sockets = sorted({int(path.read_text()) for path in packages})

    def __fspath__(self) -> str:
        return str(self.root)

    __str__ = __fspath__

    def write(self, relative: str, text: str) -> None:
        path = self.root / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def add_zone(self, name: str, parent: Optional[Zone] = None, range_uj: int = 262143328850,
                 start_uj: int = 0) -> Zone:
        """Adds "package-0" or "psys", or below a package "dram", "core" or "uncore", laid out as the kernel does."""
        above = parent.path if parent else self.root / "devices/virtual/powercap/intel-rapl"
        path = above / f"{above.name}:{len(list(above.glob('intel-rapl:*')))}"
        path.mkdir(parents=True)
        for file, value in (("name", name), ("max_energy_range_uj", range_uj), ("enabled", 1)):
            (path / file).write_text(f"{value}\n")
        classes = self.root / "class/powercap"
        for directory in (above, path):
            if not (classes / directory.name).exists():
                (classes / directory.name).symlink_to(os.path.relpath(directory, classes))
        return Zone(path, range_uj, start_uj)

    def set_sockets(self, *ids: int) -> None:
        """Deals the CPUs out to sockets with these ids, in turn."""
        for path in self.root.glob("devices/system/cpu/cpu*/topology/physical_package_id"):
            path.write_text(f"{ids[int(path.parts[-3][3:]) % len(ids)]}\n")
        self.sockets = sorted(ids)

    def add_chip(self, device: str, in_device: bool = False, **attributes: object) -> Path:
        """Adds a hwmon chip below devices/DEVICE, and returns the directory of its attributes."""
        classes = self.root / "class/hwmon"
        classes.mkdir(exist_ok=True)
        chip = self.root / "devices" / device / "hwmon" / f"hwmon{len(list(classes.iterdir()))}"
        chip.mkdir(parents=True)
        (chip / "device").symlink_to(f"../../../{chip.parents[1].name}")
        (classes / chip.name).symlink_to(os.path.relpath(chip, classes))
        directory = chip.parents[1] if in_device else chip
        for name, value in attributes.items():
            replace(directory / name, value)
        return directory

    def add_acpi_meter(self, watts: float, oem_info: str = "") -> Path:
        """As acpi_power_meter lays it out. Returns the file of its power."""
        number = len(list(self.root.glob("devices/LNXSYSTM:00/LNXSYBUS:00/*")))
        return self.add_chip(f"LNXSYSTM:00/LNXSYBUS:00/ACPI000D:{number:02x}", in_device=True, name="power_meter",
                             power1_average=int(watts * 1e6), power1_average_interval=1000, power1_is_battery=0,
                             power1_oem_info=oem_info) / "power1_average"

    def add_gpu(self, address: str, driver: str, **attributes: Any) -> Path:
        """A chip of amdgpu, i915 or xe on the PCI device with this address."""
        self.write(f"devices/pci0000:00/{address}/power/runtime_status", "active\n")
        return self.add_chip(f"pci0000:00/{address}", name=driver, **attributes)


def replace(path: Path, value: object) -> None:
    """Gives a file a new line in one step."""
    draft = path.with_name(f".{path.name}")
    draft.write_text(f"{value}\n")
    draft.replace(path)
