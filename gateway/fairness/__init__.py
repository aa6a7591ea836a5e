"""Keeps one tenant from taking a gateway's time, memory or sockets from the others."""
