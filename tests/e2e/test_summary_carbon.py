"""`sensor summary` with --carbon, --pue and --share-idle."""

import random
from decimal import Decimal

import pytest

from support.recordings import T0, Recording, pick, summary_rows

S0 = T0 // 1000
DAY = "2027-01-15"


@pytest.fixture
def recording(tmp_path):
    return Recording(tmp_path / "out")


def grams(cli, tmp_path, text, *flags):
    """Of the machine, which draws 40 J in each tick, in units of a tick at 1 g/kWh."""
    (tmp_path / "grid.csv").write_bytes(text.encode())
    return [None if value is None else round(float(value) * 3.6e6 / 40, 3) for value, in
            pick(summary_rows(cli, "out", "--carbon", "grid.csv", *flags), "co2e_grams", scope="machine")]


def test_kwh_is_package_and_memory_times_pue(cli, recording):
    for second in (1, 2):
        recording.row("rapl", second, "all", RAPL_ENERGY_PKG=1500 << 32, RAPL_ENERGY_DRAM=300 << 32,
                      RAPL_ENERGY_CORES=1000 << 32)
    assert pick(summary_rows(cli, "out", "--carbon", "400", "--pue", "1.5"), "kwh", "co2e_grams") \
        == [(Decimal("0.0015"), Decimal("0.6"))]
    [row] = summary_rows(cli, "out", "--pue", "2")
    assert row["kwh"] == Decimal("0.002") and "co2e_grams" not in row
    assert cli("summary", "out", "--carbon", "400").stdout.split()[-4:] == ["1.00", "Wh", "400", "mg"]


SAVED = {
    "unix seconds": f"{S0},100\n{S0 + 2},300.5\n",
    "milliseconds, newest first": f"time,value\n{T0 + 2000},300.5\n{T0},100\n{T0},100",
    "bom, crlf, semicolons": f"\ufeffsep=;\r\nZeit;g\r\n{DAY}T08:00:00Z;100\r\n{DAY}T09:00:02+01:00;300,5\r\n;\r\n",
    "quoted commas": f'Grid data\n\nvalue,when\n"100,0",{DAY} 08:00:00 UTC\n"300,5",{DAY} 08:00:02 UTC\n',
    "from and to": f"from\tto\tvalue\n{S0}\t{S0 + 2}\t100\n{S0 + 2}\t{S0 + 4}\t300.5\n",
    "many columns": "Datetime (UTC),Zone,Carbon Intensity gCO₂eq/kWh (direct),"
                    "Carbon Intensity gCO₂eq/kWh (LCA),Renewable\n"
                    f"{DAY} 08:00:00,FR,1,100,30\n{DAY} 08:00:02,FR,2,300.5,31\n",
}


@pytest.mark.sanitize
@pytest.mark.parametrize("form", SAVED)
def test_a_file_of_intensities_applies_tick_by_tick(cli, recording, tmp_path, monkeypatch, form):
    monkeypatch.setenv("TZ", "EST5")
    recording.ticks(range(1, 5))
    assert grams(cli, tmp_path, SAVED[form], "--every", "1s") == [100, 100, 300.5, 300.5]
    assert grams(cli, tmp_path, SAVED[form]) == [801]


def test_marks_are_read_where_they_leave_no_doubt(cli, recording, tmp_path):
    recording.ticks(range(1, 7))
    cells = ["", '"1,010.5"', '"1.010,5"', "1\u00a0010", "1.010", '"101,000"']
    text = "".join(f"{S0 + second},{cell}\n" for second, cell in enumerate(cells))
    assert grams(cli, tmp_path, text, "--every", "1s") == [None, 1010.5, 1010.5, 1010, 1.01, 101]


def test_energy_is_weighed_by_the_intensity_of_its_own_time(cli, recording, tmp_path):
    recording.ticks((1, 2), idle=0).ticks((3, 4), idle=18)
    (tmp_path / "grid.csv").write_text(f"{T0},0\n{T0 + 2500},1000\n")
    assert pick(summary_rows(cli, "out", "--carbon", "grid.csv"), "co2e_grams", scope="idle") == [(Decimal("0.0075"),)]


def test_time_that_the_file_lacks_has_no_co2e(cli, recording, tmp_path):
    recording.ticks(range(1, 10))
    text = "".join(f"{S0 + second},{value}\n" for second, value in {1: 5, 2: "", 3: 6, 4: 7, 6: 8, 7: 9}.items())
    assert grams(cli, tmp_path, text, "--every", "1s") == [None, 5, None, 6, 7, None, 8, 9, None]
    assert set(pick(summary_rows(cli, "out", "--carbon", "grid.csv"), "co2e_grams", "complete", "notes")) \
        == {(None, False, "the carbon intensity is not known for all of its time")}
    warnings = cli("summary", "out", "--carbon", "grid.csv").stderr
    assert f"between {DAY}T08:00:00.000Z and {DAY}T08:00:09.000Z" in warnings


@pytest.mark.sanitize
@pytest.mark.parametrize("text, message", [
    ("", "no line has an intensity"),
    ("01/02/2027 08:00,5\n01/02/2027 09:00,6\n", "a time such as"),
    (f"{S0},5\n", "one row"),
    (f"{S0},5\n{S0 + 1},-1\n", "line 2: expected 0 to"),
    (f"{S0},5\n15m,6\n", "line 2: expected a time"),
    (f"{S0};1,050\n", "two ways"),
    (f"time,value\n{S0},5,5\n", "cannot tell which column"),
    (f"{S0},5\n{S0 + 1},5,5\n", "decimal comma"),
    (f"{S0},5\n{S0},6\n", "two intensities"),
    (f"time,CO2 lbs/MWh\n{S0},5\n", "not in grams"),
    (f"time,kgCO2/kWh\n{S0},0.5\n", "not in grams"),
])
def test_a_file_that_could_be_misread_is_refused(cli, recording, tmp_path, text, message):
    recording.ticks((1, 2))
    (tmp_path / "grid.csv").write_text(text)
    result = cli("summary", "out", "--carbon", "grid.csv", expect=2)
    assert message in result.stderr and result.stdout == ""


@pytest.mark.parametrize("flags, message", [
    (["--pue", "0.9"], "from 1 to"), (["--pue", "nan"], "from 1 to"), (["--pue", "1,4"], "from 1 to"),
    (["--carbon=-5"], "expected 0 to"), (["--carbon", "missing.csv"], "cannot read missing.csv"),
    (["--carbon", "50"], "no energy"), (["--pue", "1.2", "--every", "1s"], "no energy"),
    (["--share-idle"], "no energy"),
])
def test_nonsense_is_refused(cli, recording, flags, message):
    recording.row("core", 1, "/a", cycles=5)
    result = cli("summary", "out", *flags, expect=2)
    assert message in result.stderr and result.stdout == ""


@pytest.mark.sanitize
def test_shared_idle_energy_goes_by_each_ticks_shares_and_adds_up_exactly(cli, recording):
    chance = random.Random(1)
    expected = {}
    for second in range(1, 31):
        own = {target: [chance.randrange(10 ** 7) * (second % 10 > 0) for _ in (0, 1)] for target in ("/a", "/b", "/c")}
        idle = [chance.randrange(10 ** 8) for _ in (0, 1)]
        for target, by_socket in own.items():
            for socket, uj in enumerate(by_socket):
                recording.row("energy", second, target, socket, pkg_uj=uj)
            expected[second, target] = sum(by_socket) * (1 + sum(idle) / (sum(map(sum, own.values())) or 1))
        for socket in (0, 1):
            recording.row("energy_total", second, "all", socket, pkg_idle_uj=idle[socket], pkg_unattributed_uj=7,
                          pkg_uj=idle[socket] + 7 + sum(uj[socket] for uj in own.values()))
        expected[second, "idle"] = 0 if second % 10 else sum(idle)
    rows = summary_rows(cli, "out", "--share-idle", "--every", "1s")
    for second in range(1, 31):
        uj = {target if scope == "workload" else scope: int(joules * 10 ** 6)
              for scope, target, joules in pick(rows, "scope", "target", "pkg_joules", timestamp=T0 + second * 1000)}
        assert uj.pop("machine") == sum(uj.values()) and uj.pop("unattributed") == 14
        assert uj == pytest.approx({key: expected[second, key] for key in uj}, abs=2)


def test_shared_idle_energy_says_so_and_keeps_its_baseline(cli, recording):
    recording.ticks((1, 2), idle=12).ticks((3, 4), idle=0)
    assert pick(summary_rows(cli, "out", "--share-idle", "--to", "+2s"), "pkg_joules", "pkg_baseline_watts", "notes",
                target="/a") == [(30, 12, "its energy includes a share of the baseline")]
    assert "changes nothing" in cli("summary", "out", "--share-idle", "--from", "+2s").stderr
