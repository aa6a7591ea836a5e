"""The client for code that has no event loop. Each class is a thin layer over its asynchronous wrapped."""
