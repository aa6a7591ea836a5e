"""What a pool's page says of its caps, and of a drain."""

from playwright.async_api import expect

from tests.browser.dashboard import button, confirm, notice, title, visit


async def test_a_pool_at_its_cap_on_machines_names_that_cap(page, make_pool):
    pool = await make_pool(max=3, spend={"max_concurrent_workers": 1})
    await pool.acquire()

    await visit(page, pool.client, f"pools/{pool.name}")

    await expect(page.get_by_role("main")).to_contain_text(
        "It refuses new leases: it is full, and max_concurrent_workers caps it at 1 machine."
    )


async def test_huge_caps_are_shown_as_numbers(page, make_pool):
    pool = await make_pool(spend={"max_worker_seconds": 10**15, "max_concurrent_workers": 2**31 - 1})
    await pool.acquire()

    await visit(page, pool.client, f"pools/{pool.name}")

    await expect(page.get_by_role("main")).to_contain_text("of 11,574,074,074 d")
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_a_drain_that_waits_for_a_lease_says_so(page, make_pool):
    pool = await make_pool()
    await pool.acquire()
    await visit(page, pool.client, f"pools/{pool.name}")

    await button(page, "Drain").click()
    await confirm(page, "Drain")

    await expect(notice(page)).to_contain_text("The pool is draining, with 1 lease still open.")


async def test_resuming_a_pool_that_still_refuses_says_so(page, make_pool):
    pool = await make_pool(spend={"max_worker_seconds": 1})
    lease = await pool.acquire()
    await pool.until(lambda pool: pool["refusing"], "refusing")
    await pool.release(lease)
    await pool.command("drainPool")
    await visit(page, pool.client, f"pools/{pool.name}")

    await button(page, "Resume").click()

    await expect(notice(page)).to_contain_text("The pool is resumed, but it refuses new leases: it has spent")
    await expect(title(page)).to_contain_text("Refusing")
