import pytest

from muster.gateway.settings.gateway import RecipientSettings, Settings
from muster.gateway.settings.jwts import JwtSettings
from muster.gateway.settings.pool_keys import NamedPoolKeys, SpendKeys, WorkerPoolKeys
from muster.gateway.settings.pools import load_pools
from muster.model.limits import Limits
from tests.docs.manual import PAGES, ROOT, blocks, each

# Its example needs the page's own driver, so tests/pools/test_driver_authoring.py loads it.
DRIVERS_PAGE = ROOT / "docs/reference/drivers.md"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "muster.yaml"


@each("example", blocks("yaml", [page for page in PAGES if page != DRIVERS_PAGE]))
def test_a_settings_file_loads_and_takes_effect_without_warnings(example, file, caplog):
    file.write_text(example)

    assert (Settings.load(file), load_pools(file)) != (Settings.load(), load_pools(None))
    assert not caplog.text


def test_the_examples_of_pools_get_the_drivers_that_the_page_says(file):
    drivers = []
    for example in blocks("yaml", [ROOT / "docs/reference/pools.md"]).values():
        file.write_text(example)
        drivers.append([pool.settings.recipe.driver for pool in load_pools(file)])

    assert drivers == [["local"], ["static-ssh"], ["docker"], ["local", "static-ssh", "fake"]]


@pytest.mark.parametrize(
    ("page", "sections"),
    [
        ("reference/pools.md", [NamedPoolKeys, WorkerPoolKeys, SpendKeys]),
        ("reference/settings.md", [Settings, RecipientSettings, Limits]),
        ("how-to/sign-in-with-jwts.md", [JwtSettings]),
    ],
)
def test_the_manual_names_every_key(page, sections):
    text = (ROOT / "docs" / page).read_text()
    assert [key for section in sections for key in section.model_fields if f"`{key}`" not in text] == []
