"""Hardware events on an emulated Arm PMU of seven counters, behind the kernel's real driver. One boot serves all."""

import json

import pytest

from support import read_jsonl, require, totals
from support.guest import Guest

pytestmark = pytest.mark.lasts(25)

TURNS = 50_000_000
TARGET, BRIEF = ("/docker/" + letter * 64 for letter in "ab")
BACKENDS = ["perf", "bpf"]
SPELLINGS = ["instructions:u", "r8:u", "r08:u", "r008:u", "r0008:u", "r00008:u", "INST_RETIRED:u", "0x8:u"]
CROWD = {name: SPELLINGS[:4] for name in "abc"}

# The guest's clock skips idle time, so the script never sleeps: it would pass thousands of ticks.
SCRIPT = f"""
    start() {{
        mkfifo /tmp/$1.log
        sensor -c $1.json 2> /tmp/$1.log & sensors="$sensors $!"
        eval "exec $2< /tmp/$1.log"
        while read -r line <&$2; do echo "$line"; case $line in *"sampling every"*) break; esac; done > $1.log
    }}
    stop() {{
        kill $sensors || true
        cat <&3 >> $1.log
        for sensor in $sensors; do wait $sensor || {{ cat *.log; exit 1; }}; done
        sensors=
    }}
    alone() {{ start $1 3; loop $base{TARGET} {TURNS}; stop $1; }}
    side_by_side() {{
        mkdir -p $base{TARGET}/sub
        start $1-perf 3; start $1-bpf 4
        loop $base{TARGET}/sub {TURNS}
        kill -STOP $sensors
        mkdir $base{BRIEF}; loop $base{BRIEF} {TURNS // 10}; rmdir $base{BRIEF}
        kill -CONT $sensors
        stop $1-perf
    }}
    refuse() {{ sensor -c $1.json --duration 1s 2> $1.log || echo $? > $1.status; }}

    base=/sys/fs/cgroup
    side_by_side v2
    alone auto; alone raw; alone scaled-perf
    if sensor check -c scaled-bpf.json > scaled-bpf.check; then alone scaled-bpf; fi
    refuse oversized; refuse unimplemented
    (export LD_PRELOAD=$(which preload_no_times); alone pinned; refuse pinned-crowd)

    # In a user namespace root is an ordinary user to perf.
    echo 2 > /proc/sys/kernel/perf_event_paranoid
    mkdir /tmp/no-cgroup; touch /tmp/no-cgroup/cgroup.procs
    unshare -r sensor -r null --totals - -- sh -c "loop /tmp/no-cgroup {TURNS}; true" > user.totals

    base=/tmp/perf_event
    mkdir $base; mount -t cgroup -o perf_event cgroup $base
    side_by_side v1

    mount -t tmpfs none /sys/kernel/btf
    refuse no-btf
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pmu")

    def write_config(name, groups, **keys):
        (directory / f"{name}.json").write_text(json.dumps({
            "frequency": 100,
            "container": {group: {"events": events} for group, events in groups.items()},
            "output": {"type": "jsonl", "path": f"{name}.jsonl"},
            **keys,
        }))

    for backend in BACKENDS:
        for version in ("v1", "v2"):
            write_config(f"{version}-{backend}", {"core": ["cpu-clock", "instructions:u", "cycles:u", "instructions"]},
                         backend=backend)
        write_config(f"scaled-{backend}", CROWD, backend=backend, scale_multiplexed=True)
    write_config("pinned", {"core": ["instructions:u", "cycles:u"]}, backend="bpf")
    write_config("pinned-crowd", CROWD, backend="bpf")
    write_config("auto", {"core": "auto"})
    write_config("raw", CROWD)
    write_config("oversized", {"core": ["cycles", *SPELLINGS]})
    write_config("unimplemented", {"core": ["r3"]})  # L1D_CACHE_REFILL
    write_config("no-btf", {"core": ["cycles"]}, backend="bpf")
    # An instruction takes two cycles, so that swapped columns would show.
    Guest(directory, arch="arm64", icount_shift=1).shell(SCRIPT)
    return directory


def counted(results, name, event, group="core", target=TARGET):
    total = totals(read_jsonl(results / f"{name}.jsonl", complete=True), event, group)[target]
    print(f"{name}, {group}, {event}: {total}")
    return total


@pytest.mark.parametrize("source", BACKENDS)
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_known_loop_is_counted_to_the_instruction(results, version, source):
    assert counted(results, f"{version}-{source}", "instructions:u") == pytest.approx(2 * TURNS, rel=0.001)
    assert counted(results, f"{version}-{source}", "cycles:u") == pytest.approx(4 * TURNS, rel=0.001)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_the_back_ends_agree_with_the_kernels_share_included(results, version):
    for event in ("instructions", "cpu-clock"):
        perf, bpf = (counted(results, f"{version}-{source}", event) for source in BACKENDS)
        assert bpf == pytest.approx(perf, rel=0.01)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_bpf_counts_a_container_that_is_gone_before_the_sensor_looks(results, version):
    assert counted(results, f"{version}-bpf", "instructions:u", target=BRIEF) == pytest.approx(TURNS / 5, rel=0.001)


def test_bpf_pins_its_groups_where_the_kernel_gives_it_no_times(results):
    assert counted(results, "pinned", "instructions:u") == pytest.approx(2 * TURNS, rel=0.001)
    assert counted(results, "pinned", "time_running") == counted(results, "pinned", "time_enabled") \
        == pytest.approx(counted(results, "v2-perf", "time_enabled"), rel=0.01)


def test_automatic_events_are_those_that_the_cpu_implements(results):
    assert counted(results, "auto", "INST_RETIRED") == pytest.approx(2 * TURNS, rel=0.02)
    # QEMU has no cache events, which would open and read zero.
    assert {name for report in read_jsonl(results / "auto.jsonl") for *_, values in report.rows()
            for name in values} == {"time_enabled", "time_running", "CPU_CYCLES", "INST_RETIRED"}


def test_a_user_counts_a_command_and_its_children_in_user_mode(results):
    result = json.loads((results / "user.totals").read_text())
    assert result["backend"] == "inherited" and not result["multiplexed"]
    assert result["command"]["groups"]["core"]["INST_RETIRED:u"] == pytest.approx(2 * TURNS, rel=0.01)
    assert result["command"]["ipc"] == pytest.approx(0.5, rel=0.01)


def test_multiplexed_counts_are_raw_and_a_warning_names_the_group(results):
    for group in CROWD:
        share = counted(results, "raw", "time_running", group) / counted(results, "raw", "time_enabled", group)
        assert 0.25 < share < 0.42
        assert counted(results, "raw", "r8:u", group) == pytest.approx(2 * TURNS * share, rel=0.02)
        assert (results / "raw.log").read_text().count(f'group "{group}" is multiplexed') == 1


@pytest.mark.parametrize("source", BACKENDS)
def test_multiplexed_counts_are_scaled_on_request(results, source):
    require(source == "perf" or "bpf_perf_event_read_value" not in (results / "scaled-bpf.check").read_text(),
            "the guest's kernel lacks bpf_perf_event_read_value")
    for group in CROWD:
        assert counted(results, f"scaled-{source}", "r8:u", group) == pytest.approx(2 * TURNS, rel=0.02)


@pytest.mark.parametrize("name, reason", [
    ("oversized", "only the first 7 of its 9 events fit"),
    ("unimplemented", "does not implement it"),
    ("pinned-crowd", "cannot be multiplexed"),
    ("no-btf", "CONFIG_DEBUG_INFO_BTF"),
])
def test_what_cannot_be_counted_is_refused(results, name, reason):
    assert (results / f"{name}.status").read_text() == "3\n"
    assert reason in (results / f"{name}.log").read_text()
