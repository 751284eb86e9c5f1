"""Runs in the guest: starts Docker, and then runs the commands and answers the requests that the host leaves as files.

The guest has no network, so that is how a browser on the host reaches the exporter in it.
"""

import json
import os
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import engines, images
from tools.daemons import finding

FOLDER = Path(os.environ.get("GUEST_OUT", ""))


def leave(path, content):
    """It appears whole or not at all."""
    path.with_suffix(".part").write_text(json.dumps(content))
    path.with_suffix(".part").rename(path)


def _get(path):
    try:
        response = urllib.request.urlopen(f"http://127.0.0.1:44772{path}", timeout=60)
    except urllib.error.HTTPError as refusal:
        response = refusal
    except OSError as error:
        return {"status": 502, "body": str(error)}
    with response:
        return {"status": response.status, "headers": dict(response.headers), "body": response.read().decode()}


def _shell(command, environment):
    with tempfile.TemporaryFile("w+") as output:  # a command in the background would hold a pipe open
        status = subprocess.call(["sh", "-ec", command], stdout=output, stderr=output, env=environment)
        output.seek(0)
        return {"status": status, "body": output.read()}


def main():
    folder = Path(tempfile.mkdtemp())
    environment = finding("docker") | {"DOCKER_CONFIG": str(folder), "XDG_STATE_HOME": str(folder)}

    def answer(file):
        kind, text = json.loads(file.read_text())
        leave(file.with_suffix(".answer"), _get(text) if kind == "get" else _shell(text, environment))

    with engines.docker(folder) as engine, ThreadPoolExecutor(8) as pool:
        Path("/run/docker.sock").symlink_to(engine.socket)
        engine.request("POST", f"/images/{images.BUSYBOX}/tag?repo=busybox&tag=latest")
        while True:  # until the host ends the guest
            for file in FOLDER.glob("*.question"):
                pool.submit(answer, file.rename(file.with_suffix(".taken")))
            time.sleep(0.1)


if __name__ == "__main__":
    main()
