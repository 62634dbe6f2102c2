"""The file behind a punt, a slow submit or a blocked loop, and provided-buffer rings."""

import json

import pytest

from exporting import Exporter, Shell
from harness import need_root, run, stat, workload

HOSTILE = 'a "b",\x1b[2J\n=c'
SHOWN = 'a "b",\\x1b[2J\\x0a=c'


def culprits(case, **options):
    return [workload("culprits"), case, *(f"{key}={value}" for key, value in options.items())]


def finding(snapshot, name):
    [found] = [found for found in snapshot["findings"] if found["id"] == name]
    return found


def forced(path, **options):
    return culprits("appends", file=path, **{"async": 1}, **options)


def test_a_punt_names_its_file_as_text(scratch):
    snapshot = stat("--", *forced(scratch / HOSTILE, count=200))
    path = f"{scratch.resolve()}/{SHOWN}"
    blamed = snapshot.process().by("files", "trouble", "op", "reason", "file", trouble="punt")
    assert blamed == {("punt", "write", "forced", path): 200}
    found = finding(snapshot, "worker-punts")
    assert found["evidence"]["file"] == path
    assert path in found["summary"]


@pytest.mark.parametrize(("direct", "reason"), [(0, "buffered_write"), (1, "extends")])
def test_a_punt_on_ext4_gives_its_reason(tmp_path, direct, reason):
    need_root()
    image, folder = tmp_path / "image", tmp_path / "mounted"
    folder.mkdir()
    mount = (
        'truncate -s 16M "$1" && mkfs.ext4 -q "$1" && mount -o loop "$1" "$2" && shift 2 && "$@"'
    )
    command = culprits("appends", file=folder / "log", count=50, direct=direct)
    snapshot = stat("--", "unshare", "--mount", "sh", "-c", mount, "sh", image, folder, *command)
    blamed = snapshot.process(comm="culprits").by(
        "files", "reason", "filesystem", "file", trouble="punt"
    )
    assert blamed == {(reason, "ext4", str(folder.resolve() / "log")): 50}


def test_many_files_keep_the_table_small_and_its_total_whole(scratch):
    process = stat("--", *forced(scratch / "file", files=600, count=1)).process()
    punts = process.by("files", "file", trouble="punt")
    assert sum(punts.values()) == 600
    assert punts["(other)"] > 0
    assert len(punts) < 600


@pytest.mark.alone
def test_a_slow_submit_names_the_file_that_took_the_time(scratch):
    large = scratch.resolve() / "large"
    snapshot = stat("--", *culprits("copies", file=large, decoy=scratch / "small", count=2))
    blamed = snapshot.process().by("files", "op", "reason", "file", trouble="submit")
    assert set(blamed) == {("read", "inline", str(large))}


@pytest.mark.parametrize("is_loop", [True, False])
def test_only_an_event_loop_is_blocked_by_a_file(scratch, is_loop):
    log = scratch.resolve() / "log"
    process = stat("--", *culprits("syncs", file=log, loop=int(is_loop))).process()
    assert process.total("syscalls", name="fsync") == 20
    blamed = process.by("files", "trouble", "reason", "file", op="fsync")
    assert set(blamed) == ({("blocked", "sync", str(log))} if is_loop else set())


def test_explain_names_the_file(scratch):
    need_root()
    log = scratch.resolve() / "log"
    answer = run("explain", "--exact", "--json", "--", *forced(log, count=500)).stdout
    [blame] = [it for it in json.loads(answer)["runs"][0]["files"] if it["trouble"] == "punt"]
    assert (blame["file"], blame["reason"], blame["share"]) == (str(log), "forced", 1)


def test_a_path_is_never_a_label(scratch):
    with Shell() as shell, Exporter("--exact", "-p", shell.pid, "-i", 0.1) as exporter:
        shell.run(*forced(scratch / "private", files=3, count=10))
        page = exporter.scrape_until(
            lambda page: page.total("files_total", trouble="punt") == 30, "the punts"
        )
    assert "private" not in page.text


@pytest.mark.parametrize("group", [0, 5, 40_000])
def test_the_low_water_mark_is_what_the_burst_left(group):
    process = stat("--", *culprits("bursts", entries=16, burst=10, group=group)).process()
    [ring] = process.rows("buffer_rings")
    assert (ring["group"], ring["buffer_bytes"], ring["refusals"]) == (group, 64, 0)
    assert ring["entries"] - ring["most_empty"] == 6


def test_the_size_that_is_advised_is_the_least_that_avoids_enobufs():
    def refusals(entries):
        snapshot = stat("--", *culprits("bursts", entries=entries, burst=100))
        return snapshot, snapshot.process().total("errors", errno="ENOBUFS")

    snapshot, count = refusals(16)
    assert snapshot.process().total("buffer_rings", "refusals") == count
    needed = finding(snapshot, "op-errors")["evidence"]["entries_needed"]
    assert (refusals(needed)[1] == 0, refusals(needed // 2)[1] == 0) == (True, False)
