"""Records that reach a real hub with no exporter: a probe's, and a run's."""

import socket

import pytest
from msgspec.structs import replace

import sandbox_exporter
from sandbox_exporter import AsyncClient, Client, Probe, UserError
from tests.hub.hubs import Hub, write_tokens
from tests.probe.sandboxes import Inside


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    roles = {"harness": {"role": "annotate", "owners": ["default"]}, "node": {"role": "node"}}
    with Hub("--web.tokens-file", write_tokens(tmp_path_factory.mktemp("hub") / "tokens", **roles)) as serving:
        yield serving


async def test_a_probes_record_goes_through_a_file_to_the_hub(hub, tree, tmp_path):
    tree.add("box")
    probe, client = Probe(Inside(tree).execute, id="probed"), Client(hub.url, token="harness")
    with probe.step("test"):
        client.send(probe.record())
    assert client.get("probed").phase == "running"
    sandbox_exporter.append_record(tmp_path / "runs.jsonl", final := probe.end())
    await AsyncClient(hub.url, token="harness").send(sandbox_exporter.read_records(tmp_path / "runs.jsonl"))
    assert client.wait("probed") == final

    others = [replace(final, id=f"r{number}", uid=f"r{number}", task="many") for number in range(230)]
    with pytest.raises(UserError, match=r"refused 1 of .*theirs: its owner"):
        client.send([replace(final, id="theirs", uid="theirs", owner="other"), *others])
    assert len(client.list(task="many")) == 230


def test_run_forwards_its_record_and_those_that_a_hub_missed(hub, runner):
    token = {"SANDBOX_EXPORTER_HUB_TOKEN": "node"}
    with socket.socket() as away:
        away.bind(("127.0.0.1", 0))
        missed = runner.run("exit 3", "-q", "--id=missed", f"--hub.url=127.0.0.1:{away.getsockname()[1]}", env=token)
    assert (missed.returncode, missed.stderr.count("\n")) == (3, 1)
    sent = runner.run("echo $SANDBOX_EXPORTER_HUB_TOKEN", "-q", "--id=sent", "--hub.url", hub.url, env=token)
    assert (sent.stdout, sent.stderr) == ("\n", "")
    assert [Client(hub.url, token="harness").get(name).exit_code for name in ("missed", "sent")] == [3, 0]
