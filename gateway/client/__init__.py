"""What the client commands stand on: the public API, leases, and commands on machines."""
