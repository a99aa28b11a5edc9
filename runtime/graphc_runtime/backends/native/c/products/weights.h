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

/* The weights of a layer are too few for the processor to learn in time where they go on. */
INLINE void fetch_early(const void *from, i64 ahead) {
#if VECTOR_BYTES
    __builtin_prefetch((const void *)((uintptr_t)from + ahead));
#endif
}

INLINE f32 total_of(vf32 sums) {
    UNROLLED for (int half = LANES(f32) / 2; half; half /= 2) sums += swapped_vf32(sums, half);
    return LANE(sums, 0);
}

/* Up to four rows share the loads of `x`, and fill the pipeline. */
INLINE void some_dots(f32 *out, const f32 *x, const BYTE *q, const f32 *scales, const f32 *zeros,
                      const int rows) {
    enum { BLOCKS = DEPTH / BLOCK, BYTES = DEPTH / FIELDS, RUN = LANES(f32) * FIELDS };
    vf32 sums[4][FIELDS];
    UNROLLED for (int m = 0; m < rows; m++)
        UNROLLED for (int field = 0; field < FIELDS; field++) sums[m][field] = splat_vf32(0);
    for (i64 block = 0; block < BLOCKS; block++)
        UNROLLED_BY_4 for (i64 run = 0; run < BLOCK / RUN; run++) {
            const i64 at = (block * (BLOCK / RUN) + run) * LANES(f32);
            fetch_early(q + rows * at, rows * BYTES + 4096);
            UNROLLED for (int m = 0; m < rows; m++) {
                const f32 scale = scales[m * BLOCKS + block];
                const f32 zero = ZEROS ? zeros[m * BLOCKS + block] : 0;
                const vi32 numbers = LOAD_BYTES(q + m * BYTES + at);
                UNROLLED for (int field = 0; field < FIELDS; field++)
                    sums[m][field] =
                        fma_vf32(weights_of(numbers, field, scale, zero),
                                 load_vf32(x + at * FIELDS + field * LANES(f32)), sums[m][field]);
            }
        }
    UNROLLED for (int m = 0; m < rows; m++) {
        vf32 sum = sums[m][0];
        UNROLLED for (int field = 1; field < FIELDS; field++) sum += sums[m][field];
        out[m] = total_of(sum);
    }
}

/* The product of each row with `x`, which has the order of the weights. */
INLINE void quantised_dots(f32 *out, const f32 *x, const BYTE *q, const f32 *scales,
                           const f32 *zeros, i64 rows) {
    enum { BLOCKS = DEPTH / BLOCK, BYTES = DEPTH / FIELDS };
    i64 m = 0;
    for (; m + 4 <= rows; m += 4)
        some_dots(out + m, x, q + m * BYTES, scales + m * BLOCKS, zeros + m * BLOCKS, 4);
    for (; m < rows; m++)
        some_dots(out + m, x, q + m * BYTES, scales + m * BLOCKS, zeros + m * BLOCKS, 1);
}

/* The same for rows of floats of the type STORED, which lie `step` apart. They come from four
   places, since memory serves several streams faster than one. */
INLINE void float_dots(f32 *out, const f32 *x, const STORED *weights, i64 step, i64 apart, i64 rows) {
    vf32 sums[4][2];
    UNROLLED for (int m = 0; m < rows; m++) sums[m][0] = sums[m][1] = splat_vf32(0);
    for (i64 at = 0; at < DEPTH; at += 2 * LANES(f32))
        UNROLLED for (int m = 0; m < rows; m++) {
            const STORED *const from = weights + m * apart * step + at;
            UNROLLED for (int n = 0; n < 2; n++) {
                if (n * LANES(f32) * sizeof *from % 64 == 0) fetch_early(from + n * LANES(f32), 2048);
                sums[m][n] = fma_vf32(LOAD_FLOATS(from + n * LANES(f32)),
                                      load_vf32(x + at + n * LANES(f32)), sums[m][n]);
            }
        }
    UNROLLED for (int m = 0; m < rows; m++) out[m * apart] = total_of(sums[m][0] + sums[m][1]);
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

/* Adds the two products of the bf16 numbers in each lane. Subnormal numbers count as 0. */
INLINE vf32 add_pair_products(vi32 x, vi32 y, vf32 sums) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(x), "v"(y));
    return sums;
}
