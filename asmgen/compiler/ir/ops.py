"""The target-independent operations. Instruction selection replaces them with a target's own."""

from typing import Any

from asmgen.compiler.ir.instruction import Axis, Label, MatrixShape, Slot
from asmgen.compiler.ir.memory import Access, Buffer, Parameter
from asmgen.compiler.ir.opcode import CONTROL, PURE, READS, WRITES, Effects, Opcode
from asmgen.compiler.ir.types import Minifloat


def _pure(name: str, signature: str | None, meaning: str, **facts: Any) -> Opcode:
    return Opcode(name, meaning, signature, PURE, **facts)


# Control flow. These five, and `move`, survive instruction selection.
LOOP = Opcode("loop", "the top of a loop, whose body runs at least once", ">", CONTROL, Label)
END_LOOP = Opcode(
    "end_loop", "branch back to the top of the loop if the input is true", "b>", CONTROL, Label
)
IF = Opcode("if", "branch to the end of the region if the input is false", "b>", CONTROL, Label)
END_IF = Opcode("end_if", "the end of a conditional region", ">", CONTROL, Label)
PHI = Opcode(
    "phi",
    "the second input if the region above has just run, else the first",
    "tt>t",
    Effects(convergent=True),
)
MOVE = _pure("move", "t>t", "copy")

# The allocator adds these two. Slots are counted for each register file.
SPILL = Opcode("spill", "put a register away, to make room", None, WRITES, Slot)
RELOAD = Opcode("reload", "fetch a register that was put away", None, READS, Slot)

# Other threads run meanwhile, so to this one it is as if the barrier read and wrote all memory.
BARRIER = Opcode(
    "barrier",
    "wait for all threads of the block",
    ">",
    Effects(reads=True, writes=True, control=True, convergent=True),
)

# It stands before a barrier. A phase lasts from one of these to the next.
SETTLE = Opcode(
    "settle",
    "wait for this thread's stores to shared memory, but for those of the last a phases",
    "w>",
    Effects(reads=True, writes=True, control=True),
)

# What a thread starts from.
ARGUMENT = _pure("argument", ">n", "the value of a scalar parameter", detail=Parameter)
BASE = _pure("base", ">i", "the address of a buffer", detail=Buffer)
THREAD_INDEX = Opcode(
    "thread_index",
    "the thread's place in its block, along one axis",
    ">w",
    Effects(varies=True),
    Axis,
)
BLOCK_INDEX = _pure(
    "block_index", ">w", "the block's place in the grid, along one axis", detail=Axis
)
BLOCK_SIZE = _pure("block_size", ">w", "the threads in a block, along one axis", detail=Axis)

# Memory. An access's first input is its address. If it has a predicate, its last inputs are the
# fallbacks: the values that it gives in the lanes where it is off.
ADDRESS = _pure("address", "iIw>i", "base + signed index * constant scale")
OFFSET = _pure("offset", "dw>d", "base + unsigned byte offset, which an access adds for itself")
LOAD = Opcode("load", "read memory that may change", None, READS, Access)
READ = _pure("read", None, "read a buffer that the kernel never writes", detail=Access)
STORE = Opcode("store", "write memory", None, WRITES, Access)
# The warp loads up to four matrices, of 8 rows of 16 bytes, from shared memory. Lane 8 * i + j
# names row j of matrix i. From each matrix, lane 4 * j + k gets word k of row j.
LOAD_MATRICES, LOAD_TRANSPOSED = (
    Opcode(name, meaning, None, Effects(reads=True, convergent=True, varies=True), Access)
    for name, meaning in (
        ("load_matrices", "read this lane's words of the warp's small matrices"),
        ("load_transposed", "read this lane's words of the warp's small matrices, transposed"),
    )
)


def _atomic(name: str, meaning: str) -> Opcode:
    effects = Effects(reads=True, writes=True)
    return Opcode(name, f"{meaning}, in one step; give what it held", None, effects, Access)


# Atomics, on one element of 32 or 64 bits in global or shared memory. No other thread's access to
# it comes between the read and the write. They order nothing else. Only the first and the last two
# take floats, and a chip may flush the denormals of an addition.
ATOMIC_ADD = _atomic("atomic_add", "add b to memory")
ATOMIC_MAX = _atomic("atomic_max", "raise memory to b")
ATOMIC_MAX_UNSIGNED = _atomic("atomic_max_unsigned", "raise memory to b, without signs")
ATOMIC_MIN = _atomic("atomic_min", "lower memory to b")
ATOMIC_MIN_UNSIGNED = _atomic("atomic_min_unsigned", "lower memory to b, without signs")
ATOMIC_AND = _atomic("atomic_and", "clear the bits of memory that b lacks")
ATOMIC_OR = _atomic("atomic_or", "set the bits of memory that b has")
ATOMIC_XOR = _atomic("atomic_xor", "flip the bits of memory that b has")
EXCHANGE = _atomic("exchange", "write b to memory")
COMPARE_EXCHANGE = _atomic("compare_exchange", "write c to memory if that has the bits of b")

# Arithmetic. Integers wrap; floats round to nearest even and keep denormals.
ADD = _pure("add", "nn>n", "a + b", commutative=True)
SUB = _pure("sub", "nn>n", "a - b")
MUL = _pure("mul", "nn>n", "a * b", commutative=True)
MAD = _pure("mad", "nnn>n", "a * b + c", float_remark=", rounded once")
NEG = _pure("neg", "n>n", "-a")
MAX = _pure(
    "max",
    "nn>n",
    "the larger",
    commutative=True,
    float_remark="; of a number and a NaN, the number",
)
MAX_UNSIGNED = _pure("max_unsigned", "ii>i", "the larger, without signs", commutative=True)
MUL_HIGH = _pure("mul_high", "ii>i", "the upper half of the signed product", commutative=True)
MUL_HIGH_UNSIGNED = _pure(
    "mul_high_unsigned", "ii>i", "the upper half of the unsigned product", commutative=True
)
DIV = _pure("div", "ii>i", "a / b, rounded toward zero")
DIV_UNSIGNED = _pure("div_unsigned", "ii>i", "a / b, without signs")
REM = _pure("rem", "ii>i", "the remainder of a / b, with the sign of a")
REM_UNSIGNED = _pure("rem_unsigned", "ii>i", "the remainder of a / b, without signs")

# Bits. A shift by the width or more gives what the chip gives.
AND = _pure("and", "ll>l", "bitwise and", commutative=True)
OR = _pure("or", "ll>l", "bitwise or", commutative=True)
XOR = _pure("xor", "ll>l", "bitwise exclusive or", commutative=True)
NOT = _pure("not", "b>b", "logical not")
SHL = _pure("shl", "iw>i", "shift left")
SHR = _pure("shr", "iw>i", "shift right, filling with zeros")
SAR = _pure("sar", "iw>i", "shift right, filling with the sign")
ROTATE = _pure("rotate", "ww>w", "rotate left")
SIGN_EXTEND = _pure("sign_extend", "ww>w", "the low b bits of a, read as signed")

LESS = _pure("less", "nn>b", "a < b", float_remark="; false for NaN")
LESS_UNSIGNED = _pure("less_unsigned", "ii>b", "a < b, without signs")
EQUAL = _pure("equal", "nn>b", "a == b", commutative=True, float_remark="; false for NaN")
NOT_EQUAL = _pure("not_equal", "nn>b", "a != b", commutative=True, float_remark="; true for NaN")
SELECT = _pure("select", "bnn>n", "b if a is true, else c")

WIDEN = _pure("widen", "w>d", "32 to 64 bits, filling with the sign")
WIDEN_UNSIGNED = _pure("widen_unsigned", "w>d", "32 to 64 bits, filling with zeros")
NARROW = _pure("narrow", "d>w", "the low 32 bits")
TO_FLOAT = _pure("to_float", "i>f", "the float nearest to a signed integer")
TO_FLOAT_UNSIGNED = _pure("to_float_unsigned", "i>f", "the float nearest to an unsigned integer")
TO_INTEGER = _pure("to_integer", "f>i", "a signed integer, rounded toward zero")
TO_INTEGER_UNSIGNED = _pure("to_integer_unsigned", "f>i", "the same, without a sign")
CONVERT = _pure("convert", "f>F", "the nearest float of another width")
TO_MINIFLOAT = _pure(
    "to_minifloat", "f>w", "the nearest small float's bits; 8-bit ones saturate", detail=Minifloat
)
FROM_MINIFLOAT = _pure(
    "from_minifloat", "w>f", "the value of a small float's bits", detail=Minifloat
)
BITCAST = _pure("bitcast", "n>N", "the same bits; an f16 is the low half of an i32")

ABS = _pure("abs", "f>f", "the magnitude")
TRUNC = _pure("trunc", "f>f", "round toward zero to a whole number")
RECIPROCAL = _pure("reciprocal", "f>f", "1 / a")
SQRT = _pure("sqrt", "f>f", "the square root")
EXP2 = _pure("exp2", "f>f", "2 to the power a")
LOG2 = _pure("log2", "f>f", "the logarithm to base 2")
SIN = _pure("sin", "f>f", "the sine")

# All lanes of a warp compute these together. `shuffle` takes 32 bits, and a constant power of two.
SHUFFLE = Opcode(
    "shuffle",
    "a in the lane whose number differs from this one's in the bit b",
    "nw>n",
    Effects(convergent=True, varies=True),
)
MMA = Opcode(
    "mma",
    "the warp's matrices a * b + c, on a tensor core",
    None,
    Effects(convergent=True, varies=True),
    MatrixShape,
)

OPENERS = (LOOP, IF)
CLOSERS = (END_LOOP, END_IF)
MEMORY = (READ, LOAD, STORE)
FLOAT_ATOMICS = (ATOMIC_ADD, EXCHANGE, COMPARE_EXCHANGE)
ATOMICS = (
    *FLOAT_ATOMICS,
    *(ATOMIC_MAX, ATOMIC_MAX_UNSIGNED, ATOMIC_MIN, ATOMIC_MIN_UNSIGNED),
    *(ATOMIC_AND, ATOMIC_OR, ATOMIC_XOR),
)
