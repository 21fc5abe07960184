"""A guest's sensor divides the joules that the host's sensor gives its VM. The host's RAPL is simulated."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import read_jsonl, totals, wait_until
from support.power import check_conservation, drawing

CONTAINERS = [f"/docker/{digit * 64}" for digit in "ab"]
# The working directory is a 9p mount of the host's, which is how the VM's folder gets in.
SCRIPT = f"""
    PATH=/busybox:$PATH
    for container in {" ".join(CONTAINERS)}; do
        mkdir -p /sys/fs/cgroup$container
        burn -j /sys/fs/cgroup$container &
    done
    sensor -c guest.json & sensor=$!
    until [ -e drawn ]; do sleep 0.2; done
    kill $sensor; wait $sensor
"""


@pytest.mark.lasts(30)
def test_a_guest_divides_exactly_the_joules_that_its_host_gave_it(guest, sensors, cgroup, sysfs, tmp_path):
    vm = cgroup.make("machine.slice/machine-qemu\\x2d1\\x2ddb.scope")
    zone, counter = sysfs.add_zone("package-0"), tmp_path / "vms/db/intel-rapl:0/energy_uj"
    host = sensors.start(sysfs_root=sysfs, extra_outputs=[{"type": "vm_energy", "directory": tmp_path / "vms"}])
    host.wait_for(counter.exists, "the VM's folder")
    reports_path = tmp_path / "guest.jsonl"
    (tmp_path / "guest.json").write_text(json.dumps({
        "frequency": 250, "energy": True, "meters": [{"type": "powercap", "path": "vms/db"}],
        "container": {"core": {"events": ["cpu-clock"]}}, "output": {"type": "jsonl", "path": reports_path.name}}))

    def in_guest():
        assert not running.done(), running.result().output
        return read_jsonl(reports_path) if reports_path.exists() else []

    def given_uj():
        return totals(host.reports(), "pkg_uj")[vm.target]

    with ThreadPoolExecutor() as pool:
        running = pool.submit(guest(host_cgroup=vm.path).shell, SCRIPT)
        try:
            with drawing({zone: 30}):
                host.wait_for(given_uj, "joules from before the guest counts")
            host.wait_ticks(3)
            before_uj = host.wait_for(lambda: int(counter.read_text()) == given_uj() and given_uj(), "the counter")
            wait_until(lambda: len({report.timestamp for report in in_guest()}) > 1, "the guest's sensor", timeout=400)
            with drawing({zone: 30}, extra_uj={zone: lambda drawn_uj=zone.total_uj: drawn_uj}):
                wait_until(lambda: all(totals(in_guest(), "pkg_uj").get(each, 0) > 5e6 for each in CONTAINERS),
                           "joules for both containers")
            expected_uj = totals(host.stop(), "pkg_uj")[vm.target] - before_uj
            # A sensor that stops waits only a moment for its meter, and an emulated guest can take longer.
            wait_until(lambda: totals(in_guest(), "pkg_uj", "energy_total")["all"] >= expected_uj, "the last joules")
        finally:
            (tmp_path / "drawn").touch()
        running.result()

    reports = read_jsonl(reports_path, complete=True)
    check_conservation(reports, "pkg")
    assert totals(reports, "pkg_uj", "energy_total")["all"] == expected_uj == int(counter.read_text()) - before_uj
