"""The HTML report: what differed between runs, and where the CPU and the switches went."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from uringtop import compare, plots
from uringtop.analysis.operations import Per, basis
from uringtop.analysis.run import Run
from uringtop.analysis.verdict import explain
from uringtop.cost import TITLES, align, ledger_totals, parts, side_by_side
from uringtop.errors import InputError
from uringtop.importers import Benchmark, Result
from uringtop.measures import NOISE_FLOOR
from uringtop.report.page import Page
from uringtop.report.turns import limits
from uringtop.text import MISSING, duration, number, signed
from uringtop.timeline import timeline

#: Each section's charts: the measure, the title, and what the colours mean.
_SECTIONS = {
    "Where the CPU went": [
        (
            "activity_us",
            "CPU time by activity",
            "From samples of kernel stacks. Warm colours are syscall entry, the event mechanism "
            "and spinning, and greens are the network. The probes' own time is left out.",
        ),
        (
            "cpu_us",
            "CPU time by role",
            "app is the program's own threads. worker (iou-wrk) and sqpoll (iou-sqp) are the "
            "kernel threads that io_uring runs for it.",
        ),
        ("syscalls", "Syscalls by name", ""),
    ],
    "Where the switches went": [
        (
            "switches",
            "Context switches by cause",
            "preempted and yield are involuntary. Every other cause is what a thread waited for.",
        ),
        (
            "wakeups",
            "Wakeups by waker",
            "app, worker and sqpoll are threads of the same process; process is another one.",
        ),
    ],
    "How the I/O completed": [
        (
            "completions",
            "io_uring completions by path",
            "inline was done at submission, fast_poll waited for readiness, and worker went to "
            "an iou-wrk thread.",
        ),
        ("disk", "Block requests by how they ended", ""),
        ("faults", "Page faults", ""),
    ],
}
_MOST_PORTS = 3
_MOST_ROWS = 10


@dataclass(frozen=True)
class Subject:
    """A run, with whatever is known of the load that it served."""

    run: Run
    #: The load generator's result, if it counted or timed requests.
    load: Result | None = None
    #: The number of requests, which overrides the load's.
    requests: float | None = None
    benchmarks: Sequence[Benchmark] = ()


def report(subjects: Sequence[Subject], title: str | None = None, per: Per = ()) -> Page:
    """The first run is the baseline. Figures are per request if every run has a count, otherwise
    per operation, and per second if there are too few of those.
    """
    return _Report(subjects, title, per).page


class _Report:
    def __init__(self, subjects: Sequence[Subject], title: str | None, per: Per) -> None:
        self._subjects = {subject.run.name: subject for subject in subjects}
        loads = {name: each.requests or each.load for name, each in self._subjects.items()}
        self._aligned = {
            name: align(self._subjects[name].run, load) for name, load in loads.items() if load
        }
        counted = len(self._aligned) == len(subjects) and not per
        # Costs are of the intervals that the load ran in; the timeline shows the whole run.
        self._runs = {
            name: self._aligned[name].run if counted else subject.run
            for name, subject in self._subjects.items()
        }
        requests = [aligned.requests for aligned in self._aligned.values()] if counted else []
        answer, refusal = _judged(self._runs.values(), requests, per)
        if counted:
            unit, divisors = "request", requests
        elif answer.get("unit") == "reply":
            unit, divisors = "reply", [float(run["operations"]) for run in answer["runs"]]
        else:
            unit, divisors = basis(self._runs.values(), per)
        self._per, self._divisors = f"per {unit}", dict(zip(self._runs, divisors, strict=True))
        self._costs = side_by_side(
            {name: ledger_totals(run) / self._divisors[name] for name, run in self._runs.items()}
        )
        #: Below this a count is noise: a startup's faults, or a timer's wakeups.
        self._floor = 10.0 if unit == "second" else 0.01
        self.page = Page(title or _title(list(self._runs)), self._subtitle())
        self._answer = answer
        self._verdict(refusal)
        self._notes()
        self._summary()
        self._replies()
        self._charts()
        self._findings()
        self._timelines()
        self._all_figures()
        self._setup()

    def _subtitle(self) -> str:
        first = next(iter(self._runs.values()))
        facts = [
            f"Costs {self._per}",
            f"recorded {pd.Timestamp(first.start_ns):%Y-%m-%d %H:%M} UTC",
        ]
        kernels = {str(run.host.get("kernel", "")) for run in self._runs.values()} - {""}
        return " · ".join(facts + [f"Linux {kernel}" for kernel in sorted(kernels)])

    def _verdict(self, refusal: InputError | None) -> None:
        answer = self._answer
        self.page.heading("Verdict")
        if refusal:
            self.page.note(f"No verdict: {refusal}.")
            return
        self.page.verdict(" ".join(answer["summary"]))
        if notes := answer["notes"] + answer["bounds"]:
            self.page.bullets(notes)
        if steps := limits(answer) + answer["next"]:
            self.page.subheading("Where work waits, and what to change").bullets(steps)

    def _notes(self) -> None:
        runs_by_note: dict[str, list[str]] = {}
        for name, subject in self._subjects.items():
            notes = self._runs[name].notes
            notes += [note for benchmark in subject.benchmarks for note in benchmark.notes]
            if name in self._aligned and (estimate := self._aligned[name].estimate):
                notes.append(estimate)
            if subject.load and subject.load.errors:
                notes.append(f"The load generator counted {subject.load.errors:,} errors.")
            cost = self._costs[name]
            if cost["runqueue_us"] > cost["cpu_us"] > 0:
                notes.append(
                    "Threads waited for a CPU for longer than they ran, so the lack of CPUs "
                    "shaped throughput and latency."
                )
            if self._aligned and name not in self._aligned:
                notes.append(f"It has no count of requests, so all costs are {self._per}.")
            for note in notes:
                runs_by_note.setdefault(note, []).append(name)
        for note, names in runs_by_note.items():
            self.page.note(f"{', '.join(names)}: {note}")

    def _summary(self) -> None:
        baseline, *others = self._runs
        self.page.heading("What differed" if others else "Summary")
        # The verdict speaks for CPU time, and knows its interval.
        costs = self._costs.copy()
        if self._answer:
            costs.loc["cpu_us"] = math.nan
        unmoved = f"No {'other ' * bool(self._answer)}cost moved by {NOISE_FLOOR:.0%} or more."
        for name in others:
            self.page.subheading(f"From {baseline} to {name}, with costs {self._per}")
            moved = compare.differences(costs, baseline, name, self._floor)
            speed = compare.speed(self._subjects[baseline].load, self._subjects[name].load)
            self.page.bullets(speed + (moved or [unmoved]))
        caption = "As measured in one run of each. Only the verdict allows for chance."
        table = pd.DataFrame({name: self._headlines(name) for name in self._runs})
        self.page.table(table[(table != MISSING).any(axis="columns")], caption if others else "")
        differing = compare.differing_settings(self._runs.values())
        if not (unlabelled := differing[~differing.index.str.startswith("label ")]).empty:
            self.page.text("The machines or their settings differed too:").table(unlabelled)

    def _headlines(self, name: str) -> dict[str, str]:
        run, load = self._runs[name], self._subjects[name].load or Result("")
        rows = {
            "I/O model": run.model,
            "Seconds measured": number(run.seconds),
            "Requests": f"{self._aligned[name].requests:,.0f}"
            if name in self._aligned
            else MISSING,
            "Requests per second": number(load.requests_per_second or math.nan),
        }
        for figure in ("mean", "p50", "p99"):
            rows[f"Latency, {figure}"] = duration(load.latency.get(figure, math.nan))
        for measure in ("cpu_us", "syscalls", "switches", "wakeups", "faults"):
            value = self._costs[name][measure]
            shown = duration(value / 1e6) if measure == "cpu_us" else number(value)
            title = f"{compare.HEADLINES[measure]} {self._per}"
            rows[title] = "not measured" if math.isnan(value) else shown
        return rows

    def _replies(self) -> None:
        tails = {
            name: run.percentiles("replies.time", "port", percentiles=(50, 90, 99, 99.9)).nlargest(
                _MOST_PORTS, "count"
            )
            for name, run in self._runs.items()
            if run.has("replies.time")
        }
        if any(len(tail) for tail in tails.values()):
            every = pd.concat(tails)
            every.index = pd.Index([f"{name}, port {port}" for name, port in every.index])
            self.page.heading("How long replies took").figure(
                plots.tails(every, "Time to reply"),
                "From a request's arrival at the socket to its reply's first byte, at most 12.5% "
                "too high.",
            )

    def _charts(self) -> None:
        for heading, charts in _SECTIONS.items():
            shown = [chart for chart in charts if self._costs.loc[chart[0]].max() >= self._floor]
            if shown:
                self.page.heading(heading)
            for measure, title, caption in shown:
                split = parts(self._costs, measure)
                if split.empty:
                    split = self._costs.loc[[measure]].T
                unit = f"{'µs' if measure.endswith('_us') else 'count'} {self._per}"
                if measure == "cpu_us" and self._costs.loc["activity_us"].isna().any():
                    caption += " A run without activities includes the cost of tracing."
                self.page.figure(plots.stacked_bars(split, title, unit), caption)
                if measure == "activity_us":
                    self._changes()
                elif measure == "cpu_us":
                    self._processes()
                    self._pools()
                elif measure == "completions":
                    self._latency()

    def _changes(self) -> None:
        """The activities that differ from the baseline's, with the events behind them."""
        if not (self._answer.get("sampled") and self._answer["verdicts"]):
            return
        baseline, *others = (run["name"] for run in self._answer["runs"])
        for name in others:
            rows = {}
            for each in self._answer["changes"]:
                low, high = each["low"] * 1e6, each["high"] * 1e6
                if each["run"] == name and each["activity"] != "tracing" and not low <= 0 <= high:
                    events = (
                        f"{event['name']} {' → '.join(map(number, event['values']))}"
                        for event in each["events"]
                    )
                    rows[each["activity"]] = {
                        "change, µs": signed(each["seconds"] * 1e6),
                        "95% interval": f"{signed(low)} to {signed(high)}",
                        f"events {self._per}": "; ".join(events),
                    }
            if rows:
                caption = f"From {baseline} to {name}. Other activities are within the noise."
                self.page.table(pd.DataFrame(rows).T, caption)

    def _pools(self) -> None:
        tables = {}
        for name, run in self._runs.items():
            if run.has("pools") and len(
                pools := run.total("pools").nlargest(_MOST_ROWS, "seconds")
            ):
                tables[name] = pd.DataFrame(
                    {
                        "threads": pools["threads"],
                        "event loop": pools["event_loop"].map({True: "yes", False: ""}),
                        f"CPU {self._per}, µs": pools["seconds"] * 1e6 / self._divisors[name],
                        "busiest thread": (pools["busiest_seconds"] / run.seconds).map(
                            "{:.0%}".format
                        ),
                    }
                )
        if any(len(table) > 1 for table in tables.values()):
            caption = "The busiest pools, tracing included. A thread near 100% is saturated."
            self.page.table(pd.concat(tables, names=["run", "pool"]), caption)

    def _processes(self) -> None:
        totals = {
            name: run.total("cpu", ["comm", "pid"])["seconds"].nlargest(_MOST_ROWS)
            for name, run in self._runs.items()
            if run.has("cpu.seconds")
        }
        if any(len(total) > 1 for total in totals.values()):
            costs = {name: total * 1e6 / self._divisors[name] for name, total in totals.items()}
            table = pd.concat(costs, names=["run"]).to_frame(f"CPU time {self._per}, µs")
            self.page.table(
                table, "The busiest processes, tracing included. Other figures add all up."
            )

    def _latency(self) -> None:
        tails = {
            name: run.percentiles("completions.latency", ["op", "path"]).nlargest(
                _MOST_ROWS, "count"
            )
            for name, run in self._runs.items()
            if run.has("completions.latency")
        }
        if any(len(tail) for tail in tails.values()):
            every = pd.concat(tails, names=["run"])
            table = every[["p50", "p90", "p99", "max"]].map(duration)
            table.insert(0, "timed", every["timed"])
            self.page.table(table, "From submission to completion, at most 12.5% too high.")

    def _findings(self) -> None:
        found = {name: run.findings for name, run in self._runs.items()}
        if any(len(findings) for findings in found.values()):
            self.page.heading("Findings")
        for name, findings in found.items():
            intervals = len(self._runs[name].intervals)
            kinds = findings.groupby("id").agg(
                seen=("elapsed", "nunique"),
                severity=("severity", "last"),
                summary=("summary", lambda summaries: summaries.iloc[len(summaries) // 2]),
                advice=("advice", "last"),
            )
            if len(kinds):
                self.page.subheading(name).bullets(
                    f"{id_} ({row['severity']}, in {row['seen']} of {intervals} intervals). "
                    f"In one of them: {row['summary']} {row['advice']}"
                    for id_, row in kinds.sort_values("seen", ascending=False).iterrows()
                )

    def _timelines(self) -> None:
        runs = {name: each for name, each in self._subjects.items() if len(each.run.intervals) > 2}
        if runs:
            self.page.heading("Over time")
        for name, subject in runs.items():
            self.page.subheading(name).figure(timeline(subject.run, load=subject.load))

    def _all_figures(self) -> None:
        rows = {}
        for measure in self._costs.index[~self._costs.index.str.contains(".", regex=False)]:
            title = TITLES[measure] + ", µs" * measure.endswith("_us")
            rows[title, measure] = self._costs.loc[measure]
            for part, values in plots.largest_parts(parts(self._costs, measure)).items():
                rows[f" {part}", measure] = values
        table = pd.DataFrame(rows).T.droplevel(1)
        self.page.heading(f"Every cost {self._per}").table(table, f"{MISSING}: not measured.")
        counted = {
            name: {
                f"{benchmark.tool}: {metric}": value / self._divisors[name]
                for benchmark in subject.benchmarks
                if benchmark.total and not benchmark.total.is_load
                for metric, value in list(benchmark.total.metrics.items())[: 2 * _MOST_ROWS]
            }
            for name, subject in self._subjects.items()
        }
        if any(counted.values()):
            self.page.table(pd.DataFrame(counted), f"What other tools counted, {self._per}.")

    def _setup(self) -> None:
        settings = compare.settings(self._runs.values())
        if not settings.empty:
            shared = settings[settings.nunique(axis="columns") == 1].iloc[:, 0]
            self.page.heading("Setup")
            if len(differing := settings.drop(shared.index)):
                self.page.table(differing)
            self.page.details(
                "The machine and its settings",
                [f"{name}: {value}" for name, value in shared.items()],
            )


def _judged(
    runs: Collection[Run], requests: list[float], per: Per
) -> tuple[dict[str, Any], InputError | None]:
    """The binary's answer, or why there is none."""
    try:
        return explain(runs, requests, per), None
    except InputError as error:
        return {}, error


def _title(names: list[str]) -> str:
    return " versus ".join(names) if len(names) <= 3 else f"{len(names)} runs compared"
