"""Loads in bulk the rows that commands will get one by one, so that a commit needs few statements."""

from collections.abc import Collection, Iterable

from muster.fleet.work import buckets, queues
from muster.fleet.work.lanes import Lanes
from muster.model.work import events
from muster.model.work.draft import PAGE_MESSAGES
from muster.model.work.lines import LaneTerms
from muster.model.work.records import Message, Work
from muster.model.work.states import Finish
from muster.model.work.throttles import ThrottleUse
from muster.store.queries import work as queries
from muster.store.queries.claims import CLAIMS
from muster.store.queries.pools import LEASES
from muster.store.queries.work import MESSAGES, RUNS, WORK
from muster.store.queries.workers import WORKERS
from muster.store.transaction import Transaction, read_by_keys
from muster.store.writer import first_reads


@first_reads(lambda work_ids: [read_by_keys(WORK, work_ids), queues.READ_SIZE])
async def work(tx: Transaction, work_ids: Iterable[str]) -> None:
    """Loads work with its queue and its lane, which any step may make it join or leave."""
    family = await _with_parents(tx, work_ids)
    await queues.load(tx, family)
    await lanes(tx, [each.lane_terms for each in family if each.needs_lane])


async def lanes(tx: Transaction, wanted: Collection[LaneTerms]) -> None:
    if wanted:
        await _buckets(tx, {use for terms in wanted for use in terms.throttles})
        await Lanes.of(tx).load(wanted)


async def _buckets(tx: Transaction, uses: Collection[ThrottleUse]) -> None:
    await buckets.load(tx, uses)
    await buckets.load_held(tx, [use.id for use in uses])


@first_reads(queries.reads_around_runs)
async def runs(tx: Transaction, run_ids: Iterable[str]) -> None:
    found = (await tx.get_many(RUNS, run_ids)).values()
    claims = (await tx.get_many(CLAIMS, [run.claim_id for run in found])).values()
    await tx.get_many(LEASES, [claim.lease_id for claim in claims if claim.lease_id])
    await tx.get_many(WORKERS, [claim.worker_id for claim in claims])
    family = await _with_parents(tx, [run.work_id for run in found])
    firsts = {each.message_id for each in family}
    # One page, or each renewal of a run would read all that it has ever taken.
    taken = (each for run in found for each in run.message_ids[:PAGE_MESSAGES])
    await tx.get_many(MESSAGES, [each for each in taken if each not in firsts])


@first_reads(queries.reads_around_runs)
async def runs_and_buckets(tx: Transaction, run_ids: list[str]) -> None:
    """Loads runs that will end, and so make room under their throttles."""
    await runs(tx, run_ids)
    found = await tx.get_many(WORK, [run.work_id for run in (await tx.get_many(RUNS, run_ids)).values()])
    if uses := {use for each in found.values() for use in each.throttles}:
        await _buckets(tx, uses)


@first_reads(queries.reads_around_runs)
async def runs_and_queues(tx: Transaction, run_ids: list[str]) -> None:
    """Loads runs whose work may be queued again."""
    await runs(tx, run_ids)
    await work(tx, [run.work_id for run in (await tx.get_many(RUNS, run_ids)).values()])


def _ids_by_delegation(_tx: Transaction) -> dict[str, str | None]:
    return {}


async def delegations(tx: Transaction, delegation_ids: list[str]) -> dict[str, Work]:
    """The work of each of these delegation ids that exists."""
    known = tx.working_copy(_ids_by_delegation)
    if unknown := [each for each in delegation_ids if each not in known]:
        found = await queries.by_delegation(tx, unknown)
        known |= {each: one.id if one else None for each, one in found.items()}
    return {each: await tx.require(WORK, work_id) for each in delegation_ids if (work_id := known[each])}


async def message(tx: Transaction, of: Work, message_id: str) -> Message | None:
    return of.first_message if message_id == of.message_id else await tx.get(MESSAGES, message_id)


async def messages_for(tx: Transaction, of: Work, event: events.Event) -> dict[str, Message]:
    """The stored messages that `step` needs for this event."""
    ids = [*of.queue, of.update_message_id]
    match event:
        case events.Settle() | events.Lose() | events.Withdraw() if of.run_id and of.has_open_run:
            ids += (await tx.require(RUNS, of.run_id)).message_ids
        case events.TurnPage(message_ids):
            ids += message_ids
        case events.ChildChanged():
            ids.append(event.replaces)
        case events.Retry() | events.ParentRetried() if of.sequence > 1:
            ids += await _since_its_last_run(tx, of)
    if isinstance(event, events.Withdraw):
        ids.append(event.message_id)
    if isinstance(event, events.Settle) and event.settlement.finish is Finish.IF_NO_INPUTS and of.stop_reason:
        # The stop took any unread inputs out of the queue.
        ids += [each.id for each in (await queries.inputs_of(tx, [of.id], 1, of.inputs))[of.id]]
    with_rows = [each for each in ids if each and each != of.message_id]
    return await tx.get_many(MESSAGES, with_rows) if with_rows else {}


async def _since_its_last_run(tx: Transaction, of: Work) -> list[str]:
    first_id = (await tx.require(RUNS, of.run_id)).message_ids[0] if of.run_id else of.message_id
    first = await message(tx, of, first_id)
    assert first is not None
    return [
        each.id for each in (await queries.messages_of(tx, [of.id], first.sequence - 1, of.sequence))[of.id]
    ]


async def _with_parents(tx: Transaction, work_ids: Iterable[str]) -> list[Work]:
    family = list((await tx.get_many(WORK, work_ids)).values())
    family += (await tx.get_many(WORK, {each.parent_id for each in family if each.parent_id})).values()
    await tx.get_many(RUNS, [each.run_id for each in family if each.run_id])
    await tx.get_many(WORKERS, {each.worker_id for each in family if each.worker_id})
    in_hand = ((each, (*each.queue, each.update_message_id)) for each in family)
    await tx.get_many(
        MESSAGES, [each for owner, ids in in_hand for each in ids if each and each != owner.message_id]
    )
    return family
