"""The commands that try Muster under faults and measure it say what is wrong with their options."""

import sys
from pathlib import Path

import pytest

from tests.support.programs import run_program

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).parents[2]


async def complaint(module, *arguments):
    ended = await run_program(sys.executable, "-m", module, *arguments, cwd=ROOT, timeout=120)
    assert ended.returncode != 0
    return ended.stderr


@pytest.mark.parametrize(("flag", "value"), [("--faults", "0"), ("--operations", "-5"), ("--timeout", "0")])
async def test_chaos_refuses_a_number_below_one(flag, value):
    small = ["--backend", "sqlite", "--faults", "1", "--operations", "1"]

    assert f"{flag}: must be 1 or more" in await complaint("tests.chaos", *small, flag, value)


async def test_chaos_that_runs_out_of_time_names_the_option():
    said = await complaint("tests.chaos", "--backend", "sqlite", "--timeout", "1")

    assert "The run on sqlite did not end in 1 s. A longer one needs --timeout." in said


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [("--seconds", "nan", "must be numbers above 0"), ("--keep", "README.md", "README.md is a file")],
)
async def test_the_benchmark_refuses_what_it_cannot_use(flag, value, cause):
    small = ["--quick", "--only", "get", "--servers", "muster-sqlite"]

    assert cause in await complaint("bench", *small, flag, value)
