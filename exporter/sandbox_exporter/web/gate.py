"""What every request passes through: access, its parameters, the memory for its answer, and errors."""

import logging
from collections.abc import Collection

from aiohttp import web
from aiohttp.typedefs import Handler

from sandbox_exporter.store.base import StoreError
from sandbox_exporter.web import answers
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.connections import Connections, connection_of
from sandbox_exporter.web.grants import GRANT

log = logging.getLogger(__name__)

_LARGE_ANSWER_BYTES = 1 << 20


def described(
    route: web.RouteDef, *, parameters: Collection[str] = (), large: bool = False, for_nodes: bool = False
) -> web.RouteDef:
    """A route that takes query parameters or a node's token, or whose answer may be as `large` as a page of records."""
    options = {"parameters": parameters, "large": large, "for_nodes": for_nodes}
    return web.route(route.method, route.path, route.handler, **route.kwargs, **options)


def gated(route: web.RouteDef, connections: Connections, access: Access | None) -> web.RouteDef:
    """Not a middleware, which would take a tenth off the rate of snapshots."""
    handler: Handler = route.handler
    options = dict(route.kwargs)
    parameters, large = options.pop("parameters", ()), options.pop("large", False)
    for_nodes = options.pop("for_nodes", False)
    checks_parameters = route.path.startswith("/v1/")  # a scraper or a probe may add its own to the others

    async def gate(request: web.Request) -> web.StreamResponse:
        connection = connection_of(request)
        connections.begin(connection)
        try:
            if access:
                grant = request[GRANT] = access.grant_by_token(request) or await access.grant_by_password(request)
                if grant.role == "node" and not for_nodes:
                    raise Refusal(403, "a node's token can only send records to the hub")
            if checks_parameters and request.rel_url.raw_query_string:
                _check_parameters(request, parameters)
            if not large:
                return await handler(request)
            async with connections.reserving(request, _LARGE_ANSWER_BYTES):
                return await answers.sent(request, await handler(request))
        except Refusal as refusal:
            return refusal.response
        except StoreError as error:
            return answers.json({"error": str(error)}, status=503, headers={"Retry-After": "5"})
        except web.HTTPError as error:
            return answers.json({"error": error.reason}, status=error.status)
        except ConnectionError:
            return web.Response(status=400)  # the client has gone
        except Exception:
            log.exception("a request failed")
            if request.writer.output_size and request.transport:
                request.transport.abort()  # so that half an answer cannot pass for a whole one
            return answers.failed_reading("an unexpected failure; see the exporter's log").response
        finally:
            connections.end(connection)

    return web.route(route.method, route.path, gate, **options)


def _check_parameters(request: web.Request, known: Collection[str]) -> None:
    """A filter that was ignored would give more records than were asked for."""
    for name in request.query:
        if name not in known:
            offered = f"the parameters here are {', '.join(known)}" if known else "this route takes none"
            raise Refusal(400, f"the parameter {name[:40]!a} is unknown; {offered}")
        if len(request.query.getall(name)) > 1 and name != "label":
            raise Refusal(400, f"the parameter {name} cannot be repeated")
