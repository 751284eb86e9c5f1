"""What `make` runs beside the product: the generators, the local stack, and fetching outside programs."""

import functools
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GUEST_BOOT_FLAG = "sandbox_exporter_guest=1"


@functools.cache
def in_guest() -> bool:
    """Whether this process runs in the tests' virtual machine, where cgroups may be changed."""
    boot_line = Path("/proc/cmdline")
    return boot_line.exists() and GUEST_BOOT_FLAG in boot_line.read_text().split()
