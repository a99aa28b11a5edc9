/* Factors of one large matrix of $T, in place. Each halves its columns until a panel is left, so
   nearly all the work is in products, which go by tiles of $ROWS rows. */

enum { @_DEPTH = 128, @_HEIGHT = 64 * $ROWS, @_WIDTH = 2 * LANES($T) };

INLINE i64 @_half(i64 n) { return (n + 2 * $PANEL - 1) / (2 * $PANEL) * $PANEL; }

/* Negated, and with zeros up to `width`. */
INLINE void @_pack(
    $T *to, i64 width, const $T *from, i64 down, i64 across, i64 depth, i64 columns
) {
    for (i64 k = 0; k < depth; k++, to += width, from += down) {
        if (across == 1 && columns == width) {
            for (i64 j = 0; j < width; j += LANES($T)) store_v$T(to + j, -load_v$T(from + j));
            continue;
        }
        for (i64 j = 0; j < width; j += LANES($T)) store_v$T(to + j, (v$T){0});
        for (i64 j = 0; j < columns; j++) to[j] = -from[j * across];
    }
}

/* out -= left @ right, perhaps only on and below the diagonal. The last tile may start above
   `left`, where every caller has a panel's rows. */
KERNEL void @_subtract_product(
    $T *out, i64 next, i64 rows, i64 columns, i64 depth, int is_lower,
    const $T *left, i64 down, i64 across, const $T *right, i64 right_down, i64 right_across
) {
    $T packed[@_DEPTH * @_WIDTH] __attribute__((aligned(64))), edge[$ROWS * @_WIDTH];
    for (i64 k = 0; k < depth; k += @_DEPTH)
    for (i64 top = 0; top < rows; top += @_HEIGHT) {
        const i64 steps = minimum_i64(@_DEPTH, depth - k);
        const i64 bottom = minimum_i64(top + @_HEIGHT, rows);
        for (i64 j = 0; j < columns && !(is_lower && j >= bottom); j += @_WIDTH) {
            const i64 count = minimum_i64(@_WIDTH, columns - j);
            const i64 width = count > LANES($T) ? @_WIDTH : LANES($T);
            const $T *from = right + k * right_down + j * right_across;
            @_pack(packed, width, from, right_down, right_across, steps, count);
            for (i64 i = is_lower ? maximum_i64(top, j) : top; i < bottom; i += $ROWS) {
                const i64 first = minimum_i64(i, bottom - $ROWS);
                const int is_whole = first == i && count == width;
                (width == @_WIDTH ? $WIDE_TILE : $NARROW_TILE)(
                    is_whole ? out + i * next + j : edge, left + first * down + k * across,
                    packed, steps, is_whole, is_whole ? next : @_WIDTH, down, across
                );
                for (i64 row = i; !is_whole && row < first + $ROWS; row++)
                    for (i64 c = 0; c < count; c++)
                        out[row * next + j + c] += edge[(row - first) * @_WIDTH + c];
            }
        }
    }
}

/* y = (y - factors @ x) / divisor, where `x` has `count` rows of `length`. */
KERNEL void @_reduce_row(
    $T *y, i64 length, const $T *x, i64 next, i64 count, const $T *factors, i64 step, $T divisor
) {
    i64 i = 0;
    UNROLLED for (int vectors = 4; vectors; vectors /= 4) {
        for (; i + vectors * LANES($T) <= length; i += vectors * LANES($T)) {
            v$T rest[4];
            UNROLLED for (int v = 0; v < vectors; v++) rest[v] = load_v$T(y + i + v * LANES($T));
            for (i64 j = 0; j < count; j++) {
                const v$T factor = splat_v$T(-factors[j * step]);
                UNROLLED for (int v = 0; v < vectors; v++)
                    rest[v] = fma_v$T(factor, load_v$T(x + j * next + i + v * LANES($T)), rest[v]);
            }
            UNROLLED for (int v = 0; v < vectors; v++)
                store_v$T(y + i + v * LANES($T), divisor == 1 ? rest[v] : rest[v] / divisor);
        }
    }
    for (; i < length; i++) {
        $T rest = y[i];
        for (i64 j = 0; j < count; j++) rest -= factors[j * step] * x[j * next + i];
        y[i] = rest / divisor;
    }
}

/* `x` has `n` rows of `width`, `next` apart. `t` is a lower triangle with any strides. */
KERNEL void @_substitute(
    $T *x, i64 next, i64 width, const $T *t, i64 down, i64 across, i64 n, int is_unit
) {
    if (n <= $PANEL) {
        for (i64 i = 0; i < n; i++) {
            const $T divisor = is_unit ? 1 : t[i * (down + across)];
            @_reduce_row(x + i * next, width, x, next, i, t + i * down, across, divisor);
        }
        return;
    }
    const i64 half = @_half(n);
    $T *rest = x + half * next;
    @_substitute(x, next, width, t, down, across, half, is_unit);
    @_subtract_product(
        rest, next, n - half, width, half, 0, t + half * down, down, across, x, next, 1
    );
    @_substitute(rest, next, width, t + half * (down + across), down, across, n - half, is_unit);
}

KERNEL void @_transpose($T *to, i64 to_next, const $T *from, i64 next, i64 rows, i64 columns) {
    for (i64 top = 0; top < rows; top += $PANEL)
        for (i64 j = 0; j < columns; j++)
            UNROLLED_BY_4 for (i64 i = top; i < minimum_i64(top + $PANEL, rows); i++)
                to[j * to_next + i] = from[i * next + j];
}

INLINE void @_exchange($T *x, $T *y, i64 count, i64 step) {
    i64 i = 0;
    for (; step == 1 && i + LANES($T) <= count; i += LANES($T)) {
        const v$T was = load_v$T(x + i);
        store_v$T(x + i, load_v$T(y + i)), store_v$T(y + i, was);
    }
    for (; i < count; i++) {
        const $T was = x[i * step];
        x[i * step] = y[i * step], y[i * step] = was;
    }
}

/* The `count` columns from `first`. A panel is factored in `work`, where its columns are dense. */
KERNEL void @_lu($T *a, i64 *order, i64 n, $T *work, i64 first, i64 count) {
    $T *corner = a + first * (n + 1);
    const i64 rows = n - first, half = @_half(count);
    if (count > $PANEL) {
        @_lu(a, order, n, work, first, half);
        @_substitute(corner + half, n, count - half, corner, n, 1, half, 1);
        @_subtract_product(
            corner + half * (n + 1), n, rows - half, count - half, half, 0,
            corner + half * n, n, 1, corner + half, n, 1
        );
        @_lu(a, order, n, work, first + half, count - half);
        return;
    }
    for (i64 i = 0; !first && i < n; i++) order[i] = i;
    @_transpose(work, rows, corner, n, rows, count);
    for (i64 k = 0; k < count; k++) {
        $T *column = work + k * rows;
        for (i64 j = 0; j < k; j++)
            for (i64 i = j + 1; i < k; i++) column[i] -= column[j] * work[j * rows + i];
        @_reduce_row(column + k, rows - k, work + k, rows, k, column, 1, 1);
        i64 best = k;
        $T largest = 0;
        for (i64 i = k; i < rows; i++)
            if (SELDOM(abs_$T(column[i]) > largest)) best = i, largest = abs_$T(column[i]);
        if (best != k) {
            const i64 was = order[first + best];
            order[first + best] = order[first + k], order[first + k] = was;
            @_exchange(work + k, work + best, count, rows);
            @_exchange(a + (first + k) * n, a + (first + best) * n, n, 1);
        }
        if (largest) @_reduce_row(column + k + 1, rows - k - 1, work, 0, 0, work, 0, column[k]);
    }
    @_transpose(corner, n, work, rows, count, rows);
}

/* As `lu`. Gives whether all pivots were above 0. */
KERNEL int @_cholesky($T *a, i64 n, $T *work, i64 first, i64 count) {
    $T *corner = a + first * (n + 1);
    const i64 rows = n - first, half = @_half(count);
    if (count > $PANEL) {
        if (!@_cholesky(a, n, work, first, half)) return 0;
        const $T *below = corner + half * n;
        @_subtract_product(
            corner + half * (n + 1), n, rows - half, count - half, half, 1, below, n, 1, below, 1, n
        );
        return @_cholesky(a, n, work, first + half, count - half);
    }
    @_transpose(work, rows, corner, n, rows, count);
    for (i64 k = 0; k < count; k++) {
        $T *pivot = work + k * (rows + 1);
        for (i64 j = 0; j < k; j++) *pivot -= square_$T(work[j * rows + k]);
        if (!(*pivot > 0)) return 0;
        *pivot = $SQRT(*pivot);
        @_reduce_row(pivot + 1, rows - k - 1, work + k + 1, rows, k, work + k, rows, *pivot);
    }
    @_transpose(corner, n, work, rows, count, rows);
    return 1;
}
