"""Tests use public names alone, so that renaming a private one breaks none of them."""

import ast
import re
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
PRIVATE = re.compile(r"_[A-Za-z]\w*")
# The standard library documents these.
PUBLIC_AFTER_ALL = {"_asdict", "_exit", "_fields", "_replace"}
# asyncio has no public way to close a child's pipe.
EXCUSED = {(TESTS / "cli/processes.py", "_transport")}
TAKE_A_NAME = {"delattr", "getattr", "object", "patch", "setattr"}


def names_from_elsewhere(node):
    match node:
        case ast.Attribute(value=ast.Name(id="self" | "cls")):
            return []
        case ast.Attribute(attr=name):
            return [name]
        case ast.ImportFrom(module=module, names=aliases):
            return [*module.split("."), *(alias.name for alias in aliases)]
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=args) if name in TAKE_A_NAME:
            paths = [each.value for each in args[:2] if isinstance(each, ast.Constant)]
            return [name for path in paths for name in str(path).split(".")]
    return []


def private_names(source):
    return [
        (node.lineno, name)
        for node in ast.walk(ast.parse(source))
        for name in names_from_elsewhere(node)
        if PRIVATE.fullmatch(name) and name not in PUBLIC_AFTER_ALL
    ]


@pytest.mark.parametrize(
    "source",
    [
        "from muster.store.writer import _hidden",
        "writer._hidden = 1",
        "monkeypatch.setattr(writer, '_hidden', 1)",
        "monkeypatch.setattr('muster.store.writer._hidden', 1)",
    ],
)
def test_each_way_to_reach_a_private_name_is_seen(source):
    assert private_names(source) == [(1, "_hidden")]


def test_no_test_imports_reads_or_patches_a_private_name():
    found = [
        f"{path.relative_to(TESTS)}:{line} {name}"
        for path in TESTS.rglob("*.py")
        if "node_modules" not in path.parts
        for line, name in private_names(path.read_text())
        if (path, name) not in EXCUSED
    ]
    assert not found, "\n".join(found)
