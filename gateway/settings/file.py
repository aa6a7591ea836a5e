"""Reads a settings file, and says what is wrong with one: the file, the key and the remedy."""

import codecs
import io
import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from frontmatter.default_handlers import YAMLHandler
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from muster.gateway.settings.key_names import closest
from muster.model.errors import SetupError

_REMEDIES = {
    ("missing",): "this key is required. Add it",
    ("model_type", "dict_type"): "must hold indented `key: value` lines",
    ("list_type",): "must be a list. Write it as [first, second]",
    ("too_short",): "must not be empty. Add an entry",
    ("string_type", "invalid_key"): "must be text. Put it in quotes",
    ("int_parsing", "int_type", "int_from_float"): "must be a whole number, with no unit or separator",
    ("float_parsing", "float_type"): "must be a number, such as 90 or 1.5, with no unit",
    ("bool_parsing", "bool_type"): "must be `true` or `false`",
}
# Text copied from a web page has these. As an indent or after a colon, YAML makes them part of a word.
_NO_BREAK_SPACE = re.compile(r"(\S+:)?\xa0")


class _Loader(yaml.SafeLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if isinstance(node, yaml.ScalarNode) and not node.style and _NO_BREAK_SPACE.match(node.value):
            raise yaml.MarkedYAMLError(
                problem="a no-break space stands where a plain space should", problem_mark=node.start_mark
            )
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):
            raise yaml.MarkedYAMLError(
                problem="this value does not fit its type", problem_mark=node.start_mark
            ) from None

    def construct_integer(self, node: yaml.ScalarNode) -> int | str:
        # YAML 1.1 reads 010 as 8 and 1:30 as 90, which nobody means.
        if ":" in node.value:
            return str(node.value)
        return int(node.value) if node.value.isdecimal() else self.construct_yaml_int(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        # PyYAML lets the last of two equal keys win, which would lose a setting in silence.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"`{key.value}` is set twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_integer)
# No setting is a date, but a name or an image's tag may look like one.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def is_markdown(path: Path) -> bool:
    return path.suffix.lower() in (".md", ".markdown")


def read_settings_file(path: Path) -> Mapping[str, Any]:
    return parse_settings(path, read_content(path))


def read_content(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}. Check the path of the settings file.") from None
    # An editor empties a file while saving it, and the defaults would then serve another database.
    if not content.removeprefix(codecs.BOM_UTF8).strip():
        raise SetupError(f"{path}: the file is empty. For the defaults, name no settings file.")
    return content


def parse_settings(path: Path, content: bytes) -> Mapping[str, Any]:
    """The top-level keys of a YAML file, or of a Markdown file's front matter."""
    try:
        source = _front_matter(path, content) if is_markdown(path) else content
        settings = yaml.load(source, _Loader)  # noqa: S506
    except (UnicodeDecodeError, yaml.reader.ReaderError):
        raise SetupError(
            f"{path}: this is not plain UTF-8 text. Save it as UTF-8, with no control codes."
        ) from None
    except RecursionError:
        raise SetupError(f"{path}: the settings are nested too deeply. Flatten them.") from None
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " A no-break space does not count as one." if "\xa0".encode() in content else ""
        raise SetupError(
            f"{path}, line {line}: {error.problem}. Mend the YAML; indent with spaces.{hint}"
        ) from None
    if not isinstance(settings, Mapping | None):
        raise SetupError(f"{path}: settings must be `key: value` lines, such as `gateway:` or `worker:`.")
    return settings or {}


def _front_matter(path: Path, content: bytes) -> str:
    whole = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    text = whole.lstrip()
    handler = YAMLHandler()
    if not handler.detect(text):
        return ""
    try:
        settings = str(handler.split(text)[0])
    except ValueError:
        raise SetupError(f"{path}: the front matter never ends. Close it with a `---` line.") from None
    # Padded, so that an error gives the line in the file.
    return "\n" * whole.count("\n", 0, whole.index(settings)) + settings


def explain(error: ValidationError, model: type[BaseModel], where: str, *prefix: str) -> SetupError:
    """One line for each fault. Values are left out, as they may be secrets."""
    lines = (
        f"{where}: {_key((*prefix, *fault['loc']))}: {_remedy(fault, model)}." for fault in error.errors()
    )
    return SetupError("\n".join(lines))


def _key(location: Sequence[int | str]) -> str:
    return ".".join(str(part) for part in location if part != "[key]")


def _remedy(fault: ErrorDetails, model: type[BaseModel]) -> str:
    if fault["type"] == "extra_forbidden":
        known = _keys_at(model, fault["loc"][:-1])
        if guess := closest(str(fault["loc"][-1]), known, cutoff=0.6):
            return f"unknown key. Remove it, or write `{guess}`"
        return f"unknown key. Remove it, or use one of: {', '.join(known)}"
    for types, remedy in _REMEDIES.items():
        if fault["type"] in types:
            return remedy
    return fault["msg"].removeprefix("Value error, ").replace("Input should", "must")


def _keys_at(annotation: Any, location: Sequence[int | str]) -> list[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if not location:
            return list(annotation.model_fields)
        return _keys_at(annotation.model_fields[str(location[0])].annotation, location[1:])
    return [key for member in get_args(annotation) for key in _keys_at(member, location)]
