/* Portable vectors of VECTOR_BYTES bytes. A comparison gives a mask: -1 or 0 in each lane. */
#include <math.h>
#include <stdint.h>
#include <string.h>
#if defined(__aarch64__) && VECTOR_BYTES == 16
#include <arm_neon.h>
#endif

/* The generator names a value before it knows whether anything reads it. */
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"

#define INLINE static inline __attribute__((always_inline, unused))
#define KERNEL static __attribute__((noinline))
#define SELDOM(condition) __builtin_expect(condition, 0)
#define SWAP(x, y) do { void *was = x; x = y; y = was; } while (0)
#ifdef __clang__
/* clang would unroll before it has inlined, when the count is still unknown. */
#define UNROLLED
#define SHUFFLED(T, x, from)                                                                       \
    ({ v##T r = x; for (int i = 0; i < LANES(T); i++) r[i] = x[(from)[i]]; r; })
#else
#define UNROLLED _Pragma("GCC unroll 32")
#define SHUFFLED(T, x, from) __builtin_shuffle(x, from)
#endif
#define UNROLLED_BY_4 _Pragma("GCC unroll 4")

typedef float f32;
typedef double f64;
typedef int8_t i8;
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;
typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;

#define LANES(T) ((int)(VECTOR_BYTES / sizeof(T)))

typedef f32 vf32 __attribute__((vector_size(VECTOR_BYTES)));
typedef f64 vf64 __attribute__((vector_size(VECTOR_BYTES)));
typedef i32 vi32 __attribute__((vector_size(VECTOR_BYTES)));
typedef i64 vi64 __attribute__((vector_size(VECTOR_BYTES)));
typedef u32 vu32 __attribute__((vector_size(VECTOR_BYTES)));
typedef u64 vu64 __attribute__((vector_size(VECTOR_BYTES)));

#define DEFINE_VECTOR(T, MASK)                                                                     \
    typedef v##T unaligned_v##T __attribute__((aligned(sizeof(T)), may_alias));                    \
    INLINE v##T load_v##T(const T *from) { return *(const unaligned_v##T *)from; }                 \
    INLINE void store_v##T(T *to, v##T v) { *(unaligned_v##T *)to = v; }                           \
    INLINE v##T gather_v##T(const T *from, i64 stride, int lanes) {                                \
        v##T v = {0};                                                                              \
        UNROLLED for (int lane = 0; lane < lanes; lane++) v[lane] = from[lane * stride];           \
        return v;                                                                                  \
    }                                                                                              \
    INLINE void scatter_v##T(T *to, i64 stride, int lanes, v##T v) {                               \
        if (stride == 1) memcpy(to, &v, lanes * sizeof(T));                                        \
        else UNROLLED for (int lane = 0; lane < lanes; lane++) to[lane * stride] = v[lane];        \
    }                                                                                              \
    /* Subtracting keeps the sign of a zero, which adding would lose. */                           \
    INLINE v##T splat_v##T(T x) { return x - (v##T){0}; }                                          \
    INLINE v##T select_v##T(MASK mask, v##T yes, v##T no) {                                        \
        return (v##T)((mask & (MASK)yes) | (~mask & (MASK)no));                                    \
    }                                                                                              \
    INLINE v##T lane_numbers_v##T(void) {                                                          \
        v##T v = {0};                                                                              \
        UNROLLED for (int lane = 0; lane < LANES(T); lane++) v[lane] = lane;                       \
        return v;                                                                                  \
    }                                                                                              \
    /* Exchanges the lanes that lie a power of two apart. */                                       \
    INLINE v##T swapped_v##T(v##T v, int distance) {                                               \
        return SHUFFLED(T, v, lane_numbers_##MASK() ^ distance);                                   \
    }                                                                                              \
    INLINE v##T square_v##T(v##T x) { return x * x; }                                              \
    INLINE v##T cube_v##T(v##T x) { return x * x * x; }                                            \
    INLINE MASK isnan_v##T(v##T x) { return (MASK)(x != x); }                                      \
    INLINE v##T sign_v##T(v##T x) {                                                                \
        v##T unit = __builtin_convertvector((x < 0) - (x > 0), v##T);                              \
        return select_v##T(x != x, x, unit);                                                       \
    }                                                                                              \
    INLINE v##T maximum_v##T(v##T x, v##T y) { return select_v##T((x > y) | (x != x), x, y); }     \
    INLINE v##T minimum_v##T(v##T x, v##T y) { return select_v##T((x < y) | (x != x), x, y); }

DEFINE_VECTOR(i32, vi32)
DEFINE_VECTOR(f32, vi32)
DEFINE_VECTOR(u32, vi32)
DEFINE_VECTOR(i64, vi64)
DEFINE_VECTOR(f64, vi64)
DEFINE_VECTOR(u64, vi64)

typedef u8 vu8 __attribute__((vector_size(VECTOR_BYTES)));

/* Between masks and bools of one byte. gcc would convert such vectors lane by lane. */
#define DEFINE_MASK(T)                                                                             \
    INLINE v##T load_mask_v##T(const u8 *from) {                                                   \
        v##T words = {0}, bits = {0};                                                              \
        UNROLLED for (int lane = 0; lane < LANES(T); lane++) {                                     \
            u32 word = 0;                                                                          \
            memcpy(&word, from + lane / 4 * 4, LANES(T) < 4 ? LANES(T) : 4);                       \
            words[lane] = word, bits[lane] = (T)(0xffu << 8 * (lane % 4));                         \
        }                                                                                          \
        return (words & bits) != 0;                                                                \
    }                                                                                              \
    INLINE void store_mask_v##T(u8 *to, v##T mask) {                                               \
        vu8 sources = {0}, bytes = (vu8)-mask;                                                     \
        _Pragma("GCC unroll 64") for (int i = 0; i < VECTOR_BYTES; i++)                            \
            sources[i] = i * sizeof(T) % VECTOR_BYTES;                                             \
        bytes = SHUFFLED(u8, bytes, sources);                                                      \
        memcpy(to, &bytes, LANES(T));                                                              \
    }

DEFINE_MASK(i32)
DEFINE_MASK(i64)

/* Programs are compiled without contraction, so that `x * y + z` rounds twice, as in numpy.
   Products and our own functions ask for a fused multiply-add, where the CPU has one. */
#if defined(__aarch64__) && VECTOR_BYTES == 16
#define FMA_F32(x, y, z) vfmaq_f32(z, x, y)
#define FMA_F64(x, y, z) vfmaq_f64(z, x, y)
#elif defined(__FMA__) && __has_builtin(__builtin_elementwise_fma)
#define FMA_F32 __builtin_elementwise_fma
#define FMA_F64 __builtin_elementwise_fma
#elif defined(__AVX512F__) && VECTOR_BYTES == 64
#define FMA_F32(x, y, z) __builtin_ia32_vfmaddps512_mask(x, y, z, -1, 4)
#define FMA_F64(x, y, z) __builtin_ia32_vfmaddpd512_mask(x, y, z, -1, 4)
#elif defined(__FMA__) && VECTOR_BYTES == 32
#define FMA_F32 __builtin_ia32_vfmaddps256
#define FMA_F64 __builtin_ia32_vfmaddpd256
#else
#define FMA_F32(x, y, z) ((x) * (y) + (z))
#define FMA_F64(x, y, z) ((x) * (y) + (z))
#endif

INLINE vf32 fma_vf32(vf32 x, vf32 y, vf32 z) { return FMA_F32(x, y, z); }
INLINE vf64 fma_vf64(vf64 x, vf64 y, vf64 z) { return FMA_F64(x, y, z); }
INLINE vf32 abs_vf32(vf32 x) { return (vf32)((vi32)x & INT32_MAX); }
INLINE vf64 abs_vf64(vf64 x) { return (vf64)((vi64)x & INT64_MAX); }
INLINE vi32 abs_vi32(vi32 x) { return select_vi32(x < 0, -x, x); }
INLINE vi64 abs_vi64(vi64 x) { return select_vi64(x < 0, -x, x); }
INLINE vu32 abs_vu32(vu32 x) { return x; }
INLINE vu64 abs_vu64(vu64 x) { return x; }
