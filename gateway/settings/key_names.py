"""Matches the names of settings: in snake_case, in camelCase, as variables, and when misspelt."""

import difflib
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from muster.model.errors import SetupError

logger = logging.getLogger(__name__)


def with_snake_case_keys(model: type[BaseModel], given: object, file: str, *location: str) -> Any:
    """`given`, with the keys that `model` knows in snake_case. Warns of a key that has no value."""
    if not isinstance(given, Mapping):
        return given
    names = {key: name for name in model.model_fields for key in (name, to_camel(name))}
    result: dict[object, object] = {}
    for key, value in given.items():
        where, name = f"{file}: {'.'.join((*location, str(key)))}", names.get(key)
        if name is None:
            result[key] = value
            continue
        if name in result:
            raise SetupError(f"{where}: `{name}` and `{to_camel(name)}` are one key. Keep one of them.")
        annotation = model.model_fields[name].annotation
        section = _section_of(annotation)
        if value is None and not section and annotation is not Any and get_origin(annotation) is not dict:
            logger.warning("%s: has no value, so its default applies.", where)
        result[name] = with_snake_case_keys(section, value, file, *location, name) if section else value
    return result


def normalized(name: str) -> str:
    """The same for `log_level`, `logLevel` and `LOG-LEVEL`."""
    return re.sub(r"[\s._-]", "", name).casefold()


def closest(name: str, known: Iterable[str], cutoff: float = 0.8) -> str | None:
    """The known name of which `name` may be a misspelling."""
    by_normalized = {normalized(each): each for each in known}
    guesses = difflib.get_close_matches(normalized(name), by_normalized, n=1, cutoff=cutoff)
    return by_normalized[guesses[0]] if guesses else None


def variables_of(model: type[BaseModel], prefix: str) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield (variable := f"{prefix}_{name.upper()}")
        if section := _section_of(field.annotation):
            yield from variables_of(section, variable)


def _section_of(annotation: object) -> type[BaseModel] | None:
    members = (annotation, *get_args(annotation))
    return next((each for each in members if isinstance(each, type) and issubclass(each, BaseModel)), None)
