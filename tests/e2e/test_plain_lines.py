"""The quick way through a line of CSV must give what the tolerant way gives."""

import csv
import io
import random

import pytest

NAMES = ["/a", "/a b", " /padded", "/é", "/tab\there", "/q\"uote", "/" + "x" * 200, "/a;b", "/a,b", "/\x7f", "all"]


@pytest.mark.sanitize
@pytest.mark.parametrize("delimiter, line_end", [(",", "\n"), (";", "\r\n"), ("\t", "\r")])
def test_plain_and_quoted_lines_give_the_same_exact_sums(cli, tmp_path, delimiter, line_end):
    chance = random.Random(delimiter)
    rows = [[1_800_000_000_000 + 1000 * tick, node, name.strip(), cpu // 2, cpu,
             *(chance.randrange(min(10**chance.randint(1, 20), 2**64)) for _ in "xy")]
            for tick in range(30) for node in ("n", "n2") for name in chance.sample(NAMES, 7)
            for cpu in range(chance.randint(1, 4))]
    outputs = []
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
        with open(tmp_path / "core.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=delimiter, lineterminator=line_end, quoting=quoting).writerows(
                [["timestamp", "sensor", "target", "socket", "cpu", "y", "x"], *rows])
        outputs.append(cli("summary", "--csv", "--by", "node,target", "core.csv").stdout)
    assert outputs[0] == outputs[1]
    sums = list(csv.DictReader(io.StringIO(outputs[0])))
    assert [sum(int(each[event]) for each in sums) for event in "yx"] == [sum(row[i] for row in rows) for i in (5, 6)]
