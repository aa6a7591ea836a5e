from pathlib import Path

from tests.support.guides import assert_operations_fit_the_schema


def test_the_guides_operations_fit_the_schema():
    assert_operations_fit_the_schema((Path(__file__).parents[2] / "docs/dispatching.md").read_text())
