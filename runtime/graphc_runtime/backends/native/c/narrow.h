/* Vectors of numbers of 8 and 16 bits. Among wider ones, each takes a lane of 32 bits: an integer
   as an i32 with the same value, and a half as an f32. */

#if defined(__AVX512BW__) && defined(__AVX512VL__) && VECTOR_BYTES == 64 && !defined(__clang__) && \
    !defined(__SANITIZE_ADDRESS__)
#define HAS_NARROW_MASKS
#endif

/* As many as there are lanes of 32 bits. */
typedef ELEMENT few_vT __attribute__((vector_size(LANES(i32) * sizeof(T)), aligned(sizeof(T)), may_alias));

typedef X86_ELEMENT x86_vT __attribute__((vector_size(VECTOR_BYTES)));

typedef X86_ELEMENT x86_few_vT __attribute__((vector_size(LANES(i32) * sizeof(T))));

INLINE vT load_some_vT(const T *from, i64 lanes) {
#ifdef HAS_NARROW_MASKS
    return (vT)__builtin_ia32_loaddquMODE512_mask((const void *)from, (x86_vT){0}, (1ull << lanes) - 1);
#else
    vT v = {0};
    memcpy(&v, from, lanes * sizeof(T));
    return v;
#endif
}

INLINE void store_some_vT(T *to, i64 lanes, vT v) {
#ifdef HAS_NARROW_MASKS
    __builtin_ia32_storedquMODE512_mask((void *)to, (x86_vT)v, (1ull << lanes) - 1);
#else
    memcpy(to, &v, lanes * sizeof(T));
#endif
}

/* gcc would convert such a vector in several steps, or lane by lane. */
INLINE vi32 widened_vT(few_vT few) {
#if defined(__clang__)
    return __builtin_convertvector(few, vi32);
#elif defined(__AVX512F__) && VECTOR_BYTES == 64
    return __builtin_ia32_pmovEXTENSION512_mask((x86_few_vT)few, (vi32){0}, -1);
#else
    vi32 v = {0};
    UNROLLED for (int lane = 0; lane < LANES(i32); lane++) v[lane] = few[lane];
    return v;
#endif
}

INLINE few_vT narrowed_vT(vi32 v) {
#if defined(__clang__) || VECTOR_BYTES == 16
    return __builtin_convertvector(v, few_vT);
#elif defined(__AVX512F__) && VECTOR_BYTES == 64
    return (few_vT)__builtin_ia32_pmovTRUNCATION512_mask(v, (x86_few_vT){0}, -1);
#else
    const vU sources = lane_numbers_vU() * (4 / sizeof(T));
    return (union { vT all; few_vT first; }){SHUFFLED(T, (vT)v, sources)}.first;
#endif
}

INLINE vi32 gather_wide_vT(const T *from, i64 stride, int lanes) {
    vi32 v = {0};
    UNROLLED for (int lane = 0; lane < lanes; lane++) v[lane] = from[lane * stride];
    return v;
}

INLINE void scatter_wide_vT(T *to, i64 stride, int lanes, vi32 v) {
    UNROLLED for (int lane = 0; lane < lanes; lane++) to[lane * stride] = v[lane];
}

INLINE vi32 load_wide_vT(const T *from) {
#if defined(__clang__) || VECTOR_BYTES == 64
    return widened_vT(*(const few_vT *)from);
#else
    return gather_wide_vT(from, 1, LANES(i32));
#endif
}

INLINE void store_wide_vT(T *to, vi32 v) { *(few_vT *)to = narrowed_vT(v); }

INLINE vi32 gather_some_wide_vT(const T *from, i64 stride, i64 lanes) {
    if (__builtin_constant_p(lanes)) return gather_wide_vT(from, stride, lanes);
    vi32 v = {0};
    for (i32 lane = 0; lane < lanes; lane++)
        v = select_vi32(lane_numbers_vi32() == lane, splat_vi32(from[lane * stride]), v);
    return v;
}

INLINE void scatter_some_wide_vT(T *to, i64 stride, i64 lanes, vi32 v) {
    for (i64 lane = 0; lane < lanes; lane++) to[lane * stride] = v[lane];
}

INLINE vi32 load_some_wide_vT(const T *from, i64 lanes) {
#ifdef HAS_NARROW_MASKS
    const x86_few_vT none = {0};
    return widened_vT((few_vT)__builtin_ia32_loaddquFEW_mask((const void *)from, none, (1 << lanes) - 1));
#else
    return gather_some_wide_vT(from, 1, lanes);
#endif
}

INLINE void store_some_wide_vT(T *to, i64 lanes, vi32 v) {
#ifdef HAS_NARROW_MASKS
    __builtin_ia32_storedquFEW_mask((void *)to, (x86_few_vT)narrowed_vT(v), (1 << lanes) - 1);
#else
    scatter_some_wide_vT(to, 1, lanes, v);
#endif
}

/* For a table of bytes that fills up to four vectors. */
INLINE vi32 look_up_short_vT(const T *table, int size, vi32 offsets, i64 lanes) {
#if defined(HAS_NARROW_MASKS) && defined(__AVX512VBMI__)
    vT parts[4];
    UNROLLED for (int at = 0; at < 4; at++) parts[at] = part_of_table_vT(table, size, 64 * at);
    const vi32 low = (vi32)__builtin_shuffle(parts[0], parts[1], (vU)offsets);
    const vi32 high = (vi32)__builtin_shuffle(parts[2], parts[3], (vU)offsets);
    return wrapped_vT(size <= 128 ? low : select_vi32(offsets < 128, low, high));
#else
    vi32 v = {0};
    UNROLLED for (int lane = 0; lane < LANES(i32); lane++)
        if (lane < lanes) v[lane] = table[offsets[lane]];
    return v;
#endif
}

/* What is left of an i32 that has been cast to this type. */
INLINE vi32 wrapped_vT(vi32 v) {
    const int spare = 32 - 8 * sizeof(T);
    return LEAST < 0 ? (vi32)((vu32)v << spare) >> spare : v & GREATEST;
}

/* Between floats and the bits of halves. Only a float that has been rounded can be narrowed. */
INLINE vf32 widen_vbf16(vi32 bits) { return (vf32)((vu32)bits << 16); }

INLINE vi32 narrow_vbf16(vf32 x) { return (vi32)((vu32)x >> 16); }

INLINE vf32 round_vbf16(vf32 x) {
    const vu32 bits = (vu32)x, nearest = bits + 0x7fff + (bits >> 16 & 1);
    return (vf32)(select_vu32(x != x, bits | 0x400000, nearest) & 0xffff0000);
}

INLINE vf32 load_vbf16(const u16 *from) { return widen_vbf16(load_wide_vu16(from)); }

INLINE void store_vbf16(u16 *to, vf32 x) { store_wide_vu16(to, narrow_vbf16(x)); }

/* Without instructions for them, these do as `widen_f16` and `narrow_f16`. */
INLINE vf32 floats_of_halves(few_vu16 few) {
#if defined(HAS_NEON)
    return vcvt_f32_f16((float16x4_t)few);
#elif defined(__F16C__) && defined(__clang__)
    typedef __fp16 Halves __attribute__((vector_size(sizeof few)));
    return __builtin_convertvector((Halves)few, vf32);
#elif defined(__AVX512F__) && VECTOR_BYTES == 64 && !defined(__clang__)
    return __builtin_ia32_vcvtph2ps512_mask((x86_few_vu16)few, (vf32){0}, -1, 4);
#elif defined(__F16C__) && VECTOR_BYTES == 32
    return __builtin_ia32_vcvtph2ps256((x86_few_vu16)few);
#else
    const vi32 x = widened_vu16(few), size = x & 0x7fff;
    const vi32 large = (size << 13) + (112 << 23) + ((size >= 0x7c00) & 112 << 23);
    const vi32 small = (vi32)(__builtin_convertvector(size, vf32) * 0x1p-24f);
    return (vf32)((vu32)(x & 0x8000) << 16 | (vu32)select_vi32(size < 0x400, small, large));
#endif
}

INLINE few_vu16 halves_of_floats(vf32 x) {
#if defined(HAS_NEON)
    return (few_vu16)vcvt_f16_f32(x);
#elif defined(__AVX512F__) && VECTOR_BYTES == 64
    return (few_vu16)__builtin_ia32_vcvtps2ph512_mask(x, 0, (x86_few_vu16){0}, -1);
#elif defined(__F16C__) && VECTOR_BYTES == 32
    return (few_vu16)__builtin_ia32_vcvtps2ph256(x, 0);
#else
    const vu32 size = (vu32)x & INT32_MAX, small = (vu32)((vf32)size + 0.5f) - (126u << 23);
    const vu32 normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const vu32 special = 0x7c00 | ((vu32)(x != x) & 0x200);
    const vu32 finite = select_vu32((vi32)size < 113 << 23, small, normal);
    const vu32 result = select_vu32((vi32)size >= 143 << 23, special, finite);
    return narrowed_vu16((vi32)(((vu32)x >> 16 & 0x8000) | result));
#endif
}

INLINE vf32 widen_vf16(vi32 bits) { return floats_of_halves(narrowed_vu16(bits)); }

INLINE vi32 narrow_vf16(vf32 x) { return widened_vu16(halves_of_floats(x)); }

INLINE vf32 round_vf16(vf32 x) { return floats_of_halves(halves_of_floats(x)); }

INLINE vf32 load_vf16(const u16 *from) { return floats_of_halves(*(const few_vu16 *)from); }

INLINE void store_vf16(u16 *to, vf32 x) { *(few_vu16 *)to = halves_of_floats(x); }

/* Between masks and bools of one byte. */
INLINE vi32 load_mask_vi32(const u8 *from) { return load_wide_vu8(from) != 0; }

INLINE void store_mask_vi32(u8 *to, vi32 mask) { store_wide_vu8(to, -mask); }

INLINE vi64 load_mask_vi64(const u8 *from) {
    u64 bytes = 0;
    memcpy(&bytes, from, LANES(i64));
    return (vi64)((splat_vu64(bytes) & splat_vu64(0xff) << 8 * lane_numbers_vu64()) != 0);
}

INLINE void store_mask_vi64(u8 *to, vi64 mask) {
    const few_vu8 bytes = narrowed_vu8(JOINED(vi64, vi32, -mask, -mask));
    memcpy(to, &bytes, LANES(i64));
}
