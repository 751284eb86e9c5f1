"""Stored records of each kind that the page, `top` and `sandboxes get` must tell."""

import contextlib
import time

from msgspec.structs import replace

from sandbox_exporter.clock import to_iso
from sandbox_exporter.model.identity import new_uid
from sandbox_exporter.model.record import Finding, Kill, Process, Program, Record, Size, Step, Usage
from sandbox_exporter.store.base import Entry
from sandbox_exporter.store.sqlite import SqliteStore
from sandbox_exporter.units import MIB

STORY = (
    'It ended when the kernel killed `pytest` (475 MiB) at the memory limit of 512 MiB in step 2 ("run the tests"); '
    "make `pytest` use less memory, or raise the limit."
)


def ended(name, *, ago=0.0, **fields):
    """One that ran for a minute and exited."""
    end = time.time() - ago
    record = Record(
        id=name,
        uid=new_uid(),
        phase="terminated",
        reason="Exited",
        exit_code=0,
        started_at=to_iso(end - 60),
        ended_at=to_iso(end),
        size=Size(cpu=2, memory_bytes=512 * MIB),
        usage=Usage(cpu_seconds=30, memory_peak_bytes=100 * MIB, oom_kills=0),
    )
    return replace(record, **fields)


def killed(name, *, ago=0.0, **fields):
    """The one that STORY tells of."""
    record = ended(name, ago=ago)
    between, end = to_iso(time.time() - ago - 40), record.ended_at
    full = Usage(cpu_seconds=30, memory_peak_bytes=512 * MIB, oom_kills=1)
    install = Step(index=1, name="install", started_at=record.started_at, ended_at=between, usage=record.usage)
    victim = Process(pid=229, name="pytest", memory_bytes=475 * MIB, certain=True)
    action = "Make `pytest` use less memory, or raise the limit. Give commands a timeout."
    finding = Finding(id="oom_sandbox_killed", severity="critical", title="Killed", evidence="Full.", action=action)
    record = replace(
        record,
        reason="OOMKilled",
        cause="memory_limit",
        exit_code=None,
        usage=full,
        kills=(Kill(at=end, cause="memory_limit", step=2, process=victim),),
        steps=(
            replace(install, summary="It peaked at 100 MiB."),
            Step(index=2, name="run the tests", started_at=between, ended_at=end, usage=full),
        ),
        processes=(
            Program(name="pytest", count=1, memory_bytes=475 * MIB, cpu_seconds=21),
            Program(name="cc1plus", count=4, memory_bytes=30 * MIB, cpu_seconds=8),
        ),
        findings=(finding,),
    )
    return replace(record, **fields)


def stored(folder, records):
    """Gives a state folder that holds them."""
    with contextlib.closing(SqliteStore.open(str(folder / "state"))) as store:
        store.save(Entry(record, time.time()) for record in records)
    return folder / "state"
