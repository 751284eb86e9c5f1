"""The kernel's last values for each container, read apart from the exporter and with none of its code."""

import contextlib
import os
import re
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from inotify_simple import INotify, flags

_CONTAINER = re.compile(r"(?!.*conmon)(?:.*-)?([0-9a-f]{64})(?:\.scope)?")


@dataclass
class Last:
    emptied_at: float
    stayed: float = 0  # seconds for which the empty cgroup could still be read: a lower bound
    cpu_seconds: float = 0
    peak: int = 0
    oom_kills: int = 0


class Witness(threading.Thread):
    """Use it in a `with`. It keeps reading each emptied container's cgroup under `root` until that is removed."""

    def __init__(self, root):
        super().__init__(daemon=True)
        self.last = {}  # by container id
        self._inotify = INotify()
        self._folders, self._containers, self._emptied = {}, {}, {}
        self._done = False
        self._follow(Path(root))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._done = True
        self.join()
        self._inotify.close()

    def run(self):
        while not self._done:
            for event in self._inotify.read(timeout=20 if self._emptied else 500):
                if event.wd in self._folders and event.mask & flags.ISDIR:
                    self._follow(self._folders[event.wd] / event.name)
                elif event.wd in self._containers:
                    self._emptied.setdefault(self._containers[event.wd], None)
            for path, last in list(self._emptied.items()):
                self._read(path, last)

    def _follow(self, path):
        with contextlib.suppress(OSError):
            if _CONTAINER.fullmatch(path.name):
                self._containers[self._inotify.add_watch(path / "cgroup.events", flags.MODIFY)] = str(path)
                return
            self._folders[self._inotify.add_watch(path, flags.CREATE)] = path
            for child in [each.name for each in os.scandir(path) if each.is_dir()]:
                self._follow(path / child)

    def _read(self, path, last):
        try:
            if last is None and _keyed(f"{path}/cgroup.events")["populated"] == "1":
                del self._emptied[path]
                return
            now = time.monotonic()
            cpu, kills = _keyed(f"{path}/cpu.stat")["usage_usec"], _keyed(f"{path}/memory.events")["oom_kill"]
            (peak,) = _words(f"{path}/memory.peak")
        except OSError:
            del self._emptied[path]
            return
        since = last.emptied_at if last else now
        last = self._emptied[path] = Last(since, now - since, int(cpu) / 1e6, int(peak), int(kills))
        self.last[_CONTAINER.fullmatch(os.path.basename(path))[1]] = last


def _words(path):
    with open(path, "rb", buffering=0) as file:
        return file.read(1000).decode().split()


def _keyed(path):
    words = _words(path)
    return dict(zip(words[::2], words[1::2], strict=True))
