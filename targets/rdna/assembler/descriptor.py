"""The kernel descriptor, from the directives between `.amdhsa_kernel` and `.end_amdhsa_kernel`."""

from typing import NamedTuple

from asmgen.errors import CompileError
from asmgen_targets.rdna.assembler.operands import in_range
from asmgen_targets.rdna.chips import MAX_LDS_BYTES, MAX_SGPRS, MAX_VGPRS, Chip

DESCRIPTOR_BYTES = 64
# The first bit of each word that holds several fields.
_RSRC3, _RSRC1, _RSRC2, _PROPERTIES = 44 * 8, 48 * 8, 52 * 8, 56 * 8
_VGPR_COUNT_UNIT = 8


class _Field(NamedTuple):
    bit: int | None  # None for a directive that sets no bits as it stands.
    largest: int = 1
    default: int = 0
    generation: int | None = None  # The only one that has it.


# What can be loaded into the user SGPRs, with its bit and the number of registers that it takes.
_USER_SGPRS = {
    "user_sgpr_dispatch_ptr": (1, 2),
    "user_sgpr_queue_ptr": (2, 2),
    "user_sgpr_kernarg_segment_ptr": (3, 2),
    "user_sgpr_dispatch_id": (4, 2),
    "user_sgpr_private_segment_size": (6, 1),
}
_EXCEPTIONS = (
    *("fp_ieee_invalid_op", "fp_denorm_src", "fp_ieee_div_zero", "fp_ieee_overflow"),
    *("fp_ieee_underflow", "fp_ieee_inexact", "int_div_zero"),
)
_FIELDS = {
    "group_segment_fixed_size": _Field(0, MAX_LDS_BYTES),
    "private_segment_fixed_size": _Field(32, 2**32 - 1),
    "kernarg_size": _Field(64, 2**32 - 1),
    "next_free_vgpr": _Field(None, MAX_VGPRS),
    # Every wave gets all the SGPRs, so the descriptor does not count them.
    "next_free_sgpr": _Field(None, MAX_SGPRS),
    "reserve_vcc": _Field(None),
    "reserve_xnack_mask": _Field(None, 0),
    "inst_pref_size": _Field(_RSRC3 + 4, 255),
    "shared_vgpr_count": _Field(None, 0, generation=3),  # Only wave64 can share VGPRs.
    "float_round_mode_32": _Field(_RSRC1 + 12, 3),
    "float_round_mode_16_64": _Field(_RSRC1 + 14, 3),
    "float_denorm_mode_32": _Field(_RSRC1 + 16, 3),
    "float_denorm_mode_16_64": _Field(_RSRC1 + 18, 3, default=3),
    "dx10_clamp": _Field(_RSRC1 + 21, default=1, generation=3),
    "round_robin_scheduling": _Field(_RSRC1 + 21, generation=4),
    "ieee_mode": _Field(_RSRC1 + 23, default=1, generation=3),
    "fp16_overflow": _Field(_RSRC1 + 26),
    "workgroup_processor_mode": _Field(_RSRC1 + 29, default=1),
    "memory_ordered": _Field(_RSRC1 + 30, default=1),
    "forward_progress": _Field(_RSRC1 + 31),
    "enable_private_segment": _Field(_RSRC2),
    "user_sgpr_count": _Field(_RSRC2 + 1, 16),
    "system_sgpr_workgroup_id_x": _Field(_RSRC2 + 7, default=1),
    "system_sgpr_workgroup_id_y": _Field(_RSRC2 + 8),
    "system_sgpr_workgroup_id_z": _Field(_RSRC2 + 9),
    "system_sgpr_workgroup_info": _Field(_RSRC2 + 10),
    "system_vgpr_workitem_id": _Field(_RSRC2 + 11, 2),
    **{f"exception_{name}": _Field(_RSRC2 + 24 + n) for n, name in enumerate(_EXCEPTIONS)},
    **{name: _Field(_PROPERTIES + bit) for name, (bit, _) in _USER_SGPRS.items()},
    "wavefront_size32": _Field(_PROPERTIES + 10, default=1),
    "uses_dynamic_stack": _Field(_PROPERTIES + 11),
}


class Descriptor:
    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self.values: dict[str, int] = {}

    def set(self, directive: str, value: int) -> None:
        name = directive.removeprefix(".amdhsa_")
        field = _FIELDS.get(name) if name != directive else None
        if field is None or field.generation not in (None, self.chip.generation):
            raise CompileError(f"a descriptor for {self.chip.name} has no {directive}")
        if name in self.values:
            raise CompileError(f"{directive} is given twice")
        if name == "wavefront_size32" and value != 1:
            raise CompileError("asmgen assembles only for wave32")
        largest = 63 if (name, self.chip.generation) == ("inst_pref_size", 3) else field.largest
        self.values[name] = in_range(value, 0, largest, directive)

    def finish(self) -> None:
        """Check the directives against each other."""
        values = self.values
        for name in ("next_free_vgpr", "next_free_sgpr"):
            if name not in values:
                raise CompileError(f"the descriptor needs .amdhsa_{name}")
        needed = sum(size for name, (_, size) in _USER_SGPRS.items() if values.get(name))
        if values.setdefault("user_sgpr_count", needed) < needed:
            raise CompileError(
                f".amdhsa_user_sgpr_count is less than the {needed} that are enabled"
            )

    def pack(self) -> bytes:
        """All but the distance to the first instruction, which depends on the file's layout."""
        units = -(-max(self.values["next_free_vgpr"], 1) // _VGPR_COUNT_UNIT)
        bits = units - 1 << _RSRC1
        for name, (bit, _, default, generation) in _FIELDS.items():
            if bit is not None and generation in (None, self.chip.generation):
                bits |= self.values.get(name, default) << bit
        return bits.to_bytes(DESCRIPTOR_BYTES, "little")
