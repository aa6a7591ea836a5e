"""The manual's pages, and the examples in them."""

from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks(language, pages=PAGES):
    """Each fenced block in that language, by its page and line."""
    return {
        f"{page.name}:{token.map[0] + 1}": token.content
        for page in pages
        for token in tokens(page)
        if token.type == "fence" and token.info == language
    }


def each(name, examples):
    """Run a test on each example. With none, it fails instead of being skipped."""
    assert examples
    return pytest.mark.parametrize(name, examples.values(), ids=examples.keys())
