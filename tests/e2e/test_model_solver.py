"""The solver of the power model against SciPy's, on seeded problems."""

import importlib.util
import subprocess

import pytest
from support import require, sensor_binary

PROBLEMS = 300


@pytest.mark.parametrize("columns", ["independent", "nearly equal", "dependent"])
def test_the_solver_agrees_with_scipy(columns):
    program = sensor_binary().parent / "bench/solver"
    require(program.exists(), f"{program} is not built")
    require(importlib.util.find_spec("scipy"), "SciPy is not installed")
    import numpy
    from scipy.optimize import nnls

    generator = numpy.random.default_rng(15)
    problems = []
    for _ in range(PROBLEMS):
        count = generator.integers(1 if columns == "independent" else 3, 7)
        a = generator.random((generator.integers(8, 200), count))
        if columns == "nearly equal":
            a = a[:, :1] + 0.01 * a
        if columns == "dependent":
            a[:, 0] = a[:, 1] + a[:, 2] if generator.random() < 0.7 else 0
        y = a @ generator.normal(0.5, 1, count) + generator.normal(0, 0.05, len(a))
        # A constant stands beside billions of cycles.
        problems.append((a, y, 10.0 ** generator.integers(0, 12, count)))

    lines = [" ".join(map(str, [len(scales), *((a * scales).T @ (a * scales)).flat, *((a * scales).T @ y)]))
             for a, y, scales in problems]
    answers = subprocess.run([program], input="\n".join(lines), capture_output=True, text=True, check=True, timeout=60)
    assert len(answers.stdout.splitlines()) == PROBLEMS
    at_bound = 0
    for (a, y, scales), answer in zip(problems, answers.stdout.splitlines()):
        x = numpy.array(answer.split(), float) * scales
        expected, residual = nnls(a, y)
        assert x.min() >= 0
        assert numpy.linalg.norm(a @ x - y) == pytest.approx(residual, rel=1e-8)
        if columns != "dependent":
            assert x == pytest.approx(expected, abs=1e-6)
        at_bound += 0 < numpy.count_nonzero(expected) < len(expected)
    assert at_bound > PROBLEMS / 4
