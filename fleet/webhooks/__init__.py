"""Webhooks: putting them, and storing how far each has got. The gateway makes the calls."""
