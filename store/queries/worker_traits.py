"""Keeps the rows by which workers are found from a capability or a label."""

import sqlalchemy as sa

from muster.model.ids import index_key
from muster.model.workers import Worker
from muster.store.reader import TENANT
from muster.store.tables import worker_capabilities, worker_labels
from muster.store.transaction import Transaction

_NAME, _WORKER = sa.bindparam("of_name", type_=sa.Text), sa.bindparam("of_worker", type_=sa.Text)
_held, _borne = worker_capabilities.c, worker_labels.c
_IS_THE_CAPABILITY = (_held.tenant == TENANT, _held.ref == _NAME, _held.worker_id == _WORKER)
_IS_THE_LABEL = (_borne.tenant == TENANT, _borne.key == _NAME, _borne.worker_id == _WORKER)

_ADD_CAPABILITY = worker_capabilities.insert()
_DROP_CAPABILITY = worker_capabilities.delete().where(*_IS_THE_CAPABILITY)
_ADD_LABEL = worker_labels.insert()
_SET_LABEL = worker_labels.update().where(*_IS_THE_LABEL)
_DROP_LABEL = worker_labels.delete().where(*_IS_THE_LABEL)


async def save(tx: Transaction, before: Worker | None, worker: Worker) -> None:
    """Keeps the rows by which a worker is found from a capability or a label."""
    await tx.keep_order_for(worker.id)
    new_row = {"tenant": tx.tenant, "worker_id": worker.id}
    old_row = {TENANT.key: tx.tenant, _WORKER.key: worker.id}

    had, has = _refs(before), _refs(worker)
    for ref in has - had:
        tx.defer(_ADD_CAPABILITY, new_row | {"ref": ref})
    for ref in had - has:
        tx.defer(_DROP_CAPABILITY, old_row | {_NAME.key: ref})

    bore, bears = _labels(before), _labels(worker)
    for key, value in bears.items():
        if key not in bore:
            tx.defer(_ADD_LABEL, new_row | {"key": key, "value": value})
        elif bore[key] != value:
            tx.defer(_SET_LABEL, old_row | {_NAME.key: key, "value": value})
    for key in bore.keys() - bears.keys():
        tx.defer(_DROP_LABEL, old_row | {_NAME.key: key})


def _refs(worker: Worker | None) -> set[str]:
    return {index_key(capability.ref) for capability in worker.capabilities} if worker else set()


def _labels(worker: Worker | None) -> dict[str, str]:
    return {label.key: label.value for label in worker.labels} if worker else {}
