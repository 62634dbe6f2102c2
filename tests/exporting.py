"""Running `uringtop serve` and reading its metrics."""

import re
import shlex
import subprocess
import urllib.request

from harness import PATIENCE, Background, Uringtop, tool, workload

SERIES = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')

# A proxy in the environment must not see loopback requests.
open_url = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


class Metrics:
    """A page in the classic text format. Metric names are given without `uringtop_`."""

    def __init__(self, text):
        self.text = text
        self.series = {}
        for line in text.split("\n"):
            if line and not line.startswith("#"):
                name, labels, value = SERIES.fullmatch(line).groups()
                key = (name.removeprefix("uringtop_"), labels or "")
                assert key not in self.series, f"repeated: {line}"
                self.series[key] = float(value)

    def rows(self, metric, **wanted):
        """The labels and value of each series that has these labels."""
        for (name, text), value in self.series.items():
            if name == metric:
                labels = {key: re.sub(r"\\(.)", r"\1", raw) for key, raw in LABEL.findall(text)}
                if all(labels.get(key) == str(want) for key, want in wanted.items()):
                    yield labels, value

    def total(self, metric, **wanted):
        """None where there is no such series."""
        values = [value for _, value in self.rows(metric, **wanted)]
        return sum(values) if values else None

    def values_of(self, label, metric, **wanted):
        return {labels.get(label) for labels, _ in self.rows(metric, **wanted)}

    def fallen_since(self, earlier):
        """The counters, histograms included, that are lower than they were."""
        return {
            key: (earlier.series[key], value)
            for key, value in self.series.items()
            if key[0].endswith(("_total", "_bucket", "_sum", "_count"))
            and value < earlier.series.get(key, 0)
        }

    def lint(self):
        """What `promtool check metrics` has against the page."""
        command = [tool("promtool"), "check", "metrics"]
        result = subprocess.run(command, input=self.text, capture_output=True, encoding="utf-8")
        return result.stdout + result.stderr + ("failed" if result.returncode else "")


class Exporter(Uringtop):
    def __init__(self, *arguments, **options):
        super().__init__("serve", "--listen", "127.0.0.1:0", *arguments, **options)
        self.port = int(re.search(r"serving http://127.0.0.1:(\d+)/metrics", self.stderr)[1])
        self.address = f"127.0.0.1:{self.port}"

    def get(self, path, headers=None, method="GET"):
        request = urllib.request.Request(f"http://{self.address}{path}", None, headers or {})
        request.method = method
        return open_url(request, timeout=PATIENCE)

    def scrape(self):
        with self.get("/metrics") as response:
            return Metrics(response.read().decode())

    def scrape_until(self, condition, what):
        return self.wait_until(lambda: condition(page := self.scrape()) and page, what)


class Shell(Background):
    """A target for `-p` whose children are the test's own processes and no others."""

    def __init__(self):
        super().__init__("sh", stdin=subprocess.PIPE)
        self.commands = 0
        self.run("true")

    def run(self, *command, background=False):
        self.commands += 1
        line = shlex.join(map(str, command)) + (" &" if background else " &&")
        self.popen.stdin.write(f"{line} echo done {self.commands} || exit\n".encode())
        self.popen.stdin.flush()
        self.wait_for(f"done {self.commands}\n")


def tenant(**options):
    """The command for workloads/tenant, whose header describes the options."""
    return [workload("tenant"), *(f"{key}={value}" for key, value in options.items())]


def run_tenant(**options):
    with Background(*tenant(**options)) as program:
        program.wait()
