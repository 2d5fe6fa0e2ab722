"""The names of earlier chips' instructions that LLVM still takes, and what they stand for now."""

import re
from collections.abc import Callable, Iterator

_TYPES = {
    "ubyte": "u8",
    "sbyte": "i8",
    "ushort": "u16",
    "sshort": "i16",
    "byte": "b8",
    "short": "b16",
}
_DS_ACTIONS = {"read": "load", "write": "store", "wrxchg": "storexchg"}
_DS_ADDRESSES = {None: "", "2": "_2addr", "2st64": "_2addr_stride64"}


def _atomic(old: re.Match[str]) -> str:
    sign, name, is_wide = old.groups()
    kind = "b" if re.fullmatch("and|x?or|(cmp)?swap", name) else "u"
    kind = {"s": "i", "f": "f"}.get(sign, kind)
    return f"global_atomic_{name}_{kind}{64 if is_wide else 32}"


_Rules = dict[str, str | Callable[[re.Match[str]], str]]
_BEFORE_RDNA3: _Rules = {
    r"(\w+)_dword(?:x([2348]|16))?": lambda old: f"{old[1]}_b{32 * int(old[2] or 1)}",
    r"(\w+)_dword_addtid": r"\1_addtid_b32",
    rf"(\w+)_({'|'.join(_TYPES)})(\w*)": lambda old: f"{old[1]}{old[3]}_{_TYPES[old[2]]}",
    r"ds_(read|write|wrxchg)(2|2st64)?(_\w+)": lambda old: (
        f"ds_{_DS_ACTIONS[old[1]]}{_DS_ADDRESSES[old[2]]}{old[3]}"
    ),
    r"global_atomic_([suf](?=m)|f)?([a-z]+)(_x2)?": _atomic,
    r"s_(and|or)n([12])(_\w+)": lambda old: f"s_{old[1]}_not{int(old[2]) - 1}{old[3]}",
    r"s_ff1(_\w+)": r"s_ctz\1",
    r"s_flbit_i32_b(32|64)": r"s_clz_i32_u\1",
    r"s_flbit_i32(_i64)?": r"s_cls_i32\1",
    "s_inst_prefetch": "s_set_inst_prefetch_distance",
    r"v_(add|sub|subrev)_(u32|i32|i16)": r"v_\1_nc_\2",
    r"(v_cmpx?)_tru(_\w+)": r"\1_t\2",
    r"v_cvt_pk(norm|rtz)(_\w+)": r"v_cvt_pk_\1\2",
    r"(v_\w+)_legacy_f32": r"\1_dx9_zero_f32",
    "v_cvt_flr_i32_f32": "v_cvt_floor_i32_f32",
    "v_cvt_rpi_i32_f32": "v_cvt_nearest_i32_f32",
    "v_dot2c_f32_f16": "v_dot2acc_f32_f16",
    "v_ffbh_u32": "v_clz_i32_u32",
    "v_ffbh_i32": "v_cls_i32",
    "v_ffbl_b32": "v_ctz_i32_b32",
}
# RDNA4 put `co` or `num` into many names.
_BEFORE_RDNA4: _Rules = {
    r"(s_(?:add|sub|addk)|v_mad)(_[iu]32|_[iu]64_[iu]32)": r"\1_co\2",
    r"s_(add|sub)[cb]_u32": r"s_\1_co_ci_u32",
    r"(?!v_dual)(\w+?)((?:_rtn)?_f\d+)": r"\1_num\2",
    "global_atomic_csub_u32": "global_atomic_sub_clamp_u32",
    "s_waitcnt_depctr": "s_wait_alu",
}


def spellings(name: str, generation: int) -> Iterator[str]:
    """`name`, and what each generation may have renamed it to. The first that exists is meant."""
    yield name
    for rules in (_BEFORE_RDNA3, _BEFORE_RDNA4)[: generation - 2]:
        for pattern, new in rules.items():
            if old := re.fullmatch(pattern, name):
                name = old.expand(new) if isinstance(new, str) else new(old)
                yield name
                break
