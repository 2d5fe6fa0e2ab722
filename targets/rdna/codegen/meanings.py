"""What each instruction that we emit does. `a`, `b` and `c` are its sources, in order."""

import re

# Instructions that are not arithmetic, by the start of their names. The first match counts.
_WHOLE = {
    "s_waitcnt_depctr": "wait until earlier arithmetic has written its results",
    "s_waitcnt_vscnt": "wait until at most this many vector stores are in flight",
    "s_waitcnt": "wait until at most this many loads are in flight "
    "(vmcnt: vector; lgkmcnt: scalar and shared)",
    "s_wait_alu": "wait until earlier arithmetic has written its results",
    "s_wait_loadcnt": "wait until at most this many vector loads are in flight",
    "s_wait_storecnt": "wait until at most this many vector stores are in flight",
    "s_wait_dscnt": "wait until at most this many shared-memory accesses are in flight",
    "s_wait_kmcnt": "wait until at most this many scalar loads are in flight",
    "s_delay_alu": "a hint: let other waves run until an earlier result is ready",
    "s_clause": "issue the next few memory instructions with no other wave between them",
    "s_barrier_signal": "tell the block's other waves that this one has reached the barrier",
    "s_barrier": "wait for all waves of the block",
    "s_branch": "jump to the label",
    "s_and_saveexec": "save EXEC, then leave on only the lanes whose bit is set in a",
    "v_nop": "do nothing on the vector unit",
    "v_readlane": "copy lane b of a vector register to a scalar register",
    "v_writelane": "copy a scalar register to lane b of a vector register",
    "v_permlanex16": "copy a from a lane of the wave's other row of 16, which b and c pick",
    "v_wmma": "the wave's matrices a * b + c, on the matrix unit",
    "v_cvt_f32_ubyte": "the float nearest to one unsigned byte of a, in each lane",
    **dict.fromkeys(
        ("v_cvt_pk_fp8", "v_cvt_pk_bf8"), "round a and b to 8-bit floats, in each lane"
    ),
    "global_atomic": "change global memory in one step, which no other thread's access splits",
    "global_load_d16_hi_b16": "read 2 bytes from global memory into the upper half, in each lane",
}
_MEMORY = re.compile(r"(s|global|scratch|ds)_(load|store)_\w*?[biu](\d+)")
_LDS_ATOMIC = re.compile(r"ds_(add|max|min|and|or|xor|storexchg|cmpstore)_")
_SPACES = {"s": "memory", "global": "global memory", "scratch": "the thread's scratch memory"}
_OPERATIONS = {
    "mov": "copy",
    "add": "a + b",
    "add_nc": "a + b",
    "add_co": "a + b, and its carry",
    "add_co_ci": "a + b + the carry",
    "addc": "a + b + the carry",
    "add3": "a + b + c",
    "sub": "a - b",
    "sub_nc": "a - b",
    "sub_co": "a - b, and its borrow",
    "sub_co_ci": "a - b - the borrow",
    "subb": "a - b - the borrow",
    "subrev": "b - a",
    "subrev_nc": "b - a",
    "mul": "a * b",
    "mul_lo": "a * b",
    "mul_hi": "the upper half of a * b",
    "mad": "a * b + c",
    "mad_co": "a * b + c",
    **dict.fromkeys(("fma", "fmaak", "fmamk", "fma_mix"), "a * b + c, rounded once"),
    "fmac": "add a * b to the destination, rounded once",
    **dict.fromkeys(("max", "max_num"), "the larger"),
    "max3": "the largest of three",
    "med3_num": "the middle one of three",
    "and": "bitwise and",
    "or": "bitwise or",
    "xor": "bitwise exclusive or",
    "not": "bitwise not",
    "nand": "~(a & b)",
    "nor": "~(a | b)",
    "and_not1": "a & ~b",
    "or_not1": "a | ~b",
    "and_or": "(a & b) | c",
    "or3": "a | b | c",
    "xor3": "a ^ b ^ c",
    "xad": "(a ^ b) + c",
    "lshl": "a << b",
    "lshr": "a >> b, filling with zeros",
    "ashr": "a >> b, filling with the sign",
    "lshlrev": "b << a",
    "lshrrev": "b >> a, filling with zeros",
    "ashrrev": "b >> a, filling with the sign",
    "lshl_add": "(a << b) + c",
    "lshl_or": "(a << b) | c",
    **{f"lshl{count}_add": f"(a << {count}) + b" for count in range(1, 5)},
    "bfe": "a field of a's bits",
    "bfi": "the bits of b where a has ones, and of c elsewhere",
    "alignbit": "32 bits of the pair a, b, from bit c",
    "perm": "four bytes of a and b, picked by c",
    "sext": "the low bits of a, read as signed",
    "cndmask": "b if the lane's bit of the mask is set, else a",
    "cselect": "a if SCC is set, else b",
    "cvt": "convert a to the first type in the name, from the second",
    "trunc": "round toward zero to a whole number",
    "floor": "round down to a whole number",
    "rcp": "about 1 / a",
    "rsq": "about 1 / sqrt(a)",
    "sqrt": "about the square root",
    "exp": "about 2 to the power a",
    "log": "about the logarithm to base 2",
    "ldexp": "a * 2 to the power b",
    "cmp_lt": "whether a < b",
    "cmp_eq": "whether a == b",
    **dict.fromkeys(("cmp_ne", "cmp_neq", "cmp_lg"), "whether a != b"),
}
_EACH_LANE = ", in each lane"
_TYPES = re.compile(r"(_(b?f|[biu])\d+)*(_e32|_e64)?$")


def meaning_of(name: str) -> str:
    """The meaning of a mnemonic. It is empty for one not listed here."""
    if whole := next((text for start, text in _WHOLE.items() if name.startswith(start)), None):
        return whole
    if name.endswith("_dpp"):
        return f"{meaning_of(name.removesuffix('_dpp'))}, with a from another lane of its row of 16"
    if access := _MEMORY.match(name):
        return _access(*access.groups())
    if _LDS_ATOMIC.match(name):
        return _WHOLE["global_atomic"].replace("global", "shared")
    unit, _, rest = name.partition("_")
    operation = _TYPES.sub("", rest, count=1)
    text = _OPERATIONS.get(operation.removeprefix("pk_"))
    if text is None:
        return ""
    if operation.startswith("pk_"):
        text += ", on two halves"
    if re.search(r"_[iu]24", name):
        text += ", from 24 bits of each factor"
    if unit == "v":
        return text + _EACH_LANE
    return f"{text}, into SCC" if operation.startswith("cmp_") else f"{text}, once for the wave"


def meaning_of_pair(*names: str) -> str:
    first, second = (meaning_of(name).removesuffix(_EACH_LANE) for name in names)
    return f"two at once, in each lane: {first}; {second}"


def _access(unit: str, verb: str, bits: str) -> str:
    size = "1 byte" if bits == "8" else f"{int(bits) // 8} bytes"
    action = f"read {size} from" if verb == "load" else f"write {size} to"
    space = _SPACES.get(unit, "shared memory")
    return f"{action} {space}, {'once for the wave' if unit == 's' else 'in each lane'}"
