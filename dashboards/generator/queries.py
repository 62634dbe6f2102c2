"""PromQL about one selection of series. Metric names are given without `uringtop_`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Selection:
    # The matchers that choose exporters, and those that choose processes within them.
    hosts: str
    processes: str = ""

    def series(self, metric: str, where: str = "") -> str:
        matchers = ", ".join(part for part in (self.hosts, self.processes, where) if part)
        return f"uringtop_{metric}{{{matchers}}}"

    def exporters(self) -> "Selection":
        """For the metrics about uringtop itself, which carry no process labels."""
        return Selection(self.hosts)

    def total(self, metric: str, by: str = "", where: str = "") -> str:
        return aggregate("sum", self.series(metric, where), by)

    def rate(self, metric: str, by: str = "", where: str = "") -> str:
        return aggregate("sum", f"rate({self.series(metric, where)}[$__rate_interval])", by)

    def quantile(self, quantile: float, histogram: str, by: str) -> str:
        # An idle series has no quantile: the comparison drops its NaN.
        buckets = self.rate(f"{histogram}_bucket", f"le, {by}")
        return f"histogram_quantile({quantile}, {buckets}) >= 0"

    def or_none(self, query: str, table: str, label: str) -> str:
        """Draws zero for a table that was measured and has no rows. Unavailable stays no data."""
        unavailable = self.exporters().series("unavailable", f'measurement=~"{table}([.].*)?"')
        zero = f"0 * {self.total('processes')} unless on () {unavailable}"
        return f'{query} or on () label_replace({zero}, "{label}", "none", "", "")'


def aggregate(operator: str, query: str, by: str = "") -> str:
    return f"{operator} by ({by}) ({query})" if by else f"{operator}({query})"


def ratio(numerator: str, denominator: str) -> str:
    """A gap where the denominator is zero."""
    return f"{numerator} / ({denominator} > 0)"


def top(count: int, query: str) -> str:
    return f"topk({count}, {query})"
