"""Starts the exporter, Prometheus and Alertmanager on loopback with the shipped files, and prints notifications.

Options other than these go to `sandbox-exporter serve`, as in: make stack ARGS="--discover docker"
"""

import argparse
import contextlib
import os
import signal
import socket
import sys
import tempfile
import time
from pathlib import Path

from sandbox_exporter.text import printable
from tools import programs
from tools.daemons import Daemon
from tools.servers import WEBHOOK_PORT, Alertmanager, Prometheus, Webhook, fetch

PORTS = {"exporter": 44772, "prometheus": 9090, "alertmanager": 9093, "webhook": WEBHOOK_PORT}


def main():
    parser = argparse.ArgumentParser(
        prog="make stack", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    for name, port in PORTS.items():
        parser.add_argument(f"--{name}-port", type=int, default=port, metavar="PORT", help=f"default: {port}")
    parser.add_argument("--config.file", dest="config_file", metavar="FILE", help="for the exporter and the rules")
    options, for_serve = parser.parse_known_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _check_ports(options)
        for name in ("prometheus", "alertmanager"):
            programs.locate(name)
        with contextlib.ExitStack() as running:
            daemons = _start(running, options, for_serve)
            while not (ended := [daemon for daemon in daemons if daemon.process.poll() is not None]):
                time.sleep(0.5)
            return f"{ended[0].process.args[0]} stopped:\n{ended[0].last_lines()}"
    except KeyboardInterrupt:
        return 0
    except (programs.Unavailable, AssertionError) as error:
        return str(error)


def _check_ports(options):
    for name in PORTS:
        port = getattr(options, f"{name}_port")
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except (OSError, OverflowError):
            sys.exit(f'port {port} is not free; choose another with: make stack ARGS="--{name}-port PORT"')


def _start(running, options, for_serve):
    folder = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="sandbox-stack-")))
    address = f"127.0.0.1:{options.exporter_port}"
    config = ["--config.file", options.config_file] if options.config_file else []
    command = [sys.executable, "-m", "sandbox_exporter"]
    serve = [*command, "serve", "--web.listen-address", address, *config, *for_serve]
    exporter = running.enter_context(Daemon(serve, folder / "exporter.log"))
    exporter.wait_until(lambda: fetch(f"http://{address}/-/ready") is not None)
    rules = None
    if config:
        rules = [folder / "rules.yml"]
        assert not Daemon([*command, "rules", *config], rules[0]).process.wait(), rules[0].read_text()
    webhook = running.enter_context(Webhook(port=options.webhook_port, on_message=_show))
    alertmanager = running.enter_context(Alertmanager(folder / "alertmanager", webhook, port=options.alertmanager_port))
    prometheus = running.enter_context(
        Prometheus(
            folder / "prometheus",
            [address],
            alertmanager=alertmanager,
            token=_token(),
            rules=rules,
            port=options.prometheus_port,
        )
    )
    print(f"Exporter      http://{address}\nPrometheus    {prometheus.url}\nAlertmanager  {alertmanager.url}")
    print(f"Logs and Prometheus's data are in {folder} until Ctrl-C. Notifications appear here.", flush=True)
    return exporter, alertmanager, prometheus


def _token():
    if path := os.environ.get("SANDBOX_EXPORTER_TOKEN_FILE"):
        return Path(path).read_text(encoding="utf-8-sig").strip()
    return os.environ.get("SANDBOX_EXPORTER_TOKEN") or os.environ.get("EXECD_ACCESS_TOKEN")


def _show(message):
    for alert in message["alerts"]:
        state = "resolved" if alert["status"] == "resolved" else alert["labels"]["severity"]
        summary, command = (printable(alert["annotations"][name]) for name in ("summary", "command"))
        print(f"{time.strftime('%X')} [{state}] {summary}\n  {command}", flush=True)


if __name__ == "__main__":
    sys.exit(main())
