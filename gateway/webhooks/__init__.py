"""Delivers webhooks, while this gateway is on duty."""
