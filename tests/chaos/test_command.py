"""The commands that try Muster under faults and measure it say what is wrong with their options."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def complaint(module, *arguments):
    command = [sys.executable, "-m", module, *arguments]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120, check=False)
    assert ended.returncode != 0
    return ended.stderr


@pytest.mark.parametrize(("flag", "value"), [("--faults", "0"), ("--operations", "-5"), ("--timeout", "0")])
def test_chaos_refuses_a_number_below_one(flag, value):
    small = ["--backend", "sqlite", "--faults", "1", "--operations", "1"]

    assert f"{flag}: must be 1 or more" in complaint("tests.chaos", *small, flag, value)


@pytest.mark.heavy
def test_chaos_that_runs_out_of_time_names_the_option():
    said = complaint("tests.chaos", "--backend", "sqlite", "--timeout", "5")

    assert "The run on sqlite did not end in 5 s. A longer one needs --timeout." in said


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [("--seconds", "nan", "must be numbers above 0"), ("--keep", "README.md", "README.md is a file")],
)
def test_the_benchmark_refuses_what_it_cannot_use(flag, value, cause):
    assert cause in complaint("bench", "--quick", "--only", "get", "--servers", "muster-sqlite", flag, value)
