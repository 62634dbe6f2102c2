"""How `uringtop serve` listens, and how it treats clients that misbehave."""

import contextlib
import gzip
import socket
import urllib.error
from pathlib import Path

import pytest

from exporting import Exporter, Metrics, Shell, tenant
from harness import PATIENCE, Uringtop, run

pytestmark = pytest.mark.xdist_group("serve_http")
GET = b"GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n"


@pytest.fixture(scope="module")
def exporter():
    """Its page is too big for a socket's buffers."""
    with Shell() as shell, Exporter("-p", shell.pid) as server:
        shell.run(*tenant(copies=30, rounds=2))
        yield server


def connect(exporter, request=b""):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.settimeout(PATIENCE)
    client.connect(("127.0.0.1", exporter.port))
    # The exporter may hang up on it first.
    with contextlib.suppress(ConnectionError):
        client.sendall(request)
    return client


def first_bytes(client):
    with contextlib.suppress(ConnectionError):
        return client.recv(12)
    return b""


def test_it_listens_on_loopback_by_default():
    with Shell() as shell, Uringtop("serve", "-p", shell.pid, prefix=["unshare", "--net"]) as top:
        sockets = Path(f"/proc/{top.pid}/net/tcp").read_text().splitlines()[1:]
        assert [line.split()[1] for line in sockets] == [f"0100007F:{10425:04X}"]
        top.stop()


def test_a_port_in_use_is_a_clear_error_and_starts_no_command(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        result = run("serve", "--listen", address, "--", "touch", tmp_path / "ran", status=1)
    assert f"cannot listen on {address}: the port is in use" in result.stderr
    assert "--listen" in result.stderr and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "option", ["--listen=:99999", "--max-groups=0", "--expire=0", "--by=tid", "--user=no one"]
)
def test_a_bad_option_is_a_usage_error(option):
    assert option.split("=")[0] in run("serve", option, status=2).stderr


def test_health_and_unknown_requests(exporter):
    with exporter.get("/healthz") as response:
        assert response.read() == b"ok\n"
    for path, method, status in [("/absent", "GET", 404), ("/metrics", "POST", 405)]:
        with pytest.raises(urllib.error.HTTPError) as refusal:
            exporter.get(path, method=method)
        with refusal.value:
            assert refusal.value.code == status


def test_the_client_chooses_the_format_and_the_compression(exporter):
    with exporter.get("/metrics", {"Accept-Encoding": "br, gzip"}) as response:
        assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        assert response.headers["Content-Encoding"] == "gzip"
        assert Metrics(gzip.decompress(response.read()).decode()).total("requests_total") == 840
    headers = {"Accept": "application/openmetrics-text", "Accept-Encoding": "gzip;q=0"}
    with exporter.get("/metrics?any=thing", headers) as response:
        assert response.headers["Content-Type"].startswith("application/openmetrics-text")
        assert response.read().endswith(b"\n# EOF\n")


@pytest.mark.parametrize(
    "request_bytes",
    [b"", GET[:20], GET, GET.replace(b"Host", b"Accept-Encoding: gzip\r\nHost")],
    ids=["silent", "unfinished", "never-reads", "never-reads-gzip"],
)
def test_clients_that_linger_neither_block_a_scrape_nor_pile_up(exporter, request_bytes):
    before = exporter.scrape().total("self_resident_bytes")
    with contextlib.ExitStack() as clients:
        descriptors = len(list(Path(f"/proc/{exporter.pid}/fd").iterdir()))
        for _ in range(128):
            clients.enter_context(connect(exporter, request_bytes))
        page = exporter.scrape()
        assert len(list(Path(f"/proc/{exporter.pid}/fd").iterdir())) <= descriptors + 64
    assert page.total("requests_total") == 840
    # Had each connection held a page, this would be over 60 MB.
    assert len(page.text) > 1e6
    assert page.total("self_resident_bytes") - before < 16e6


def test_a_silent_client_is_hung_up_on(exporter):
    with connect(exporter) as client:
        assert first_bytes(client) in (b"", b"HTTP/1.1 408")


def test_oversized_and_broken_requests_are_refused(exporter):
    for request, status in [
        (GET[:-2] + b"Cookie: " + b"a" * 1_000_000, b"431"),
        (b"GET /" + b"a" * 1_000_000, b"431"),
        (b"\x16\x03\x01 not HTTP\r\n\r\n", b"400"),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n" + bytes(10**6), b"405"),
    ]:
        with connect(exporter, request) as client:
            # Closing on unread input resets the connection, which can overtake the answer.
            assert first_bytes(client) in (b"HTTP/1.1 " + status, b"")
    assert exporter.scrape().total("requests_total") == 840
