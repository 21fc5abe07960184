"""Measures the sensor beside the floor and its peers, on the same cgroups, and prints Markdown tables."""

import argparse
import contextlib
import os
import platform
import re
import resource
import shutil
import sys
import tempfile
from pathlib import Path

from .contenders import CPUS, EVENTS, Destinations
from .scenarios import SCENARIOS, Bench, Table, most_targets

OUTPUTS = ["csv", "socket", "mongodb"]


def parse_arguments() -> argparse.Namespace:
    listing = "".join(f"\n  {name:12} {scenario.__doc__}" for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__, epilog=f"scenarios:{listing}",
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument("--targets", type=int, default=min(1000, most_targets()), help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=5, help="of each measurement; default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="of which a median is taken; default: %(default)s")
    parser.add_argument("--output", action="append", choices=OUTPUTS, help="only into this output; may be repeated")
    parser.add_argument("--hwpc", type=Path, metavar="BINARY", help="an hwpc-sensor to compare with")
    parser.add_argument("--recording", action="append", type=Path, default=[], metavar="DIRECTORY",
                        help="one with counters and energy, for `attribution`; may be repeated")
    arguments = parser.parse_args()
    for name in set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"no scenario {name}; there are {', '.join(SCENARIOS)}")
    if not 1 <= arguments.targets <= most_targets():
        parser.error(f"the descriptor limit leaves room for 1 to {most_targets()} targets")
    if arguments.hwpc and not os.access(arguments.hwpc, os.X_OK):
        parser.error(f"cannot run {arguments.hwpc}")
    return arguments


def print_table(table: Table) -> None:
    for index, row in enumerate(table):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
        if index == 0:
            print("|---|" + "--:|" * (len(row) - 1))


def main() -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    arguments = parse_arguments()
    outputs = arguments.output or [kind for kind in OUTPUTS if kind != "mongodb" or shutil.which("micromamba")]

    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    print(f"{model[1] if model else platform.machine()}, {CPUS} CPUs, Linux {platform.release()}, load average "
          f"{os.getloadavg()[0]:.1f}. {arguments.targets} targets at 10 Hz, counting {', '.join(EVENTS)}.")
    with tempfile.TemporaryDirectory(prefix="sensor-bench-") as name, \
            contextlib.closing(Destinations(Path(name))) as destinations:
        bench = Bench(destinations, arguments.targets, arguments.seconds, max(1, arguments.rounds), outputs,
                      arguments.hwpc and arguments.hwpc.resolve(), arguments.recording)
        for scenario in dict.fromkeys(arguments.scenarios or SCENARIOS):
            print(f"\n### {SCENARIOS[scenario].__doc__}\n")
            try:
                print_table(SCENARIOS[scenario](bench))
            except AssertionError as error:
                bench.shortfalls.append(f"{scenario} did not finish: {error}")
    for shortfall in bench.shortfalls:
        print(f"bench: {shortfall}", file=sys.stderr)
    return 1 if bench.shortfalls else 0


if __name__ == "__main__":
    sys.exit(main())
