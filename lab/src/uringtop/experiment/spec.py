"""Reads an experiment's TOML file. Every mistake is found here, and named by its key."""

import copy
import itertools
import math
import re
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from uringtop.errors import InputError
from uringtop.experiment import values
from uringtop.experiment.plan import BUILT_IN, Case, Experiment, Pairing, Recipe, slug
from uringtop.experiment.variables import Layer, Scope, hint, review

MAX_FILE_BYTES = 1 << 20
MAX_RECIPES = 1000
MAX_REPEATS = 1000
MAX_ROUNDS = 100_000
TRACED_ROUNDS = 8
#: For a precision that a noisy machine may never reach.
DEFAULT_TIME_LIMIT = 600
WEEK_SECONDS = 7 * 86_400

RECIPE_KEYS: Mapping[str, values.Check] = {
    "server": values.command,
    "ready": values.command,
    "port": values.whole(65_535),
    "warmup": values.command,
    "load": values.command,
    "server_cpus": values.cpus,
    "load_cpus": values.cpus,
    "cache": values.cache,
    "files": values.texts,
    "result": values.text,
    "pattern": values.pattern,
    "operations": values.positive(1e18),
    "operation": values.text,
    "same_output": values.flag,
    "probes": values.probes,
    "timeout": values.positive(WEEK_SECONDS),
    "ready_timeout": values.positive(WEEK_SECONDS),
    "pause": values.flag,
    "step": values.step,
}
PAIRING_KEYS: Mapping[str, Callable[[object], float]] = {
    "traced_rounds": values.whole(MAX_REPEATS, least=0),
    "precision": values.percent,
    "narrow": values.flag,
    "time_limit": values.positive(WEEK_SECONDS),
}
LAYER_KEYS = (*RECIPE_KEYS, "name", "vars")
QUICK_KEYS = ("repeats", "vars", "sweep")
TOP_KEYS = (
    *(*LAYER_KEYS, *QUICK_KEYS, *PAIRING_KEYS),
    *("question", "setup", "timings", "paired", "quick", "case", "variant"),
)
#: The keys that say when to stop. Giving one as an option sets the file's aside.
ENDINGS = ("repeats", "precision", "time_limit")
ONLY_PAIRED = "it is for paired turns, so add paired = true to the file"

Table = dict[str, Any]
T = TypeVar("T")


def read_experiment(
    path: Path,
    *,
    quick: bool = False,
    variables: Mapping[str, str] | None = None,
    repeats: int | None = None,
    precision: float | None = None,
    time_limit: float | None = None,
) -> Experiment:
    """`variables` override the file's, and fix a swept one at that value."""
    asked = zip(ENDINGS, (repeats, precision, time_limit), strict=True)
    endings = {key: value for key, value in asked if value is not None}
    try:
        return _experiment(path, _parse(path), quick, variables or {}, endings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def experiment_from(table: Mapping[str, Any], home: Path = Path()) -> Experiment:
    """From the keys that a file would hold. Its commands run in `home`."""
    return _experiment(home / "experiment", copy.deepcopy(dict(table)), False, {}, {})


def _parse(path: Path) -> Table:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InputError("larger than 1 MiB: is it an experiment's file?")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"not TOML in UTF-8: {error}") from None


def _experiment(
    path: Path, top: Table, quick: bool, overrides: Mapping[str, str], endings: Table
) -> Experiment:
    _table("", top, TOP_KEYS)
    _apply_quick(top, quick)
    base = Layer("", _variables("vars", top.get("vars", {})), keys=top)
    variants = _layers("variant", top)
    if not variants:
        raise InputError("variant: add a [[variant]] with a name for each thing to compare")
    cases = _layers("case", top) or [Layer("", {})]
    sweep = _sweep(top.get("sweep", {}))
    if len(cases) * len(variants) * math.prod(map(len, sweep.values())) > MAX_RECIPES:
        raise InputError(f"sweep: more than {MAX_RECIPES} combinations of case and variant")

    declared = {name for layer in (base, *cases, *variants) for name in layer.variables}
    _table("--set ", dict(overrides), declared.union(sweep))
    sweep |= {name: [value] for name, value in overrides.items() if name in sweep}

    points = [dict(zip(sweep, point, strict=True)) for point in itertools.product(*sweep.values())]
    given = Layer("--set ", overrides)
    by_runs: dict[str, str] = {}
    expanded = []
    for case, point in itertools.product(cases, points):
        parts = [case.name, *(f"{name}={value}" for name, value in point.items())]
        recipes = {
            variant.name: _recipe([base, case, variant, Layer("sweep.", point), given], by_runs)
            for variant in variants
        }
        expanded.append(Case(", ".join(filter(None, parts)), recipes))
    _distinct("sweep", [case.name for case in expanded])

    by_setup: dict[str, str] = {}
    scope = Scope([base, given], by_setup)
    setup = scope.substitute("setup", top.get("setup", ""), ("data",))
    timings = scope.substitute("timings", top.get("timings", True), ())
    swept = Layer("sweep.", {name: "" for name in sweep if name not in overrides})
    timings = _checked("timings", values.flag, timings)
    repeats, pairing = _schedule(top, endings)
    if pairing:
        _check_pairable(expanded, timings)
    elif not all(recipe.pause for case in expanded for recipe in case.variants.values()):
        raise InputError(f"pause: {ONLY_PAIRED}")
    return Experiment(
        name=_checked("name", values.text, top.get("name", path.stem)),
        question=_checked("question", values.text, top.get("question", "")).strip(),
        home=path.resolve().parent,
        setup=_checked("setup", values.command, setup),
        repeats=repeats,
        timings=timings,
        cases=tuple(expanded),
        warnings=review([base, *cases, *variants, swept, given], expanded, by_runs, by_setup),
        pairing=pairing,
    )


def _schedule(top: Table, endings: Table) -> tuple[int, Pairing | None]:
    """The most repeats, and what else ends a paired case."""
    paired = _checked("paired", values.flag, top.get("paired", False))
    checks = {**PAIRING_KEYS, "repeats": values.whole(MAX_ROUNDS if paired else MAX_REPEATS)}
    given = [(key, key, top[key]) for key in checks if key in top]
    given += [(f"--{key.replace('_', '-')}", key, value) for key, value in endings.items()]
    found = {}
    for where, key, value in given:
        if key in PAIRING_KEYS and not paired:
            raise InputError(f"{where}: {ONLY_PAIRED}")
        number = _checked(where, checks[key], value)
        if not (endings and where in ENDINGS):
            found[key] = number
    if not paired:
        return int(found.get("repeats", 5)), None
    precision = found.get("precision", 0)
    is_endless = precision and "repeats" not in found
    time_limit = found.get("time_limit", DEFAULT_TIME_LIMIT if is_endless else 0)
    repeats = int(found.get("repeats", MAX_ROUNDS if time_limit else 100))
    traced = min(repeats, int(found.get("traced_rounds", TRACED_ROUNDS)))
    return repeats, Pairing(traced, precision, time_limit, bool(found.get("narrow")))


def _check_pairable(cases: Sequence[Case], timings: bool) -> None:
    if not timings:
        raise InputError("paired: turns compare times, so remove it or timings = false")
    for case in cases:
        if len(case.variants) < 2:
            raise InputError("paired: add a second [[variant]] to compare with the first")
        ports = [recipe.port for recipe in case.variants.values() if recipe.server and recipe.port]
        if shared := [port for port in ports if ports.count(port) > 1]:
            raise InputError(
                f"port = {shared[0]}: paired servers are all up at once, so give each variant "
                "a port of its own, or use {port}"
            )


def _apply_quick(top: Table, quick: bool) -> None:
    smaller = _table("quick.", top.get("quick", {}), QUICK_KEYS)
    repeats = _checked("quick.repeats", values.whole(MAX_REPEATS), smaller.get("repeats", 2))
    merged = {}
    for key in ("vars", "sweep"):
        full = _table(f"{key}.", top.get(key, {}))
        merged[key] = full | _table(f"quick.{key}.", smaller.get(key, {}), full)
    if quick:
        top.update(merged, repeats=repeats)
        top.pop("precision", None)
        top.pop("time_limit", None)


def _checked(where: str, check: Callable[[object], T], value: object) -> T:
    try:
        return check(value)
    except ValueError as error:
        raise InputError(f"{where} = {value!r}: {error}") from None


def _table(prefix: str, value: object, known: Collection[str] | None = None) -> Table:
    if not isinstance(value, dict):
        raise InputError(f"{prefix.rstrip('.')}: give a table of keys and values")
    for key in value:
        if known is not None and key not in known:
            raise InputError(f"{prefix}{key}: unknown key; {hint(key, known)}")
    return value


def _check_variable_name(where: str, name: str) -> None:
    if name in BUILT_IN or not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise InputError(f"{where}.{name}: use letters, digits and _, and none of {BUILT_IN}")


def _variables(where: str, table: object) -> dict[str, str]:
    variables = {}
    for name, value in _table(where, table).items():
        _check_variable_name(where, name)
        variables[name] = _checked(f"{where}.{name}", values.scalar, value)
    return variables


def _sweep(table: Table) -> dict[str, list[str]]:
    sweep = {}
    for name, points in table.items():
        _check_variable_name("sweep", name)
        if not isinstance(points, list) or not points:
            raise InputError(f"sweep.{name}: give a list of values, such as [1, 8]")
        sweep[name] = [_checked(f"sweep.{name}", values.scalar, point) for point in points]
    return sweep


def _layers(kind: str, top: Table) -> list[Layer]:
    tables = top.get(kind, [])
    if not isinstance(tables, list):
        raise InputError(f"{kind}: start each one with [[{kind}]], in double brackets")
    layers = []
    for number, table in enumerate(tables, 1):
        where = f"{kind}[{number}]."
        name = _checked(f"{where}name", values.text, _table(where, table, LAYER_KEYS).get("name"))
        if not name.strip():
            raise InputError(f"{where}name: give it a name")
        layers.append(Layer(where, _variables(f"{where}vars", table.get("vars", {})), name, table))
    _distinct(f"{kind}.name", [layer.name for layer in layers])
    return layers


def _distinct(where: str, names: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (folder := slug(name)) in seen:
            raise InputError(f"{where}: {seen[folder]!r} and {name!r} are too alike to tell apart")
        seen[folder] = name


def _recipe(layers: Sequence[Layer], used: dict[str, str]) -> Recipe:
    owners = {key: layer for layer in layers for key in layer.keys if key in RECIPE_KEYS}
    scope = Scope(layers, used)
    fields: Table = {"load": ""}
    for key, layer in owners.items():
        value = layer.keys[key]
        if key != "pattern":  # braces are its own syntax
            value = scope.substitute(layer.where + key, value, BUILT_IN)
        fields[key] = _checked(layer.where + key, RECIPE_KEYS[key], value)
    recipe = Recipe(**fields)
    variant = [layer for layer in layers if layer.name][-1]
    for key, problem in _conflicts(recipe).items():
        raise InputError(f"{owners.get(key, variant).where}{key}: {problem}")
    return recipe


def _conflicts(recipe: Recipe) -> dict[str, str]:
    """Keys that are each well formed, but do not work together."""
    listens = recipe.port or "{port}" in recipe.server
    counted = recipe.operations or "operations" in re.compile(recipe.pattern).groupindex
    checks = [
        ("load", not recipe.load, "give the command that does the measured work"),
        (
            "ready",
            recipe.server and not (recipe.ready or listens),
            "give a command that succeeds once the server is up, or set port, or use {port}",
        ),
        ("files", recipe.cache and not recipe.files, f"list the files to make {recipe.cache}"),
        ("cache", recipe.files and not recipe.cache, 'say whether files are "cold" or "warm"'),
        (
            "operations",
            (recipe.result == "none" or recipe.pattern) and not counted,
            "say how many operations one load makes",
        ),
        (
            "server_cpus",
            recipe.server_cpus and not recipe.server,
            "there is no server; load_cpus pins the measured command",
        ),
    ]
    return {key: problem for key, wrong, problem in checks if wrong}
