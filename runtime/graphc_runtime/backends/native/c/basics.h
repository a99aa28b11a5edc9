#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "-ffast-math and its kin would change the results"
#endif

/* `x * y + z` rounds twice, as in numpy. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__) && !defined(__STRICT_ANSI__) && !defined(IS_UNCONTRACTED)
#pragma GCC optimize("fp-contract=off")
#endif

#ifdef __GNUC__
/* A spec may well compare a number with itself, or carry a value that it never reads. */
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wunknown-warning-option"
#pragma GCC diagnostic ignored "-Wbool-compare"
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
/* gcc gives these for the ends of loops that no run reaches. */
#pragma GCC diagnostic ignored "-Waggressive-loop-optimizations"
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
/* One place in memory holds tensors of several types in turn. */
#define ALIASING __attribute__((may_alias))
#define OPTIONAL __attribute__((unused))
#define SELDOM(condition) __builtin_expect(condition, 0)
#else
#define ALIASING
#define OPTIONAL
#define SELDOM(condition) (condition)
#endif

#if !defined(__GNUC__)
#define KERNEL static
#elif defined(HAS_SIZES) && !defined(__clang__)
/* Copies for the constants of each call would undo the sharing of kernels. */
#define KERNEL static OPTIONAL __attribute__((noinline, noclone))
#else
#define KERNEL static OPTIONAL __attribute__((noinline))
#endif

#if VECTOR_BYTES
#define INLINE static inline OPTIONAL __attribute__((always_inline))
#define LANES(T) ((int)(VECTOR_BYTES / sizeof(T)))
#define UNROLLED_BY_4 _Pragma("GCC unroll 4")
#else
#define INLINE static inline OPTIONAL
#define LANES(T) 1
#define UNROLLED_BY_4
#endif

/* clang would unroll before it has inlined, when the count is still unknown. */
#if VECTOR_BYTES && !defined(__clang__)
#define UNROLLED _Pragma("GCC unroll 32")
#else
#define UNROLLED
#endif

#define SWAP(x, y) do { void *was = x; x = y; y = was; } while (0)

typedef float ALIASING f32;
typedef double ALIASING f64;
typedef int8_t ALIASING i8;
typedef int16_t ALIASING i16;
typedef int32_t ALIASING i32;
typedef int64_t ALIASING i64;
typedef uint8_t ALIASING u8;
typedef uint16_t ALIASING u16;
typedef uint32_t ALIASING u32;
typedef uint64_t ALIASING u64;
