"""Finds code that an operator names as `module:factory`."""

import pkgutil
from collections.abc import Callable
from typing import Any

from muster.model.errors import SetupError


def load_factory(name: str) -> Callable[..., Any]:
    try:
        factory: Callable[..., Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise SetupError(
            f"cannot load {name!r} ({error}). Install it, or put its folder on PYTHONPATH"
        ) from error
    if not callable(factory):
        raise SetupError(f"{name!r} is not callable. Name a class or function, as `module:factory`")
    return factory
