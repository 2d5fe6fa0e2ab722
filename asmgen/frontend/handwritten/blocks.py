"""Refuses the Python that cannot mean, in a loop or under a condition, what it seems to.

A kernel's function runs once, to build the instructions. So Python goes through such a body exactly
once, whatever the threads will do, and these would quietly give another kernel than was meant:

    n = 0                              for i in thread.range(8):
    with thread.when(i < 4):               with thread.when(x[i] < 0):
        n = 2                                  continue
    out[i] = n                             total += x[i]

Hence the rule: a body must run to its end, and change nothing of Python's that is read again.
"""

from collections.abc import Iterator
from types import FrameType

from asmgen.frontend.handwritten.bytecode import bytecode_of
from asmgen.frontend.handwritten.lines import current_line, line_in, users_frames
from asmgen.frontend.handwritten.state import State, globals_of, is_same, state_of
from asmgen.frontend.handwritten.values import Value, Variable


class Block:
    """A `for` or `with` statement that is being entered, with the `condition` of a `while_`."""

    def __init__(self, condition: object = None) -> None:
        self.line = current_line()
        # The statement may be in a generator of the user's, and its body in the caller of that.
        self._calls = [_Call(frame, condition) for frame in users_frames()]

    def check_end(self) -> None:
        for call in self._calls:
            if number := call.line_of_jump():
                raise line_in(call.frame, number).error(
                    "a `break`, `continue` or `return` leaves only the Python that builds the "
                    "kernel, and no thread follows. Put the rest under a `when`, or use `while_`"
                )
            for path, old in call.changes():
                cure = f"Make it a `variable` before line {self.line.number}, and change it with"
                if isinstance(old, Variable):
                    cure = "To change a `variable`, use"
                elif not path.isidentifier():
                    cure = (
                        "Make it inside the block, or keep a `variable` there and change that with"
                    )
                raise line_in(call.frame, call.line_that_binds(path)).error(
                    "Python runs this once, whatever the threads do, so they cannot change "
                    f"`{path}` this way. {cure} `set` or `+=`"
                )


class _Call:
    """One of the user's running functions, as it was at the start of a block."""

    def __init__(self, frame: FrameType, condition: object) -> None:
        self.frame, self._code = frame, bytecode_of(frame.f_code)
        self._start, self._line = self._code.position(frame.f_lasti), frame.f_lineno
        self._condition = condition
        self._before = {name: self._state(name, root) for name, root in self._roots().items()}

    def line_of_jump(self) -> int | None:
        at = self._code.position(self.frame.f_lasti)
        return None if at == self._start else self._code.line_of_jump(at)

    def changes(self) -> Iterator[tuple[str, object]]:
        """What the next trip, or the code after the block, would read. Each has its old value."""
        roots, local = self._roots(), self.frame.f_locals
        at = self._code.position(self.frame.f_lasti)
        for name in (name for name in self._before if name in roots):
            after = state_of(name, roots[name], self.frame.f_globals)
            for path, old in self._before[name].items():
                is_changed = not is_same(old, after.get(path, old))
                if is_changed and (name not in local or self._code.is_live(name, at)):
                    yield path, old

    def line_that_binds(self, name: str) -> int:
        """The first in the block, or else the block's own."""
        lines = (step.line for step in self._code.steps[self._start :] if name in step.binds)
        return next(lines, None) or self._line

    def _roots(self) -> dict[str, object]:
        frame = self.frame
        return {**globals_of(frame.f_code, frame.f_globals), **frame.f_locals, "": self._condition}

    def _state(self, name: str, root: object) -> State:
        """Without what is left over from an earlier block, since any use of that is refused."""
        state = state_of(name, root, self.frame.f_globals)
        return {path: x for path, x in state.items() if not isinstance(x, Value) or x.is_in_scope}
