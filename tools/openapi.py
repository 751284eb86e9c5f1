"""The source of docs/openapi.yaml. The schemas come from the types that the server encodes."""

import msgspec
import yaml

from sandbox_exporter import __version__
from sandbox_exporter.forwarding.wire import MOST_RECORDS, Receipt
from sandbox_exporter.model import CAUSES, PHASES, REASONS, Program, Record, Snapshot, Step
from sandbox_exporter.model.overview import Detail, Overview
from sandbox_exporter.web.sandboxes import DEFAULT_PAGE, MAX_PAGE, MAX_WAIT_MS, Annotation, Wait
from sandbox_exporter.web.steps import StepToBegin


class Refusal(msgspec.Struct):
    error: str


class Failure(msgspec.Struct):
    """A reading failed."""

    code: str
    message: str


SHAPES = (
    Record,
    list[Record],
    Snapshot,
    list[Snapshot],
    Overview,
    Detail,
    Refusal,
    Failure,
    Annotation,
    Wait,
    Step,
    StepToBegin,
    list[Program],
    Receipt,
)
_references, COMPONENTS = msgspec.json.schema_components(SHAPES, ref_template="#/components/schemas/{name}")
SCHEMAS = dict(zip(SHAPES, _references, strict=True))
TEXT = {"type": "string"}


def answer(description, shape=None, *media_types, **more):
    content = {"application/json": {"schema": SCHEMAS[shape]}} if shape else {}
    content |= {media_type: {"schema": TEXT} for media_type in media_types}
    return {"description": description, **({"content": content} if content else {}), **more}


def body(shape):
    return {"content": {"application/json": {"schema": SCHEMAS[shape]}}}


def parameter(name, description, schema=TEXT, place="query"):
    return {"name": name, "in": place, "description": description, "required": place == "path", "schema": schema}


def operation(summary, answers, *parameters, public=False, **more):
    answers = answers if public else BAD | {401: NO_TOKEN, 403: FORBIDDEN} | answers
    described = {"summary": summary, "responses": {str(status): answers[status] for status in sorted(answers)}}
    return described | ({"parameters": parameters} if parameters else {}) | ({"security": []} if public else {}) | more


def of_sandbox(summary, answers, *parameters, **more):
    name = parameter("id", "A sandbox's id, pod name or container id", place="path")
    return operation(summary, {404: answer("No such sandbox", Refusal)} | answers, name, *parameters, **more)


NO_TOKEN = answer("The token is missing or wrong", Refusal)
FORBIDDEN = answer("Not a loopback host name, with no credential set; or a token whose role may not do this", Refusal)
BAD = {400: answer("A parameter or a value is not valid", Refusal)}
FAILED = {500: answer("The reading failed", Failure)}
FULL = {503: answer("Too many streams and waits are open", Refusal)}
NOT_LIVE = {409: answer("It runs, but that cannot be done for it here", Refusal), 410: answer("It has ended", Record)}
NOT_LIVE |= {502: answer("On the hub: its node cannot be reached", Refusal)}
NOT_A_RUN = {409: answer("It was not started by `run`", Refusal)}
SNAPSHOTS = {200: answer("`data: {Snapshot}` at once, then every second", None, "text/event-stream")}
HEALTH = {"get": operation("Whether the exporter serves", {200: answer("It does", None, "text/plain")}, public=True)}
TOO_LARGE = {413: answer("The body is too large", Refusal)}
TIME = "an ISO 8601 time, Unix seconds, or an age such as `7d`"
CURSOR = {"X-Next-Cursor": {"description": "The `cursor` of the next page, if there is one", "schema": TEXT}}

PATHS = {
    "/metrics": {
        "get": operation(
            "Metrics, or the snapshot",
            {200: answer("As chosen", Snapshot, "text/plain", "application/openmetrics-text")} | BAD | FAILED,
            parameter("format", "Overrides `Accept`", {"enum": ["json", "prometheus"]}),
        )
    },
    "/metrics/watch": {"get": operation("The stream of snapshots", SNAPSHOTS | FAILED | FULL)},
    "/ping": HEALTH,
    "/-/healthy": HEALTH,
    "/-/ready": HEALTH,
    "/": {"get": operation("The live page", {200: answer("It holds no data", None, "text/html")}, public=True)},
    "/v1/overview": {"get": operation("The fleet, as the page and `top` draw it", {200: answer("Now", Overview)})},
    "/v1/overview/{uid}": {
        "get": operation(
            "One run, as the page draws it",
            {200: answer("Now", Detail), 404: answer("No such run", Refusal)},
            parameter("uid", "A record's `uid`", place="path"),
        )
    },
    "/v1/sandboxes": {
        "get": operation(
            "Records, newest first",
            {200: answer("One page", list[Record], headers=CURSOR)} | BAD,
            parameter("team", "Only this owner"),
            parameter("workload", "Only this workload"),
            parameter("phase", "Only this phase", {"enum": PHASES}),
            parameter("reason", "Only this reason", {"enum": REASONS}),
            parameter("cause", "Only this cause", {"enum": CAUSES}),
            parameter("task", "Only this task", {"type": "string"}),
            parameter("node", "Only this node", {"type": "string"}),
            parameter("label", "Only with this label, as `KEY=VALUE`; may be repeated"),
            parameter("since", f"Only if it still runs, or ended at or after {TIME}"),
            parameter("until", f"Only if it started before {TIME}"),
            parameter("q", "Only if its id, its pod's name or its task starts with this"),
            parameter("limit", f"{MAX_PAGE} at most", {"type": "integer", "minimum": 1, "default": DEFAULT_PAGE}),
            parameter("cursor", "From `X-Next-Cursor`"),
        )
    },
    "/v1/sandboxes/{id}": {
        "get": of_sandbox("The newest record with that id", {200: answer("The record", Record)} | FULL),
        "patch": of_sandbox(
            "Write: set its outcome, task or labels, during or after its run",
            {200: answer("The record", Record), 503: answer("The store takes no writes now", Refusal)} | TOO_LARGE,
            requestBody=body(Annotation),
        ),
        "delete": of_sandbox(
            "Admin: remove an ended record", {204: answer("Removed"), 409: answer("It still runs", Refusal)} | FAILED
        ),
    },
    "/v1/sandboxes/{id}/metrics": {
        "get": of_sandbox("Its snapshot", {200: answer("Now", Snapshot)} | NOT_LIVE | FAILED)
    },
    "/v1/sandboxes/{id}/metrics/watch": {"get": of_sandbox("Its stream", SNAPSHOTS | NOT_LIVE | FAILED | FULL)},
    "/v1/sandboxes/{id}/history": {
        "get": of_sandbox("Its recent snapshots", {200: answer("Oldest first", list[Snapshot])})
    },
    "/v1/sandboxes/{id}/processes": {
        "get": of_sandbox("Its processes now, by program", {200: answer("The largest first", list[Program])} | NOT_LIVE)
    },
    "/v1/sandboxes/{id}/steps": {
        "post": of_sandbox(
            "Write: begin a step",
            {200: answer("The step, with its index", Step)} | NOT_LIVE | TOO_LARGE | BAD,
            requestBody=body(StepToBegin),
        )
    },
    "/v1/sandboxes/{id}/steps/{index}/end": {
        "post": of_sandbox(
            "Write: end a step; safe to repeat",
            {200: answer("The whole step", Step)} | TOO_LARGE | BAD | FULL,
            parameter("index", "The step's `index`", {"type": "integer"}, place="path"),
        )
    },
    "/v1/sandboxes/{id}/wait": {
        "post": of_sandbox(
            f"Wait for its end, for up to {MAX_WAIT_MS} ms",
            {200: answer("The record, ended or not", Record)} | TOO_LARGE | BAD | FULL,
            requestBody=body(Wait),
        )
    },
    "/v1/sandboxes/{id}/logs": {
        "get": of_sandbox(
            "Admin: the last 256 KiB of its output",
            {200: answer("Untrusted text", None, "text/plain")} | BAD | NOT_A_RUN | FULL,
            parameter("follow", "Go on until it ends", {"type": "boolean"}),
        )
    },
    "/v1/sandboxes/{id}/terminate": {
        "post": of_sandbox(
            "Admin: end it; safe to repeat",
            {200: answer("It had ended", Record), 202: answer("It has been told to end", Record)} | NOT_A_RUN | FAILED,
        )
    },
    "/v1/records": {
        "post": operation(
            f"Hub only: store up to {MOST_RECORDS} records; the body may be gzipped",
            {200: answer("Which were stored", Receipt), 503: answer("The database is away", Refusal)} | TOO_LARGE,
            requestBody=body(list[Record]),
        )
    },
    "/v1/events": {
        "get": operation(
            "Starts, OOM kills, findings and ends",
            {200: answer("`started`, `oom_kill`, `finding` or `ended`, with a record", None, "text/event-stream")}
            | FULL,
            parameter("Last-Event-ID", "Resume after this event", place="header"),
        )
    },
}


def text():
    schemes = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "execd": {"type": "apiKey", "in": "header", "name": "X-EXECD-ACCESS-TOKEN"},
        "basic": {"type": "http", "scheme": "basic"},
    }
    document = {
        "openapi": "3.1.0",
        "info": {"title": "sandbox-exporter", "version": __version__},
        "servers": [{"url": "http://127.0.0.1:44772"}],
        "security": [{}, *({name: []} for name in schemes)],
        "paths": PATHS,
        "components": {"securitySchemes": schemes, "schemas": COMPONENTS},
    }
    plain = msgspec.json.decode(msgspec.json.encode(document))  # or YAML would write shared parts as aliases
    return "# Generated by `make generate`.\n" + yaml.safe_dump(plain, sort_keys=False, width=120)
