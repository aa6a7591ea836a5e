"""A command for `muster work`, which does as its first message says."""

import json
import os
import sys
import time
from pathlib import Path

messages = json.load(sys.stdin)
order = messages[0]["body"]
if "hold" in order:
    Path(order["hold"]).write_text(str(os.getpid()))
    while Path(order["hold"]).exists():
        time.sleep(0.025)
if "print" in order:
    sys.stdout.write(order["print"] * order.get("times", 1))
else:
    print(json.dumps({"bodies": [message["body"] for message in messages], "environment": dict(os.environ)}))
sys.exit(order.get("exit", 0))
