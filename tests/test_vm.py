"""scripts/vm: the guest tests prove nothing unless a failure in the guest comes out as one."""

import shlex
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Background

pytestmark = pytest.mark.guest
BOOT_PATIENCE = 900


def vm(*arguments, status):
    with Background(ROOT / "scripts/vm", *arguments) as guest:
        return guest.wait(status, BOOT_PATIENCE)


def test_a_command_gets_its_arguments_disks_and_checkout_and_gives_back_output_and_status():
    awkward = "two words, a 'quote', $HOME and a\nnewline"
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        written = Path(folder, "written")
        script = f"""
            printf %s "$1" > {shlex.quote(str(written.relative_to(ROOT)))}
            for disk in $POLL_DEV $IRQ_DEV $POLL_VIRTIO $IRQ_VIRTIO; do
                cat /sys/block/${{disk#/dev/}}/queue/io_poll
            done >/dev/stderr
            test -c $POLL_CHAR -a -c $IRQ_CHAR && touch $POLL_DIR/file $IRQ_DIR/file || exit 1
            grep -q preempt=full /proc/cmdline || exit 2
            sleep 9999 &
            seq 100000
            exit 42
        """
        result = vm(
            "--append", "preempt=full", "6.12", "--", "sh", "-c", script, "sh", awkward, status=42
        )
        assert written.read_text() == awkward
    assert result.stdout.split() == [str(number) for number in range(1, 100001)]
    assert result.stderr.split()[-4:] == ["1", "0", "1", "0"]


def test_a_panic_is_a_failure():
    result = vm("6.12", "--", "sh", "-c", "echo c >/proc/sysrq-trigger", status=125)
    assert "Kernel panic - not syncing: sysrq triggered crash" in result.stderr


def test_a_hang_is_a_failure():
    result = vm("--timeout", "3", "6.12", "--", "sleep", "9999", status=124)
    assert "timed out after 3 s" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["4.19", "--", "true"], "arm64-6.1"), (["6.1"], "a command after --")],
)
def test_bad_usage_names_the_fix(arguments, message):
    assert message in vm(*arguments, status=2).stderr.splitlines()[-1]
