"""Exits and messages for bad configs, the examples, and the JSON Schema against the parser."""

import json
import re

import jsonschema
import pytest
from support import ROOT, read_csv

SCHEMA = json.loads((ROOT / "config/sensor.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
EXAMPLES = sorted({*ROOT.glob("config/*.json"), *ROOT.glob("config/packaging/*.json")} -
                  {ROOT / "config/sensor.schema.json"})
MONGODB = {"type": "mongodb", "uri": "mongodb://127.0.0.1", "database": "d", "collection": "c"}


@pytest.mark.sanitize
@pytest.mark.parametrize("text, message", [
    (b'{"frequncy": 5}', 'my.json: unknown key "frequncy"; did you mean "frequency"?'),
    (b'{\r\n  "name": "a"\r\n  "verbose": 1}', "my.json: line 3, column 3: not valid JSON"),
    (b'{"outputs": [{"type": "null"}, {"type": "socket", "uri": "h", "port": 70000}]}',
     "my.json: outputs: item 2: socket: port: expected a whole number from 1 to 65535, not 70000"),
    (b'{"name": "${SENSOR_UNSET}"}', "my.json: name: the environment variable SENSOR_UNSET is not set"),
    ("{}".encode("utf-16"), "save it as UTF-8"),
    (b"{}".ljust(2**20 + 1), "my.json: the file is larger than the limit of 1 MiB"),
    (b'{"rules": ' + b"[" * 100000, "nesting too deep"),
], ids=["key", "syntax", "value", "variable", "utf-16", "size", "depth"])
def test_a_bad_config_exits_2_and_writes_nothing(cli, tmp_path, text, message):
    (tmp_path / "my.json").write_bytes(text)
    result = cli("-c", "my.json", "--duration", "1s", expect=2)
    assert message in result.stderr
    assert result.stdout == ""
    assert [path.name for path in tmp_path.iterdir()] == ["my.json"]


def test_a_config_of_exactly_1_mib_may_come_through_a_pipe(cli):
    cli("check", "--config-only", "-c", "/dev/stdin", input="{}".ljust(2**20))


@pytest.mark.parametrize("path", ["missing.json", ".", "/dev/zero"])
def test_what_is_no_config_file_exits_2(cli, path):
    assert path in cli("-x", path, expect=2).stderr


def test_help_and_version_need_no_valid_config(cli):
    assert "--config-file FILE" in cli("-c", "missing.json", "--help").stdout
    assert re.fullmatch(r"sensor \d+\.\d+\.\d+\n", cli("--version").stdout)


def test_a_command_line_of_hwpc_sensor_records(sensors, cgroup):
    container = cgroup.make("docker/" + "a" * 64)
    sensor = sensors.launch("-n", "node", "-s", "whole", "-o", "-e", "cpu-clock", "-c", "core", "-e", "cpu-clock",
                            "-U", "out", "-f", "50", "-p", f"{cgroup}/")
    container.burn(20)
    sensor.stop()
    seen = {(r.sensor, r.target, *r.groups) for r in read_csv(sensor.directory / "out")}
    assert seen == {("node", "all", "whole"), ("node", container.target, "core")}


@pytest.mark.parametrize("name, exists", [("my.json", True), ("MY.JSON", False), ("./my", False), ("my.conf", True),
                                          ("settings", True)])
def test_a_config_before_an_event_is_not_taken_for_a_group(cli, tmp_path, name, exists):
    if exists:
        (tmp_path / name).write_text("{}")
    refusal = cli("-c", name, "-e", "page-faults", "--duration", "100ms", expect=2).stderr
    assert "-e belongs to a group, not to the config file" in refusal
    assert not (tmp_path / "sensor-data").exists()


def test_a_config_may_stand_among_the_flags_of_a_group_that_is_named_like_a_crash_dump(cli, cgroup, tmp_path):
    (tmp_path / "core").write_bytes(b"\x7fELF")
    (tmp_path / "my.json").write_text('{"name": "from-the-file"}')
    cgroup.make("a.service")
    cli("-c", "core", "-e", "cpu-clock", "-c", "my.json", "-e", "page-faults", "-p", cgroup, "--duration", "100ms")
    assert {(report.sensor, group, event) for report in read_csv(tmp_path / "sensor-data")
            for group, _, _, values in report.rows() for event in values if not event.startswith("time_")} == {
        ("from-the-file", "core", "cpu-clock"), ("from-the-file", "core", "page-faults")}


CORE = {"core": {"events": "auto"}}


@pytest.mark.parametrize("config, key, remedy", [
    ({"container": CORE, "Idle-Watts": {"pkg": 20}}, "idle_watts", {"energy": True}),
    ({"energy": False, "idle_watts": {"pkg": 20}}, "idle_watts", {"energy": "auto"}),
    ({"names": {"enabled": False, "root": "/host"}}, "names.root", {"names": {"root": "/host"}}),
    ({"names": False, "report_labels": "app"}, "report_labels", {"names": True}),
    ({"kubernetes": {"node_name": "n"}}, "kubernetes.node_name", {"kubernetes": {"node_name": "n", "watch_pods": 1}}),
    ({"report_annotations": "a"}, "report_annotations", {"kubernetes": {"watch_pods": True}}),
    ({"http": {"enabled": False, "port": 1}}, "http.port", {"http": {"port": 1}}),
    ({"system": CORE, "rest_of_machine": True, "names": False}, "rest_of_machine", {"container": CORE}),
    ({"system": CORE, "limits": {"targets": 5}}, "limits.targets", {"energy": True}),
])
def test_a_key_that_another_leaves_without_effect_gets_a_warning(cli, config, key, remedy):
    assert re.findall(r"warning: (\S+) is not used", cli("check", "--config-only", config=config).stderr) == [key]
    assert cli("check", "--config-only", config={**config, **remedy}).stderr == ""


def test_flags_that_the_null_output_leaves_without_effect_get_a_warning(cli):
    assert "are not used" in cli("check", "--config-only", "-r", "null", "-U", "out").stderr
    assert cli("check", "--config-only", "-r", "null").stderr == ""


def test_a_password_from_the_environment_is_neither_logged_nor_recorded(sensors, mongod):
    uri = f"{mongod.uri.rstrip('/')}/?tls=false&appName=a&authMechanismProperties=KEY:hunter2"
    sensor = sensors.start("-v", env={"URI": uri}, extra_outputs=[{**MONGODB, "uri": "${URI}"}, {"type": "csv"}])
    sensor.wait_ticks(2)
    sensor.stop()
    recorded = (sensor.directory / "sensor-data/runs.jsonl").read_text()
    assert "authMechanismProperties=***" in recorded
    assert "hunter2" not in recorded + sensor.log()


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_satisfies_parser_and_schema(cli, path):
    VALIDATOR.validate(json.loads(path.read_text()))
    assert "not used" not in cli("check", "--config-only", "-c", path, env={"NODE_NAME": "node"}).stderr


def options(schema):
    """The schemas that a value may satisfy, with references followed."""
    if "$ref" in schema:
        yield from options(SCHEMA["$defs"][schema["$ref"].rsplit("/", 1)[1]])
    for option in schema.get("anyOf", []):
        yield from options(option)
    yield schema


def sections(schema=SCHEMA, wrap=lambda value: value):
    """Each object with fixed keys, as its properties and a function that puts members of it into a valid config."""
    required = {"pattern": "(?<a>x)", "events": "auto", "path": "spool.db", "replace": "x", "with": "y", **MONGODB}
    for option in options(schema):
        properties = option.get("properties")
        if properties:
            base = {key: properties[key].get("const", required[key]) for key in option.get("required", [])}
            if base.get("type") == "socket":
                base["uri"] = "localhost:1"
            if base.get("type") == "vm_energy":
                base["directory"] = "vms"
            if base.get("type") == "jsonl":
                base["path"] = "reports.jsonl"

            def place(members, base=base):
                return wrap({**base, **members})

            yield properties, place
            for key, value in properties.items():
                if not value.get("description", "").startswith("Alias"):
                    yield from sections(value, lambda inner, key=key, place=place: place({key: inner}))
        elif isinstance(option.get("additionalProperties"), dict):
            yield from sections(option["additionalProperties"], lambda inner: wrap({"a": inner}))


def test_schema_parser_and_manual_know_the_same_keys(cli):
    manual = "".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    for properties, place in sections():
        config = place({"#" * 30: 1})
        assert not VALIDATOR.is_valid(config)
        listed = cli("check", "--config-only", config=config, expect=2)
        parsed = re.search(r", of: ([\w$, -]+)", listed.stdout + listed.stderr)[1].split(", ")
        assert set(parsed) == {key for key, value in properties.items() if "Alias" not in value.get("description", "")}
        assert [key for key in properties if f"`{key}`" not in manual and f'"{key}"' not in manual] == []


def test_the_parser_takes_the_defaults_and_choices_of_the_schema(cli):
    for properties, place in sections():
        defaults = {key: value["default"] for key, value in properties.items() if "default" in value}
        choices = [{key: choice} for key, value in properties.items() for option in options(value)
                   for choice in option.get("enum", []) if choice not in ("true", "false") and key != "transform"]
        for members in filter(None, [defaults, *choices]):
            VALIDATOR.validate(place(members))
            cli("check", "--config-only", config=place(members))


def groups(count, events=1):
    return {"system": {f"g{i}": {"events": [f"e{j}" for j in range(events)]} for i in range(count)}}


@pytest.mark.parametrize("good, bad", [
    ({"perf-sampling-interval": 86400000}, {"perf-sampling-interval": 86400001}),
    ({"frequency": 1}, {"frequency": 0}),
    ({"workers": 256}, {"workers": 257}),
    ({"sensor-name": "n" * 255}, {"sensor-name": "n" * 256}),
    ({"cgroup-basepath": "/" * 4096}, {"cgroup-basepath": "/" * 4097}),
    ({"energy": "auto"}, {"energy": "maybe"}),
    ({"limits": {"memory": "1.5GiB"}}, {"limits": {"memory": "much"}}),
    ({"idle_watts": {"pkg": [0, 10.5]}}, {"idle_watts": {"pkg": -1}}),
    ({"report_labels": ["a"] * 1024}, {"report_labels": ["a"] * 1025}),
    ({"labels": {f"k{i}": i for i in range(64)}}, {"labels": {f"k{i}": i for i in range(65)}}),
    ({"outputs": [{"type": "null"}] * 16}, {"outputs": [{"type": "null"}] * 17}),
    ({"storage": {"type": "socket", "host": "h", "port": "1"}}, {"storage": {"type": "socket", "port": "1"}}),
    ({"global": {"g" * 64: {"events": "auto"}}}, {"global": {"g" * 65: {"events": "auto"}}}),
    ({"cgroups": {"run": {"events": "auto"}}}, {"cgroups": {"runs": {"events": "auto"}}}),
    (groups(32), groups(33)),
    (groups(1, 64), groups(1, 65)),
])
def test_schema_and_parser_draw_the_same_line(cli, good, bad):
    assert VALIDATOR.is_valid(good) and not VALIDATOR.is_valid(bad)
    cli("check", "--config-only", config=good)
    cli("check", "--config-only", config=bad, expect=2)
