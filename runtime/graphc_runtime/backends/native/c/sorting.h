/* Sorts of more than a few elements. */

/* Stable, and by one byte of the keys at a time. `order` may be null. */
KERNEL void radix_sort_T(T *values, T *spare_values, i64 *order, i64 *spare_order, const T *x,
                         i64 n, int is_descending) {
    const U flip = (U)-is_descending, first = sort_key_T(x[0]);
    U varying = 0;
    for (i64 i = 0; i < n; i++) varying |= sort_key_T(x[i]) ^ first;
    int shifts[sizeof(T) + 1] = {0}, passes = 0;
    for (int shift = 0; shift < 8 * (int)sizeof(T); shift += 8)
        if ((u8)(varying >> shift)) shifts[passes++] = shift;
    if (!passes) passes = 1;
    size_t counts[256] = {0}, places[256];
    for (i64 i = 0; i < n; i++) counts[(u8)((sort_key_T(x[i]) ^ flip) >> shifts[0])]++;
    /* The last pass has to write the results. */
    if (passes % 2 == 0) { SWAP(values, spare_values); SWAP(order, spare_order); }
    for (int pass = 0; pass < passes; pass++) {
        for (size_t byte = 0, total = 0; byte < 256; byte++)
            places[byte] = total, total += counts[byte], counts[byte] = 0;
        const int shift = shifts[pass], next = shifts[pass + 1];
        for (i64 i = 0; i < n; i++) {
            const T value = x[i];
            const U key = sort_key_T(value) ^ flip;
            const size_t place = places[(u8)(key >> shift)]++;
            counts[(u8)(key >> next)]++;
            values[place] = value;
            if (order) order[place] = pass ? spare_order[i] : i;
        }
        x = values;
        SWAP(values, spare_values); SWAP(order, spare_order);
    }
}

/* The first index from `i` on whose key, once flipped, is below the bound; or else `n`. */
INLINE i64 first_below_T(const T *x, i64 i, i64 n, U flip, U bound) {
    for (U any = 0; i + 16 <= n; i += 16) {
        for (int at = 0; at < 16; at++) any |= (U)(sort_key_T(x[i + at]) ^ flip) < bound;
        if (any) break;
    }
    while (i < n && (U)(sort_key_T(x[i]) ^ flip) >= bound) i++;
    return i;
}

/* The indices of the first `k` in order. Those that may yet be among them are collected, and cut
   down to `k` whenever there are `most`. `values` and `indices` have room for three times that. */
KERNEL void select_first_T(i64 *found, T *values, i64 *indices, const T *x, i64 n, i64 k, i64 most,
                           int is_descending) {
    T *const sorted = values + most;
    i64 *const order = indices + most;
    const U flip = (U)-is_descending;
    i64 count = 0, i = 0;
    for (; count < most && i < n; count++, i++) values[count] = x[i], indices[count] = i;
    for (;;) {
        radix_sort_T(sorted, sorted + most, order, order + most, values, count, is_descending);
        for (i64 at = 0; at < k; at++) found[at] = indices[order[at]];
        if (i == n) return;
        for (count = 0; count < k; count++) values[count] = sorted[count], indices[count] = found[count];
        const U bound = sort_key_T(sorted[k - 1]) ^ flip;
        for (; count < most && (i = first_below_T(x, i, n, flip, bound)) < n; count++, i++)
            values[count] = x[i], indices[count] = i;
    }
}

/* A bitonic network on vectors of keys, which have room for `2 n`. Equal values cannot be told
   apart, so it need not be stable. */
KERNEL void network_sort_T(T *values, M *keys, const T *x, i64 n, int is_descending) {
    i64 room = LANES(T);
    while (room < n) room *= 2;
    const M flip = -is_descending;
    const vM lanes = lane_numbers_vM();
    for (i64 i = 0; i < n; i++) keys[i] = signed_key_T(x[i]) ^ flip;
    for (i64 i = n; i < room; i++) keys[i] = (M)((U)-1 >> 1);
    for (i64 run = LANES(T); run <= room; run *= 2) {
        for (i64 apart = run / 2; apart >= LANES(T); apart /= 2)
            for (i64 i = 0; i < room; i = (i + LANES(T) + apart) & ~apart) {
                const vM a = load_vM(keys + i), b = load_vM(keys + i + apart);
                const vM stays = (a < b) ^ (M)-((i & run) != 0);
                store_vM(keys + i, select_vM(stays, a, b));
                store_vM(keys + i + apart, select_vM(stays, b, a));
            }
        for (i64 i = 0; i < room; i += LANES(T)) {
            vM a = load_vM(keys + i);
            UNROLLED for (int length = 2; length <= LANES(T); length *= 2) {
                if (length < LANES(T) && run > LANES(T)) continue;
                const vM falls = ((lanes + (M)i) & (M)(length < LANES(T) ? length : run)) != 0;
                UNROLLED for (int apart = length / 2; apart; apart /= 2) {
                    const vM b = swapped_vM(a, apart);
                    a = select_vM((a < b) ^ falls ^ ((lanes & apart) != 0), a, b);
                }
            }
            store_vM(keys + i, a);
        }
    }
    for (i64 i = 0; i < n; i++) values[i] = from_signed_key_T(keys[i] ^ flip);
}
