"""A command that answers a task with choices."""

from tests.cli.processes import running
from tests.support.tasks import submit, until_task
from tests.support.workers import register


async def test_a_command_reads_the_choices_and_fails_for_good_if_it_prints_another(client):
    await register(client, "builder")
    second_choice = await submit(client, choices=["not now", "1"])
    none_of_them = await submit(client, choices=["only"], retry={"maxAttempts": 3})
    script = 'echo "$MUSTER_CHOICES" | sed -n 2p'

    async with running(client, "work", "--worker", "builder", "--", "sh", "-c", script):
        assert (await until_task(client, second_choice, "COMPLETED"))["result"] == "1"
        failed = await until_task(client, none_of_them, "FAILED")

    assert failed["failures"] == 1
    assert 'choices ("only"), not ""' in failed["result"]["error"]
