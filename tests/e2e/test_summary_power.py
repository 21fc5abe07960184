"""Mean power in `sensor summary` is over the time for which each meter was recorded."""

import json

import pytest

T0 = 1_800_000_000_000
JOULE = 2 ** 32


def write(path, columns, rows):
    lines = [f"timestamp,sensor,target,socket,cpu,{columns}"]
    lines += [",".join(map(str, [T0 + second * 1000, "n", target, socket, socket, *values]))
              for second, target, socket, *values in rows]
    path.write_text("\n".join(lines) + "\n")


@pytest.fixture
def summarise(cli, tmp_path):
    write(tmp_path / "msr.csv", "TSC,time_enabled,time_running", [(s, "all", 0, 1, 1, 1) for s in range(1, 13)])

    def run(*flags, scope="machine"):
        result = cli("summary", "--json", tmp_path, *flags)
        return [row for row in json.loads(result.stdout) if row["scope"] == scope], result.stderr
    return run


@pytest.mark.parametrize("running_total", [False, True])
@pytest.mark.parametrize("seconds", [range(1, 11), range(3, 13), [1, 2, 3, 4, 5, 8, 9, 10, 11, 12]],
                         ids=["ends early", "begins late", "has a hole"])
def test_rapl_that_was_recorded_for_less_time_keeps_its_power(summarise, tmp_path, seconds, running_total):
    write(tmp_path / "rapl.csv", "RAPL_ENERGY_PKG,time_enabled,time_running",
          [(s, "all", 0, 30 * JOULE, *[(s if running_total else 1) * 10**9] * 2) for s in seconds])
    [row], warnings = summarise()
    assert (row["seconds"], row["pkg_joules"], row["pkg_watts"]) == (12, 300, 30)
    assert "pkg energy was not measured for 2.000 s" in warnings


def test_each_socket_has_its_own_time(summarise, tmp_path):
    write(tmp_path / "energy_total.csv", "pkg_uj",
          [(s, "all", socket, watts * 10**6) for s in range(1, 13) for socket, watts in enumerate((10, 50))
           if socket == 0 or s <= 3])
    [row], _ = summarise()
    assert (row["pkg_joules"], row["pkg_watts"]) == (270, 60)


def test_a_target_has_power_over_the_time_in_which_it_has_energy(summarise, tmp_path):
    write(tmp_path / "core.csv", "cycles", [(s, "/a", 0, 5) for s in range(1, 13)])
    write(tmp_path / "energy.csv", "pkg_uj", [(s, "/a", 0, 2 * 10**6) for s in range(1, 7)])
    [row], _ = summarise(scope="workload")
    assert (row["seconds"], row["pkg_watts"]) == (12, 2)


def test_a_late_reading_with_no_record_covers_its_own_time(summarise, tmp_path):
    covered = {s: 4 if s == 7 else 1 for s in range(1, 13) if s not in (4, 5, 6)}
    write(tmp_path / "rapl.csv", "RAPL_ENERGY_PKG,time_enabled,time_running",
          [(s, "all", 0, 30 * JOULE * time, time * 10**9, time * 10**9) for s, time in covered.items()])
    write(tmp_path / "energy_total.csv", "pkg_uj", [(s, "all", 0, 30 * 10**6 * time) for s, time in covered.items()])
    [row], warnings = summarise()
    assert (row["pkg_joules"], row["pkg_watts"], warnings) == (360, 30, "")
    assert [row["pkg_watts"] for row in summarise("--every", "2s")[0]] == [30, 30, None, 30, 30, 30]
