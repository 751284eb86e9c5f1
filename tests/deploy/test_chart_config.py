"""Helm refuses the configs that the exporter would, whether they come as a mapping or as a file."""

import textwrap

import pytest
from msgspec.structs import replace

from sandbox_exporter import yaml_file
from sandbox_exporter.config import Config
from sandbox_exporter.errors import UserError
from tests.deploy.shipped import chart, only


@pytest.fixture(params=["mapping", "file"])
def through_helm(request, tmp_path):
    def load(text):
        given = tmp_path / "given.yml"
        as_file = request.param == "file"
        given.write_text(text if as_file else "config:\n" + textwrap.indent(text, "  "))
        flag = f"--set-file=config={given}" if as_file else f"--values={given}"
        return only("ConfigMap", chart(flag, "--show-only=templates/config.yaml"))["data"]["config.yml"]

    return load


@pytest.fixture
def loaded(tmp_path):
    def load(text):
        (tmp_path / "config.yml").write_text(text)
        return yaml_file.load(str(tmp_path / "config.yml"), Config)

    return load


def test_a_good_config_reaches_the_exporter_unchanged(through_helm, loaded):
    text = """
caps: {sandboxes: 2000000, linger: 1h 30m, workloads: "40", streams: }
quotas: {'no': {memory: 64 GiB, cpu: 0.5}, b: {memory: 68719476736, cpu: 500m, sandboxes: 0}}
labels: {owner: [team]}
thresholds: {cpu_high_pct: 61.5, findings_window: 90}
records:
series: {per_sandbox: all}
"""
    assert loaded(through_helm(text)) == loaded(text) != Config()


@pytest.mark.parametrize(
    "text", ["", "caps: {streams: 9}", '{"caps": {"streams": 9}}', "  caps: {streams: 9}", "series: {notable_age: 1m}"]
)
def test_only_notable_sandboxes_get_series_unless_the_config_says_otherwise(through_helm, loaded, text):
    given = loaded(text)
    assert loaded(through_helm(text)) == replace(given, series=replace(given.series, per_sandbox="notable"))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("caps: {bogus: 1}", "bogus"),
        ("quotas: {team: {gpu: 1}}", "gpu"),
        ("caps: {sandboxes: 0}", "sandboxes"),
        ("caps: {sandboxes: 1.5}", "sandboxes"),
        ("thresholds: {cpu_high_pct: '101'}", "cpu_high_pct"),
        ("records: {max_size: 512}", "max_size"),
        ("caps: {linger: soon}", "linger"),
        ("labels: {owner: team}", "owner"),
        ("series: {per_sandbox: some}", "per_sandbox"),
        ("caps: 5", "caps"),
    ],
)
def test_a_bad_config_is_refused_by_name(through_helm, loaded, text, named):
    with pytest.raises(UserError, match=named):
        loaded(text)
    with pytest.raises(AssertionError, match=named):
        through_helm(text)


def test_a_file_that_is_not_yaml_is_refused():
    with pytest.raises(AssertionError, match="config is not a YAML mapping"):
        chart("--set-literal=config=caps: {")
