"""Random trees, moves, reloads and removals under load, with page faults as the exact truth.

NESTING_SEEDS=FIRST-LAST runs other seeds.
"""

import contextlib
import copy
import os
import random
import signal
import time
from collections import Counter

import pytest

from support import Cgroup, parse_jsonl, totals
from support.faults import Faulter
from support.following import catch_up, frozen
from support.nesting_model import Model, lineage

FIRST_SEED, LAST_SEED = map(int, os.environ.get("NESTING_SEEDS", "0-3").split("-"))
CPUS = sorted(os.sched_getaffinity(0))
PERIOD_MS = 10
STEPS = 20


class Run:
    """A sensor, the tree that it watches, and the least and the most that each target may have been charged."""

    def __init__(self, seed, sensors, cgroup, faulters, outside):
        self.chance = random.Random(seed)
        self.cgroup, self.outside = cgroup, outside
        self.exact = sensors.backend == "bpf"
        # Which targets a budget refuses is not modelled, so with one only the upper bounds hold.
        self.budget = {"targets": self.chance.randint(3, 5)} if seed % 4 == 3 else None
        self.model = Model({"a": "job", "b": "unit", "c": "unit"}, rest_of_machine=seed % 2 == 0 or seed % 8 == 3)
        self.places = dict.fromkeys(faulters)
        self.reloads = self.markers = self.offset = self.taken = self.unclaimed = 0
        self.least, self.most, self.counted = Counter(), Counter(), Counter()
        self.story = []

        for _ in range(8):
            self.make()
        for faulter in faulters:
            self.move(faulter, self.chance.choice(sorted(self.model.tree)))
        for number in range(0 if self.budget else 60):
            cgroup.make(f"idle/x{number}")
        self.sensor = sensors.start(
            frequency=PERIOD_MS, workers=1 + seed % 3, limits=self.budget, builtin_rules=["leaf", "parent"],
            container={"core": {"events": ["page-faults"]}}, **{"cgroup-discovery-interval": 3_600_000}, **self.keys())
        self.catch_up()

    def keys(self):
        # The marker is known only to the newest rules, so waiting for it waits for them.
        rules = [{"pattern": f"^/marker-{self.reloads}-", "kind": "container"}] + [
            {"pattern": f"/{letter}[0-9]+$", "action" if kind == "ignore" else "kind": kind}
            for letter, kind in self.model.kinds.items() if kind]
        return {"rules": rules, "rest_of_machine": self.model.rest_of_machine,
                "select": {"deny": [{"kind": self.model.denied or "vm"}]}}

    def catch_up(self):
        self.markers += 1
        catch_up(self.sensor, self.cgroup, f"marker-{self.reloads}-{self.markers}")

    def note(self, what):
        self.story.append(what)
        self.model.settle(self.places.values())

    def make(self):
        parents = ["", *sorted(each for each in self.model.tree if each.count("/") < 4) * 2]
        path = f"{self.chance.choice(parents)}/{self.chance.choice('aabbcd')}{len(self.story)}"
        self.model.tree.add(self.cgroup.make(path).target)
        self.note(f"make {path}")
        return path

    def move(self, faulter, path):
        faulter.join(self.outside if path is None else self.cgroup.child(path))
        self.places[faulter] = path
        self.note(f"move {list(self.places).index(faulter)} to {path}")

    def remove(self):
        path = self.chance.choice(sorted(each for each in self.model.tree if not self.model.inside(each)))
        for faulter in [each for each, place in self.places.items() if place == path]:
            self.move(faulter, None)
        self.cgroup.child(path).path.rmdir()
        self.model.tree.remove(path)
        self.note(f"remove {path}")

    def reload(self):
        pick, model = self.chance.choice, self.model
        model.kinds[pick("abc")] = pick(["job", "job", "unit", "unit", "unit", None, "ignore"])
        model.denied = pick([None, None, None, "unit", "job", "cgroup"])
        model.rest_of_machine ^= self.chance.random() < 0.15
        self.reloads += 1
        self.sensor.write_config({**self.sensor.config, **self.keys()})
        self.sensor.signal(signal.SIGHUP)
        self.note(f"reload {model.kinds}, deny {model.denied}, rest {model.rest_of_machine}")

    def owner(self, model, path):
        return None if path is None else model.owner(path)

    def allow(self, count, owners):
        """Each of these faults belongs to one of the owners; None is nobody."""
        self.taken += count
        self.unclaimed += count if None in owners else 0
        for owner in owners - {None}:
            self.most[owner] += count
            self.least[owner] += count if len(owners) == 1 else 0
        if self.budget and "/" not in owners:
            self.most["/"] += count

    def change_under_load(self):
        before, places = copy.deepcopy(self.model), dict(self.places)
        busy = self.chance.sample(list(places), 3)
        for faulter in busy:
            faulter.start()
        # The change, and the arrivals that pause a tick's reads, come about when a tick does.
        time.sleep(-time.time() % (PERIOD_MS / 1000))
        choice = self.chance.random()
        if choice < 0.35:
            self.reload()
        elif choice < 0.5 and len(self.model.tree) > 4:
            self.remove()
        elif choice < 0.7:
            self.make()
        else:
            self.move(self.chance.choice(list(places)), self.chance.choice(["", *sorted(self.model.tree)]))
        for _ in range(0 if self.budget else 10):
            self.cgroup.make("idle/x0/passing").path.rmdir()
        self.catch_up()
        for faulter in busy:
            old, new = places[faulter], self.places[faulter]
            owners = {self.owner(before, old), self.owner(self.model, new)}
            if new != old:
                owners |= {self.owner(self.model, old)}
            if new != old and not self.exact and new in self.model.outers - before.outers:
                # With perf, a parent's first process is part of whatever encloses it until its counters open.
                owners |= {"/", None, *lineage(new)}
            self.allow(faulter.stop(), owners)
            if new != old and not self.exact:
                # A move can interrupt the kernel between two events of one fault, which one then misses or both count.
                self.taken += 2
                for target in {"/", *lineage(old or ""), *lineage(new or "")}:
                    self.most[target] += 2
                    self.least[target] -= 2

    def start_while_held_up(self):
        faulter = self.chance.choice(list(self.places))
        with frozen(self.sensor):
            anew = self.chance.random() < 0.7
            self.move(faulter, self.make() if anew else self.chance.choice(sorted(self.model.tree)))
            self.allow(faulter.take(200), {self.owner(self.model, self.places[faulter])})
        self.catch_up()

    def work_in_quiet(self):
        for faulter, place in self.places.items():
            self.allow(faulter.take(self.chance.randint(100, 1000)), {self.owner(self.model, place)})

    def read(self):
        with open(self.sensor.jsonl_path, "rb") as file:
            file.seek(self.offset)
            data = file.read()
        self.offset += data.rfind(b"\n") + 1
        self.counted.update(totals(parse_jsonl(data), "page-faults"))

    def check(self, step, may_fall_short):
        """Runs a step, and holds each target to the bounds of that step alone. Returns how short they fell."""
        least, most, counted = self.least.copy(), self.most.copy(), self.counted.copy()
        step()
        self.sensor.wait_ticks(2)
        self.read()
        shortfall = 0
        # With bpf, the rest of the machine gets the work of a new cgroup that is no target up to 2 s late.
        for target in {*self.counted, *self.most} - ({"/"} if self.exact else set()):
            low, got, high = (now[target] - then[target] for now, then in
                              ((self.least, least), (self.counted, counted), (self.most, most)))
            why = f"{target} got {got}, not {low} to {high}, after:\n" + "\n".join(self.story)
            assert got <= high, why
            assert got >= low or self.budget or target in may_fall_short(), why
            shortfall += max(0, low - got)
        return shortfall


@pytest.mark.backends
@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_every_fault_is_counted_once_and_never_for_an_outer_target(sensors, cgroup, seed):
    with contextlib.ExitStack() as stack:
        outside = stack.enter_context(Cgroup.scratch())
        run = Run(seed, sensors, cgroup, [stack.enter_context(Faulter(CPUS[n % len(CPUS)])) for n in range(5)], outside)
        outers = {"/"}

        def may_fall_short():
            return set() if run.exact else outers | run.model.outers

        shortfall = 0
        for _ in range(STEPS):
            outers |= run.model.outers
            held_up = run.exact and run.chance.random() < 0.2
            shortfall += run.check(run.start_while_held_up if held_up else run.change_under_load, may_fall_short)
            shortfall += run.check(run.work_in_quiet, may_fall_short)

        run.work_in_quiet()
        run.sensor.stop()
        run.read()
    print(*run.story, sep="\n")
    print(f"outer targets fell short by {shortfall} of {run.taken} faults")
    assert sum(run.counted.values()) <= run.taken
    assert {target: got for target, got in run.counted.items() if got > run.most[target]} == {}
    if not run.budget:
        assert shortfall <= run.taken / 20
        assert sum(run.counted.values()) >= run.taken - run.unclaimed - (0 if run.exact else run.taken / 20)
