"""Works out what a file would change, and then carries that out."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from muster.cli.workers.batches import BULK_TIMEOUT, in_batches
from muster.cli.workers.files.entries import Entry
from muster.cli.workers.files.rows import BadFile, Problem
from muster.cli.workers.finding import find_all
from muster.cli.workers.statuses import ARCHIVE
from muster.cli.workers.truncation import check_is_whole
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
class Step:
    """What happens to one worker."""

    id: str | None
    """None until the gateway has chosen one."""
    subject: Json
    outcome: str
    fields: list[Json] = field(default_factory=list)
    entry: Entry | None = None


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    left_alone: Counter[str]
    """For each field that the file does not name, how many of its workers have a value."""
    prunable: Json
    """The WorkerFilter that found the workers to archive."""


async def make_plan(client: Client, entries: Sequence[Entry], prune: list[Json]) -> Plan:
    """Writes nothing. Raises `BadFile` with every entry that the gateway would refuse."""
    steps, problems, left_alone = [], [], Counter[str]()
    labels_in_file = []
    async for entry, payload in _apply(client, entries, dry_run=True):
        if payload["error"]:
            problems.append(_problem(entry, payload))
            continue
        step = _step(entry, payload)
        is_id_made_up = step.outcome == CREATED and step.id != entry.name
        steps.append(replace(step, id=None) if is_id_made_up else step)
        left_alone.update(_left_alone(entry, payload["worker"]))
        labels_in_file.append({each["key"]: each["value"] for each in payload["worker"]["labels"]})
    if problems:
        raise BadFile(*problems)
    if not prune:
        return Plan(steps, left_alone, {})
    _check_prune(prune, labels_in_file)
    # Named outright, since with MODERATE the gateway would archive anyone's.
    principal = (await client.execute("{ viewer { principal } }"))["viewer"]["principal"]
    prunable = {"labels": prune, "owners": [principal]}
    in_file, last = {step.id for step in steps}, steps[-1]
    for worker in await find_all(client, prunable, "{ id subject { kind ref } }"):
        if worker["id"] not in in_file:
            steps.append(Step(worker["id"], worker["subject"], ARCHIVED))
    if steps[-1].outcome == ARCHIVED:
        check_is_whole(entries[-1], last.fields, is_new=last.outcome == CREATED)
    return Plan(steps, left_alone, prunable)


def _check_prune(prune: list[Json], labels_in_file: list[dict[str, str]]) -> None:
    """A label that none of the file's workers would bear is another fleet's, which would go as a whole."""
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


async def carry_out(client: Client, plan: Plan) -> AsyncIterator[Step]:
    """Yields each step as it was taken. The fleet may have moved on, so the gateway may still refuse some."""
    due, problems = [], []
    for step in plan.steps:
        if step.outcome == UNCHANGED:
            yield step
        elif step.entry:
            due.append(step.entry)
    async for entry, payload in _apply(client, due, dry_run=False):
        if payload["error"]:
            problems.append(_problem(entry, payload))
        else:
            yield _step(entry, payload)
    if problems:
        raise BadFile(*problems)
    doomed = [step for step in plan.steps if step.outcome == ARCHIVED]
    async for archived in in_batches(doomed, partial(_archive, client, plan.prunable)):
        for step in archived:
            yield step


async def _archive(client: Client, prunable: Json, steps: Sequence[Step]) -> list[Step]:
    # The label and the owner are asked for again, so that a worker that has just lost either is spared.
    only = prunable | {"ids": [step.id for step in steps]}
    if (await ARCHIVE.to_matches(client, only))["changed"] == len(steps):
        return list(steps)
    archived = {worker["id"] for worker in await find_all(client, only | {"archived": True}, "{ id }")}
    return [step for step in steps if step.id in archived]


async def _apply(
    client: Client, entries: Sequence[Entry], *, dry_run: bool
) -> AsyncIterator[tuple[Entry, Json]]:
    async def send(some: Sequence[Entry]) -> list[Json]:
        variables = {"inputs": [entry.input for entry in some], "dryRun": dry_run}
        # Once it has begun to write, it waits for a gateway that restarts.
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


def _step(entry: Entry, payload: Json) -> Step:
    return Step(payload["worker"]["id"], entry.input["subject"], payload["outcome"], payload["fields"], entry)


def _problem(entry: Entry, payload: Json) -> Problem:
    return Problem(entry.line, f"{entry.name[:60]}: {payload['error']['message']}")


def _left_alone(entry: Entry, worker: Json) -> list[str]:
    values = {name: value for name, value in worker.items() if name != "concurrency"}
    if entry.input["subject"]["kind"] != SubjectKind.RECIPIENT:  # A recipient sets its worker's ceiling.
        values |= worker["concurrency"]
    return [name for name, value in values.items() if name not in entry.input and value not in (None, [])]
