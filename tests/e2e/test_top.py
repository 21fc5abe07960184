"""`sensor top`, in a pipe and on a terminal. RAPL is simulated."""

import json
import re
import signal
import subprocess
import termios
import unicodedata

import pytest

from support.power import drawing
from support.terminal import Terminal

ROW = re.compile(r"\x1b\[(\d+)H\x1b\[2K(?:\x1b\[7m)?([^\x1b]*)\x1b\[m")
ENTER, LEAVE = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"


@pytest.fixture
def top(sensors, tmp_path):
    def start(*flags, keys=(), **options):
        (tmp_path / "top.json").write_text(json.dumps(sensors.config(**dict(keys))))
        return sensors.launch("top", "-c", tmp_path / "top.json", *flags, **options)

    return start


def screen(terminal):
    """The last frame that was drawn whole."""
    frames = terminal.output().split("\x1b[1H")
    frames = [[text for _, text in ROW.findall("\x1b[1H" + frame)] for frame in frames[-2:]]
    return next((rows for rows in reversed(frames) if rows and rows[-1].startswith("sort:")), [])


def width(text):
    return sum(2 if unicodedata.east_asian_width(character) == "W" else 1 for character in text)


@pytest.mark.sanitize
def test_a_pipe_gets_a_plain_table_for_each_tick(top, cgroup, sysfs):
    long_name = "z" * 250
    busy, _ = cgroup.make(f"lxc/{long_name}"), cgroup.make("lxc/\x1b[2Jidle")
    with drawing({sysfs.add_zone("package-0"): 40}):
        sensor = top(keys={"sysfs_root": str(sysfs), "energy": True, "frequency": 200})
        busy.start_burn()
        sensor.wait_for(lambda: len(re.findall(r"z +container +[1-9]", sensor.stdout_path.read_text())) > 4, "load")
        sensor.signal(signal.SIGTERM)
        sensor.wait()
    tables = [table.split("\n") for table in sensor.stdout_path.read_text().split("\n\n")[:-1]]
    heading, titles, first, second, unattributed, idle, basis = tables[-2]
    assert titles.split() == ["WORKLOAD", "KIND", "CPU", "%", "EST.", "W"]
    assert second.split() == ["\\x1b[2Jidle", "container", "0.0", "0.00"]
    name, _, cpu, watts = first.split()
    assert name == long_name and 0 < float(cpu) < 150
    measured = float(re.fullmatch(r"\d\d:\d\d:\d\d  test  workloads: 2  measured: (.*) W", heading)[1])
    assert unattributed.split()[:3] == ["unattributed", "-", "-"] and idle.split()[:3] == ["idle", "-", "-"]
    assert float(watts) + float(unattributed.split()[3]) + float(idle.split()[3]) == pytest.approx(measured, abs=0.021)
    assert re.match(r"pkg: \w+, baseline [\d.]+ .?W", basis)
    assert any(float(table[2].split()[-1]) > 0 for table in tables)
    assert not sensor.jsonl_path.exists()


def test_a_full_terminal_keeps_the_idle_row_and_the_basis(top, cgroup, sysfs):
    for number in range(9):
        cgroup.make(f"lxc/{number}")
    with drawing({sysfs.add_zone("package-0"): 40}), Terminal(80, 8) as terminal:
        sensor = top(keys={"sysfs_root": str(sysfs), "energy": True, "idle_watts": {"pkg": 10}}, **terminal.options())
        lines = sensor.wait_for(lambda: "baseline 10.0 W" in "".join(rows := screen(terminal)) and rows, "the basis")
    assert [line.split()[0] for line in lines[2:]] == ["0", "1", "unattributed", "idle", "pkg:", "sort:"]
    assert lines[5].split()[-1] == "10.00" and lines[6] == "pkg: proportional, baseline 10.0 W"


def test_it_ends_quietly_when_its_reader_does(top):
    sensor = top(stdout=subprocess.PIPE)
    assert b"workloads: 0" in sensor.process.stdout.readline()
    sensor.process.stdout.close()
    sensor.wait(0)
    assert "error" not in sensor.log()


@pytest.mark.parametrize("column, status, message", [("watts", 3, "not counted here"), ("size", 2, 'or "watts"')])
def test_a_column_that_is_not_there_cannot_be_sorted_by(sensors, column, status, message):
    assert message in sensors.run("top", "--sort", column, config=sensors.config(), expect=status).stderr


@pytest.mark.sanitize
@pytest.mark.parametrize("quit_key", ["q", "\x03"])
def test_a_terminal_is_filled_sorted_resized_and_given_back(top, cgroup, quit_key):
    for name in ("\x1b]0;title\x07", "日本語" * 25, *(f"idle-{i}" for i in range(9))):
        cgroup.make(f"lxc/{name}")
    cgroup.make("lxc/web").start_burn(5, rest_ms=20)
    with Terminal(80, 10) as terminal:
        before = termios.tcgetattr(terminal.fd)
        sensor = top(**terminal.options())

        def shown(rows, start):
            return sensor.wait_for(lambda: len(lines := screen(terminal)) == rows and lines[2].startswith(start)
                                   and lines, f"{rows} rows that start with {start}")

        assert shown(10, "web")[1].split() == ["WORKLOAD", "KIND", "CPU", "%", "v"]
        terminal.type("n")
        shown(10, "\\x1b]0;title\\x07")
        terminal.type("r")
        assert {width(line) for line in shown(10, "日本語")[1:-1]} == {80}
        terminal.resize(200, 8)
        assert shown(8, "日本語")[3].split()[-1] == "/lxc/web"
        terminal.resize(24, 6)
        lines = shown(6, "日本語")
        assert max(map(width, lines)) <= 24 and re.fullmatch(r"web +\d+\.\d", lines[3])
        terminal.type(quit_key)
        sensor.wait_for(lambda: terminal.output().endswith(LEAVE), "the screen to be given back")
        sensor.wait(0)
        assert ROW.sub("", terminal.output()) == ENTER + LEAVE
        assert termios.tcgetattr(terminal.fd) == before
