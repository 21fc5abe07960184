"""What is installed, and that help, manual page and completion agree."""

import os
import re
import shutil
import socket
import subprocess

import pytest
from support import ROOT, read_csv, totals
from support.paths import build_directory
from support.users import as_nobody, counting_capability, home_of_nobody

PACKAGING = ROOT / "config/packaging"
FEATURES = {
    "MONGODB": {"output": {"type": "mongodb", "uri": "mongodb://127.0.0.1:1", "database": "d", "collection": "c"}},
    "SPOOL": {"output": {"type": "csv", "spool": {"path": "spool.db"}}},
    "HTTP": {"http": True},
    "KUBERNETES": {"kubernetes": {"watch_pods": True, "api_server": "http://127.0.0.1:1"}},
    "BPF": {"backend": "bpf"},
}


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert result.returncode == 0, f"{command}:\n{result.stdout[-4000:]}{result.stderr[-4000:]}"
    return result.stdout + result.stderr


def complete(*words):
    script = 'source "$0"; COMP_WORDS=(sensor "$@"); COMP_CWORD=$#; _sensor; echo "${COMPREPLY[@]}"'
    return set(run("bash", "-c", script, PACKAGING / "sensor.bash", *words).split())


def flags(lines):
    return {flag for line in lines for flag in re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", line)}


def test_help_manual_page_and_completion_agree(cli):
    page = re.sub(r"\\f.|\\", "", (PACKAGING / "sensor.1.in").read_text())
    texts = {re.match(r"(?:sensor ?)?(\w*)", text)[1]: text for text in re.split(r"^\.S[HS] ", page, flags=re.M)}
    entries = {name: re.findall(r"^\.TP\n(.*)", text, re.M) for name, text in texts.items()}
    commands = re.findall(r"^  ([a-z]+)  ", cli("--help").stdout, re.M)
    assert sorted(commands) == sorted(complete("")) == sorted(name for name in texts if name.islower())
    reference = flags(re.findall(r"^\| (`-.*?) \|", (ROOT / "docs/configuration.md").read_text(), re.M))
    assert reference == flags(entries["OPTIONS"])
    for command in ["", *commands]:
        words = command.split()
        in_help = flags(re.findall(r"^ +(-.*?)(?:  |$)", cli(*words, "--help").stdout, re.M))
        takes = re.findall(r"^It takes (.*)", texts[command], re.M)
        named = reference if not command or takes == ["all the options."] else flags([*takes, "-v -h --version"])
        in_page = flags([entry for entry in entries["OPTIONS"] if flags([entry]) & named] + entries[command])
        assert in_help == in_page == complete(*words, "-"), command


def check_main_job(binary, cgroup, home):
    """Counts a container as a plain user."""
    container = cgroup.make("docker/" + "a" * 64)
    command = [*as_nobody(counting_capability()), binary, "-p", cgroup.path, "-f", "50"]
    with subprocess.Popen(command, cwd=home, stderr=subprocess.PIPE, text=True) as sensor:
        try:
            assert any("sampling every" in line for line in sensor.stderr)
            container.burn(200)
        finally:
            sensor.terminate()
        assert sensor.wait() == 0
    counted = totals(read_csv(home / "sensor-data"), "time_enabled")[container.target]
    assert counted == container.as_used(0.1)


def check_installation(prefix, cgroup, home):
    check_main_job(prefix / "bin/sensor", cgroup, home)
    assert run("systemd-analyze", "verify", "--man=no", prefix / "lib/systemd/system/sensor.service") == ""
    page = subprocess.run(["man", "--warnings", "-l", prefix / "share/man/man1/sensor.1.gz"], capture_output=True)
    assert page.stderr == b"" and b"EXIT STATUS" in page.stdout and b"@" not in page.stdout


@pytest.fixture
def home():
    with home_of_nobody() as directory:
        yield directory


def test_an_installed_sensor_runs_as_a_plain_user_and_its_config_is_kept(cgroup, home):
    prefix = home / "prefix"
    run("cmake", "--install", build_directory(), "--prefix", prefix)
    check_installation(prefix, cgroup, home)
    assert {"README.md", "CHANGELOG.md"} <= set(os.listdir(prefix / "share/doc/sensor"))
    (prefix / "etc/sensor/config.json").write_text("{}")
    run("cmake", "--install", build_directory(), "--prefix", prefix)
    assert (prefix / "etc/sensor/config.json").read_text() == "{}"


def test_the_service_manager_hears_of_readiness_and_of_the_stop(sensors):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0sensor-test-{os.getpid()}")
        manager.settimeout(60)
        sensor = sensors.start(env={"NOTIFY_SOCKET": f"@sensor-test-{os.getpid()}"}, wait=False)
        assert manager.recv(100) == b"READY=1" and "counting" in sensor.log()
        sensor.stop()
        assert manager.recv(100) == b"STOPPING=1"


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_clone_builds_and_installs(cgroup, home):
    run("git", "-c", "safe.directory=*", "clone", f"file://{ROOT}", home / "clone")
    run("cmake", "-S", home / "clone", "-B", home / "clone/build", "-G", "Ninja", "-DSENSOR_BUILD_TESTS=OFF")
    run("cmake", "--build", home / "clone/build")
    run("cmake", "--install", home / "clone/build", "--prefix", home / "prefix")
    shutil.rmtree(home / "clone")
    check_installation(home / "prefix", cgroup, home)


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("left_out", [*([name] for name in FEATURES), list(FEATURES)], ids="+".join)
def test_a_build_without_a_feature_counts_and_says_what_it_lacks(left_out, cli, cgroup, home, monkeypatch):
    run("cmake", "-S", ROOT, "-B", home / "build", "-G", "Ninja", "-DSENSOR_WERROR=ON", "-DCMAKE_BUILD_TYPE=Debug",
        "-DSENSOR_BUILD_TESTS=OFF", *(f"-DSENSOR_WITH_{name}=OFF" for name in left_out))
    run("cmake", "--build", home / "build")
    check_main_job(home / "build/sensor", cgroup, home)
    monkeypatch.setenv("SENSOR_BINARY", os.fspath(home / "build/sensor"))
    for name in left_out:
        for command in (["--duration", "1s"], ["check"]):
            result = cli(*command, "-p", cgroup, config=FEATURES[name], expect=3)
            assert f"SENSOR_WITH_{name}" in result.stdout + result.stderr
