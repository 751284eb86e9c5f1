from pathlib import Path

import pytest
from msgspec.structs import astuple

from sandbox_exporter import units, yaml_file
from sandbox_exporter.config import Config, Section
from sandbox_exporter.errors import UserError
from sandbox_exporter.units import MIB

CLEAN = (
    "thresholds:\n  scale_up_cpu_pct: 60\nquotas:\n  no:\n    sandboxes: 10\n    cpu: 500m\n    memory: 2Gi\ncaps:\n"
)
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


def load(tmp_path, content):
    (tmp_path / "config.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return yaml_file.load(str(tmp_path / "config.yaml"), Config)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("2Gi", "2 gib").replace("500m", "0.5").replace("60", "'60.0'"),
    ],
)
def test_a_config_as_people_save_it(tmp_path, content):
    config = load(tmp_path, content)
    quota = config.quotas["no"]
    assert (config.thresholds.scale_up_cpu_pct, quota.sandboxes, quota.cpu, quota.memory) == (60, 10, 0.5, 2 << 30)


def test_merge_keys_give_way_to_own_keys_and_to_earlier_merges(tmp_path):
    quotas = load(
        tmp_path, "quotas:\n a: &a {cpu: 1}\n b: &b {cpu: 2, sandboxes: 5}\n c: {<<: [*a, *b]}\n d: {cpu: 4, <<: *b}"
    )
    assert [(each.cpu, each.sandboxes) for each in quotas.quotas.values()] == [(1, None), (2, 5), (1, 5), (4, 5)]


def test_the_docs_show_every_default(tmp_path):
    shown = (Path(__file__).parent.parent / "docs/configuration.md").read_text().split("```yaml")[1].split("```")[0]
    assert load(tmp_path, shown) == Config()
    sections = (Config, *(type(value) for value in astuple(Config()) if isinstance(value, Section)))
    assert [key for section in sections for key in section.__struct_fields__ if f"{key}:" not in shown] == []


def test_an_empty_config_is_the_default(tmp_path):
    assert load(tmp_path, "# nothing yet\n") == Config()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("threshold: {}", "did you mean thresholds"),
        ("thresholds: {Scale_Up_CPU: 5}", "under thresholds; did you mean scale_up_cpu_pct"),
        ("quotas: {a: {zzz: 1}}", "the keys there are sandboxes, cpu, memory"),
        ("thresholds: {cpu_high_pct: high}", "thresholds.cpu_high_pct"),
        ("thresholds: {cpu_high_pct: 180}", "<= 100"),
        ("thresholds: {cpu_high_pct: nan}", "cpu_high_pct"),
        ("thresholds: {scale_down_cpu_pct: 90}", "is above scale_up_cpu_pct"),
        ("quotas: {a: {memory: 512}}", "add a unit"),
        ("caps: {}\ncaps: {}", "line 2: the key 'caps' is there twice"),
        ("caps:\n\tstreams: 1", "line 2"),
        ("- a", "the top level"),
        ("0", "the top level"),
        ("[" * 5000, "nested"),
        (ALIASES + "? *a12\n: 1", "over 500,000 values"),
        (ALIASES, "over 500,000 values"),
        ("quotas: &a {a: *a}", "over 500,000 values"),
        ("? [a]\n: 1", "line 1: a key is a list"),
        ("quotas: {a: {<<: 3}}", "`<<` takes a mapping"),
        ("#" * (MIB + 1), "over 1 MiB"),
        (b"\xff\x00\xfe", "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_config_names_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, content)


def test_units_mean_what_the_docs_say():
    assert {units.parse_size(each) for each in ("512M", "512m", "512Mi", "512MiB", " 512 mib", "0.5G")} == {512 * MIB}
    assert (units.parse_size("512MB"), units.parse_size("536870912")) == (512_000_000, 512 * MIB)
    assert units.parse_cores("0.5") == units.parse_cores("500m") == units.parse_cores(".5 CPU") == 0.5
    assert [units.parse_duration(each) for each in ("90", "90s", "10m", "10 MIN", "1h30m")] == [90, 90, 600, 600, 5400]


@pytest.mark.parametrize("text", ["", "0", "-1", "1,5G", "1e3", "nan", "1h30", "5x", "0.1b", "9" * 400])
def test_an_ambiguous_amount_is_refused(text):
    for parse in (units.parse_size, units.parse_duration, units.parse_cores):
        with pytest.raises(ValueError, match="write it like"):
            parse(text)


def test_a_choice_may_be_in_any_letter_case(tmp_path):
    (tmp_path / "config.yaml").write_text("series: {per_sandbox: NOTABLE}")
    assert yaml_file.load(str(tmp_path / "config.yaml"), Config).series.per_sandbox == "notable"
