"""`serve`: the exporter."""

import argparse
import asyncio
import gc
import logging
import os
import signal

from sandbox_exporter import __version__
from sandbox_exporter.cli import options
from sandbox_exporter.clock import Clock
from sandbox_exporter.discovery.naming import Selectors
from sandbox_exporter.discovery.pod_watch import SERVICE_ACCOUNT
from sandbox_exporter.errors import UserError
from sandbox_exporter.fleet.monitor import Monitor
from sandbox_exporter.fleet.scope import Scope
from sandbox_exporter.text import printable
from sandbox_exporter.web.access import Access, is_loopback
from sandbox_exporter.web.server import Address, serving

EXAMPLE = "sandbox-exporter serve --discover docker --docker.socket /var/run/docker.sock"

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_one_sandbox(parser).add_argument(
        "--discover",
        metavar="WHAT",
        action="append",
        default=[],
        help="many sandboxes: kubernetes, docker, podman, auto, or a glob under the cgroup root; repeatable",
    )
    options.add_config(parser)
    options.add_state_dir(parser)

    add = parser.add_argument_group("with --discover").add_argument
    add("--pod-uid", metavar="UID", help="this pod only, as a sidecar")
    for flag, metavar, text in (
        ("--namespace", "NAME", "only this Kubernetes namespace"),
        ("--container", "NAME", "only containers with this name"),
        ("--selector", "KEY=VALUE", "only pods or containers with this label"),
        ("--docker.socket", "PATH", "Docker's or Podman's socket, for names and exit codes"),
    ):
        add(flag, metavar=metavar, action="append", default=[], help=f"{text}; repeatable")
    add("--node-name", metavar="NAME", default=os.environ.get("NODE_NAME"), help="default: $NODE_NAME")
    add("--path.logs", dest="logs", metavar="DIR", default="/var/log", help="the kubelet's (default: /var/log)")
    add("--path.service-account", dest="account", metavar="DIR", default=SERVICE_ACCOUNT, help="for the pod watch")

    add = parser.add_argument_group("listening").add_argument
    add(
        "--web.listen-address",
        dest="address",
        metavar="HOST:PORT",
        type=options.quantity(Address.parse),
        default=options.default_address(),
        help="default: %(default)s",
    )
    add("--web.config.file", dest="web_config", metavar="FILE", help="TLS and basic auth, as for exporter-toolkit")
    add("--web.allow-anonymous", dest="anonymous", action="store_true", help="listen beyond loopback with no token")


def _scope(args: argparse.Namespace) -> Scope:
    pairs = [each.partition("=") for selector in args.selector for each in selector.split(",")]
    if not all(key.strip() and "!" not in key and " " not in key.strip() for key, _, _ in pairs):
        raise UserError("--selector takes KEY=VALUE or KEY, and several joined by commas")
    labels = tuple((key.strip(), value.strip(" =") if equals else None) for key, equals, value in pairs)
    selectors = Selectors(frozenset(args.namespace), frozenset(args.container), labels)
    sockets = [path.removeprefix("unix://") for path in vars(args)["docker.socket"]]
    wanted = {name.lower() for name in args.discover}
    if any(selectors) and not wanted & {"kubernetes", "docker", "podman", "auto"}:
        raise UserError("--namespace, --container and --selector need --discover kubernetes, docker, podman or auto")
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


async def _serve(args: argparse.Namespace) -> None:
    address: Address = args.address
    web_config = None
    if args.web_config:
        from sandbox_exporter.web.web_config import load  # bcrypt and YAML are otherwise dead weight

        web_config = load(args.web_config)
    access = Access(os.environ, web_config, loopback=is_loopback(address.host), allow_anonymous=args.anonymous)
    monitor = Monitor(_scope(args), options.config(args), state_dir=args.state_dir, clock=Clock())
    with address.bind() as listener:
        async with monitor.running(), serving(monitor, listener, access, web_config):
            gc.freeze()  # the modules and the first fleet need never be scanned again
            scheme = "https" if web_config and web_config.ssl_context else "http"
            url = f"{scheme}://{Address(*listener.getsockname()[:2])}"
            log.info("version %s serves %s at %s", __version__, printable(monitor.describe()), url)
            await asyncio.Future()


async def _until_signalled(args: argparse.Namespace) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.create_task(_serve(args))
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()


def run(args: argparse.Namespace) -> int:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    asyncio.run(_until_signalled(args))
    return 0
