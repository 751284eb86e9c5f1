"""The shipped routes and templates, in a real Alertmanager that notifies mocks."""

import email
import email.policy
import html
import re
import socketserver
import subprocess

import pytest

from tests.alerting.promql import ALERTS as RULES
from tools.programs import program
from tools.servers import ALERTS, Alertmanager, Listener, Webhook
from tools.waiting import eventually

CONFIG = ALERTS / "alertmanager/alertmanager.yml"
MARKUP = "<!channel> <http://127.0.0.1/|click> *b* & <script>x</script> é"


class Mailbox(Listener):
    def __init__(self):
        self.messages = messages = []

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                self.wfile.write(b"220 mock\r\n")
                for line in self.rfile:
                    if line.startswith(b"DATA"):
                        self.wfile.write(b"354 go on\r\n")
                        body = b"".join(iter(self.rfile.readline, b".\r\n"))
                        messages.append(email.message_from_bytes(body, policy=email.policy.default))
                    self.wfile.write(b"221 bye\r\n" if line.startswith(b"QUIT") else b"250 ok\r\n")

        super().__init__(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))


def alert(name, workload, summary="Summary", **labels):
    (rule,) = (rule for rule in RULES if rule.name == name)
    return {
        "labels": {"alertname": name, "severity": rule.severity, "scope": rule.scope, "workload": workload, **labels},
        "annotations": {"summary": summary, "description": summary, "command": f"find '{summary}'", "runbook": "Book"},
    }


def amtool(*arguments):
    return subprocess.run([program("amtool"), *arguments], capture_output=True, text=True, check=True).stdout


def test_amtool_accepts_the_config_and_its_templates():
    assert "1 templates\n  SUCCESS" in amtool("check-config", CONFIG)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_each_alert_has_one_receiver(rule):
    labels = (f"alertname={rule.name}", f"severity={rule.severity}", f"scope={rule.scope}")
    receiver = amtool("config", "routes", "test", f"--config.file={CONFIG}", *labels).strip()
    assert receiver == {"critical": "pager", "none": "nobody"}.get(rule.severity, "webhook")


def test_no_shipped_receiver_leaves_the_machine():
    assert set(re.findall(r"(?:\burl: http://|smarthost: )([^:]+)", CONFIG.read_text())) == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("worse", "milder"),
    [
        ("SandboxWorkloadOOMShareHigh", "SandboxOOMKilled"),
        ("SandboxOOMKilled", "SandboxChildOOMKilled"),
        ("SandboxOOMKilled", "SandboxMemoryHigh"),
        ("SandboxWorkloadThrottled", "SandboxCPUFanOut"),
        ("SandboxCPUThrottledSeverely", "SandboxCPUThrottled"),
        ("SandboxCPUThrottled", "SandboxCPUHigh"),
        ("SandboxForksRefused", "SandboxPidsHigh"),
    ],
)
def test_worse_news_covers_milder_news_of_the_same_workload_only(tmp_path, worse, milder):
    with Webhook() as webhook, Alertmanager(tmp_path, webhook) as alertmanager:
        alertmanager.send([alert(worse, "swe"), alert(milder, "swe"), alert(milder, "other")])

        def covered():
            return [each["labels"] for each in alertmanager.alerts() if each["status"]["inhibitedBy"]]

        assert eventually(covered) == [alert(milder, "swe")["labels"]]


@pytest.fixture(scope="module")
def delivered(tmp_path_factory):
    """What the webhook, Slack and email get for one kill with markup in its name, and 1,500 sandboxes' alerts."""
    folder = tmp_path_factory.mktemp("alertmanager")
    with Webhook() as webhook, Webhook() as slack, Mailbox() as mailbox:
        (folder / "slack-url").write_text(slack.url)

        def use_all_three(config):
            receivers = {receiver["name"]: receiver for receiver in config["receivers"]}
            receivers["slack"]["slack_configs"][0]["api_url_file"] = str(folder / "slack-url")
            receivers["email"]["email_configs"][0]["smarthost"] = mailbox.address
            receivers["webhook"] |= receivers["slack"] | receivers["email"] | {"name": "webhook"}
            (ours,) = config["route"]["routes"]
            for route in (ours, *ours["routes"]):
                route["group_wait"] = "3s"

        with Alertmanager(folder, webhook, edit=use_all_three) as alertmanager:
            names = ("SandboxCPUHigh", "SandboxMemoryHigh")
            crowd = [alert(names[n % 2], "crowd", f"box-{n}", sandbox=f"box-{n}") for n in range(1500)]
            alertmanager.send([*crowd, alert("SandboxOOMKilled", "swe", MARKUP)])
            alertmanager.wait_until(lambda: all(len(sink.messages) == 2 for sink in (webhook, slack, mailbox)))
    return {
        "webhook": {message["commonLabels"]["severity"]: message for message in webhook.messages},
        "slack": {part["title"].split()[0]: part for message in slack.messages for part in message["attachments"]},
        "email": {message["Subject"].split()[0]: message for message in mailbox.messages},
    }


def test_slack_shows_a_name_as_text(delivered):
    message = delivered["slack"]["[warning]"]
    escaped = html.escape(MARKUP, quote=False)
    assert message["title"] == message["fallback"] == f"[warning] {escaped}"
    assert message["text"].strip() == f"{escaped}\nRun: find '{escaped}'\nRunbook: Book"
    assert (message["mrkdwn_in"], message["color"]) == (["pretext"], "warning")


def test_email_shows_a_name_as_text(delivered):
    message = delivered["email"]["[warning]"]
    page = message.get_body(["html"]).get_content()
    assert message["Subject"] == f"[warning] {MARKUP}"
    assert f"Run: find '{MARKUP}'" in message.get_body(["plain"]).get_content()
    assert "<script>" not in page
    assert html.unescape(page).count(MARKUP) == 3


def test_many_sandboxes_make_one_short_digest(delivered):
    assert len(delivered["webhook"]["info"]["alerts"]) == 20
    assert re.search(r"\(one of \d+ alerts\)$", delivered["slack"]["[info]"]["title"])
    assert delivered["slack"]["[info]"]["text"].count("Run:") == 10
    assert delivered["email"]["[info]"].get_body(["plain"]).get_content().count("Run:") == 10
