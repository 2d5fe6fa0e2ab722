#include <stdint.h>

#define HELPER static inline __attribute__((unused))
#define BITCAST(From, To, x) (((union { From from; To to; }){.from = (x)}).to)

/* A CPU traps on x / 0 and on INT64_MIN / -1. A GPU does not, and nor do these. */
HELPER int64_t signed_quotient(int64_t x, int64_t y) {
    return y == 0 ? 0 : y == -1 ? (int64_t)-(uint64_t)x : x / y;
}
HELPER int64_t signed_remainder(int64_t x, int64_t y) { return y == 0 ? x : y == -1 ? 0 : x % y; }
HELPER uint64_t unsigned_quotient(uint64_t x, uint64_t y) { return y == 0 ? 0 : x / y; }
HELPER uint64_t unsigned_remainder(uint64_t x, uint64_t y) { return y == 0 ? x : x % y; }

/* The built-in trunc is a call into libm on older CPUs. Past these limits, all numbers are whole. */
HELPER float whole_partf(float x) {
    return __builtin_fabsf(x) < 0x1p23f ? __builtin_copysignf((float)(int32_t)x, x) : x;
}
HELPER double whole_part(double x) {
    return __builtin_fabs(x) < 0x1p52 ? __builtin_copysign((double)(int64_t)x, x) : x;
}

/* A float of 8 or 16 bits. The last three are bit patterns; `infinity` is 0 if there is none. */
typedef struct {
    int bits, fraction_bits, bias;
    uint32_t largest, infinity, nan;
} SmallFloat;

#define FLOAT16 ((SmallFloat){16, 10, 15, 0x7bff, 0x7c00, 0x7e00})
#define BFLOAT16 ((SmallFloat){16, 7, 127, 0x7f7f, 0x7f80, 0x7fc0})
#define E4M3 ((SmallFloat){8, 3, 7, 0x7e, 0, 0x7f})
#define E5M2 ((SmallFloat){8, 2, 15, 0x7b, 0x7c, 0x7f})
#define E4M3_FNUZ ((SmallFloat){8, 3, 8, 0x7f, 0, 0x80})
#define E5M2_FNUZ ((SmallFloat){8, 2, 16, 0x7f, 0, 0x80})

HELPER __attribute__((always_inline)) float widen(SmallFloat format, uint32_t bits) {
    const uint32_t sign_bit = 1u << (format.bits - 1), size = bits & (sign_bit - 1);
    /* Put the fields where a float has them, and let a multiplication correct the bias. */
    float value = BITCAST(uint32_t, float, size << (23 - format.fraction_bits));
    value *= BITCAST(uint32_t, float, (uint32_t)(254 - format.bias) << 23);
    if (size > format.largest || bits == format.nan) {
        value = size && size == format.infinity ? __builtin_inff() : __builtin_nanf("");
    }
    return bits & sign_bit ? -value : value;
}

/* Rounds once, to nearest even. In a format of 8 bits, finite numbers saturate. */
HELPER __attribute__((always_inline)) uint32_t narrow(SmallFloat format, double value) {
    const uint32_t sign_bit = 1u << (format.bits - 1);
    const uint32_t sign = BITCAST(double, uint64_t, value) >> 63 ? sign_bit : 0;
    const double size = __builtin_fabs(value);
    if (size != size) return format.nan;
    if (size == __builtin_inf()) return format.infinity ? sign | format.infinity : format.nan;

    const int least_exponent = 1 - format.bias;
    int exponent = (int)(BITCAST(double, uint64_t, size) >> 52) - 1023;
    exponent = exponent < least_exponent ? least_exponent : exponent > 128 ? 128 : exponent;
    /* Beside a number whose ulp is the result's, the CPU's own addition does the rounding. */
    const uint64_t anchor = (uint64_t)(1023 + 52 + exponent - format.fraction_bits) << 52;
    const double sum = size + BITCAST(uint64_t, double, anchor);
    uint64_t bits = BITCAST(double, uint64_t, sum) - anchor;
    bits += (uint64_t)(exponent - least_exponent) << format.fraction_bits;
    if (bits > format.largest) bits = format.bits == 8 ? format.largest : format.infinity;
    /* In some formats, what would be -0 is the NaN. */
    return bits == 0 && format.nan == sign_bit ? 0 : sign | (uint32_t)bits;
}

/* A double that `narrow` rounds as it would round x: the bits that do not fit leave a trace. */
HELPER double unsigned_to_odd(uint64_t x) {
    return (double)(x >> 53 && x & 0x7ff ? (x & ~0x7ffull) | 0x800 : x);
}
HELPER double signed_to_odd(int64_t x) {
    return x < 0 ? -unsigned_to_odd(-(uint64_t)x) : unsigned_to_odd((uint64_t)x);
}

void kernel_E_3(uint16_t *restrict data0) {
    for (int32_t i0 = 0; i0 < 3; i0++) {
        const uint16_t v1 = data0[i0];
        data0[i0] = narrow(BFLOAT16, -widen(BFLOAT16, v1));
    }
}
