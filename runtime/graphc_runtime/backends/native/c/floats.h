/* Operations on floats that C lacks, or defines otherwise than the spec language. */

INLINE T maximum_T(T x, T y) { return ((x > y) | (x != x)) ? x : y; }

INLINE T minimum_T(T x, T y) { return ((x < y) | (x != x)) ? x : y; }

INLINE T square_T(T x) { return x * x; }

INLINE T cube_T(T x) { return x * x * x; }

INLINE T sign_T(T x) { return x != x ? x : (T)((x > 0) - (x < 0)); }

INLINE T abs_T(T x) { return fabs(x); }

INLINE T fmod_T(T x, T y) { return fmod(x, y); }

INLINE T pow_T(T x, T y) { return pow(x, y); }

INLINE T remainder_T(T x, T y) {
    T rest = fmod(x, y);
    if (rest == 0) return copysign(0, y);
    return (rest < 0) != (y < 0) ? rest + y : rest;
}

/* Rounding down `x / y` would be wrong where the quotient has been rounded up. */
INLINE T floor_divide_T(T x, T y) {
    if (y == 0) return x / y;
    T rest = fmod(x, y), ratio = (x - rest) / y - (rest != 0 && (rest < 0) != (y < 0));
    T whole = floor(ratio);
    return ratio == 0 ? copysign(0, x / y) : whole + (ratio - whole > (T)0.5);
}

INLINE U bits_of_T(T x) { return (union { T value; U bits; }){x}.bits; }

INLINE T from_bits_T(U bits) { return (union { U bits; T value; }){bits}.value; }

/* Unsigned numbers in the same order. The two zeros are equal, and every NaN is the greatest. */
INLINE U sort_key_T(T x) {
    const U bits = bits_of_T(x + 0), sign = (U)1 << (8 * sizeof x - 1);
    return (bits ^ (-(bits >> (8 * sizeof x - 1)) | sign)) | -(U)(x != x);
}

/* Signed numbers in the same order, from which the values come back. A NaN loses its sign. */
INLINE M signed_key_T(T x) {
    const U bits = bits_of_T(x != x ? fabs(x) : x);
    return bits ^ -(bits >> (8 * sizeof x - 1)) >> 1;
}

INLINE T from_signed_key_T(U key) { return from_bits_T(key ^ -(key >> (8 * sizeof key - 1)) >> 1); }

/* f16 and bf16 are stored as u16, and computed with as f32. */
INLINE f32 widen_bf16(u16 x) { return from_bits_f32((u32)x << 16); }

INLINE u16 narrow_bf16(f32 x) {
    u32 bits = bits_of_f32(x);
    return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INLINE f32 widen_f16(u16 x) {
#if VECTOR_BYTES && defined(__F16C__) && !defined(__clang__)
    typedef short Halves __attribute__((vector_size(16)));
    return __builtin_ia32_vcvtph2ps((Halves){x})[0];
#else
    u32 size = x & 0x7fff, moved = size << 13;
    u32 large = moved + (size >= 0x7c00 ? 224u << 23 : 112u << 23);
    u32 small = bits_of_f32((i32)size * 0x1p-24f);
    return from_bits_f32((u32)(x & 0x8000) << 16 | (size < 0x400 ? small : large));
#endif
}

INLINE u16 narrow_f16(f32 x) {
#if VECTOR_BYTES && defined(__F16C__)
    typedef float Floats __attribute__((vector_size(16)));
    return __builtin_ia32_vcvtps2ph((Floats){x}, 0)[0];
#else
    u32 size = bits_of_f32(x) & INT32_MAX;
    /* Beside 0.5, the last place of an f32 is that of a subnormal f16, so the sum rounds to it. */
    u32 small = bits_of_f32(from_bits_f32(size) + 0.5f) - bits_of_f32(0.5f);
    u32 normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    u32 special = x != x ? 0x7e00 : 0x7c00;
    u32 result = size >= 143u << 23 ? special : size < 113u << 23 ? small : normal;
    return (bits_of_f32(x) >> 16 & 0x8000) | result;
#endif
}

INLINE f32 round_f16(f32 x) { return widen_f16(narrow_f16(x)); }

INLINE f32 round_bf16(f32 x) { return widen_bf16(narrow_bf16(x)); }

/* Narrows so that a second rounding, to a half, gives what a single one would have. */
INLINE f32 round_to_odd(f64 x) {
    f32 near = x;
    if (near == x || near - near != 0) return near;
    return from_bits_f32((bits_of_f32(near) - (fabsf(near) > fabs(x))) | 1);
}
