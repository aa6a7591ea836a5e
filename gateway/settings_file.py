"""Reads a settings file, and says what is wrong with one: the file, the key and the remedy."""

import difflib
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from frontmatter.default_handlers import YAMLHandler
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from muster.model.errors import SetupError


class _Loader(yaml.SafeLoader):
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


def read_settings_file(path: Path) -> Mapping[str, Any]:
    """The top-level keys of a YAML file, or of a Markdown file's front matter."""
    try:
        source = _front_matter(path) if path.suffix.lower() in (".md", ".markdown") else path.read_bytes()
        settings = yaml.load(source, _Loader)  # noqa: S506
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}. Check the path of the settings file.") from None
    except (UnicodeDecodeError, yaml.reader.ReaderError):
        raise SetupError(f"{path}: this is not UTF-8 text. Save the file as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SetupError(
            f"{path}, line {line}: {error.problem}. Mend the YAML; indent with spaces."
        ) from None
    if not isinstance(settings, Mapping | None):
        raise SetupError(f"{path}: settings must be `key: value` lines, such as `gateway:` or `worker:`.")
    return settings or {}


def _front_matter(path: Path) -> str:
    text = path.read_text(encoding="utf-8-sig").lstrip()
    handler = YAMLHandler()
    if not handler.detect(text):
        raise SetupError(f"{path}: it has no front matter. Put the settings first, between two `---` lines.")
    try:
        return str(handler.split(text)[0])
    except ValueError:
        raise SetupError(f"{path}: the front matter never ends. Close it with a `---` line.") from None


def explain(error: ValidationError, model: type[BaseModel], where: str, *prefix: str) -> SetupError:
    """One line for each fault. Values are left out, as they may be secrets."""
    lines = (
        f"{where}: {'.'.join(map(str, (*prefix, *fault['loc'])))}: {_remedy(fault, model)}."
        for fault in error.errors()
    )
    return SetupError("\n".join(lines))


def _remedy(fault: ErrorDetails, model: type[BaseModel]) -> str:
    match fault["type"]:
        case "extra_forbidden":
            known = _keys_at(model, fault["loc"][:-1])
            for guess in difflib.get_close_matches(str(fault["loc"][-1]), known, n=1):
                return f"unknown key. Remove it, or write `{guess}`"
            return f"unknown key. Remove it, or use one of: {', '.join(known)}"
        case "missing":
            return "this key is required. Add it"
        case "model_type" | "dict_type":
            return "must hold indented `key: value` lines"
    return fault["msg"].removeprefix("Value error, ").replace("Input should", "must")


def _keys_at(annotation: Any, location: Sequence[int | str]) -> list[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if not location:
            return list(annotation.model_fields)
        return _keys_at(annotation.model_fields[str(location[0])].annotation, location[1:])
    return [key for member in get_args(annotation) for key in _keys_at(member, location)]
