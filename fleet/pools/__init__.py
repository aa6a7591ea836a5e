"""Pools of machines, and the leases on them."""
