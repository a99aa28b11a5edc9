/* Fourier transforms.
   The lanes of a vector never meet in a transform, so any length fills them alike. */

#define LARGEST_RADIX 61

typedef struct ALIASING { vT re, im; } Complex_T;

/* The first `length` terms of a row, whose others are read as 0 and not written. The same goes for
   a null `im`. With the `step` 2, each `im` follows its `re`. */
typedef struct { T *re, *im; i64 length, step; } Row_T;

INLINE Complex_T plus_T(Complex_T x, Complex_T y) { return (Complex_T){x.re + y.re, x.im + y.im}; }

INLINE Complex_T minus_T(Complex_T x, Complex_T y) {
    return (Complex_T){x.re - y.re, x.im - y.im};
}

INLINE Complex_T times_T(Complex_T x, Complex_T y) {
    return (Complex_T){fma_vT(x.re, y.re, -(x.im * y.im)), fma_vT(x.re, y.im, x.im * y.re)};
}

/* Times -i. */
INLINE Complex_T turned_T(Complex_T x) { return (Complex_T){x.im, -x.re}; }

/* A table has `count` real parts, and then the imaginary ones. */
INLINE Complex_T entry_T(const T *table, i64 count, i64 at) {
    return (Complex_T){splat_vT(table[at]), splat_vT(table[count + at])};
}

/* A transform of any odd length, from the sums and the differences of opposite terms. */
INLINE void odd_butterfly_T(Complex_T *out, i64 gap, Complex_T *x, int radix, const T *roots,
                            i64 count) {
    Complex_T total = x[0];
    i64 step = count / radix;
    for (int j = 1; 2 * j < radix; j++) {
        Complex_T sum = plus_T(x[j], x[radix - j]);
        x[radix - j] = turned_T(minus_T(x[radix - j], x[j]));
        x[j] = sum, total = plus_T(total, sum);
    }
    out[0] = total;
    for (int k = 1; 2 * k < radix; k++) {
        Complex_T even = x[0], odd = {0};
        for (int j = 1, turn = k; 2 * j < radix; j++, turn += turn + k < radix ? k : k - radix) {
            Complex_T root = entry_T(roots, count, turn * step);
            even.re = fma_vT(x[j].re, root.re, even.re);
            even.im = fma_vT(x[j].im, root.re, even.im);
            odd.re = fma_vT(x[radix - j].re, root.im, odd.re);
            odd.im = fma_vT(x[radix - j].im, root.im, odd.im);
        }
        out[k * gap] = plus_T(even, odd);
        out[(radix - k) * gap] = minus_T(even, odd);
    }
}

/* Joins `radix` transforms of `length`, which start `gap` apart in `in`. `x` has room for a term
   of each. */
INLINE void butterflies_T(Complex_T *out, const Complex_T *in, i64 gap, i64 length, Complex_T *x,
                          int radix, const T *roots, i64 count, i64 step) {
    for (i64 k = 0; k < length; k++) {
        x[0] = in[k];
        UNROLLED_BY_4 for (int j = 1; j < radix; j++) {
            x[j] = in[j * gap + k];
            if (k) x[j] = times_T(x[j], entry_T(roots, count, j * k * step));
        }
        if (radix == 2) {
            out[k] = plus_T(x[0], x[1]), out[length + k] = minus_T(x[0], x[1]);
        } else if (radix == 4) {
            Complex_T a = plus_T(x[0], x[2]), b = minus_T(x[0], x[2]);
            Complex_T c = plus_T(x[1], x[3]), d = turned_T(minus_T(x[1], x[3]));
            out[k] = plus_T(a, c), out[2 * length + k] = minus_T(a, c);
            out[length + k] = plus_T(b, d), out[3 * length + k] = minus_T(b, d);
        } else {
            odd_butterfly_T(out + k, length, x, radix, roots, count);
        }
    }
}

/* Apart, so that no other radix pays for its room on the stack. */
KERNEL void prime_butterflies_T(Complex_T *out, const Complex_T *in, i64 gap, i64 length, int radix,
                                const T *roots, i64 count, i64 step) {
    Complex_T x[LARGEST_RADIX];
    butterflies_T(out, in, gap, length, x, radix | 1, roots, count, step);
}

/* Transforms `n` terms that lie `step` apart, where `n * step` is the `count` of the roots. Going
   depth first, it does most of its work in the nearest cache. */
KERNEL void lane_transform_T(Complex_T *out, const Complex_T *in, i64 n, i64 step, const T *roots) {
    i64 count = n * step, gap = step, length;
    int radix = n & -n & 0x2AAAAAAAAAAAAAAA ? 2 : 4;
    if (n % 2 == 0) length = n >> radix / 2;
    else if (n % 3 == 0) radix = 3, length = n / 3;
    else if (n % 5 == 0) radix = 5, length = n / 5;
    else {
        for (radix = n > 1 ? 7 : 1; n % radix; radix += 2) {}
        length = n / radix;
    }
    if (length > 1) {
        for (int j = 0; j < radix; j++)
            lane_transform_T(out + j * length, in + j * step, length, step * radix, roots);
        in = out, gap = length;
    }
    Complex_T x[5];
    if (radix == 4) butterflies_T(out, in, gap, length, x, 4, roots, count, step);
    else if (radix == 2) butterflies_T(out, in, gap, length, x, 2, roots, count, step);
    else if (radix == 3) butterflies_T(out, in, gap, length, x, 3, roots, count, step);
    else if (radix == 5) butterflies_T(out, in, gap, length, x, 5, roots, count, step);
    else prime_butterflies_T(out, in, gap, length, radix, roots, count, step);
}

KERNEL void read_some_T(Complex_T *to, const Row_T *from, i64 at, i64 lanes) {
    *to = (Complex_T){0};
    for (i64 lane = 0; lane < lanes; lane++, at++) {
        LANE(to->re, lane) = from->re[at * from->step];
        if (from->im) LANE(to->im, lane) = from->im[at * from->step];
    }
}

/* Reads a vector of the terms from `at`, as far as they lie before `end`. */
INLINE void read_terms_T(Complex_T *to, const Row_T *from, i64 at, i64 end) {
    i64 left = (end < from->length ? end : from->length) - at;
    if (left < LANES(T) || LANES(T) == 1) {
        read_some_T(to, from, at, minimum_i64(left, LANES(T)));
    } else if (from->step == 1) {
        *to = (Complex_T){load_vT(from->re + at), from->im ? load_vT(from->im + at) : (vT){0}};
    } else {
        vT low = load_vT(from->re + 2 * at), high = load_vT(from->re + 2 * at + LANES(T));
        vM twice = lane_numbers_vM() * 2, even = twice % LANES(T), is_low = twice < LANES(T);
        to->re = select_vT(is_low, SHUFFLED(T, low, even), SHUFFLED(T, high, even));
        to->im = select_vT(is_low, SHUFFLED(T, low, even + 1), SHUFFLED(T, high, even + 1));
    }
}

KERNEL void write_some_T(const Complex_T *from, const Row_T *to, i64 at, i64 lanes) {
    for (i64 lane = 0; lane < lanes; lane++, at++) {
        to->re[at * to->step] = LANE(from->re, lane);
        if (to->im) to->im[at * to->step] = LANE(from->im, lane);
    }
}

INLINE void write_terms_T(const Complex_T *from, const Row_T *to, i64 at, i64 end) {
    i64 left = (end < to->length ? end : to->length) - at;
    vT re = from->re, im = from->im;
    if (left < LANES(T) || LANES(T) == 1) {
        write_some_T(from, to, at, minimum_i64(left, LANES(T)));
    } else if (to->step == 1) {
        store_vT(to->re + at, re);
        if (to->im) store_vT(to->im + at, im);
    } else {
        UNROLLED for (int half = 0; half < 2; half++) {
            vM lanes = lane_numbers_vM(), source = (lanes + half * LANES(T)) / 2;
            vT pairs = select_vT(lanes % 2 == 0, SHUFFLED(T, re, source), SHUFFLED(T, im, source));
            store_vT(to->re + 2 * at + half * LANES(T), pairs);
        }
    }
}

/* Transposes a square of as many vectors as one has lanes. */
KERNEL void transpose_square_T(Complex_T *to, const Complex_T *from) {
    for (int part = 0; part < 2; part++) {
        vT x[LANES(T)];
        UNROLLED for (int i = 0; i < LANES(T); i++) x[i] = ((const vT *)(from + i))[part];
        UNROLLED for (int level = 0; level < 4; level++) {
            int distance = 1 << level;
            vM is_high = (lane_numbers_vM() & distance) != 0;
            UNROLLED for (int i = 0; i < LANES(T); i++) {
                if (i & distance || i + distance >= LANES(T)) continue;
                vT low = x[i], high = x[i + distance];
                x[i] = select_vT(is_high, swapped_vT(high, distance), low);
                x[i + distance] = select_vT(is_high, high, swapped_vT(low, distance));
            }
        }
        UNROLLED for (int i = 0; i < LANES(T); i++) ((vT *)(to + i))[part] = x[i];
    }
}

INLINE i64 vectors_for_T(i64 count) { return (count + LANES(T) - 1) / LANES(T); }

/* A real signal of `2 * n` is transformed as `n` complex numbers, whose spectrum is then untangled
   into the `n + 1` terms of its own. This does so for the terms `k` and `n - k`. The inverse gives
   the tangled spectrum backwards, so that a forward transform finishes the work. */
INLINE void untangle_pair_T(Complex_T *low, Complex_T *high, Complex_T root, int is_inverse) {
    Complex_T a = is_inverse ? *high : *low, b = is_inverse ? *low : *high;
    T scale = is_inverse ? 1 : 0.5;
    a = (Complex_T){a.re * scale, a.im * scale}, b = (Complex_T){b.re * scale, b.im * -scale};
    Complex_T even = plus_T(a, b), odd = turned_T(times_T(minus_T(a, b), root));
    *low = plus_T(even, odd), *high = (Complex_T){even.re - odd.re, odd.im - even.im};
}

INLINE void untangle_ends_T(Complex_T *first, Complex_T *last, int is_inverse) {
    vT a = first->re, b = is_inverse ? last->re : first->im;
    *first = (Complex_T){a + b, is_inverse ? a - b : (vT){0}}, *last = (Complex_T){a - b, (vT){0}};
}

INLINE void untangle_lanes_T(Complex_T *x, i64 n, const T *roots, int is_inverse) {
    untangle_ends_T(x, x + n, is_inverse);
    for (i64 k = 1; 2 * k <= n; k++)
        untangle_pair_T(x + k, x + n - k, entry_T(roots, n / 2 + 1, k), is_inverse);
}

/* Bluestein's transform of `n` terms, as `_by_convolution` in emitters/linear/fourier.py. */
INLINE void convolve_lanes_T(Complex_T *out, Complex_T *in, i64 n, i64 padded, const T *roots,
                             const T *chirp, const T *response) {
    for (i64 k = 0; k < n; k++) in[k] = times_T(in[k], entry_T(chirp, n, k));
    memset(in + n, 0, (padded - n) * sizeof *in);
    lane_transform_T(out, in, padded, 1, roots);
    for (i64 k = 0; k < padded; k++) {
        Complex_T x = times_T(out[k], entry_T(response, padded, k));
        in[k] = (Complex_T){x.im, x.re};
    }
    lane_transform_T(out, in, padded, 1, roots);
    for (i64 k = 0; k < n; k++)
        out[k] = times_T((Complex_T){out[n + k].im, out[n + k].re}, entry_T(chirp, n, k));
}

INLINE Row_T later_row_T(Row_T row, i64 number) {
    i64 distance = number * row.length * row.step;
    return (Row_T){row.re + distance, row.im ? row.im + distance : 0, row.length, row.step};
}

/* The next three cut their work into `parts`, each with two buffers of its own in `scratch`.
   This one gives each lane a row. A side that has `n + 1` terms is a real signal's spectrum. */
KERNEL void transform_across_rows_T(i64 first, i64 last, i64 parts, T *scratch, Row_T to,
                                    Row_T from, i64 rows, i64 n, i64 padded, const T *roots,
                                    const T *real_roots, const T *chirp, const T *response) {
    i64 room = vectors_for_T(padded + 1) * LANES(T), groups = vectors_for_T(rows);
    i64 given = from.length > n ? n + 1 : n;
    Complex_T *in = (Complex_T *)scratch + 2 * room * first, *out = in + room;
    for (i64 group = first * groups / parts; group < last * groups / parts; group++) {
        i64 row = group * LANES(T), lanes = rows - row < LANES(T) ? rows - row : LANES(T);
        for (int lane = 0; lane < LANES(T); lane++) {
            Row_T own = later_row_T(from, lane < lanes ? row + lane : row);
            /* A vector may run on into the next rows, whose terms the transform never reads. */
            if (own.length == given) own.length *= lanes - lane;
            for (i64 at = 0; at < given; at += LANES(T))
                read_terms_T(in + at + lane, &own, at, lane < lanes ? own.length : 0);
        }
        for (i64 at = 0; at < given; at += LANES(T)) transpose_square_T(in + at, in + at);
        if (from.length > n) untangle_lanes_T(in, n, real_roots, 1);
        if (padded > n) convolve_lanes_T(out, in, n, padded, roots, chirp, response);
        else lane_transform_T(out, in, n, 1, roots);
        if (to.length > n) untangle_lanes_T(out, n, real_roots, 0);
        for (i64 at = 0; at < to.length; at += LANES(T)) transpose_square_T(out + at, out + at);
        for (int lane = 0; lane < lanes; lane++) {
            Row_T own = later_row_T(to, row + lane);
            /* Here into those that this loop has yet to write. */
            own.length *= lanes - lane;
            for (i64 at = 0; at < to.length; at += LANES(T))
                write_terms_T(out + at + lane, &own, at, own.length);
        }
    }
}

/* A long row is a matrix of `height` by `width`. This transforms its columns, a vector of them at
   a time, turns each term by the root for its row times its column, and leaves the transpose in
   `panels` of one vector's width. That root is one for the vector times one for the lane. */
KERNEL void transform_into_panels_T(i64 first, i64 last, i64 parts, T *scratch, T *panels,
                                    Row_T from, i64 height, i64 width, const T *roots,
                                    const T *vector_roots, const T *lane_roots) {
    i64 room = vectors_for_T(height) * LANES(T), groups = vectors_for_T(width);
    Complex_T *in = (Complex_T *)scratch + 2 * room * first, *out = in + room;
    for (i64 group = first * groups / parts; group < last * groups / parts; group++) {
        i64 column = group * LANES(T);
        for (i64 j = 0; j < height; j++)
            read_terms_T(in + j, &from, j * width + column, (j + 1) * width);
        lane_transform_T(out, in, height, 1, roots);
        for (i64 k = height; k < room; k++) out[k] = (Complex_T){0};
        for (i64 at = 0; at < height; at += LANES(T)) {
            for (i64 k = at ? at : 1; k < at + LANES(T) && k < height; k++) {
                const T *lanes = lane_roots + k * LANES(T);
                Complex_T own = {load_vT(lanes), load_vT(lanes + height * LANES(T))};
                Complex_T common = entry_T(vector_roots, groups * height, group * height + k);
                out[k] = times_T(out[k], times_T(common, own));
            }
            transpose_square_T((Complex_T *)panels + at * groups + column, out + at);
        }
    }
}

/* Transforms the columns of that transpose, which leaves the terms in their order. */
KERNEL void transform_panels_T(i64 first, i64 last, i64 parts, T *scratch, Row_T to,
                               const T *panels, i64 height, i64 width, const T *roots) {
    i64 room = vectors_for_T(width) * LANES(T), groups = vectors_for_T(height);
    Complex_T *out = (Complex_T *)scratch + 2 * room * first;
    for (i64 group = first * groups / parts; group < last * groups / parts; group++) {
        lane_transform_T(out, (const Complex_T *)panels + group * room, width, 1, roots);
        for (i64 k = 0; k < width; k++)
            write_terms_T(out + k, &to, k * height + group * LANES(T), (k + 1) * height);
    }
}

/* By a table of `n`. A task is one vector of the result. */
KERNEL void multiply_row_T(i64 first, i64 last, Row_T to, Row_T from, i64 n, T *table) {
    Row_T factors = {table, table + n, n, 1};
    for (i64 at = first * LANES(T); at < last * LANES(T); at += LANES(T)) {
        Complex_T x, factor;
        read_terms_T(&x, &from, at, n), read_terms_T(&factor, &factors, at, n);
        x = times_T(x, factor);
        write_terms_T(&x, &to, at, to.length);
    }
}

INLINE Complex_T reversed_T(Complex_T x) {
    return (Complex_T){swapped_vT(x.re, LANES(T) - 1), swapped_vT(x.im, LANES(T) - 1)};
}

/* A task is one vector from each end of the row, and the last does what is left, and the ends. */
KERNEL void untangle_row_T(i64 first, i64 last, Row_T to, Row_T from, i64 n, const T *roots) {
    i64 count = n / 2 + 1, k = 1 + first * LANES(T), end = 1 + last * LANES(T);
    int is_inverse = from.length > n;
    Complex_T low, high;
    for (; k < end && k + LANES(T) <= count; k += LANES(T)) {
        i64 mirror = n - k - (LANES(T) - 1);
        low = (Complex_T){load_vT(from.re + k), load_vT(from.im + k)};
        high = reversed_T((Complex_T){load_vT(from.re + mirror), load_vT(from.im + mirror)});
        Complex_T root = {load_vT(roots + k), load_vT(roots + count + k)};
        untangle_pair_T(&low, &high, root, is_inverse);
        high = reversed_T(high);
        store_vT(to.re + k, low.re), store_vT(to.im + k, low.im);
        store_vT(to.re + mirror, high.re), store_vT(to.im + mirror, high.im);
    }
    if (k == end) return;
    for (; k <= count; k++) {
        i64 at = k < count ? k : 0, mirror = at || is_inverse ? n - at : 0;
        low = (Complex_T){splat_vT(from.re[at]), splat_vT(from.im[at])};
        high = (Complex_T){splat_vT(from.re[mirror]), splat_vT(from.im[mirror])};
        if (at) untangle_pair_T(&low, &high, entry_T(roots, count, at), is_inverse);
        else untangle_ends_T(&low, &high, is_inverse);
        to.re[at] = LANE(low.re, 0), to.im[at] = LANE(low.im, 0);
        if (at || !is_inverse) to.re[n - at] = LANE(high.re, 0), to.im[n - at] = LANE(high.im, 0);
    }
}

/* The rest is for lengths that only a run knows, as fourier_tables.py is for fixed ones. */
KERNEL i64 padded_length(i64 n) {
    i64 rest = n, best = INT64_MAX;
    for (int prime = 2; prime <= LARGEST_RADIX; prime++)
        while (rest > 1 && rest % prime == 0) rest /= prime;
    if (rest <= 1 || n > INT64_MAX / 8) return n;
    const int odd_parts[] = {1, 3, 5, 9, 15};
    for (int i = 0; i < 5; i++) {
        i64 length = odd_parts[i];
        while (length < 2 * n) length *= 2;
        if (length < best) best = length;
    }
    return best;
}

KERNEL i64 matrix_height(i64 n) {
    i64 height = 1, width = 1;
    for (int prime = LARGEST_RADIX; prime > 1; prime--) {
        int least = 2;
        while (prime % least) least++;
        for (; least == prime && n > 1 && n % prime == 0; n /= prime)
            *(height <= width ? &height : &width) *= prime;
    }
    return height;
}

/* Whole quarter turns are taken off in integers, so that the angle is small and exact. */
KERNEL void root_of_unity(f64 *root, i64 k, i64 n) {
    i64 quarters = (4 * k + n / 2) / n;
    f64 angle = 1.5707963267948966 * (4 * k - quarters * n) / n, c = cos(angle), s = sin(angle);
    const f64 around[] = {c, -s, -c, s};
    root[0] = around[quarters % 4], root[1] = around[(quarters + 1) % 4];
}

/* Each root is the product of a coarse and a fine one, of which there are about sqrt(n). A fine one
   is kept as its distance from 1, so that the product rounds little more than once. */
KERNEL void fill_roots_T(T *table, f64 *scratch, i64 n, i64 columns, i64 rows, i64 start, i64 step,
                         i64 curve, i64 divisor) {
    int shift = 0;
    while ((i64)4 << 2 * shift < n) shift++;
    f64 *fine = scratch, *coarse = scratch + (2 << shift), scale = 1.0 / divisor;
    for (i64 k = 0; k < (i64)1 << shift; k++) {
        root_of_unity(fine + 2 * k, k, n);
        fine[2 * k] = -fine[2 * k + 1] * fine[2 * k + 1] / (1 + fine[2 * k]);
    }
    for (i64 k = 0; k << shift < n; k++) root_of_unity(coarse + 2 * k, k << shift, n);
    curve = (curve % n + n) % n;
    for (i64 row = 0; row < rows; row++) {
        T *re = table + row * columns, *im = re + rows * columns;
        for (i64 at = 0, k = 0, pace = ((start + row * step) % n + n) % n; at < columns; at++) {
            const f64 *c = coarse + 2 * (k >> shift), *f = fine + 2 * (k - (k >> shift << shift));
            re[at] = (c[0] + (c[0] * f[0] - c[1] * f[1])) * scale;
            im[at] = (c[1] + (c[0] * f[1] + c[1] * f[0])) * scale;
            k += pace - (k + pace < n ? 0 : n), pace += curve - (pace + curve < n ? 0 : n);
        }
    }
}
