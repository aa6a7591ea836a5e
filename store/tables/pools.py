"""Pools, machines, leases and workspaces."""

import sqlalchemy as sa

from muster.model.pools import (
    DriverFailure,
    LeaseState,
    MachineState,
    NoCapacityReason,
    PoolSettings,
    PoolState,
    Recipe,
    WorkspaceCount,
)
from muster.model.spend import LeaseTime
from muster.model.tunnels import Tunnel
from muster.store.sql.column_types import AsJson, Id, Instant, Named
from muster.store.tables.base import key, metadata, optional, partial_index, required

pools = sa.Table(
    "pools",
    metadata,
    key("tenant"),
    key("name"),
    required("settings", AsJson(PoolSettings, repeats=True)),
    required("meter", AsJson(LeaseTime)),
    required("state", Named(PoolState)),
    optional("drain_by", Instant),
    required("resumes_at_start", sa.Boolean),
    required("is_declared", sa.Boolean),
    required("failures", sa.Integer),
    optional("retry_at", Instant),
    optional("due_at", Instant),
    sa.Column("driver_failures", AsJson(tuple[DriverFailure, ...]), nullable=False, server_default="[]"),
    optional("has_tunnels", sa.Boolean),
    sa.Column("workspaces", AsJson(dict[str, WorkspaceCount]), nullable=False, server_default="{}"),
)

machines = sa.Table(
    "machines",
    metadata,
    key("tenant"),
    key("id"),
    required("pool_name", Id),
    required("recipe", AsJson(Recipe, repeats=True)),
    required("created_at", Instant),
    required("state", Named(MachineState)),
    optional("address"),
    optional("reason"),
    required("retiring", sa.Boolean),
    required("active_leases", sa.Integer),
    optional("idle_since", Instant),
    required("failures", sa.Integer),
    optional("work_at", Instant),
    optional("ended_at", Instant),
    sa.Column("tunnels", AsJson(tuple[Tunnel, ...], repeats=True), nullable=False, server_default="[]"),
    partial_index("live_machines", "tenant", "pool_name", where="ended_at IS NULL"),
    partial_index("machines_by_work", "tenant", "work_at", where="work_at IS NOT NULL"),
)

leases = sa.Table(
    "leases",
    metadata,
    key("tenant"),
    key("id"),
    required("pool_name", Id),
    required("holder"),
    required("ttl_ms", sa.BigInteger),
    required("arrival", sa.BigInteger),
    required("wait_until", Instant),
    required("state", Named(LeaseState)),
    optional("affinity"),
    optional("group"),
    required("priority", sa.Integer),
    optional("machine_id", Id),
    optional("claim_id", Id),
    optional("refusal", Named(NoCapacityReason)),
    optional("acquired_at", Instant),
    optional("expires_at", Instant),
    optional("ended_at", Instant),
    optional("patience_ms", sa.BigInteger),
    optional("work_id", Id),
    optional("workspace_id", Id),
    sa.CheckConstraint("state <> 'ACTIVE' OR machine_id IS NOT NULL", name="an_active_lease_has_a_machine"),
    sa.Index("leases_by_pool", "tenant", "pool_name", "id"),
    partial_index("open_leases", "tenant", "pool_name", where="ended_at IS NULL"),
    partial_index("waiting_leases", "tenant", "pool_name", where="state = 'WAITING'"),
    partial_index("places", "tenant", "pool_name", where="work_id IS NOT NULL AND ended_at IS NULL"),
    partial_index("leases_by_machine", "tenant", "machine_id", where="machine_id IS NOT NULL"),
    partial_index("leases_by_end", "tenant", "ended_at", where="ended_at IS NOT NULL"),
)

workspaces = sa.Table(
    "workspaces",
    metadata,
    key("tenant"),
    key("id"),
    required("used_at", Instant),
    required("open_work", sa.Integer),
    optional("machine_key"),
    required("is_new", sa.Boolean),
    partial_index("unused_workspaces", "tenant", "used_at", where="open_work = 0"),
)
