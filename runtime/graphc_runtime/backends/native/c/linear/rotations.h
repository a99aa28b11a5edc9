/* The implicit QR iterations for tridiagonal and bidiagonal matrices, as routines for
   emit/routines.py. `d` is the diagonal, and `e` lies beside it. No square of theirs overflows. */

/* Rows `at` and `next` become `c at + s next` and `c next - s at`. */
typedef struct { T c, s; i32 at, next; } Rotation_T;

/* Vectors that follow the iteration, unless `rows` is null. With `room`, turns are put off. */
typedef struct { T *rows; i64 stride, width; Rotation_T *waiting; i64 room, count; } Basis_T;

/* Takes a strip of columns through all the rotations while it is in the cache. Most of them start
   at the row at which the one before ended, so that row stays in registers. */
INLINE void rotate_strip_T(const Basis_T *basis, i64 column, int vectors) {
    T *const rows = basis->rows + column;
    const i64 stride = basis->stride;
    const Rotation_T *turn = basis->waiting, *const end = turn + basis->count;
    while (turn < end) {
        i64 at = turn->at;
        vT held[4];
        UNROLLED for (int i = 0; i < vectors; i++)
            held[i] = load_vT(rows + at * stride + i * LANES(T));
        for (; turn < end && turn->at == at; at = turn++->next) {
            const vT c = splat_vT(turn->c), s = splat_vT(turn->s);
            const T *const next = rows + turn->next * stride;
            UNROLLED for (int i = 0; i < vectors; i++) {
                const vT x = load_vT(next + i * LANES(T));
                store_vT(rows + at * stride + i * LANES(T), fma_vT(c, held[i], s * x));
                held[i] = fma_vT(-s, held[i], c * x);
            }
        }
        UNROLLED for (int i = 0; i < vectors; i++)
            store_vT(rows + at * stride + i * LANES(T), held[i]);
    }
}

ROUTINE void catch_up_T(Basis_T *basis) {
    if (!IS_LARGE || !basis->count) return;
    i64 column = 0;
    for (; column + 4 * LANES(T) <= basis->width; column += 4 * LANES(T))
        rotate_strip_T(basis, column, 4);
    for (; column < basis->width; column += LANES(T)) rotate_strip_T(basis, column, 1);
    basis->count = 0;
}

INLINE void rotate_T(Basis_T *basis, i64 at, i64 next, T c, T s) {
    if (!basis->rows) return;
    if (IS_LARGE && basis->room) {
        basis->waiting[basis->count++] = (Rotation_T){c, s, at, next};
        if (basis->count == basis->room) catch_up_T(basis);
        return;
    }
    T *const first = basis->rows + at * basis->stride;
    T *const second = basis->rows + next * basis->stride;
    for (i64 i = 0; i < basis->width; i += LANES(T)) {
        const vT x = load_vT(first + i), y = load_vT(second + i);
        store_vT(first + i, fma_vT(splat_vT(c), x, s * y));
        store_vT(second + i, fma_vT(splat_vT(-s), x, c * y));
    }
}

/* Gives the length of (x, y), and its direction in `c` and `s`. */
INLINE T direction_T(T x, T y, T *c, T *s) {
    T unit = 1;
    if (SELDOM(x * x + y * y < SMALLEST / EPSILON)) {
        unit = maximum_T(fabs(x), fabs(y));
        if (unit == 0) return *c = 1, *s = 0;
        x /= unit, y /= unit;
    }
    const T length = sqrt(x * x + y * y);
    *c = x / length, *s = y / length;
    return length * unit;
}

/* The rows from `low` to `high`, between which nothing of `e` is 0. A sweep goes from `first` to
   `last`, which is the smaller end and converges first. `off[i]` joins `i` and `i + step`. */
typedef struct { i64 low, high, first, last, step, sweeps; T *off; } Block_T;

/* Moves to the last block that is left, if there is one. `sweeps` counts those since a split. */
INLINE int next_block_T(Block_T *block, const T *d, T *e) {
    i64 high = block->high;
    while (high > 0 && e[high - 1] == 0) high--;
    i64 low = high;
    while (low > 0 && e[low - 1] != 0) low--;
    if (high < block->low) block->step = fabs(d[low]) >= fabs(d[high]) ? 1 : -1;
    block->sweeps = low == block->low && high == block->high ? block->sweeps + 1 : 0;
    block->low = low, block->high = high, block->off = e - (block->step < 0);
    block->first = block->step > 0 ? low : high, block->last = low + high - block->first;
    return high > 0;
}

/* A block that is slow to split gives up on being accurate in what is small beside the rest. */
ROUTINE void drop_noise_T(const Block_T *block, const T *d, T *e) {
    T size = fabs(d[block->high]);
    for (i64 i = block->low; i < block->high; i++) size = maximum_T(size, fabs(d[i]) + fabs(e[i]));
    for (i64 i = block->low; i < block->high; i++) if (fabs(e[i]) <= 8 * EPSILON * size) e[i] = 0;
}

INLINE void drop_coupling_T(const T *d, T *e, i64 low, i64 high) {
    for (i64 i = low; i < high; i++)
        e[i] = e[i] * e[i] > EPSILON * EPSILON / 4 * fabs(d[i] * d[i + 1]) + SMALLEST ? e[i] : 0;
}

/* Leaves the eigenvalues in `d`, by Wilkinson's shifts. Gives 0 if they do not converge. */
ROUTINE int diagonalize_symmetric_T(T *d, T *e, i64 n, Basis_T *basis) {
    Block_T block = {.low = n, .high = n - 1};
    for (drop_coupling_T(d, e, 0, n - 1); next_block_T(&block, d, e);) {
        const i64 step = block.step, last = block.last;
        T *const off = block.off;
        if (block.sweeps > 100) return 0;
        const T half = (d[last - step] - d[last]) / 2, square = off[last - step] * off[last - step];
        const T shift = d[last] - square / (half + copysign(sqrt(half * half + square), half));
        T c = 1, s = 1, moved = 0, x = d[block.first] - shift;
        for (i64 i = block.first; i != last; i += step) {
            const T beside = c * off[i], own = d[i] - moved;
            const T length = direction_T(x, s * off[i], &c, &s);
            if (i != block.first) off[i - step] = length;
            const T slope = (d[i + step] - own) * s + 2 * c * beside;
            moved = s * slope, d[i] = own + moved, x = c * slope - beside;
            rotate_T(basis, i, i + step, c, s);
        }
        d[last] -= moved, off[last - step] = x;
        drop_coupling_T(d, e, block.low, block.high);
        if (SELDOM(block.sweeps > 30)) drop_noise_T(&block, d, e);
    }
    catch_up_T(basis);
    return 1;
}

/* Demmel and Kahan's sweep, which subtracts nothing and so keeps tiny singular values accurate. */
ROUTINE void sweep_unshifted_T(const Block_T *block, T *d, Basis_T *left, Basis_T *right) {
    const i64 step = block->step, last = block->last;
    T *const off = block->off, c = 1, s, left_c = 1, left_s = 0;
    for (i64 i = block->first; i != last; i += step) {
        const T length = direction_T(d[i] * c, off[i], &c, &s);
        if (i != block->first) off[i - step] = left_s * length;
        d[i] = direction_T(left_c * length, d[i + step] * s, &left_c, &left_s);
        rotate_T(right, i, i + step, c, s);
        rotate_T(left, i, i + step, left_c, left_s);
    }
    off[last - step] = d[last] * c * left_s, d[last] *= c * left_c;
}

/* Golub and Kahan's sweep. The shift is the lesser singular value of the last two rows. */
ROUTINE void sweep_shifted_T(const Block_T *block, T *d, Basis_T *left, Basis_T *right) {
    const i64 step = block->step, first = block->first, last = block->last;
    T *const off = block->off, c, s;
    const T p = fabs(d[last - step]), q = fabs(d[last]), corner = off[last - step];
    const T sum = direction_T(p + q, corner, &c, &s), gap = direction_T(p - q, corner, &c, &s);
    const T shift = p * (2 * q / (sum + gap));
    T x = (fabs(d[first]) - shift) * (copysign(1, d[first]) + shift / d[first]);
    T own = d[first], beside = off[first], bulge = beside;
    for (i64 i = first; i != last; i += step) {
        const T length = direction_T(x, bulge, &c, &s), next = c * d[i + step];
        const T above = c * beside - s * own;
        if (i != first) off[i - step] = length;
        rotate_T(right, i, i + step, c, s);
        d[i] = direction_T(c * own + s * beside, s * d[i + step], &c, &s);
        rotate_T(left, i, i + step, c, s);
        x = c * above + s * next, own = c * next - s * above;
        if (i + step != last) bulge = s * off[i + step], beside = c * off[i + step];
    }
    off[last - step] = x, d[last] = own;
}

/* Clears what changes no singular value by more than its own rounding, and then gives -1. Else it
   gives an estimate of the least singular value over the greatest. */
INLINE T split_or_spread_T(const Block_T *block, const T *d) {
    const i64 step = block->step;
    T *const off = block->off, bound = fabs(d[block->first]), least = bound, most = bound;
    const T tolerance = 4 * EPSILON;
    if (fabs(off[block->last - step]) <= tolerance * fabs(d[block->last]))
        return off[block->last - step] = 0, -1;
    for (i64 i = block->first; i != block->last; i += step) {
        const T beside = fabs(off[i]), next = fabs(d[i + step]);
        if (beside <= tolerance * bound + SMALLEST / EPSILON) return off[i] = 0, -1;
        bound = next * (bound / (bound + beside));
        least = bound < least ? bound : least;
        most = beside > most ? beside : most, most = next > most ? next : most;
    }
    return least / most;
}

/* Leaves the singular values in `d`, with any signs. Gives 0 if they do not converge. */
ROUTINE int diagonalize_bidiagonal_T(T *d, T *e, i64 n, Basis_T *u, Basis_T *v) {
    for (Block_T block = {.low = n, .high = n - 1}; next_block_T(&block, d, e);) {
        /* Read backwards, the matrix is its own transpose. */
        Basis_T *const left = block.step > 0 ? u : v, *const right = block.step > 0 ? v : u;
        const T spread = split_or_spread_T(&block, d);
        if (spread < 0) continue;
        if (block.sweeps > 100 + 8 * n) return 0;
        if (100 * n * spread > 1) sweep_shifted_T(&block, d, left, right);
        else sweep_unshifted_T(&block, d, left, right);
        if (SELDOM(block.sweeps > 30 + 4 * n)) drop_noise_T(&block, d, e);
    }
    catch_up_T(u), catch_up_T(v);
    return 1;
}
