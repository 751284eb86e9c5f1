"""Two exporters that watch one cgroup give its run two uids. In a state folder that they share, it is stored once."""

from collections import OrderedDict

from msgspec.structs import replace

from sandbox_exporter.store.base import Entry
from sandbox_exporter.store.leases import is_held
from sandbox_exporter.store.sqlite import SqliteStore

_REMEMBERED = 20_000


class Twins:
    def __init__(self, state_dir: str) -> None:
        self._state_dir = state_dir
        self._stored_as: OrderedDict[str, str] = OrderedDict()  # the other exporter's uid, by ours
        self._taken: set[str] = set()  # those of theirs

    def under_stored_uid(self, store: SqliteStore, entry: Entry) -> Entry:
        """Call it inside the transaction that saves the entry."""
        uid = entry.record.uid
        if uid not in self._stored_as and entry.cgroup and store.get(uid) is None:
            twin = next((each for each in store.recent_in_cgroup(entry.cgroup) if self._is_twin(each, entry)), None)
            if twin:
                self._stored_as[uid] = twin.record.uid
                self._taken.add(twin.record.uid)
            if len(self._stored_as) > _REMEMBERED:
                self._taken.remove(self._stored_as.popitem(last=False)[1])
        if stored_uid := self._stored_as.get(uid):
            return entry._replace(record=replace(entry.record, uid=stored_uid))
        return entry

    def stored_uid(self, uid: str) -> str:
        return self._stored_as.get(uid, uid)

    def _is_twin(self, stored: Entry, ours: Entry) -> bool:
        ended_at = stored.record.ended_at
        overlaps = ended_at is None or ended_at >= (ours.record.started_at or "")
        is_free = stored.lease != ours.lease and stored.record.uid not in self._taken
        return overlaps and is_free and is_held(self._state_dir, stored.lease)
