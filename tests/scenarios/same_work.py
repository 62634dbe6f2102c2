"""The same work gives the same count of operations under every I/O model."""

import functools
import json

from harness import run

from .table import scenario, since


@functools.cache
def terms():
    definition = json.loads(run("generate", "measures").stdout)["operation"]
    return definition["by_syscall"] + definition["by_ring"]


def operations(ledger):
    """By the definition that uringtop exports."""

    def amount(term):
        rows = ledger.rows(term["table"])
        for wanted in term["filters"]:
            rows = [row for row in rows if row[wanted["key"]] in wanted["values"]]
        return term["sign"] * sum(row[term["column"]] for row in rows)

    return sum(map(amount, terms()))


def counts_the_work(outcome):
    """After its work, the workload reads one file in /proc for each of its threads."""
    own_reads = 1 + outcome.truth["workers"]
    assert operations(outcome.process) == outcome.truth["operations"] + own_reads


for model in ("blocking", "epoll", "uring", "poll", "multishot", "skip", "zerocopy"):
    scenario(f"same-echoes-{model}", f"echoes model={model}", held=True)(counts_the_work)
for model in ("blocking", "aio", "uring", "skip"):
    scenario(f"same-blocks-{model}", f"blocks model={model}", held=True)(counts_the_work)
scenario("same-despite-nudges", "nudges", held=True)(counts_the_work)
for model in ("read", "sendfile", "range", "splice", "uring"):
    scenario(f"same-copies-{model}", f"copies model={model}", held=True)(counts_the_work)
scenario("same-despite-commands", "commands", held=True, where=since(6, 7))(counts_the_work)


def receives_5000_bytes(outcome, op):
    """In 50 messages, and one more CQE for the stream's end."""
    counts_the_work(outcome)
    columns = ("count", "empty", "bytes")
    assert [outcome.process.total("completions", name, op=op) for name in columns] == [51, 1, 5000]


for name, arguments, op, where in [
    ("framed", "framed", "recvmsg", since(6, 1)),
    ("framed-before-attach", "framed early=1", "recvmsg", since(6, 1)),
    (
        "recv-zc",
        "recv_zc",
        "recv_zc",
        lambda machine: machine.is_guest and machine.version >= (7, 1),
    ),
]:
    scenario(name, arguments, held=True, expect={"op": op}, where=where)(receives_5000_bytes)
