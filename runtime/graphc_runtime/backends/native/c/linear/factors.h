/* The factors of one matrix `a` of `m` rows and `n` columns, as routines for emit/routines.py.
   A result that is null is not wanted. emitters/linear/factors.py says how much `work` there is. */

INLINE T *take_T(T **work, i64 count) { return (*work += count) - count; }

INLINE void copy_T(T *to, i64 to_step, const T *from, i64 from_step, i64 count, T factor) {
    for (i64 i = 0; i < count; i++) to[i * to_step] = from[i * from_step] * factor;
}

/* Element `j` of row `i` is `a[i * row_step + j * step]`. */
INLINE void load_rows_T(T *rows, i64 count, i64 length, const T *a, i64 row_step, i64 step) {
    const i64 stride = stride_T(length);
    clear_T(rows, count * stride);
    for (i64 i = 0; i < count; i++) copy_T(rows + i * stride, 1, a + i * row_step, step, length, 1);
}

/* Scales by a power of two, as far up as leaves room for sums of squares. Gives the factor that
   undoes it, or 0 if the rows are not finite. */
ROUTINE T normalize_T(T *rows, i64 size) {
    const T peak = peak_T(rows, 0, size);
    if (!(peak < INFINITY)) return 0;
    const T scale = scale_towards_T(peak, MAX_EXP / 2 - 24);
    multiply_T(rows, 0, size, scale);
    return 1 / scale;
}

KERNEL void spoil_T(T *result, i64 size) {
    if (result) fill_T(result, size, NAN);
}

/* Where `keys[at]` would stand in ascending order. */
INLINE i64 rank_T(const T *keys, i64 count, i64 at) {
    i64 rank = 0;
    for (i64 i = 0; i < count; i++)
        rank += (keys[i] < keys[at]) | ((keys[i] == keys[at]) & (i < at));
    return rank;
}

/* The sign of the first element that is nearly the largest. */
INLINE T leading_sign_T(const T *x, i64 length) {
    const T large = NEARLY_LARGEST * peak_T(x, 0, stride_T(length));
    while (fabs(*x) < large) x++;
    return copysign(1, *x);
}

/* Starts as the identity, if it is wanted. */
INLINE Basis_T make_basis_T(T **work, i64 count, i64 length, int is_wanted) {
    if (!is_wanted) return (Basis_T){0};
    T *const rows = take_T(work, count * stride_T(length));
    const i64 room = count > LONGEST_UNLOGGED ? WAITING_SWEEPS * count : 0;
    Rotation_T *const waiting = (Rotation_T *)take_T(work, room * sizeof *waiting / sizeof(T));
    set_identity_T(rows, count, stride_T(length));
    return (Basis_T){rows, stride_T(length), stride_T(count), waiting, room, 0};
}

ROUTINE void qr_T(T *q, T *r, const T *a, i64 m, i64 n, T *work) {
    const i64 k = minimum_i64(m, n), stride = stride_T(m);
    T *const columns = take_T(&work, n * stride), *const taus = take_T(&work, stride_T(k));
    load_rows_T(columns, n, m, a, 1, n);
    if (!(peak_T(columns, 0, n * stride) < INFINITY)) {
        spoil_T(q, m * k), spoil_T(r, k * n);
        return;
    }
    fill_T(r, k * n, 0);
    for (i64 j = 0; j < k; j++) {
        T *const v = columns + j * stride;
        /* Past a panel of four columns, their reflectors are applied together. */
        const i64 end = IS_LARGE && (j | 3) < k && n - (j | 3) > 8 ? (j | 3) + 1 : n;
        copy_T(r + j, n, v, 1, j, 1);
        r[j * n + j] = make_reflector_T(v, j, stride, taus + j);
        reflect_T(v + stride, end - j - 1, stride, v, taus[j], j);
        if (end < n && j + 1 == end)
            reflect_by_four_T(v + stride, n - end, stride, v - 3 * stride, taus + j - 3, 1, j - 3);
    }
    for (i64 j = k; j < n; j++) copy_T(r + j, n, columns + j * stride, 1, k, 1);
    if (!q) return;
    set_identity_T(work, k, stride);
    reflect_back_T(work, k, stride, columns, taus, 0, 1);
    for (i64 j = 0; j < k; j++) copy_T(q + j, k, work + j * stride, 1, m, 1);
}

ROUTINE void eigh_T(T *values, T *vectors, const T *a, i64 m, i64 n, T *work) {
    const i64 stride = stride_T(n);
    T *const rows = take_T(&work, n * stride), *const w = take_T(&work, stride);
    T *const d = take_T(&work, stride), *const e = take_T(&work, stride);
    T *const taus = take_T(&work, stride);
    Basis_T basis = make_basis_T(&work, n, n, vectors != 0);
    clear_T(rows, n * stride);
    for (i64 i = 0; i < n; i++)
        for (i64 j = 0; j <= i; j++) rows[i * stride + j] = rows[j * stride + i] = a[i * n + j];
    const T unit = normalize_T(rows, n * stride);
    if (unit) tridiagonalize_T(rows, n, stride, d, e, taus, w);
    if (!unit || !diagonalize_symmetric_T(d, e, n, &basis)) {
        spoil_T(values, n), spoil_T(vectors, n * n);
        return;
    }
    if (vectors) reflect_back_T(basis.rows, n, stride, rows, taus, 1, 0);
    for (i64 i = 0; i < n; i++) {
        const i64 place = rank_T(d, n, i);
        values[place] = d[i] * unit;
        if (!vectors) continue;
        const T *const x = basis.rows + i * stride;
        copy_T(vectors + place, n, x, 1, n, leading_sign_T(x, n));
    }
}

/* A wide matrix is factored as its transpose. `u` and `vh` are wanted together. */
ROUTINE void svd_T(T *u, T *s, T *vh, const T *a, i64 m, i64 n, T *work) {
    const int is_tall = m >= n;
    const i64 k = is_tall ? n : m, length = is_tall ? m : n, stride = stride_T(length);
    T *const rows = take_T(&work, k * stride), *const w = take_T(&work, stride);
    T *const across = take_T(&work, k * stride_T(k));
    T *const d = take_T(&work, stride_T(k)), *const e = take_T(&work, stride_T(k));
    T *const taus = take_T(&work, stride_T(k)), *const across_taus = take_T(&work, stride_T(k));
    Basis_T left = make_basis_T(&work, k, length, u != 0);
    Basis_T right = make_basis_T(&work, k, k, u != 0);
    load_rows_T(rows, k, length, a, is_tall ? 1 : n, is_tall ? n : 1);
    const T unit = normalize_T(rows, k * stride);
    if (unit) bidiagonalize_T(rows, k, stride, d, e, taus, across, across_taus, w);
    if (!unit || !diagonalize_bidiagonal_T(d, e, k, &left, &right)) {
        spoil_T(u, m * k), spoil_T(s, k), spoil_T(vh, k * n);
        return;
    }
    if (u) {
        reflect_back_T(left.rows, k, stride, rows, taus, 0, 0);
        reflect_back_T(right.rows, k, right.stride, across, across_taus, 1, 0);
    }
    for (i64 i = 0; i < k; i++) e[i] = -fabs(d[i]);
    for (i64 i = 0; i < k; i++) {
        const i64 place = rank_T(e, k, i);
        s[place] = fabs(d[i]) * unit;
        if (!u) continue;
        const T *const x = left.rows + i * stride, *const y = right.rows + i * right.stride;
        const T sign = leading_sign_T(is_tall ? y : x, n);
        copy_T(vh + place * n, 1, is_tall ? y : x, 1, n, sign);
        copy_T(u + place, k, is_tall ? x : y, 1, m, d[i] < 0 ? -sign : sign);
    }
}
