"""The image's health check: exits with 0 if the gateway in this container can serve."""

import argparse
import os
import sys
from http.client import HTTPConnection
from pathlib import Path

# A link to a service named `muster` puts its address in the variable, which the gateway then ignores.
variable = os.environ["MUSTER_PORT"]
# As for the gateway, a flag of the container's command overrides the image's variable.
flags = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
flags.add_argument("--port", type=int, default="8080" if "://" in variable else variable)
# Process 1 is tini, whose own `--` would end the flags.
command = [word for word in os.fsdecode(Path("/proc/1/cmdline").read_bytes()).split("\0") if word != "--"]
port = flags.parse_known_args(command)[0].port

# Not urllib, which would send this to the container's HTTP_PROXY.
connection = HTTPConnection("127.0.0.1", port, timeout=4)
try:
    connection.request("GET", "/readyz")
    response = connection.getresponse()
except OSError as error:
    sys.exit(f"The gateway does not answer: {error}")
print(response.read().decode())
sys.exit(0 if response.status == 200 else 1)
