"""Schedules: putting them, reading them, and submitting their tasks."""
