"""What the scheduler has reserved for a pod and for each of its containers."""

import re
from typing import NamedTuple

from sandbox_exporter.runtimes.pod_api import Amounts, Spec

_QUANTITY = re.compile(r"([0-9]{1,30}(?:\.[0-9]{1,30})?(?:[eE][-+]?[0-9]{1,2})?)([a-zA-Z]*)")
_SUFFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15, "E": 1e18}
_SUFFIXES |= {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", start=1)}


class Requests(NamedTuple):
    """Each is None where none was made."""

    cpu: float | None = None
    memory_bytes: int | None = None


def of_containers(spec: Spec) -> dict[str, Requests]:
    requested = {each.name: each.resources.requests for each in spec.containers + spec.init_containers}
    return {name: _requests(_quantity(each.cpu), _quantity(each.memory)) for name, each in requested.items()}


def of_pod(spec: Spec) -> Requests:
    """The most that its containers request at one time, unless the pod has its own request, and the overhead."""

    def total(resource: str) -> float:
        def amount(amounts: Amounts) -> float:
            return _quantity(getattr(amounts, resource))

        sidecars = while_starting = 0.0
        for each in spec.init_containers:
            while_starting = max(while_starting, sidecars + amount(each.resources.requests))
            sidecars += amount(each.resources.requests) if each.restart_policy == "Always" else 0
        running = sidecars + sum(amount(each.resources.requests) for each in spec.containers)
        return (amount(spec.resources.requests) or max(running, while_starting)) + amount(spec.overhead)

    return _requests(total("cpu"), total("memory"))


def _requests(cpu: float, memory: float) -> Requests:
    return Requests(round(cpu, 6) or None, round(memory) or None)


def _quantity(text: str) -> float:
    """Such as `250m`, `1536Mi` or `1e9`. Unlike in the config file, `M` is decimal."""
    match = _QUANTITY.fullmatch(text)
    return float(match[1]) * _SUFFIXES.get(match[2], 0) if match else 0
