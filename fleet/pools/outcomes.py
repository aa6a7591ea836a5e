"""Records the outcome of a driver's call. The machine may have changed meanwhile, so its state is checked."""

from muster.fleet.pools.ledger import Ledger
from muster.model.durations import back_off
from muster.model.pools import DriverJob, Machine, MachineState
from muster.model.records import replace
from muster.store.transaction import Transaction


async def _if_unchanged(tx: Transaction, machine: Machine) -> tuple[Ledger, Machine | None]:
    ledger = await Ledger.open_for(tx, machine.pool_name)
    current = ledger.machines.get(machine.id)
    return ledger, current if current and current.state is machine.state else None


async def provisioned(machine: Machine, failure: str | None, tx: Transaction) -> None:
    ledger, current = await _if_unchanged(tx, machine)
    if current is None:
        return
    pool, current = ledger.pool, replace(current, address=machine.address, work_at=None)
    if failure is None:
        ledger.save_pool(replace(pool, failures=0, retry_at=None))
        ledger.save_machine(replace(current, state=MachineState.IDLE))
    else:
        ledger.save_machine(replace(current, state=MachineState.DEGRADED, reason=failure))
        if not pool.settings.fixed and not ledger.snapshot().unfit(current):
            failures = pool.failures + 1
            ledger.save_pool(replace(pool, failures=failures, retry_at=tx.now + back_off(failures)))
    ledger.note_driver(DriverJob.BRING_UP, failure)
    ledger.rebalance()


async def probed(machine: Machine, failure: str | None, tx: Transaction) -> None:
    ledger = await Ledger.open_for(tx, machine.pool_name)
    current = ledger.machines.get(machine.id)
    if current is None or not current.has_come_up or current.retiring:
        return
    if failure is not None:
        ledger.save_machine(replace(current, state=MachineState.DEGRADED, reason=failure))
        ledger.note_driver(DriverJob.BRING_UP, failure, is_retry=failure == current.reason)
    elif current.state is MachineState.DEGRADED:
        ledger.save_machine(replace(current, state=MachineState.IDLE, reason=None))
        ledger.note_driver(DriverJob.BRING_UP, None)
    ledger.rebalance()


async def destroyed(machine: Machine, failure: str | None, tx: Transaction) -> None:
    ledger, current = await _if_unchanged(tx, machine)
    if current is None:
        return
    if failure is None:
        ledger.save_machine(replace(current, state=MachineState.DESTROYED, work_at=None, ended_at=tx.now))
    else:
        failures = current.failures + 1
        ledger.save_machine(
            replace(current, reason=failure, failures=failures, work_at=tx.now + back_off(failures))
        )
    ledger.note_driver(DriverJob.DESTROY, failure, is_retry=failure == current.reason)
    ledger.rebalance()


async def orphan_destroyed(pool: str, failure: str | None, tx: Transaction) -> None:
    # An orphan has no row to tell a first failure from a later one.
    (await Ledger.open_for(tx, pool)).note_driver(DriverJob.DESTROY, failure, is_retry=True)


async def listed(pool: str, failure: str | None, tx: Transaction) -> None:
    (await Ledger.open_for(tx, pool)).note_driver(DriverJob.LIST, failure)
