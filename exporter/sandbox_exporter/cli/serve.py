"""`serve`: the exporter."""

import argparse
import asyncio
import gc
import logging

from sandbox_exporter import __version__
from sandbox_exporter.app import App
from sandbox_exporter.cli import listening, options, scope_flags
from sandbox_exporter.clock import Clock
from sandbox_exporter.exposition.render import Exposition
from sandbox_exporter.query.queries import Node
from sandbox_exporter.supervisor.folder import Runs
from sandbox_exporter.text import printable
from sandbox_exporter.web.app import Backend
from sandbox_exporter.web.server import ClientLimits, serving

EXAMPLE = "sandbox-exporter serve --discover docker --docker.socket /var/run/docker.sock"

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    scope_flags.add_scope(parser)
    options.add_config(parser)
    options.add_state_dir(parser)
    listening.add_flags(parser, options.default_address())


def backend_of(app: App, node: Node) -> Backend:
    exposition = Exposition(node, app.config.quotas, app.machine, app.health)
    runs = Runs(node.store.state_dir or "")
    return Backend(node, exposition, runs, app.health, app.on_tick)


async def _serve(args: argparse.Namespace) -> None:
    access, web_config = listening.security(args)
    app = App(scope_flags.scope(args), options.config(args), state_dir=args.state_dir, clock=Clock())
    limits = ClientLimits(app.config.caps.streams, app.descriptors.reserved, app.memory_budget)
    with args.address.bind() as listener:
        async with app.running() as node, serving(backend_of(app, node), listener, access, web_config, limits):
            gc.freeze()  # the modules and the first fleet need never be scanned again
            url = listening.url_of(listener, web_config)
            log.info("version %s serves %s at %s", __version__, printable(app.describe()), url)
            await asyncio.Future()


def run(args: argparse.Namespace) -> int:
    return listening.run_until_signalled(_serve(args))
