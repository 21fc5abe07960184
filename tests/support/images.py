"""Builds docker/Dockerfile with buildah, over a base that mmdebstrap makes, so that no registry is needed."""

import json
import shutil
from pathlib import Path

from .guest_files import _cached, _run
from .paths import ROOT, cache_directory, locked
from .waiting import require

IMAGE = "localhost/sensor:test"


def _make_base(directory: Path) -> None:
    _run("mmdebstrap", "--variant=apt", "bookworm", directory / "base.tar")


def _buildah(*arguments: object) -> str:
    """Its mounts stay in a namespace of their own."""
    store = cache_directory() / "buildah"
    return _run("unshare", "--mount", "buildah", "--root", store / "root", "--runroot", store / "run",
                "--storage-driver", "overlay", *arguments, env={"BUILDAH_ISOLATION": "chroot"}).strip()


def _import(name: str, contents: Path, *settings: str) -> None:
    container = _buildah("from", "scratch")
    _buildah("add", container, contents, "/")
    _buildah("config", "--env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", *settings, container)
    _buildah("commit", "--rm", container, name)


def sensor_image() -> Path:
    """An archive of IMAGE, built from the checkout. Layers are cached, so an unchanged tree is not compiled again."""
    require(shutil.which("buildah") and shutil.which("mmdebstrap"), "needs the packages buildah and mmdebstrap")
    archive = cache_directory() / "sensor-image.tar"
    with locked("buildah"):
        if "localhost/base" not in _buildah("images"):
            _import("localhost/base", _cached("image-base", _make_base) / "base.tar")
        _buildah("build", "--layers", "--pull-never", "--build-arg", "BASE=localhost/base", "-t", IMAGE,
                 "-f", ROOT / "docker/Dockerfile", ROOT)
        archive.unlink(missing_ok=True)
        _buildah("push", IMAGE, f"docker-archive:{archive}:{IMAGE}")
    return archive


def unpack_image(archive: Path, root: Path) -> Path:
    """Makes `root` the file system of an image that has one layer."""
    root.mkdir()
    layer, = json.loads(_run("tar", "-xOf", archive, "manifest.json"))[0]["Layers"]
    _run("sh", "-c", 'tar -xOf "$0" "$1" | tar -xC "$2"', archive, layer, root)
    return root


def idle_image(name: str, busybox: Path, archive: Path) -> None:
    """Writes an image that holds only a static busybox, and sleeps."""
    with locked("buildah"):
        _import(name, busybox, "--entrypoint", '["/busybox", "sleep", "1000000"]')
        _buildah("push", name, f"docker-archive:{archive}:{name}")
