"""The real program in a real terminal. cli/src/view/tests.rs checks what each page holds."""

import os
import re
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import URINGTOP, Background, loaded, need_root, run, tool, wait_until, workload

# Runs its arguments as a job, then says how that ended and whether the terminal is as it was.
SHELL = """
    before=$(stty -g)
    sh -c 'echo $$ > pid; exec "$@"' sh "$@"
    status=$?
    [ "$(stty -g)" = "$before" ] && echo "status $status, modes restored"
    exec cat
"""


class Terminal:
    """uringtop in an 80x24 pane of a tmux server of its own."""

    def __init__(self, folder, *arguments, environment=()):
        self.folder = Path(folder)
        settings = ["-u", "NO_COLOR", "LC_ALL=C.UTF-8", *environment]
        command = ["sh", "-c", SHELL, "sh", "env", *settings, URINGTOP, *arguments]
        size = ["-x", "80", "-y", "24"]
        self.tmux("new-session", "-d", *size, "-c", folder, shlex.join(map(str, command)))

    def tmux(self, *arguments, check=True):
        server = [tool("tmux"), "-u", "-f", os.devnull, "-S", self.folder / "socket"]
        return subprocess.run([*server, *arguments], check=check, capture_output=True).stdout

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options).decode()

    def shows(self, pattern, *options):
        try:
            return wait_until(lambda: re.search(pattern, self.screen(*options)), pattern, 60)
        except AssertionError:
            pytest.fail(f"{pattern!r} never showed on\n{self.screen()}")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def escape_to(self, pattern):
        """A key sent right after Esc would read as Alt and that key."""
        self.press("Escape")
        self.shows(pattern)

    @property
    def pid(self):
        return int((self.folder / "pid").read_text())

    def ends_cleanly(self, status=0):
        self.shows(f"status {status}, modes restored")
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == b"0 1\n"


@pytest.fixture
def terminal():
    need_root()
    opened = []
    # A socket's path must be short, which pytest's own folders are not.
    with tempfile.TemporaryDirectory(prefix="uringtop-") as folder:

        def open_terminal(*arguments, **options):
            opened.append(Terminal(folder, *arguments, **options))
            return opened[-1]

        yield open_terminal
        for each in opened:
            each.tmux("kill-server", check=False)


@pytest.fixture
def ring():
    """A process that sends its poller about 20 NOPs a second."""
    with Background(workload("pathology"), "sqpoll-spin", "ms=600000") as process:
        yield process


@pytest.fixture
def idle():
    with Background("sleep", "600") as process:
        yield process


def test_one_pid_opens_its_process_and_every_key_leads_somewhere(terminal, ring):
    view = terminal("-i", "0.3", "-p", ring.pid)
    view.shows(rf"pathology {ring.pid} io_uring")
    view.press("a", "3")
    view.shows(r"totals of[\s\S]*nop +inline +~?[1-9]")
    view.press("End")
    view.shows("SQPOLL")
    view.press("4")
    view.shows(r"iou-sqp-\d+ +sqpoll")
    view.press("f")
    view.shows("warn sqpoll-spin +pathology")
    view.press("?")
    view.shows("open a process")
    view.press("?")
    view.shows("Threads")
    view.escape_to(rf"{ring.pid}!pathology +io_uring")
    view.press("q")
    view.ends_cleanly()


def test_two_pids_open_side_by_side_and_follow_a_resize(terminal, ring, valkey):
    view = terminal("-i", "0.2", "-p", valkey.pid, ring.pid)
    view.shows(rf"valkey.* pathology {ring.pid}[\s\S]*CHANGE")
    view.escape_to("MODEL +APP%")
    view.tmux("resize-window", "-x", "140", "-y", "40")
    view.shows(r"MODEL +CPU% .*CPU/OP(.*\n){38}.*q Quit")
    view.tmux("resize-window", "-x", "30", "-y", "6")
    view.shows(r"\A uringtop(.*\n){5}.*q Quit")


def test_two_servers_lead_with_their_requests_and_latency(terminal):
    with loaded("epoll", rate=200) as epoll, loaded("uring", rate=200) as uring:
        view = terminal("--exact", "-p", epoll, uring)
        figures = r" +\S+ requests/s +p50 +\d\S+ +p99 +\d\S+\n.*\n"
        view.shows(rf"\A.*\n resp-epoll{figures} resp-uring{figures}[\s\S]*CHANGE")


def test_the_whole_host_can_be_filtered_down_to_one_process(terminal, ring):
    view = terminal("-i", "0.2")
    view.shows("PID.COMMAND")
    view.press("/", *str(ring.pid), "Enter")
    view.shows(rf'{ring.pid}.pathology[\s\S]*match "{ring.pid}"')


def test_measuring_goes_on_behind_a_pause(terminal, idle):
    view = terminal("-i", "0.05", "-p", idle.pid)
    view.shows("rates over")
    view.press("a", "Space")
    frozen = view.shows(r"PAUSED +(totals of \S+)")[1]
    run("stat", "--", "sleep", "0.3")
    assert frozen in view.screen()
    view.press("Space")
    view.shows(rf"\A(?!.*PAUSED)(?!.*{frozen}).*totals of")


def test_without_colour_and_utf8_it_sends_neither(terminal, ring):
    view = terminal("-i", "0.2", "-p", ring.pid, environment=["NO_COLOR=1", "LC_ALL=C"])
    styled = view.shows(r"[\s\S]*iiii[\s\S]*", "-e")[0]
    codes = {code for codes in re.findall(r"\x1b\[([\d;]*)m", styled) for code in codes.split(";")}
    assert styled.isascii()
    assert codes <= {"", "0", "1", "2", "4", "7", "39", "49"}


@pytest.mark.parametrize("ending", ["C-c", signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT], ids=str)
def test_every_ending_restores_the_terminal(terminal, idle, ending):
    view = terminal("-i", "0.1", "-p", idle.pid)
    view.shows("rates over")
    if isinstance(ending, str):
        view.press(ending)
    else:
        os.kill(view.pid, ending)
    view.ends_cleanly()


def test_it_ends_with_its_terminal(terminal, idle):
    view = terminal("-i", "0.1", "-p", idle.pid)
    view.shows("rates over")
    program = Path(f"/proc/{view.pid}/exe")
    view.tmux("kill-server")
    wait_until(lambda: not program.exists(), "uringtop to end")


def test_a_command_keeps_off_the_screen_and_leaves_its_output_and_a_summary(terminal):
    script = "echo out-$?; echo err-$? >&2; cat; until [ -e go ]; do sleep 0.05; done; exit 5"
    view = terminal("-i", "0.1", "--", "sh", "-c", script)
    view.shows(r"\d sleep +other")
    assert "out-0" not in view.screen() and "err-0" not in view.screen()
    (view.folder / "go").touch()
    view.ends_cleanly(status=5)
    view.shows(r"out-0\nerr-0\nuringtop: \S+ from", "-S", "-")


def test_an_error_is_left_on_the_screen(terminal):
    view = terminal("--", "./missing")
    view.shows(r"uringtop: .*missing[\s\S]*modes restored")


def test_a_replay_steps_and_seeks(terminal, tmp_path):
    recording = tmp_path / "run.jsonl.zst"
    load = [workload("pathology"), "epoll-busy-loop", "near=1", "ms=1000"]
    run("record", "-i", "0.05", "-o", recording, "--", *load)
    view = terminal("replay", recording)
    view.shows(r"ended .* (\S+) of \1")
    view.press("Space", "g")
    first = view.shows(r"paused .* (\S+) of (?!\1)")[1]
    view.press(".", "+")
    view.shows(rf"paused +2x .* (?!{first})\S+ of")
    view.press(",")
    view.shows(rf" {first} of")
    view.press("q")
    view.ends_cleanly()
