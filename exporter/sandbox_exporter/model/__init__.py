"""The immutable values that every layer shares.

Numbers are in bytes, seconds and cores. A limit that is not set is `UNLIMITED`. A value that is not known is
`None`: either this kernel lacks it, or its file is named in `Sample.unreadable`. None of these is ever 0.
"""

from sandbox_exporter.model.identity import Identity, Origin
from sandbox_exporter.model.record import (
    CAUSES,
    PHASES,
    REASONS,
    SEVERITIES,
    SIGKILL_EXIT_CODE,
    Cause,
    Finding,
    Kill,
    Neighbour,
    Phase,
    Process,
    Program,
    Reason,
    ReasonSource,
    Record,
    Severity,
    Size,
    Step,
    Usage,
    outcome,
)
from sandbox_exporter.model.sample import UNLIMITED, KillCause, Sample, SourceName, finite
from sandbox_exporter.model.snapshot import Signal, Snapshot

__all__ = [
    "CAUSES",
    "PHASES",
    "REASONS",
    "SEVERITIES",
    "SIGKILL_EXIT_CODE",
    "UNLIMITED",
    "Cause",
    "Finding",
    "Identity",
    "Kill",
    "KillCause",
    "Neighbour",
    "Origin",
    "Phase",
    "Process",
    "Program",
    "Reason",
    "ReasonSource",
    "Record",
    "Sample",
    "Severity",
    "Signal",
    "Size",
    "Snapshot",
    "SourceName",
    "Step",
    "Usage",
    "finite",
    "outcome",
]
