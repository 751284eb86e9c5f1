import json
import signal
import statistics
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.exporter import COMMAND, cli, environment
from tests.support.tree import MIB
from tools.waiting import eventually, free_port


def snapshot(pct):
    row = {"cpu_count": 4, "cpu_used_pct": pct, "mem_total_mib": 1000, "mem_used_mib": 10 * pct}
    return json.dumps(row | {"timestamp": 1700000000000 + 1000 * pct})


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


def rows(log):
    return [json.loads(line) for line in log.read_text().splitlines(keepends=True) if line.endswith("\n")]


@pytest.fixture
def recorder(log):
    with ExitStack() as stack:

        def start(*arguments, env=None):
            command = [*COMMAND, "record", "--json", "--output", log, *arguments]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, env=environment(env)))
            stack.callback(process.kill)
            return process

        yield start


def summary_of(process):
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    return json.loads(output)


@pytest.fixture
def scripted():
    """A server that gives each connection the next answer: a status, or a body to send before hanging up."""
    answers, tokens = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            tokens.append(self.headers["X-EXECD-ACCESS-TOKEN"])
            answer = answers.pop(0) if self.path == "/metrics/watch" else 404
            self.send_response(answer if isinstance(answer, int) else 200)
            self.end_headers()
            if isinstance(answer, str):
                self.wfile.write(answer.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", answers, tokens
        server.shutdown()


def test_bare_lines_and_events_are_logged_across_an_outage(scripted, recorder, log):
    url, answers, tokens = scripted
    answers += [
        f'{snapshot(10)}\n{{"error": "no reading"}}\n{snapshot(20)}\n{snapshot(30)[:20]}',
        503,
        f": hello\r\n\r\ndata: {snapshot(60)}\r\n\r\n",
        410,
    ]
    summary = summary_of(recorder("--url", f"{url}/metrics/watch", env={"EXECD_ACCESS_TOKEN": "secret"}))
    first, second, third = rows(log)
    assert first == {"timestamp_iso": "2023-11-14T22:13:30.000Z", **json.loads(snapshot(10))}
    assert second["cpu_used_pct"] == 20
    assert third["gap_seconds"] >= 0.75
    assert (summary["samples"], summary["gaps"], set(tokens)) == (3, 1, {"secret"})
    cpu = summary["cpu_used_pct"]
    assert (cpu["mean"], cpu["min"], cpu["max"], cpu["p50"]) == (30, 10, 60, 20)
    assert cpu["stdev"] == pytest.approx(statistics.stdev([10, 20, 60]), abs=1e-3)
    assert (summary["mem_used_mib"]["max"], summary["mem_used_pct"]["max"]) == (600, 60)


@pytest.mark.parametrize(("answer", "cause"), [(401, "SANDBOX_EXPORTER_TOKEN"), ("<html>\n", "sends no snapshots")])
def test_a_wrong_server_is_an_error_at_once(scripted, answer, cause):
    url, answers, _ = scripted
    answers.append(answer)
    result = cli("record", "--url", url)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, "end", "remove"])
def test_a_local_log_is_flushed_as_it_goes_and_summed_up_at_the_end(tree, recorder, log, stop):
    tree.add("box", {"memory.max": 512 * MIB})
    process = recorder("--path.cgroupfs", tree.root, "--cgroup", "box", "--interval", "100ms", "--workload", "w")
    eventually(lambda: len(rows(log)) >= 3)
    getattr(tree, stop)("box") if isinstance(stop, str) else process.send_signal(stop)
    summary = summary_of(process)
    assert (summary["samples"], summary["mem_used_mib"]["mean"]) == (len(rows(log)), 100)
    report = json.loads(cli("report", "--json", log).stdout)
    assert report["inputs"][0]["statistics"] == summary
    assert (report["workloads"][0]["workload"], report["workloads"][0]["memory"]["current_limit_bytes"]) == (
        "w",
        1 << 29,
    )


def test_a_duration_ends_it_and_the_summary_stays_out_of_the_log():
    result = cli("record", "--duration", "2s")
    assert result.returncode == 0
    assert 1 <= len([json.loads(line)["timestamp_iso"] for line in result.stdout.splitlines()]) <= 3
    assert "stdev" in result.stderr


def test_it_follows_a_sandbox_through_a_restart_of_the_exporter(tree, serve, recorder, log, tmp_path):
    tree.add("jobs/a")
    options = {"address": f"127.0.0.1:{free_port()}", "state_dir": tmp_path / "state"}
    first = serve(**options)
    first.running("a")
    process = recorder("--url", first.url, "--sandbox", "a")
    eventually(lambda: rows(log))
    first.stop()
    second = serve(**options)
    eventually(lambda: any("gap_seconds" in row for row in rows(log)))
    tree.oom("jobs/a")
    assert summary_of(process)["mem_used_mib"]["max"] == 100
    second.ended("a")

    def counted_once():
        arguments = ("--url", second.url, "--with-state", "--state-dir", second.state_dir)
        report = json.loads(cli("report", "--json", *arguments).stdout)
        return (report["runs"], report["oom"]["confirmed"], report["counts"]["duplicates"]) == (1, 1, 1)

    eventually(counted_once)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--sandbox", "a"], "add its --url"),
        (["--interval", "1ms"], "100ms or more"),
        (["--duration", "99999999d"], "up to 365d"),
        (["--output", "/"], "cannot write to /"),
    ],
)
def test_refusals(arguments, cause):
    result = cli("record", *arguments)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr
