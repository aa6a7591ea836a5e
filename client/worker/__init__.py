"""The worker loop that functions and commands share: readiness, polls, renewals, settlements and signals."""
