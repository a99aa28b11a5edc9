/* Long sorts. */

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
