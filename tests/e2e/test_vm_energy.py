"""The vm_energy output. RAPL is simulated, and a VM is a cgroup with libvirt's name for one."""

import os
import shutil

import pytest

from support import read_records, totals
from support.power import drawing

ZONE = "intel-rapl:0"


@pytest.fixture
def keys(sysfs, tmp_path):
    with drawing({sysfs.add_zone("package-0"): 30}):
        yield {"sysfs_root": sysfs, "extra_outputs": [{"type": "vm_energy", "directory": tmp_path / "vms"}]}


def vm(cgroup, escaped_name, number=1):
    return cgroup.make(f"machine.slice/machine-qemu\\x2d{number}\\x2d{escaped_name}.scope")


def counter(tmp_path, folder):
    return int((tmp_path / "vms" / folder / ZONE / "energy_uj").read_text())


@pytest.mark.sanitize
def test_a_vm_s_counter_is_its_joules_and_outlives_both_restarts(sensors, cgroup, keys, tmp_path):
    other, expected = cgroup.make("other.service"), 0
    for number in (1, 2):
        guest = vm(cgroup, "db", number)
        sensor = sensors.start(**keys)
        guest.burn(150)
        other.burn(50)
        given = totals(sensor.stop(), "pkg_uj")[guest.target]
        guest.remove()
        expected += given
        assert given > 0 and counter(tmp_path, "db") == expected
    assert os.listdir(tmp_path / "vms") == ["db"]
    assert {path.name: path.read_text() for path in (tmp_path / "vms/db" / ZONE).iterdir()} == {
        "name": "package-0\n", "energy_uj": f"{expected}\n", "max_energy_range_uj": f"{10 ** 18}\n"}


@pytest.mark.sanitize
def test_a_name_cannot_leave_the_directory_or_take_another_s_folder(sensors, cgroup, keys, tmp_path):
    folders = {"..": "%2E.", "..\\x2fout": "%2E.%2Fout", "a\\x2fb": "a%2Fb", "a\\x252Fb": "a%252Fb", ".next": "%2Enext"}
    guests = {folder: vm(cgroup, name) for name, folder in folders.items()}
    sensor = sensors.start(**keys)
    for guest in guests.values():
        guest.burn(20)
    given = totals(sensor.stop(), "pkg_uj")
    assert {name: counter(tmp_path, name) for name in os.listdir(tmp_path / "vms")} == {
        folder: given[guest.target] for folder, guest in guests.items()}
    assert not list(tmp_path.glob("out")) and not list(tmp_path.glob(ZONE))


def test_a_guest_that_writes_to_its_folder_harms_only_its_own_counter(sensors, cgroup, keys, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret").write_text("123456789012\n")
    for name in ("file", "fifo"):
        (tmp_path / "vms" / name / ZONE).mkdir(parents=True)
    (tmp_path / "vms/folder").mkdir()
    (tmp_path / "vms/folder" / ZONE).symlink_to(outside)
    (tmp_path / "vms/file" / ZONE / "energy_uj").symlink_to(outside / "secret")
    os.mkfifo(tmp_path / "vms/fifo" / ZONE / "energy_uj")
    guests = {name: vm(cgroup, name) for name in ("fifo", "file", "folder", "good")}
    sensor = sensors.start(**keys)
    guests["good"].burn(50)
    given = totals(sensor.stop(), "pkg_uj")
    assert [counter(tmp_path, name) for name in ("fifo", "file", "good")] == [0, 0, given[guests["good"].target]]
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"secret": "123456789012\n"}
    assert 'VM "folder"' in sensor.log() and 'VM "file" is damaged' in sensor.log()
    assert "refused" in {record.get("reason") for record in read_records(sensor.directory / "reports.runs.jsonl")}


def test_the_directory_has_one_writer_and_is_made_again(sensors, cgroup, keys, tmp_path):
    vm(cgroup, "db")
    sensor = sensors.start(**keys)
    config = sensors.config(sysfs_root=keys["sysfs_root"], outputs=keys["extra_outputs"], output=None)
    assert "another sensor" in sensors.run(config=config, expect=1).stderr
    (tmp_path / "vms").rename(tmp_path / "old")
    sensor.wait_for(lambda: shutil.rmtree(tmp_path / "old", ignore_errors=True) or not (tmp_path / "old").exists(),
                    "its removal")
    sensor.wait_for((tmp_path / "vms/db" / ZONE / "energy_uj").exists, "the folder")


def test_it_needs_energy_and_a_directory(cli, sysfs, cgroup):
    output = {"type": "vm_energy", "directory": "vms"}
    assert '"energy" to true' in cli(config={"output": output, "energy": False}, expect=2).stderr
    assert '"directory"' in cli(config={"output": {"type": "vm_energy"}}, expect=2).stderr
    cli(config={"output": output, "sysfs_root": sysfs, "cgroup_basepath": cgroup.path}, expect=3)
