"""`serve`: the exporter."""

import argparse
import asyncio
import gc
import logging
import os
import signal

from sandbox_exporter import __version__
from sandbox_exporter.app import App
from sandbox_exporter.cli import options, scope_flags
from sandbox_exporter.clock import Clock
from sandbox_exporter.exposition.render import Exposition
from sandbox_exporter.hosts import is_loopback
from sandbox_exporter.query.caller import EVERYONE
from sandbox_exporter.query.overview import Viewer
from sandbox_exporter.query.queries import Node, Queries
from sandbox_exporter.supervisor.folder import Runs
from sandbox_exporter.text import printable
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.app import Backend
from sandbox_exporter.web.server import Address, ClientLimits, serving

EXAMPLE = "sandbox-exporter serve --discover docker --docker.socket /var/run/docker.sock"

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    scope_flags.add_scope(parser)
    options.add_config(parser)
    options.add_state_dir(parser)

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


def backend_of(app: App, node: Node) -> Backend:
    exposition = Exposition(node, app.config.quotas, app.machine, app.health)
    runs = Runs(node.store.state_dir or "")
    return Backend(Queries(node, EVERYONE), Viewer(node, EVERYONE), exposition, runs, app.health, app.on_tick)


async def _serve(args: argparse.Namespace) -> None:
    address: Address = args.address
    web_config = None
    if args.web_config:
        from sandbox_exporter.web.web_config import WebConfig  # bcrypt and YAML are otherwise dead weight

        web_config = WebConfig(args.web_config)
    access = Access(os.environ, web_config, loopback=is_loopback(address.host), allow_anonymous=args.anonymous)
    app = App(scope_flags.scope(args), options.config(args), state_dir=args.state_dir, clock=Clock())
    limits = ClientLimits(app.config.caps.streams, app.descriptors.reserved, app.memory_budget)
    with address.bind() as listener:
        async with app.running() as node, serving(backend_of(app, node), listener, access, web_config, limits):
            gc.freeze()  # the modules and the first fleet need never be scanned again
            scheme = "https" if web_config and web_config.ssl_context else "http"
            url = f"{scheme}://{Address(*listener.getsockname()[:2])}"
            log.info("version %s serves %s at %s", __version__, printable(app.describe()), url)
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
