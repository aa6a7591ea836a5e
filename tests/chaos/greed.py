"""Another tenant, which in spells repeats the benchmark's worst requests."""

import asyncio
from collections import Counter
from contextlib import nullcontext, suppress

from bench.neighbour import connect, outcome_of, stock_up
from bench.nuisances import BUSY_WORKER, IDLE_WORKER, NUISANCES
from tests.chaos.caller import RETRY_SECONDS
from tests.chaos.history import FAIR_SHARE, Spell
from tests.support.claims import ready_worker
from tests.support.waiting import eventually

# The others need a crowd, which only the benchmark gathers.
REQUESTS = [nuisance for nuisance in NUISANCES if nuisance.beside is nullcontext]
# Each spell of these leaves some 100 MB, which later searches read and each new standby copies.
[REGISTRATIONS] = [nuisance for nuisance in REQUESTS if "registrations" in nuisance.title]
MOST_SPELLS_OF_REGISTRATIONS = 3
NUISANCES_AT_ONCE = 4
MOST_CLIENTS = 48
HISTORY_LENGTH = 50
SHORTEST_SPELL_SECONDS = 3
# Other faults overlap a spell, and may keep everyone from being served for a good part of this.
LONGEST_SPELL_SECONDS = 90


class GreedyTenant:
    def __init__(self, history, ports, token, random):
        self._history = history
        self._ports = ports
        self._token = token
        self._random = random

    @classmethod
    async def move_in(cls, history, deployment, random):
        client = await deployment.gateways[0].tenant("greedy").client()
        for worker in (BUSY_WORKER, IDLE_WORKER):
            await ready_worker(client, worker)
        async with connect(client.gateway.port, client.token) as connection:
            await stock_up(connection, HISTORY_LENGTH)
        return cls(history, deployment.ports, client.token, random)

    async def have_a_spell(self):
        """Pester every gateway, and do not let up until the workload has been served in spite of it."""
        nuisances, outcomes = self._draw(), Counter()
        async with asyncio.TaskGroup() as group:
            clients = [
                group.create_task(self._pester(nuisance, outcomes))
                for nuisance in nuisances
                for _ in range(min(nuisance.clients, MOST_CLIENTS))
            ]
            await asyncio.sleep(SHORTEST_SPELL_SECONDS)
            served = await self._wait_for_a_fair_share()
            for client in clients:
                client.cancel()
        self._history.spells.append(Spell([each.title for each in nuisances], served, outcomes))

    def _draw(self):
        spells = sum(REGISTRATIONS.title in spell.nuisances for spell in self._history.spells)
        left = [each for each in REQUESTS if each != REGISTRATIONS or spells < MOST_SPELLS_OF_REGISTRATIONS]
        return self._random.sample(left, NUISANCES_AT_ONCE)

    async def _wait_for_a_fair_share(self):
        before = self._history.answered
        with suppress(AssertionError):  # The checker reports a share that never comes.
            await eventually(lambda: self._history.answered - before >= FAIR_SHARE, LONGEST_SPELL_SECONDS)
        return self._history.answered - before

    async def _pester(self, nuisance, outcomes):
        """Each connection is abandoned after a while, in the middle of a request or of its answer."""
        while True:
            port, patience = self._random.choice(self._ports), self._random.uniform(0.1, 5)
            with suppress(OSError, asyncio.IncompleteReadError):
                async with asyncio.timeout(patience), connect(port, self._token) as connection:
                    while True:
                        outcomes[outcome_of(await connection.post(nuisance.make()))] += 1
            await asyncio.sleep(RETRY_SECONDS)
