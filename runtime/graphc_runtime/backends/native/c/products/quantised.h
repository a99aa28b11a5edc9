/* Rows of DEPTH quantised weights, in blocks of BLOCK. Each BYTE holds FIELDS numbers of BITS bits.
   A vector has one field of consecutive bytes, so the weights come in another order than they have:
   of each run of LANES * FIELDS, first all those in a byte's lowest field. LOAD_BYTES gives each
   byte a lane. */

#if VECTOR_BYTES
INLINE vf32 as_floats(vi32 numbers) { return __builtin_convertvector(numbers, vf32); }
#else
INLINE vf32 as_floats(vi32 numbers) { return numbers; }
#endif

INLINE vi32 field_of(vi32 numbers, int field) {
    const int sign = IS_SIGNED << (BITS - 1);
    if (field == FIELDS - 1) return numbers >> BITS * field;
    return ((numbers >> BITS * field & ((1 << BITS) - 1)) ^ sign) - sign;
}

/* If a vector can hold all the levels of a block, one shuffle picks them. */
INLINE vf32 weights_of(vi32 numbers, int field, f32 scale, f32 zero) {
#if VECTOR_BYTES && !defined(__clang__)
    if (1 << BITS <= LANES(f32))
        return SHUFFLED(f32, (as_floats(field_of(lane_numbers_vi32(), 0)) - zero) * scale,
                        numbers >> BITS * field);
#endif
    return (as_floats(field_of(numbers, field)) - zero) * scale;
}

/* `scales` and `zeros` have one for each block. Without ZEROS, the latter are not read. */
INLINE void dequantise_rows(f32 *out, const BYTE *q, const f32 *scales, const f32 *zeros, i64 rows) {
    for (i64 block = 0; block < rows * (DEPTH / BLOCK); block++)
        for (int at = 0; at < BLOCK / FIELDS; at += LANES(f32), q += LANES(f32))
            UNROLLED for (int field = 0; field < FIELDS; field++, out += LANES(f32))
                store_vf32(out, weights_of(LOAD_BYTES(q), field, scales[block], ZEROS ? zeros[block] : 0));
}

/* The product of each row with `x`, which has the order of the weights. Four rows at a time share
   its loads, and fill the pipeline. */
INLINE void quantised_dots(f32 *out, const f32 *x, const BYTE *q, const f32 *scales,
                           const f32 *zeros, i64 rows) {
    enum { BLOCKS = DEPTH / BLOCK, BYTES = DEPTH / FIELDS, AHEAD = 2048 };
    for (i64 top = 0; top < rows; top += 4) {
        vf32 sums[4][FIELDS];
        memset(sums, 0, sizeof sums);
        for (int block = 0; block < BLOCKS; block++)
            for (int at = block * (BLOCK / FIELDS); at < (block + 1) * (BLOCK / FIELDS); at += LANES(f32)) {
#if VECTOR_BYTES
                __builtin_prefetch((const void *)((uintptr_t)(q + (top * BYTES + 4 * at)) + AHEAD + 4 * BYTES));
#endif
                UNROLLED for (int m = 0; m < 4; m++) {
                    const i64 row = rows % 4 ? minimum_i64(top + m, rows - 1) : top + m;
                    const f32 scale = scales[row * BLOCKS + block];
                    const f32 zero = ZEROS ? zeros[row * BLOCKS + block] : 0;
                    const vi32 numbers = LOAD_BYTES(q + row * BYTES + at);
                    UNROLLED for (int field = 0; field < FIELDS; field++)
                        sums[m][field] = fma_vf32(weights_of(numbers, field, scale, zero),
                                                  load_vf32(x + at * FIELDS + field * LANES(f32)),
                                                  sums[m][field]);
                }
            }
        UNROLLED for (int m = 0; m < 4; m++) {
            vf32 sum = sums[m][0];
            UNROLLED for (int field = 1; field < FIELDS; field++) sum += sums[m][field];
            UNROLLED for (int half = LANES(f32) / 2; half; half /= 2) sum += swapped_vf32(sum, half);
            if (top + m < rows) out[top + m] = LANE(sum, 0);
        }
    }
}

/* Adds the four products of the bytes in each lane: those of `plain` have no signs. */
INLINE vi32 add_byte_products(vi32 plain, vi32 signs, vi32 sums) {
#if (defined(__AVX512VNNI__) && VECTOR_BYTES == 64) || \
    (defined(__AVX512VNNI__) && defined(__AVX512VL__) && VECTOR_BYTES == 32)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(plain), "v"(signs));
#elif defined(__AVXVNNI__) && VECTOR_BYTES == 32
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(plain), "x"(signs));
#elif defined(HAS_NEON) && defined(__ARM_FEATURE_MATMUL_INT8)
    sums = (vi32)vusdotq_s32((int32x4_t)sums, (uint8x16_t)plain, (int8x16_t)signs);
#elif (defined(__AVX2__) && VECTOR_BYTES == 32) || (defined(__SSE2__) && VECTOR_BYTES == 16)
    /* The instruction for bytes would saturate, so the even and odd ones each get 16 bits. */
    typedef short Pairs __attribute__((vector_size(VECTOR_BYTES)));
    typedef unsigned short PlainPairs __attribute__((vector_size(VECTOR_BYTES)));
    const Pairs x[] = {(Pairs)plain & 255, (Pairs)((PlainPairs)plain >> 8)};
    const Pairs y[] = {(Pairs)((PlainPairs)signs << 8) >> 8, (Pairs)signs >> 8};
#if VECTOR_BYTES == 32
    sums += (vi32)__builtin_ia32_pmaddwd256(x[0], y[0]) + (vi32)__builtin_ia32_pmaddwd256(x[1], y[1]);
#else
    sums += (vi32)__builtin_ia32_pmaddwd128(x[0], y[0]) + (vi32)__builtin_ia32_pmaddwd128(x[1], y[1]);
#endif
#else
    UNROLLED for (int shift = 0; shift < 32; shift += 8)
        sums += (plain >> shift & 255) * (((signs >> shift & 255) ^ 128) - 128);
#endif
    return sums;
}

INLINE vi32 add_turned_byte_products(vi32 signs, vi32 plain, vi32 sums) {
    return add_byte_products(plain, signs, sums);
}
