"""Tells Prometheus, and people, what each sandbox is getting and using, and why it ended."""

__version__ = "0.2.0"

# The Python API. Each name is imported on first use, so that the commands do not pay for it.
_MODULES = {
    "api.async_client": ("AsyncClient",),
    "api.client": ("Client",),
    "api.local": ("Measurement", "check", "measure", "snapshot"),
    "api.probes": ("AsyncProbe", "Probe"),
    "api.record_files": ("append_record", "read_records"),
    "api.requests": ("Event",),
    "api.running": ("run", "run_async"),
    "api.steps": ("MeasuredStep",),
    "client": ("Refused", "Unreachable"),
    "config": ("Thresholds",),
    "errors": ("UserError",),
    "model": ("Record", "Snapshot", "Step"),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            import importlib

            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
