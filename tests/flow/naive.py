"""What should hold of throttles and lanes, worked out the slow way."""

from collections import Counter

from muster.model.work.lanes import Level, pause_id, turn_id
from muster.model.work.queues import NO_OFFER
from muster.model.work.states import WorkState


def check_rows(rows):
    for check in (_check_counts, _check_sizes, _check_bounds, _check_what_is_set_aside):
        check(rows)


def check_start(before, task):
    """Of the rows just before a run of the task began."""
    assert not any(map(before.is_full, task.throttles)), "no throttle is exceeded"


def check_taken(rows, work_id, choices):
    """Whose turn it is, `test_fairness` checks."""
    assert bool(work_id) == bool(choices), (
        "no task waits while a worker, its throttles and a machine are free"
    )
    if work_id:
        assert work_id in choices
        taken = rows.work[work_id]
        assert taken.priority == rows.work[choices[0]].priority, "priority comes before fairness"
        alike = [each for each in choices if _share_of(rows.work[each]) == _share_of(taken)]
        assert work_id == alike[0], "the tasks of one key go by age"


def _share_of(work):
    """Work that is kept for one worker goes with that which has no key."""
    return None if work.reserved_until or not work.fairness_key else (work.fairness_key, work.queue_id)


def _check_counts(rows):
    def counted(tasks):
        return sum(each.has_open_run for each in tasks), sum(each.state is WorkState.QUEUED for each in tasks)

    for throttle in rows.throttles.values():
        users = [
            each for each in rows.tasks.values() if throttle.name in {use.name for use in each.throttles}
        ]
        assert (throttle.running, throttle.queued) == counted(users), "a throttle's totals"
        assert throttle.users == sum(each.is_open or each.has_open_run for each in users)
        assert not (throttle.is_deleted and throttle.users)
    for use in {use for task in rows.tasks.values() for use in task.throttles}:
        bucket = rows.buckets.get(use.id)
        users = [each for each in rows.tasks.values() if use in each.throttles]
        assert ((bucket.running, bucket.queued) if bucket else (0, 0)) == counted(users), "no place is leaked"
    assert all(each.running or each.queued or each.wake_at for each in rows.buckets.values()), (
        "none is left over"
    )


def _check_sizes(rows):
    children = Counter(task.line for task in rows.queued if task.lane)
    lanes = set(children)
    children.update(node.parent for node in rows.nodes.values() if node.level is not Level.GATE)
    assert all(node.size == children[node.own_line] > 0 for node in rows.nodes.values())
    assert {node.own_line for node in rows.nodes.values()} == set(children), "nothing is without its parent"
    assert sum(size.lanes for size in rows.sizes.values()) == len(lanes)
    flows = [
        node.terms for node in rows.nodes.values() if node.level is Level.FLOW and node.terms.fairness_key
    ]
    assert {each.id: each.flows for each in rows.turns.values()} == Counter(map(_turn_of, flows))


def _turn_of(terms):
    return turn_id(terms.queue_id, terms.rank, terms.fairness_key)


def _check_bounds(rows):
    for task in rows.queued:
        if task.lane and task.deadline > rows.now:
            lane = rows.nodes[task.line]
            flow = rows.nodes[lane.parent]
            gates = [node for node in rows.nodes.values() if node.own_line == flow.parent]
            turn = rows.turns[_turn_of(task.lane)].position if task.fairness_key else task.arrival
            assert lane.bound <= (task.rank, task.arrival)
            assert len(gates) == len(rows.queues[task.queue_id].anchors)
            assert all(gate.bound <= flow.bound <= (task.rank, turn) < NO_OFFER for gate in gates)


def _check_what_is_set_aside(rows):
    holders = {each.id for each in rows.buckets.values() if each.is_holding}
    holders |= {pause_id(each.name) for each in rows.throttles.values() if each.is_paused}
    assert {node.shut_by for node in rows.nodes.values()} <= {None, *holders}, "what is set aside comes back"
