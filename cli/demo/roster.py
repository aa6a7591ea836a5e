"""The demo's workers."""

from dataclasses import dataclass

from muster.cli.demo.scenes import mutate
from muster.client import Client, Json
from muster.model.records import sha256


@dataclass(frozen=True)
class Role:
    title: str
    headcount: int
    kind: str
    subject_kind: str
    max_concurrent: int | None
    capabilities: tuple[str, ...]
    absence_reason: str
    """The reason that its workers give when they are not ready."""
    heartbeat_seconds: int | None = None

    @property
    def slug(self) -> str:
        return self.title.lower().replace(" ", "-")

    @property
    def ids(self) -> list[str]:
        return [f"{self.slug}-{number}" for number in range(1, self.headcount + 1)]


_AGENT = ("AI_AGENT", "AGENT_DEFINITION")
_REGIONS = ("us", "eu")
_CANDIDATE = "WORK_ASSIGNMENT_CANDIDATE"
_SERVICE = ("SERVICE_ACCOUNT", "EXTERNAL_SYSTEM")
_SYSTEM = ("EXTERNAL_WORK_SYSTEM", "EXTERNAL_SYSTEM")

CODERS = Role("Coding agent", 3, *_AGENT, 1, ("code", "python"), "Rate limited")
TESTERS = Role("Test agent", 2, *_AGENT, 2, ("test", "python"), "Sandbox restarting")
TRIAL_AGENTS = Role("Trial agent", 3, "AI_AGENT", _CANDIDATE, 1, ("summarise",), "Warming up")
APPROVERS = Role("Release approver", 4, "HUMAN", "HUMAN_PRINCIPAL", 1, ("approve",), "In a meeting")
BUILDERS = Role("Build runner", 9, *_SERVICE, 1, ("build", "linux"), "Disk full")
EDGE_PROBES = Role("Edge probe", 2, *_SERVICE, None, ("monitor",), "Offline", heartbeat_seconds=20)
TRIAGERS = Role("Triage agent", 3, *_AGENT, 1, ("triage", "summarise"), "Model overloaded")
REFUNDERS = Role("Refund agent", 1, *_AGENT, 2, ("refund",), "Rate limited")
SUMMARISERS = Role("Call summariser", 2, *_AGENT, 2, ("transcribe",), "Model overloaded")
MIGRATORS = Role("Migration agent", 1, *_AGENT, 1, ("migrate",), "Rate limited")
ENGINEERS = Role("On-call engineer", 2, "HUMAN", "HUMAN_PRINCIPAL", 1, ("incident",), "Asleep")
DUTY_MANAGERS = Role("Duty manager", 1, "HUMAN", "HUMAN_PRINCIPAL", 2, ("sign-off",), "Away")
"""The viewer plays this one."""
SELF_REPORTING = (CODERS, TESTERS, TRIAGERS, REFUNDERS, SUMMARISERS, MIGRATORS, ENGINEERS)
"""These serve runs, and so send heartbeats."""
ROLES = (
    *SELF_REPORTING,
    DUTY_MANAGERS,
    TRIAL_AGENTS,
    APPROVERS,
    BUILDERS,
    EDGE_PROBES,
    Role("Review agent", 6, *_AGENT, 2, ("review", "python", "typescript"), "Rate limited"),
    Role("Support engineer", 8, "HUMAN", "RECIPIENT", 2, ("support",), "Off shift"),
    Role("Security reviewers", 2, "GROUP", "RECIPIENT", 3, ("review", "security"), "Outside hours"),
    Role("Billing queue", 3, "QUEUE", "RECIPIENT", 20, ("support", "billing"), "Backlog frozen"),
    Role("Contract translator", 4, "HUMAN", _CANDIDATE, 1, ("translate",), "On leave"),
    Role("Deploy bot", 4, *_SERVICE, 1, ("deploy", "linux"), "Change freeze"),
    Role("Ticket desk", 3, *_SYSTEM, 10, ("support",), "Maintenance window"),
    Role("Labelling vendor", 2, *_SYSTEM, 5, ("label",), "Quota reached"),
)


async def register_all(client: Client) -> None:
    """Registers every worker, ready for work."""
    for role in ROLES:
        for number, worker_id in enumerate(role.ids, 1):
            await mutate(
                client,
                "registerWorker",
                id=worker_id,
                kind=role.kind,
                subject={"kind": role.subject_kind, "ref": worker_id},
                displayName=f"{role.title} {number}",
                capabilities=[{"ref": ref, "hash": sha256(ref.encode())} for ref in role.capabilities],
                labels=[{"key": "region", "value": _REGIONS[number % len(_REGIONS)]}],
                **await _prepare_subject(client, role, worker_id),
            )
            if role not in SELF_REPORTING:
                await set_ready(client, role, worker_id, ready=True)


async def set_ready(client: Client, role: Role, worker_id: str, *, ready: bool) -> None:
    reason = None if ready else role.absence_reason
    if role.subject_kind == "RECIPIENT":
        await mutate(client, "putRecipient", ref=worker_id, available=ready, reason=reason)
    else:
        await client.workers.report(worker_id, ready=ready, reason=reason)


async def _prepare_subject(client: Client, role: Role, worker_id: str) -> Json:
    """Makes what the worker stands for, and returns the fields of its registration that depend on that."""
    if role.subject_kind == "RECIPIENT":
        await mutate(client, "putRecipient", ref=worker_id, maxConcurrent=role.max_concurrent)
        return {}
    fields: Json = {"maxConcurrent": role.max_concurrent, "readinessTtlSeconds": role.heartbeat_seconds}
    if role.subject_kind == "AGENT_DEFINITION":
        fields |= await _publish(client, role, worker_id)
    return fields


async def _publish(client: Client, role: Role, definition_id: str) -> Json:
    payload = await mutate(
        client,
        "publishDefinition",
        "definition { definitionId version hash }",
        definitionId=definition_id,
        version="1.0.0",
        content=f"{role.title}. Skills: {', '.join(role.capabilities)}.",
    )
    return {"definition": payload["definition"], "settlementAccountRef": "engineering"}
