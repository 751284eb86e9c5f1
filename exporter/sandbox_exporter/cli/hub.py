"""`hub`: the records of many nodes."""

import argparse
import asyncio
import contextlib
import gc
import logging
import os

from sandbox_exporter import __version__, credentials
from sandbox_exporter.cli import listening, options
from sandbox_exporter.forwarding.wire import MAX_BATCH_BYTES
from sandbox_exporter.hub.app import Hub, open_database
from sandbox_exporter.memory_budget import MemoryBudget
from sandbox_exporter.sources.files import Descriptors
from sandbox_exporter.text import printable
from sandbox_exporter.units import parse_duration
from sandbox_exporter.web.server import ClientLimits, serving

EXAMPLE = "sandbox-exporter hub --web.listen-address :44774 --web.tokens-file tokens.yaml"
_SPARE_DESCRIPTORS = 1024  # beyond the streams: the nodes, other clients and the database

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    options.add_state_dir(parser)
    parser.add_argument(
        "--hub.node-timeout",
        dest="node_timeout",
        metavar="DURATION",
        type=options.quantity(parse_duration),
        default="5m",
        help="after this much silence, a node's running sandboxes are lost (default: %(default)s)",
    )
    listening.add_flags(parser, "127.0.0.1:44774")


async def _serve(args: argparse.Namespace) -> None:
    access, web_config = listening.security(args)
    config, database_url = options.config(args), credentials.token(os.environ, credentials.DATABASE_URL)
    # A client's connection may need another, to a node.
    descriptors = Descriptors.leaving(2 * (config.caps.streams + _SPARE_DESCRIPTORS)).reserved // 2
    limits = ClientLimits(config.caps.streams, descriptors, MemoryBudget.of_this_process(), MAX_BATCH_BYTES)
    with args.address.bind() as listener:
        async with (
            contextlib.aclosing(await open_database(database_url, args.state_dir)) as database,
            Hub.running(database, config.records, args.node_timeout) as hub,
            serving(hub, listener, access, web_config, limits),
        ):
            gc.freeze()
            url = listening.url_of(listener, web_config)
            log.info("version %s serves the records in %s at %s", __version__, printable(database.description), url)
            await asyncio.Future()


def run(args: argparse.Namespace) -> int:
    return listening.run_until_signalled(_serve(args))
