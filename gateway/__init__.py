"""The process: settings, authentication, transports and the command line.

`create_app` and `Settings` are public, for serving Muster from an ASGI server of your own.
"""

from muster.gateway.app import create_app
from muster.gateway.settings import Settings

__all__ = ["Settings", "create_app"]
