"""Float instructions against exact arithmetic, and where the chip falls short of it."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tests.rdna.simulator.harness import OLD, RDNA3, RDNA4, check, evaluate
from tests.simulator.exact import FORMATS
from tests.simulator.harness import combinations

F16, F32, F64 = (FORMATS[name] for name in ("f16", "f32", "f64"))
KINDS = pytest.mark.parametrize("kind", ["f16", "f32", "f64"])


def in_register(form, bits):
    """A half leaves the upper half of its register alone."""
    return OLD & 0xFFFF0000 | bits if form is F16 else bits


def rounded(function, form, source=None):
    """`function` of the first operands, exactly and then rounded once."""
    count = function.__code__.co_argcount

    def reference(a, b, c):
        numbers = [(source or form).decode(each) for each in (a, b, c)[:count]]
        with np.errstate(all="ignore"):
            result = float(function(*map(np.float64, numbers)))
        if all(map(math.isfinite, numbers)):
            # A zero's sign comes from the floats.
            result = function(*map(Fraction, numbers)) or result
        return in_register(form, form.encode(result))

    return reference


def of_floats(function, form):
    """For a function that is exact on Python's floats."""
    return lambda a, b, c: in_register(form, form.encode(function(*map(form.decode, (a, b, c)))))


def spelled(kind, references):
    names = dict(zip("abcd", "ABCD" if kind == "f64" else "abcd", strict=True))
    return {text.format(kind, **names): reference for text, reference in references.items()}


def operands(form):
    edges = combinations(form.edges(), form.edges(), form.edges()[[0, 9]])
    return [np.concatenate([each, form.samples(60, seed)]) for seed, each in enumerate(edges)]


def ordered(pick, nan_wins):
    def function(a, b, c):
        numbers = [each for each in (a, b) if each == each]
        if len(numbers) < 1 + nan_wins:
            return math.nan
        return pick(numbers, key=lambda each: (each, math.copysign(1, each)))

    return function


@KINDS
def test_arithmetic(kind):
    form = FORMATS[kind]

    def integral(function):
        return of_floats(lambda a, b, c: float(function(a)), form)

    def relation(function):
        return lambda a, b: (OLD, function(form.decode(a), form.decode(b)))

    references = {
        "v_add_{0} {d}, {a}, {b}": rounded(lambda a, b: a + b, form),
        "v_mul_{0} {d}, -{a}, |{b}|": rounded(lambda a, b: -a * abs(b), form),
        "v_mul_{0} {d}, 0.5, {a}": rounded(lambda a: a / 2, form),
        "v_fma_{0} {d}, {a}, {b}, {c}": rounded(lambda a, b, c: a * b + c, form),
        "v_max_{0} {d}, {a}, {a} clamp": of_floats(lambda a, b, c: min(a, 1) if a > 0 else 0, form),
        "v_max_{0} {d}, {a}, {b}": of_floats(ordered(max, False), form),
        "v_min_{0} {d}, {a}, {b}": of_floats(ordered(min, False), form),
        "v_maximum_{0} {d}, {a}, {b}": of_floats(ordered(max, True), form),
        "v_floor_{0} {d}, {a}": integral(np.floor),
        "v_ceil_{0} {d}, {a}": integral(np.ceil),
        "v_trunc_{0} {d}, {a}": integral(np.trunc),
        "v_rndne_{0} {d}, {a}": integral(np.rint),
        "v_frexp_mant_{0} {d}, {a}": integral(lambda a: math.frexp(a)[0]),
        "v_cmp_lt_{0} vcc_lo, {a}, {b}": relation(lambda a, b: a < b),
        "v_cmp_nge_{0} vcc_lo, {a}, {b}": relation(lambda a, b: not a >= b),
        "v_cmp_lg_{0} vcc_lo, {a}, {b}": relation(lambda a, b: a < b or a > b),
        "v_cmp_neq_{0} vcc_lo, {a}, {b}": relation(lambda a, b: a != b),
        "v_cmp_u_{0} vcc_lo, {a}, {b}": relation(lambda a, b: a != a or b != b),
    }
    check(spelled(kind, references), *operands(form), same=form.same, chip=RDNA4)


def test_constants_scalar_floats_and_dual_issue():
    references = {
        "v_fmaak_f32 d, a, b, 0x40400000": rounded(lambda a, b: a * b + 3, F32),
        "v_fmamk_f32 d, a, 0x40400000, b": rounded(lambda a, b: a * 3 + b, F32),
        "v_mov_b32 d, c; v_fmac_f32 d, a, b": rounded(lambda a, b, c: a * b + c, F32),
        "s_mov_b32 d, c; s_fmac_f32 d, a, b": rounded(lambda a, b, c: a * b + c, F32),
        "s_sub_f32 d, a, b": rounded(lambda a, b: a - b, F32),
        "v_subrev_f32 d, a, b": rounded(lambda a, b: b - a, F32),
        # Y reads the register that X writes, as it was before.
        "v_mov_b32 v29, a; v_dual_mov_b32 v29, c :: v_dual_mul_f32 d, v29, b": rounded(
            lambda a, b: a * b, F32
        ),
        "v_dual_cndmask_b32 d, a, b :: v_dual_mov_b32 v29, 0": lambda a, b, c: b if c % 2 else a,
    }
    check(references, *operands(F32), same=F32.same, chip=RDNA4)


@KINDS
def test_exponents_and_classes(kind):
    form = FORMATS[kind]
    width = 16 if form is F16 else 32

    def scaled(a, b):
        number, exponent = form.decode(a), (b + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)
        if number and math.isfinite(number):
            number = Fraction(number) * Fraction(2) ** max(-3000, min(exponent, 3000))
        return in_register(form, form.encode(number))

    def in_class(a, b):
        size, negative = a % 2 ** (form.bits - 1), a >> form.bits - 1
        rank = (size > 0) + (size >= 2**form.fraction_bits) + (size == form.infinity)
        index = 5 - rank if negative else 6 + rank
        return OLD, b >> (a >> form.fraction_bits - 1 & 1 if size > form.infinity else index) & 1

    references = {
        "v_ldexp_{0} {d}, {a}, b": scaled,
        "v_cmp_class_{0} vcc_lo, {a}, b": in_class,
    }
    numbers = np.concatenate([form.edges(), form.samples(8), form.array([form.infinity + 1])])
    counts = [0, -1, -11, -24, -140, -150, -1060, -1075, 2000, 2**31 - 1, -(2**31)]
    counts = np.array(counts + [2**bit for bit in range(10)], np.int32)
    check(spelled(kind, references), *combinations(numbers, counts), same=form.same)
    exponent = {
        f"v_frexp_exp_i{width}_{{0}} d, {{a}}": lambda a: in_register(
            form, math.frexp(form.decode(a))[1] % 2**width
        )
    }
    check(spelled(kind, exponent), numbers)


def test_conversions_between_floats():
    def converted(source, form):
        return rounded(lambda a: a, form, source)

    for source, form, text in [
        (F32, F16, "v_cvt_f16_f32 d, a"),
        (F16, F32, "v_cvt_f32_f16 d, a"),
        (F64, F32, "v_cvt_f32_f64 d, A"),
        (F32, F64, "v_cvt_f64_f32 D, a"),
    ]:
        numbers = np.concatenate([source.edges(), source.samples(50)])
        check({text: converted(source, form)}, numbers, numbers, numbers, same=form.same)


@pytest.mark.parametrize(("kind", "bits"), [("f16", 16), ("f32", 32), ("f64", 32)])
def test_conversions_to_integers_saturate(kind, bits):
    form = FORMATS[kind]

    def within(least):
        def reference(a):
            whole = np.clip(np.trunc(np.nan_to_num(form.decode(a))), least, least + 2**bits - 1)
            return in_register(form, int(whole) % 2**bits)

        return reference

    references = {
        f"v_cvt_i{bits}_{{0}} d, {{a}}": within(-(2 ** (bits - 1))),
        f"v_cvt_u{bits}_{{0}} d, {{a}}": within(0),
    }
    if form is F32:
        references["v_cvt_pk_u16_f32 d, 2.0, a"] = lambda a: min(within(0)(a), 0xFFFF) << 16 | 2
    bounds = [form.encode(sign * 2.0**power) for sign in (1, -1) for power in (bits - 1, bits)]
    near = form.array([each - step for each in bounds for step in (0, 1)])
    check(spelled(kind, references), np.concatenate([form.edges(), form.samples(30), near]))


def test_conversions_from_integers():
    def signed(value, bits):
        return value % 2**bits - (value % 2**bits >> bits - 1 << bits)

    references = {
        "v_cvt_f32_u32 d, a": lambda a: F32.encode(a),
        "v_cvt_f32_i32 d, a": lambda a: F32.encode(signed(a, 32)),
        "v_cvt_f64_u32 D, a": lambda a: F64.encode(a),
        "v_cvt_f64_i32 D, a": lambda a: F64.encode(signed(a, 32)),
        "v_cvt_f16_u16 d, a": lambda a: in_register(F16, F16.encode(a % 2**16)),
        "v_cvt_f16_i16 d, a": lambda a: in_register(F16, F16.encode(signed(a, 16))),
        "v_cvt_f32_ubyte2 d, a": lambda a: F32.encode(a >> 16 & 255),
    }
    check(references, np.array([0, 1, 2049, 2**24 + 1, 2**24 + 3, 2**31, 2**32 - 1], np.uint32))


def test_packed_and_mixed_halves():
    def on_halves(function):
        def reference(a, b, c):
            halves = ([Fraction(F16.decode(x >> at & 0xFFFF)) for at in (0, 16)] for x in (a, b, c))
            return function(*halves)

        return reference

    def pair(low, high):
        return F16.encode(low) | F16.encode(high) << 16

    def single(number):
        return F32.decode(F32.encode(number))

    references = {
        "v_pk_fma_f16 d, a, b, c": lambda a, b, c: pair(a[0] * b[0] + c[0], a[1] * b[1] + c[1]),
        "v_pk_mul_f16 d, a, b op_sel:[1,0] op_sel_hi:[0,0] neg_hi:[0,1]": lambda a, b, c: pair(
            a[1] * b[0], -a[0] * b[0]
        ),
        "v_pk_add_f16 d, a, 2.0 op_sel_hi:[1,0]": lambda a, b, c: pair(a[0] + 2, a[1] + 2),
        "v_pk_max_f16 d, a, b": lambda a, b, c: pair(max(a[0], b[0]), max(a[1], b[1])),
        "v_pack_b32_f16 d, a, -b op_sel:[1,0,0]": lambda a, b, c: pair(a[1], -b[0]),
        "v_fma_mix_f32 d, a, -b, 1.0 op_sel:[1,0,0] op_sel_hi:[1,1,0]": lambda a, b, c: F32.encode(
            1 - a[1] * b[0]
        ),
        "v_fma_mixhi_f16 d, a, b, |c| op_sel_hi:[1,1,1]": lambda a, b, c: (
            F16.encode(single(a[0] * b[0] + abs(c[0]))) << 16 | OLD & 0xFFFF
        ),
        "v_dot2_f32_f16 d, a, b, 0": lambda a, b, c: F32.encode(a[0] * b[0] + a[1] * b[1]),
    }
    words = [F16.samples(100, seed).view(np.uint32) for seed in range(3)]
    check({text: on_halves(function) for text, function in references.items()}, *words)


def results(instruction, numbers, **options):
    """What an instruction of one operand gives, in the operand's type."""
    vectors, scalars = (each[0] for each in evaluate([instruction], [numbers], **options))
    found = [
        np.array([bits for bits, _ in each], np.uint64).astype(f"u{numbers.itemsize}")
        for each in (vectors, scalars)
    ]
    np.testing.assert_array_equal(*(each.view(numbers.dtype) for each in found))
    return found[0].view(numbers.dtype)


FUNCTIONS = {
    "rcp": np.reciprocal,
    "rsq": lambda x: 1 / np.sqrt(x),
    "sqrt": np.sqrt,
    "exp": np.exp2,
    "log": np.log2,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_approximations_of_singles_flush_denormals(name):
    def flushed(numbers):
        return np.where(abs(numbers) < 2.0**-126, np.copysign(0, numbers), numbers)

    numbers = np.concatenate([F32.edges(), F32.samples(100)]).view(np.float32)
    numbers = np.append(numbers, np.float32([-126, -130, 2e38, 1e-39]))
    with np.errstate(all="ignore"):
        expected = flushed(FUNCTIONS[name](flushed(numbers).astype(np.float64)).astype(np.float32))
    np.testing.assert_allclose(results(f"v_{name}_f32 d, a", numbers), expected, rtol=2**-23)


def test_approximations_of_halves_keep_denormals():
    numbers = np.float16([-20, -15.5, 0, 3.25])
    np.testing.assert_array_equal(results("v_exp_f16 d, a", numbers), np.exp2(numbers))


@pytest.mark.parametrize("name", ["rcp", "rsq", "sqrt"])
def test_approximations_of_doubles_have_only_the_promised_bits(name):
    numbers = abs(F64.samples(100).view(np.float64))
    exact = FUNCTIONS[name](numbers)
    errors = abs(results(f"v_{name}_f64 D, A", numbers) - exact) / np.spacing(exact)
    assert 2**28 < errors.max() <= 2**29


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_angles_are_in_turns(name):
    turns = np.append(F32.samples(50).view(np.float32), np.float32([0, 0.25, 0.5, -0.75]))
    expected = getattr(np, name)(2 * np.pi * turns.astype(np.float64))
    np.testing.assert_allclose(results(f"v_{name}_f32 d, a", turns), expected, 2e-7, 1e-13)


@pytest.mark.parametrize("mode", range(4))
def test_the_descriptor_says_where_denormals_are_flushed(mode):
    tiny, least = np.float32([2.0**-127]), np.float32([2.0**-126])
    doubled = results("v_mul_f32 d, 2.0, a", tiny, float_denorm_mode_32=mode)
    halved = results("v_mul_f32 d, 0.5, a", least, float_denorm_mode_32=mode)
    assert (doubled, halved) == (least * (mode & 1), tiny * (mode >> 1))


@pytest.mark.parametrize(
    ("options", "is_nan"),
    [({"chip": RDNA3}, True), ({"ieee_mode": 0}, False), ({"chip": RDNA4}, False)],
)
def test_a_signalling_nan_wins_a_maximum_only_in_ieee_mode(options, is_nan):
    signalling = np.uint32([0x7F800001]).view(np.float32)
    assert np.isnan(results("v_max_f32 d, 1.0, a", signalling, **options)) == is_nan


@pytest.mark.parametrize(("name", "kind"), [("fp8", "e4m3"), ("bf8", "e5m2")])
def test_8_bit_floats(name, kind):
    form = FORMATS[kind]

    def widened(*places):
        def reference(a):
            singles = [F32.encode(form.decode(a >> 8 * at & 255)) for at in places]
            return sum(single << 32 * index for index, single in enumerate(singles))

        return reference

    words = (np.arange(256)[:, None] + [0, 50, 100, 150]).astype(np.uint8).view(np.uint32).ravel()
    references = {f"v_cvt_f32_{name} d, a byte_sel:{at}": widened(at) for at in range(4)}
    references[f"v_cvt_f32_{name}_e32 d, a"] = widened(0)
    references[f"v_cvt_pk_f32_{name} D, a"] = widened(0, 1)
    references[f"v_cvt_pk_f32_{name} D, a op_sel:[1,0]"] = widened(2, 3)
    check(references, words, same=F32.same, chip=RDNA4)

    def pair(a, b):
        return form.encode(F32.decode(a)) | form.encode(F32.decode(b)) << 8

    # Each number, each tie between two, and their neighbours, up to past the largest.
    numbers = [form.decode(bits) for bits in range(form.infinity)]
    numbers.append(2 * numbers[-1] - numbers[-2])
    exact = np.interp(np.arange(0, len(numbers), 0.5), range(len(numbers)), numbers)
    near = (exact.astype(np.float32).view(np.int32)[1:, None] + [-1, 0, 1]).astype(np.uint32)
    singles = np.concatenate([near.ravel(), F32.edges()])
    references = {
        f"v_cvt_pk_{name}_f32 d, a, b": lambda a, b: OLD & 0xFFFF0000 | pair(a, b),
        f"v_cvt_pk_{name}_f32 d, a, b op_sel:[0,0,1]": lambda a, b: OLD & 0xFFFF | pair(a, b) << 16,
    }
    check(references, singles, singles[::-1] ^ np.uint32(1 << 31), same=form.same, chip=RDNA4)
