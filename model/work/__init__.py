"""Tasks and delegations: one record, the events that happen to it, and `step`, which decides what they do."""
