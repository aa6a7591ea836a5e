"""Checks that the built-in drivers share."""

from collections.abc import Mapping
from typing import Any


def refuse_unknown(options: Mapping[str, Any], *known: str) -> None:
    if unknown := [f"`{key}`" for key in options if key not in known]:
        accepted = ", ".join(f"`{key}`" for key in known) or "no options"
        raise ValueError(f"unknown option {', '.join(unknown)}. Remove it: this driver takes {accepted}")
