"""A Python function as a worker: how it is called, and what its `Run` does."""
