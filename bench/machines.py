"""Seeded synthetic machines, whose true baseline is known, as recordings for the benchmark of power models."""

import dataclasses
import random
import subprocess
from pathlib import Path
from typing import Iterator

from .contenders import program

CYCLES_PER_CPU = 2.5e9
TICKS = 2000
# Instructions and cache misses per cycle.
WORKLOADS = [(2.8, 1e-5), (1.5, 3e-4), (0.9, 1e-3), (0.3, 4e-3)]
TIMES = "1000000000,1000000000"


@dataclasses.dataclass
class Machine:
    name: str
    cpus: int
    idle_w: float
    awake_w: float
    weights_j: tuple[float, float, float]
    bend: float = 1  # below 1, work gets cheaper as the load rises

    def record(self, parent: Path) -> Path:
        """Writes a recording in which workloads take turns, each for a few seconds on some of the CPUs."""
        generator = random.Random(self.name)
        head = "timestamp,sensor,target,socket,cpu,{},time_enabled,time_running\n"
        core = [head.format("CPU_CLK_THREAD_UNHALTED:THREAD_P,INSTRUCTIONS_RETIRED,LLC_MISSES")]
        rapl = [head.format("RAPL_ENERGY_PKG")]
        for tick in range(TICKS):
            if tick % 7 == 0:
                threads = generator.choice([0.01, generator.randint(1, self.cpus), generator.randint(1, self.cpus)])
                mix = generator.choice(WORKLOADS)
            cpus = threads * generator.uniform(0.9, 1)
            counts = [round(cpus * CYCLES_PER_CPU * part) for part in (1, *mix)]
            work_w = sum(weight * count for weight, count in zip(self.weights_j, counts))
            watts = self.idle_w + self.awake_w * min(1, cpus / 0.5) + work_w * max(1, cpus) ** (self.bend - 1)
            start = f"{1700000000000 + 1000 * tick},{self.name}"
            core.append(f"{start},/job,0,0,{','.join(map(str, counts))},{TIMES}\n")
            rapl.append(f"{start},all,0,0,{round(watts * generator.gauss(1, 0.02) * 2**32)},{TIMES}\n")
        directory = parent / self.name
        directory.mkdir(exist_ok=True)
        (directory / "core.csv").write_text("".join(core))
        (directory / "rapl.csv").write_text("".join(rapl))
        return directory


MACHINES = [
    Machine("synthetic-desktop", 6, 14, 13, (1.2e-9, 0.6e-9, 100e-9)),
    Machine("synthetic-server", 32, 60, 0, (0.8e-9, 0.4e-9, 200e-9)),
    Machine("synthetic-bent", 16, 30, 20, (2e-9, 0.8e-9, 100e-9), bend=0.85),
]


def score_models(recording: Path, *true_baseline_w: float) -> Iterator[list[object]]:
    result = subprocess.run([program("power_model"), recording, *map(str, true_baseline_w)], stdout=subprocess.PIPE,
                            text=True, timeout=3600)
    assert result.returncode == 0, f"no model of {recording}"
    for line in result.stdout.splitlines():
        yield [*line.split("\t")]
