/* Casts of vectors, and the divisions of integers that go through floats. */

/* The lower or the upper half of a vector, converted to one whose lanes have twice the width. */
#define HALF_OF(TO, x, half)                                                                       \
    __extension__({                                                                                \
        typedef __typeof__((TO){0}[0]) Both __attribute__((vector_size(2 * VECTOR_BYTES)));        \
        (union { Both both; TO halves[2]; }){__builtin_convertvector(x, Both)}.halves[half];       \
    })

/* Two vectors, converted to one whose lanes have half the width. */
#define JOINED(FROM, TO, low, high)                                                                \
    __extension__({                                                                                \
        typedef __typeof__((FROM){0}[0]) Both __attribute__((vector_size(2 * VECTOR_BYTES)));      \
        __builtin_convertvector(((union { FROM halves[2]; Both both; }){{low, high}}.both), TO);   \
    })

/* An integer below 2^51 is the difference of two f64 with the same exponent, as bits and as numbers. */
INLINE vf64 float_of_short(vi64 x) {
    const vf64 rounder = splat_vf64(ROUNDER_f64);
    return (vf64)((vu64)x + (vu64)rounder) - rounder;
}

/* gcc 12 can crash on the direct conversion. */
#define HALF_AS_FLOATS(x, half) float_of_short(HALF_OF(vi64, x, half))

/* A NaN becomes 0. */
INLINE vT clamped_vT(vT x, T low, T high) {
    return at_most_vT(at_least_vT(select_vT(x == x, x, (vT){0}), low), high);
}

INLINE vT saturate_vT(vF x) {
    const vM is_above = x >= (F)GREATEST;
    const vF safe = at_least_vF(select_vF(x < (F)GREATEST, x, (vF){0}), (F)LEAST);
    return select_vT(is_above, splat_vT(GREATEST), __builtin_convertvector(safe, vT));
}

/* As `sticky_T`, on the way to an f32. */
INLINE vT sticky_vT(vT x) {
    const vT odd = (x & ~(T)0xff) | (((x & 0xff) + 0xff) & 0x100);
    return select_vT((vU)x + (LEAST < 0 ? 1 << 24 : 0) < (LEAST < 0 ? 2 : 1) << 24, x, odd);
}

/* A quotient of numbers below 2^51 never rounds up to an integer in f64. Lanes that are not in use
   may divide by 0. */
INLINE vf64 floored_quotient(vf64 x, vf64 y) {
    return floor_vf64(x / select_vf64(y == 0, splat_vf64(1), y));
}

INLINE vu32 floor_divide_vu32(vu32 x, vu32 y) {
    const vf64 low = floored_quotient(HALF_AS_FLOATS(x, 0), HALF_AS_FLOATS(y, 0));
    return JOINED(vf64, vu32, low, floored_quotient(HALF_AS_FLOATS(x, 1), HALF_AS_FLOATS(y, 1)));
}

INLINE vi32 floor_divide_vi32(vi32 x, vi32 y) {
    const vi32 by = select_vi32(y == -1, splat_vi32(1), y);
    const vf64 low = floored_quotient(HALF_AS_FLOATS(x, 0), HALF_AS_FLOATS(by, 0));
    const vf64 high = floored_quotient(HALF_AS_FLOATS(x, 1), HALF_AS_FLOATS(by, 1));
    return select_vi32(y == -1, negative_vi32(x), JOINED(vf64, vi32, low, high));
}

KERNEL vT floor_divide_each_vT(vT x, vT y) {
    for (int lane = 0; lane < LANES(T); lane++) x[lane] = floor_divide_T(x[lane], y[lane] + !y[lane]);
    return x;
}

INLINE int are_short_vT(vT x, vT y) {
    const u64 bias = LEAST < 0 ? 1ull << 50 : 0;
    return sizeof(T) == 8 && !any_lane((vi64)((((vu64)x + bias) | ((vu64)y + bias)) >> 51));
}

INLINE vu64 short_quotient(vi64 x, vi64 y) {
    const vf64 rounder = splat_vf64(ROUNDER_f64);
    return (vu64)(floored_quotient(float_of_short(x), float_of_short(y)) + rounder) - (vu64)rounder;
}

INLINE vT floor_divide_vT(vT x, vT y) {
    return are_short_vT(x, y) ? (vT)short_quotient((vi64)x, (vi64)y) : floor_divide_each_vT(x, y);
}

INLINE vT remainder_vT(vT x, vT y) { return subtract_vT(x, multiply_vT(floor_divide_vT(x, y), y)); }

/* For a positive constant, which the C compiler turns into a product. */
INLINE vT floor_divide_by_vT(vT x, T y) {
    if (are_short_vT(x, splat_vT(y))) return (vT)short_quotient((vi64)x, (vi64)splat_vT(y));
    const vT flip = (vT)(x < 0);
    return (vT)((vU)(x ^ flip) / (U)y) ^ flip;
}

INLINE vT remainder_by_vT(vT x, T y) {
    return subtract_vT(x, multiply_vT(floor_divide_by_vT(x, y), splat_vT(y)));
}
