"""Runs Muster beside three other GraphQL servers. Start it with `make bench`."""
