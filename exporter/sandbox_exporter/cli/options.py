"""Flags that several commands share."""

import argparse
import os
from collections.abc import Callable
from typing import TypeVar

from sandbox_exporter.config import Config
from sandbox_exporter.hosts import checked_url

T = TypeVar("T")


def quantity(parse: Callable[[str], T]) -> Callable[[str], T]:
    """An argparse `type` that keeps the parser's own message."""

    def convert(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config.file", dest="config_file", metavar="FILE", help="YAML: thresholds, labels, quotas")


def config(args: argparse.Namespace) -> Config:
    if args.config_file is None:
        return Config()
    from sandbox_exporter import yaml_file  # slow to import, and seldom needed

    return yaml_file.load(args.config_file, Config)


def add_node_name(parser: argparse.ArgumentParser) -> None:
    text = "this machine's name in records (default: $NODE_NAME, else the host name)"
    parser.add_argument("--node-name", metavar="NAME", default=os.environ.get("NODE_NAME"), help=text)


def add_state_dir(parser: argparse.ArgumentParser) -> None:
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    parser.add_argument(
        "--state-dir",
        metavar="DIR",
        default=os.path.join(home, "sandbox-exporter"),
        help="where records are kept (default: $XDG_STATE_HOME/sandbox-exporter)",
    )


def add_hub(parser: argparse.ArgumentParser) -> None:
    text = "forward records to this hub, with the token in $SANDBOX_EXPORTER_HUB_TOKEN"
    parser.add_argument("--hub.url", dest="hub_url", metavar="URL", type=quantity(checked_url), help=text)


def add_roots(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--path.cgroupfs", dest="cgroupfs", metavar="DIR", help="cgroup root (default: /sys/fs/cgroup)")
    parser.add_argument("--path.procfs", dest="procfs", metavar="DIR", default="/proc", help="default: /proc")


def add_one_sandbox(parser: argparse.ArgumentParser) -> argparse._MutuallyExclusiveGroup:
    """The selectors of one sandbox. With none, it is the sandbox that this process is in."""
    selectors = parser.add_mutually_exclusive_group()
    selectors.add_argument("--cgroup", metavar="PATH", help="this cgroup, relative to the cgroup root")
    selectors.add_argument("--pid", type=int, help="the sandbox that this process is in")
    add_roots(parser)
    return selectors


def default_address() -> str:
    """Inside OpenSandbox, execd owns the usual port."""
    return f"127.0.0.1:{44773 if os.environ.get('OPENSANDBOX_ID') else 44772}"
