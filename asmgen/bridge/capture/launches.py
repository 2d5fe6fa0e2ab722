"""The launch hook that hands each distinct kernel over, just before it is first launched."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tinygrad.codegen import to_program_cache, to_program_key
from tinygrad.device import Buffer
from tinygrad.engine.realize import ExecContext, resolve_params, unwrap_multi
from tinygrad.renderer import Renderer
from tinygrad.uop.ops import UOp

from asmgen.bridge import patches
from asmgen.bridge.capture.kernel import CapturedKernel
from asmgen.bridge.capture.strays import log_stray
from asmgen.bridge.launch_hooks import LaunchHook, Proceed, Times, hooked
from asmgen.bridge.programs import backend_of, label_of
from asmgen.errors import ConfigurationError
from asmgen.frontend.program import ProgramView

# A label and the assembly: a kernel is another once it is edited, or the settings change.
Identity = tuple[str, str]


class _Stopped(BaseException):
    """Carries an error of ours through the program, past its `except Exception`."""


@contextlib.contextmanager
def intercept(on_kernel: Callable[[CapturedKernel], object]) -> Iterator[None]:
    """Call `on_kernel` before the first launch of each distinct kernel that we compiled."""
    if patches.PROGRAM_KEY.original() is not to_program_key:
        raise ConfigurationError("a program that asmgen compares or explains cannot do so itself")
    interceptor = _Interceptor(on_kernel)
    try:
        with hooked(interceptor), patches.PROGRAM_KEY.replace(interceptor.key):
            yield
    finally:
        if interceptor.error is not None:
            raise interceptor.error from interceptor.error.__cause__


class _Interceptor(LaunchHook):
    def __init__(self, on_kernel: Callable[[CapturedKernel], object]) -> None:
        self.on_kernel = on_kernel
        self.error: Exception | None = None
        self._asts: dict[Any, UOp] = {}
        self._process = os.getpid()
        # A launch in another thread waits while a kernel is handed over.
        self._lock = threading.RLock()
        self._is_handing_over = False
        self._done: set[Identity] = set()
        self._dropped_edits: dict[Identity, UOp] = {}

    def key(self, ast: UOp, renderer: Renderer) -> Any:
        key = to_program_key(ast, renderer)
        self._asts[key] = ast
        return key

    def can_replay(self, graph: UOp, context: ExecContext) -> bool:
        return False

    def launch(self, call: UOp, context: ExecContext, proceed: Proceed) -> Times:
        # Only BEAM turns the cache off, to time its candidates on made-up inputs.
        if not context.cache:
            return proceed(call, context)
        callee = call.src[0]
        if os.getpid() != self._process or backend_of(callee) is None:
            log_stray(callee)
            return proceed(call, context)
        identity = (label_of(callee), ProgramView(callee).text)
        with self._lock:
            if identity not in self._done and not self._is_handing_over:
                resolved = resolve_params(call, context.input_uops)
                for buffers, own in unwrap_multi(call, [resolved[at] for at in callee.arg.globals]):
                    self._hand_over(callee, identity, buffers, {**context.var_vals, **own})
            if (original := self._dropped_edits.get(identity)) is not None:
                call = call.replace(src=(original, *call.src[1:]))
        return proceed(call, context)

    def _hand_over(
        self, program: UOp, identity: Identity, buffers: list[Buffer], variables: dict[str, int]
    ) -> None:
        has_work = buffers and all(program.arg.launch_dims(variables)[0])
        if identity in self._done or not has_work:
            return
        self._done.add(identity)
        backend = backend_of(program)
        assert backend is not None
        kernel = CapturedKernel(backend, program, self._ast_of(program), buffers, variables)
        self._is_handing_over = True
        try:
            self.on_kernel(kernel)
        except Exception as error:
            self.error = self.error or error
            raise _Stopped from None
        finally:
            self._is_handing_over = False
            kernel.release()
        if kernel.follows_launches:
            self._done.remove(identity)
        if kernel.edit is not None and kernel.drops_edit:
            self._dropped_edits[identity] = kernel.edit.original

    def _ast_of(self, program: UOp) -> UOp | None:
        for key, ast in self._asts.items():
            if key in to_program_cache and to_program_cache[key].src[1] is program.src[1]:
                return ast
        return None
