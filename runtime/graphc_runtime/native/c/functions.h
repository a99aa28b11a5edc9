/* Elementary functions of vectors. */
#define BY_LANE(T, NAME, SCALAR)                                                                   \
    INLINE v##T NAME##_v##T(v##T x) {                                                              \
        for (int lane = 0; lane < LANES(T); lane++) x[lane] = SCALAR(x[lane]);                     \
        return x;                                                                                  \
    }

BY_LANE(f32, exp, expf)
BY_LANE(f64, exp, exp)
BY_LANE(f32, expm1, expm1f)
BY_LANE(f64, expm1, expm1)
BY_LANE(f32, log, logf)
BY_LANE(f64, log, log)
BY_LANE(f32, log1p, log1pf)
BY_LANE(f64, log1p, log1p)
BY_LANE(f32, tanh, tanhf)
BY_LANE(f64, tanh, tanh)
BY_LANE(f32, sin, sinf)
BY_LANE(f64, sin, sin)
BY_LANE(f32, cos, cosf)
BY_LANE(f64, cos, cos)
BY_LANE(f32, sqrt, sqrtf)
BY_LANE(f64, sqrt, sqrt)
BY_LANE(f32, floor, floorf)
BY_LANE(f64, floor, floor)
BY_LANE(f32, ceil, ceilf)
BY_LANE(f64, ceil, ceil)
BY_LANE(f32, round, rintf)
BY_LANE(f64, round, rint)
BY_LANE(f32, erf, erff)
