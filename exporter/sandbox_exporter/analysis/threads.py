"""Environment variables that cap tools' worker counts, which otherwise follow the host's CPUs."""

import math
from collections.abc import Mapping

from sandbox_exporter.model import Sample, finite

FAN_OUT_MARGIN = 1.2  # a program's helper threads want a little beyond its workers
VARIABLES = (
    "BLIS_NUM_THREADS",
    "CARGO_BUILD_JOBS",
    "CMAKE_BUILD_PARALLEL_LEVEL",
    "DJANGO_TEST_PROCESSES",
    "GOMAXPROCS",
    "LOKY_MAX_CPU_COUNT",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "PYTEST_XDIST_AUTO_NUM_WORKERS",
    "PYTHON_CPU_COUNT",
    "RAYON_NUM_THREADS",
    "RUST_TEST_THREADS",
    "UV_THREADPOOL_SIZE",
    "VECLIB_MAXIMUM_THREADS",
)


def sees_more_cpus(quota: float | None, visible: float | None) -> bool:
    """Whether tools see more CPUs than the quota pays for."""
    return bool(quota and visible and visible > math.ceil(quota))


def cores_wanted(quota: float, used: float, throttled: float) -> float:
    """How many CPUs its tasks would have kept busy. Throttled time is summed over CPUs, so it counts the tasks."""
    return quota * (used + throttled) / used


def fans_out(quota: float | None, visible: float | None, wanted: float) -> bool:
    """Whether more tasks ran than the quota explains. One thread under half a CPU is throttled, and is no fan-out."""
    return sees_more_cpus(quota, visible) and wanted > FAN_OUT_MARGIN * math.ceil(quota or 0)


def needs_caps(sample: Sample, cores: float, host_cpus: int) -> bool:
    return finite(sample.cpu_limit) is not None or cores < host_cpus


def thread_caps(cores: float, environ: Mapping[str, str]) -> dict[str, str]:
    """The caps to add. A value that is already set is the user's choice, and stays."""
    return {name: str(max(1, math.floor(cores))) for name in VARIABLES if not environ.get(name)}
