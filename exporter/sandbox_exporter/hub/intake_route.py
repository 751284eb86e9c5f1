"""`POST /v1/records`."""

import asyncio
import re
import time

import msgspec
from aiohttp import web

from sandbox_exporter.forwarding import wire
from sandbox_exporter.forwarding.wire import Receipt, Refused, Registration
from sandbox_exporter.hosts import checked_url
from sandbox_exporter.hub import batch, intake
from sandbox_exporter.hub.database import Database
from sandbox_exporter.hub.intake import Sender
from sandbox_exporter.hub.metrics import HubMetrics
from sandbox_exporter.web import answers
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.gate import described
from sandbox_exporter.web.grants import GRANT

_BODY_SECONDS = 30
_BATCHES_AT_ONCE = 2  # one is decoded while another is written
_PLAIN_WORD = re.compile(r"\w{0,128}", re.ASCII)


class IntakeRoute:
    def __init__(
        self, database: Database, access: Access, metrics: HubMetrics, receipt: Receipt, max_age: float
    ) -> None:
        """`receipt` has what every answer says of this hub."""
        self._database = database
        self._access = access
        self._metrics = metrics
        self._receipt = receipt
        self._max_age = max_age
        self._turn = asyncio.Semaphore(_BATCHES_AT_ONCE)

    def routes(self) -> list[web.RouteDef]:
        return [described(web.post(wire.PATH, self._take), for_nodes=True)]

    async def _take(self, request: web.Request) -> web.Response:
        self._access.require_writer(request, or_node=True)
        with self._metrics.refused_batches.count_exceptions(Refusal):
            sender, body = _sender(request), await _body(request)
            async with self._turn:
                items, refused = {}, []
                for index, sent in enumerate(all_sent := batch.split(body)):
                    try:
                        items[index] = batch.read(sent)
                    except ValueError as error:
                        refused.append(Refused(index, str(error)[:200]))
                refused += await intake.take(self._database, sender, items, time.time(), self._max_age)
        accepted = len(all_sent) - len(refused)
        self._metrics.records.labels("accepted").inc(accepted)
        self._metrics.records.labels("refused").inc(len(refused))
        refused.sort(key=lambda each: each.index)
        return answers.json(msgspec.structs.replace(self._receipt, accepted=accepted, refused=refused))


def _sender(request: web.Request) -> Sender:
    grant, origin, node = request[GRANT], request.headers.get(wire.ORIGIN_HEADER), request.headers.get(wire.NODE_HEADER)
    if grant.role == "annotate" or not origin:  # a harness is no node, and cannot have the hub call an address
        return Sender(grant.name, grant.caller)
    try:
        registration = msgspec.json.decode(node, type=Registration) if node else None
        if registration and registration.url is not None:
            registration = Registration(checked_url(registration.url), registration.key)
        if not all(map(_PLAIN_WORD.fullmatch, (origin, registration.key if registration else ""))):
            raise ValueError("an origin and a key are up to 128 letters and digits")
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"{wire.ORIGIN_HEADER} or {wire.NODE_HEADER} is not valid: {error}") from error
    return Sender(grant.name, grant.caller, origin, registration)


async def _body(request: web.Request) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while max(request.content_length or 0, len(body)) <= wire.MAX_BATCH_BYTES:
                if not (piece := await request.content.readany()):
                    return bytes(body)
                body += piece
    except TimeoutError:
        raise Refusal(408, "the body did not arrive in time") from None
    raise Refusal(413, batch.TOO_LARGE)
