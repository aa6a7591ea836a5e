"""Where the gateway's log goes, and in what form."""

import logging


def configure_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    # Libraries stay at WARNING: below it they log URLs, which may hold secrets.
    logging.getLogger("muster").setLevel(logging.INFO)
