"""The manual's pages, and the examples in them."""

import re
import shlex
from functools import cache
from itertools import dropwhile, groupby
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
SEPARATORS = "();<>|&\n"


@cache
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


def calls(program, script):
    """The arguments of each call of `program` in a shell script."""
    script = re.sub(r"\\\n|(^| )# .*", " ", script, flags=re.MULTILINE)
    words = shlex.shlex(script, posix=True, punctuation_chars=SEPARATORS)
    words.whitespace, words.whitespace_split, words.commenters = " \t", True, ""
    for _, command in groupby(words, lambda word: not word.strip(SEPARATORS)):
        name, *arguments = list(dropwhile(re.compile(r"\w+=").match, command)) or [""]
        if Path(name).name == program:
            yield arguments


def commands(program):
    """The arguments of each call of `program` in the manual."""
    return {
        f"{where} {shlex.join(arguments)}": arguments
        for where, script in blocks("sh").items()
        for arguments in calls(program, script)
    }


def each(name, examples):
    """Run a test on each example. With none, it fails instead of being skipped."""
    assert examples
    return pytest.mark.parametrize(name, examples.values(), ids=examples.keys())


def block(language, page, words=""):
    """The one block of a page that is in that language and has those words."""
    [found] = [text for text in blocks(language, [ROOT / page]).values() if words in text]
    return found
