"""Measures each case at a size N and at 10 N, each time on a new database."""

import argparse
import asyncio
from collections.abc import Awaitable, Callable, Sequence

from bench.growth import background, families, operations, schedules, usage
from bench.growth.figures import Figures
from bench.scratch import DATABASES, scratch_database
from tests.execution.sites import Site, open_site

Case = Callable[[Site, int], Awaitable[Figures]]
"""Its docstring is its title."""

_SIZES: dict[Case, int] = {
    operations.claims: 100,
    operations.delegations: 100,
    operations.leases: 500,
    operations.waiters: 100,
    families.children: 1_000,
    families.cancel: 1_000,
    families.retry: 1_000,
    background.expiry: 100,
    background.polling: 2_000,
    background.prune: 20_000,
    background.drain: 500,
    schedules.schedules: 1_000,
    usage.usage: 100_000,
}
_CASES = {case.__name__: case for case in _SIZES}


async def _measure(kind: str, case: Case, size: int) -> Figures:
    async with scratch_database(kind) as database, open_site(database) as site:
        return await case(site, size)


async def _run(kinds: Sequence[str], cases: Sequence[Case]) -> None:
    print(f"{'database':<10}{'work':<60}{'N':>7}{'ms at N':>10}{'at 10 N':>10}{'ratio':>7}")
    for kind in kinds:
        for case in cases:
            size = _SIZES[case]
            at_n, at_10_n = await _measure(kind, case, size), await _measure(kind, case, 10 * size)
            for name in at_n:
                title, small, large = f"{case.__doc__}: {name}", 1000 * at_n[name], 1000 * at_10_n[name]
                figures = f"{size:>7,}{small:>10,.2f}{large:>10,.2f}{large / small:>7.1f}"
                print(f"{kind:<10}{title:<60}{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.growth", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_CASES, default=_CASES, help="all by default")
    parser.add_argument("--database", choices=DATABASES, help="both by default")
    options = parser.parse_args()
    kinds = [options.database] if options.database else DATABASES
    asyncio.run(_run(kinds, [_CASES[name] for name in options.only]))


if __name__ == "__main__":
    main()
