"""The job queues beside Muster. They are libraries, so one program is both the queue and its load."""

from bench.servers import BENCH

_BASELINES = BENCH / "baselines"
PEERS = {
    "procrastinate": (_BASELINES / ".venv/bin/python", _BASELINES / "procrastinate_jobs.py"),
    "pgqueuer": (_BASELINES / ".venv/bin/python", _BASELINES / "pgqueuer_jobs.py"),
    "graphile": ("node", _BASELINES / "graphile_jobs.mjs"),
}
