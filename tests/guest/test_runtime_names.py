"""Containers of real runtimes get their names, images and labels."""

import json

import pytest
from support import conda_program, read_jsonl
from support.runtimes import runtimes_prelude

START = """
    sensor -c config.json 2> sensor.log &
    sensor=$!
    tar -cf /image.tar -C /image .
    await grep -q 'sampling every' sensor.log

    podman="podman --cgroup-manager=cgroupfs --events-backend=none --runtime=crun"
"""
STOP = """
    kill $sensor
    wait $sensor
"""
DEBIAN_RUNTIMES = """
    containerd 2> containerd.log &
    $podman import -q /image.tar localhost/tiny:1
    $podman create --rm --network=none --name brief --label team=green localhost/tiny:1 sleep 0.2 > brief.id
    $podman start --attach brief

    echo 'user:x:4321:4321::/home/user:/bin/sh' >> /etc/passwd
    echo 'user:100000:65536' | tee /etc/subuid > /etc/subgid
    mkdir -p /home/user /run/user/4321 /sys/fs/cgroup/user/shell
    mount -t tmpfs -o uid=4321,gid=4321,mode=700 home /home/user
    echo '+cpu +memory +pids' > /sys/fs/cgroup/user/cgroup.subtree_control
    chown -R 4321:4321 /run/user/4321 /sys/fs/cgroup/user
    (
        echo 0 > /sys/fs/cgroup/user/shell/cgroup.procs
        cd /
        setpriv --reuid=4321 --regid=4321 --clear-groups env HOME=/home/user XDG_RUNTIME_DIR=/run/user/4321 \\
            $podman --storage-driver=vfs run --network=none --cgroup-parent=/user --name mine --label team=red \\
            --cidfile /home/user/id --rootfs /image:O sleep 0.2
    )
    cp /home/user/id mine.id

    await ctr version
    id=$(printf %064d 7)
    ctr run --rm --cgroup /default/$id --annotation nerdctl/name=annotated --rootfs /image $id /bin/sleep 0.2
    echo $id > annotated.id

    dockerd --containerd /run/containerd/containerd.sock --iptables=false --bridge=none 2> dockerd.log &
    await test -S /run/docker.sock
    docker import /image.tar tiny:2
    docker run --rm --network=none --name web --cidfile web.id --label team=blue tiny:2 sleep 0.2
"""


def run(guest, directory, script):
    """Returns what the last report says of the container whose id is in NAME.id."""
    (directory / "config.json").write_text(json.dumps({
        "container": {"core": {"events": ["cpu-clock"]}},
        "output": {"type": "jsonl", "path": "reports.jsonl"},
        "report_labels": ["team"],
    }))
    guest(memory_mb=2048).shell(runtimes_prelude() + START + script + STOP)
    reports = read_jsonl(directory / "reports.jsonl")

    def names(container):
        identity = (directory / f"{container}.id").read_text().strip()
        *_, last = (report.metadata for report in reports
                    if report.metadata.get("container_id") == identity and report.metadata["kind"] == "container")
        return tuple(last.get(key) for key in ("runtime", "container_name", "image", "label_team"))

    return names


@pytest.mark.slow
def test_containers_of_200_ms_get_their_real_names(guest, tmp_path):
    names = run(guest, tmp_path, DEBIAN_RUNTIMES)
    assert names("brief") == ("podman", "brief", "localhost/tiny:1", "green")
    assert names("mine") == ("podman", "mine", None, "red")
    assert names("annotated") == ("containerd", "annotated", None, None)
    assert names("web") == ("docker", "web", "tiny:2", "blue")


@pytest.mark.slow
def test_podman_5_gives_labels_from_its_sqlite_database(guest, tmp_path):
    names = run(guest, tmp_path, f"""
        PATH={conda_program("podman", "podman").parent}:$PATH
        podman="podman --cgroup-manager=cgroupfs --events-backend=none --runtime=runc"
        $podman import -q /image.tar localhost/tiny:1
        $podman run --network=none --name brief --cidfile brief.id --label team=green localhost/tiny:1 sleep 0.2
        test -f /var/lib/containers/storage/db.sql
    """)
    assert names("brief") == ("podman", "brief", "localhost/tiny:1", "green")
