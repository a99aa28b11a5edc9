/* Householder's reflections, as routines for emit/routines.py.
   They work on `rows` that lie `stride` apart, and that zeros fill up to whole vectors. A
   reflector is such a row `v` with a number `tau`, and takes `x` to `x - tau (x . v) v`. It has
   zeros before its 1, so no loop needs a mask, and each may start at any vector before that. */

/* Long rows take an odd number of vectors, or their columns would all share one set of a cache. */
INLINE i64 stride_T(i64 length) {
    const i64 vectors = (length + LANES(T) - 1) / LANES(T);
    return (vectors | (vectors >= 16)) * LANES(T);
}

INLINE i64 vector_start_T(i64 at) { return at & -(i64)LANES(T); }

INLINE T total_T(vT x) {
    UNROLLED for (int apart = LANES(T) / 2; apart; apart /= 2) x += swapped_vT(x, apart);
    return LANE(x, 0);
}

INLINE void fill_T(T *x, i64 count, T value) {
    for (i64 i = 0; i < count; i++) x[i] = value;
}

INLINE void clear_T(T *x, i64 length) {
    for (i64 at = 0; at < length; at += LANES(T)) store_vT(x + at, (vT){0});
}

INLINE void multiply_T(T *x, i64 from, i64 to, T factor) {
    for (i64 at = from; at < to; at += LANES(T)) store_vT(x + at, load_vT(x + at) * factor);
}

/* The greatest magnitude, or NaN. */
INLINE T peak_T(const T *x, i64 from, i64 to) {
    vT peak = {0};
    for (i64 at = from; at < to; at += LANES(T)) peak = maximum_vT(abs_vT(load_vT(x + at)), peak);
    UNROLLED for (int apart = LANES(T) / 2; apart; apart /= 2)
        peak = maximum_vT(peak, swapped_vT(peak, apart));
    return LANE(peak, 0);
}

/* The power of two that brings `size` as near to 2 ** `exponent` as it can. */
INLINE T scale_towards_T(T size, int exponent) {
    const i64 wanted = size > 0 ? exponent - ilogb(size) : 0;
    return ldexp(1, maximum_i64(2 - MAX_EXP, minimum_i64(wanted, MAX_EXP - 2)));
}

INLINE void set_identity_T(T *rows, i64 count, i64 stride) {
    clear_T(rows, count * stride);
    for (i64 i = 0; i < count; i++) rows[i * stride + i] = 1;
}

/* Each of `count` rows times each of `others`. Long sums go in blocks, to stay accurate. */
INLINE void dots_T(T dots[4][4], const T *rows, int count, i64 stride, const T *v, int others,
                   i64 step, i64 from) {
    UNROLLED for (int i = 0; i < count; i++)
        UNROLLED for (int j = 0; j < others; j++) dots[i][j] = 0;
    for (i64 at = from; at < stride;) {
        vT sums[4][4];
        UNROLLED for (int i = 0; i < count; i++)
            UNROLLED for (int j = 0; j < others; j++) sums[i][j] = (vT){0};
        for (const i64 end = minimum_i64(stride, at + 256 * LANES(T)); at < end; at += LANES(T))
            UNROLLED for (int j = 0; j < others; j++) {
                const vT other = load_vT(v + j * step + at);
                UNROLLED for (int i = 0; i < count; i++)
                    sums[i][j] = fma_vT(load_vT(rows + i * stride + at), other, sums[i][j]);
            }
        UNROLLED for (int i = 0; i < count; i++)
            UNROLLED for (int j = 0; j < others; j++) dots[i][j] += total_T(sums[i][j]);
    }
}

ROUTINE T dot_T(const T *x, const T *y, i64 from, i64 stride) {
    T dots[4][4];
    dots_T(dots, x, 1, stride, y, 1, 0, from);
    return dots[0][0];
}

/* Turns `x` into the reflector that would clear it past `at`, and gives what would be left there.
   The signs are LAPACK's: that is opposite to `x[at]`, unless there is nothing to clear. */
ROUTINE T make_reflector_T(T *x, i64 at, i64 stride, T *tau) {
    const i64 from = vector_start_T(at);
    const vT lanes = lane_numbers_vT() - (T)(at - from);
    T head = x[at], scale = 1;
    clear_T(x, from);
    store_vT(x + from, select_vT(lanes > 0, load_vT(x + from), (vT){0}));
    T squares = dot_T(x, x, from, stride);
    if (!(squares > SMALLEST / EPSILON && squares + head * head < INFINITY)) {
        const T peak = peak_T(x, from, stride);
        if (peak == 0) return *tau = 0, head;
        scale = scale_towards_T(maximum_T(peak, fabs(head)), 0);
        multiply_T(x, from, stride, scale);
        head *= scale, squares = dot_T(x, x, from, stride);
    }
    const T left = -copysign(sqrt(head * head + squares), head);
    *tau = (left - head) / left;
    multiply_T(x, from, stride, 1 / (head - left));
    store_vT(x + from, select_vT(lanes == 0, splat_vT(1), load_vT(x + from)));
    return left / scale;
}

/* Reflects up to four rows by up to four reflectors, in two passes. `overlaps` has the products of
   the reflectors, which say how each changes what the later ones find. */
INLINE void reflect_tile_T(T *rows, int count, i64 stride, const T *v, const T *taus, int others,
                           int direction, T overlaps[4][4], i64 from) {
    T shares[4][4];
    dots_T(shares, rows, count, stride, v, others, direction * stride, from);
    UNROLLED for (int i = 0; i < count; i++)
        UNROLLED for (int j = 0; j < others; j++) {
            UNROLLED for (int k = 0; k < j; k++) shares[i][j] += shares[i][k] * overlaps[j][k];
            shares[i][j] *= -taus[j * direction];
        }
    for (i64 at = from; at < stride; at += LANES(T)) {
        vT x[4];
        UNROLLED for (int i = 0; i < count; i++) x[i] = load_vT(rows + i * stride + at);
        UNROLLED for (int j = 0; j < others; j++) {
            const vT other = load_vT(v + j * direction * stride + at);
            UNROLLED for (int i = 0; i < count; i++)
                x[i] = fma_vT(splat_vT(shares[i][j]), other, x[i]);
        }
        UNROLLED for (int i = 0; i < count; i++) store_vT(rows + i * stride + at, x[i]);
    }
}

/* `at` is the place of the reflector's 1. */
ROUTINE void reflect_T(T *rows, i64 count, i64 stride, const T *v, T tau, i64 at) {
    const i64 from = vector_start_T(at);
    if (tau == 0) return;
    for (; IS_LARGE && count >= 4; count -= 4, rows += 4 * stride)
        reflect_tile_T(rows, 4, stride, v, &tau, 1, 1, 0, from);
    for (; count > 0; count--, rows += stride)
        reflect_tile_T(rows, 1, stride, v, &tau, 1, 1, 0, from);
}

/* By `v` and the three reflectors after it, or before it. `at` is the first place of their 1s. */
ROUTINE void reflect_by_four_T(T *rows, i64 count, i64 stride, const T *v, const T *taus,
                               int direction, i64 at) {
    const i64 from = vector_start_T(at), step = direction * stride;
    const int height = REGISTERS >= 32 ? 4 : 2;
    T overlaps[4][4];
    for (int j = 1; j < 4; j++)
        for (int k = 0; k < j; k++)
            overlaps[j][k] = dot_T(v + j * step, v + k * step, from, stride);
    for (; count >= height; count -= height, rows += height * stride)
        reflect_tile_T(rows, height, stride, v, taus, 4, direction, overlaps, from);
    for (; count > 0; count--, rows += stride)
        reflect_tile_T(rows, 1, stride, v, taus, 4, direction, overlaps, from);
}

/* Applies the reflectors from the last to the first. Number `j` has its 1 at `j + shift`. It leaves
   the rows before its own alone if they began as the identity. */
ROUTINE void reflect_back_T(T *rows, i64 count, i64 stride, const T *v, const T *taus, i64 shift,
                            int is_identity) {
    i64 left = count - shift;
    for (; IS_LARGE && left >= 4 && count >= 16; left -= 4) {
        const i64 skipped = is_identity ? left - 4 : 0, j = left - 1;
        reflect_by_four_T(rows + skipped * stride, count - skipped, stride, v + j * stride,
                          taus + j, -1, left - 4 + shift);
    }
    for (i64 j = left - 1; j >= 0; j--) {
        const i64 skipped = is_identity ? j : 0;
        reflect_T(rows + skipped * stride, count - skipped, stride, v + j * stride, taus[j],
                  j + shift);
    }
}

/* The sum of the rows from `first` up to `last`, each times its weight and `factor`. */
ROUTINE void combine_T(T *sum, const T *rows, i64 first, i64 last, i64 stride, const T *weights,
                       T factor, i64 from) {
    clear_T(sum + from, stride - from);
    for (; IS_LARGE && first + 4 <= last; first += 4) {
        vT weight[4];
        UNROLLED for (int i = 0; i < 4; i++) weight[i] = splat_vT(weights[first + i] * factor);
        for (i64 at = from; at < stride; at += LANES(T)) {
            vT x = load_vT(sum + at);
            UNROLLED for (int i = 0; i < 4; i++)
                x = fma_vT(weight[i], load_vT(rows + (first + i) * stride + at), x);
            store_vT(sum + at, x);
        }
    }
    for (; first < last; first++)
        add_multiple_T(sum, weights[first] * factor, rows + first * stride, from, stride);
}

INLINE void add_multiple_T(T *x, T factor, const T *y, i64 from, i64 to) {
    for (i64 at = from; at < to; at += LANES(T))
        store_vT(x + at, fma_vT(splat_vT(factor), load_vT(y + at), load_vT(x + at)));
}

/* Leaves the diagonal of a symmetric matrix in `d`, what is beside it in `e`, and reflectors in the
   rows. `w` has room for a row. */
ROUTINE void tridiagonalize_T(T *rows, i64 n, i64 stride, T *d, T *e, T *taus, T *w) {
    for (i64 j = 0; j < n; j++) {
        T *const v = rows + j * stride;
        const i64 from = vector_start_T(j + 1);
        d[j] = v[j];
        if (j + 1 == n) break;
        e[j] = make_reflector_T(v, j + 1, stride, taus + j);
        if (taus[j] == 0) continue;
        combine_T(w, rows, j + 1, n, stride, v, -taus[j], from);
        add_multiple_T(w, -taus[j] / 2 * dot_T(w, v, from, stride), v, from, stride);
        for (i64 i = j + 1; i < n; i++) {
            T *const x = rows + i * stride;
            const vT of_w = splat_vT(v[i]), of_v = splat_vT(w[i]);
            for (i64 at = from; at < stride; at += LANES(T)) {
                const vT half = fma_vT(of_w, load_vT(w + at), load_vT(x + at));
                store_vT(x + at, fma_vT(of_v, load_vT(v + at), half));
            }
        }
    }
}

/* The `n` rows are the columns of a tall matrix. Leaves the diagonal in `d` and what is above it in
   `e`. The reflectors from the left replace the rows, and those from the right go to `across`. */
ROUTINE void bidiagonalize_T(T *rows, i64 n, i64 stride, T *d, T *e, T *taus, T *across,
                             T *across_taus, T *w) {
    for (i64 j = 0; j < n; j++) {
        T *const v = rows + j * stride, *const u = across + j * stride_T(n);
        const i64 from = vector_start_T(j + 1);
        d[j] = make_reflector_T(v, j, stride, taus + j);
        if (j + 1 == n) break;
        reflect_T(v + stride, n - j - 1, stride, v, taus[j], j);
        clear_T(u, stride_T(n));
        for (i64 i = j + 1; i < n; i++) u[i] = rows[i * stride + j];
        e[j] = make_reflector_T(u, j + 1, stride_T(n), across_taus + j);
        if (across_taus[j] == 0) continue;
        combine_T(w, rows, j + 1, n, stride, u, -across_taus[j], from);
        for (i64 i = j + 1; i < n; i++) add_multiple_T(rows + i * stride, u[i], w, from, stride);
    }
}
