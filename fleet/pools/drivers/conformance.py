"""Checks that a driver keeps its promises. It needs no test framework: await `check_driver`."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from muster.fleet.pools.drivers.protocol import Driver, DriverContext, DriverFactory, MachineRef
from muster.model.ids import Prefix
from muster.model.ssh import parse_destination

__all__ = ["CHECKS", "Check", "ConformanceError", "check_driver"]


class ConformanceError(AssertionError):
    """Says which check failed, and how."""


class _Trial:
    """One check's pool, in a deployment that nobody else has."""

    def __init__(
        self, factory: DriverFactory, options: Mapping[str, Any], host: str | None, has_inventory: bool
    ) -> None:
        self.factory = factory
        self.context = DriverContext(secrets.token_hex(8), "conformance", options)
        self.has_inventory = has_inventory
        self.machines: list[MachineRef] = []
        self._host = host

    def driver(self) -> Driver:
        """A new one each time, as any call may come from another gateway."""
        return self.factory(self.context)

    def new_machine(self) -> MachineRef:
        self.machines.append(MachineRef(Prefix.MACHINE.new_id(), self._host))
        return self.machines[-1]

    async def provision(self, machine: MachineRef) -> MachineRef:
        host = await self.driver().provision(machine)
        if host is not None:
            parse_destination(host)
        return MachineRef(machine.id, host)

    async def expect_listed(self, *machines: MachineRef) -> None:
        expected = sorted(machine.id for machine in machines)
        # An inventory must show the machines that the pool has no row for, or orphans would stay for ever.
        listed = sorted(await self.driver().list([] if self.has_inventory else machines))
        _expect(listed == expected, f"`list` gave {listed}, not {expected}")


def _expect(holds: bool, complaint: str) -> None:
    if not holds:
        raise ConformanceError(complaint)


async def unknown_options_are_refused(trial: _Trial) -> None:
    context, option = trial.context, "no_such_option"
    try:
        trial.factory(DriverContext(context.deployment, context.pool, {**context.options, option: 1}))
    except ValueError as error:
        _expect(option in str(error), "the ValueError does not name the unknown option")
    else:
        raise ConformanceError("the factory accepted an unknown option")


async def provision_is_safe_to_repeat(trial: _Trial) -> None:
    machine = trial.new_machine()
    first, second = await trial.provision(machine), await trial.provision(machine)
    _expect(first == second, f"`provision` gave {first.host}, then {second.host}")
    await trial.driver().probe(first)
    await trial.expect_listed(first)


async def racing_provisions_make_one_machine(trial: _Trial) -> None:
    machine = trial.new_machine()
    async with asyncio.TaskGroup() as tasks:
        racers = [tasks.create_task(trial.provision(machine)) for _ in range(2)]
    first, second = (racer.result() for racer in racers)
    _expect(first == second, f"`provision` gave both {first.host} and {second.host}")
    await trial.expect_listed(first)


async def a_cancelled_provision_can_be_repeated(trial: _Trial) -> None:
    machine = trial.new_machine()
    attempt = asyncio.create_task(trial.provision(machine))
    await asyncio.sleep(0)  # Lets it run up to its first wait.
    was_waiting = attempt.cancel()
    await asyncio.wait([attempt])
    if not attempt.cancelled():
        attempt.result()
        _expect(not was_waiting, "`provision` swallowed its cancellation")
    machine = await trial.provision(machine)
    await trial.driver().probe(machine)
    await trial.expect_listed(machine)


async def destroy_is_safe_to_repeat_and_spares_the_rest(trial: _Trial) -> None:
    doomed, spared = [await trial.provision(trial.new_machine()) for _ in range(2)]
    # An orphan comes with its id alone, and a row may be left from before its machine was made.
    for machine in (MachineRef(doomed.id), doomed, trial.new_machine()):
        await trial.driver().destroy(machine)
        await trial.expect_listed(spared)
    await trial.driver().probe(spared)


async def racing_destroys_both_succeed(trial: _Trial) -> None:
    machine = await trial.provision(trial.new_machine())

    async def destroy() -> None:
        await trial.driver().destroy(machine)
        await trial.expect_listed()  # The call that loses must not return before the machine is gone.

    for failure in await asyncio.gather(destroy(), destroy(), return_exceptions=True):
        if failure is not None:
            raise failure


async def a_machine_that_is_gone_is_seen_to_be(trial: _Trial) -> None:
    if not trial.has_inventory:
        return
    machine = await trial.provision(trial.new_machine())
    await trial.driver().destroy(machine)
    _expect(not await trial.driver().list([machine]), "`list` still shows a destroyed machine")
    try:
        await trial.driver().probe(machine)
    except Exception:
        return
    raise ConformanceError("a destroyed machine passed `probe`")


async def other_pools_and_deployments_are_kept_apart(trial: _Trial) -> None:
    ours = trial.context
    machine = await trial.provision(trial.new_machine())
    # Names that begin as ours do, to catch a match by prefix.
    for deployment, pool in ((ours.deployment[:-1], ours.pool), (ours.deployment, ours.pool[:-1])):
        stranger = trial.factory(DriverContext(deployment, pool, ours.options))
        _expect(not await stranger.list([]), "`list` shows a machine of another pool or deployment")
        await stranger.destroy(machine)
    await trial.expect_listed(machine)
    await trial.driver().probe(machine)


Check = Callable[[_Trial], Awaitable[None]]
CHECKS: tuple[Check, ...] = (
    unknown_options_are_refused,
    provision_is_safe_to_repeat,
    racing_provisions_make_one_machine,
    a_cancelled_provision_can_be_repeated,
    destroy_is_safe_to_repeat_and_spares_the_rest,
    racing_destroys_both_succeed,
    a_machine_that_is_gone_is_seen_to_be,
    other_pools_and_deployments_are_kept_apart,
)


async def check_driver(
    factory: DriverFactory,
    options: Mapping[str, Any],
    *,
    has_inventory: bool = True,
    host: str | None = None,
    checks: Sequence[Check] = CHECKS,
    timeout: float = 300,
) -> None:
    """Raises ConformanceError at the first check that fails. It makes at most two real machines at a time.

    `has_inventory` is False for a driver whose `list` returns the ids in `recorded`. `host` is given to each
    machine, as a pool with `ssh_hosts` does. `checks` picks from `CHECKS`, so that each can be a test of its
    own. `timeout` is in seconds, for each check.
    """
    for check in checks:
        trial = _Trial(factory, options, host, has_inventory)
        try:
            async with asyncio.timeout(timeout):
                await check(trial)
        except Exception as error:
            problem = str(error) if isinstance(error, ConformanceError) else repr(error)
            raise ConformanceError(f"{check.__name__}: {problem}") from error
        finally:
            for machine in trial.machines:
                with suppress(Exception):  # `destroy` has a check of its own, and must not hide this one.
                    await asyncio.wait_for(trial.driver().destroy(machine), timeout)
