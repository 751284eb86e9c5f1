"""What a node and the hub agree on for `POST /v1/records`."""

from msgspec import Struct

from sandbox_exporter.model import Snapshot
from sandbox_exporter.store.annotations import Values

PATH = "/v1/records"
MOST_RECORDS = 1000
MAX_BATCH_BYTES = 8 << 20
MAX_RECORD_BYTES = 1 << 20

# Names the database that the records come from. It is random and never shown, so no other sender can claim it.
ORIGIN_HEADER = "X-Sandbox-Origin"
# A `Registration` as JSON, from a sender that will go on sending, so that its silence means something.
NODE_HEADER = "X-Sandbox-Node"


class Registration(Struct, frozen=True):
    url: str | None = None
    key: str = ""  # which the hub is to present there


class Extras(Struct, frozen=True, omit_defaults=True):
    """Keys that a record may have in a batch, beyond its own."""

    annotations: Values = {}
    history: list[Snapshot] = []


class Refused(Struct, frozen=True):
    index: int  # in the batch, from 0
    error: str


class Receipt(Struct, frozen=True):
    accepted: int
    refused: list[Refused]
    hub: str  # the id of its database
    heartbeat_seconds: float  # an exporter sends a batch at least this often, even an empty one
