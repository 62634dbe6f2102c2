"""Look-ups in a Snapshot's JSON. Both classes are the parsed JSON itself, with methods."""

import json

# Some virtual machines' kernels withhold a few events from every tracer. They are lost under these.
WITHHELD = {"wakers", "disk"}


class Process(dict):
    @classmethod
    def together(cls, processes):
        """The rows of several processes, as if they were one."""
        tables = cls()
        for process in processes:
            for name, rows in process.items():
                if isinstance(rows, list):
                    tables.setdefault(name, []).extend(rows)
        return tables

    def rows(self, table, **keys):
        """The rows that match. A tuple matches any of its members."""
        wanted = {key: want if isinstance(want, tuple) else (want,) for key, want in keys.items()}
        return [
            row
            for row in self.get(table, [])
            if all(row[key] in allowed for key, allowed in wanted.items())
        ]

    def total(self, table, column="count", **keys):
        """`total("completions", op="read")`, or `total("cpu", "seconds", role="app")`."""
        return sum(row.get(column, 0) for row in self.rows(table, **keys))

    def by(self, table, *group, column="count", **keys):
        """Nonzero totals per key: `by("completions", "path", op="nop") == {"inline": 5}`."""
        totals = {}
        for row in self.rows(table, **keys):
            key = row[group[0]] if len(group) == 1 else tuple(row[name] for name in group)
            totals[key] = totals.get(key, 0) + row.get(column, 0)
        return {key: total for key, total in totals.items() if total}


class Snapshot(dict):
    @classmethod
    def parse(cls, text):
        return cls(json.loads(text))

    @classmethod
    def parse_lines(cls, text):
        return [cls.parse(line) for line in text.split("\n") if line]

    def processes(self, **fields):
        return [
            Process(process)
            for process in self["processes"]
            if all(process[name] == value for name, value in fields.items())
        ]

    def process(self, **fields):
        """The only process that matches: `process(pid=7)`, `process(comm="fio")`, `process()`."""
        found = self.processes(**fields)
        listed = [(process["pid"], process["comm"]) for process in self["processes"][:20]]
        assert len(found) == 1, f"{len(found)} processes match {fields} among {listed}"
        return found[0]

    def together(self, **fields):
        """The rows of all matching processes, as if they were one."""
        return Process.together(self.processes(**fields))

    def lost(self):
        """The causes of loss that are not zero, apart from those in WITHHELD."""
        return {cause: n for cause, n in self["lost"].items() if n and cause not in WITHHELD}

    def finding_ids(self):
        return {finding["id"] for finding in self["findings"]}
