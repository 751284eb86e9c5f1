"""The files in deploy/, read by the programs that users read them with."""

import json
import subprocess

import yaml

from tests.support.exporter import cli
from tools import ROOT
from tools.programs import program

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm" / "sandbox-exporter"
COMPOSE = DEPLOY / "compose" / "compose.yaml"
UNIT = DEPLOY / "systemd" / "sandbox-exporter.service"
DOCKERFILE = DEPLOY / "Dockerfile"
OPERATOR = "--api-versions=monitoring.coreos.com/v1"


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def helm(*arguments):
    return output(program("helm"), *arguments)


def documents(text):
    return list(filter(None, yaml.load_all(text, yaml.CSafeLoader)))


def chart(*flags):
    return documents(helm("template", "sandbox-exporter", CHART, "--namespace=monitoring", *flags))


def rules_for_kubernetes(*flags):
    """The `spec` that the `rules` command writes, which the chart's must equal."""
    (written,) = documents(cli("rules", "--format=prometheusrule", "--namespace=monitoring", *flags).stdout)
    return written["spec"]


def sidecar():
    return [each for path in sorted((DEPLOY / "sidecar").iterdir()) for each in documents(path.read_text())]


def compose(*overrides):
    files = [f"--file={path}" for path in (COMPOSE, *map(COMPOSE.with_name, overrides))]
    return json.loads(output(program("docker-compose"), *files, "config", "--format=json"))


def only(kind, objects, name=None):
    (found,) = (each for each in objects if each["kind"] == kind and name in (None, each["metadata"]["name"]))
    return found


def image_config():
    """The Dockerfile's settings for running the image, under the image format's names."""
    said = dict(line.split(" ", 1) for line in DOCKERFILE.read_text().splitlines() if line[:1].isupper())
    return {
        "User": said["USER"],
        "Env": ["PATH=/usr/local/bin:/bin", said["ENV"]],
        "Entrypoint": json.loads(said["ENTRYPOINT"]),
        "Cmd": json.loads(said["CMD"]),
    }
