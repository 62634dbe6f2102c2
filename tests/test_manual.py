"""The manual's list of tables follows the schema. UPDATE_MANUAL=1 rewrites it."""

import json
import os
import re

from harness import ROOT, run

PAGE = ROOT / "docs/tables.md"
GENERATED = re.compile(r"(?<=<!-- tables -->\n).*(?=<!-- /tables -->)", re.DOTALL)


def section(table):
    keys = ", ".join(f"`{c['name']}`" for c in table["columns"] if c["merge"] == "key")
    lines = [f"### `{table['name']}` by {keys}", "", table["help"], ""]
    lines += ["| Value | Meaning |", "|---|---|"]
    for column in table["columns"]:
        if column["merge"] != "key":
            mark = "" if column["merge"] == "sum" else f" (*{column['merge']}*)"
            lines.append(f"| `{column['name']}`{mark} | {column['help'].removesuffix('.')} |")
    return "\n".join(lines) + "\n"


def test_every_table_and_column_is_described():
    expected = "\n".join(map(section, json.loads(run("generate", "schema").stdout)))
    if os.environ.get("UPDATE_MANUAL"):
        PAGE.write_text(GENERATED.sub(lambda _: expected, PAGE.read_text()))
    assert GENERATED.search(PAGE.read_text())[0] == expected, "run this test with UPDATE_MANUAL=1"


def test_links_between_pages_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [
        (page, target)
        for page in pages
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not (link[0].parent / link[1]).exists()] == []
