/* Operations on integers that C lacks, or defines otherwise than the spec language.
   A divisor is never 0 here, nor an exponent negative: the program has checked. */

#define add_T(x, y) ((T)((U)(x) + (U)(y)))

#define subtract_T(x, y) ((T)((U)(x) - (U)(y)))

#define multiply_T(x, y) ((T)(1u * (U)(x) * (U)(y)))

#define negative_T(x) ((T)-(U)(x))

INLINE T maximum_T(T x, T y) { return x > y ? x : y; }

INLINE T minimum_T(T x, T y) { return x < y ? x : y; }

INLINE T square_T(T x) { return multiply_T(x, x); }

INLINE T cube_T(T x) { return multiply_T(square_T(x), x); }

INLINE T sign_T(T x) { return (T)((x > 0) - (x < 0)); }

INLINE T abs_T(T x) { return x < 0 ? negative_T(x) : x; }

INLINE T fmod_T(T x, T y) { return LEAST < 0 && y == (T)-1 ? 0 : x % y; }

INLINE T remainder_T(T x, T y) {
    T rest = fmod_T(x, y);
    return ((rest != 0) & ((rest < 0) != (y < 0))) ? rest + y : rest;
}

INLINE T floor_divide_T(T x, T y) {
    if (LEAST < 0 && y == (T)-1) return negative_T(x);
    return x / y - ((x % y != 0) & ((x < 0) != (y < 0)));
}

INLINE T pow_T(T x, T y) {
    u64 result = 1, base = x;
    for (u64 bits = y; bits; bits >>= 1, base *= base) result *= bits & 1 ? base : 1;
    return result;
}

INLINE T left_shift_T(T x, T y) { return (U)y < 8 * sizeof x ? (u64)x << y : 0; }

INLINE T right_shift_T(T x, T y) { return (U)y < 8 * sizeof x ? (T)(x >> y) : (T)-(x < 0); }

INLINE T saturate_T(f64 x) {
    return x != x ? 0 : x <= (f64)LEAST ? LEAST : x >= (f64)GREATEST ? GREATEST : (T)x;
}

/* On an integer's way to f64 and then to a half, its low bits only say whether any is set. */
INLINE f64 sticky_T(T x) {
    const T low = 0xfff, exact = (T)1 << 53;
    return x < exact && (x >= 0 || x > -exact) ? x : (x & ~low) | (x & low ? 0x800 : 0);
}

/* Unsigned numbers in the same order. */
INLINE U sort_key_T(T x) { return (U)x ^ (U)LEAST; }

/* Signed numbers in the same order, from which the values come back. */
INLINE M signed_key_T(T x) { return sort_key_T(x) ^ ~((U)-1 >> 1); }

INLINE T from_signed_key_T(U key) { return signed_key_T(key); }
