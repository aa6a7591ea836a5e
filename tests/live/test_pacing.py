"""A tenant's live queries take a quarter of the time at most, and the costly ones give way."""

import math

import pytest

from muster.gateway.fairness.pacer import SHARE, Pace, Pacer, fair_share


class Stopwatch:
    time = 0.0

    def __call__(self):
        return self.time


def paced(*costs, interval=0.25):
    """A pacer that has twice seen an execution of each cost."""
    now = Stopwatch()
    pacer, paces = Pacer(now), [Pace(interval) for _ in costs]
    pacer.paces.update(paces)
    for pace, cost in 2 * list(zip(paces, costs, strict=True)):
        with pacer.executing(pace):
            now.time += cost
    return pacer, paces, now


@pytest.mark.parametrize(
    ("demands", "share"),
    [([], math.inf), ([1, 2], math.inf), ([9], 4), ([1, 9], 3), ([9, 9], 2), ([9, 1, 9], 1.5)],
)
def test_the_modest_get_what_they_ask_and_the_rest_is_split(demands, share):
    assert fair_share(demands, 4) == share


@pytest.mark.parametrize("costs", [[2], [0.001, 0.5, 0.5], [0.01] * 100, [0.0001] * 100 + [1] * 100])
def test_together_they_take_the_share(costs):
    pacer, paces, _ = paced(*costs)

    assert sum(pace.cost / (pace.cost + pacer.rest(pace)) for pace in paces) == pytest.approx(SHARE)


def test_a_cheap_query_keeps_its_interval_beside_costly_ones():
    pacer, (cheap, costly, _), _ = paced(0.001, 0.5, 0.5)

    assert pacer.rest(cheap) == 0.25
    assert pacer.rest(costly) > 3


def test_one_stall_is_not_held_against_a_query():
    pacer, (pace,), now = paced(0.001)
    with pacer.executing(pace):
        now.time += 9

    assert pacer.rest(pace) == 0.25


def test_queries_that_overlap_split_the_time():
    pacer, (one, other), now = paced(9, 9)
    with pacer.executing(one):
        now.time += 1
        with pacer.executing(other):
            now.time += 2

    assert (one.cost, other.cost) == (2, 1)
