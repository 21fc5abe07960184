"""Names from files below a scratch `names.root`, and selection on them."""

import json
import os
import secrets
from pathlib import Path

import pytest
from support.pods import CLEAN_ENVIRONMENT


@pytest.fixture
def host(tmp_path):
    (tmp_path / "host/var/lib/docker/containers").mkdir(parents=True)
    return tmp_path / "host"


def describe(host, identity, name, **labels):
    directory = host / "var/lib/docker/containers" / identity
    directory.mkdir()
    (directory / "config.v2.json").write_text(json.dumps({"Name": f"/{name}",
                                                          "Config": {"Image": f"{name}:1", "Labels": labels}}))


def run_container(host, cgroup, name, **labels):
    identity = secrets.token_hex(32)
    describe(host, identity, name, **labels)
    return cgroup.make(f"docker/{identity}")


@pytest.mark.sanitize
def test_a_name_that_arrives_late_is_added_then(sensors, cgroup, host):
    sensor = sensors.start(names={"root": host})
    container = cgroup.make("docker/" + "a" * 64)
    sensor.wait_targets(container.target)
    describe(host, "a" * 64, "late")
    sensor.wait_for(lambda: any(r.metadata.get("container_name") == "late" for r in sensor.reports()), "the name")
    names = [r.metadata.get("container_name") for r in sensor.stop() if r.target == container.target]
    assert names[0] is None and names == sorted(names, key=bool)


@pytest.mark.sanitize
def test_short_containers_are_selected_by_their_labels(sensors, cgroup, host):
    sensor = sensors.start(names={"root": host}, frequency=1000,
                           select={"allow": {"image": "job-*"}, "deny": {"label_team": "red"}})
    for number in range(6):
        container = run_container(host, cgroup, f"job-{number}", team="red" if number % 2 else "blue")
        container.burn(200)
        container.remove()
    names = {report.metadata.get("container_name") for report in sensor.stop() if report.target != "all"}
    assert names == {"job-0", "job-2", "job-4"}


@pytest.mark.sanitize
def test_libvirts_domains_are_named_and_selected_by_their_real_names(sensors, cgroup, host):
    domains = {
        r"machine.slice/machine-qemu\x2d3\x2ddbprod.scope": ("qemu", 3, "db_prod"),
        r"machine.slice/machine-qemu\x2d4\x2ddbprod.scope": ("qemu", 4, "db prod"),
        r"machine.slice/machine-qemu\x2d5.scope": ("qemu", 5, "база"),
        r"machine.slice/machine-lxc\x2d3\x2dweb1.scope": ("lxc", 3, "web_1"),
        "machine/qemu-6-ci2.libvirt-qemu": ("qemu", 6, "ci_2"),
        "machine/lxc-7-web2.libvirt-lxc": ("lxc", 7, "web_2"),
    }
    for path, (driver, number, name) in domains.items():
        status = host / "run/libvirt" / driver / f"{name}.xml"
        status.parent.mkdir(parents=True, exist_ok=True)
        status.write_text(f"<domstatus state='running'>\n  <domain type='kvm' id='{number}'>\n")
        cgroup.make(f"{path}/emulator")
    cgroup.make(r"machine.slice/machine-qemu\x2d8\x2dnofile.scope")
    sensor = sensors.start(names={"root": host}, select={"deny": {"vm_name": "db prod"}})
    sensor.wait_ticks(2)
    names = {r.metadata.get("vm_name") or r.metadata["container_name"] for r in sensor.stop() if r.target != "all"}
    assert names == {"db_prod", "база", "web_1", "ci_2", "web_2", "nofile"}


def test_a_reload_changes_the_selection(sensors, cgroup, host):
    web, db = run_container(host, cgroup, "web"), run_container(host, cgroup, "db")
    sensor = sensors.start(names={"root": host}, select={"allow": {"name": "web"}})
    sensor.wait_targets(web.target)
    sensor.wait_ticks(2)
    assert db.target not in sensor.totals()
    sensor.write_config({**sensor.config, "select": {"allow": {"name": ["web", "db"]}}})
    sensor.wait_targets(db.target)


def test_ids_that_never_resolve_are_tried_ever_more_rarely(sensors, cgroup, host):
    for _ in range(200):
        cgroup.make(f"docker/{secrets.token_hex(32)}")
    sensor = sensors.start(names={"root": host}, frequency=250)
    thread, = [task for task in Path(f"/proc/{sensor.pid}/task").iterdir() if (task / "comm").read_text() == "names\n"]

    def slept():
        before = (thread / "schedstat").read_text()
        sensor.wait_ticks(3)
        return (thread / "schedstat").read_text() == before

    sensor.wait_for(slept, "the look-ups to pause for two whole periods")


def test_unreadable_files_are_explained_and_counting_goes_on(sensors, cgroup, host):
    web = run_container(host, cgroup, "web")
    os.chown(host / "var/lib/docker", 4321, 4321)
    (host / "var/lib/docker").chmod(0o700)
    sensor = sensors.start(names={"root": host}, prefix=["setpriv", "--bounding-set=-dac_override,-dac_read_search"])
    sensor.wait_log("Docker keeps in .*/var/lib/docker/containers: permission denied; grant CAP_DAC_READ_SEARCH")
    sensor.wait_targets(web.target)


@pytest.mark.parametrize("keys, warning", [
    ({"select": {"allow": {"annotation_a": "b"}}}, "can never match.*kubernetes.watch_pods"),
    ({"select": {"deny": {"image": "a"}}, "names": {"enabled": False}}, "can never match.*names.enabled"),
    ({"select": {"deny": {"namspace": "a"}}}, 'did you mean "namespace"'),
])
def test_a_list_that_can_never_match_gets_a_warning(sensors, keys, warning):
    sensors.start(prefix=CLEAN_ENVIRONMENT, **keys).wait_log(warning)
