"""The values that a kernel is shown with. Nothing else in an explanation reads the launch's own.

Pages are made to be shared, so by default they are all made up. That includes the variables, since
a script may bind a token or a label to one, and so the grid, which may be computed from them.
"""

from typing import cast

import numpy as np

from asmgen.compiler.limits import Shape
from asmgen.frontend.buffers import Buffers
from asmgen.frontend.numpy_types import converted
from asmgen.frontend.program import ProgramView
from asmgen.frontend.traits import Variable, variables_of
from asmgen.tools.capture import CapturedKernel

INPUTS = ("made-up", "own")
# Buffers count up to this, whose exponential is still finite. Each starts later than the last.
_LARGEST, _GAP = 50, 10
_USUAL_VARIABLE = 32


class Inputs:
    """They can be read only while the kernel is being handed over."""

    def __init__(self, kernel: CapturedKernel, are_own: bool) -> None:
        self._kernel, self.are_own = kernel, are_own
        kernel = kernel.as_generated()  # That is the code which is shown.
        self.block = kernel.block
        self.variables, self.grid = kernel.variables, kernel.grid
        if not are_own:
            info = ProgramView(kernel.program).info
            self.variables = {each.name: _made_up(each) for each in variables_of(kernel.program)}
            # A value may be a size that gives no work, and the first block is shown all the same.
            sizes = (max(size, 1) for size in info.launch_dims(self.variables)[0])
            self.grid = cast(Shape, (*sizes, 1, 1, 1)[:3])

    def buffers(self) -> Buffers:
        if self.are_own:
            return self._kernel.read_inputs()
        storages, start = [], 0
        for parameter in self._kernel.parameters:
            pattern = np.zeros(1, np.uint8)
            if parameter.is_read:
                dtype, numbers = parameter.numpy_type, (start + np.arange(_LARGEST)) % _LARGEST + 1
                pattern = converted(numbers % 2 if dtype == np.bool_ else numbers, dtype)
                start += _GAP
            repeats = -(-parameter.nbytes // pattern.nbytes)
            storages.append(np.tile(pattern, repeats).view(np.uint8))
        sizes = [each.nbytes for each in self._kernel.parameters]
        return Buffers(storages, [(at, 0) for at in range(len(sizes))], sizes)


def _made_up(variable: Variable) -> int:
    """No more than the middle of its range, so that a start and a length fit together."""
    low, high = int(variable.low), int(variable.high)
    return max(low, min(_USUAL_VARIABLE, (low + high + 1) // 2))
