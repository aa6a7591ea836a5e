"""A real gateway for your tests. The names here are public, and the modules behind them are not.

pytest imports this package in every project that has Muster installed, so it loads neither the client nor
the server until a gateway is asked for.
"""

from muster.testing.gateways import Endpoint, gateway, running_gateway

__all__ = ["Endpoint", "gateway", "running_gateway"]
