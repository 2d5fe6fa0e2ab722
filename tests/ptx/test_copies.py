"""Which loads and stores become `cp.async`."""

import pytest

from asmgen_targets.ptx.codegen.copies import copy_asynchronously
from tests.compiler.listings import after

COPY = """
%1: bool = less $thread, $n
%2, %3: f32 = read $table, 0.0, 0.0 [table+8 b32] if %1
store $tile, %2, %3 [tile+16 b32]
settle 1
barrier
"""


def test_a_masked_load_copies_no_bytes_where_it_is_off():
    assert after(copy_asynchronously, COPY).splitlines()[-5:] == [
        "%100: i32 = select %1, 8, 0",
        "cp.async.ca.shared.global $tile, $table, %100 [tile+16 b32]",
        "settle 1",
        "barrier",
        "settle 0",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("settle 1", ""),
        ("0.0, 0.0", "0.0, -0.0"),
        ("$tile, %2, %3", "$tile, %3, %2"),
        ("barrier", "store $data, %2 [data b32]"),
        ("read $table, 0.0, 0.0 [table", "load $data, 0.0, 0.0 [data"),
    ],
)
def test_what_is_no_plain_copy_stays(old, new):
    assert "cp.async" not in after(copy_asynchronously, COPY.replace(old, new))
