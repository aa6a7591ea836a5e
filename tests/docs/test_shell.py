"""What can be checked of every shell example, even one that needs root or a container engine."""

import re

from tests.docs.manual import ROOT, blocks, each
from tests.support.programs import run_program, succeeded

SCRIPTS = blocks("sh")


@each("script", SCRIPTS)
async def test_a_script_parses(script):
    succeeded(await run_program("sh", "-nc", script))


def test_the_files_that_scripts_take_from_the_clone_exist():
    named = set(re.findall(r"\b(?:examples|tests|deploy)/(?!secrets)[\w/.@-]+", "".join(SCRIPTS.values())))
    assert named
    assert sorted(path for path in named if not (ROOT / path).exists()) == []
