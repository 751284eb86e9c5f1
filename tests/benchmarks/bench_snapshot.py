"""The JSON snapshot under wrk, against a bare aiohttp handler."""

import re
import statistics
import subprocess
import sys

from tests.benchmarks.common import fetch, fleet_tree, serve
from tools.programs import locate
from tools.waiting import eventually, free_port

BARE = """
import sys
from aiohttp import web
async def answer(request):
    return web.Response(body=b"{}", content_type="application/json")
app = web.Application()
app.router.add_get("/metrics", answer)
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)
"""


def rate(port):
    command = [
        locate("wrk"),
        "-t1",
        "-c16",
        "-d2s",
        "-H",
        "X-EXECD-ACCESS-TOKEN: token",
        f"http://127.0.0.1:{port}/metrics",
    ]
    output = subprocess.check_output(command, text=True)
    assert "Non-2xx" not in output, output
    return float(re.search(r"Requests/sec:\s+(\S+)", output)[1])


def main():
    port = free_port()
    with (
        fleet_tree(1) as (tree, paths),
        serve(tree, paths, env={"SANDBOX_EXPORTER_TOKEN": "token"}) as exporter,
        subprocess.Popen([sys.executable, "-c", BARE, str(port)]) as bare,
    ):
        try:
            eventually(lambda: fetch(port))
            pairs = [(rate(exporter.port), rate(port)) for _ in range(5)]
        finally:
            bare.terminate()
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(f"{ours:,.0f} requests a second with a token; bare {theirs:,.0f}; {ours / theirs:.0%}")


if __name__ == "__main__":
    main()
