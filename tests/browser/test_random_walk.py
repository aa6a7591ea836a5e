"""An operator wanders through the list of workers while it changes. Each request touches what was named."""

import json
import random
from collections import Counter

import pytest
from playwright.async_api import expect

from tests.browser.dashboard import button, dialog, posts_from, rows, sign_in, status
from tests.support.workers import change_many, labelled, listed, register

STEPS = 90
MOST_WORKERS = 20  # They fit on one page.
FILTERS = {
    "": {},
    "?label=rack=a": {"labels": [{"key": "rack", "values": ["a"]}]},
    "?label=rack=b": {"labels": [{"key": "rack", "values": ["b"]}]},
    "?eligibility=PAUSED": {"reasons": ["PAUSED"]},
    "?eligibility=ARCHIVED": {"archived": True},
}
VERSIONS = """{
    present: workers(first: 50) { nodes { id recordVersion } }
    archived: workers(first: 50, filter: {archived: true}) { nodes { id recordVersion } }
}"""


class Walk:
    def __init__(self, page, client, seed):
        self.page, self.client, self.random = page, client, random.Random(seed)
        self.posts, self.taken = posts_from(page), Counter()
        self.ids, self.history, self.shown = [], [""], []
        self.ticked, self.named, self.verb = set(), None, None

    async def step(self):
        moves = {self.change_the_data: 3, self.reload: 1} | ({self.back: 2} if len(self.history) > 1 else {})
        if self.named is not None:
            moves |= {self.escape: 3, self.type: 3, self.confirm: 5}
        else:
            moves |= {self.filter: 2} | ({self.tick: 5, self.tick_all: 2} if self.shown else {})
            moves |= {self.open: 10} if self.ticked & set(self.shown) else {}
        [move] = self.random.choices(list(moves), moves.values())
        self.taken[move.__name__] += 1
        await move()
        assert self.take_mutations() == []
        await self.until_drawn()

    async def until_drawn(self):
        self.shown = await listed(self.client, FILTERS[self.history[-1]])
        await expect(self.page.locator("main [aria-busy]")).to_have_count(0)
        await expect(rows(self.page).locator("td:nth-child(2) a")).to_have_text(self.shown)
        await expect(dialog(self.page)).to_have_count(int(self.named is not None))

    def take_mutations(self):
        sent = [json.loads(body) for body in self.posts]
        self.posts.clear()
        return [each["variables"]["input"] for each in sent if each["query"].startswith("mutation")]

    async def add_worker(self):
        self.ids.append(f"w{len(self.ids):02}")
        await register(self.client, self.ids[-1], labels=labelled(rack=self.random.choice("ab")))

    async def change_the_data(self):
        if len(self.ids) < MOST_WORKERS:
            await self.add_worker()
        some = {"ids": self.random.sample(self.ids, 3), "archived": self.random.random() < 0.3}
        if (wanted := self.random.choice(["ACTIVE", "PAUSED", None])) is None:
            await change_many(self.client, "archiveWorkers", some)
        else:
            await change_many(self.client, "setWorkersStatus", some, status=wanted)

    async def filter(self):
        self.history.append(self.random.choice([each for each in FILTERS if each != self.history[-1]]))
        await self.page.goto(f"{self.client.gateway.base_url}/#/workers{self.history[-1]}")
        self.ticked = set()

    async def back(self):
        await self.page.go_back()
        self.history.pop()
        self.ticked, self.named = set(), None

    async def reload(self):
        await self.page.reload()
        await expect(status(self.page)).to_have_text("Live")
        self.ticked, self.named = set(), None

    async def tick(self):
        id = self.random.choice(self.shown)
        self.ticked ^= {id}
        await self.page.get_by_label(f"Select {id}").set_checked(id in self.ticked)

    async def tick_all(self):
        for id in self.shown:  # Its box is drawn from the others, so they must have been drawn.
            await expect(self.page.get_by_label(f"Select {id}")).to_be_checked(checked=id in self.ticked)
        self.ticked |= set(self.shown)
        await self.page.get_by_label("Select this page").check()

    async def open(self):
        verbs = ["Resume"] if "ARCHIVED" in self.history[-1] else ["Pause", "Drain", "Resume", "Archive"]
        self.verb, self.named = self.random.choice(verbs), [id for id in self.shown if id in self.ticked]
        await expect(self.page.get_by_text(f"{len(self.named)} selected", exact=True)).to_be_visible()
        await button(self.page, self.verb).click()
        await expect(dialog(self.page).get_by_role("listitem")).to_have_text(self.named)

    async def type(self):
        if self.verb in ("Pause", "Drain"):
            await self.page.get_by_label("Note").fill(f"Note {self.random.random()}")

    async def escape(self):
        await self.page.keyboard.press("Escape")
        self.named = None

    async def confirm(self):
        before = await self.versions()
        await expect(dialog(self.page).get_by_role("listitem")).to_have_text(self.named)
        await button(dialog(self.page), self.verb).click()
        refusal = dialog(self.page).get_by_role("alert")
        await expect(refusal.or_(self.page.locator(".notice.good"))).to_be_visible()

        [sent] = self.take_mutations()
        changed = {id for id, _ in (await self.versions()).items() ^ before.items()}
        assert sent["filter"]["ids"] == self.named
        assert changed <= set(self.named)
        if changed:
            await expect(self.page.locator(".notice.good")).to_contain_text(f" {len(changed)} worker")
            self.ticked, self.named = set(), None
        else:
            await expect(refusal).to_contain_text("Nothing was changed")
            await self.escape()

    async def versions(self):
        lists = (await self.client.query(VERSIONS)).values()
        return {worker["id"]: worker["recordVersion"] for each in lists for worker in each["nodes"]}


@pytest.mark.parametrize("seed", [1, 2])
async def test_each_request_touches_exactly_what_its_dialog_named(page, client, seed):
    walk = Walk(page, client, seed)
    for _ in range(8):
        await walk.add_worker()
    await sign_in(page, client, "Workers")
    await walk.until_drawn()

    for _ in range(STEPS):
        await walk.step()

    assert len(walk.taken) == 10, f"Some kind of step was never taken: {walk.taken}"
