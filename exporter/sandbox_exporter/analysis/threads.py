"""Environment variables that cap tools' worker counts, which otherwise follow the host's CPUs."""

import math
from collections.abc import Mapping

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


def thread_caps(cores: float, environ: Mapping[str, str]) -> dict[str, str]:
    """The caps to add. A value that is already set is the user's choice, and stays."""
    return {name: str(max(1, math.floor(cores))) for name in VARIABLES if not environ.get(name)}
