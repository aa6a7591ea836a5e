"""The README's quickstart, as someone who has just cloned would type it."""

import json
import os
import re
import signal
from contextlib import suppress

import pytest

from tests.docs.manual import ROOT, blocks, calls
from tests.support.client import Client
from tests.support.gateway import MUSTER
from tests.support.programs import require_program, run_program, succeeded

FIRST_TERMINAL, *SECOND_TERMINAL = blocks("sh", [ROOT / "README.md"]).values()
TASKS = "{ tasks(orderBy: OLDEST) { nodes { title state waitingOn { reason } } } }"


async def test_the_first_terminal_serves_with_the_defaults():
    [targets] = calls("make", FIRST_TERMINAL)
    make, env = require_program("make"), {"MAKEFLAGS": "", "ARGS": ""}

    recipe = succeeded(await run_program(make, "--dry-run", *targets, cwd=ROOT, env=env))

    assert list(calls("muster", recipe)) == [["serve"]]


@pytest.mark.smoke
async def test_the_second_terminal_finishes_one_task_and_leaves_one_waiting(start_gateway, tmp_path):
    gateway = await start_gateway(None)  # The defaults, but for a free port.
    [token] = re.findall(r"^mst_\S+", gateway.output(), re.MULTILINE)
    (tmp_path / ".venv").symlink_to(MUSTER.parents[1])
    typed = "".join(SECOND_TERMINAL).replace("=TOKEN", f"={token}")
    script = f"echo $$ > group\n{typed}kill $!\nwait $!"
    env = {"MUSTER_URL": gateway.url, "PATH": os.defpath}

    try:
        finished = await run_program("sh", "-ec", script, env=env, cwd=tmp_path, start_new_session=True)
    finally:
        with suppress(ProcessLookupError):  # After a failure, the worker is still there.
            os.killpg(int((tmp_path / "group").read_text()), signal.SIGKILL)

    *result, _task_id, link = succeeded(finished).splitlines()
    assert [message["body"] for message in json.loads("".join(result))] == ["hello"]
    assert link == f"http://127.0.0.1:8080/#token={token}"
    done, waiting = (await Client(gateway, token).query(TASKS))["tasks"]["nodes"]
    assert done["state"] == "COMPLETED"
    assert (waiting["title"], waiting["waitingOn"]) == ("Train a model", {"reason": "NO_MATCHING_WORKER"})


def test_it_has_no_comments_which_an_interactive_zsh_would_take_for_arguments():
    assert not re.search(r"(^|\s)#", FIRST_TERMINAL + "".join(SECOND_TERMINAL))
