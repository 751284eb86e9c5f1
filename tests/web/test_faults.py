"""Clients that misbehave are refused or dropped while scrapes and health checks go on."""

import contextlib
import socket
from types import SimpleNamespace

from sandbox_exporter.health import Health
from sandbox_exporter.web.connections import STALL_SECONDS, Connections
from tests.support.exporter import descriptor_limit
from tools.waiting import eventually

FEW_DESCRIPTORS = descriptor_limit(1024)


def connect(stack, exporter, sent=b""):
    client = stack.enter_context(socket.create_connection(("127.0.0.1", exporter.port), timeout=60))
    client.sendall(sent)
    return client


def is_closed(client):
    with contextlib.suppress(ConnectionError):
        return client.recv(1) == b""
    return True


def test_streams_and_waits_past_the_cap_are_refused(tree, serve):
    tree.add("jobs/a")
    exporter = serve(config="caps: {streams: 2}")
    with exporter.open("/metrics/watch"), exporter.open("/v1/events"):
        refused = [exporter.request("/metrics/watch"), exporter.request("/v1/sandboxes/a/wait", method="POST")]
        assert [(answer.status, "Retry-After" in answer.headers) for answer in refused] == [(503, True)] * 2
        assert exporter.scrape().value("sandbox_exporter_clients_dropped_total") == 2
    eventually(lambda: exporter.scrape().value("sandbox_exporter_streams") == 0)


def test_huge_headers_and_half_requests(serve):
    exporter = serve(prefix=FEW_DESCRIPTORS)
    with contextlib.ExitStack() as stack:
        huge = connect(stack, exporter, b"GET /metrics HTTP/1.1\r\nX: " + b"x" * 20_000 + b"\r\n\r\n")
        assert b" 400 " in huge.recv(100)
        halves = [connect(stack, exporter, b"GET /metr") for _ in range(800)]
        assert exporter.request("/-/healthy").status == 200
        assert exporter.scrape().value("sandbox_exporter_clients_dropped_total") > 400
        assert is_closed(halves[0])
        assert is_closed(halves[-1])  # this one by its time running out


def test_1000_sandboxes_under_a_descriptor_limit_of_1024_and_deaf_clients(tree, serve):
    for number in range(1000):
        tree.add(f"jobs/s{number}", {"pids.current": number})
    exporter = serve(prefix=FEW_DESCRIPTORS)
    scrape = exporter.scrape()
    assert sorted(value for _, value in scrape.series("sandbox_pids")) == list(range(1000))
    assert scrape.value("sandbox_exporter_read_errors_total") == 0
    with contextlib.ExitStack() as stack:  # clients that ask for the page and never read it
        for _ in range(70):
            connect(stack, exporter, b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 5)
        eventually(lambda: exporter.scrape().value("sandbox_exporter_clients_dropped_total") > 40, 90)
    for name in ("s0", "s500", "s999"):
        tree.oom(f"jobs/{name}")
        record = exporter.ended(name)
        assert (record["reason"], record["usage"]["exact"]) == ("OOMKilled", True)


class FakeConnection:
    def __init__(self, unsent):
        self.unsent = unsent
        self.transport = SimpleNamespace(get_write_buffer_size=lambda: self.unsent, abort=self.abort)

    def abort(self):
        self.transport = None


def test_a_client_that_never_reads_is_dropped_and_a_slow_one_is_not():
    now = 0
    connections = Connections(Health(0), most=100, monotonic=lambda: now)
    deaf, slow, quiet = clients = [FakeConnection(1000), FakeConnection(1000), FakeConnection(0)]
    for client in clients:
        connections.begin(connections.admit(client))
    while now <= STALL_SECONDS:
        connections.sweep()
        now, slow.unsent = now + 1, slow.unsent - 1
    assert [client.transport is None for client in (deaf, slow, quiet)] == [True, False, False]


def test_unread_answers_cannot_pile_up():
    connections = Connections(Health(0), most=100)
    clients = [FakeConnection(4 << 20) for _ in range(50)]
    for client in clients:
        connections.end(connections.admit(client))
    connections.sweep()
    assert sum(client.transport is not None for client in clients) == 9
