"""A wattmeter's feed through a real FIFO and real files, and the node's energy wherever it is shown."""

import json
import os
import signal
import time

import pytest

from support import free_port, read_records, totals
from support.power import drawing, records_of, wait_node_watts
from support.prometheus import fetch
from support.sysfs import replace


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(tmp_path / "wall.fifo")
    return tmp_path / "wall.fifo"


@pytest.fixture
def keys(sysfs):
    return lambda path, timeout="1h": {"sysfs_root": sysfs, "energy": True,
                                       "meters": [{"type": "feed", "path": path, "timeout": timeout}]}


def append(path, text):
    with open(path, "a", newline="") as file:
        file.write(text)


def node_joules(reports):
    return totals(reports, "node_uj", "energy_node")["all"] / 1e6


@pytest.mark.sanitize
def test_a_writer_comes_late_stops_and_returns_and_each_power_counts_until_it_is_stale(sensors, keys, fifo, cli):
    sensor = sensors.start(**keys(fifo, "500ms"), extra_outputs=[{"type": "csv", "directory": "csv"}])
    sensor.wait_ticks(2)
    assert not any("energy_node" in report.groups for report in sensor.reports())
    for count, text in enumerate(["200\n", "100"], 1):
        append(fifo, text)
        sensor.wait_for(lambda: node_joules(sensor.reports()) == pytest.approx(50 + 50 * count), "the joules")
        wait_node_watts(sensor, None)
    assert node_joules(sensor.stop()) == pytest.approx(150, abs=1e-5)
    assert {(each["domain"], each["source"], each["cause"]) for each in records_of(sensor)} \
        == {("node", "feed", "stale")}
    for recording in ("reports.jsonl", "csv"):
        result = cli("summary", "--json", sensor.directory / recording)
        [machine] = [row for row in json.loads(result.stdout) if row["scope"] == "machine"]
        assert (machine["node_joules"], machine["node_watts"]) == (pytest.approx(150), pytest.approx(150, rel=0.01))
        assert "node energy was not measured" in result.stderr


def test_lines_with_a_time_hold_from_that_time(sensors, keys, fifo):
    sensor = sensors.start(**keys(fifo))
    now = time.time()
    append(fifo, "".join(f"{now + after_s:.6f} {watts}\n" for after_s, watts in [(1, 100), (1.25, 400), (1.5, 0)]))
    sensor.wait_for(lambda: sensor.reports() and sensor.reports()[-1].timestamp > (now + 1.8) * 1000, "the last line")
    assert node_joules(sensor.stop()) == pytest.approx(125, rel=0.05)


@pytest.mark.sanitize
def test_bad_lines_are_counted_and_the_power_before_them_holds(sensors, keys, fifo):
    sensor = sensors.start(**keys(fifo))
    now = int(time.time())
    bad = ["watts", "12,5", "-3", "nan", "inf", "0x10", "1 2 3", "120 W", "7" * 40000, "1\0002", "\x1b[2J",
           f"{now - 7200} 5", f"{now * 1000} 5", f"{now - 9} 5"]
    append(fifo, f"\ufeff {now}\t1.5e2 \r\n\n" + "".join(f"{line}\n" for line in bad))
    sensor.wait_for(lambda: sum(each["count"] for each in records_of(sensor, "bad_lines")) == len(bad), "the count")
    sensor.wait_ticks(2)
    wait_node_watts(sensor, 150)
    assert '"watts" in' in sensor.log() and "\x1b" not in sensor.log()


@pytest.mark.parametrize("line, words", [("182,5", "has a comma"), ("182.5 W", "without a unit")])
def test_the_usual_slips_are_named(sensors, keys, fifo, line, words):
    sensor = sensors.start(**keys(fifo))
    append(fifo, f"{line}\r\n")
    sensor.wait_log(words)


def test_check_takes_no_line_from_a_fifo(sensors, keys, fifo):
    with open(os.open(fifo, os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0) as both_ends:
        both_ends.write(b"70\n")
        assert "is a FIFO, so it was not tried" in sensors.run("check", config=sensors.config(**keys(fifo))).stdout
        assert both_ends.read() == b"70\n"


@pytest.mark.sanitize
def test_a_second_sensor_leaves_a_fifo_to_the_first_until_that_stops(sensors, keys, fifo):
    first = sensors.start(**keys(fifo))
    append(fifo, "70\n")
    wait_node_watts(first, 70)
    second = sensors.start(**keys(fifo))
    second.wait_log("another sensor reads the FIFO")
    for watts in (80, 90, 100):
        append(fifo, f"{watts}\n")
        wait_node_watts(first, watts)
    assert not any("energy_node" in report.groups for report in second.reports())
    first.stop()
    second.wait_for(lambda: second.descriptors().count(str(fifo)) == 2, "the FIFO and its lock")
    append(fifo, "60\n")
    wait_node_watts(second, 60)


def test_a_fifo_stays_the_sensors_own_through_a_reload(sensors, keys, fifo):
    sensor = sensors.start(**keys(fifo))
    sensor.write_config({**sensor.config, "frequency": 50})
    sensor.signal(signal.SIGHUP)
    sensor.wait_log("reloaded")
    append(fifo, "70\n")
    wait_node_watts(sensor, 70)
    assert "another sensor" not in sensor.log()


def test_an_impossible_power_is_a_fault_until_the_next_line(sensors, keys, fifo):
    sensor = sensors.start(**keys(fifo))
    for text, watts in [("90\n", 90), ("100001\n", None), ("80\n", 80)]:
        append(fifo, text)
        wait_node_watts(sensor, watts)
    assert any(each["cause"] == "impossible" and "100001 W" in each["message"] for each in records_of(sensor))
    assert all(report.total("node_uj") * 1000 < 100 * report.interval_ns for report in sensor.stop())


def test_a_fifo_that_is_made_anew_is_followed(sensors, keys, fifo):
    sensor = sensors.start(**keys(fifo))
    sensor.wait_for(lambda: str(fifo) in sensor.descriptors(), "an open FIFO")
    fifo.unlink()
    os.mkfifo(fifo)
    sensor.wait_for(lambda: str(fifo) in sensor.descriptors(), "the new FIFO")
    append(fifo, "70\n")
    wait_node_watts(sensor, 70)


@pytest.mark.sanitize
def test_a_file_may_be_added_to_rewritten_or_replaced(sensors, keys, tmp_path):
    path = tmp_path / "wall"
    path.write_text("1000000000 5\n" * 5000 + "60\n")
    sensor = sensors.start(**keys(path))
    wait_node_watts(sensor, 60)
    append(path, "12")
    sensor.wait_ticks(3)
    wait_node_watts(sensor, 60)
    for write, text, watts in [(append, "3\n", 123), (type(path).write_text, "99\n", 99),
                               (type(path).write_text, "1000.5\n", 1000.5), (replace, "45", 45),
                               (type(path).write_text, "77", 77)]:
        write(path, text)
        wait_node_watts(sensor, watts)
    assert not records_of(sensor, "bad_lines")


def test_what_a_file_held_long_before_the_start_is_stale(sensors, keys, tmp_path):
    (tmp_path / "wall").write_text("60\n")
    os.utime(tmp_path / "wall", (0, time.time() - 60))
    sensor = sensors.start(**keys(tmp_path / "wall", "10s"))
    sensor.wait_ticks(2)
    assert not any("energy_node" in report.groups for report in sensor.stop())


@pytest.mark.parametrize("with_rapl", [False, True])
def test_the_node_shows_in_check_top_totals_and_metrics(sensors, sysfs, keys, tmp_path, with_rapl):
    (tmp_path / "wall").write_text("250\n")
    config = sensors.config(**keys(tmp_path / "wall"))
    with drawing({sysfs.add_zone("package-0"): 40} if with_rapl else {}):
        assert f"node of the machine through feed: {tmp_path}/wall" in sensors.run("check", config=config).stdout
        top = sensors.run("top", "--duration", "300ms", config=config).stdout
        assert ("node: 250." in top or "node: 249." in top) and ("measured:" in top) == with_rapl
        sensors.run("--duration", "100ms", config={**config, "outputs": [{"type": "csv", "directory": "csv"}]})
        sensors.run("report", "csv", "-o", "page.html")
        assert with_rapl or "sensor attribute" not in (tmp_path / "page.html").read_text()
        assert "J node" in sensors.run("--", "sleep", "0.1", config=config).stderr
        sensors.run("--totals", "totals.json", "--", "sleep", "0.1", config=config)
        assert "node_uj" in (tmp_path / "totals.json").read_text()
        port = free_port()
        sensor = sensors.start(**keys(tmp_path / "wall"), http={"port": port})
        sensor.wait_for(lambda: 'sensor_machine_energy_joules_total{domain="node"}' in fetch(port, "/metrics")[1],
                        "the metric")


def test_attributing_anew_keeps_the_node_as_it_was(sensors, sysfs, keys, tmp_path, cli, cgroup):
    cgroup.make("lxc.payload.web")
    sysfs.set_sockets(4236)
    (tmp_path / "wall").write_text("250\n")
    with drawing({sysfs.add_zone("package-4236"): 40}):
        sensor = sensors.start(**keys(tmp_path / "wall"))
        sensor.wait_ticks(3)
        reports = sensor.stop()
    cli("attribute", sensor.jsonl_path, "again", "--attribution", "proportional", "--idle-watts", "10")
    rows = {row["scope"]: row for row in json.loads(cli("summary", "--json", "again").stdout)}
    assert rows["machine"]["node_joules"] == pytest.approx(node_joules(reports))
    [start] = [each for each in read_records(tmp_path / "again/runs.jsonl") if each["type"] == "start"]
    assert start["energy"]["domains"]["pkg"]["idle_uw_by_socket"] == [10**7]


@pytest.mark.parametrize("pkg_watts, other_joules", [(0, 200), (50, 150), (300, 0)])
def test_a_summary_has_a_row_for_what_the_node_has_beyond_the_rest(cli, tmp_path, pkg_watts, other_joules):
    """The node's meter gives 200 W for the first half of two ticks of a second, and then none."""
    directory = tmp_path / "recording"
    directory.mkdir()
    ticks, header = [1772366401000, 1772366402000, 1772366403000], "timestamp,sensor,target,socket,cpu"
    for group, column, value, count in [("energy_node", "node_uj", 100, 2), ("energy_total", "pkg_uj", pkg_watts, 3)]:
        if value:
            (directory / f"{group}.csv").write_text(
                f"{header},{column}\n" + "".join(f"{tick},n,all,0,0,{value * 10**6}\n" for tick in ticks[:count]))
    records = [{"type": "start", "timestamp": ticks[0] - 1000, "period_ms": 1000},
               *({"type": "meter_fault", "timestamp": tick, "domain": "node", "socket": 0, "cause": "stale",
                  "ongoing": True, "covered_ns": 5 * 10**8} for tick in ticks[:2])]
    (directory / "runs.jsonl").write_text("".join(json.dumps({"sensor": "n", **each}) + "\n" for each in records))
    result = cli("summary", "--json", "--carbon", "360", "--pue", "1.5", directory)
    rows = {row["scope"]: row for row in json.loads(result.stdout)}
    other = rows["other"]
    assert (rows["machine"]["node_joules"], other["node_joules"]) == (200, other_joules)
    assert other["node_watts"] == pytest.approx(other_joules) and not other["complete"]
    assert (other["kwh"], other["co2e_grams"]) == pytest.approx((other_joules * 1.5 / 3.6e6, other_joules * 1.5e-4))
    assert rows["machine"]["kwh"] == (pytest.approx(3 * pkg_watts * 1.5 / 3.6e6) if pkg_watts else None)
    assert ("read less" in other["notes"]) == (other_joules == 0) and other.get("pkg_joules") is None


@pytest.mark.parametrize("meters, status, words", [
    ([{"type": "feed", "path": "absent"}], 3, "mkfifo"),
    ([{"type": "feed", "path": "."}], 3, "neither a FIFO nor a file"),
    ([{"type": "hwmon"}], 3, "acpi_power_meter"),
    ([{"type": "powercap", "path": "absent"}], 3, "vm_energy"),
    ([{"type": "powercap"}], 3, "\"path\""),
    (["rapl"], 3, "no RAPL"),
    ([{"type": "feed"}], 2, "needs \"path\""),
    ([{"type": "hwmon", "timeout": "5s"}], 2, "timeout"),
    ([{"type": "wall"}], 2, "feed"),
    ([{}], 2, "\"type\""),
    (True, 2, "\"auto\""),
])
def test_a_meter_that_is_absent_or_misspelt_is_refused_with_the_remedy(sensors, sysfs, meters, status, words):
    assert words in sensors.run(config=sensors.config(sysfs_root=sysfs, meters=meters), expect=status).stderr
