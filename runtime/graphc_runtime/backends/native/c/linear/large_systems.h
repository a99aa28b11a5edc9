/* Factors of one large matrix, in place. Each halves its columns until a panel is left, so
   nearly all the work is in products, which go by tiles of ROWS rows. */

INLINE i64 half_T(i64 n) { return (n + 2 * PANEL - 1) / (2 * PANEL) * PANEL; }

/* Negated, and with zeros up to `width`. */
INLINE void pack_T(
    T *to, i64 width, const T *from, i64 down, i64 across, i64 depth, i64 columns
) {
    for (i64 k = 0; k < depth; k++, to += width, from += down) {
        if (across == 1 && columns == width) {
            for (i64 j = 0; j < width; j += LANES(T)) store_vT(to + j, -load_vT(from + j));
            continue;
        }
        for (i64 j = 0; j < width; j += LANES(T)) store_vT(to + j, (vT){0});
        for (i64 j = 0; j < columns; j++) to[j] = -from[j * across];
    }
}

/* out -= left @ right, perhaps only on and below the diagonal. The last tile may start above
   `left`, where every caller has a panel's rows. */
KERNEL void subtract_product_T(
    T *out, i64 next, i64 rows, i64 columns, i64 depth, int is_lower,
    const T *left, i64 down, i64 across, const T *right, i64 right_down, i64 right_across
) {
    enum { DEPTH = 128, HEIGHT = 64 * ROWS, WIDTH = 2 * LANES(T) };
    _Alignas(64) T packed[DEPTH * WIDTH];
    T edge[ROWS * WIDTH];
    for (i64 k = 0; k < depth; k += DEPTH)
    for (i64 top = 0; top < rows; top += HEIGHT) {
        const i64 steps = minimum_i64(DEPTH, depth - k);
        const i64 bottom = minimum_i64(top + HEIGHT, rows);
        for (i64 j = 0; j < columns && !(is_lower && j >= bottom); j += WIDTH) {
            const i64 count = minimum_i64(WIDTH, columns - j);
            const i64 width = count > LANES(T) ? WIDTH : LANES(T);
            const T *from = right + k * right_down + j * right_across;
            pack_T(packed, width, from, right_down, right_across, steps, count);
            for (i64 i = is_lower ? maximum_i64(top, j) : top; i < bottom; i += ROWS) {
                const i64 first = minimum_i64(i, bottom - ROWS);
                const int is_whole = first == i && count == width;
                (width == WIDTH ? WIDE_TILE : NARROW_TILE)(
                    is_whole ? out + i * next + j : edge, left + first * down + k * across,
                    packed, steps, is_whole, is_whole ? next : WIDTH, down, across
                );
                for (i64 row = i; !is_whole && row < first + ROWS; row++)
                    for (i64 c = 0; c < count; c++)
                        out[row * next + j + c] += edge[(row - first) * WIDTH + c];
            }
        }
    }
}

/* y = (y - factors @ x) / divisor, where `x` has `count` rows of `length`. */
KERNEL void reduce_row_T(
    T *y, i64 length, const T *x, i64 next, i64 count, const T *factors, i64 step, T divisor
) {
    i64 i = 0;
    UNROLLED for (int vectors = 4; vectors; vectors /= 4) {
        for (; i + vectors * LANES(T) <= length; i += vectors * LANES(T)) {
            vT rest[4];
            UNROLLED for (int v = 0; v < vectors; v++) rest[v] = load_vT(y + i + v * LANES(T));
            for (i64 j = 0; j < count; j++) {
                const vT factor = splat_vT(-factors[j * step]);
                UNROLLED for (int v = 0; v < vectors; v++)
                    rest[v] = fma_vT(factor, load_vT(x + j * next + i + v * LANES(T)), rest[v]);
            }
            UNROLLED for (int v = 0; v < vectors; v++)
                store_vT(y + i + v * LANES(T), divisor == 1 ? rest[v] : rest[v] / divisor);
        }
    }
    for (; i < length; i++) {
        T rest = y[i];
        for (i64 j = 0; j < count; j++) rest -= factors[j * step] * x[j * next + i];
        y[i] = rest / divisor;
    }
}

/* `x` has `n` rows of `width`, `next` apart. `t` is a lower triangle with any strides. */
KERNEL void large_substitute_T(
    T *x, i64 next, i64 width, const T *t, i64 down, i64 across, i64 n, int is_unit
) {
    if (n <= PANEL) {
        for (i64 i = 0; i < n; i++) {
            const T divisor = is_unit ? 1 : t[i * (down + across)];
            reduce_row_T(x + i * next, width, x, next, i, t + i * down, across, divisor);
        }
        return;
    }
    const i64 half = half_T(n);
    T *rest = x + half * next;
    large_substitute_T(x, next, width, t, down, across, half, is_unit);
    subtract_product_T(
        rest, next, n - half, width, half, 0, t + half * down, down, across, x, next, 1
    );
    t += half * (down + across);
    large_substitute_T(rest, next, width, t, down, across, n - half, is_unit);
}

KERNEL void transpose_T(T *to, i64 to_next, const T *from, i64 next, i64 rows, i64 columns) {
    for (i64 top = 0; top < rows; top += PANEL)
        for (i64 j = 0; j < columns; j++)
            UNROLLED_BY_4 for (i64 i = top; i < minimum_i64(top + PANEL, rows); i++)
                to[j * to_next + i] = from[i * next + j];
}

INLINE void exchange_T(T *x, T *y, i64 count, i64 step) {
    i64 i = 0;
    for (; step == 1 && i + LANES(T) <= count; i += LANES(T)) {
        const vT was = load_vT(x + i);
        store_vT(x + i, load_vT(y + i)), store_vT(y + i, was);
    }
    for (; i < count; i++) {
        const T was = x[i * step];
        x[i * step] = y[i * step], y[i * step] = was;
    }
}

/* The `count` columns from `first`. A panel is factored in `work`, where its columns are dense. */
KERNEL void large_lu_T(T *a, i64 *order, i64 n, T *work, i64 first, i64 count) {
    T *corner = a + first * (n + 1);
    const i64 rows = n - first, half = half_T(count);
    if (count > PANEL) {
        large_lu_T(a, order, n, work, first, half);
        large_substitute_T(corner + half, n, count - half, corner, n, 1, half, 1);
        subtract_product_T(
            corner + half * (n + 1), n, rows - half, count - half, half, 0,
            corner + half * n, n, 1, corner + half, n, 1
        );
        large_lu_T(a, order, n, work, first + half, count - half);
        return;
    }
    for (i64 i = 0; !first && i < n; i++) order[i] = i;
    transpose_T(work, rows, corner, n, rows, count);
    for (i64 k = 0; k < count; k++) {
        T *column = work + k * rows;
        for (i64 j = 0; j < k; j++)
            for (i64 i = j + 1; i < k; i++) column[i] -= column[j] * work[j * rows + i];
        reduce_row_T(column + k, rows - k, work + k, rows, k, column, 1, 1);
        i64 best = k;
        T largest = 0;
        for (i64 i = k; i < rows; i++)
            if (SELDOM(abs_T(column[i]) > largest)) best = i, largest = abs_T(column[i]);
        if (best != k) {
            const i64 was = order[first + best];
            order[first + best] = order[first + k], order[first + k] = was;
            exchange_T(work + k, work + best, count, rows);
            exchange_T(a + (first + k) * n, a + (first + best) * n, n, 1);
        }
        if (largest) reduce_row_T(column + k + 1, rows - k - 1, work, 0, 0, work, 0, column[k]);
    }
    transpose_T(corner, n, work, rows, count, rows);
}

/* As `lu`. Gives whether all pivots were above 0. */
KERNEL int large_cholesky_T(T *a, i64 n, T *work, i64 first, i64 count) {
    T *corner = a + first * (n + 1);
    const i64 rows = n - first, half = half_T(count);
    if (count > PANEL) {
        if (!large_cholesky_T(a, n, work, first, half)) return 0;
        const T *below = corner + half * n;
        subtract_product_T(
            corner + half * (n + 1), n, rows - half, count - half, half, 1, below, n, 1, below, 1, n
        );
        return large_cholesky_T(a, n, work, first + half, count - half);
    }
    transpose_T(work, rows, corner, n, rows, count);
    for (i64 k = 0; k < count; k++) {
        T *pivot = work + k * (rows + 1);
        for (i64 j = 0; j < k; j++) *pivot -= square_T(work[j * rows + k]);
        if (!(*pivot > 0)) return 0;
        *pivot = sqrt(*pivot);
        reduce_row_T(pivot + 1, rows - k - 1, work + k + 1, rows, k, work + k, rows, *pivot);
    }
    transpose_T(corner, n, work, rows, count, rows);
    return 1;
}
