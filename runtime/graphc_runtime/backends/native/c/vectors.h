/* Portable vectors of VECTOR_BYTES bytes. A comparison gives a mask: -1 or 0 in each lane. */

typedef ELEMENT vT __attribute__((vector_size(VECTOR_BYTES)));

typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));

#if defined(__aarch64__) && VECTOR_BYTES == 16
#include <arm_neon.h>
#define HAS_NEON
#endif

#define LANE(v, lane) (v)[lane]

#ifdef __clang__
#define SHUFFLED(T, x, from)                                                                       \
    __extension__({ v##T r = x; for (int i = 0; i < LANES(T); i++) r[i] = x[(from)[i]]; r; })
#else
#define SHUFFLED(T, x, from) __builtin_shuffle(x, from)
#endif

/* Lanes of two vectors, which are numbered on from the first through the second. */
#ifdef __clang__
#define MIXED(MASK, x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
#define MIXED(MASK, x, y, ...) __builtin_shuffle(x, y, (MASK){__VA_ARGS__})
#endif

typedef vT unaligned_vT __attribute__((aligned(sizeof(T)), may_alias));

INLINE vT load_vT(const T *from) { return *(const unaligned_vT *)from; }

INLINE void store_vT(T *to, vT v) { *(unaligned_vT *)to = v; }

INLINE vT gather_vT(const T *from, i64 stride, int lanes) {
    vT v = {0};
    UNROLLED for (int lane = 0; lane < lanes; lane++) v[lane] = from[lane * stride];
    return v;
}

INLINE void scatter_vT(T *to, i64 stride, int lanes, vT v) {
    if (stride == 1) memcpy(to, &v, lanes * sizeof(T));
    else UNROLLED for (int lane = 0; lane < lanes; lane++) to[lane * stride] = v[lane];
}

/* Subtracting keeps the sign of a zero, which adding would lose. */
INLINE vT splat_vT(T x) { return x - (vT){0}; }

INLINE vT select_vT(vM mask, vT yes, vT no) { return (vT)((mask & (vM)yes) | (~mask & (vM)no)); }

INLINE vT lane_numbers_vT(void) {
    vT v = {0};
    UNROLLED for (int lane = 0; lane < LANES(T); lane++) v[lane] = lane;
    return v;
}

/* Exchanges the lanes that lie a power of two apart. */
INLINE vT swapped_vT(vT v, int distance) { return SHUFFLED(T, v, lane_numbers_vM() ^ distance); }

INLINE vM isnan_vT(vT x) { return (vM)(x != x); }

INLINE vT sign_vT(vT x) {
    return select_vT(x != x, x, __builtin_convertvector((x < 0) - (x > 0), vT));
}

INLINE vT maximum_vT(vT x, vT y) { return select_vT((x > y) | (x != x), x, y); }

INLINE vT minimum_vT(vT x, vT y) { return select_vT((x < y) | (x != x), x, y); }

/* For integers, which wrap around. functions.h has those of floats. */
#define add_vT(x, y) ((vT)((vU)(x) + (vU)(y)))

#define subtract_vT(x, y) ((vT)((vU)(x) - (vU)(y)))

#define multiply_vT(x, y) ((vT)((vU)(x) * (vU)(y)))

#define negative_vT(x) ((vT)-(vU)(x))

INLINE vT square_vT(vT x) { return multiply_vT(x, x); }

INLINE vT cube_vT(vT x) { return multiply_vT(square_vT(x), x); }

INLINE vT abs_vT(vT x) { return select_vT(x < 0, negative_vT(x), x); }

/* Between masks and bools of one byte. gcc would convert such vectors lane by lane. */
INLINE vT load_mask_vT(const u8 *from) {
    vT words = {0}, bits = {0};
    UNROLLED for (int lane = 0; lane < LANES(T); lane++) {
        u32 word = 0;
        memcpy(&word, from + lane / 4 * 4, LANES(T) < 4 ? LANES(T) : 4);
        words[lane] = word, bits[lane] = (T)(0xffu << 8 * (lane % 4));
    }
    return (words & bits) != 0;
}

INLINE void store_mask_vT(u8 *to, vT mask) {
    vu8 sources = {0}, bytes = (vu8)-mask;
    _Pragma("GCC unroll 64") for (int i = 0; i < VECTOR_BYTES; i++)
        sources[i] = i * sizeof(T) % VECTOR_BYTES;
    bytes = SHUFFLED(u8, bytes, sources);
    memcpy(to, &bytes, LANES(T));
}

/* The first lanes of a vector, as many as only a run knows. The other lanes touch no memory, and
   are read as 0. */
INLINE vT gather_some_vT(const T *from, i64 stride, i64 lanes) {
    vT v = {0};
    for (i32 lane = 0; lane < lanes; lane++)
        v = select_vT(lane_numbers_vM() == lane, splat_vT(from[lane * stride]), v);
    return v;
}

INLINE void scatter_some_vT(T *to, i64 stride, i64 lanes, vT v) {
    for (i64 lane = 0; lane < lanes; lane++) to[lane * stride] = v[lane];
}

/* The address sanitizer cannot see through masked instructions. */
INLINE vT load_some_vT(const T *from, i64 lanes) {
#if defined(__AVX512F__) && VECTOR_BYTES == 64 && !defined(__SANITIZE_ADDRESS__)
    return (vT)__builtin_ia32_loaduPACKED512_mask((const F *)from, (vF){0}, (1 << lanes) - 1);
#elif defined(__AVX2__) && VECTOR_BYTES == 32 && !defined(__SANITIZE_ADDRESS__)
    typedef __typeof__(_Generic((F)0, float: 0, double: 0ll)) Mask __attribute__((vector_size(32)));
    const Mask mask = (Mask)(lane_numbers_vM() < (M)lanes);
    return (vT)__builtin_ia32_maskloadPACKED256((const void *)from, mask);
#else
    return gather_some_vT(from, 1, lanes);
#endif
}

/* On AMD's processors, halves are quicker than the masked store of AVX2. */
INLINE void store_some_vT(T *to, i64 lanes, vT v) {
#if defined(__AVX512F__) && VECTOR_BYTES == 64 && !defined(__SANITIZE_ADDRESS__)
    __builtin_ia32_storeuPACKED512_mask((F *)to, (vF)v, (1 << lanes) - 1);
#else
    UNROLLED for (int count = LANES(T); count; count /= 2) {
        if (!(lanes & count)) continue;
        memcpy(to, &v, count * sizeof(T));
        to += count, v = swapped_vT(v, count % LANES(T));
    }
#endif
}
