"""The page on usage, done as it is written."""

import csv
import os
import sys

import pytest

from tests.docs.manual import ROOT, blocks
from tests.support.gateway import MUSTER
from tests.support.programs import run_program, succeeded

pytestmark = pytest.mark.heavy

PAGE = [ROOT / "docs/how-to/report-costs.md"]


async def test_each_customers_cost_is_printed(client, tmp_path):
    [program], [script] = (blocks(language, PAGE).values() for language in ("python", "sh"))
    path = f"{MUSTER.parent}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}

    printed = succeeded(await run_program(sys.executable, "-c", program, env=env))
    tables = succeeded(await run_program("sh", "-ec", script, env=env, cwd=tmp_path))

    assert printed.splitlines() == ["acme 2 36000", "globex 1 18000"]
    assert "0.036000" in tables
    rows = csv.DictReader((tmp_path / "usage.csv").read_text().splitlines())
    assert sum(int(row["cost_micros"]) for row in rows if row["worker"] == "support-bot") == 54_000
