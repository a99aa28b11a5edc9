/* Elementary functions of vectors. None needs fma_v* to be fused, and every lane's result depends
   on that lane alone. benchmarks/fit_functions.py fits the tables, whose constant terms come first,
   and benchmarks/accuracy.py measures the errors. */

/* Instructions. AT_LEAST and AT_MOST let a NaN in x through. */
#if defined(__aarch64__) && VECTOR_BYTES == 16
#define AT_LEAST(T, x, low) vmaxq_##T(x, low)
#define AT_MOST(T, x, high) vminq_##T(x, high)
#define SQRT(T, x) vsqrtq_##T(x)
#define ROUND(T, x) vrndnq_##T(x)
#define FLOOR(T, x) vrndmq_##T(x)
#elif defined(__AVX512F__) && VECTOR_BYTES == 64
#define X86_f32(OP, ...) __builtin_ia32_##OP##ps512_mask(__VA_ARGS__, (vf32){0}, -1, 4)
#define X86_f64(OP, ...) __builtin_ia32_##OP##pd512_mask(__VA_ARGS__, (vf64){0}, -1, 4)
#define X86_ROUND_f32(x, mode) __builtin_ia32_rndscaleps_mask(x, mode, x, -1, 4)
#define X86_ROUND_f64(x, mode) __builtin_ia32_rndscalepd_mask(x, mode, x, -1, 4)
#elif defined(__AVX__) && VECTOR_BYTES == 32
#define X86_f32(OP, ...) __builtin_ia32_##OP##ps256(__VA_ARGS__)
#define X86_f64(OP, ...) __builtin_ia32_##OP##pd256(__VA_ARGS__)
#define X86_ROUND_f32 __builtin_ia32_roundps256
#define X86_ROUND_f64 __builtin_ia32_roundpd256
#elif defined(__SSE2__) && VECTOR_BYTES == 16
#define X86_f32(OP, ...) __builtin_ia32_##OP##ps(__VA_ARGS__)
#define X86_f64(OP, ...) __builtin_ia32_##OP##pd(__VA_ARGS__)
#ifdef __SSE4_1__
#define X86_ROUND_f32 __builtin_ia32_roundps
#define X86_ROUND_f64 __builtin_ia32_roundpd
#endif
#endif

/* clang finds these three in the portable code, and renames its builtins between versions. */
#if defined(X86_f32) && !defined(__clang__)
#define AT_LEAST(T, x, low) X86_##T(max, low, x)
#define AT_MOST(T, x, high) X86_##T(min, high, x)
#define SQRT(T, x) X86_##T(sqrt, x)
#endif
#ifdef X86_ROUND_f32
#define ROUND(T, x) X86_ROUND_##T(x, 8)
#define FLOOR(T, x) X86_ROUND_##T(x, 9)
#endif
#ifndef SQRT
#define AT_LEAST(T, x, low) select_v##T(x < low, low, x)
#define AT_MOST(T, x, high) select_v##T(x > high, high, x)
#define SQRT(T, x) portable_sqrt_v##T(x)
#endif
#ifndef ROUND
#define ROUND(T, x) portable_round_v##T(x)
#define FLOOR(T, x) portable_floor_v##T(x)
#endif

/* The formats. Adding ROUNDER to a small number rounds it to an integer, which is left in the low
   bits of the sum. LN2_HIGH is short enough for its product with any exponent to be exact. */
#define FRACTION_BITS_f32 23
#define BIAS_f32 127
#define LEAST_NORMAL_f32 0x1p-126f
#define ROUNDER_f32 0x1.8p23f
#define LN2_HIGH_f32 0x1.62e4p-1f
#define LN2_LOW_f32 0x1.7f7d1cp-20f
#define FRACTION_BITS_f64 52
#define BIAS_f64 1023
#define LEAST_NORMAL_f64 0x1p-1022
#define ROUNDER_f64 0x1.8p52
#define LN2_HIGH_f64 0x1.62e42fefa4p-1
#define LN2_LOW_f64 -0x1.8432a1b0e2634p-43

#define TABLE(T, NAME, ...) static const T NAME##_##T[] __attribute__((unused)) = {__VA_ARGS__}
#define TERMS(table) ((int)(sizeof(table) / sizeof *(table)))
#define POLYNOMIAL(T, NAME, x) polynomial16_v##T(x, NAME##_##T, TERMS(NAME##_##T))

/* exp(r) = 1 + r + r^2 P(r), with the least greatest relative error on |r| <= 0.3467. */
TABLE(f32, EXP, 0.4999923f, 0.16667116f, 0.041890275f, 0.00831252f);
/* expm1(r) = r + r^2 P(r), likewise. */
TABLE(f32, EXPM1, 0.5f, 0.16666666f, 0.041666362f, 0.00833339f, 0.0013940656f, 0.00019845902f);
TABLE(f64, EXPM1, 0.5, 0.16666666666666677, 0.04166666666666649, 0.008333333333321678,
      0.0013888888888971193, 0.00019841269885998304, 2.4801587153605492e-05, 2.7557244345400255e-06,
      2.755742007437691e-07, 2.5108985996417887e-08, 2.0869554441640317e-09);
/* log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2), likewise on |s| <= 0.1716. */
TABLE(f32, LOG, 0.66666776f, 0.3997756f, 0.29871374f);
TABLE(f64, LOG, 0.6666666666666734, 0.3999999999941524, 0.2857142874229153, 0.22222198580050997,
      0.18183564120610268, 0.15314052075919626, 0.14795970351825885);
/* sin(r) = r + r^3 P(r^2) and cos(r) = 1 + r^2 P(r^2), likewise on |r| <= 0.786. */
TABLE(f32, SIN, -0.16666655f, 0.0083321575f, -0.00019514782f);
TABLE(f64, SIN, -0.1666666666666663, 0.008333333333322028, -0.00019841269829514414,
      2.7557313594414817e-06, -2.505074341061322e-08, 1.5895970968534563e-10);
TABLE(f32, COS, -0.5f, 0.04166662f, -0.0013886675f, 2.4382916e-05f);
TABLE(f64, COS, -0.5, 0.041666666666666484, -0.0013888888888863365, 2.4801587284852407e-05,
      -2.7557313323010143e-07, 2.0875608794438658e-09, -1.1354604140013798e-11);
/* The ratio of `saturating_vf32`, with the least greatest error in ulp on [0, 9.25] and [0, 4].
   That it stays within 1 and ends at 1 is not built in: the tests check it for these tables. */
TABLE(f32, TANH_P, 0.44581312f, 0.23882744f, 0.075493656f, 0.018856809f, 0.0038011577f,
      0.0004762926f, 9.271533e-05f);
TABLE(f32, TANH_Q, -0.5541873f, 0.1263551f, -0.014774489f, 0.0008831946f, -2.1521e-05f);
TABLE(f32, ERF_P, -0.19891055f, 0.15217268f, 0.046570264f, 0.01805801f, 0.0016744916f, 0.006538329f,
      -0.0016154178f, 0.0008751551f);
TABLE(f32, ERF_Q, -1.1762799f, 0.6291593f, -0.16941011f, 0.022949262f, -0.001250412f);

/* Estrin's scheme, whose depth is the logarithm of the number of terms. */
#define DEFINE_POLYNOMIAL(T, MOST, HALF, X_TO_THE_HALF)                                            \
    INLINE v##T polynomial##MOST##_v##T(v##T x, const T *c, int terms) {                           \
        v##T low = polynomial##HALF##_v##T(x, c, terms);                                           \
        if (terms <= HALF) return low;                                                             \
        return fma_v##T(polynomial##HALF##_v##T(x, c + HALF, terms - HALF), X_TO_THE_HALF, low);   \
    }

#define DEFINE_BASICS(T, U, SCALAR_SQRT)                                                           \
    INLINE v##T squared_v##T(v##T x) { return x * x; }                                             \
    INLINE v##T polynomial2_v##T(v##T x, const T *c, int terms) {                                  \
        return terms == 1 ? splat_v##T(c[0]) : fma_v##T(splat_v##T(c[1]), x, splat_v##T(c[0]));    \
    }                                                                                              \
    DEFINE_POLYNOMIAL(T, 4, 2, x * x)                                                              \
    DEFINE_POLYNOMIAL(T, 8, 4, squared_v##T(x * x))                                                \
    DEFINE_POLYNOMIAL(T, 16, 8, squared_v##T(squared_v##T(x * x)))                                 \
    INLINE v##T at_least_v##T(v##T x, T low) { return AT_LEAST(T, x, splat_v##T(low)); }           \
    INLINE v##T at_most_v##T(v##T x, T high) { return AT_MOST(T, x, splat_v##T(high)); }           \
    /* y times the sign of x, which makes an odd function of one computed on |x|. */               \
    INLINE v##T times_sign_v##T(v##T y, v##T x) {                                                  \
        return (v##T)((v##U)y ^ ((v##U)x ^ (v##U)abs_v##T(x)));                                    \
    }                                                                                              \
    INLINE v##T portable_sqrt_v##T(v##T x) {                                                       \
        UNROLLED for (int lane = 0; lane < LANES(T); lane++) x[lane] = SCALAR_SQRT(x[lane]);       \
        return x;                                                                                  \
    }                                                                                              \
    INLINE v##T portable_round_v##T(v##T x) {                                                      \
        v##T a = abs_v##T(x), whole = splat_v##T((U)1 << FRACTION_BITS_##T);                       \
        return times_sign_v##T(select_v##T(a < whole, a + whole - whole, a), x);                   \
    }                                                                                              \
    INLINE v##T portable_floor_v##T(v##T x) {                                                      \
        v##T nearest = portable_round_v##T(x);                                                     \
        return select_v##T(nearest > x, nearest - 1, nearest);                                     \
    }                                                                                              \
    INLINE v##T sqrt_v##T(v##T x) { return SQRT(T, x); }                                           \
    INLINE v##T round_v##T(v##T x) { return ROUND(T, x); }                                         \
    INLINE v##T floor_v##T(v##T x) { return FLOOR(T, x); }                                         \
    INLINE v##T ceil_v##T(v##T x) { return -floor_v##T(-x); }

DEFINE_BASICS(f32, u32, sqrtf)
DEFINE_BASICS(f64, u64, sqrt)

/* exp overflows at TOO_LARGE, where n below is still BIAS + 1. */
#define DEFINE_EXPONENTIALS(T, U, EXP_TABLE, TOO_LARGE)                                            \
    /* With x = n log(2) + r, returns r and leaves n + offset in the low bits of `exponent`. */    \
    INLINE v##T reduce_by_ln2_v##T(v##T x, int offset, v##U *exponent) {                           \
        v##T rounder = splat_v##T(ROUNDER_##T + offset);                                           \
        v##T sum = fma_v##T(x, splat_v##T((T)1.4426950408889634), rounder), n = sum - rounder;     \
        *exponent = (v##U)sum;                                                                     \
        return fma_v##T(n, splat_v##T(-LN2_LOW_##T), fma_v##T(n, splat_v##T(-LN2_HIGH_##T), x));   \
    }                                                                                              \
    /* 2^n is applied as two factors, so that results overflow and underflow as they should.       \
       At the lower clamp both are zero, so a masked score meets no subnormal arithmetic. */       \
    INLINE v##T exp_v##T(v##T x) {                                                                 \
        v##U exponent;                                                                             \
        x = at_most_v##T(at_least_v##T(x, (T)(-2 * BIAS_##T * 0.6931471805599453)), TOO_LARGE);    \
        v##T r = reduce_by_ln2_v##T(x, 2 * BIAS_##T, &exponent);                                   \
        v##U first = exponent >> 1 << FRACTION_BITS_##T;                                           \
        v##U second = (exponent << FRACTION_BITS_##T) - first;                                     \
        v##T p = fma_v##T(POLYNOMIAL(T, EXP_TABLE, r), r * r, r);                                  \
        return fma_v##T(p, (v##T)first, (v##T)first) * (v##T)second;                               \
    }                                                                                              \
    /* Computes half of the result, since 2^n itself may overflow. */                              \
    INLINE v##T expm1_v##T(v##T x) {                                                               \
        v##U exponent;                                                                             \
        v##T clamped = at_most_v##T(at_least_v##T(x, -40), TOO_LARGE);                             \
        v##T r = reduce_by_ln2_v##T(clamped, BIAS_##T - 1, &exponent);                             \
        v##T scale = (v##T)(exponent << FRACTION_BITS_##T);                                        \
        v##T p = fma_v##T(POLYNOMIAL(T, EXPM1, r), r * r, r);                                      \
        v##T half = fma_v##T(p, scale, scale - (T)0.5);                                            \
        return select_v##T(abs_v##T(x) < (T)0x1p-60, x, half + half);                              \
    }

DEFINE_EXPONENTIALS(f32, u32, EXP, 89)
DEFINE_EXPONENTIALS(f64, u64, EXPM1, 710)

#define DEFINE_LOGARITHMS(T, U)                                                                    \
    /* log(x) + shift log(2) + tail, for an x that is not subnormal. x is split into 2^n (1 + f),  \
       with 1 + f between sqrt(1/2) and sqrt(2). */                                                \
    INLINE v##T adjusted_log_v##T(v##T x, v##T shift, v##T tail) {                                 \
        v##U one = (v##U)splat_v##T(1), least = (v##U)splat_v##T((T)0.7071067811865476);           \
        v##U exponent = ((v##U)x + (one - least)) >> FRACTION_BITS_##T;                            \
        v##T f = (v##T)((v##U)x + one - (exponent << FRACTION_BITS_##T)) - 1;                      \
        v##T n = (v##T)(exponent | (v##U)splat_v##T(ROUNDER_##T)) - (ROUNDER_##T + BIAS_##T);      \
        v##T s = f / (f + 2), z = s * s;                                                           \
        n += shift;                                                                                \
        tail = fma_v##T(n, splat_v##T(LN2_LOW_##T), tail);                                         \
        /* 2 s = f - s f, and f is exact. */                                                       \
        tail = fma_v##T(s, fma_v##T(z, POLYNOMIAL(T, LOG, z), -f), tail);                          \
        v##T y = fma_v##T(n, splat_v##T(LN2_HIGH_##T), f + tail);                                  \
        v##T edge = select_v##T(x < 0, splat_v##T(NAN), x);                                        \
        edge = select_v##T(x == 0, splat_v##T(-INFINITY), edge);                                   \
        return select_v##T((x > 0) & (x < (T)INFINITY), y, edge);                                  \
    }                                                                                              \
    INLINE v##T log_v##T(v##T x) {                                                                 \
        v##T zero = {0}, shift = select_v##T(x < LEAST_NORMAL_##T, splat_v##T(-64), zero);         \
        x = select_v##T(x < LEAST_NORMAL_##T, x * (T)0x1p64, x);                                   \
        return adjusted_log_v##T(x, shift, zero);                                                  \
    }                                                                                              \
    /* The tail restores what the rounding of 1 + x loses. */                                      \
    INLINE v##T log1p_v##T(v##T x) {                                                               \
        v##T zero = {0}, sum = x + 1;                                                              \
        return select_v##T(x == 0, x, adjusted_log_v##T(sum, zero, (x - (sum - 1)) / sum));        \
    }

DEFINE_LOGARITHMS(f32, u32)
DEFINE_LOGARITHMS(f64, u64)

/* An odd function that rises to 1 at `top`, as N / (N + D) with N = a + a^2 P(a), D = d0 + a Q(a)
   and a = |x|. Unlike in a plain ratio of polynomials, the rounding errors of N cancel as D
   vanishes, so one formula serves the whole range. */
INLINE vf32 saturating_vf32(vf32 x, f32 top, const f32 *p, int p_terms, f32 d0, const f32 *q,
                            int q_terms) {
    vf32 a = at_most_vf32(abs_vf32(x), top);
    vf32 n = fma_vf32(polynomial8_vf32(a, p, p_terms), a * a, a);
    vf32 d = fma_vf32(polynomial8_vf32(a, q, q_terms), a, splat_vf32(d0));
    return times_sign_vf32(n / (n + d), x);
}

INLINE vf32 tanh_vf32(vf32 x) {
    return saturating_vf32(x, 9.25f, TANH_P_f32, TERMS(TANH_P_f32), 1, TANH_Q_f32,
                           TERMS(TANH_Q_f32));
}

INLINE vf32 erf_vf32(vf32 x) {
    f32 half_sqrt_pi = 0.88622693f;
    return saturating_vf32(x, 4, ERF_P_f32, TERMS(ERF_P_f32), half_sqrt_pi, ERF_Q_f32,
                           TERMS(ERF_Q_f32));
}

INLINE vf64 tanh_vf64(vf64 x) {
    vf64 n = expm1_vf64(2 * at_most_vf64(abs_vf64(x), 20));
    return times_sign_vf64(n / (n + 2), x);
}

/* pi / 2 in parts of 33 bits, whose products with a count of up to 2^20 quarter turns are exact. */
#define QUARTER_TURN_1 0x1.921fb544p+0
#define QUARTER_TURN_2 0x1.0b4611a6p-34
#define QUARTER_TURN_3 0x1.3198a2ep-69
#define QUARTER_TURN_4 0x1.b839a252049c1p-104
#define TWO_OVER_PI 0.6366197723675814
#define LARGEST_REDUCED_ANGLE 0x1p20f

/* With a = n pi / 2 + r, these return r and leave n in the low bits of `quadrant`. */
INLINE vf32 reduce_angle_vf32(vf32 a, vu32 *quadrant) {
    typedef f64 wide __attribute__((vector_size(2 * VECTOR_BYTES)));
    wide angle = __builtin_convertvector(a, wide);
    wide n = angle * TWO_OVER_PI + ROUNDER_f64 - ROUNDER_f64;
    wide r = angle - n * QUARTER_TURN_1 - n * (QUARTER_TURN_2 + QUARTER_TURN_3);
    *quadrant = (vu32)(__builtin_convertvector(n, vf32) + ROUNDER_f32);
    return __builtin_convertvector(r, vf32);
}

INLINE vf64 reduce_angle_vf64(vf64 a, vu64 *quadrant) {
    vf64 sum = a * TWO_OVER_PI + ROUNDER_f64, n = sum - ROUNDER_f64;
    vf64 r1 = a - n * QUARTER_TURN_1, r2 = r1 - n * QUARTER_TURN_2, r3 = r2 - n * QUARTER_TURN_3;
    vf64 lost = (r1 - r2 - n * QUARTER_TURN_2) + (r2 - r3 - n * QUARTER_TURN_3);
    *quadrant = (vu64)sum;
    return r3 + (lost - n * QUARTER_TURN_4);
}

INLINE int any_lane(vi64 mask) {
    i64 any = 0;
    UNROLLED for (int lane = 0; lane < LANES(i64); lane++) any |= mask[lane];
    return any != 0;
}

#define DEFINE_TRIGONOMETRY(T, U, SCALAR_SIN, SCALAR_COS)                                          \
    static __attribute__((noinline, cold, unused)) v##T                                            \
    mend_huge_angles_v##T(v##T y, v##T a, T (*scalar)(T)) {                                        \
        for (int lane = 0; lane < LANES(T); lane++)                                                \
            if (a[lane] > LARGEST_REDUCED_ANGLE) y[lane] = scalar(a[lane]);                        \
        return y;                                                                                  \
    }                                                                                              \
    /* sin(a + quarter_turns pi / 2) for a >= 0. `scalar` is the same function from libm. */       \
    INLINE v##T turned_sin_v##T(v##T a, U quarter_turns, T (*scalar)(T)) {                         \
        v##U quadrant;                                                                             \
        v##T r = reduce_angle_v##T(at_most_v##T(a, LARGEST_REDUCED_ANGLE), &quadrant), z = r * r;  \
        v##T sine = fma_v##T(POLYNOMIAL(T, SIN, z), r * z, r);                                     \
        v##T cosine = fma_v##T(POLYNOMIAL(T, COS, z), z, splat_v##T(1));                           \
        quadrant += quarter_turns;                                                                 \
        v##T y = select_v##T((quadrant & 1) == 0, sine, cosine);                                   \
        y = (v##T)((v##U)y ^ (quadrant >> 1 << (8 * sizeof(T) - 1)));                              \
        if (any_lane((vi64)(a > LARGEST_REDUCED_ANGLE))) y = mend_huge_angles_v##T(y, a, scalar);  \
        return y;                                                                                  \
    }                                                                                              \
    INLINE v##T sin_v##T(v##T x) {                                                                 \
        return times_sign_v##T(turned_sin_v##T(abs_v##T(x), 0, SCALAR_SIN), x);                    \
    }                                                                                              \
    INLINE v##T cos_v##T(v##T x) { return turned_sin_v##T(abs_v##T(x), 1, SCALAR_COS); }

DEFINE_TRIGONOMETRY(f32, u32, sinf, cosf)
DEFINE_TRIGONOMETRY(f64, u64, sin, cos)
