/* What only a program with sizes needs. */

/* In a branch that is not taken a dimension may be anything, so what is derived from the sizes is
   computed widely, and stops at the ends of 64 bits. */
typedef __int128 wide;
DEFINE_ORDERED(wide)

/* Copies for the constants of each call would undo the sharing of kernels. */
#ifndef __clang__
#undef KERNEL
#define KERNEL static __attribute__((noinline, noclone))
#endif

/* Optimising thousands of such lines would take longer than all their runs. */
#ifdef __clang__
#define RARELY_RUN __attribute__((optnone, noinline))
#else
#define RARELY_RUN __attribute__((optimize("O0"), noinline))
#endif

#define CALLED static __attribute__((noinline, unused))

CALLED wide quotient(wide x, wide y) { return y < 1 ? x : x / y - (x % y < 0); }
CALLED wide rest(wide x, wide y) { return y < 1 ? 0 : x - quotient(x, y) * y; }
CALLED i64 clamped(wide x) { return x < INT64_MIN ? INT64_MIN : x > INT64_MAX ? INT64_MAX : x; }

CALLED i64 plus(i64 x, i64 y) { return clamped((wide)x + y); }
CALLED i64 minus(i64 x, i64 y) { return clamped((wide)x - y); }
CALLED i64 times(i64 x, i64 y) { return clamped((wide)x * y); }
CALLED i64 over(i64 x, i64 y) { return quotient(x, y); }
CALLED i64 least(i64 x, i64 y) { return minimum_i64(x, y); }
CALLED i64 most(i64 x, i64 y) { return maximum_i64(x, y); }

/* The first lanes of a vector, as many as only a run knows. The other lanes touch no memory, and
   are read as 0. The address sanitizer cannot see through the instructions for it. */
#if defined(__AVX512F__) && VECTOR_BYTES == 64 && !defined(__SANITIZE_ADDRESS__)
#define LOAD_32(from, lanes) __builtin_ia32_loadups512_mask(from, (vf32){0}, (1 << lanes) - 1)
#define LOAD_64(from, lanes) __builtin_ia32_loadupd512_mask(from, (vf64){0}, (1 << lanes) - 1)
#define STORE_32(to, lanes, v) __builtin_ia32_storeups512_mask(to, v, (1 << lanes) - 1)
#define STORE_64(to, lanes, v) __builtin_ia32_storeupd512_mask(to, v, (1 << lanes) - 1)
#elif defined(__AVX2__) && VECTOR_BYTES == 32 && !defined(__SANITIZE_ADDRESS__)
typedef long long MaskOf64 __attribute__((vector_size(32)));
#define MASK_32(lanes) (lane_numbers_vi32() < (i32)lanes)
#define MASK_64(lanes) (MaskOf64)(lane_numbers_vi64() < lanes)
#define LOAD_32(from, lanes) __builtin_ia32_maskloadps256((const vf32 *)(from), MASK_32(lanes))
#define LOAD_64(from, lanes) __builtin_ia32_maskloadpd256((const vf64 *)(from), MASK_64(lanes))
#else
#define LOAD_32(from, lanes) gather_some_vf32(from, 1, lanes)
#define LOAD_64(from, lanes) gather_some_vf64(from, 1, lanes)
#endif

/* The masked store of AVX2 is slower than this on AMD's processors. */
#ifndef STORE_32
#define STORE_IN_HALVES(T, to, lanes, x)                                                           \
    T *next = to;                                                                                  \
    v##T left = x;                                                                                 \
    UNROLLED for (int count = LANES(T); count; count /= 2) {                                       \
        if (!(lanes & count)) continue;                                                            \
        memcpy(next, &left, count * sizeof(T));                                                    \
        next += count, left = swapped_v##T(left, count % LANES(T));                                \
    }
#define STORE_32(to, lanes, v) STORE_IN_HALVES(f32, to, lanes, v)
#define STORE_64(to, lanes, v) STORE_IN_HALVES(f64, to, lanes, v)
#endif

#define DEFINE_SOME_LANES(T, BITS)                                                                 \
    INLINE v##T gather_some_v##T(const T *from, i64 stride, i64 lanes) {                           \
        v##T v = {0};                                                                              \
        for (i32 lane = 0; lane < lanes; lane++) {                                                 \
            vi##BITS is_here = lane_numbers_vi##BITS() == lane;                                    \
            v = select_v##T(is_here, splat_v##T(from[lane * stride]), v);                          \
        }                                                                                          \
        return v;                                                                                  \
    }                                                                                              \
    INLINE void scatter_some_v##T(T *to, i64 stride, i64 lanes, v##T v) {                          \
        for (i64 lane = 0; lane < lanes; lane++) to[lane * stride] = v[lane];                      \
    }                                                                                              \
    INLINE v##T load_some_v##T(const T *from, i64 lanes) {                                         \
        return (v##T)LOAD_##BITS((const f##BITS *)from, lanes);                                    \
    }                                                                                              \
    INLINE void store_some_v##T(T *to, i64 lanes, v##T v) {                                        \
        STORE_##BITS((f##BITS *)to, lanes, (vf##BITS)v);                                           \
    }

DEFINE_SOME_LANES(f32, 32)
DEFINE_SOME_LANES(i32, 32)
DEFINE_SOME_LANES(u32, 32)
DEFINE_SOME_LANES(f64, 64)
DEFINE_SOME_LANES(i64, 64)
DEFINE_SOME_LANES(u64, 64)
