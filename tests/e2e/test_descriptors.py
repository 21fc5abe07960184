"""At any limit on descriptors the sensor either runs whole, or refuses to start and names the remedy."""

import re

import pytest

from support import read_csv

REMEDY = re.compile(r"error: .*raise (the limit on open files|`ulimit -Hn`)")
# Below it, the program cannot even read its config and the machine's description.
LOWEST = 6


@pytest.mark.parametrize("keys", [{"backend": "perf"}, {"backend": "bpf"}, {"backend": "auto", "workers": 8},
                                  {"container": None}], ids=["perf", "bpf", "auto", "system"])
def test_every_limit_gives_a_run_or_the_remedy(sensors, cgroup, tmp_path, keys):
    unit = cgroup.make("a.service")
    runs, limit = 0, LOWEST - 1
    while runs < 5:
        limit += 1
        out = tmp_path / f"out-{limit}"
        config = sensors.config(frequency=10, extra_outputs=[{"type": "csv", "directory": out}], **keys)
        result = sensors.run("--duration", "20ms", config=config, prefix=["prlimit", f"--nofile={limit}"], expect=None)
        if result.returncode == 3 and REMEDY.search(result.stderr):
            assert limit < 4096
            # The budget of the perf back end is one comparison, which need not be tried a hundred times.
            if own := re.search(r"beside the sensor's own (\d+)", result.stderr):
                limit = max(limit, int(own[1]) - 3)
            continue
        assert result.returncode == 0 and "open files" not in result.stderr, \
            f"with {limit} descriptors:\n{result.stderr}"
        assert {report.target for report in read_csv(out)} == {"all", *([] if "container" in keys else [unit.target])}
        runs += 1
