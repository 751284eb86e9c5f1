import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox_exporter.model import UNLIMITED, Sample
from sandbox_exporter.sources import parsers
from sandbox_exporter.sources.block_io import io_bytes
from sandbox_exporter.sources.cgroup_files import FILES

counts = st.integers(0, 2**64 - 1)
WORDS = [
    b"max",
    b"some ",
    b"full ",
    b"total=",
    b" rbytes=",
    b" wbytes=",
    b"usage_usec",
    b"oom_kill",
    b"anon",
    b"-",
    b",",
]
kernel_like = st.lists(st.sampled_from([*WORDS, b" ", b"\n", b"0", b"7", b"9" * 25])).map(b"".join)


def test_the_files_fill_the_samples_fields_in_order():
    start = Sample.__struct_fields__.index(FILES.fields[0])
    assert list(Sample.__struct_fields__[start : start + len(FILES.fields)]) == FILES.fields


@given(st.binary() | kernel_like)
def test_any_bytes_give_sane_values_or_a_value_error(data):
    for file in FILES.files:
        with contextlib.suppress(ValueError):
            values = file.parse(data)
            assert len(values) == len(file.fields)
            assert all(value is None or value == UNLIMITED or 0 <= value < 2**64 for value in values)


@given(st.lists(st.dictionaries(st.sampled_from(["oom", "oom_kill", "max", "new_key"]), counts, min_size=1)))
def test_keys_are_found_in_any_order_among_unknown_ones(files):
    parse = parsers.keyed("oom_kill", "oom")
    for values in files:
        text = "".join(f"{key} {value}\n" for key, value in values.items())
        assert parse(text.encode()) == (values.get("oom_kill"), values.get("oom"))


@pytest.mark.parametrize(
    ("parse", "data", "values"),
    [
        (parsers.quota, b"max 100000\n", (UNLIMITED,)),
        (parsers.quota, b"25000 50000\r\n", (0.5,)),
        (parsers.limit, b"0\n", (0,)),
        (parsers.cpu_list, b"0-4,6,8-9\n", (8,)),
        (parsers.cpu_list, b"\n", (None,)),
        (parsers.pressure, b"some avg10=1.00 avg60=0.00 avg300=0.00 total=1500000\n", (1.5, None)),
        (io_bytes, b"", (0, 0)),
        (io_bytes, b"253:9 rbytes=4096 wbytes=512 rios=1\n8:0 rbytes=4096 wbytes=512 rios=1\n", (4096, 512)),  # LVM
        (io_bytes, b"9:0 rbytes=8 wbytes=0\n8:0 rbytes=5 wbytes=0\n8:16 rbytes=3 wbytes=0\n", (8, 0)),  # RAID
        (io_bytes, b"8:0 rbytes=4096 wbytes=0\n8:16 rbytes=4096 wbytes=0\n", (8192, 0)),
        (parsers.quota, b"50000 100000 7\n", (0.5,)),
        (parsers.limit, b"4096 new\n", (4096,)),
        (parsers.keyed("a", "b"), b"a 1 new\nmode fast\nb 2\nflag\n", (1, 2)),
        (parsers.pressure, b"some total=1000000 new=1\nfull total=2000000 new=1\n", (1, 2)),
    ],
)
def test_values(parse, data, values):
    assert parse(data) == values


@pytest.mark.parametrize(
    ("parse", "data"),
    [
        (parsers.number, b""),
        (parsers.number, b"-1"),
        (parsers.quota, b"5 0"),
        (parsers.cpu_list, b"5-1"),
        (parsers.keyed("a"), b""),
        (parsers.keyed("a", "b"), b"a 1\nb"),
        (io_bytes, b"8:0 rbytes=81"),
    ],
)
def test_a_broken_file_is_never_0(parse, data):
    with pytest.raises(ValueError):
        parse(data)
