import gzip
import json
import socket
import subprocess
import time
from itertools import islice, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_openmetrics

from sandbox_exporter.exposition import formats
from tests.support.exporter import Exporter, events
from tests.support.tree import MIB, Tree, cpu_stat, memory
from tools.programs import program
from tools.waiting import eventually, free_port

PROMETHEUS_3 = (
    "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.6,application/openmetrics-text;version=0.0.1;"
    "q=0.5,text/plain;version=1.0.0;escaping=allow-utf-8;q=0.4,text/plain;version=0.0.4;q=0.3,*/*;q=0.2"
)
TELEGRAF = (
    "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;q=0.7,text/plain;version=0.0.4;q=0.3"
)
TEXT, OPENMETRICS, JSON = "text/plain; version=0.0.4", "application/openmetrics-text", "application/json"


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    tree = Tree(tmp_path_factory.mktemp("cgroup"))
    tree.add("box", {"cpu.max": "200000 100000", "memory.max": 512 * MIB})
    with Exporter("--path.cgroupfs", tree.root, "--cgroup", "box") as exporter:
        yield tree, exporter


@pytest.mark.parametrize(
    ("query", "headers", "expected"),
    [
        ("", {}, TEXT),
        ("", {"Accept": "*/*"}, TEXT),
        ("", {"Accept": "text/html,application/xml;q=0.9,*/*;q=0.8"}, TEXT),
        ("", {"Accept": PROMETHEUS_3}, OPENMETRICS),
        ("", {"Accept": TELEGRAF}, TEXT),
        ("", {"Accept": "application/openmetrics-text;q=0.1, Text/Plain"}, TEXT),
        ("", {"Accept": "application/json, text/plain, */*"}, JSON),
        ("", {"Accept": "application/json;q=0"}, TEXT),
        ("", {"X-EXECD-ACCESS-TOKEN": ""}, JSON),
        ("", {"X-EXECD-ACCESS-TOKEN": "x", "Accept": "text/plain"}, TEXT),
        ("", {"User-Agent": "OpenSandbox-Python-SDK/1", "Accept": "*/*"}, JSON),
        ("?format=json", {"Accept": PROMETHEUS_3}, JSON),
        ("?format=prometheus", {"Accept": JSON}, TEXT),
    ],
)
def test_the_format_is_chosen_in_the_contracts_order(box, query, headers, expected):
    assert box[1].request(f"/metrics{query}", headers=headers).headers["Content-Type"].startswith(expected)


def test_an_unknown_format_is_refused(box):
    assert box[1].request("/metrics?format=xml").status == 400


@given(st.text(), st.floats(0.001, 1))
def test_any_accept_header_gives_the_named_type_or_none(noise, weight):
    assert formats.by_accept(noise) in (None, *formats.CONTENT_TYPES)
    assert formats.by_accept(f"text/plain;q=0.0005,application/json;q={weight},x{noise.replace(',', '')}") == "json"


def test_openmetrics_and_gzip(box):
    answer = box[1].request("/metrics", headers={"Accept": OPENMETRICS, "Accept-Encoding": "br, gzip"})
    assert answer.headers["Content-Encoding"] == "gzip"
    families = {family.name: family for family in parse_openmetrics(gzip.decompress(answer.body).decode())}
    assert families["sandbox_cpu_limit_cores"].samples[0].value == 2
    assert families["sandbox_fleet_lifetime_seconds"].type == "histogram"
    assert "Content-Encoding" not in box[1].request("/metrics", headers={"Accept-Encoding": "gzip;q=0"}).headers


def test_every_scrape_is_fresh(box):
    tree, exporter = box
    for size in range(1, 4):
        tree.write("box", memory(size * MIB))
        assert exporter.scrape().value("sandbox_memory_usage_bytes") == size * MIB


def test_the_snapshot_gives_cpu_use_as_a_share_of_the_quota(box):
    tree, exporter = box
    began = time.monotonic()

    def share_at_one_core():
        tree.write("box", {"cpu.stat": cpu_stat(2 + time.monotonic() - began)})
        return exporter.get("/metrics?format=json")["cpu_used_pct"]

    eventually(lambda: 45 < share_at_one_core() < 55 and time.monotonic() - began > 2.5)
    snapshot = exporter.get("/metrics?format=json")
    assert None not in snapshot.values()
    assert isinstance(snapshot["timestamp"], int)
    assert snapshot["timestamp"] / 1000 == pytest.approx(time.time(), abs=30)
    history = exporter.get("/v1/sandboxes/box/history")
    assert len(history) >= 2
    assert all(earlier["timestamp"] < later["timestamp"] for earlier, later in pairwise(history))


def test_all_clients_get_the_same_ticks_beside_one_that_never_reads(box):
    exporter = box[1]
    with socket.create_connection(("127.0.0.1", exporter.port)) as deaf:
        deaf.sendall(b"GET /metrics/watch HTTP/1.1\r\nHost: localhost\r\n\r\n")
        with exporter.open("/metrics/watch") as one, exporter.open("/metrics/watch") as other:
            assert one.headers["Content-Type"] == "text/event-stream"
            assert one.readline().startswith(b"data: {")
            assert one.readline() == b"\n"
            ticks = [event["data"] for event in islice(events(one), 3)]
            assert ticks[1] in [event["data"] for event in islice(events(other), 3)]
    eventually(lambda: exporter.scrape().value("sandbox_exporter_streams") == 0)


def test_nginx_does_not_hold_the_stream_back(box, tmp_path):
    port = free_port()
    temporary = "".join(
        f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} http {{ access_log off; {temporary}"
        f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {box[1].url}; proxy_buffer_size 128k;"
        "proxy_buffers 4 128k; } } }"
    )
    with subprocess.Popen([program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf"]) as nginx:
        try:
            with eventually(lambda: socket.create_connection(("127.0.0.1", port), timeout=30)) as client:
                client.sendall(b"GET /metrics/watch HTTP/1.0\r\n\r\n")
                with client.makefile("rb") as lines:  # buffered, these would take minutes
                    first, second = islice((line for line in lines if line.startswith(b"data: ")), 2)
        finally:
            nginx.terminate()
    assert json.loads(first[6:])["timestamp"] <= json.loads(second[6:])["timestamp"]


def test_with_many_sandboxes_the_snapshot_is_the_hosts(tree, serve):
    tree.add("jobs/a", {"memory.max": 512 * MIB})
    exporter = serve()
    snapshot, scrape = exporter.get("/metrics?format=json"), exporter.scrape()
    assert snapshot["source"] == "psutil"
    assert snapshot["mem_total_mib"] == pytest.approx(scrape.value("sandbox_host_memory_size_bytes") / MIB)
    assert not scrape.series("sandbox_disk_size_bytes") + scrape.series("sandbox_network_sent_bytes_total")


def test_a_disk_is_the_sandboxs_only_when_the_config_says_so(tree, serve, tmp_path):
    tree.add("box")
    scrape = serve("--cgroup", "box", config=f"disk_path: {tmp_path}").scrape()
    assert 0 < scrape.value("sandbox_disk_available_bytes", sandbox="box") <= scrape.value("sandbox_disk_size_bytes")


def test_sigterm_ends_streams_cleanly(serve):
    exporter = serve()
    with exporter.open("/metrics/watch") as snapshots, exporter.open("/v1/events") as news:
        exporter.process.terminate()
        assert snapshots.read().endswith(b"}\n\n")
        assert news.read().startswith(b":")
    assert exporter.process.wait(30) == 0
