"""Puts each draft to the person at this terminal. In this folder: `python reviewer.py`."""

from models import Review

from muster.client import SyncRun, connect_sync


def review(_run: SyncRun, draft: str) -> Review:
    print(f"{draft!r}\nPress Enter to approve it, or type a better answer.", flush=True)
    return Review(correction=input() or None)


if __name__ == "__main__":
    with connect_sync() as muster:
        muster.workers.register("reviewer", kind="HUMAN")
        muster.workers.serve("reviewer", review)
