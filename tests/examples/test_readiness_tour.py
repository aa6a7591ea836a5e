import re
import sys
from pathlib import Path

import pytest

from tests.support.programs import dead_proxy, run_program

TOUR = Path(__file__).parents[2] / "examples" / "readiness_tour.py"
REASONS = {"DISABLED", "PAUSED", "UNPINNED_DEFINITION", "NOT_READY", "AT_CAPACITY"}
SUBJECT_KINDS = [
    "RECIPIENT",
    "AGENT_DEFINITION",
    "WORK_ASSIGNMENT_CANDIDATE",
    "HUMAN_PRINCIPAL",
    "EXTERNAL_SYSTEM",
]


async def run_tour(url, token):
    env = {"MUSTER_URL": url, "MUSTER_TOKEN": token} | dead_proxy()
    return await run_program(sys.executable, TOUR, env=env)


async def test_each_run_of_the_tour_sees_every_refusal_reason_come_and_go(gateway, tenant):
    client = await tenant.client(scopes=["WRITE", "DIRECTORY"])

    for run in (1, 2):
        tour = await run_tour(gateway.url, client.token)

        assert (tour.returncode, tour.stderr) == (0, "")
        assert re.findall(r"^registered .* over (\w+)$", tour.stdout, re.MULTILINE) == SUBJECT_KINDS
        signs = {}
        for worker, sign, reason in re.findall(r"^monitor +(\S+): ([+-]) (\w+)", tour.stdout, re.MULTILINE):
            signs.setdefault((worker, reason), []).append(sign)
        assert {reason for _, reason in signs} == REASONS
        assert all(seen == ["+", "-"] for seen in signs.values()), tour.stdout
        stats = await client.query("{ workerStats { total canBid } }")
        assert stats == {"workerStats": {"total": 5 * run, "canBid": 5 * run}}


@pytest.mark.smoke
async def test_the_tour_names_a_scope_that_its_token_lacks(gateway, tenant):
    client = await tenant.client(scopes=["WRITE"])

    tour = await run_tour(gateway.url, client.token)

    assert tour.returncode == 1
    assert tour.stderr.startswith("The tour stopped")
    assert "DIRECTORY" in tour.stderr
