"""The flags that say what to watch, for `serve` and `top`."""

import argparse
import os

from sandbox_exporter.cli import options
from sandbox_exporter.errors import UserError
from sandbox_exporter.runtimes.naming import Selectors
from sandbox_exporter.runtimes.pod_watch import SERVICE_ACCOUNT
from sandbox_exporter.runtimes.scope import Scope


def add_scope(parser: argparse.ArgumentParser) -> argparse._MutuallyExclusiveGroup:
    """Gives the group of selectors, of which only one may be used."""
    selectors = options.add_one_sandbox(parser)
    selectors.add_argument(
        "--discover",
        metavar="WHAT",
        action="append",
        default=[],
        help="many sandboxes: kubernetes, docker, podman, auto, or a glob under the cgroup root; repeatable",
    )

    options.add_node_name(parser)
    add = parser.add_argument_group("with --discover").add_argument
    add("--pod-uid", metavar="UID", help="this pod only, as a sidecar")
    for flag, metavar, text in (
        ("--namespace", "NAME", "only this Kubernetes namespace"),
        ("--container", "NAME", "only containers with this name"),
        ("--selector", "KEY=VALUE", "only pods or containers with this label"),
        ("--docker.socket", "PATH", "Docker's or Podman's socket, for names and exit codes"),
    ):
        add(flag, metavar=metavar, action="append", default=[], help=f"{text}; repeatable")
    add("--include-system-pods", action="store_true", help="also pods of kube-system, DaemonSets and critical priority")
    add("--path.logs", dest="logs", metavar="DIR", default="/var/log", help="the kubelet's (default: /var/log)")
    add("--path.service-account", dest="account", metavar="DIR", default=SERVICE_ACCOUNT, help="for the pod watch")
    return selectors


def scope(args: argparse.Namespace) -> Scope:
    pairs = [each.partition("=") for selector in args.selector for each in selector.split(",")]
    if not all(key.strip() and "!" not in key and " " not in key.strip() for key, _, _ in pairs):
        raise UserError("--selector takes KEY=VALUE or KEY, and several joined by commas")
    labels = tuple((key.strip(), value.strip(" =") if equals else None) for key, equals, value in pairs)
    system_pods = args.include_system_pods or args.pod_uid is not None
    selectors = Selectors(frozenset(args.namespace), frozenset(args.container), labels, system_pods)
    sockets = [path.removeprefix("unix://") for path in vars(args)["docker.socket"]]
    wanted = {name.lower() for name in args.discover}
    if (args.namespace or args.container or labels) and not wanted & {"kubernetes", "docker", "podman", "auto"}:
        raise UserError("--namespace, --container and --selector need --discover kubernetes, docker, podman or auto")
    if args.include_system_pods and not wanted & {"kubernetes", "auto"}:
        raise UserError("--include-system-pods needs --discover kubernetes or auto")
    host = os.environ.get("DOCKER_HOST", "")
    if not sockets and host.startswith("unix://") and wanted & {"docker", "podman", "auto"}:
        sockets = [host.removeprefix("unix://")]
    return Scope(
        cgroupfs=args.cgroupfs,
        procfs=args.procfs,
        cgroup=args.cgroup,
        pid=args.pid,
        discover=tuple(args.discover),
        pod_uid=args.pod_uid,
        selectors=selectors,
        log_root=args.logs,
        service_account=args.account,
        node_name=args.node_name,
        engine_sockets=tuple(sockets),
    )
