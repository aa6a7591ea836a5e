"""Claims: a worker's slot, and with it a machine, taken in one commit."""
