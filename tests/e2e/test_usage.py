"""Each command takes the flags that its help lists and no others, and a slip gets the line that was meant."""

import json
import re

import pytest
from support import read_records


def listed(cli, *words):
    lines = re.findall(r"^ +(-.*?)(?:  |$)", cli(*words, "--help").stdout, re.M)
    return {flag for line in lines for flag in re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", line)}


def commands(cli):
    return re.findall(r"^  ([a-z]+)  ", cli("--help").stdout, re.M)


def test_a_common_flag_that_is_not_in_a_commands_help_is_refused(cli):
    common = listed(cli) & listed(cli, "check")
    assert {"-f", "--label", "--model"} <= common
    assert listed(cli, "summary") & common == {"-v", "--verbose", "-h", "--help", "--version"}
    for command in commands(cli):
        for flag in sorted(common - listed(cli, command)):
            stderr = cli(command, flag, "hunter2", expect=2).stderr
            assert f"{flag} has no use here; " in stderr and "hunter2" not in stderr, command


def test_help_is_a_command(cli):
    assert cli("help").stdout == cli("--help").stdout
    for command in commands(cli):
        assert f"Usage: sensor {command}" in cli("help", command).stdout == cli(command, "--help").stdout


@pytest.mark.sanitize
@pytest.mark.parametrize("line, message", [
    ("summary --label cmd=xz", "use --where label:KEY=VALUE"),
    ("summary --label=cmd=xz", "use --where label:KEY=VALUE"),
    ("summary --lable x", "unknown flag --lable; see --help"),
    ("calibrate -c core -e cycles", "no use without --model"),
    ("touch -c started", "put -- before it: sensor -- touch ..."),
    ("-f 100 touch -h --date=1 started", "put -- before it: sensor FLAGS -- touch ..."),
    ("cp a b", "sensor -- cp ..."),
    ("/bin/sh -c true", "sensor -- /bin/sh ..."),
    ("sumary", 'did you mean "summary"?'),
    ("help sumary", 'did you mean "summary"?'),
    ("-v summary --by pod", "a command comes before its flags"),
    ("my.json", "sensor -c my.json"),
    ("check my.json", "a config file follows -c"),
    ("-c core -e cpu-clock,", "one is empty"),
    ("-e cycles,instructions -- true", "as in -c core -e cycles,instructions"),
])
def test_a_slip_runs_nothing_and_gets_its_remedy(cli, tmp_path, line, message):
    result = cli(*line.split(), expect=2)
    assert message in result.stderr
    assert result.stdout == "" and not list(tmp_path.iterdir())


def test_events_are_split_at_the_commas_outside_slashes(cli, cgroup, tmp_path):
    events = ["cpu-clock", "software/config=2,config1=0/", "context-switches"]
    cli("-p", cgroup, "-f", "50", "--duration", "50ms", "-s", "machine", "-e", "{},{}, {}".format(*events))
    start = read_records(tmp_path / "sensor-data/runs.jsonl")[0]
    assert json.dumps(events) in json.dumps(start["config"]["system"])
