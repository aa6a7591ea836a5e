"""Works out what a file would change, and then carries that out."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from muster.cli.calls import BULK_TIMEOUT, in_batches
from muster.cli.queries import find_workers
from muster.cli.workers.files.entries import Entry
from muster.cli.workers.files.rows import BadFile, Problem, RowEnd
from muster.cli.workers.statuses import ARCHIVE
from muster.client import Client, Json
from muster.model.errors import MusterError
from muster.model.subjects import SubjectKind

CREATED, UPDATED, UNCHANGED, ARCHIVED = "CREATED", "UPDATED", "UNCHANGED", "ARCHIVED"

_APPLY = """mutation ($inputs: [ApplyWorkerInput!]!, $dryRun: Boolean!) {
    applyWorkers(inputs: $inputs, dryRun: $dryRun) {
        outcome fields { field before after } error { message }
        worker {
            id displayName readinessTtlSeconds archiveAfterSeconds settlementAccountRef
            concurrency { maxConcurrent } definition { version } capabilities { ref } labels { key value }
        }
    }
}"""


@dataclass(frozen=True)
class Action:
    """The creation, update or archiving of one worker, or that it stays unchanged."""

    id: str | None
    """None until the gateway has chosen one."""
    subject: Json
    outcome: str
    fields: list[Json] = field(default_factory=list)
    entry: Entry | None = None


@dataclass(frozen=True)
class Plan:
    actions: list[Action]
    unnamed_fields: Counter[str]
    """For each field that the file does not name, how many of its workers have a value."""
    prunable: Json
    """The WorkerFilter that found the workers to archive."""


async def make_plan(client: Client, entries: Sequence[Entry], prune: list[Json]) -> Plan:
    """Writes nothing. Raises `BadFile` with every entry that the gateway would refuse."""
    actions, problems, unnamed_fields = [], [], Counter[str]()
    labels_in_file = []
    async for entry, payload in _apply(client, entries, dry_run=True):
        if payload["error"]:
            problems.append(_problem(entry, payload))
            continue
        action = _action(entry, payload)
        is_id_generated = action.outcome == CREATED and action.id != entry.name
        actions.append(replace(action, id=None) if is_id_generated else action)
        unnamed_fields.update(_unnamed_fields(entry, payload["worker"]))
        labels_in_file.append({each["key"]: each["value"] for each in payload["worker"]["labels"]})
    if problems:
        raise BadFile(*problems)
    if not prune:
        return Plan(actions, unnamed_fields, {})
    _check_prune(prune, labels_in_file)
    # The filter names the owner, since with MODERATE the gateway would archive anyone's workers.
    principal = (await client.execute("{ viewer { principal } }"))["viewer"]["principal"]
    prunable = {"labels": prune, "owners": [principal]}
    in_file, last = {action.id for action in actions}, actions[-1]
    for worker in await find_workers(client, prunable, "{ id subject { kind ref } }"):
        if worker["id"] not in in_file:
            actions.append(Action(worker["id"], worker["subject"], ARCHIVED))
    if actions[-1].outcome == ARCHIVED:
        _check_not_truncated(entries[-1], last.fields, is_new=last.outcome == CREATED)
    return Plan(actions, unnamed_fields, prunable)


def _check_prune(prune: list[Json], labels_in_file: list[dict[str, str]]) -> None:
    """A label that no worker in the file has is another fleet's, which --prune would archive whole."""
    wanted = {match["key"]: match["values"] for match in prune}
    matching = [labels for labels in labels_in_file if all(labels.get(key) in wanted[key] for key in wanted)]
    for key, values in wanted.items():
        for value in values:
            if not any(labels[key] == value for labels in matching):
                others = " with the other labels of --prune" if len(wanted) > 1 else ""
                raise MusterError(
                    f"No worker in the file has the label {key}={value}{others}, so --prune would archive "
                    "all that do. Nothing was changed. For that, use `muster workers archive --label`."
                )


async def execute_plan(client: Client, plan: Plan) -> AsyncIterator[Action]:
    """Yields each action once it is done. The fleet may have changed, so the gateway may refuse some."""
    due, problems = [], []
    for action in plan.actions:
        if action.outcome == UNCHANGED:
            yield action
        elif action.entry:
            due.append(action.entry)
    async for entry, payload in _apply(client, due, dry_run=False):
        if payload["error"]:
            problems.append(_problem(entry, payload))
        else:
            yield _action(entry, payload)
    if problems:
        raise BadFile(*problems)
    to_archive = [action for action in plan.actions if action.outcome == ARCHIVED]
    async for archived in in_batches(to_archive, partial(_archive, client, plan.prunable)):
        for action in archived:
            yield action


async def _archive(client: Client, prunable: Json, actions: Sequence[Action]) -> list[Action]:
    # The label and the owner are asked for again, so that a worker that has just lost either is spared.
    filters = prunable | {"ids": [action.id for action in actions]}
    if (await ARCHIVE.apply_to_matches(client, filters))["changed"] == len(actions):
        return list(actions)
    archived = {worker["id"] for worker in await find_workers(client, filters | {"archived": True}, "{ id }")}
    return [action for action in actions if action.id in archived]


async def _apply(
    client: Client, entries: Sequence[Entry], *, dry_run: bool
) -> AsyncIterator[tuple[Entry, Json]]:
    async def send(some: Sequence[Entry]) -> list[Json]:
        variables = {"inputs": [entry.input for entry in some], "dryRun": dry_run}
        # A write waits through a restart of the gateway, so that the file is not left half applied.
        data = await client.execute(
            _APPLY, variables, timeout=BULK_TIMEOUT, patience=0 if dry_run else client.transport.patience
        )
        payloads: list[Json] = data["applyWorkers"]
        return payloads

    def too_large(error: MusterError) -> list[Json]:
        return [{"error": {"message": str(error)}}]

    unanswered = iter(entries)
    async for payloads in in_batches(entries, send, too_large):
        for payload in payloads:
            yield next(unanswered), payload


def _action(entry: Entry, payload: Json) -> Action:
    return Action(
        payload["worker"]["id"], entry.input["subject"], payload["outcome"], payload["fields"], entry
    )


def _problem(entry: Entry, payload: Json) -> Problem:
    return Problem(entry.line, f"{entry.name[:60]}: {payload['error']['message']}")


def _unnamed_fields(entry: Entry, worker: Json) -> list[str]:
    values = {name: value for name, value in worker.items() if name != "concurrency"}
    if (
        entry.input["subject"]["kind"] != SubjectKind.RECIPIENT
    ):  # A recipient sets its worker's maxConcurrent.
        values |= worker["concurrency"]
    return [name for name, value in values.items() if name not in entry.input and value not in (None, [])]


def _check_not_truncated(last: Entry, changes: list[Json], *, is_new: bool) -> None:
    """Keeps --prune from archiving the workers that a file has lost by being cut off.

    `changes` are the fields of the file's last worker that would change.
    """
    if last.end is RowEnd.CLOSED:
        return
    is_within_a_line = last.end is RowEnd.WITHIN_A_LINE
    if (is_new and is_within_a_line) or any(
        _could_be_truncated(each["after"], each["before"], is_within_a_line)
        for each in changes
        if each["field"] in last.input
    ):
        remedy = "a line break" if is_within_a_line else "a line `...`"
        message = (
            f"The file may be cut off within `{last.name[:60]}`, and --prune would archive the workers "
            f"that followed. If it is whole, end it with {remedy}."
        )
        raise BadFile(Problem(last.line, message))


def _could_be_truncated(after: object, before: object, is_within_a_line: bool) -> bool:
    """Whether cutting the file short could have turned `before` into `after`."""
    if isinstance(after, list) and isinstance(before, list):
        lost = [each for each in before if each not in after]
        return len(after) < len(before) or (is_within_a_line and bool(lost))
    if after is None:
        return before is not None
    # A duration that has lost its unit is no prefix in seconds, but it is smaller.
    if isinstance(after, int) and isinstance(before, int):
        return is_within_a_line and after < before
    return is_within_a_line and (isinstance(after, dict) or str(before).startswith(str(after)))
