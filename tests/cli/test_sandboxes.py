"""`sandboxes`, on a state folder and through an exporter."""

import contextlib
import csv
import io
import json
import os
import subprocess
import sys
import tracemalloc

import msgspec
import pytest

from sandbox_exporter.cli.main import main
from sandbox_exporter.model import Record
from sandbox_exporter.store.base import Entry
from sandbox_exporter.store.sqlite import SqliteStore
from sandbox_exporter.units import MIB
from tests.report import made_up
from tests.supervisor import runs
from tests.supervisor.runs import until
from tests.support.exporter import COMMAND, cli
from tools.waiting import free_port

ADMIN = {"SANDBOX_EXPORTER_ADMIN_TOKEN": "admin-token"}


@pytest.fixture(params=["folder", "server"])
def ask(request, runner, serve):
    if request.param == "folder":
        return runner.sandboxes
    url = serve(state_dir=runner.state, env=ADMIN).url
    return lambda action, *arguments: cli("sandboxes", action, "--url", url, *arguments, env=ADMIN)


def test_list_get_and_delete(runner, ask):
    assert ask("list").stdout == "No sandboxes.\n"
    runner.run("exit 3", "--workload", "[red]\x1b[2J", "--owner", "ml")
    runner.run(["no-such-program"])
    first, second = (record.id for record in runs.stored(runner.state))

    def listed(*flags):
        return [record["id"] for record in json.loads(ask("list", "--json", *flags).stdout)]

    assert listed("--limit", "0") == [second, first]
    assert listed("--limit", "1") == listed("--reason", "failed") == [second]
    assert listed("--owner", "ml", "--phase", "terminated") == [first]
    row = ask("list").stdout.splitlines()[2]
    assert row.split()[:5] == [first, "Exited", "3", "ml", r"[red]\x1b[2J"]
    assert "The program was not found" in ask("get", "--", second).stdout
    assert ask("delete", first).stdout == f"Deleted {first}.\n"
    missing = ask("get", first)
    assert (missing.returncode, missing.stderr.count("\n")) == (2, 1)


def store(runner, *rows):
    with contextlib.closing(SqliteStore.open(str(runner.state))) as database:
        database.save(Entry(msgspec.convert(row, Record), 4e9) for row in rows)


def test_list_by_time_and_labels(runner, ask):
    old, new = (
        {"started_at": f"{year}-01-01T00:00:00Z", "ended_at": f"{year}-01-01T00:01:00Z"} for year in (2001, 2201)
    )
    store(
        runner,
        made_up.record("a", labels={"model": "big", "try": "1"}, **old),
        made_up.record("b", labels={"model": "big", "try": "a=2"}, **new),
        made_up.record("c", **new),
    )

    def listed(*flags):
        return "".join(record["id"] for record in json.loads(ask("list", "--json", *flags).stdout))

    assert [listed("--since", when) for when in ("7d", "2001-01-01T01:00:30+01:00")] == ["cb", "cba"]
    assert [listed("--label", "model=big", *more) for more in ([], ["--label", "try=a=2"])] == ["ba", "b"]


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--label", "model"], "write it like model=large"),
        (["--label", "a=1", "--label", "a=2"], "two values for one key"),
        (["--since", "2027-13-01"], "an age, as in 7d"),
        (["--csv", "--json"], "not allowed with"),
    ],
)
def test_bad_filters_are_refused(runner, capsys, flags, remedy):
    assert main(["sandboxes", "list", "--state-dir", str(runner.state), *flags]) == 2
    assert remedy in capsys.readouterr().err


def test_csv_has_a_row_for_every_run_and_no_formula(runner, capsys):
    names = ["=1+1", " @SUM(A1)", "-2", "+3", "\t=1", "\r=1", "a;=1", 'a;"=1', "\uff1d1"]
    killed = made_up.killed("k", "memory_limit", process={"name": "pytest"}, labels={"é": "x;=1\n"}, task='a,"b"')
    store(runner, *(made_up.record(f"n{n}", task=names[n % len(names)]) for n in range(60)), killed)
    assert main(["sandboxes", "list", "--state-dir", str(runner.state), "--csv"]) == 0
    text = capsys.readouterr().out
    first, *others = csv.DictReader(io.StringIO(text))
    wanted = {"task": 'a,"b"', "cause": "memory_limit", "killed_process": "pytest", "seconds": "60.0", "exit_code": ""}
    assert (len(others), first.items() >= wanted.items(), json.loads(first["labels"])) == (60, True, killed["labels"])
    assert (others[0]["memory_peak_bytes"], others[0]["exact"]) == (str(100 * MIB), "True")
    for separator in ",;":
        cells = [cell.lstrip() for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
        assert [cell for cell in cells if cell.startswith(tuple("=+-@\uff1d"))] == []


def test_wait_logs_and_terminate(runner, ask):
    process = runner.start(f"trap '' TERM; echo one; {until('never')}", stdout=subprocess.PIPE)
    process.stdout.readline()
    sandbox_id = runs.running(runner.state).id
    assert json.loads(ask("logs", "--json", sandbox_id).stdout) == {"id": sandbox_id, "output": "one\n"}
    assert ask("wait", "--timeout", "100ms", sandbox_id).returncode == 124
    assert "still running" in ask("delete", sandbox_id).stderr
    answers = [json.loads(ask(action, "--json", sandbox_id).stdout) for action in ("terminate", "terminate", "wait")]
    assert answers[0] == answers[1] == answers[2]
    assert (answers[0]["reason"], answers[0]["exit_code"], process.wait(60)) == ("Terminated", None, 143)
    assert ask("logs", "--follow", sandbox_id).stdout == "one\n"


def test_logs_are_the_last_256_kib(runner, ask):
    whole = runner.run(["seq", "400000"]).stdout
    assert len(whole) > 2 << 20
    assert ask("logs", runner.last().id).stdout == whole[-(256 << 10) :]


def test_logs_cannot_control_a_terminal(runner):
    runner.run(r"printf '\033[31mred\033[0m\t\033]0;title\007\302\233\377\r\n'", errors="replace")
    near, far = os.openpty()
    subprocess.run([*COMMAND, "sandboxes", "logs", "--state-dir", runner.state, runner.last().id], stdout=far)
    shown = os.read(near, 1000)
    os.close(near), os.close(far)
    assert shown == b"red\t" + rb"\x1b]0;title\x07\x9b\xff" + b"\r\n"


def test_a_sandbox_that_ended_while_the_exporter_was_down_is_lost(runner, serve, tree):
    tree.add("jobs/gone")
    tree.add("jobs/alive")
    exporter = serve("--discover", "jobs/*", state_dir=runner.state).process
    exporter.terminate()
    exporter.wait(60)
    tree.remove("jobs/gone")
    assert json.loads(runner.sandboxes("wait", "--json", "gone").stdout)["reason"] == "Lost"
    assert json.loads(runner.sandboxes("get", "--json", "alive").stdout)["phase"] == "running"
    assert "not started by `run`" in runner.sandboxes("terminate", "alive").stderr


def test_reading_makes_no_state_folder(runner):
    assert runner.sandboxes("list", "--json").stdout == "[]\n"
    assert not runner.state.exists()


def test_a_token_for_loopback_never_goes_to_a_proxy(serve):
    url = serve(env=ADMIN).url
    proxy = {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": "", "NO_PROXY": ""}
    assert cli("sandboxes", "list", "--url", url, "--json", env=ADMIN | proxy).stdout == "[]\n"


def test_list_asks_every_exporter_and_names_one_that_is_down(tree, serve):
    urls = []
    for name in ("a", "b"):
        tree.add(f"{name}/in-{name}")
        urls += ["--url", serve("--discover", f"{name}/*").url]
    whole = cli("sandboxes", "list", "--json", *urls)
    assert (whole.returncode, [each["id"] for each in json.loads(whole.stdout)]) == (0, ["in-b", "in-a"])
    report = json.loads(cli("report", "--json", "-", input=whole.stdout).stdout)
    assert (report["runs"], report["counts"]["still_running"], report["problems"]) == (0, 2, [])

    down = f"127.0.0.1:{free_port()}"
    part = cli("sandboxes", "list", "--url", down, *urls)
    assert (part.returncode, len(part.stdout.splitlines())) == (1, 3)
    assert f"the list is incomplete: cannot reach http://{down}" in part.stderr


@pytest.mark.parametrize("flags", [["--json"], ["--csv"], []])
def test_a_whole_list_is_streamed(runner, flags, monkeypatch):
    with contextlib.closing(SqliteStore.open(str(runner.state))) as database:
        database.save(Entry(Record(id=f"{n:0200}", uid=str(n), phase="terminated"), 0) for n in range(12_000))
    arguments = ["sandboxes", "list", "--state-dir", str(runner.state), *flags, "--limit"]
    with open(runner.folder / "list", "w") as output:
        monkeypatch.setattr(sys, "stdout", output)
        main([*arguments, "1"])  # for the imports
        tracemalloc.start()
        main([*arguments, "0"])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (runner.folder / "list").read_text().count("\n") >= 12_000
    assert peak < 4 * MIB  # the records themselves take three times that
