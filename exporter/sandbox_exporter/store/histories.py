"""The last minutes of a sandbox that ended in trouble, in a few KiB."""

import zlib
from collections.abc import Sequence

import msgspec

from sandbox_exporter.model import Record, Snapshot

_SECONDS = 120
_MOST_BYTES = 256 << 10
# What a chart draws.
_FIELDS = (
    *("timestamp", "cpu_count", "cpu_used_pct", "cpu_used_cores", "cpu_limit_cores", "cpu_throttled_pct", "oom_kills"),
    *("mem_total_mib", "mem_used_mib", "mem_limit_mib", "mem_unreclaimable_mib", "mem_unreclaimable_pct"),
    *("mem_cache_mib", "mem_swap_mib", "pressure_cpu_pct", "pressure_memory_pct", "pressure_io_pct", "pids"),
)


def ended_in_trouble(record: Record) -> bool:
    is_planned = record.cause in ("stopped", "deleted", "released", "checkpointed")
    is_clean = is_planned or (record.reason == "Exited" and not record.exit_code)
    return bool(record.reason) and (not is_clean or any(finding.severity != "info" for finding in record.findings))


def pack_history(history: Sequence[Snapshot]) -> bytes | None:
    """By column, which deflates to a fraction of the size."""
    kept = [point for point in history if point.timestamp >= history[-1].timestamp - 1000 * _SECONDS]
    columns = {name: [getattr(point, name) for point in kept] for name in _FIELDS}
    return zlib.compress(msgspec.json.encode(columns)) if kept else None


def unpack_history(packed: bytes | None) -> list[Snapshot]:
    """Nothing, where it is damaged."""
    try:
        text = zlib.decompressobj().decompress(packed or b"", _MOST_BYTES)
        columns = msgspec.json.decode(text, type=dict[str, list[int | float | None]])
        points = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
        return msgspec.convert(points, list[Snapshot])
    except (zlib.error, ValueError, msgspec.DecodeError):
        return []
