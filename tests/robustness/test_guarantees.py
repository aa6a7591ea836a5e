"""The page of guarantees names only tests that exist."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_every_guarantee_names_tests_that_exist():
    rows = re.findall(r"^\| (?!guarantee |---).*", (DOCS / "guarantees.md").read_text(), re.MULTILINE)
    assert rows
    for row in rows:
        links = re.findall(r"\[(.*?)\]\((.*?)\)", row)
        assert links, row
        for name, path in links:
            assert f"def test_{name.replace(' ', '_')}(" in (DOCS / path).read_text(), name
