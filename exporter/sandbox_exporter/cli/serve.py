"""`serve`: the exporter."""

import argparse
import asyncio
import gc
import logging
import os
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from urllib.parse import urlsplit

from sandbox_exporter import __version__, credentials
from sandbox_exporter.app import App
from sandbox_exporter.cli import listening, options, scope_flags
from sandbox_exporter.clock import Clock
from sandbox_exporter.errors import UserError
from sandbox_exporter.exposition.render import Exposition
from sandbox_exporter.health import Health
from sandbox_exporter.hosts import checked_url, is_loopback
from sandbox_exporter.query.queries import Node
from sandbox_exporter.supervisor.folder import Runs
from sandbox_exporter.text import printable
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.app import Backend
from sandbox_exporter.web.server import ClientLimits, serving

EXAMPLE = "sandbox-exporter serve --discover docker --docker.socket /var/run/docker.sock"

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    scope_flags.add_scope(parser)
    options.add_config(parser)
    options.add_state_dir(parser)
    listening.add_flags(parser, options.default_address())
    options.add_hub(parser)
    parser.add_argument(
        "--hub.advertise-url",
        dest="advertise_url",
        metavar="URL",
        type=options.quantity(checked_url),
        help="where the hub can reach this exporter (default: the listening address, if it names an interface)",
    )
    parser.add_argument("--log.events", dest="log_events", action="store_true", help="print each end and kill as JSON")


def backend_of(app: App, node: Node) -> Backend:
    exposition = Exposition(node, app.config.quotas, app.machine, app.health)
    runs = Runs(node.store.state_dir or "")
    return Backend(node, exposition, runs, app.health, app.on_tick)


def _forwarding(args: argparse.Namespace, url: str, access: Access, health: Health) -> AbstractContextManager[None]:
    from sandbox_exporter.forwarding.forwarder import forwarding
    from sandbox_exporter.forwarding.wire import Registration

    host, key = args.address.host, os.urandom(24).hex()
    hub_is_here = is_loopback(urlsplit(args.hub_url).hostname or "")
    is_reachable = host not in ("", "0.0.0.0", "::") and (hub_is_here or not is_loopback(host))
    advertised = args.advertise_url or (url if is_reachable else None)
    if advertised:
        access.admit_hub(key)
    registration = Registration(advertised, key) if advertised else Registration()
    return forwarding(args.state_dir, args.hub_url, registration, partial(setattr, health, "hub_backlog"))


async def _serve(args: argparse.Namespace) -> None:
    if args.hub_url:
        credentials.token(os.environ, credentials.HUB_TOKEN)  # so that a wrong setting shows at once
    elif args.advertise_url:
        raise UserError("--hub.advertise-url has no use without a hub; give --hub.url too")
    access, web_config = listening.security(args)
    app = App(scope_flags.scope(args), options.config(args), state_dir=args.state_dir, clock=Clock())
    limits = ClientLimits(app.config.caps.streams, app.descriptors.reserved, app.memory_budget)
    with args.address.bind() as listener, ExitStack() as after_last_record:
        if args.log_events:
            from sandbox_exporter.forwarding.event_lines import EventLines

            app.on_event.append(after_last_record.enter_context(closing(EventLines(1))).add)
        async with app.running() as node, serving(backend_of(app, node), listener, access, web_config, limits):
            url = listening.url_of(listener, web_config)
            if args.hub_url:
                after_last_record.enter_context(_forwarding(args, url, access, app.health))
            gc.freeze()  # the modules and the first fleet need never be scanned again
            log.info("version %s serves %s at %s", __version__, printable(app.describe()), url)
            await asyncio.Future()


def run(args: argparse.Namespace) -> int:
    return listening.run_until_signalled(_serve(args))
