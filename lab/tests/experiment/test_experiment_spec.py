import os
from pathlib import Path

import pytest

from uringtop import InputError
from uringtop.experiment.plan import fill
from uringtop.experiment.spec import read_experiment

SHIPPED = sorted((Path(__file__).parents[2] / "experiments").glob("*.toml"))
VARIANTS = '\n[[variant]]\nname = "a"\n[[variant]]\nname = "b"\n'
LOAD = 'load = "true"\n'
PAIRED = LOAD + "paired = true\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "test.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_experiment(path, **options)

    return read


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LOAD + "repeat = 3" + VARIANTS, "repeat: unknown key; did you mean repeats?"),
        (LOAD + "repeats = 0" + VARIANTS, "repeats = 0: give a whole number"),
        (LOAD + "repeats = true" + VARIANTS, "repeats = True"),
        (LOAD + "timeout = nan" + VARIANTS, "timeout = nan"),
        (LOAD + VARIANTS + "sever = 'x'", "variant[2].sever: unknown key; did you mean server?"),
        (LOAD + VARIANTS + "server = 'x'", "variant[2].ready: give a command"),
        (LOAD + VARIANTS + "load = 'run {dpeth}'", "variant[2].load: {dpeth} has no value"),
        (LOAD + VARIANTS + "load = ['ls', '-l']", "variant[2].load = ['ls', '-l']: give text"),
        (LOAD + VARIANTS + "load = 'echo \"'", "the shell cannot parse it"),
        (LOAD + VARIANTS + "load_cpus = '99999'", "load_cpus = '99999': CPU 99999 is not among"),
        (LOAD + VARIANTS + "load_cpus = '3-1'", "load_cpus = '3-1': give CPUs"),
        (LOAD + VARIANTS + "server_cpus = 'first-half'", "server_cpus: there is no server"),
        (LOAD + VARIANTS + "cache = 'cold'", "variant[2].files: list the files"),
        (LOAD + VARIANTS + "cache = 'hot'", "variant[2].cache"),
        (LOAD + VARIANTS + "result = 'none'", "variant[2].operations"),
        (LOAD + VARIANTS + "pattern = '(?P<ops>.)'", "name its groups"),
        (LOAD + VARIANTS + "pattern = '('", "give a regular expression"),
        (LOAD + VARIANTS + "vars.port = 1", "variant[2].vars.port"),
        (LOAD + VARIANTS + VARIANTS, "variant.name: 'a' and 'a'"),
        (LOAD + "[variant]\nname = 'a'", "double brackets"),
        (LOAD + "[[variant]]", "variant[1].name"),
        (LOAD + "sweep.n = []" + VARIANTS, "sweep.n: give a list"),
        (LOAD + "sweep.n = [1, 1]" + VARIANTS, "sweep: 'n=1' and 'n=1'"),
        (LOAD + "sweep = 3" + VARIANTS, "sweep: give a table"),
        (LOAD + "".join(f"sweep.v{n} = [1, 2]\n" for n in range(60)) + VARIANTS, "more than 1000"),
        (LOAD + "quick.vars.n = 1" + VARIANTS, "quick.vars.n: unknown key"),
        (LOAD + "setup = 'x {port}'" + VARIANTS, "setup: {port} has no value"),
        ("load = '{a}'\nvars = { a = '{b}', b = '{a}' }" + VARIANTS, "load: {a} has no value"),
        (LOAD + "paired = 'yes'" + VARIANTS, "paired = 'yes': give true or false"),
        (LOAD + "precision = 2" + VARIANTS, "precision: it is for paired turns"),
        (LOAD + VARIANTS + "pause = false", "pause: it is for paired turns"),
        (PAIRED + "precision = 0.02" + VARIANTS, "precision = 0.02: give a percentage"),
        (PAIRED + "time_limit = '3m'" + VARIANTS, "time_limit = '3m': give a number"),
        (PAIRED + "traced_rounds = -1" + VARIANTS, "traced_rounds = -1: give a whole number"),
        (PAIRED + "timings = false" + VARIANTS, "paired: turns compare times"),
        (PAIRED + "[[variant]]\nname = 'a'", "paired: add a second [[variant]]"),
        (PAIRED + "server = 'x'\nport = 6379" + VARIANTS, "port = 6379: paired servers are all up"),
        (VARIANTS, "variant[1].load: give the command"),
        (LOAD, "variant: add a [[variant]]"),
        ("load = true true", "line 1"),
        (b"\xff\xfe", "not TOML in UTF-8"),
        (b"#" * (2 << 20), "larger than 1 MiB"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_names_its_key(read, content, message):
    with pytest.raises(InputError) as raised:
        read(content)
    assert message in str(raised.value)
    assert "test.toml" in str(raised.value)


def test_a_file_saved_on_windows_reads_like_a_clean_one(read):
    clean = 'load = """\none \\\ntwo\nthree"""' + VARIANTS
    assert read("\ufeff" + clean.replace("\n", "\r\n")) == read(clean)


def test_later_layers_win(read):
    content = """
        load = "{a} {b} {c} {d} {e}"
        vars = { a = "top", b = "top", c = "top", d = "top", e = "top" }
        sweep.d = [1, 2]
        [[case]]
        name = "only"
        vars = { b = "case", c = "case" }
        [[variant]]
        name = "one"
        vars = { c = "variant", e = "variant" }
    """
    cases = read(content, variables={"e": "set"}).cases
    assert {case.name: case.variants["one"].load for case in cases} == {
        "only, d=1": "top case variant 1 set",
        "only, d=2": "top case variant 2 set",
    }
    assert [case.name for case in read(content, variables={"d": "7"}).cases] == ["only, d=7"]
    with pytest.raises(InputError, match="--set f: unknown"):
        read(content, variables={"f": "1"})


def test_the_shells_braces_are_left_alone(read):
    load = "awk '{ print }' ${HOME} {{tag}} {file}"
    [case] = read(f'load = "{load}"\nvars.file = "{{data}}/x"' + VARIANTS).cases
    assert fill(case.variants["a"].load, {"data": "/d"}) == "awk '{ print }' ${HOME} {tag} /d/x"


def test_the_halves_share_out_the_cpus(read):
    keys = "server = 'x {port}'\nserver_cpus = 'first-half'\nload_cpus = 'second-half'"
    recipe = read(LOAD + keys + VARIANTS).cases[0].variants["a"]
    assert {*recipe.server_cpus, *recipe.load_cpus} == os.sched_getaffinity(0)


@pytest.mark.parametrize(
    ("keys", "options", "expected"),
    [
        ("", {}, (100, 0, 0)),
        ("precision = '2%'", {}, (100_000, 2, 600)),
        ("precision = 2\nrepeats = 50", {}, (50, 2, 0)),
        ("precision = 2\ntime_limit = 9", {"repeats": 7}, (7, 0, 0)),
        ("repeats = 50", {"time_limit": 30}, (100_000, 0, 30)),
        ("precision = 2\ntime_limit = 9", {"quick": True}, (2, 0, 0)),
    ],
)
def test_what_ends_a_paired_case(read, keys, options, expected):
    found = read(PAIRED + keys + VARIANTS, **options)
    assert (found.repeats, found.pairing.precision, found.pairing.time_limit) == expected


def test_an_option_for_paired_turns_is_refused_without_them(read):
    with pytest.raises(InputError, match="--time-limit: it is for paired turns"):
        read(LOAD + VARIANTS, time_limit=5)


def test_the_shipped_experiments_are_valid():
    assert len(SHIPPED) >= 9
    for path in SHIPPED:
        full, quick = (read_experiment(path, quick=q) for q in (False, True))
        assert 0 < quick.repeats < full.repeats
        assert full.warnings == quick.warnings == ()
