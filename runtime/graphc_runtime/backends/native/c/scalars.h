/* Scalar operations that C lacks, or defines otherwise than the spec language. */

#define DEFINE_ORDERED(T)                                                                          \
    INLINE T maximum_##T(T x, T y) { return ((x > y) | (x != x)) ? x : y; }                        \
    INLINE T minimum_##T(T x, T y) { return ((x < y) | (x != x)) ? x : y; }                        \
    INLINE T square_##T(T x) { return x * x; }                                                     \
    INLINE T cube_##T(T x) { return x * x * x; }                                                   \
    INLINE T sign_##T(T x) { return x != x ? x : (T)((x > 0) - (x < 0)); }

/* A divisor is never 0 here, nor an exponent negative: the program has checked. */
#define DEFINE_INTEGER(T, UNSIGNED, LEAST, GREATEST)                                               \
    DEFINE_ORDERED(T)                                                                              \
    INLINE T abs_##T(T x) { return x < 0 ? -x : x; }                                               \
    INLINE T fmod_##T(T x, T y) { return LEAST < 0 && y == (T)-1 ? 0 : x % y; }                    \
    INLINE T remainder_##T(T x, T y) {                                                             \
        T rest = fmod_##T(x, y);                                                                   \
        return ((rest != 0) & ((rest < 0) != (y < 0))) ? rest + y : rest;                          \
    }                                                                                              \
    INLINE T floor_divide_##T(T x, T y) {                                                          \
        if (LEAST < 0 && y == (T)-1) return -x;                                                    \
        return x / y - ((x % y != 0) & ((x < 0) != (y < 0)));                                      \
    }                                                                                              \
    INLINE T pow_##T(T x, T y) {                                                                   \
        u64 result = 1, base = x;                                                                  \
        for (u64 bits = y; bits; bits >>= 1, base *= base) result *= bits & 1 ? base : 1;          \
        return result;                                                                             \
    }                                                                                              \
    INLINE T left_shift_##T(T x, T y) { return (UNSIGNED)y < 8 * sizeof x ? (u64)x << y : 0; }     \
    INLINE T right_shift_##T(T x, T y) { return (UNSIGNED)y < 8 * sizeof x ? x >> y : -(x < 0); }  \
    INLINE T saturate_##T(f64 x) {                                                                 \
        return x != x ? 0 : x <= (f64)LEAST ? LEAST : x >= (f64)GREATEST ? GREATEST : (T)x;        \
    }

DEFINE_INTEGER(i8, u8, INT8_MIN, INT8_MAX)
DEFINE_INTEGER(i16, u16, INT16_MIN, INT16_MAX)
DEFINE_INTEGER(i32, u32, INT32_MIN, INT32_MAX)
DEFINE_INTEGER(i64, u64, INT64_MIN, INT64_MAX)
DEFINE_INTEGER(u8, u8, 0, UINT8_MAX)
DEFINE_INTEGER(u16, u16, 0, UINT16_MAX)
DEFINE_INTEGER(u32, u32, 0, UINT32_MAX)
DEFINE_INTEGER(u64, u64, 0, UINT64_MAX)

/* `F` is the suffix of the C library's functions for the type. */
#define DEFINE_FLOAT(T, F)                                                                         \
    DEFINE_ORDERED(T)                                                                              \
    INLINE T abs_##T(T x) { return fabs##F(x); }                                                   \
    INLINE T fmod_##T(T x, T y) { return fmod##F(x, y); }                                          \
    INLINE T pow_##T(T x, T y) { return pow##F(x, y); }                                            \
    INLINE T remainder_##T(T x, T y) {                                                             \
        T rest = fmod##F(x, y);                                                                    \
        if (rest == 0) return copysign##F(0, y);                                                   \
        return (rest < 0) != (y < 0) ? rest + y : rest;                                            \
    }                                                                                              \
    /* Rounding down `x / y` would be wrong where the quotient has been rounded up. */             \
    INLINE T floor_divide_##T(T x, T y) {                                                          \
        if (y == 0) return x / y;                                                                  \
        T rest = fmod##F(x, y), quotient = (x - rest) / y - (rest != 0 && (rest < 0) != (y < 0));  \
        T whole = floor##F(quotient);                                                              \
        return quotient == 0 ? copysign##F(0, x / y) : whole + (quotient - whole > (T)0.5);        \
    }

DEFINE_FLOAT(f32, f)
DEFINE_FLOAT(f64, )

INLINE u32 bits_of(f32 x) { return (union { f32 value; u32 bits; }){x}.bits; }
INLINE f32 from_bits(u32 bits) { return (union { u32 bits; f32 value; }){bits}.value; }

/* f16 and bf16 are stored as u16, and computed with as f32. */
INLINE f32 widen_bf16(u16 x) { return from_bits((u32)x << 16); }

INLINE u16 narrow_bf16(f32 x) {
    u32 bits = bits_of(x);
    return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INLINE f32 widen_f16(u16 x) {
    u32 size = x & 0x7fff, moved = size << 13;
    u32 large = moved + (size >= 0x7c00 ? 224u << 23 : 112u << 23);
    u32 small = bits_of((i32)size * 0x1p-24f);
    return from_bits((u32)(x & 0x8000) << 16 | (size < 0x400 ? small : large));
}

INLINE u16 narrow_f16(f32 x) {
    u32 size = bits_of(x) & INT32_MAX;
    /* Beside 0.5, the last place of an f32 is that of a subnormal f16, so the sum rounds to it. */
    u32 small = bits_of(from_bits(size) + 0.5f) - bits_of(0.5f);
    u32 normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    u32 special = x != x ? 0x7e00 : 0x7c00;
    u32 result = size >= 143u << 23 ? special : size < 113u << 23 ? small : normal;
    return (bits_of(x) >> 16 & 0x8000) | result;
}

INLINE f32 round_f16(f32 x) { return widen_f16(narrow_f16(x)); }
INLINE f32 round_bf16(f32 x) { return widen_bf16(narrow_bf16(x)); }

/* Narrows so that a second rounding, to a half, gives what a single one would have. */
INLINE f32 round_to_odd(f64 x) {
    f32 near = x;
    if (near == x || near - near != 0) return near;
    return from_bits((bits_of(near) - (fabsf(near) > fabs(x))) | 1);
}

/* The same for an integer on its way to f64: its low bits only say whether any of them is set. */
INLINE f64 sticky_i64(i64 x) {
    return x < 1ll << 53 && x > -(1ll << 53) ? x : (x & ~0xfffll) | (x & 0xfff ? 0x800 : 0);
}
INLINE f64 sticky_u64(u64 x) {
    return x < 1ull << 53 ? x : (x & ~0xfffull) | (x & 0xfff ? 0x800 : 0);
}
