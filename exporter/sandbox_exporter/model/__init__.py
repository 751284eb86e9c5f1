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
    Ending,
    Finding,
    Phase,
    Reason,
    ReasonSource,
    Record,
    Severity,
    Size,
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
    "Ending",
    "Finding",
    "Identity",
    "KillCause",
    "Origin",
    "Phase",
    "Reason",
    "ReasonSource",
    "Record",
    "Sample",
    "Severity",
    "Signal",
    "Size",
    "Snapshot",
    "SourceName",
    "Usage",
    "finite",
    "outcome",
]
