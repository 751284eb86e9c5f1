"""What each way of deploying must show: the exporter has only its given rights, and names the victim of a kill."""

from pathlib import Path

from tests.support.exporter import Scrape
from tools.waiting import eventually

CAP_SYSLOG = 1 << 34
LIMIT = 64 << 20
# `dd` holds 8 MiB, and is the largest process until `tail` has grown past it.
SCRIPT = (
    "{bin}/dd if=/dev/zero bs=8M count=1 | sleep 60 & sleep 3; "
    "while head -c 2000000 /dev/zero; do sleep 0.15; done | {bin}/tail"
)


def exporters():
    return [path.parent.name for path in Path("/proc").glob("[0-9]*/cmdline") if _is_exporter(path)]


def check_rights(kernel_log):
    """Of the one exporter on this machine."""
    (pid,) = exporters()
    status = dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    assert min(map(int, status["Uid"].split())) > 60000
    assert {int(status[kind], 16) for kind in ("CapEff", "CapPrm", "CapBnd")} == {CAP_SYSLOG if kernel_log else 0}
    assert status["Seccomp"] == "2"


def check_victim(get_record, get_metrics, kernel_log, *, nested=False):
    """Of a sandbox that ran SCRIPT under LIMIT. `nested` is for a machine that is itself in a PID namespace."""

    def named():
        record = get_record()
        process = record["kills"] and record["kills"][0]["process"]
        assert process and (process["name"], process["certain"]) == ("tail", kernel_log), record
        return process

    scrape = Scrape(get_metrics())
    assert nested or scrape.value("sandbox_exporter_sees_processes") == 1
    assert scrape.value("sandbox_exporter_reads_kernel_log") == kernel_log
    process = eventually(named, 60, interval=1)
    print(f"kernel log: {kernel_log}; victim: {process}")
    assert LIMIT / 4 < process["memory_bytes"] <= LIMIT


def _is_exporter(cmdline):
    try:
        words = cmdline.read_bytes().split(b"\0")
    except OSError:
        return False
    return b"python" in words[0] and b"serve" in words
