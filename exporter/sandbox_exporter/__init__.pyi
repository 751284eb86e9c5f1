# What type checkers see of the names that `__init__.py` imports on first use.

from sandbox_exporter.api.async_client import AsyncClient as AsyncClient
from sandbox_exporter.api.client import Client as Client
from sandbox_exporter.api.local import Measurement as Measurement
from sandbox_exporter.api.local import check as check
from sandbox_exporter.api.local import measure as measure
from sandbox_exporter.api.local import snapshot as snapshot
from sandbox_exporter.api.probes import AsyncProbe as AsyncProbe
from sandbox_exporter.api.probes import Probe as Probe
from sandbox_exporter.api.record_files import append_record as append_record
from sandbox_exporter.api.record_files import read_records as read_records
from sandbox_exporter.api.requests import Event as Event
from sandbox_exporter.api.running import run as run
from sandbox_exporter.api.running import run_async as run_async
from sandbox_exporter.api.steps import MeasuredStep as MeasuredStep
from sandbox_exporter.client import Refused as Refused
from sandbox_exporter.client import Unreachable as Unreachable
from sandbox_exporter.config import Thresholds as Thresholds
from sandbox_exporter.errors import UserError as UserError
from sandbox_exporter.model import Record as Record
from sandbox_exporter.model import Snapshot as Snapshot
from sandbox_exporter.model import Step as Step

__version__: str
