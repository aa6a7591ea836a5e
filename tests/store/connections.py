import asyncio

from tests.support.waiting import PATIENCE


async def use_every_connection(pool):
    """Times out if the pool has leaked one."""
    all_are_lent = asyncio.Barrier(pool.size)
    async with asyncio.timeout(PATIENCE):
        await asyncio.gather(
            *(pool.run(lambda _: all_are_lent.wait(), commit=False) for _ in range(pool.size))
        )
