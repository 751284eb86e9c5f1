import math

from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_openmetrics

from sandbox_exporter import text
from sandbox_exporter.exposition.render import label_text, lines

names = st.binary(min_size=1).map(lambda raw: text.from_path(raw.decode(errors="surrogateescape"))) | st.text(
    min_size=1
)
values = st.none() | st.integers(0, 2**64 - 1) | st.floats(0, allow_nan=False)


@given(st.dictionaries(names, values))
def test_the_librarys_parser_reads_back_exactly_what_is_known(series):
    labels = [label_text({"sandbox": name}) for name in series]
    page = b"# TYPE m gauge\n" + lines("m", labels, list(series.values()), 'event="x"') + b"# EOF\n"
    samples = next(parse_openmetrics(page.decode())).samples
    known = {name: value for name, value in series.items() if value not in (None, math.inf)}
    assert [(sample.labels, sample.value) for sample in samples] == [
        ({"sandbox": name, "event": "x"}, value) for name, value in known.items()
    ]
