"""`run --id` and `--label`."""

import json
import os
import signal
import urllib.parse

import pytest

from tests.supervisor.runs import has_gone, lines, process_in, running, stored
from tools.waiting import eventually


@pytest.mark.parametrize("chosen", ["../rollout 7", "sbx-0123456789abcdef"])
def test_an_id_is_one_live_runs_and_can_then_be_used_again(runner, chosen):
    first = runner.start("echo $SANDBOX_RUN_ID; echo $$ > pid; sleep 600", "--id", chosen, "--label", "team=ml")
    process_in(runner.folder / "pid")
    running(runner.state)
    refused = runner.run("true", "--id", chosen)
    assert (refused.returncode, "a live run already has the id" in refused.stderr) == (2, True)
    assert runner.sandboxes("logs", chosen).stdout == f"{chosen}\n"
    assert json.loads(runner.sandboxes("terminate", "--json", chosen).stdout)["reason"] == "Terminated"
    first.wait()
    assert runner.run("exit 3", "--id", chosen).returncode == 3
    assert [(each.id, each.labels) for each in stored(runner.state)] == [(chosen, {"team": "ml"}), (chosen, {})]
    assert os.listdir(runner.state / "runs") == ["ids"]


def test_the_sweep_ends_an_abandoned_run_and_not_its_namesake(runner):
    runner.start("sleep 600 & echo $! > stray; echo $PPID > reaper; wait", "--id", "same", "--record", "runs.jsonl")
    stray, reaper = process_in(runner.folder / "stray"), process_in(runner.folder / "reaper")
    abandoned, supervisor = running(runner.state), reaper.parent()
    supervisor.send_signal(signal.SIGSTOP)
    reaper.kill()
    supervisor.kill()
    eventually(lambda: has_gone(supervisor))
    runner.start("echo $$ > pid; exec sleep 600", "--id", "same")
    namesake = process_in(runner.folder / "pid")
    runner.sandboxes("list")
    eventually(lambda: has_gone(stray))
    assert [(each["uid"], each["reason"]) for each in lines(runner.folder / "runs.jsonl")] == [(abandoned.uid, "Lost")]
    assert not has_gone(namesake)
    assert json.loads(runner.sandboxes("terminate", "--json", "same").stdout)["reason"] == "Terminated"


def test_serve_shows_it_and_can_end_it(runner, serve):
    serving = serve(state_dir=runner.state, env={"SANDBOX_EXPORTER_ADMIN_TOKEN": "secret"})
    runner.start("sleep 600", "--id", "a/b")
    serving.running("a/b")
    serving.request(f"/v1/sandboxes/{urllib.parse.quote('a/b', safe='')}/terminate", method="POST")
    assert serving.ended("a/b")["reason"] == "Terminated"


@pytest.mark.parametrize("flag", ["--id=..", "--id=a\nb", "--label=team", "--label==ml"])
def test_bad_names_are_refused(runner, flag):
    done = runner.run("true", flag)
    assert (done.returncode, done.stderr.count("\n"), flag.partition("=")[0] in done.stderr) == (2, 1, True)
