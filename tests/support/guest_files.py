"""What a guest boots from, fetched with apt into the cache: a kernel, busybox, and for arm64 a sysroot and a build."""

import hashlib
import lzma
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Callable, Optional, Sequence

from .paths import ROOT, cache_directory, locked
from .waiting import require


def _run(*command: object, cwd: Optional[Path] = None, env: Optional[dict[str, str]] = None) -> str:
    result = subprocess.run([str(word) for word in command], cwd=cwd, env={**os.environ, **(env or {})}, text=True,
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert result.returncode == 0, f"{' '.join(map(str, command))} failed:\n{result.stdout[-6000:]}"
    return result.stdout


def _cached(name: str, make: Callable[[Path], None]) -> Path:
    path = cache_directory() / name
    with locked(name):
        if not (path / ".complete").exists():
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
            make(path)
            (path / ".complete").touch()
    return path


def unpack_packages(arch: str, packages: Sequence[str], root: Path, only: str = "") -> None:
    """Unpacks packages and what they depend on (those that match `only`), without touching the machine's apt state."""
    require(shutil.which("apt-get"), "guests are made of Debian's or Ubuntu's packages, and need apt")
    with tempfile.TemporaryDirectory(dir=cache_directory()) as name:
        state = Path(name)
        (state / "lists/partial").mkdir(parents=True)
        (state / "status").touch()
        apt = ["apt-get", "-q"] + [f"-o{option}" for option in (
            f"APT::Architecture={arch}", f"APT::Architectures={arch}", "APT::Install-Recommends=false",
            "Acquire::Languages=none", "Acquire::Retries=3", "Debug::NoLocking=true", f"Dir::Cache={state}",
            f"Dir::State::Lists={state}/lists", f"Dir::State::status={state}/status")]
        update = subprocess.run([*apt, "update"], capture_output=True, text=True)
        plan = subprocess.run([*apt, "--simulate", "install", *packages], capture_output=True, text=True)
        require(plan.returncode == 0, f"apt's sources do not offer these for {arch}:\n{update.stderr}{plan.stderr}")
        wanted = [package for package in re.findall(r"^Inst (\S+)", plan.stdout, re.M) if re.match(only, package)]
        _run(*apt, "download", *wanted, cwd=state)
        for merged in ("bin", "sbin", "lib"):
            if not (root / merged).exists():
                (root / "usr" / merged).mkdir(parents=True)
                (root / merged).symlink_to(f"usr/{merged}")
        for deb in state.glob("*.deb"):
            _run("bash", "-o", "pipefail", "-c", 'dpkg-deb --fsys-tarfile "$0" | tar -xC "$1" --keep-directory-symlink',
                 deb, root)
    for link in root.rglob("*"):
        if link.is_symlink() and os.readlink(link).startswith("/"):
            destination = os.path.relpath(f"{root}{os.readlink(link)}", link.parent)
            link.unlink()
            link.symlink_to(destination)


class Kernel:
    """The distribution's kernel with its modules, and a static busybox."""

    def __init__(self, arch: str):
        self.arch = arch
        self.root = _cached(f"kernel-{arch}", self._fetch)
        self.image = self.root / "image"
        self.busybox = self.root / "bin/busybox"
        self.modules = next((self.root / "lib/modules").iterdir())

    def _fetch(self, root: Path) -> None:
        ubuntu = "ubuntu" in Path("/etc/os-release").read_text()
        unpack_packages(self.arch, ["linux-image-generic" if ubuntu else f"linux-image-{self.arch}", "busybox-static"],
                        root, only=r"busybox-static|linux-(image|binary|modules|modules-extra)-\d")
        _run("/sbin/depmod", "-b", root, next((root / "lib/modules").iterdir()).name)
        image = next(root.rglob("vmlinuz*")).read_bytes()
        # Unpacking itself is a third of an emulated boot, and QEMU can enter an unpacked kernel through PVH.
        payload = image.find(b"\xfd7zXZ\0\0")
        if self.arch == "amd64" and payload >= 0 and "\nCONFIG_PVH=y" in next(root.rglob("config-*")).read_text():
            image = lzma.LZMADecompressor().decompress(image[payload:])
        (root / "image").write_bytes(image)

    def module_images(self, names: Sequence[str]) -> list[bytes]:
        """The named modules and those that they need, unpacked, in the order of loading."""
        plan = _run("/sbin/modprobe", "-C", "/dev/null", "-d", self.root, "-S", self.modules.name, "--show-depends",
                    "--all", *names)
        readers = {".ko": "cat", ".xz": "xzcat", ".zst": "zstdcat"}
        return [subprocess.check_output([readers[Path(path).suffix], path])
                for path in dict.fromkeys(re.findall(r"^insmod (.+?\.ko\S*)", plan, re.M))]

    def build_module(self, source: Path) -> Path:
        """Builds a module of one C file against this kernel's headers, for a guest to load."""
        require(shutil.which("make"), "needs the package make")
        release = self.modules.name
        headers = _cached(f"headers-{release}", self._fetch_headers) / f"usr/src/linux-headers-{release}"

        def build(directory: Path) -> None:
            shutil.copy(source, directory)
            (directory / "Kbuild").write_text(f"obj-m := {source.stem}.o\n")
            _run("make", "-C", headers, f"M={directory}", "modules")

        digest = hashlib.sha256(source.read_bytes()).hexdigest()[:8]
        return _cached(f"{source.stem}-{release}-{digest}", build) / f"{source.stem}.ko"

    def _fetch_headers(self, root: Path) -> None:
        unpack_packages(self.arch, [f"linux-headers-{self.modules.name}"], root, only=r"linux-(headers|kbuild)-")
        # Debian's names the common headers by the path at which they would be installed.
        makefile = root / f"usr/src/linux-headers-{self.modules.name}/Makefile"
        makefile.write_text(makefile.read_text().replace(" /usr/src/", f" {root}/usr/src/"))


def arm64_sysroot() -> Path:
    rows = [line.split() for line in (ROOT / "scripts/packages.txt").read_text().splitlines()]
    packages = ["libc6-dev", *(package for row in rows if row[:1] == ["library"] for package in row[1:])]
    digest = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:8]
    return _cached(f"sysroot-arm64-{digest}", lambda root: unpack_packages("arm64", packages, root))


def arm64_build() -> Path:
    """Brings the cross-build of the sensor and of tests/tools up to date, and returns its directory."""
    require(shutil.which("aarch64-linux-gnu-gcc"), "needs the package gcc-aarch64-linux-gnu")
    sysroot = arm64_sysroot()
    build = ROOT / "build-arm64"
    env = {"PKG_CONFIG_SYSROOT_DIR": str(sysroot),
           "PKG_CONFIG_LIBDIR": f"{sysroot}/usr/lib/aarch64-linux-gnu/pkgconfig:{sysroot}/usr/share/pkgconfig"}
    with locked(f"build-arm64-{hashlib.sha256(bytes(ROOT)).hexdigest()[:8]}"):
        if not (build / "build.ninja").exists() or str(sysroot) not in (build / "CMakeCache.txt").read_text():
            shutil.rmtree(build, ignore_errors=True)
            _run("cmake", "-S", ROOT, "-B", build, "-G", "Ninja", "-DCMAKE_SYSTEM_NAME=Linux",
                 "-DCMAKE_SYSTEM_PROCESSOR=aarch64", "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc",
                 f"-DCMAKE_C_COMPILER_LAUNCHER={shutil.which('ccache') or ''}", f"-DCMAKE_SYSROOT={sysroot}",
                 "-DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER", "-DSENSOR_WERROR=ON", env=env)
        tools = [f"tool_{source.stem}" for source in (ROOT / "tests/tools").glob("*.c")]
        _run("ninja", "-C", build, "sensor", *tools, env=env)
    return build
