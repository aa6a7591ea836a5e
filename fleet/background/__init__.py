"""Background jobs: who runs them, when they wake, and how they survive failures."""
