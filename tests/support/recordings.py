"""Recordings of divided energy, written by hand, and their summaries."""

import json
from decimal import Decimal
from pathlib import Path
from typing import Any, Callable, Iterable, Optional

T0 = 1_800_000_000_000


class Recording:
    """One node's CSV files. A tick lasts a second, and ends that many seconds after T0."""

    def __init__(self, directory: Path, sensor: str = "n") -> None:
        directory.mkdir(parents=True)
        self.directory, self.sensor = directory, sensor

    def row(self, group: str, second: float, target: str, socket: int = 0, **values: int) -> None:
        with open(self.directory / f"{group}.csv", "a") as file:
            if not file.tell():
                print("timestamp,sensor,target,socket,cpu", *values, sep=",", file=file)
            print(T0 + round(second * 1000), self.sensor, target, socket, socket, *values.values(), sep=",", file=file)

    def record(self, kind: str, second: float, **fields: Any) -> "Recording":
        with open(self.directory / "runs.jsonl", "a") as file:
            print(json.dumps({"type": kind, "timestamp": T0 + round(second * 1000), "sensor": self.sensor, **fields}),
                  file=file)
        return self

    def ticks(self, seconds: Iterable[float], idle: float = 10, predicted: Optional[float] = None) -> "Recording":
        """The package draws 40 W, of which /a gets 6 and /b 2."""
        for second in seconds:
            self.row("energy", second, "/a", pkg_uj=6 * 10 ** 6)
            self.row("energy", second, "/b", pkg_uj=2 * 10 ** 6)
            self.row("energy_total", second, "all", pkg_uj=40 * 10 ** 6, pkg_idle_uj=round(idle * 1e6),
                     pkg_unattributed_uj=round((32 - idle) * 1e6))
            if predicted is not None:
                self.row("energy_model", second, "all", pkg_predicted_uj=round(predicted * 1e6))
        return self


def summary_rows(cli: Callable[..., Any], *arguments: Any) -> list[dict[str, Any]]:
    return list(json.loads(cli("summary", "--json", *arguments).stdout, parse_float=Decimal))


def pick(rows: list[dict[str, Any]], *columns: str, **keys: Any) -> list[tuple[Any, ...]]:
    """These columns of the rows that have these keys."""
    return [tuple(row[column] for column in columns) for row in rows if keys.items() <= row.items()]
