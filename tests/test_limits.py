"""A kernel at a chip's limits compiles, and one past them is refused."""

import numpy as np
import pytest
from tinygrad import Device

from asmgen.errors import LimitError
from tests.programs import Program
from tests.vendors import assert_vendor_agrees

pytestmark = pytest.mark.usefixtures("each_target")


def test_more_parameters_than_old_ptx_takes():
    program = Program()
    buffers = [program.buffer(np.int32([number])) for number in range(550)]
    program.output(program.load(buffers[-1], 0))
    renderer = Device.default.renderer
    assert_vendor_agrees(renderer.render(program.uops), renderer.target.arch)


def test_too_many_parameters_are_refused():
    program = Program()
    for _ in range(8193):
        program.buffer(np.int32([0]))
    with pytest.raises(LimitError, match="8193 parameters, of 65544 bytes"):
        program.compile()
