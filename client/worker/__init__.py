"""Being a worker: staying ready, and carrying each run from its beginning to its settlement."""
