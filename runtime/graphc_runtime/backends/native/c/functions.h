/* Functions of vectors of floats. None needs `fma_vT` to be fused, and every lane's result depends
   on that lane alone. benchmarks/fit_functions.py fits the tables, whose constant terms come first,
   and benchmarks/accuracy.py measures the errors. */

/* clang finds these instructions in portable code, and renames its builtins between versions. */
#if defined(__clang__)
#elif defined(__AVX512F__) && VECTOR_BYTES == 64
#define X86_T(OP, ...) OP##PACKED512_mask(__VA_ARGS__, (vT){0}, -1, 4)
#elif defined(__AVX__) && VECTOR_BYTES == 32
#define X86_T(OP, ...) OP##PACKED256(__VA_ARGS__)
#elif defined(__SSE2__) && VECTOR_BYTES == 16
#define X86_T(OP, ...) OP##PACKED(__VA_ARGS__)
#endif

#if defined(__AVX512F__) && VECTOR_BYTES == 64
#define X86_ROUND_T(x, mode) __builtin_ia32_rndscalePACKED_mask(x, mode, x, -1, 4)
#elif defined(__AVX__) && VECTOR_BYTES == 32
#define X86_ROUND_T __builtin_ia32_roundPACKED256
#elif defined(__SSE4_1__) && VECTOR_BYTES == 16
#define X86_ROUND_T __builtin_ia32_roundPACKED
#endif

/* Products and these functions ask for a fused multiply-add, where the CPU has one. */
INLINE vT fma_vT(vT x, vT y, vT z) {
#if defined(HAS_NEON)
    return vfmaq_T(z, x, y);
#elif defined(__FMA__) && __has_builtin(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(x, y, z);
#elif defined(__AVX512F__) && VECTOR_BYTES == 64
    return __builtin_ia32_vfmaddPACKED512_mask(x, y, z, -1, 4);
#elif defined(__FMA__) && VECTOR_BYTES == 32
    return __builtin_ia32_vfmaddPACKED256(x, y, z);
#else
    return x * y + z;
#endif
}

INLINE T fma_T(T x, T y, T z) {
#if defined(__FMA__) || defined(__AVX512F__) || defined(__aarch64__)
    return fma(x, y, z);
#else
    return x * y + z;
#endif
}

INLINE vT square_vT(vT x) { return x * x; }

INLINE vT cube_vT(vT x) { return x * x * x; }

INLINE vT abs_vT(vT x) { return (vT)((vU)x & ((U)-1 >> 1)); }

/* x86 gives its second operand if either is NaN. */
INLINE vT maximum_vT(vT x, vT y) {
#ifdef X86_T
    return select_vT(x != x, x, X86_T(__builtin_ia32_max, x, y));
#else
    return select_vT((x > y) | (x != x), x, y);
#endif
}

INLINE vT minimum_vT(vT x, vT y) {
#ifdef X86_T
    return select_vT(x != x, x, X86_T(__builtin_ia32_min, x, y));
#else
    return select_vT((x < y) | (x != x), x, y);
#endif
}

/* It lets a NaN in x through. */
INLINE vT at_least_vT(vT x, T low) {
#if defined(HAS_NEON)
    return vmaxq_T(x, splat_vT(low));
#elif defined(X86_T)
    return X86_T(__builtin_ia32_max, splat_vT(low), x);
#else
    return select_vT(x < low, splat_vT(low), x);
#endif
}

/* It lets a NaN in x through. */
INLINE vT at_most_vT(vT x, T high) {
#if defined(HAS_NEON)
    return vminq_T(x, splat_vT(high));
#elif defined(X86_T)
    return X86_T(__builtin_ia32_min, splat_vT(high), x);
#else
    return select_vT(x > high, splat_vT(high), x);
#endif
}

/* y times the sign of x, which makes an odd function of one computed on |x|. */
INLINE vT times_sign_vT(vT y, vT x) { return (vT)((vU)y ^ ((vU)x ^ (vU)abs_vT(x))); }

INLINE vT sqrt_vT(vT x) {
#if defined(HAS_NEON)
    return vsqrtq_T(x);
#elif defined(X86_T)
    return X86_T(__builtin_ia32_sqrt, x);
#else
    UNROLLED for (int lane = 0; lane < LANES(T); lane++) x[lane] = sqrt(x[lane]);
    return x;
#endif
}

INLINE vT round_vT(vT x) {
#if defined(HAS_NEON)
    return vrndnq_T(x);
#elif defined(X86_ROUND_T)
    return X86_ROUND_T(x, 8);
#else
    vT a = abs_vT(x), whole = splat_vT((U)1 << FRACTION_BITS_T);
    return times_sign_vT(select_vT(a < whole, a + whole - whole, a), x);
#endif
}

INLINE vT floor_vT(vT x) {
#if defined(HAS_NEON)
    return vrndmq_T(x);
#elif defined(X86_ROUND_T)
    return X86_ROUND_T(x, 9);
#else
    vT nearest = round_vT(x);
    return select_vT(nearest > x, nearest - 1, nearest);
#endif
}

INLINE vT ceil_vT(vT x) { return -floor_vT(-x); }

/* Adding ROUNDER to a small number rounds it to an integer, which is left in the low bits of the
   sum. LN2_HIGH is short enough for its product with any exponent to be exact. exp overflows at
   TOO_LARGE, where its power of two is still BIAS + 1. */
#define FRACTION_BITS_f32 23
#define BIAS_f32 127
#define LEAST_NORMAL_f32 0x1p-126f
#define ROUNDER_f32 0x1.8p23f
#define LN2_HIGH_f32 0x1.62e4p-1f
#define LN2_LOW_f32 0x1.7f7d1cp-20f
#define TOO_LARGE_f32 89

/* As for f32. */
#define FRACTION_BITS_f64 52
#define BIAS_f64 1023
#define LEAST_NORMAL_f64 0x1p-1022
#define ROUNDER_f64 0x1.8p52
#define LN2_HIGH_f64 0x1.62e42fefa4p-1
#define LN2_LOW_f64 -0x1.8432a1b0e2634p-43
#define TOO_LARGE_f64 710

#define TERMS(table) ((int)(sizeof(table) / sizeof *(table)))

#define EXP_f64 EXPM1_f64

/* exp(r) = 1 + r + r^2 P(r), with the least greatest relative error on |r| <= 0.3467. */
static const f32 EXP_f32[] OPTIONAL = {0.4999923f, 0.16667116f, 0.041890275f, 0.00831252f};

/* expm1(r) = r + r^2 P(r), likewise. */
static const f32 EXPM1_f32[] OPTIONAL = {
    0.5f, 0.16666666f, 0.041666362f, 0.00833339f, 0.0013940656f, 0.00019845902f
};

static const f64 EXPM1_f64[] OPTIONAL = {
    0.5, 0.16666666666666677, 0.04166666666666649, 0.008333333333321678, 0.0013888888888971193,
    0.00019841269885998304, 2.4801587153605492e-05, 2.7557244345400255e-06,
    2.755742007437691e-07, 2.5108985996417887e-08, 2.0869554441640317e-09
};

/* log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2), likewise on |s| <= 0.1716. */
static const f32 LOG_f32[] OPTIONAL = {0.66666776f, 0.3997756f, 0.29871374f};

static const f64 LOG_f64[] OPTIONAL = {
    0.6666666666666734, 0.3999999999941524, 0.2857142874229153, 0.22222198580050997,
    0.18183564120610268, 0.15314052075919626, 0.14795970351825885
};

/* sin(r) = r + r^3 P(r^2) and cos(r) = 1 + r^2 P(r^2), likewise on |r| <= 0.786. */
static const f32 SIN_f32[] OPTIONAL = {-0.16666655f, 0.0083321575f, -0.00019514782f};

static const f64 SIN_f64[] OPTIONAL = {
    -0.1666666666666663, 0.008333333333322028, -0.00019841269829514414, 2.7557313594414817e-06,
    -2.505074341061322e-08, 1.5895970968534563e-10
};

static const f32 COS_f32[] OPTIONAL = {-0.5f, 0.04166662f, -0.0013886675f, 2.4382916e-05f};

static const f64 COS_f64[] OPTIONAL = {
    -0.5, 0.041666666666666484, -0.0013888888888863365, 2.4801587284852407e-05,
    -2.7557313323010143e-07, 2.0875608794438658e-09, -1.1354604140013798e-11
};

/* The ratio of `saturating_vf32`, with the least greatest error in ulp on [0, 9.25] and [0, 4].
   That it stays within 1 and ends at 1 is not built in: the tests check it for these tables. */
static const f32 TANH_P_f32[] OPTIONAL = {
    0.44581312f, 0.23882744f, 0.075493656f, 0.018856809f, 0.0038011577f, 0.0004762926f,
    9.271533e-05f
};

static const f32 TANH_Q_f32[] OPTIONAL = {
    -0.5541873f, 0.1263551f, -0.014774489f, 0.0008831946f, -2.1521e-05f
};

static const f32 ERF_P_f32[] OPTIONAL = {
    -0.19891055f, 0.15217268f, 0.046570264f, 0.01805801f, 0.0016744916f, 0.006538329f,
    -0.0016154178f, 0.0008751551f
};

static const f32 ERF_Q_f32[] OPTIONAL = {
    -1.1762799f, 0.6291593f, -0.16941011f, 0.022949262f, -0.001250412f
};

/* Estrin's scheme, whose depth is the logarithm of the number of terms. */
INLINE vT polynomial2_vT(vT x, const T *c, int terms) {
    return terms == 1 ? splat_vT(c[0]) : fma_vT(splat_vT(c[1]), x, splat_vT(c[0]));
}

INLINE vT polynomial4_vT(vT x, const T *c, int terms) {
    vT low = polynomial2_vT(x, c, terms);
    if (terms <= 2) return low;
    return fma_vT(polynomial2_vT(x, c + 2, terms - 2), x * x, low);
}

INLINE vT polynomial8_vT(vT x, const T *c, int terms) {
    vT low = polynomial4_vT(x, c, terms);
    if (terms <= 4) return low;
    return fma_vT(polynomial4_vT(x, c + 4, terms - 4), square_vT(x * x), low);
}

INLINE vT polynomial16_vT(vT x, const T *c, int terms) {
    vT low = polynomial8_vT(x, c, terms);
    if (terms <= 8) return low;
    return fma_vT(polynomial8_vT(x, c + 8, terms - 8), square_vT(square_vT(x * x)), low);
}

/* With x = n log(2) + r, returns r and leaves n + offset in the low bits of `exponent`. */
INLINE vT reduce_by_ln2_vT(vT x, int offset, vU *exponent) {
    vT rounder = splat_vT(ROUNDER_T + offset);
    vT sum = fma_vT(x, splat_vT((T)1.4426950408889634), rounder), n = sum - rounder;
    *exponent = (vU)sum;
    return fma_vT(n, splat_vT(-LN2_LOW_T), fma_vT(n, splat_vT(-LN2_HIGH_T), x));
}

/* 2^n is applied as two factors, so that results overflow and underflow as they should.
   At the lower clamp both are zero, so a masked score meets no subnormal arithmetic. */
INLINE vT exp_vT(vT x) {
    vU exponent;
    const T lowest = -2 * BIAS_T * 0.6931471805599453;
#if defined(__AVX512F__) && VECTOR_BYTES == 64
    const int matters = __builtin_ia32_cmpPACKED512_mask(x, splat_vT(lowest), 6 /* not <= */, -1, 4);
    const vT rest = reduce_by_ln2_vT(at_most_vT(x, TOO_LARGE_T), 0, &exponent);
    const vT near_one = fma_vT(polynomial16_vT(rest, EXP_T, TERMS(EXP_T)), rest * rest, rest) + 1;
    return __builtin_ia32_scalefPACKED512_mask(near_one, (vT)exponent - ROUNDER_T, (vT){0}, matters, 4);
#else
    x = at_most_vT(at_least_vT(x, lowest), TOO_LARGE_T);
    vT r = reduce_by_ln2_vT(x, 2 * BIAS_T, &exponent);
    vU first = exponent >> 1 << FRACTION_BITS_T;
    vU second = (exponent << FRACTION_BITS_T) - first;
    vT p = fma_vT(polynomial16_vT(r, EXP_T, TERMS(EXP_T)), r * r, r);
    return fma_vT(p, (vT)first, (vT)first) * (vT)second;
#endif
}

/* Computes half of the result, since 2^n itself may overflow. */
INLINE vT expm1_vT(vT x) {
    vU exponent;
    vT clamped = at_most_vT(at_least_vT(x, -40), TOO_LARGE_T);
    vT r = reduce_by_ln2_vT(clamped, BIAS_T - 1, &exponent);
    vT scale = (vT)(exponent << FRACTION_BITS_T);
    vT p = fma_vT(polynomial16_vT(r, EXPM1_T, TERMS(EXPM1_T)), r * r, r);
    vT half = fma_vT(p, scale, scale - (T)0.5);
    return select_vT(abs_vT(x) < (T)0x1p-60, x, half + half);
}

/* log(x) + shift log(2) + tail, for an x that is not subnormal. x is split into 2^n (1 + f),
   with 1 + f between sqrt(1/2) and sqrt(2). */
INLINE vT adjusted_log_vT(vT x, vT shift, vT tail) {
    vU one = (vU)splat_vT(1), least = (vU)splat_vT((T)0.7071067811865476);
    vU exponent = ((vU)x + (one - least)) >> FRACTION_BITS_T;
    vT f = (vT)((vU)x + one - (exponent << FRACTION_BITS_T)) - 1;
    vT n = (vT)(exponent | (vU)splat_vT(ROUNDER_T)) - (ROUNDER_T + BIAS_T);
    vT s = f / (f + 2), z = s * s;
    n += shift;
    tail = fma_vT(n, splat_vT(LN2_LOW_T), tail);
    /* 2 s = f - s f, and f is exact. */
    tail = fma_vT(s, fma_vT(z, polynomial16_vT(z, LOG_T, TERMS(LOG_T)), -f), tail);
    vT y = fma_vT(n, splat_vT(LN2_HIGH_T), f + tail);
    vT edge = select_vT(x < 0, splat_vT(NAN), x);
    edge = select_vT(x == 0, splat_vT(-INFINITY), edge);
    return select_vT((x > 0) & (x < (T)INFINITY), y, edge);
}

INLINE vT log_vT(vT x) {
    vT zero = {0}, shift = select_vT(x < LEAST_NORMAL_T, splat_vT(-64), zero);
    x = select_vT(x < LEAST_NORMAL_T, x * (T)0x1p64, x);
    return adjusted_log_vT(x, shift, zero);
}

/* The tail restores what the rounding of 1 + x loses. */
INLINE vT log1p_vT(vT x) {
    vT zero = {0}, sum = x + 1;
    return select_vT(x == 0, x, adjusted_log_vT(sum, zero, (x - (sum - 1)) / sum));
}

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
#if defined(__AVX512F__) && VECTOR_BYTES == 64
    typedef long long Lanes __attribute__((vector_size(64)));
    return __builtin_ia32_cmpq512_mask((Lanes)mask, (Lanes){0}, 4 /* != */, -1) != 0;
#else
    i64 any = 0;
    UNROLLED for (int lane = 0; lane < LANES(i64); lane++) any |= mask[lane];
    return any != 0;
#endif
}

KERNEL vT fmod_each_vT(vT x, vT y) {
    for (int lane = 0; lane < LANES(T); lane++) x[lane] = fmod(x[lane], y[lane]);
    return x;
}

/* A small quotient is right or one too large, and either way a fused product leaves an exact rest.
   Lanes that are not in use divide 0 by 0. */
INLINE vT fmod_vT(vT x, vT y) {
#if defined(HAS_NEON) || (defined(__FMA__) && VECTOR_BYTES > 16)
    const vT a = abs_vT(x), b = abs_vT(y), times = floor_vT(a / b), rest = fma_vT(-times, b, a);
    if (!SELDOM(any_lane((vi64)((times > (T)0x1p22) | (b == (T)INFINITY)))))
        return times_sign_vT(select_vT(rest < 0, rest + b, abs_vT(rest)), x);
#endif
    return fmod_each_vT(x, y);
}

INLINE vT remainder_vT(vT x, vT y) {
    const vT rest = fmod_vT(x, y), moved = select_vT((rest < 0) ^ (y < 0), rest + y, rest);
    return select_vT(rest == 0, times_sign_vT((vT){0}, y), moved);
}

KERNEL __attribute__((cold)) vT mend_huge_angles_vT(vT y, vT a, T (*scalar)(T)) {
    for (int lane = 0; lane < LANES(T); lane++)
        if (a[lane] > LARGEST_REDUCED_ANGLE) y[lane] = scalar(a[lane]);
    return y;
}

/* sin(r + quadrant pi / 2), for an r of at most pi / 4. */
INLINE vT turned_sin_vT(vT r, vU quadrant) {
    vT z = r * r, sine = fma_vT(polynomial16_vT(z, SIN_T, TERMS(SIN_T)), r * z, r);
    vT cosine = fma_vT(polynomial16_vT(z, COS_T, TERMS(COS_T)), z, splat_vT(1));
    vT y = select_vT((quadrant & 1) == 0, sine, cosine);
    return (vT)((vU)y ^ (quadrant >> 1 << (8 * sizeof(T) - 1)));
}

/* sin(a + quarter_turns pi / 2) for a >= 0. `scalar` is the same function from libm. */
INLINE vT any_sin_vT(vT a, U quarter_turns, T (*scalar)(T)) {
    vU quadrant;
    vT r = reduce_angle_vT(at_most_vT(a, LARGEST_REDUCED_ANGLE), &quadrant);
    vT y = turned_sin_vT(r, quadrant + quarter_turns);
    if (any_lane((vi64)(a > LARGEST_REDUCED_ANGLE))) y = mend_huge_angles_vT(y, a, scalar);
    return y;
}

/* The same for one angle. */
INLINE T any_sin_T(T a, U quarter_turns, T (*scalar)(T)) {
    vU quadrant;
    if (a < (T)0.78) return turned_sin_vT(splat_vT(a), splat_vU(quarter_turns))[0];
    if (SELDOM(a > LARGEST_REDUCED_ANGLE)) return scalar(a);
    vT r = reduce_angle_vT(splat_vT(a), &quadrant);
    return turned_sin_vT(r, quadrant + quarter_turns)[0];
}

INLINE vT sin_vT(vT x) {
    return times_sign_vT(any_sin_vT(abs_vT(x), 0, sin), x);
}

INLINE vT cos_vT(vT x) { return any_sin_vT(abs_vT(x), 1, cos); }

/* A scalar is one lane of a vector, so a result does not depend on how it was reached. */
INLINE T exp_T(T x) { return exp_vT(splat_vT(x))[0]; }

INLINE T expm1_T(T x) { return expm1_vT(splat_vT(x))[0]; }

INLINE T log_T(T x) { return log_vT(splat_vT(x))[0]; }

INLINE T log1p_T(T x) { return log1p_vT(splat_vT(x))[0]; }

INLINE T sin_T(T x) { return any_sin_T(fabs(x), 0, sin) * copysign(1, x); }

INLINE T cos_T(T x) { return any_sin_T(fabs(x), 1, cos); }

INLINE T tanh_T(T x) { return tanh_vT(splat_vT(x))[0]; }

INLINE T erf_T(T x) { return erf_vT(splat_vT(x))[0]; }
