"""`sensor attribute` on made recordings, in hwpc-sensor's layout, whose true shares are known."""

import json
import os
import random
import re
import resource
import signal
import subprocess

import pytest

from support import read_csv, read_records, sensor_binary, totals, wait_until
from support.power import check_conservation
from support.terminal import Terminal

START_MS = 1_700_000_000_000
IDLE_W = 25
JOULES = {"CPU_CLK_THREAD_UNHALTED:THREAD_P": 2e-9, "INSTRUCTIONS_RETIRED": 0.5e-9, "LLC_MISSES": 100e-9}
CYCLES = next(iter(JOULES))
# Instructions and cache misses for each cycle.
MIXES = {"/shop/web-1": (2.5, 0.0005), "/default/db-0": (0.4, 0.02), "/batch/job.2": (1.0, 0.002)}
ID = "a" * 64


def made_ticks(mixes=MIXES, count=200, seed=1, least=0.0, joules=JOULES):
    """Each tick's counts by target."""
    chance = random.Random(seed)
    for _ in range(count):
        cycles = {target: int(chance.choice([least, 1, 1]) * chance.uniform(max(least, 0.1), 1) * 6e9)
                  for target in mixes}
        yield {target: dict(zip(joules, (each, int(each * mixes[target][0]), int(each * mixes[target][1]))))
               for target, each in cycles.items()}


def cost(counts, joules=JOULES):
    return sum(joules[event] * count for event, count in counts.items())


def record(directory, ticks, node="n1", idle_w=IDLE_W, start_ms=START_MS, joules=JOULES, reported=lambda counts: {}):
    """Returns the true joules of each target. hwpc-sensor repeats the socket's energy on each CPU."""
    directory.mkdir(parents=True)
    noise, truth = random.Random(7), {}
    with open(directory / "core.csv", "w") as core, open(directory / "rapl.csv", "w") as rapl:
        core.write(f"timestamp,sensor,target,socket,cpu,{','.join(joules)},time_enabled,time_running\n")
        rapl.write("timestamp,sensor,target,socket,cpu,RAPL_ENERGY_PKG,time_enabled,time_running\n")
        for number, counts in enumerate(ticks):
            key = f"{start_ms + 1000 * number},{node}"
            for target, values in {**counts, **reported(counts)}.items():
                core.write(f"{key},{target},0,0,{','.join(map(str, values.values()))},1000,1000\n")
            for target, values in counts.items():
                truth[target] = truth.get(target, 0) + cost(values, joules)
            measured = (idle_w + sum(cost(values, joules) for values in counts.values())) * noise.gauss(1, 0.01)
            rapl.writelines(f"{key},all,0,{cpu},{int(measured * 2**32)},1000000000,1000000000\n" for cpu in (0, 1))
    return truth


def joules_of(directory):
    shares_uj = totals(read_csv(directory), "pkg_uj", "energy")
    return {target: uj / 1e6 for target, uj in shares_uj.items() if target != "all"}


def rows(cli, path, *flags):
    return json.loads(cli("summary", "--json", path, *flags).stdout)


def machine(cli, path):
    return [(row["node"], row["seconds"], pytest.approx(row["pkg_joules"], abs=1e-4))
            for row in rows(cli, path, "--by", "node") if row["scope"] == "machine"]


def records(directory, kind):
    return [each for each in read_records(directory / "runs.jsonl") if each["type"] == kind]


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.sanitize
@pytest.mark.parametrize("least", [0.0, 0.2], ids=["with idle time", "never idle"])
def test_known_shares_are_recovered(cli, tmp_path, least):
    truth = record(tmp_path / "in", made_ticks(least=least))
    before = contents(tmp_path / "in")
    printed = cli("attribute", "in", "out").stdout
    assert joules_of(tmp_path / "out") == pytest.approx(truth, rel=0.03)
    check_conservation(read_csv(tmp_path / "out"), "pkg")
    assert machine(cli, "out") == machine(cli, "in")
    assert totals(read_csv(tmp_path / "out"), CYCLES) == totals(read_csv(tmp_path / "in"), CYCLES)
    assert contents(tmp_path / "in") == before
    [start], [model] = records(tmp_path / "out", "start"), records(tmp_path / "out", "model")
    assert start["energy"]["fitted_to_recording"] and model["origin"] == "recording"
    assert model["meters"][0]["idle_watts"] == pytest.approx(IDLE_W, rel=0.03)
    assert "well determined" in printed and "% on ticks that it had not seen" in printed


def test_a_constant_load_is_still_fitted_and_said_to_be_poorly_determined(cli, tmp_path):
    record(tmp_path / "in", made_ticks(least=1.0))
    result = cli("attribute", "in", "out")
    assert "poorly determined" in result.stdout and "--idle-watts" in result.stderr
    assert all("energy_model" in report.groups for report in read_csv(tmp_path / "out") if report.target == "all")
    check_conservation(read_csv(tmp_path / "out"), "pkg")


def test_the_proportional_method_divides_by_cycles_above_the_given_idle_power(cli, tmp_path):
    record(tmp_path / "in", made_ticks(count=1, least=0.5))
    record(tmp_path / "two", [next(made_ticks(least=0.5))] * 2)
    assert cli("attribute", "two", "out", "--attribution", "proportional", "--idle-watts", "10").stdout == ""
    reports = read_csv(tmp_path / "out")
    cycles, active_j = totals(reports, CYCLES), totals(reports, "pkg_uj")["all"] / 1e6 - 20
    assert joules_of(tmp_path / "out") == pytest.approx({t: active_j * cycles[t] / sum(cycles.values()) for t in MIXES})
    assert not records(tmp_path / "out", "model") and not (tmp_path / "out/energy_model.csv").exists()
    assert "has no model" in cli("attribute", "in", "one").stderr, "one tick has no known length"


@pytest.mark.sanitize
def test_a_saved_model_gives_the_same_result_also_from_a_result(cli, tmp_path):
    record(tmp_path / "in", made_ticks())
    cli("attribute", "in", "fitted", "--save-model", "model.json")
    cli("attribute", "fitted", "again", "--model", "model.json")
    assert read_csv(tmp_path / "again") == read_csv(tmp_path / "fitted")
    assert [each["origin"] for each in records(tmp_path / "again", "model")] == ["file"]
    [start] = records(tmp_path / "again", "start")
    assert "fitted_to_recording" not in start["energy"]


def test_a_model_of_another_node_gets_a_warning_where_the_hardware_is_not_known(cli, tmp_path):
    record(tmp_path / "in", made_ticks())
    cli("attribute", "in", "fitted", "--save-model", "model.json")
    assert "warning" not in cli("attribute", "in", "same", "--model", "model.json").stderr
    model = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps({**model, "node": "elsewhere"}))
    assert "model is of the node elsewhere" in cli("attribute", "in", "other", "--model", "model.json").stderr
    model["meters"][0]["idle_watts"] = None
    (tmp_path / "model.json").write_text(json.dumps(model))
    assert "idle_watts" in cli("attribute", "in", "null", "--model", "model.json", expect=2).stderr


@pytest.mark.sanitize
def test_each_node_and_each_set_of_events_has_its_own_model(cli, tmp_path):
    clock = {"cpu-clock": 4e-9}
    truths = [record(tmp_path / "in/a", made_ticks(), "a"),
              record(tmp_path / "in/b", made_ticks(seed=2, joules=clock), "../b", idle_w=70, joules=clock),
              record(tmp_path / "in/a2", made_ticks(seed=3, joules=clock), "a", IDLE_W, START_MS + 10**6, clock)]
    record(tmp_path / "in/c", made_ticks(count=5), "c")
    (tmp_path / "in/c/rapl.csv").unlink()
    result = cli("attribute", "in", "out", "--save-model", "models")
    assert sorted(os.listdir(tmp_path / "out")) == ["%2E.%2Fb", "a", "c"]
    assert sorted(os.listdir(tmp_path / "models")) == ["%2E.%2Fb.json", "a.json"]
    assert "the run of c from" in result.stderr and "no energy meter" in result.stderr
    assert read_csv(tmp_path / "out/c")[0].groups == read_csv(tmp_path / "in/c")[0].groups
    found = {(row["node"], row["target"]): row["pkg_joules"] for row in rows(cli, "out") if row["scope"] == "workload"}
    for target in MIXES:
        assert found["a", target] == pytest.approx(truths[0][target] + truths[2][target], rel=0.03)
        assert found["../b", target] == pytest.approx(truths[1][target], rel=0.05)
    assert machine(cli, "out") == machine(cli, "in")


@pytest.mark.sanitize
def test_targets_get_their_metadata_from_rules(cli, tmp_path):
    uid = "0a1b2c3d-0000-4000-8000-123456789abc"
    expected = {
        "/shop/web-1": {"namespace": "shop", "pod_name": "web-1"},
        "/default/db-0": {"namespace": "default", "pod_name": "db-0"},
        f"/default/{ID}": {"container_id": ID, "runtime": "containerd"},
        f"/docker/{ID}/init.scope": {"container_id": ID, "kind": "container"},
        f"docker/{'b' * 64}": {"container_id": "b" * 64},
        f"/kubepods/burstable/pod{uid}/{ID}": {"pod_uid": uid, "qos": "burstable"},
        "/kubepods/besteffort": {"kind": "cgroup"},
        "/system.slice/cron.service": {"unit": "cron.service"},
        "/ci/77": {"job_id": "77", "rule": "ci"},
        "/teams/red": {"team": "red", "namespace": "teams", "pod_name": "red"},
        "/d" * 150: {"kind": "cgroup"},
    }
    record(tmp_path / "in", made_ticks(dict.fromkeys(expected, (1, 0)), count=5))
    cli("attribute", "in", "out", config={"rules": [
        {"name": "ci", "pattern": "^/ci/(?<job_id>[^/]+)$", "kind": "job"},
        {"pattern": "^/teams/(?<team>[^/]+)$", "action": "describe"}]})
    found = {each["target"]: each["metadata"] for each in read_records(tmp_path / "out/targets.jsonl")}
    for target, metadata in expected.items():
        assert metadata.items() <= found[target].items(), target
        assert ("pod_name" in found[target]) == ("pod_name" in metadata), target
    pods = {(row["namespace"], row["pod"]) for row in rows(cli, "out", "--by", "pod")}
    assert {("shop", "web-1"), ("default", "db-0")} <= pods


@pytest.mark.sanitize
def test_a_cgroup_beside_its_children_keeps_only_its_own_work(cli, tmp_path):
    mixes = dict(zip(["/", "/a", "/a/b/c", "/a-b", "/a/b/c/d"], [*MIXES.values()] * 2))

    def with_descendants(counts):
        return {outer: {event: sum(values[event] for inner, values in counts.items()
                                   if inner == outer or inner.startswith(outer.rstrip("/") + "/")) for event in JOULES}
                for outer in counts}

    record(tmp_path / "apart", made_ticks(mixes))
    truth = record(tmp_path / "in", made_ticks(mixes), reported=with_descendants)
    assert "inside others" in cli("attribute", "in", "out").stderr
    assert totals(read_csv(tmp_path / "out"), CYCLES) == totals(read_csv(tmp_path / "apart"), CYCLES)
    assert joules_of(tmp_path / "out") == pytest.approx(truth, rel=0.03)
    cli("attribute", "out", "again")
    assert totals(read_csv(tmp_path / "again"), CYCLES) == totals(read_csv(tmp_path / "out"), CYCLES)


def test_each_socket_has_its_own_model_and_half_of_the_nodes_idle_power(cli, tmp_path):
    truths = [record(tmp_path / name, made_ticks(seed=idle_w), idle_w=idle_w)
              for name, idle_w in (("in", 20), ("b", 60))]
    for name in ("core.csv", "rapl.csv"):
        header, *first = (tmp_path / "in" / name).read_text().splitlines(keepends=True)
        second = [re.sub(r",0,(\d),", r",1,1\1,", line, count=1) for line in (tmp_path / "b" / name).open()][1:]
        (tmp_path / "in" / name).write_text(header + "".join(sorted(first + second)))
    cli("attribute", "in", "out")
    assert joules_of(tmp_path / "out") == pytest.approx({t: truths[0][t] + truths[1][t] for t in MIXES}, rel=0.03)
    check_conservation(read_csv(tmp_path / "out"), "pkg")
    cli("attribute", "in", "fixed", "--idle-watts", "30")
    for result, idle_w in (("out", [20, 60]), ("fixed", [15, 15])):
        [model] = records(tmp_path / result, "model")
        assert [meter["idle_watts"] for meter in model["meters"]] == pytest.approx(idle_w, rel=0.03)


def test_the_intervals_of_json_lines_survive(cli, tmp_path):
    ends_ms = [300, 1300, 2300, 5300, 6300, 60_000, 60_100]
    intervals_ns = [300_000_001, 1_000_000_500, 10**9, 3 * 10**9, 10**9, 10**9, 10**8]
    with open(tmp_path / "in.jsonl", "w") as file:
        for end_ms, interval_ns in zip(ends_ms, intervals_ns):
            for target, group in (("/a", {"cycles": 5}), ("all", {"RAPL_ENERGY_PKG": interval_ns * 100})):
                entry = {"time_enabled": interval_ns, "time_running": interval_ns, **group}
                print(json.dumps({"timestamp": START_MS + end_ms, "sensor": "n", "target": target,
                                  "interval_ns": interval_ns, "groups": {target[-1]: {"0": {"0": entry}}}}), file=file)
    cli("attribute", "in.jsonl", "out")
    assert machine(cli, "out") == machine(cli, "in.jsonl")
    assert machine(cli, "out")[0][1] == pytest.approx(sum(intervals_ns) / 1e9, abs=1e-3)


@pytest.mark.sanitize
@pytest.mark.parametrize("arguments, status, words", [
    (["in", "in"], 2, "into the recording"),
    (["in", "in/new/out"], 2, "into the recording"),
    (["in", "link/out"], 2, "into the recording"),
    (["in", "new/../in/out"], 2, "cannot write"),
    (["in", "."], 2, "not empty"),
    (["in", "other"], 2, "not empty"),
    (["in", "other/out"], 2, "part of the recording"),
    (["in", "notes.txt"], 2, "cannot write"),
    (["in"], 2, "expected a recording"),
    (["missing", "out"], 2, "missing"),
    (["in", "out", "--duration", "1s"], 2, "no use"),
    (["in", "out", "--save-model", "in/model.json"], 2, "into the recording"),
    (["in", "out", "--save-model", "notes.txt"], 2, "is no model"),
    (["in", "out", "--save-model", "missing/model.json"], 2, "cannot write"),
    (["in", "out", "--save-model", "m.json", "--attribution", "proportional"], 2, "nothing is fitted"),
    (["in", "out", "--model", "clock.json"], 3, "needs the cpu_time"),
    (["in/core.csv", "out"], 1, "no energy meter"),
    (["in/rapl.csv", "out"], 1, "no activity"),
])
def test_a_refusal_changes_nothing(cli, tmp_path, arguments, status, words):
    record(tmp_path / "in", made_ticks(count=5))
    cli("attribute", "in", "other")
    (tmp_path / "link").symlink_to("in")
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "clock.json").write_text(json.dumps({"format": 1, "meters": [
        {"socket": 0, "domain": "pkg", "inputs": ["cpu_time"], "idle_watts": 20, "joules_per_cpu_second": 15}]}))
    before = contents(tmp_path), set(tmp_path.rglob("*"))
    assert words in cli("attribute", *arguments, expect=status).stderr
    assert (contents(tmp_path), set(tmp_path.rglob("*"))) == before


def test_a_full_disk_leaves_no_result(tmp_path):
    record(tmp_path / "in", made_ticks())
    result = subprocess.run([sensor_binary(), "attribute", "in", "out"], cwd=tmp_path, capture_output=True, text=True,
                            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)))
    assert result.returncode == 1 and "too large" in result.stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_it_shows_progress_and_a_signal_leaves_nothing_that_passes_for_a_result(cli, tmp_path, number):
    record(tmp_path / "in", made_ticks(count=20_000))
    with Terminal() as terminal:
        with subprocess.Popen([sensor_binary(), "attribute", "in", "out"], cwd=tmp_path, stderr=terminal.fd) as process:
            wait_until(lambda: "writing: " in terminal.output(), "progress")
            process.send_signal(number)
        assert "reading: " in terminal.output() and "fitting: " in terminal.output()
    if process.returncode == 0:
        assert machine(cli, "out") == machine(cli, "in"), "the signal came too late"
    elif number == signal.SIGTERM:
        assert process.returncode == 1 and not (tmp_path / "out").exists()
    else:
        cli("summary", "out", expect=1)
        assert "unfinished result" in cli("attribute", "in", "out", expect=2).stderr
