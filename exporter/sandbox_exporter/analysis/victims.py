"""Which process a kill took, where the kernel log does not say. No name is better than a wrong one.

The kernel takes the largest. So the victim is the largest of those that have gone, unless the memory that came after
the last list could have made another one larger.
"""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from sandbox_exporter.model import Process, Sample, finite
from sandbox_exporter.model.processes import ProcessList, ProcessReading

_FRESH_SECONDS = 2.5


def inferred_victim(
    before: ProcessList | None,
    after: Sequence[ProcessReading],
    unread: Collection[int],
    previous: Sample,
    sample: Sample,
) -> Process | None:
    """`sample` shows the kill and `previous` does not. `after` was read since; `unread` are the other ids listed."""
    known = {each.pid: each for each in before.leading} if before else {}
    unexplained = _held_at_kill(previous, sample) - (before.held_bytes - before.unlisted_bytes if before else 0)
    survivors = [each for each in after if not each.is_dying]
    for each in after:
        was = known.get(each.pid)
        grew = each.resident_bytes - (was.resident_bytes if was else 0)
        if grew > 0:
            unexplained -= grew if was else each.memory_bytes
            known[each.pid] = replace(
                each, name=was.name if was and was.kernel_name == each.kernel_name else each.name, grew_bytes=grew
            )
    unexplained, living = max(unexplained, 0), {*unread, *(each.pid for each in survivors)}
    gone = sorted((each for each in known.values() if each.pid not in living), key=lambda each: -each.resident_bytes)
    if not gone:
        return None
    victim, *others = gone
    size = victim.resident_bytes
    rivals = [each for each in others if each.resident_bytes + unexplained >= size]
    is_fresh = before is not None and sample.at - before.at < _FRESH_SECONDS
    is_the_growing_one = (
        is_fresh
        and victim.grew_bytes > size / 20
        and all(each.grew_bytes < victim.grew_bytes / 4 for each in rivals if each.name != victim.name)
    )
    if unexplained > victim.memory_bytes or (
        any(each.name != victim.name for each in rivals) and not is_the_growing_one
    ):
        return None
    if any(0.9 * each.resident_bytes > size + unexplained for each in survivors):
        return None  # the kernel would have taken that one, so this one may have simply exited
    is_one_of_several = any(each.name == victim.name for each in rivals)
    return Process(pid=None if is_one_of_several else victim.pid, name=victim.name, memory_bytes=victim.memory_bytes)


def _held_at_kill(previous: Sample, sample: Sample) -> float:
    limit = finite(sample.memory_limit)
    if limit and sample.kill_cause not in ("host_memory", "shared_memory_limit"):
        return limit
    return (previous.memory_unreclaimable or 0) + max((sample.memory_peak or 0) - (previous.memory_peak or 0), 0)
