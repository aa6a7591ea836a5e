"""What callers, workers and timers do to tasks and delegations. All of it is written by `save`."""
