"""The package and the README's commands in a minimal Debian root. What needs the network runs in a chroot on the host,
and what needs cgroups in a guest that boots into that root."""

import json
import platform
import shutil
import subprocess

import pytest
from support import ROOT, read_csv, require, totals
from support.paths import build_directory
from support.users import permitted

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

CONTAINER = "/docker/" + "a" * 64
ENTER = """
    mount --bind {root} {root} && mkdir {root}/results {root}/old && mount --bind . {root}/results && cd {root}
    mount --rbind /dev dev && mount --rbind /sys sys && mount -t proc proc proc && pivot_root . old
    cd / && umount -l /old && export PATH=/usr/sbin:/usr/bin
"""
LOAD = f"""
    mkdir -p /sys/fs/cgroup{CONTAINER}
    sh -c 'echo $$ > /sys/fs/cgroup{CONTAINER}/cgroup.procs; while :; do sleep 0.5; done' > /dev/null 2>&1 &
"""
OPERATOR = f"""#!/bin/sh -ex
    exec > /results/operator.log 2>&1
    trap 'journalctl -u sensor > /results/journal' EXIT
    {LOAD}
    status() {{ cat "/proc/$(systemctl show -P MainPID sensor)/status" > "/results/$1"; }}
    recorded() {{ until grep -qs "$1" "/var/lib/sensor/data/$2"; do systemctl -q is-active sensor; sleep 1; done; }}

    echo 3 > /proc/sys/kernel/perf_event_paranoid
    systemctl start sensor
    status paranoid
    recorded {CONTAINER} core.csv
    sensor status --json | grep '"targets": [1-9]'

    echo 2 > /proc/sys/kernel/perf_event_paranoid
    systemctl restart sensor
    status plain
    cp /etc/sensor/config.json /run/good.json
    echo '{{"rules": 1}}' > /etc/sensor/config.json
    if systemctl reload sensor; then exit 1; fi
    sed '1s/{{/{{"target_name": "id-{{container_id}}",/' /run/good.json > /etc/sensor/config.json
    systemctl reload sensor
    recorded id-aaaa core.csv

    sed '1s/{{/{{"backend": "bpf", "name": "with-bpf",/' /run/good.json > /etc/sensor/config.json
    systemctl restart sensor
    status bpf
    recorded with-bpf,{CONTAINER} core.csv

    dpkg --purge sensor
    test "$(systemctl is-active sensor)" = inactive && test ! -e /etc/sensor
    cp -r /var/lib/sensor/data/ /results/data
"""
OPERATOR_UNIT = """
[Unit]
SuccessAction=exit-force
FailureAction=exit-force
[Service]
Type=oneshot
TimeoutStartSec=400
ExecStart=/operator
"""


def run(*command):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    assert result.returncode == 0, f"{command}:\n{result.stdout[-6000:]}"
    return result.stdout


@pytest.fixture
def bootstrap(tmp_path_factory):
    """Makes the root and runs hooks on it. It lies outside tmp_path, so a guest's changes to it stay in memory."""
    require(shutil.which("mmdebstrap"), "needs mmdebstrap")
    root = tmp_path_factory.mktemp("debian") / "root"

    def make(*hooks):
        run("mmdebstrap", "--mode=root", "--variant=apt", *(f"--customize-hook={hook}" for hook in hooks),
            platform.freedesktop_os_release()["VERSION_CODENAME"], root)
        return root

    yield make
    run("rm", "-rf", "--one-file-system", root)


def in_root(guest, root, script):
    (guest().directory / "script").write_text(ENTER.format(root=root) + script)
    return guest(memory_mb=2048, timeout=1500).shell("unshare --mount --pid --fork sh -e script")


def test_the_package_runs_as_a_service_under_systemd(bootstrap, guest, tmp_path):
    run("cpack", "--config", build_directory() / "CPackConfig.cmake", "-B", tmp_path / "package")
    install = 'chroot "$1" apt-get install -y --no-install-recommends'
    root = bootstrap(f"upload {next(tmp_path.glob('package/*.deb'))} /sensor.deb", f"{install} /sensor.deb",
                     'chroot "$1" sensor check --config-only -c /etc/sensor/config.json', f"{install} systemd",
                     'chroot "$1" systemd-analyze verify --man=no sensor.service')
    (root / "operator").write_text(OPERATOR)
    (root / "operator").chmod(0o755)
    (root / "etc/systemd/system/operator.service").write_text(OPERATOR_UNIT)
    result = in_root(guest, root, "container=test exec /lib/systemd/systemd --unit=operator.service")

    logs = "".join(path.read_text() for path in (tmp_path / "operator.log", tmp_path / "journal") if path.exists())
    assert (tmp_path / "data").exists(), result.output + logs
    status = {name: (tmp_path / name).read_text() for name in ("paranoid", "plain", "bpf")}
    assert "Uid:\t0" not in status["plain"] and "Seccomp:\t2" in status["plain"]
    assert {name: permitted(text) - {"perfmon", "dac_read_search"} for name, text in status.items()} == {
        "paranoid": {"sys_admin"}, "plain": set(), "bpf": {"bpf"}}
    assert totals(read_csv(tmp_path / "data"))[CONTAINER] > 0
    records = [json.loads(line)["type"] for line in (tmp_path / "data/runs.jsonl").read_text().splitlines()]
    assert records.count("start") == records.count("stop") == 3


def test_the_readme_commands_bring_all_that_they_need(bootstrap, guest, tmp_path):
    """The first runs whole. Of the second, which would repeat this suite: its packages, its build and a few checks."""
    bare = "env -i PATH=/usr/sbin:/usr/bin HOME=/root"
    inside = f'chroot "$1" {bare} sh -ec'
    root = bootstrap(
        f'git -c safe.directory="*" clone -q file://{ROOT} "$1/sensor"',
        f"{inside} '/sensor/scripts/run --version'",
        f"{inside} 'cd /sensor; scripts/setup tool library lint test guest; ninja -C build; scripts/lint format shell;"
        " build/tests/unit/test_config; python3 -m pytest -q --collect-only tests;"
        " python3 -m pytest -q tests/e2e/test_fuzz.py'")
    result = in_root(guest, root, f"""{LOAD}
        cd /results && {bare} /sensor/scripts/run
        cd /sensor/tests/e2e && {bare} python3 -m pytest -q test_main_job.py test_install.py test_pod_watch.py \\
            -k 'without_a_config or same_values or an_installed or another_authority'
    """)
    assert totals(read_csv(result.directory / "sensor-data"))[CONTAINER] > 0
    assert "3 passed, 1 skipped" in result.output and "put micromamba on PATH" in result.output
