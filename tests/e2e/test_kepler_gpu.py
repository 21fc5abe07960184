"""GPUs in the totals and in Kepler's families, behind a stand-in for NVML."""

import pytest

from support import free_port
from support.gpus import Nvml, Users, accel_totals, require_host_pids
from support.prometheus import Scrape
from support.waiting import repeating


def test_each_gpu_and_a_pods_share_of_it_are_served(sensors, cgroup, sysfs, tmp_path):
    require_host_pids()
    port, nvml = free_port(), Nvml(tmp_path / "nvml", 2)
    container = cgroup.make(f"kubepods/pod0f0e/{'a' * 64}")
    with Users(tmp_path) as users:
        nvml.gpus[1].use({users.start(container).pid: 50})
        sensor = sensors.start(sysfs_root=sysfs, energy=True, env=nvml.env,
                               http={"port": port, "kepler": True, "totals_by": "kind"})
        with repeating(lambda: [gpu.draw(1000 * (i + 1)) for i, gpu in enumerate(nvml.gpus)]):
            sensor.wait_for(lambda: any(Scrape(port).values("kepler_pod_gpu_watts", pod_id="0f0e")), "the pod's power")
            sensor.wait_for(lambda: all(watts := Scrape(port).values("kepler_node_gpu_watts")) and len(watts) == 2,
                            "the power of both GPUs")

        def agrees():
            scrape = Scrape(port)
            devices = [accel_totals(sensor.reports(), i) for i in range(2)]
            share = [pytest.approx(devices[1].get(container.target, 0) / 1e6)]
            return all(scrape.values(f"kepler_node_gpu_{part}joules_total", gpu=str(i), node_name="test") ==
                       [pytest.approx(sum(parts.values()) / 1e6)] for i, parts in enumerate(devices)
                       for part in ("", "active_")) \
                and scrape.values("kepler_container_gpu_joules_total", zone=None, state="running") == share \
                and scrape.values("kepler_pod_gpu_joules_total") == share \
                and scrape.values("sensor_total_energy_joules_total", domain="accel", kind="container") == share

        sensor.wait_for(agrees, "the metrics to agree with the reports")
    Scrape(port).lint()
