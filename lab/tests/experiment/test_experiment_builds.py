"""A resumed experiment never mixes the results of two builds."""

import platform

import pytest

from uringtop.errors import InputError
from uringtop.experiment.outcome import Outcome
from uringtop.experiment.rounds import Round
from uringtop.experiment.spec import experiment_from
from uringtop.experiment.store import Store

ELF = "\x7fELF"


@pytest.fixture
def resume(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")

    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).unlink(missing_ok=True)
        (tmp_path / name).write_text(content)
        (tmp_path / name).chmod(0o755)

    def run(load, outcome=None):
        experiment = experiment_from({"load": load, "variant": [{"name": "a"}]}, tmp_path)
        store = Store(tmp_path / "out")
        with store.opened_for(experiment):
            store.check_builds(experiment, "uringtop")
            store.rounds(experiment.cases[0]).append(
                Round(1, False, 1, {"a": outcome or Outcome()})
            )

    write("start.sh", "exec ./server")
    run.write = write
    return run


@pytest.mark.parametrize(
    ("load", "file", "content"),
    [
        ("taskset -c 0 ./server --fast", "server", ELF),
        ("cd . && server", "bin/server", ELF),
        ("'./my server' 1", "my server", ELF),
        ("sh start.sh", "server", ELF),
        ("python3 server.py", "server.py", "pass"),
        ("java -jar app.jar", "app.jar", "PK"),
        ("java -cp classes:lib/'*' Main", "lib/netty.jar", "PK"),
        ("java -cp classes:lib/'*' Main", "classes/a/Main.class", "code"),
        ("LD_PRELOAD=./fast.so true", "fast.so", ELF),
        ("true", "bin/uringtop", ELF),
    ],
)
def test_a_changed_program_is_refused_and_an_identical_rebuild_is_not(resume, load, file, content):
    for _ in range(2):
        resume.write(file, content)
        resume(load)
    resume.write(file, content + "2")
    with pytest.raises(InputError, match=f"{file.rpartition('/')[2]} has changed.*new folder"):
        resume(load)


def test_data_may_change_and_so_may_a_program_that_only_failed(resume):
    for content, outcome in (("1", Outcome(error="crashed")), ("2", None)):
        resume.write("server", ELF + content)
        resume("./server table.db", outcome)
    for content in "12":
        resume.write("table.db", content)
        resume("./server table.db")


def test_a_rebuilt_kernel_of_the_same_release_is_refused(resume, monkeypatch):
    resume("true")
    monkeypatch.setattr(platform, "version", lambda: "#2 SMP")
    with pytest.raises(InputError, match="kernel"):
        resume("true")
