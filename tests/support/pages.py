"""A report page read back: its text, its tables, and the figures that its charts draw."""

import re
from html.parser import HTMLParser
from pathlib import Path
from typing import Optional
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"
PREFIXES = {"u": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9}


def quantity(text: str) -> float:
    """The value of "1.23 kJ" and its like."""
    match = re.fullmatch(r"(?:≈ )?([\d.]+) ([umkMG]?)(?:J|W|Wh|g|s|%)", text)
    assert match, text
    return float(match[1]) * PREFIXES[match[2]]


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.text = ""
        self.tags: set[str] = set()
        self._tables: list[list[list[str]]] = []
        self._cell: Optional[list[str]] = None
        self.feed(re.sub(r"<style>.*?</style>", "", path.read_text(), flags=re.S))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.tags.add(tag)
        if tag == "table":
            self._tables.append([])
        elif tag == "tr":
            self._tables[-1].append([])
        elif tag in ("th", "td"):
            self._cell = self._tables[-1][-1]
            self._cell.append("")

    def handle_endtag(self, tag: str) -> None:
        self._cell = None
        self.text += " "

    def handle_data(self, data: str) -> None:
        self.text += data
        if self._cell:
            self._cell[-1] += data

    def rows(self, first_title: str) -> list[dict[str, str]]:
        """Of the first table whose first column has this title."""
        titles, *rows = next(table for table in self._tables if table[0][0] == first_title)
        return [dict(zip(titles, row, strict=True)) for row in rows]

    def table(self, first_title: str) -> dict[str, dict[str, str]]:
        return {row[first_title]: row for row in self.rows(first_title)}


class TimeChart:
    """Reads a saved chart as a person would: each layer by its colour in the legend, against the axes' figures."""

    def __init__(self, path: Path) -> None:
        root = ElementTree.parse(path).getroot()
        self.texts = [text.text or "" for text in root.iter(f"{SVG}text")]
        elements = list(root)
        pairs = list(zip(elements, elements[1:]))
        marks = [(re.findall(r"[\d.]+", line.attrib["d"]), float(text.text or ""), text.get("text-anchor"))
                 for line, text in pairs if line.get("stroke") and re.fullmatch(r"[\d.]+", text.text or "")]
        self._x = [(float(place[0]), value) for place, value, anchor in marks if anchor == "middle"]
        self._y = [(float(place[1]), value) for place, value, anchor in marks if anchor == "end"]
        labels = {key.get("fill"): text.text or "" for text, key in pairs
                  if text.tag == f"{SVG}text" and key.get("width") == "11.0"}
        stack = next(group for group in root.iter(f"{SVG}g") if group.get("transform") == "scale(0.1)")
        self._edges = {labels[path.get("fill")]: self._horizontal_edges(path.attrib["d"]) for path in stack}
        self._hatched = [path.attrib["d"] for path in root if path.get("fill", "").startswith("url(")]

    @staticmethod
    def _read(axis: list[tuple[float, float]], place: float) -> float:
        (start, low), (end, high) = axis[0], axis[-1]
        return low + (place - start) / (end - start) * (high - low)

    def _horizontal_edges(self, path: str) -> list[tuple[float, float, float]]:
        edges, x, y = [], 0.0, 0.0
        for command, first, second in re.findall(r"([Mhv])(-?\d+)(?: (\d+))?", path):
            if command == "M":
                x, y = int(first) / 10, int(second) / 10
            elif command == "v":
                y += int(first) / 10
            else:
                edges.append((self._read(self._x, x), self._read(self._x, x + int(first) / 10), self._read(self._y, y)))
                x += int(first) / 10
        return edges

    def areas(self) -> dict[str, float]:
        """In the units of the two axes."""
        return {label: sum((end - start) * level for start, end, level in edges)
                for label, edges in self._edges.items()}

    def at(self, time: float) -> dict[str, float]:
        """The height of each layer that has one."""
        heights = {label: sum(level * ((start <= time) - (end <= time)) for start, end, level in edges)
                   for label, edges in self._edges.items()}
        return {label: height for label, height in heights.items() if height}

    def hatched(self) -> list[float]:
        """The start and the end of each gap, then of each fault."""
        return [self._read(self._x, float(x) + part * float(width)) for path in self._hatched
                for x, width in re.findall(r"M([\d.]+) [\d.]+h([\d.]+)V", path) for part in (0, 1)]
