"""`usage` equals the sum over runs, as the API shows each, for any caller, grouping and period."""

import random
from collections import Counter, defaultdict
from datetime import datetime, timedelta

import pytest

from muster.fleet import expiry
from muster.fleet.fleet import Policy
from tests.execution.sites import open_site
from tests.support.workers import labelled
from tests.usage.firm import Firm

pytestmark = pytest.mark.heavy

AMOUNTS = ("tokens", "toolCalls", "costMicros")
GROUPS = {
    "DAY": "day",
    "WORKER": "workerId",
    "DEFINITION": "definition",
    "SETTLEMENT_ACCOUNT": "settlementAccountRef",
    "POOL": "pool",
}
LABEL_KEYS = ("customer", 'a "key" with $.signs', "unused")
MICROSECOND = timedelta(microseconds=1)
RUN = """query ($id: ID!) { node(id: $id) { ... on Run {
    id attempt startedAt endedAt endReason usage { tokens toolCalls costMicros }
    delegation { id } task { id labels { key value } }
    claim {
        holder worker { id } definition { definitionId version } settlementAccountRef lease { pool { name } }
    }
} } }"""


class History(Firm):
    """Ann and Bob submit work. Oscar's agent and Olga's desk do it, and start its children."""

    def __init__(self, site, seed):
        super().__init__(site)
        self.random = random.Random(seed)
        self.operators = {"agent": self.member("oscar"), "desk": self.member("olga")}
        self.claims, self.open_runs = {}, {}
        self.sponsors = {}
        """By the id of work: who submitted it, and each of its ancestors."""

    async def make(self, steps):
        await self.open_pool("gpu")
        await self.hire("agent", self.operators["agent"], kind="AI_AGENT", definition=await self.publish("0"))
        await self.hire("desk", self.operators["desk"], settlementAccountRef="first")
        moves = [self.start] * 3 + [self.take] * 5 + [self.report_progress, self.end, self.end, self.edit]
        for _ in range(steps):
            await self.random.choice(moves)()
            self.wait(microseconds=self.random.choice([0, 0, 1, 999, 1_234_567, 5 * 3_600_000_000 + 7]))
        self.site.fleet.policy = Policy(expiry_grace=timedelta())
        await expiry.sweep(self.site.fleet, await self.leader())
        return [(await self.site.query(self.owner, RUN, id=each))["node"] for each in self.claims]

    def amounts(self):
        return {name: str(self.random.choice([0, 7, 2**31, 2**53 + 1, 2**63 - 1])) for name in AMOUNTS}

    def labels(self):
        values = ["acme", "", "null", "17", 'Zoë\'s \\ "firm"']
        return labelled(
            **{key: self.random.choice(values) for key in LABEL_KEYS[:2] if self.random.random() < 0.6}
        )

    async def start(self):
        caller, sponsors = self.member(self.random.choice(["ann", "bob"])), set()
        fields = {"pool": self.random.choice([None, "gpu"])}
        if self.open_runs and self.random.random() < 0.6:
            fields["parentRunId"] = list(self.open_runs)[-1]
            caller, parent_id = self.open_runs[fields["parentRunId"]]
            sponsors = self.sponsors[parent_id]
        if self.random.random() < 0.2:
            fields |= {"key": next(self.keys), "workerId": "desk", "body": "job", "lifecycle": "ASSIGNMENT"}
            started = await self.site.mutate(caller, "startDelegation", "delegation { id }", **fields)
            work_id = started["delegation"]["id"]
        else:
            retry = {"maxAttempts": 3, "backoffMs": 0}
            work_id = await self.submit(caller, labels=self.labels(), retry=retry, **fields)
        self.sponsors[work_id] = sponsors | {caller.principal}

    async def take(self):
        await self.keep_up()
        worker_id, caller = self.random.choice(list(self.operators.items()))
        fields = {"key": next(self.keys), "workerId": worker_id, "ttlSeconds": 3_600}
        begun = await self.site.mutate(
            caller, "beginRun", "run { id claim { id } task { id } delegation { id } }", **fields
        )
        if run := begun["run"]:
            self.claims[run["id"]] = run["claim"]["id"]
            self.open_runs[run["id"]] = caller, (run["task"] or run["delegation"])["id"]

    async def report_progress(self):
        for run_id, (caller, _) in self.open_runs.items():
            await self.site.mutate(
                caller, "continueRun", key=next(self.keys), id=run_id, usage=self.amounts()
            )

    async def end(self):
        if self.open_runs:
            run_id = self.random.choice(list(self.open_runs))
            caller, _ = self.open_runs.pop(run_id)
            outcome = self.random.choice(["COMPLETED", "COMPLETED", "FAILED", "ABORTED", None])
            if outcome:
                await self.settle({"id": run_id}, caller, outcome, **self.amounts())
            else:
                await self.site.mutate(caller, "releaseClaim", id=self.claims[run_id])

    async def edit(self):
        version = next(self.keys)
        await self.change(
            "rePinWorkerDefinition", "agent", self.operators["agent"], definition=await self.publish(version)
        )
        await self.change("updateWorker", "desk", self.operators["desk"], settlementAccountRef=version)
        # A claim that is no run's must count for nothing.
        claimed = await self.site.mutate(
            self.owner, "claimWorker", "claim { id }", key=version, workerId="desk"
        )
        await self.site.mutate(self.owner, "releaseClaim", id=claimed["claim"]["id"])

    def is_own(self, principal, run):
        work_id = (run["task"] or run["delegation"])["id"]
        return principal in ("owner", run["claim"]["holder"], *self.sponsors[work_id])


def as_row(run, groups, label_keys):
    claim, labels = run["claim"], run["task"]["labels"] if run["task"] else []
    fields = {
        "day": run["endedAt"][:10] + "T00:00:00+00:00",
        "workerId": claim["worker"]["id"],
        "definition": claim["definition"],
        "settlementAccountRef": claim["settlementAccountRef"],
        "pool": claim["lease"] and claim["lease"]["pool"]["name"],
    }
    row = {field: fields[field] if group in groups else None for group, field in GROUPS.items()}
    return row | {"labels": [label for key in label_keys for label in labels if label["key"] == key]}


def summed(runs, groups, label_keys):
    rows, sums = {}, defaultdict(Counter)
    for run in runs:
        row = as_row(run, groups, label_keys)
        rows[repr(row)] = row
        ran = (ended_at(run) - datetime.fromisoformat(run["startedAt"])) // MICROSECOND
        amounts = {name: int(run["usage"][name]) for name in AMOUNTS}
        sums[repr(row)].update(runs=1, ran=ran, held=ran if run["claim"]["lease"] else 0, **amounts)
    return [
        rows[name]
        | {"runs": total["runs"], "runSeconds": total["ran"] / 1e6, "machineSeconds": total["held"] / 1e6}
        | {"usage": {amount: str(total[amount]) for amount in AMOUNTS}}
        for name, total in sums.items()
    ]


def ended_at(run):
    return datetime.fromisoformat(run["endedAt"])


@pytest.mark.parametrize("seed", [1, 2])
async def test_usage_equals_the_sum_over_runs(database, seed):
    async with open_site(database) as site:
        history = History(site, seed)
        runs = [run for run in await history.make(steps=130) if run["endedAt"]]
        choose = history.random
        # Periods begin and end on, and just beside, the instants at which runs ended.
        edges = [ended_at(run) + shift * MICROSECOND for run in runs for shift in (-1, 0, 1)]

        for _ in range(60):
            start, end = (
                sorted(choose.sample(edges, 2)) if choose.random() < 0.7 else (min(edges), max(edges))
            )
            by = choose.sample([*GROUPS, *LABEL_KEYS], choose.randint(0, 3))
            groups, keys = (
                [each for each in by if each in GROUPS],
                [each for each in by if each in LABEL_KEYS],
            )
            principal = choose.choice(["owner", "owner", "ann", "bob", "oscar", "olga", "stranger"])
            caller = history.owner if principal == "owner" else history.member(principal)
            period = {"from": start.isoformat(), "to": end.isoformat()}

            rows = await history.rows(caller, groupBy=groups, labelKeys=keys, **period)

            counted = [run for run in runs if start <= ended_at(run) < end and history.is_own(principal, run)]
            found = [row for row in rows if by or row["runs"]]
            assert sorted(found, key=repr) == sorted(summed(counted, groups, keys), key=repr), (principal, by)

    spent = [run for run in runs if run["usage"]["tokens"] != "0"]
    assert {run["endReason"] for run in spent} >= {"DONE", "RUN_FAILED", "RUN_LOST"}
    assert any(run["attempt"] > 1 for run in spent)
    assert sum(bool(run["claim"]["lease"]) for run in spent) >= 5
    assert any(run["task"] is None for run in spent)
    assert any(len(history.sponsors[(run["task"] or run["delegation"])["id"]]) == 3 for run in spent)
