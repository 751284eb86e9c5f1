"""Kubernetes names from the kubelet's log folders, which need no API access. No log is ever opened."""

import contextlib
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from sandbox_exporter.runtimes.naming import RecentlyKnown
from sandbox_exporter.text import from_path
from sandbox_exporter.watch.notifier import APPEARED, Notifier, Watch

_CONTAINER_LINK = re.compile(r"([^_]+)_([^_]+)_(.+)-([0-9a-f]{64})\.log")  # POD_NAMESPACE_CONTAINER-ID.log
_POD_FOLDER = re.compile(r"([^_]+)_([^_]+)_([^_]+)")  # NAMESPACE_POD_UID


class PodName(NamedTuple):
    namespace: str
    pod: str


class PodLogs:
    def __init__(self, root: str, notifier: Notifier, on_news: Callable[[str], None]) -> None:
        self.pods: RecentlyKnown[str, PodName] = RecentlyKnown()  # by UID
        self.pod_of: RecentlyKnown[str, PodName] = RecentlyKnown()  # by container id
        self.containers: RecentlyKnown[PodName, dict[str, str]] = RecentlyKnown()  # each one's name, by its id
        self._uids: dict[PodName, str] = {}
        self._root = root
        self._notifier = notifier
        self._on_news = on_news
        self._watches: dict[str, Watch | None] = {"containers": None, "pods": None}
        self.rescan()

    def available(self) -> bool:
        """The kubelet may make the folder after the exporter has started."""
        if self._watches["containers"] is None and os.access(f"{self._root}/containers", os.R_OK):
            self.rescan()
        return self._watches["containers"] is not None

    def rescan(self) -> None:
        seen: set[str] = set()
        for folder, watch in self._watches.items():
            path = os.path.join(self._root, folder)
            if not os.access(path, os.R_OK):  # `pods` is for root alone
                continue
            if watch is None or watch.descriptor is None:
                self._notifier.cancel(watch)
                self._watches[folder] = self._notifier.watch(path, APPEARED, self._on_notice)
            try:
                seen.update(filter(None, map(self._learn, os.listdir(path))))
            except OSError:
                continue
        self.pod_of.retire(*self.pod_of.present.keys() - seen)
        linked = {self._uids.get(name) for name in self.pod_of.present.values()}
        self.pods.retire(*self.pods.present.keys() - seen - linked)
        self.containers.retire(*self.containers.present.keys() - self.pod_of.present.values())
        for containers in self.containers.present.values():
            for forgotten in [each for each in containers if self.pod_of.get(each) is None]:
                del containers[forgotten]
        self._uids = {name: uid for uid, name in self.pods.present.items()}

    def _on_notice(self, mask: int, name: str) -> None:
        if mask:
            self._learn(name)
        else:
            self.rescan()

    def _learn(self, entry: str) -> str | None:
        """Gives the container id or pod UID in an entry's name."""
        entry = from_path(entry)
        if link := _CONTAINER_LINK.fullmatch(entry):
            name, key = PodName(link[2], link[1]), link[4]
            if key not in self.pod_of.present:
                self.pod_of.present[key] = name
                self.containers.present[name] = (self.containers.get(name) or {}) | {key: link[3]}
                with contextlib.suppress(OSError, IndexError):  # its target names the pod's folder
                    self._learn(os.readlink(f"{self._root}/containers/{entry}").split("/")[-3])
                self._on_news(key)
                self._on_news(self._uids.get(name, ""))
            return key
        if folder := _POD_FOLDER.fullmatch(entry):
            name, key = PodName(folder[1], folder[2]), folder[3]
            if key not in self.pods.present:
                self.pods.present[key], self._uids[name] = name, key
                self._on_news(key)
            return key
        return None
