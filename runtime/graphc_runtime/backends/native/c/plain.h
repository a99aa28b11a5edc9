/* Without vectors. What is written for them works on a single lane, and functions are libm's. */

typedef T vT;

#define LANE(v, lane) (v)

#define SHUFFLED(T, x, from) ((void)(from), (x))

#define load_vT(from) (*(from))

#define store_vT(to, x) (*(to) = (x))

#define load_some_vT(from, lanes) (*(from))

#define store_some_vT(to, lanes, x) (*(to) = (x))

#define splat_vT(x) ((T)(x))

#define select_vT(mask, yes, no) ((mask) ? (yes) : (no))

#define lane_numbers_vT() ((T)0)

#define swapped_vT(x, distance) (x)

#define abs_vT abs_T

#define maximum_vT maximum_T

#define fma_vT(x, y, z) ((x) * (y) + (z))

#define exp_T exp

#define expm1_T expm1

#define log_T log

#define log1p_T log1p

#define sin_T sin

#define cos_T cos

#define tanh_T tanh

#define erf_T erf
