"""A cgroup's identity across restarts of the exporter: its path and its inode, which holds for one boot."""

import os
from typing import NamedTuple

from sandbox_exporter.sources.files import inode_of


class CgroupKey(NamedTuple):
    boot_id: str
    inode: int
    path: str  # empty for a machine with no cgroup

    def __str__(self) -> str:
        return f"{self.boot_id}:{self.inode}:{os.fsencode(self.path).hex()}"

    @classmethod
    def parse(cls, text: str) -> "CgroupKey":
        boot_id, inode, path = text.split(":")
        return cls(boot_id, int(inode), os.fsdecode(bytes.fromhex(path)))


def is_there(key: str, boot_id: str) -> bool:
    """A cgroup that has emptied is still there, and still tells how its sandbox ended."""
    its_boot_id, inode, path = CgroupKey.parse(key)
    return its_boot_id == boot_id and (not path or inode_of(path) == inode)
