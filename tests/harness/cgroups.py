"""Cgroups of a test's own."""

import contextlib
import uuid
from pathlib import Path

from .needs import need_root, unavailable
from .running import wait_until


def own_cgroups(version):
    """The folders of this process's cgroups, in the hierarchies that are mounted."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for _, point, kind, options, *_ in mounts:
            if version == 2:
                matches = kind == "cgroup2" and not controllers
            else:
                # A new cpuset has no CPUs to run on.
                wanted = set(controllers.split(",")) - {"cpuset", ""}
                matches = kind == "cgroup" and wanted & set(options.split(","))
            if matches:
                yield Path(point + path)
                break


@contextlib.contextmanager
def new_cgroups(parents, path):
    """Makes `path` under each parent, and yields the command that runs another in them all."""

    def remove(folder):
        with contextlib.suppress(OSError):
            folder.rmdir()
        return not folder.exists()

    with contextlib.ExitStack() as cleanup:
        joins = []
        for folder in parents:
            for part in path.split("/"):
                folder /= part
                folder.mkdir()
                cleanup.callback(
                    wait_until, lambda folder=folder: remove(folder), "an empty cgroup"
                )
            joins.append(f"echo $$ > {folder}/cgroup.procs")
        yield ["sh", "-ec", "; ".join([*joins, 'exec "$@"']), "sh"]


@contextlib.contextmanager
def _child(limit, microseconds):
    name = str(uuid.uuid4())
    if limit.name == "cpu.max":
        limit.with_name("cgroup.subtree_control").write_text("+cpu")
    with new_cgroups([limit.parent], name) as inside:
        if microseconds:
            (limit.parent / name / limit.name).write_text(str(microseconds))
        yield inside


@contextlib.contextmanager
def quota(microseconds, children=()):
    """Yields the command that runs another under it, and a reader of cpu.stat. Each of `children`
    is the quota of a cgroup below it, or None, and adds its command to what is yielded."""
    need_root()
    name = f"uringtop-{uuid.uuid4()}"
    for parent in [*own_cgroups(1), *own_cgroups(2)]:
        with new_cgroups([parent], name) as inside:
            for limit in (parent / name / "cpu.cfs_quota_us", parent / name / "cpu.max"):
                if limit.exists():
                    limit.write_text(str(microseconds))
                    lines = limit.with_name("cpu.stat").read_text
                    with contextlib.ExitStack() as stack:
                        below = [stack.enter_context(_child(limit, each)) for each in children]
                        yield inside, lambda f=lines: dict(map(str.split, f().splitlines())), *below
                    return
    unavailable("no cgroup with the cpu controller can be made here")
