"""The client for code that has no event loop. Each class is a thin wrapper of an asynchronous one."""
