"""The installed unit under a real systemd."""

import json
import re
import subprocess

import pytest
from support import ROOT, read_csv
from support.paths import build_directory

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

OPERATOR = """
    sudo() { "$@"; }
    record() {
        systemctl restart sensor
        until test -s "$1/machine.csv"; do systemctl -q is-active sensor; sleep 0.5; done
        systemctl stop sensor
    }
    trap 'journalctl -u sensor' EXIT
    cp own.json /etc/sensor/config.json
    record /var/lib/sensor/data
    stat -L -c %a /var/lib/sensor > mode

    cp elsewhere.json /etc/sensor/config.json
    . ./advice
    record /srv/energy
    cp -r /srv/energy /var/lib/sensor/data .
"""


def test_the_manuals_steps_let_the_service_write_elsewhere(guest, tmp_path):
    advice = re.search(r"### Writing elsewhere.*?```sh\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.S)[1]
    (tmp_path / "advice").write_text(advice)
    (tmp_path / "operator").write_text(OPERATOR)
    (tmp_path / "operator.service").write_text(f"""
        [Unit]
        DefaultDependencies=no
        SuccessAction=exit-force
        FailureAction=exit-force
        [Service]
        Type=oneshot
        TimeoutStartSec=400
        WorkingDirectory={tmp_path}
        ExecStart=sh -c 'exec sh -ex operator > operator.log 2>&1'
    """)
    for name, directories in {"own": ["/var/lib/sensor/data"],
                              "elsewhere": ["/var/lib/sensor/data", "/srv/energy"]}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps({
            "name": name, "system": {"machine": {"events": ["cpu-clock"]}},
            "outputs": [{"type": "csv", "directory": directory} for directory in directories]}))
    subprocess.run(["cmake", "--install", build_directory(), "--prefix", "/usr"], check=True, capture_output=True,
                   env={"DESTDIR": tmp_path / "root", "PATH": "/usr/bin"})
    guest().shell("""
        tar -cC root . | tar -xC / --keep-directory-symlink --no-overwrite-dir
        # Nothing of the host's own start-up is wanted, least of all its emptying of /tmp.
        mount -t tmpfs units /etc/systemd/system
        printf '[Unit]\\nWants=systemd-journald.service\\n' > /etc/systemd/system/sysinit.target
        ln -s /dev/null /etc/systemd/system/systemd-tmpfiles-setup.service
        cp operator.service /etc/systemd/system
        container=test unshare --mount --pid --fork --mount-proc /lib/systemd/systemd --unit=operator.service
    """, expect=None)

    assert (tmp_path / "data").exists(), (tmp_path / "operator.log").read_text()
    assert (tmp_path / "mode").read_text() == "700\n"
    assert {report.sensor for report in read_csv(tmp_path / "energy")} == {"elsewhere"}
    assert {report.sensor for report in read_csv(tmp_path / "data")} == {"own", "elsewhere"}
