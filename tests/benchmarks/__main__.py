"""`make bench`: runs every benchmark, or those named, as in `make bench ARGS="scrape startup"`."""

import subprocess
import sys
from pathlib import Path

available = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
if unknown := set(sys.argv[1:]) - set(available):
    sys.exit(f"no benchmark called {min(unknown)}; there are {', '.join(available)}")
failed = []
for name in sys.argv[1:] or available:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-u", "-m", f"tests.benchmarks.bench_{name}"]).returncode:
        failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
