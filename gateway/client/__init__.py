"""What the client commands stand on: the public API, leases, runs, and commands on machines."""
