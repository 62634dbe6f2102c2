"""What `make install` and `make dist` ship, unpacked and run outside the checkout."""

import json
import os
import re
import sys
import tarfile

import pytest

from harness import BUILD, ROOT, Snapshot, need_root, output_of, tool

pytestmark = pytest.mark.xdist_group("packages")
DIST = BUILD / "dist"
ELF_MACHINES = {"amd64": 62, "x86_64": 62, "arm64": 183, "aarch64": 183}
THREE_SLEEPS = ("sh", "-c", "sleep 0.01; sleep 0.01; sleep 0.01")


def artifact(pattern):
    found = list(DIST.glob(pattern))
    assert len(found) == 1, f"build/dist should hold one {pattern}: run make dist"
    return found[0]


def check_prefix(prefix, architecture):
    binary = prefix / "bin/uringtop"
    assert int.from_bytes(binary.read_bytes()[18:20], "little") == ELF_MACHINES[architecture]
    assert not re.search("INTERP|NEEDED", output_of("readelf", "--segments", "--dynamic", binary))
    for pattern in (
        "lib/systemd/system/uringtop.service",
        "share/bash-completion/completions/uringtop",
        "share/doc/uringtop/docs/deployment.md",
        "share/fish/vendor_completions.d/uringtop.fish",
        "share/man/man1/uringtop-serve.1*",
        "share/uringtop/dashboards/prometheus/alerts.yml",
        "share/zsh/*/_uringtop",
    ):
        assert [path for path in prefix.glob(pattern) if path.stat().st_size], pattern
    dashboards = list(prefix.glob("share/uringtop/dashboards/json/*.json"))
    assert dashboards and all(json.loads(path.read_text())["panels"] for path in dashboards)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    destination = tmp_path_factory.mktemp("make install")
    # --old-file: root must not rebuild in a user's checkout.
    make = ("make", "-C", ROOT, "--old-file=build/uringtop")
    output_of(*make, "install", "PREFIX=/opt/top", f"DESTDIR={destination}", umask=0o077)
    return destination / "opt/top"


def test_make_install_honours_prefix_and_destdir(installed):
    check_prefix(installed, os.uname().machine)
    unit = (installed / "lib/systemd/system/uringtop.service").read_text()
    assert "\nExecStart=/opt/top/bin/uringtop serve" in unit
    assert all(path.stat().st_mode & 0o004 for path in installed.rglob("*"))


def test_the_man_page_renders(installed):
    page = output_of("man", "--manpath", installed / "share/man", "uringtop-serve")
    assert "--listen" in page


def test_bash_completes_a_command(installed):
    script = """source "$0"; COMP_WORDS=(uringtop repl); COMP_CWORD=1
        _uringtop uringtop repl uringtop; echo "${COMPREPLY[@]}" """
    completions = installed / "share/bash-completion/completions/uringtop"
    assert output_of("bash", "-c", script, completions) == "replay\n"


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_a_tarball_holds_a_whole_prefix(architecture, tmp_path):
    path = artifact(f"*-linux-{architecture}.tar.gz")
    with tarfile.open(path) as archive:
        assert {member.uid for member in archive} == {0}
    output_of("tar", "--extract", "--strip-components=1", "--file", path, cwd=tmp_path)
    check_prefix(tmp_path, architecture)


@pytest.mark.parametrize("architecture", ["amd64", "arm64"])
def test_a_deb_holds_a_whole_prefix(architecture, tmp_path):
    path = artifact(f"*_{architecture}.deb")
    assert output_of("dpkg-deb", "--field", path, "Architecture").strip() == architecture
    output_of("dpkg-deb", "--extract", path, tmp_path)
    check_prefix(tmp_path / "usr", architecture)


def test_the_checksums_cover_every_package():
    checked = output_of("sha256sum", "--check", "SHA256SUMS", cwd=DIST).splitlines()
    assert len(checked) == len(list(DIST.iterdir())) - 1 == 5


def test_the_debs_binary_records_and_the_wheel_reads_it(tmp_path):
    need_root()
    output_of("dpkg-deb", "--extract", artifact("*_amd64.deb"), tmp_path)
    uringtop = tmp_path / "usr/bin/uringtop"
    output_of(uringtop, "record", "-o", "run.jsonl.zst", "--", *THREE_SLEEPS, cwd=tmp_path, env={})
    summary = output_of(uringtop, "report", "--json", "run.jsonl.zst", cwd=tmp_path)
    assert Snapshot.parse(summary).together().total("syscalls", name="clock_nanosleep") == 3

    site = tmp_path / "site"
    pip = (sys.executable, "-m", "pip", "install", "--no-deps", "--no-index")
    output_of(*pip, "--target", site, artifact("*.whl"))
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = output_of(sys.executable, "-c", "import uringtop; print(uringtop.__file__)", **outside)
    assert where.startswith(str(site))
    output_of(site / "bin/uringtop-lab", "report", "run.jsonl.zst", "-o", "report.html", **outside)
    assert "sleep" in (tmp_path / "report.html").read_text()


def test_the_workflow_passes_actionlint():
    workflow = ROOT / ".github/workflows/test.yml"
    assert output_of(tool("actionlint"), workflow) == ""
    assert "scripts/test" in workflow.read_text()
