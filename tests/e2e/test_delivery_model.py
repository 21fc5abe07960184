"""Random outages, full disks, restarts, rotations, sums and changed outputs, against witnesses that never fail."""

import os
import random
import shutil

import pytest
from support import Listener
from support.delivery import (SOFTWARE_EVENTS, assert_accounted_for, assert_sums, drops, limit_files, make_containers,
                              read_parts, records_of, unpacked)

# A full disk is a limit on each file's size, which the witness's small parts and the log stay under.
FULL_BYTES = 60_000
EVERY = "60ms"
SEEDS = [*range(4), *(pytest.param(seed, marks=pytest.mark.slow)
                      for seed in range(4, int(os.environ.get("SENSOR_SEEDS", 8))))]


class Lane:
    """One output of the config, which each run may point at a socket or at a directory, with or without its spool."""

    def __init__(self, directory, chance, sums):
        self.chance = chance
        self.sums = sums
        self.csv = directory / "csv"
        self.spool = {"path": directory / "state/spool.db", "max_size": "1M"}
        self.listener = Listener(receive_buffer=chance.choice([None, 8192]))
        self.listening = False
        self.spooling = False

    def output(self, last):
        chance = self.chance
        keys = {"queue_size": "8M" if last else chance.choice(["64k", "8M"])}
        if self.sums:
            keys["every"] = EVERY
        self.spooling = last or chance.random() < 0.6
        if self.spooling:
            keys["spool"] = self.spool
        if last or chance.random() < 0.5:
            rotate = {"size": chance.choice(["50k", "1G"]), "compress": chance.choice(["none", "zstd"])}
            return {"type": "csv", "directory": self.csv, "rotate": rotate, **keys}
        return self.listener.output(**keys)

    def disturb(self):
        action = self.chance.choice(["listen", "listen", "stall", "remove the spool"])
        if action == "listen":
            (self.listener.stop if self.listening else self.listener.start)()
            self.listening = not self.listening
        elif action == "stall":
            self.listener.reading = not self.listener.reading
        elif self.spooling:
            shutil.rmtree(self.spool["path"].parent, ignore_errors=True)

    def drain(self):
        """A peer that still has the ticks at the exit reads them: the sensor cannot know what it does later."""
        self.listener.reading = True
        self.listener.wait_idle()

    def owns(self, record):
        return record["output"].endswith((f":{self.listener.port}", str(self.csv)))


@pytest.mark.lasts(25)
@pytest.mark.parametrize("seed", SEEDS)
def test_each_tick_is_stored_or_in_a_drop_record(sensors, cgroup, tmp_path, seed):
    chance = random.Random(seed)
    make_containers(cgroup, 25)
    lanes = [Lane(tmp_path / name, chance, sums=name == "c") for name in "abc"]
    witness, witness_of_sums = tmp_path / "witness", tmp_path / "witness-of-sums"
    for last in (False, False, False, True):
        outputs = [{"type": "csv", "directory": witness, "rotate": {"size": "20k"}},
                   {"type": "csv", "directory": witness_of_sums, "rotate": {"size": "20k"}, "every": EVERY},
                   *(lane.output(last) for lane in lanes)]
        sensor = sensors.start(outputs=outputs, frequency=20,
                               container={"core": {"events": SOFTWARE_EVENTS[:chance.randint(3, 4)]}})
        for _ in range(0 if last else chance.randint(2, 6)):
            if chance.random() < 0.25:
                limit_files(sensor.pid, *chance.choice([[FULL_BYTES], []]))
            else:
                chance.choice(lanes).disturb()
            parts = len(list(witness.glob("part-0*"))) + chance.randint(1, 8)
            sensor.wait_for(lambda: len(list(witness.glob("part-0*"))) >= parts, "more ticks")
        sensor.stop()
        for lane in lanes:
            lane.drain()

    made = read_parts(witness)
    assert len({report.timestamp for report in made}) == sum(stop["ticks"] for stop in records_of(witness, "stop"))
    sums = read_parts(witness_of_sums)
    assert_sums(made, sums)
    for lane in lanes:
        lane.listener.stop()
        in_files = read_parts(unpacked(lane.csv, lane.csv.with_name("plain")))
        assert len({(report.timestamp, report.target) for report in in_files}) == len(in_files)
        assert_accounted_for(sums if lane.sums else made, in_files + lane.listener.reports(),
                             list(filter(lane.owns, drops(witness))))
