"""Which `MUSTER_*` variables are settings."""

import logging
import os
import re
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel
from pydantic_settings import EnvSettingsSource

from muster.gateway.settings.key_names import closest, variables_of
from muster.model.errors import SetupError

log = logging.getLogger(__name__)

PREFIX = "MUSTER_"

# Kubernetes gives every pod these for each Service, and one may be named `muster` or `muster-recipients`.
_SERVICE_LINK = re.compile(
    r"\w+_(SERVICE_(HOST|PORT\w*)=|PORT_\d+_(TCP|UDP|SCTP)\w*=|PORT=(tcp|udp|sctp)://)", re.IGNORECASE
)
_FIRST_TOKEN = "MUSTER_FIRST_TOKEN"  # noqa: S105


def narrowed(source: EnvSettingsSource, fields: Collection[str]) -> EnvSettingsSource:
    """Restricts `source` to the variables of these fields."""
    stems = tuple(f"{PREFIX}{field}_".lower() for field in fields)
    source.env_vars = {
        name: value
        for name, value in source.env_vars.items()
        if f"{name}_".startswith(stems) and not _SERVICE_LINK.match(f"{name}={value}")
    }
    return source


def warn_of_ignored(model: type[BaseModel]) -> None:
    known = {"MUSTER_CONFIG", *variables_of(model, "MUSTER")}
    for name, value in os.environ.items():
        if name.upper() == _FIRST_TOKEN:
            log.warning("%s is ignored. Put the token in a file that MUSTER_FIRST_TOKEN_FILE names.", name)
        elif not value and name.upper() in known:
            log.warning("%s is empty, so it is ignored.", name)


def refuse_misspelt(model: type[BaseModel], unset_fields: Collection[str]) -> None:
    """A near miss counts only for a setting that nothing else gives, since scripts share the prefix."""
    known = [name.removeprefix(PREFIX) for name in variables_of(model, "MUSTER")]
    unset = tuple(f"{field}_".upper() for field in unset_fields)
    for name, value in os.environ.items():
        if not name.startswith(PREFIX) or name == _FIRST_TOKEN or _SERVICE_LINK.match(f"{name}={value}"):
            continue
        stem = name.removeprefix(PREFIX)
        guess = closest(stem, known) if value and stem.upper() not in known else None
        if guess and f"{guess}_".startswith(unset):
            raise SetupError(f"{name} is not a setting. Unset it, or set {PREFIX}{guess}.")


def refuse_blank_database(file: Path | None, *, is_in_file: bool) -> None:
    """For when nothing names a database. A blank is likelier a value that failed to arrive than a choice."""
    blanks = {
        "MUSTER_DATABASE": os.environ.get("MUSTER_DATABASE") == "",
        "MUSTER_CONFIG": file is None and os.environ.get("MUSTER_CONFIG") == "",
        f"{file}: gateway.database": is_in_file,
    }
    for name, is_blank in blanks.items():
        if is_blank:
            raise SetupError(
                f"{name} is empty, and nothing else names a database. "
                "Give it a value or, to use muster.db, remove it."
            )
