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

void kernel_E_length_2(float *restrict data0, float *restrict data1, float *restrict data2, int32_t size3, int32_t size4) {
    for (int32_t i0 = 0; i0 < size4; i0++) {
        for (int32_t i1 = 0; i1 < 2; i1++) {
            const float v2 = data1[(i0 << 1) + i1];
            const float v3 = data2[i1];
            data0[(((size3 + i0) % 6) << 1) + i1] = v2 * v3;
        }
    }
}
