/* Portable vectors of VECTOR_BYTES bytes. A comparison gives a mask: -1 or 0 in each lane. */

typedef ELEMENT vT __attribute__((vector_size(VECTOR_BYTES)));

#if defined(__aarch64__) && VECTOR_BYTES == 16
#include <arm_neon.h>
#define HAS_NEON
#endif

#define LANE(v, lane) (v)[lane]

#ifdef __clang__
#define SHUFFLED(T, x, from)                                                                       \
    __extension__({ v##T r = x; for (int i = 0; i < LANES(T); i++) r[i] = (x)[(from)[i]]; r; })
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

/* Of integers, gcc finds the masked instructions of AVX-512 only in a sum. */
INLINE vT select_vT(vM mask, vT yes, vT no) {
    if (VECTOR_BYTES == 64 && !(int)(2 * (T)0.5)) return (vT)((mask & (vM)yes) + (~mask & (vM)no));
    return (vT)((mask & (vM)yes) | (~mask & (vM)no));
}

INLINE vT lane_numbers_vT(void) {
    vT v = {0};
    _Pragma("GCC unroll 64") for (int lane = 0; lane < LANES(T); lane++) v[lane] = lane;
    return v;
}

/* Exchanges the lanes that lie a power of two apart. */
INLINE vT swapped_vT(vT v, int distance) { return SHUFFLED(T, v, lane_numbers_vM() ^ (M)distance); }

INLINE vM isnan_vT(vT x) { return (vM)(x != x); }

INLINE vT sign_vT(vT x) {
    return select_vT(x != x, x, __builtin_convertvector((x < 0) - (x > 0), vT));
}

/* For integers, which wrap around. functions.h has those of floats. */
INLINE vT maximum_vT(vT x, vT y) { return select_vT(x > y, x, y); }

INLINE vT minimum_vT(vT x, vT y) { return select_vT(x < y, x, y); }

#define add_vT(x, y) ((vT)((vU)(x) + (vU)(y)))

#define subtract_vT(x, y) ((vT)((vU)(x) - (vU)(y)))

#define multiply_vT(x, y) ((vT)((vU)(x) * (vU)(y)))

#define negative_vT(x) ((vT)-(vU)(x))

INLINE vT square_vT(vT x) { return multiply_vT(x, x); }

INLINE vT cube_vT(vT x) { return multiply_vT(square_vT(x), x); }

INLINE vT abs_vT(vT x) { return select_vT(x < 0, negative_vT(x), x); }

/* Each lane, plus all before it. */
INLINE vT running_vT(vT v) {
    const vM lanes = lane_numbers_vM();
    UNROLLED for (M apart = 1; apart < LANES(T); apart *= 2)
        v = add_vT(v, SHUFFLED(T, v, (lanes - apart) & (LANES(T) - 1)) & (vT)(lanes >= apart));
    return v;
}

INLINE vT left_shift_vT(vT x, vT y) {
    const U bits = 8 * sizeof(T);
    return (vT)((vU)x << ((vU)y & (U)(bits - 1))) & (vT)((vU)y < bits);
}

INLINE vT right_shift_vT(vT x, vT y) {
    const U bits = 8 * sizeof(T);
    return select_vT((vU)y < bits, x >> (y & (T)(bits - 1)), (vT)(x < 0));
}

/* Elements a few apart, or backwards, by whole vectors that stay between the first and the last. */
INLINE vT load_spaced_vT(const T *from, int stride) {
#ifdef __clang__
    return gather_vT(from, stride, LANES(T));
#else
    const vM lanes = lane_numbers_vM(), wanted = lanes * stride;
    if (stride < 0) return __builtin_shuffle(load_vT(from + 1 - LANES(T)), LANES(T) - 1 - lanes);
    vT v = load_vT(from);
    UNROLLED for (int part = 1; part < stride; part++) {
        const int last = (LANES(T) - 1) * (stride - 1);
        const int start = part * LANES(T) < last ? part * LANES(T) : last;
        const vM others = wanted - start + LANES(T), kept = part == 1 ? wanted : lanes;
        v = __builtin_shuffle(v, load_vT(from + start), select_vM(wanted >= start, others, kept));
    }
    return v;
#endif
}

/* Lane `i` of `tile[j]` is `from[i * stride + j]`, for that many `lanes` and `vectors`. */
KERNEL void transpose_vT(vT *tile, const T *from, i64 stride, i64 lanes, i64 vectors) {
    vT rows[LANES(T)];
    if (lanes < LANES(T) || vectors < LANES(T)) {
        for (int i = 0; i < LANES(T); i++)
            tile[i] = i >= lanes ? (vT){0}
                : vectors < LANES(T) ? load_some_vT(from + i * stride, vectors) : load_vT(from + i * stride);
        from = (const T *)tile, stride = LANES(T);
    }
    UNROLLED for (int i = 0; i < LANES(T); i++) rows[i] = load_vT(from + i * stride);
    UNROLLED for (int apart = 1; apart < LANES(T); apart *= 2) {
        const vM lane = lane_numbers_vM(), is_upper = (lane & apart) != 0;
        UNROLLED for (int i = 0; i < LANES(T); i++) {
            if (i & apart) continue;
            const vT x = rows[i], y = rows[i + apart];
#ifdef __clang__
            rows[i] = select_vT(is_upper, swapped_vT(y, apart), x);
            rows[i + apart] = select_vT(is_upper, y, swapped_vT(x, apart));
#else
            const vM lower = lane + (is_upper & (LANES(T) - apart));
            rows[i] = __builtin_shuffle(x, y, lower);
            rows[i + apart] = __builtin_shuffle(x, y, lower + apart);
#endif
        }
    }
    UNROLLED for (int i = 0; i < LANES(T); i++) tile[i] = rows[i];
}

/* Vectors whose elements take turns in memory. */
INLINE void store_interleaved_vT(T *to, const vT *vectors, int count) {
    UNROLLED for (int part = 0; part < count; part++) {
        vM turns = {0}, sources = {0};
        UNROLLED for (int lane = 0; lane < LANES(T); lane++) {
            const int at = part * LANES(T) + lane;
            turns[lane] = at % count, sources[lane] = at / count;
        }
        vT v = SHUFFLED(T, vectors[0], sources);
        UNROLLED for (int turn = 1; turn < count; turn++)
            v = select_vT(turns == turn, SHUFFLED(T, vectors[turn], sources), v);
        store_vT(to + part * LANES(T), v);
    }
}

/* A gather instruction is slower than its loads before AVX-512, and on AMD's processors, which alone
   have SSE4A. */
INLINE vT look_up_vT(const T *from, vM offsets, i64 lanes) {
#if defined(__AVX512F__) && VECTOR_BYTES == 64 && !defined(__SSE4A__) && !defined(__SANITIZE_ADDRESS__)
    typedef __typeof__(_Generic((F)0, float: 0, double: 0ll)) Offsets __attribute__((vector_size(64)));
    return (vT)__builtin_ia32_gatherGATHERED((vF){0}, from, (Offsets)offsets, (1 << lanes) - 1, sizeof(T));
#else
    vT v = {0};
    UNROLLED for (int lane = 0; lane < LANES(T); lane++)
        if (lane < lanes) v[lane] = from[offsets[lane]];
    return v;
#endif
}

/* A vector from `start` on, as far as a table of that `size` goes. */
INLINE vT part_of_table_vT(const T *table, int size, int start) {
    if (start + LANES(T) <= size) return load_vT(table + start);
    return start < size ? load_some_vT(table + start, size - start) : (vT){0};
}

/* For a table of up to two vectors. */
INLINE vT look_up_short_vT(const T *table, int size, vM offsets, i64 lanes) {
#if VECTOR_BYTES > 16 && !defined(__clang__)
    const vT low = part_of_table_vT(table, size, 0), high = part_of_table_vT(table, size, LANES(T));
    return size <= LANES(T) ? __builtin_shuffle(low, offsets) : __builtin_shuffle(low, high, offsets);
#else
    return look_up_vT(table, offsets, lanes);
#endif
}

/* The first lanes of a vector, as many as only a run knows. The other lanes touch no memory, and
   are read as 0. */
INLINE vT gather_some_vT(const T *from, i64 stride, i64 lanes) {
    if (__builtin_constant_p(lanes)) return gather_vT(from, stride, lanes);
    vT v = {0};
    for (M lane = 0; lane < lanes; lane++)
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
