"""`rules`: the recording and alerting rules, with the thresholds of a config file."""

import argparse
import re
import sys

from sandbox_exporter.alerting import links, render
from sandbox_exporter.cli import options
from sandbox_exporter.errors import UserError

EXAMPLE = "sandbox-exporter rules --config.file config.yml > sandbox.rules.yml"

_LABEL_WORD = r"[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=("plain", "prometheusrule"),
        default="plain",
        help="a Prometheus rule file (the default), or an object for the Prometheus Operator",
    )
    parser.add_argument("--only", type=str.lower, choices=("recording", "alerting"), help="default: both")
    parser.add_argument(
        "--label",
        type=_label,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a label for the PrometheusRule, such as the one that its Prometheus selects on; repeatable",
    )
    parser.add_argument(
        "--namespace",
        type=_namespace,
        help="in a PrometheusRule, the namespace for alerts that have none, such as those about a node",
    )
    parser.add_argument("--runbook-url", type=_url, metavar="URL", help="where you publish docs/runbooks.md")
    bases = links.Bases()
    for name, default, what in (("grafana", bases.grafana, "Grafana"), ("hub", bases.hub, "the hub")):
        parser.add_argument(
            f"--{name}-url", type=_url, default=default, metavar="URL", help=f"for links to {what}; default: {default}"
        )


def run(args: argparse.Namespace) -> int:
    thresholds = options.config(args).thresholds
    groups = [
        *(render.recording_groups(thresholds) if args.only != "alerting" else ()),
        *(render.alerting_groups(thresholds) if args.only != "recording" else ()),
    ]
    bases = links.Bases(runbooks=args.runbook_url, grafana=args.grafana_url.rstrip("/"), hub=args.hub_url.rstrip("/"))
    if args.format == "prometheusrule":
        groups = render.for_kubernetes(groups, args.namespace)
        sys.stdout.write(render.prometheus_rule(groups, labels=dict(args.label), bases=bases))
    elif args.label or args.namespace:
        raise UserError("a plain rule file has no place for --label or --namespace; add --format prometheusrule")
    else:
        sys.stdout.write(render.rule_file(groups, bases=bases))
    return 0


def _label(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(rf"((?:[a-z0-9.-]+/)?{_LABEL_WORD})=({_LABEL_WORD}|)", text.strip(), re.ASCII)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a Kubernetes label; write it like release=prometheus")
    return match[1], match[2]


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a Kubernetes namespace; write it like monitoring")
    return text.strip()


def _url(text: str) -> str:
    # Braces would be read as a template, quotes would end a word in a command, and each alert adds its own fragment.
    if not re.fullmatch(r"""https?://[^\s{}#"'`\\]+""", text.strip(), re.IGNORECASE):
        raise argparse.ArgumentTypeError(f"{text!r} is not a page's address; write it like https://HOST/runbooks")
    return text.strip()
