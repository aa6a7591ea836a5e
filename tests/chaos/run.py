"""One run: a deployment, its clients and its faults, and the history that they leave."""

import asyncio
import math
from contextlib import AsyncExitStack
from random import Random

from tests.chaos.autopsy import examine
from tests.chaos.caller import OWNER, PRINCIPALS, Caller
from tests.chaos.deployment import TENANT, deployed
from tests.chaos.faults import DAY, Faults
from tests.chaos.greed import GreedyTenant
from tests.chaos.habits import Habits
from tests.chaos.history import FULL_POOL, POLLERS, History
from tests.chaos.outcome import read_the_rest
from tests.chaos.weather import Weather
from tests.chaos.workload import Workload, keep_subscribing
from tests.support.pools import succeeded_with


async def run(backend, seed, operations, fault_count, stop_at=math.inf, after_storm=lambda *_: None):
    """Return the history, and the faults by kind. The seed fixes the plan of faults, but not their timing."""
    async with AsyncExitStack() as stack:
        deployment = await stack.enter_async_context(deployed(backend))
        gateways = deployment.gateways
        clients = {name: await gateways[0].tenant(TENANT).client(name) for name in PRINCIPALS}
        reader = clients[OWNER]
        history = History(start=await fill_the_pool(reader))

        random = Random(seed)
        faults = Faults(deployment, await GreedyTenant.move_in(history, deployment, random), random)
        plan = faults.plan(fault_count)
        tokens = {name: client.token for name, client in clients.items()}

        def new_caller():
            caller = Caller(history, deployment.ports, tokens, random)
            stack.callback(caller.disconnect)
            return caller

        workload = Workload(Habits(random))
        await workload.prepare(new_caller())
        await workload.schedules.bring_a_time(new_caller(), new_caller(), deployment.clock, history, reader)
        await workload.take_the_rare_steps(new_caller(), new_caller())
        async with asyncio.TaskGroup() as group:
            pollers = [group.create_task(workload.keep_polling(new_caller(), worker)) for worker in POLLERS]
            subscribers = []
            for transport in ("subscribe", "sse"):
                openers = [getattr(reader.via(gateway), transport) for gateway in gateways]
                subscribers.append(group.create_task(keep_subscribing(history, transport, openers, random)))
            weather = Weather(history, reader, workload, new_caller, faults)
            if not await weather.play(plan, operations, stop_at, after_storm):
                history.autopsy = await examine(deployment, history)
            for poller in pollers:
                poller.cancel()
            await read_the_rest(history, reader, deployment)
            for subscriber in subscribers:
                subscriber.cancel()
        for gateway in gateways:
            assert gateway.process.returncode is None, f"a gateway exited by itself:\n{gateway.output()}"
        return history, faults.counts


async def fill_the_pool(client):
    """Return the cursor after that, so that the checkers do not wait for this lease to end."""
    fields = {"key": "for good", "pool": FULL_POOL, "ttlSeconds": 7 * DAY}
    return succeeded_with(await client.mutate("acquireLease", "cursor", **fields), "cursor")
