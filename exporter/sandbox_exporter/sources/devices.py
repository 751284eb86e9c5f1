"""Adds a sandbox's network and disk to its samples, where they are its own."""

from msgspec.structs import replace

from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Sample
from sandbox_exporter.sources import procfs
from sandbox_exporter.sources.base import Source
from sandbox_exporter.sources.machine import disk_space


class _WithDevices:
    def __init__(self, source: Source, process: str | None, disk_path: str | None) -> None:
        self._source = source
        self._process = process
        self._disk_path = disk_path

    def cpu_changed(self) -> bool:
        return True

    def close(self) -> None:
        self._source.close()

    def read(self, now: float) -> Sample:
        sample = self._source.read(now)
        if self._process:
            received, sent = procfs.network_bytes(self._process)
            sample = replace(sample, network_received=received, network_sent=sent)
        if self._disk_path:
            size, available = disk_space(self._disk_path)
            sample = replace(sample, disk_size=size, disk_available=available)
        return sample


def with_devices(source: Source, process: str | None, disk_path: str | None) -> Source:
    """A container's root shows the size of the host's disk, so only the user can name a disk as the sandbox's."""
    if disk_path and disk_space(disk_path)[0] is None:
        raise UserError(f"disk_path {disk_path} cannot be read; name a folder on the sandbox's own file system")
    process = process if process and procfs.has_own_network(process) else None
    return _WithDevices(source, process, disk_path) if process or disk_path else source
