"""Finds the machines whose tunnels must be opened, kept or closed."""

import sqlalchemy as sa

from muster.model.pools import Machine
from muster.store.queries.pools import MACHINES
from muster.store.reader import Reader, tenant_has
from muster.store.tables import machines, pools

_IS_REMOTE = sa.and_(machines.c.ended_at.is_(None), machines.c.address.is_not(None))
_IS_LEASED = machines.c.active_leases > 0
_HAS_RECORD = machines.c.tunnels != sa.literal_column("'[]'")
_POOL_HAS_TUNNELS = sa.and_(
    pools.c.tenant == machines.c.tenant, pools.c.name == machines.c.pool_name, pools.c.has_tunnels
)
_TUNNELLED = MACHINES.select.where(
    _IS_REMOTE, sa.or_(_HAS_RECORD, sa.and_(_IS_LEASED, sa.exists().where(_POOL_HAS_TUNNELS)))
)

# It starts from the pools, so that a gateway with no tunnels reads no machine.
HAS_TUNNELS = tenant_has(
    pools,
    pools.c.has_tunnels,
    sa.exists().where(_POOL_HAS_TUNNELS, _IS_REMOTE, sa.or_(_IS_LEASED, _HAS_RECORD)).correlate(pools),
)


async def tunnelled(reader: Reader) -> list[Machine]:
    """The machines that should have tunnels, and those that are recorded as having some."""
    return await reader.find(MACHINES, _TUNNELLED)
