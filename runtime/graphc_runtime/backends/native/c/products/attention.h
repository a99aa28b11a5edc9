/* Attention for some queries of one head. It takes a block of keys at a time, and corrects the sums
   so far whenever a block has a greater score. Keys have DEPTH elements of the type KEY, and values
   WIDTH of the type VALUE. A tile has HEIGHT rows of two vectors, and a block KEYS keys. */

/* A `row` is the stride from one query or key to the next, and a `step` that within a row. */
typedef struct {
    T *out;
    const T *queries, *bias;
    const KEY *keys;
    const VALUE *values;
    const u8 *mask;
    i64 out_row, query_row, key_row, key_step, value_row, value_step;
    i64 bias_row, bias_step, mask_row, mask_step;
    i64 length, clear, end;
    T fill;
} Head_T;

INLINE vT part_T(const T *from, i64 left) {
    return left >= LANES(T) ? load_vT(from) : load_some_vT(from, left);
}

/* The keys from `first` as dense rows of T, in place if they are that already. */
INLINE const T *key_rows_T(Head_T head, i64 first, i64 count, T *room, i64 *row) {
    const KEY *from = head.keys + first * head.key_row;
    if (sizeof(KEY) == sizeof(T) && head.key_step == 1) return *row = head.key_row, (const T *)from;
    for (i64 key = 0; key < count; key++)
        for (int at = 0; at < DEPTH; at++)
            room[key * DEPTH + at] = WIDE_KEY(from[key * head.key_row + at * head.key_step]);
    return *row = DEPTH, room;
}

INLINE const T *value_rows_T(Head_T head, i64 first, i64 count, T *room, i64 *row) {
    const VALUE *from = head.values + first * head.value_row;
    if (sizeof(VALUE) == sizeof(T) && head.value_step == 1)
        return *row = head.value_row, (const T *)from;
    for (i64 key = 0; key < count; key++)
        for (int at = 0; at < WIDTH; at++)
            room[key * WIDTH + at] = WIDE_VALUE(from[key * head.value_row + at * head.value_step]);
    return *row = WIDTH, room;
}

/* `scores` has a place for each of `queries` in turn, for each key. */
INLINE void hide_T(Head_T head, T *scores, i64 places, i64 queries, i64 first, i64 count) {
    for (i64 key = maximum_i64(first, head.clear); key < first + count; key++) {
        T *const own = scores + (key - first) * places;
        for (i64 query = 0; head.bias && query < (head.bias_row ? queries : places); query++)
            own[query] += head.bias[query * head.bias_row + key * head.bias_step];
        for (i64 query = 0; head.mask && query < (head.mask_row ? queries : places); query++)
            own[query] = head.mask[query * head.mask_row + key * head.mask_step] ? own[query] : head.fill;
    }
}

/* How many keys to take next. Those from `end` on count only for a query that has met no score far
   above theirs. */
INLINE i64 next_count_T(Head_T head, i64 key, const T *peaks, i64 queries) {
    i64 end = head.end;
    for (i64 query = 0; key >= head.end && query < queries; query++)
        if (!(peaks[query] > head.fill + 1000)) end = head.length;
    return minimum_i64(end - key, KEYS);
}

/* What to take from the scores, which may all be -inf so far. */
INLINE vT shift_T(vT peak) { return select_vT((vM)(peak == -(T)INFINITY), splat_vT(0), peak); }

/* out = out * kept + left @ right, or just the product. It may write up to a whole tile. */
INLINE void tiles_T(vT (*out)[2], const vT *kept, i64 rows, const T *left, i64 row, i64 step,
                    vT (*right)[2], i64 depth) {
    for (i64 top = 0; top < rows; top += HEIGHT) {
        vT sums[HEIGHT][2];
        const T *from[HEIGHT];
        UNROLLED for (int m = 0; m < HEIGHT; m++) {
            from[m] = left + (rows % HEIGHT ? minimum_i64(top + m, rows - 1) : top + m) * row;
            UNROLLED for (int n = 0; n < 2; n++)
                sums[m][n] = kept ? out[top + m][n] * kept[n] : splat_vT(0);
        }
        for (i64 k = 0; k < depth; k++)
            UNROLLED for (int m = 0; m < HEIGHT; m++)
                UNROLLED for (int n = 0; n < 2; n++)
                    sums[m][n] = fma_vT(splat_vT(from[m][k * step]), right[k][n], sums[m][n]);
        UNROLLED for (int m = 0; m < HEIGHT; m++)
            UNROLLED for (int n = 0; n < 2; n++) out[top + m][n] = sums[m][n];
    }
}

/* Each lane is a query, so keys and values need no packing, and no sum crosses the lanes. */
INLINE void attend_together_T(Head_T head, i64 queries) {
    enum { PLACES = 2 * LANES(T), SUMS = (WIDTH + HEIGHT - 1) / HEIGHT * HEIGHT };
    vT turned[DEPTH][2], scores[KEYS][2], sums[SUMS][2], peaks[2], totals[2], kept[2];
    T room[KEYS * (DEPTH > WIDTH ? DEPTH : WIDTH)];
    if (queries < PLACES) memset(turned, 0, sizeof turned);
    for (i64 query = 0; query < queries; query++)
        UNROLLED_BY_4 for (int at = 0; at < DEPTH; at++)
            ((T *)turned)[at * PLACES + query] = head.queries[query * head.query_row + at];
    memset(sums, 0, sizeof sums);
    for (int n = 0; n < 2; n++) peaks[n] = splat_vT(-INFINITY), totals[n] = splat_vT(0);
    i64 count, row;
    for (i64 key = 0; (count = next_count_T(head, key, (T *)peaks, queries)) > 0; key += count) {
        const T *from = key_rows_T(head, key, count, room, &row);
        tiles_T(scores, 0, count, from, row, 1, turned, DEPTH);
        hide_T(head, (T *)scores, PLACES, queries, key, count);
        vT peak[2] = {peaks[0], peaks[1]};
        for (i64 at = 0; at < count; at++)
            UNROLLED for (int n = 0; n < 2; n++) peak[n] = maximum_vT(peak[n], scores[at][n]);
        for (int n = 0; n < 2; n++) {
            const vT shift = shift_T(peak[n]);
            kept[n] = exp_vT(peaks[n] - shift), peaks[n] = peak[n];
            vT total = splat_vT(0);
            for (i64 at = 0; at < count; at++) total += scores[at][n] = exp_vT(scores[at][n] - shift);
            totals[n] = fma_vT(totals[n], kept[n], total);
        }
        from = value_rows_T(head, key, count, room, &row);
        tiles_T(sums, kept, WIDTH, from, 1, row, scores, count);
    }
    for (int n = 0; n < 2; n++) {
        const vT share = head.length ? 1 / totals[n] : totals[n];
        for (int at = 0; at < WIDTH; at++) sums[at][n] *= share;
    }
    for (i64 query = 0; query < queries; query++)
        UNROLLED_BY_4 for (int at = 0; at < WIDTH; at++)
            head.out[query * head.out_row + at] = ((T *)sums)[at * PLACES + query];
}

/* Each lane gets the sum of one of the vectors. */
INLINE vT totals_T(vT *sums) {
    UNROLLED for (int half = LANES(T) / 2; half; half /= 2)
        UNROLLED for (int at = 0; at < half; at++) {
            const vM is_upper = (vM)((lane_numbers_vM() & half) != 0);
            const vT low = sums[at], high = sums[at + half];
            sums[at] = select_vT(is_upper, high, low) + swapped_vT(select_vT(is_upper, low, high), half);
        }
    return sums[0];
}

/* One query, whose elements are the lanes. */
INLINE void attend_alone_T(Head_T head) {
    enum { SUMS = (WIDTH + LANES(T) - 1) / LANES(T) };
    vT sums[SUMS], peak = splat_vT(-INFINITY), total = splat_vT(0);
    T scores[KEYS], room[KEYS * (DEPTH > WIDTH ? DEPTH : WIDTH)], greatest = -INFINITY;
    UNROLLED for (int n = 0; n < SUMS; n++) sums[n] = splat_vT(0);
    i64 count, row;
    for (i64 key = 0; (count = next_count_T(head, key, &greatest, 1)) > 0; key += count) {
        const T *from = key_rows_T(head, key, count, room, &row);
        for (i64 top = 0; top < count; top += LANES(T)) {
            vT products[LANES(T)];
            UNROLLED for (int m = 0; m < LANES(T); m++) {
                const T *const own = from + minimum_i64(top + m, count - 1) * row;
                products[m] = splat_vT(0);
                UNROLLED for (int at = 0; at < DEPTH; at += LANES(T))
                    products[m] = fma_vT(part_T(head.queries + at, DEPTH - at),
                                         part_T(own + at, DEPTH - at), products[m]);
            }
            store_vT(scores + top, totals_T(products));
        }
        hide_T(head, scores, 1, 1, key, count);
        for (i64 at = count; at % LANES(T); at++) scores[at] = -INFINITY;
        const vT before = peak;
        for (i64 at = 0; at < count; at += LANES(T)) peak = maximum_vT(peak, load_vT(scores + at));
        UNROLLED for (int half = LANES(T) / 2; half; half /= 2)
            peak = maximum_vT(peak, swapped_vT(peak, half));
        const vT shift = shift_T(peak), kept = exp_vT(before - shift);
        greatest = LANE(peak, 0), total *= kept;
        for (i64 at = 0; at < count; at += LANES(T)) {
            const vT shares = exp_vT(load_vT(scores + at) - shift);
            store_vT(scores + at, shares), total += shares;
        }
        from = value_rows_T(head, key, count, room, &row);
        UNROLLED for (int n = 0; n < SUMS; n++) sums[n] *= kept;
        for (i64 at = 0; at < count; at++)
            UNROLLED for (int n = 0; n < SUMS; n++)
                sums[n] = fma_vT(splat_vT(scores[at]),
                                 part_T(from + at * row + n * LANES(T), WIDTH - n * LANES(T)), sums[n]);
    }
    UNROLLED for (int half = LANES(T) / 2; half; half /= 2) total += swapped_vT(total, half);
    UNROLLED for (int n = 0; n < SUMS; n++) sums[n] = head.length ? sums[n] / total : sums[n];
    memcpy(head.out, sums, WIDTH * sizeof(T));
}
