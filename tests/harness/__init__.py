"""What the end-to-end tests share. The fixtures are in conftest.py."""

from .known import Held, known
from .ledger import Process, Snapshot
from .needs import need_root, unavailable
from .paths import BUILD, ROOT, URINGTOP, tool, workload
from .running import PATIENCE, Background, Uringtop, run, stat, state_of, wait_until
from .servers import Netty, Postgres, Valkey, free_port, loaded, output_of, wrk_requests

__all__ = [
    "BUILD",
    "PATIENCE",
    "ROOT",
    "URINGTOP",
    "Background",
    "Held",
    "Netty",
    "Postgres",
    "Process",
    "Snapshot",
    "Uringtop",
    "Valkey",
    "free_port",
    "known",
    "loaded",
    "need_root",
    "output_of",
    "run",
    "stat",
    "state_of",
    "tool",
    "unavailable",
    "wait_until",
    "workload",
    "wrk_requests",
]
