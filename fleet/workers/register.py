"""Registers and applies workers. Each is found by its subject, and made if there is none.

The two differ only in what they do to a worker that exists. Both take a commit for some 200 workers.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from muster.fleet.fleet import Fleet
from muster.fleet.workers import registry
from muster.model import permissions
from muster.model.callers import Caller, Scope
from muster.model.changes import FieldChange, WorkerAction
from muster.model.cursors import Cursor
from muster.model.errors import ErrorCode, Refusal, refusal
from muster.model.idempotency import registration_fingerprint
from muster.model.profiles import completed, profile_of, with_profile
from muster.model.records import record, replace
from muster.model.subjects import Observation, Subject, SubjectKind
from muster.model.worker_requests import ApplyOutcome, Registration
from muster.model.worker_statuses import brought_back
from muster.model.workers import Worker
from muster.store.queries import workers
from muster.store.queries.workers import WORKERS
from muster.store.transaction import Transaction
from muster.subjects import catalogue, kinds
from muster.subjects.directory import Observations

_ROWS_PER_COMMIT = 600
_ROWS_PER_WORKER = 3  # The worker and its two changes.
_INDEXED = ("capabilities", "labels")

Revise = Callable[[Worker, Registration], Worker]
"""Applies a request to the worker that already stands for its subject."""


@record
class Registered:
    before: Worker | None
    worker: Worker
    cursor: Cursor

    @property
    def outcome(self) -> ApplyOutcome:
        if self.before is None:
            return ApplyOutcome.CREATED
        return ApplyOutcome.UNCHANGED if self.before == self.worker else ApplyOutcome.UPDATED

    @property
    def fields(self) -> tuple[FieldChange, ...]:
        return registry.differences(self.before, self.worker)


@record
class _Candidate:
    """A request that has passed the checks which need no database."""

    request: Registration
    worker_id: str


class _Known:
    """The workers that a commit has found or made so far."""

    def __init__(self, found: Iterable[Worker]) -> None:
        self.by_subject: dict[Subject, Worker] = {}
        self.ids: set[str] = set()
        self.add(found)

    def add(self, found: Iterable[Worker]) -> None:
        for worker in found:
            self.by_subject[worker.subject] = worker
            self.ids.add(worker.id)


class Registrar:
    """One caller's list of requests."""

    def __init__(self, fleet: Fleet, caller: Caller, revise: Revise, *, dry_run: bool = False) -> None:
        self._fleet = fleet
        self._caller = caller
        self._revise = revise
        self._dry_run = dry_run
        self._outcomes: list[Registered | Refusal] = []

    async def register(self, requests: Sequence[Registration]) -> list[Registered | Refusal]:
        """Each succeeds or is refused by itself, in order."""
        for part in _short_commits(requests):
            self._outcomes += await self._commit([self._check(request) for request in part])
        return self._outcomes

    def _check(self, request: Registration) -> _Candidate | Refusal:
        try:
            request.check(self._fleet.limits)
            if not request.keeps_pin:
                kinds.check_pin(request.subject, request.kind, request.definition)
            return _Candidate(request, kinds.worker_id(request))
        except Refusal as refused:
            return refused

    async def _commit(self, checked: list[_Candidate | Refusal]) -> list[Registered | Refusal]:
        candidates = [each for each in checked if isinstance(each, _Candidate)]
        subjects = [candidate.request.subject for candidate in candidates]
        refs = [subject.ref for subject in subjects if subject.kind is SubjectKind.RECIPIENT]
        observed_early = await self._fleet.directory.observe_for_write(self._caller.tenant, refs)

        async def command(tx: Transaction) -> list[Registered | Refusal]:
            seen = await self._fleet.directory.observed_in(tx, refs, observed_early)
            known = _Known((await workers.by_subjects(tx, subjects)).values())
            if self._dry_run:  # A dry run's earlier parts were not stored.
                known.add(each.worker for each in self._outcomes if isinstance(each, Registered))
            outcomes: list[Registered | Refusal] = []
            for each in checked:
                try:
                    outcomes.append(
                        each if isinstance(each, Refusal) else await self._register(tx, each, known, seen)
                    )
                except Refusal as refused:
                    outcomes.append(refused)
            return outcomes

        needs = [(WORKERS, candidate.worker_id) for candidate in candidates]
        return (await self._fleet.store.write(self._caller, command, needs)).value

    async def _register(
        self, tx: Transaction, candidate: _Candidate, known: _Known, seen: Observations
    ) -> Registered:
        subject = candidate.request.subject
        observation = seen.get(subject.ref) if subject.kind is SubjectKind.RECIPIENT else None
        if before := known.by_subject.get(subject):
            worker = await self._revised(tx, before, candidate.request)
        else:
            worker = await self._created(tx, candidate, known, observation)
        known.add([worker])

        def present(stored: Worker) -> Worker:
            return stored.observing(observation) if observation else stored.as_of(tx.now)

        return Registered(before and present(before), present(worker), tx.cursor)

    async def _revised(self, tx: Transaction, before: Worker, request: Registration) -> Worker:
        if not permissions.may_edit(self._caller, before):
            raise refusal(ErrorCode.CONFLICT, "Another principal has registered a worker for this subject.")
        if request.id not in (None, before.id) or request.kind is not before.kind:
            message = f"The worker {before.id!r}, of kind {before.kind}, stands for this subject for life."
            raise refusal(ErrorCode.CONFLICT, message)
        worker = brought_back(self._revise(before, request), tx.now)
        is_repinned = worker.definition != before.definition
        if is_repinned and worker.definition:
            await catalogue.check_published(tx, worker.definition)
        if self._dry_run:
            return registry.as_amended(before, worker, tx.now)
        action = WorkerAction.REPINNED if is_repinned else WorkerAction.UPDATED
        action = WorkerAction.STATUS_SET if before.archived_at else action
        return await registry.amend(tx, action, before, worker)

    async def _created(
        self, tx: Transaction, candidate: _Candidate, known: _Known, observation: Observation | None
    ) -> Worker:
        request = candidate.request
        kinds.check_pin(request.subject, request.kind, request.definition)
        namesake = await tx.get(WORKERS, candidate.worker_id)
        if namesake or candidate.worker_id in known.ids:
            raise refusal(
                ErrorCode.CONFLICT, f"The id {candidate.worker_id!r} is taken by another subject's worker."
            )
        if request.definition:
            await catalogue.check_published(tx, request.definition)
        worker = _new_worker(tx, self._caller, candidate)
        if observation:
            _check_exists(request.subject.ref, observation)
            worker = registry.observed(worker, observation)
        if self._dry_run:
            return worker
        registry.log_edit(tx, WorkerAction.REGISTERED, None, worker)
        return await registry.save(tx, worker)


def _short_commits(requests: Sequence[Registration]) -> Iterator[list[Registration]]:
    part: list[Registration] = []
    rows = 0
    for request in requests:
        part.append(request)
        rows += _ROWS_PER_WORKER + sum(len(request.profile.get(name) or ()) for name in _INDEXED)
        if rows >= _ROWS_PER_COMMIT:
            yield part
            part, rows = [], 0
    if part:
        yield part


def _check_exists(ref: str, observation: Observation) -> None:
    if not observation.answered:
        raise refusal(ErrorCode.UNAVAILABLE, "The recipient directory is not answering. Try again later.")
    if observation.recipient is None:
        raise refusal(ErrorCode.NOT_FOUND, f"The directory has no recipient {ref!r}.")


def _new_worker(tx: Transaction, caller: Caller, candidate: _Candidate) -> Worker:
    request = candidate.request
    worker = Worker(
        id=candidate.worker_id,
        kind=request.kind,
        subject_kind=request.subject.kind,
        subject_ref=request.subject.ref,
        owning_principal=permissions.owner_of_new_worker(caller, request.kind, request.subject),
        registration=registration_fingerprint(request),
        created_at=tx.now,
        updated_at=tx.now,
        definition=request.definition,
    )
    return with_profile(worker, request.profile)


async def register_workers(
    fleet: Fleet, caller: Caller, requests: Sequence[Registration]
) -> list[Registered | Refusal]:
    return await Registrar(fleet, caller, _registered_again).register(requests)


async def apply_workers(
    fleet: Fleet, caller: Caller, requests: Sequence[Registration], *, dry_run: bool
) -> list[Registered | Refusal]:
    if dry_run:  # A reader learns what its principal would do with the right to write.
        caller = replace(caller, scopes=(*caller.scopes, Scope.WRITE))
    return await Registrar(fleet, caller, _applied, dry_run=dry_run).register(requests)


def _applied(worker: Worker, request: Registration) -> Worker:
    pinned = worker if request.keeps_pin else replace(worker, definition=request.definition)
    return with_profile(pinned, request.profile)


def _registered_again(worker: Worker, request: Registration) -> Worker:
    """A request is a harmless repeat if it matches the worker as first registered, or as it is now."""
    asked = registration_fingerprint(request)
    present = Registration(worker.id, worker.kind, worker.subject, worker.definition, profile_of(worker))
    if asked in (worker.registration, registration_fingerprint(present)):
        return worker
    if worker.archived_at is None:
        raise refusal(
            ErrorCode.CONFLICT,
            f"The worker {worker.id!r} stands for this subject, with other values. Use `updateWorker`.",
        )
    renewed = replace(worker, definition=request.definition, registration=asked)
    return with_profile(renewed, completed(request.profile))
