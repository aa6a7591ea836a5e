"""Who a bearer token belongs to, and for how long."""
