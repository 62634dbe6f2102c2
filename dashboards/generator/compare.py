"""Two processes side by side, and as ratios."""

from dataclasses import dataclass

from grafana_foundation_sdk.models.dashboard import Dashboard

from .layout import assemble, choose_process
from .panels import CORES, PER_SECOND, TIMES, Panel, figure, graph
from .queries import ratio

# A's variables have the names that the other dashboards use, so links carry over.
VARIABLES_A, A = choose_process(prefix="A: ")
VARIABLES_B, B = choose_process("_b", "B: ")


@dataclass(frozen=True)
class Cost:
    title: str
    description: str
    unit: str
    metric: str
    split_by: str

    def a_over_b(self) -> str:
        return ratio(A.rate(self.metric), B.rate(self.metric))


COSTS = [
    Cost("CPU", "CPU time, io_uring's threads included", CORES, "cpu_seconds_total", "role"),
    Cost("Syscalls", "System calls", PER_SECOND, "syscalls_total", "name"),
    Cost("Switches", "Context switches", PER_SECOND, "switches_total", "reason"),
    Cost("Wakeups", "Wakeups", PER_SECOND, "wakeups_total", "by"),
]

RATIO_NOTE = "A's divided by B's. Below 1, A needs less. Fair only while both serve the same load."


def dashboard() -> Dashboard:
    rows = {"A ÷ B": [headline(cost) for cost in COSTS]}
    rows |= {cost.title: side_by_side(cost) for cost in COSTS}
    description = "What two servers spend per second. Choose A and B, and give them the same load."
    variables = VARIABLES_A + VARIABLES_B
    return assemble("compare", "io_uring versus epoll", description, variables, rows)


def headline(cost: Cost) -> Panel:
    description = f"{cost.description}: {RATIO_NOTE}"
    return figure(cost.title, description, TIMES, cost.a_over_b()).decimals(2).span(6)


def side_by_side(cost: Cost) -> list[Panel]:
    sides = {"A: $process": A, "B: $process_b": B}
    parts: list[Panel] = [
        graph(
            name,
            f"{cost.description}, by the label `{cost.split_by}`.",
            cost.unit,
            {f"{{{{{cost.split_by}}}}}": side.rate(cost.metric, cost.split_by)},
            stacked=True,
            span=6,
        )
        for name, side in sides.items()
    ]
    totals = {name: side.rate(cost.metric) for name, side in sides.items()}
    quotient = {"A ÷ B": cost.a_over_b()}
    return [
        *parts,
        graph("A and B", f"{cost.description}, on one scale.", cost.unit, totals, span=6),
        graph("A ÷ B", f"{cost.description}: {RATIO_NOTE}", TIMES, quotient, span=6),
    ]
