"""Delegations: durable conversations with workers, and the runs that answer them."""
