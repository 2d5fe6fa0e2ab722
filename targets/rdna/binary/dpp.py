"""DPP, with which a vector instruction takes its first source from another lane of its row."""

from collections.abc import Callable
from typing import NamedTuple

ROW = 16
DPP16_CODE = 250
# DPP8, DPP8 that fetches from inactive lanes, and DPP16.
DPP_CODES = (233, 234, DPP16_CODE)
# By its first code, each control's name, and the lane that it has a lane read, given its number.
_CONTROLS: dict[int, tuple[str, Callable[[int, int], int]]] = {
    0x000: ("quad_perm", lambda lane, number: lane & ~3 | number >> 2 * (lane & 3) & 3),
    0x100: ("row_shl", lambda lane, number: lane + number),
    0x110: ("row_shr", lambda lane, number: lane - number),
    0x120: ("row_ror", lambda lane, number: (lane - number) % ROW),
    0x140: ("row_mirror", lambda lane, _: lane ^ 15),
    0x141: ("row_half_mirror", lambda lane, _: lane ^ 7),
    0x150: ("row_share", lambda _, number: number),
    0x160: ("row_xmask", lambda lane, number: lane ^ number),
}
_RESERVED = frozenset(
    (0x100, 0x110, 0x120, *range(0x130, 0x140), *range(0x142, 0x150), *range(0x170, 0x200))
)


class DPP(NamedTuple):
    control: int
    # A lane is written only if both have its bit: that of its row, and of its quad in the row.
    row_mask: int
    bank_mask: int
    # A lane with no source reads zero. Without this, it is not written.
    bound_ctrl: bool
    # A lane that EXEC has off still serves as a source.
    fetch_inactive: bool
    # DPP8 has in place of a control three bits for each lane of a group of 8: the lane it reads.
    is_dpp8: bool = False

    @classmethod
    def unpack(cls, code: int, word: int) -> "DPP":
        """`code` stands in the field of the first source, and `word` follows the instruction."""
        if code != DPP16_CODE:
            return cls(word >> 8, 15, 15, True, code == DPP_CODES[1], is_dpp8=True)
        flags = bool(word >> 19 & 1), bool(word >> 18 & 1)
        return cls(word >> 8 & 0x1FF, word >> 28, word >> 24 & 15, *flags)

    @property
    def is_reserved(self) -> bool:
        return self.control in _RESERVED and not self.is_dpp8

    @property
    def _first_code(self) -> int:
        return max(code for code in _CONTROLS if code <= self.control)

    def source_of(self, lane: int) -> int | None:
        """The lane that `lane` reads, or None if that would lie outside its row."""
        if self.is_dpp8:
            return lane & ~7 | self.control >> 3 * (lane & 7) & 7
        source = _CONTROLS[self._first_code][1](lane % ROW, self.control - self._first_code)
        return lane - lane % ROW + source if 0 <= source < ROW else None

    def enables(self, lane: int) -> bool:
        return bool(self.row_mask >> lane // ROW & self.bank_mask >> lane % ROW // 4 & 1)

    def __str__(self) -> str:
        if self.is_dpp8:
            lanes = ",".join(str(self.source_of(lane)) for lane in range(8))
            return f"dpp8:[{lanes}]" + " fi:1" * self.fetch_inactive
        text = _CONTROLS[self._first_code][0]
        if text == "quad_perm":
            text += f":[{','.join(str(self.source_of(lane)) for lane in range(4))}]"
        elif not text.endswith("mirror"):
            text += f":{self.control - self._first_code}"
        text += f" row_mask:{self.row_mask:#x} bank_mask:{self.bank_mask:#x}"
        return text + " bound_ctrl:1" * self.bound_ctrl + " fi:1" * self.fetch_inactive
