"""Every change that asmgen makes to tinygrad, and to Python itself, in one table.

tinygrad has no plugin mechanism, so we replace some of its attributes. A row names one, and says
when and why. The module that has the replacement applies the row:

    OPEN_DEVICE.wrap(wrapper)           from now on
    with TRACE_DEVICE.wrap(wrapper):    until the block ends

A target keeps rows of its own in its `patches.py`. After an upgrade of tinygrad, start here.
Every program that imports tinygrad imports this module, so it must stay cheap.
"""

import contextlib
import enum
import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from asmgen.errors import ConfigurationError

TINYGRAD_SERIES = "0.14"


class When(enum.Enum):
    START_UP = "from `import tinygrad` on. It changes nothing until one of our names is asked for"
    IN_USE = "from the time that a target is first used"
    FIRST_CALL = "during the first call of a TinyJit, if an argument is a view"
    EDITING = "from the first compilation under ASMGEN_DUMP or ASMGEN_OVERRIDE"
    CAPTURING = "while a command of ours runs the user's program"
    PROFILING = "while `asmgen profile` or `asmgen explain` runs the user's program"
    TRACING = "while an export traces a function"
    TRACING_SIZES = "while an export traces a function that has symbolic sizes"
    VENDOR = "while the renderer for the vendor's compiler is made"


class Patch(NamedTuple):
    target: str  # As `module:attribute`, or `module:Class.attribute`.
    when: When
    why: str

    def find(self) -> tuple[Any, str]:
        """The module or class that has the attribute, and its name. Without it, an error."""
        module, _, path = self.target.partition(":")
        *classes, name = path.split(".")
        with contextlib.suppress(ImportError, AttributeError):
            owner: Any = functools.reduce(getattr, classes, importlib.import_module(module))
            # `hasattr` would find a `__call__` on any class.
            is_defined = any(name in vars(each) for each in getattr(owner, "__mro__", [owner]))
            # An attribute of the instances shows only in the code that sets it.
            if is_defined or name in owner.__init__.__code__.co_names:
                return owner, name
        raise ConfigurationError(
            f"asmgen must patch {self.target} {self.why}, but cannot find it with tinygrad "
            f"{_tinygrad_version() or 'of an unknown version'}: {_CURE}"
        )

    def original(self) -> Any:
        """The attribute's present value."""
        return getattr(*self.find())

    def replace(self, value: object) -> contextlib.ExitStack:
        """Set the attribute now. To close the result puts it back."""
        (owner, name), undo = self.find(), contextlib.ExitStack()
        if name in vars(owner):
            undo.callback(setattr, owner, name, vars(owner)[name])
        else:
            undo.callback(delattr, owner, name)
        setattr(owner, name, value)
        _applied.append(self)
        undo.callback(_applied.remove, self)
        return undo

    def wrap(self, wrapper: Callable[..., Any]) -> contextlib.ExitStack:
        """Route a function through `wrapper(original, *arguments)`.

        A wrapper's parameters have tinygrad's names, since a caller may use them.
        """
        original = self.original()

        @functools.wraps(original)
        def wrapped(*arguments: Any, **named: Any) -> Any:
            return wrapper(original, *arguments, **named)

        return self.replace(wrapped)


_applied: list[Patch] = []


def is_tool_at_work() -> bool:
    """Whether a tool has changed tinygrad for a while, to watch or to steer it."""
    ordinary = (When.START_UP, When.IN_USE, When.FIRST_CALL, When.EDITING)
    return any(each.when not in ordinary for each in _applied)


# fmt: off
# Applied by `activation`.
OPEN_DEVICE = Patch("tinygrad.device:_Device.__getitem__", When.START_UP,
    "to explain why a device that was to run our code does not open")
FIND_DEVICE_CLASS = Patch("tinygrad.device:_Device.get_class", When.START_UP,
    "to prepare a host device, and to simulate a CPU device that has no C compiler")
SELECT_RENDERER = Patch("tinygrad.device:Compiled._select_renderer", When.START_UP,
    "to offer our renderer on tinygrad's own devices")
LOAD_PROGRAM = Patch("tinygrad.device:Compiled.runtime", When.START_UP,
    "to check the sizes of each launch of our kernels")
COMPILE_SCHEDULE = Patch("tinygrad.engine.realize:lower_and_compile", When.START_UP,
    "to let an update in place read its tensor as it was before, and to reuse earlier runs' code")
FIND_KERNELS = Patch("tinygrad.schedule:get_kernel_graph", When.START_UP,
    "to reuse the kernels that an earlier run made of the same tensor program")
REGROUP_LAUNCHES = Patch("tinygrad.schedule:graph_rewrite", When.START_UP,
    "to join and split kernels, once they have buffers and before those share memory")
SCHEDULE_KERNEL = Patch("tinygrad.codegen:apply_opts", When.START_UP,
    "to choose which thread does what")
CALL_JIT = Patch("tinygrad.engine.jit:_TinyJit.__call__", When.START_UP,
    "to make TinyJit follow arguments that are views")
REPLAY_JIT = Patch("tinygrad.engine.jit:run_linear", When.START_UP,
    "to pass a kernel that is given as text its numbers")
RETURN_FROM_JIT = Patch("tinygrad.engine.jit:CapturedJit.__call__", When.START_UP,
    "to return the argument that this call has written, and not the captured call's")
UPDATE_TENSORS = Patch("tinygrad.tensor:_apply_map_to_tensors", When.START_UP,
    "to keep a write through a reshaped view from being lost, and a kernel from running twice")
ASSIGN = Patch("tinygrad.tensor:Tensor.assign", When.START_UP,
    "to keep a write to all of a reshaped tensor from being lost")
SET_ITEM = Patch("tinygrad.tensor:Tensor.__setitem__", When.START_UP,
    "to keep a write through a view of an unrealized tensor from being lost")
PLACE_TENSORS = Patch("tinygrad.tensor:graph_rewrite", When.START_UP,
    "to read a contiguous view before its tensor is written")
ARGMAX = Patch("tinygrad.tensor:Tensor.argmax", When.START_UP,
    "to find the first NaN on our devices")
SINH = Patch("tinygrad.tensor:Tensor.sinh", When.START_UP,
    "to keep it from overflowing early, and from cancelling, on our devices")
COSH = Patch("tinygrad.tensor:Tensor.cosh", When.START_UP,
    "to keep it from overflowing early on our devices")
CALL_FUNCTION = Patch("tinygrad.tensor:Tensor.call", When.START_UP,
    "to let an embedding's gradient use atomics on our devices")
DESCRIBE_PROGRAM = Patch("tinygrad.uop.ops:ProgramInfo.from_sink", When.START_UP,
    "to count a buffer that an atomic changes as read and written")

# Applied by `launch_hooks`, `caches` and `programs`.
EXECUTE_CALL = Patch("tinygrad.engine.realize:pm_exec", When.IN_USE,
    "to run the launch hooks")
READ_BEAM_CACHE = Patch("tinygrad.codegen.opt.search:diskcache_get", When.IN_USE,
    "to look BEAM's findings up under a key that covers our settings")
WRITE_BEAM_CACHE = Patch("tinygrad.codegen.opt.search:diskcache_put", When.IN_USE,
    "to store BEAM's findings under a key that covers our settings")
PROGRAM_CACHE = Patch("tinygrad.engine.realize:to_program_cache", When.EDITING,
    "to dump each kernel, and to launch an edited copy in its place")

# Applied by `jit`.
JIT_BACKWARD = Patch("tinygrad.tensor:Tensor.backward", When.FIRST_CALL,
    "to let gradients reach the tensor that an argument is a view of")
JIT_GRADIENT = Patch("tinygrad.tensor:Tensor.gradient", When.FIRST_CALL,
    "to note the gradients of the tensor that an argument is a view of")
JIT_SCHEDULE = Patch("tinygrad.tensor:Tensor.linear_with_vars", When.FIRST_CALL,
    "to notice that the function computes with such a gradient")

# Applied by `capture`.
PROGRAM_KEY = Patch("tinygrad.engine.realize:to_program_key", When.CAPTURING,
    "to keep each kernel's AST, which is last seen there")
IMPORT = Patch("builtins:__import__", When.CAPTURING,
    "to honour the variables that a script sets before it imports tinygrad")
EXIT = Patch("os:_exit", When.CAPTURING,
    "to end only the script, whose status would be taken for our verdict")
CONSTRUCT_TENSOR = Patch("tinygrad.tensor:Tensor.__init__", When.PROFILING,
    "to note the line of Python that makes a tensor")
APPLY_TO_TENSOR = Patch("tinygrad.tensor:Tensor._apply_uop", When.PROFILING,
    "to note the line of Python that applies an operation")
REWRITE_GRAPH = Patch("tinygrad.uop.ops:RewriteContext.unified_rewrite", When.PROFILING,
    "to hand each UOp's line on to what a rewrite makes of it")
WALK_GRAPH = Patch("tinygrad.uop.ops:RewriteContext.walk_rewrite", When.PROFILING,
    "to hand each UOp's line on in a rewrite of a single pass")
SCHEDULE_CACHE = Patch("tinygrad.schedule:schedule_cache", When.PROFILING,
    "to forget earlier schedules, whose lines are unknown")

# Applied by `tracing`.
TRACE_DEFAULT_DEVICE = Patch("tinygrad.device:_Device.DEFAULT", When.TRACING,
    "to make the target the default device")
TRACE_DEVICE_NAME = Patch("tinygrad.device:_Device.canonicalize", When.TRACING,
    "to make every device the target's")
TRACE_DEVICE = Patch("tinygrad.device:_Device.__getitem__", When.TRACING,
    "to answer questions about a device without opening it")
TRACE_READ = Patch("tinygrad.tensor:Tensor._buffer", When.TRACING,
    "to compute a constant that Python reads, and to refuse any other value")
TRACE_MOVEMENT = Patch("tinygrad.tensor:Tensor._mop", When.TRACING,
    "to note the sizes at which a slice fits")
TRACE_SCHEDULE = Patch("tinygrad.tensor:Tensor.linear_with_vars", When.TRACING,
    "to let the scheduler look at symbolic sizes")
TRACE_JIT_COUNT = Patch("tinygrad.engine.jit:_TinyJit.cnt", When.TRACING,
    "to make each call of a TinyJit its first, which only calls the function")
TRACE_JIT_INPUTS = Patch("tinygrad.engine.jit:_prepare_jit_inputs", When.TRACING,
    "to keep a TinyJit from realizing its arguments")
TRACE_EQUAL = Patch("tinygrad.uop.ops:UOp.__eq__", When.TRACING_SIZES,
    "to refuse a branch on a symbolic size")
TRACE_HASH = Patch("tinygrad.uop.ops:UOp.__hash__", When.TRACING_SIZES,
    "to refuse a symbolic size as a key")
TRACE_UNBIND = Patch("tinygrad.uop.ops:UOp.unbind", When.TRACING_SIZES,
    "to refuse a read of a variable's value")
TRACE_UNBIND_ALL = Patch("tinygrad.uop.ops:UOp.unbind_all", When.TRACING_SIZES,
    "to refuse a read of the values of an expression's variables")
TRACE_SYSTEM_RANDOM = Patch("random:_urandom", When.TRACING,
    "to refuse the system's random numbers, from which NumPy takes a seed")
TRACE_URANDOM = Patch("os:urandom", When.TRACING,
    "to refuse the system's random bytes")
TRACE_SEED = Patch("random:Random.seed", When.TRACING,
    "to notice a generator that has no seed")
TRACE_SET_STATE = Patch("random:Random.setstate", When.TRACING,
    "to notice that such a generator gets a state")
TRACE_RANDOM = Patch("random:Random.random", When.TRACING,
    "to refuse a float from such a generator")
TRACE_RANDOM_BITS = Patch("random:Random.getrandbits", When.TRACING,
    "to refuse an integer from such a generator")
# fmt: on

TABLE = tuple(each for each in tuple(globals().values()) if isinstance(each, Patch))
_CURE = f"pip install 'tinygrad=={TINYGRAD_SERIES}.*'"


@functools.cache
def check_tinygrad() -> None:
    """Refuse a tinygrad of another series, or one to which a row does not apply."""
    installed = _tinygrad_version()
    if installed and installed.split(".")[:2] != TINYGRAD_SERIES.split("."):
        raise ConfigurationError(
            f"asmgen needs tinygrad {TINYGRAD_SERIES}.x, but {installed} is installed: {_CURE}"
        )
    for patch in TABLE:
        patch.find()


def _tinygrad_version() -> str | None:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("tinygrad")
    except PackageNotFoundError:
        return None  # A checkout on PYTHONPATH states no version.
