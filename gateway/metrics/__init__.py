"""The series of `/metrics`: this process's own, and the tenants', which are read from the database."""

from muster.gateway.metrics.process import Metrics

__all__ = ["Metrics"]
