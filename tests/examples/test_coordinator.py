import re
import sys
from pathlib import Path

import pytest

from tests.support.programs import dead_proxy, run_program, succeeded

COORDINATOR = Path(__file__).parents[2] / "examples" / "coordinator.py"


@pytest.mark.parametrize(("options", "attempts"), [([], ["1", "1"]), (["--freeze"], ["1", "2"])])
async def test_the_coordinator_gets_one_completion_for_each_text(gateway, tenant, options, attempts):
    client = await tenant.client(scopes=["WRITE", "DISPATCH"])
    env = {"MUSTER_URL": gateway.url, "MUSTER_TOKEN": client.token} | dead_proxy()

    output = succeeded(await run_program(sys.executable, COORDINATOR, *options, env=env, timeout=120))

    completions = re.findall(r"^COMPLETED .* on attempt (\d): \{'words': (\d)\}$", output, re.MULTILINE)
    assert [attempt for attempt, _ in completions] == attempts
    assert sorted(words for _, words in completions) == ["4", "5"]
    assert ("its settle was refused" in output) == bool(options)
    listed = await client.query("{ delegations { nodes { depth state messages { kind } } } }")
    root, *children = sorted(listed["delegations"]["nodes"], key=lambda delegation: delegation["depth"])
    assert [message["kind"] for message in root["messages"]] == ["INPUT", *["CHILD_COMPLETION"] * 2]
    assert [child["state"] for child in children] == ["COMPLETED"] * 2
