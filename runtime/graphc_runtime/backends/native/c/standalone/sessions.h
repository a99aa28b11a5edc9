/* What the functions of a stand-alone program's header are made of. */

/* Keeps the first status. Every function that fails returns 1. */
INLINE int fail(Run *run, int status) {
    if (!run->status) run->status = status;
    return 1;
}

/* Whether an output shares a byte with an input, or with another output. The inputs come first. */
INLINE int overlaps(void *const *tensors, const i64 *bytes, int inputs, int count) {
    for (int output = inputs; output < count; output++)
        for (int other = 0; other < output; other++) {
            const uintptr_t x = (uintptr_t)tensors[output], y = (uintptr_t)tensors[other];
            if (SELDOM(x - y < (u64)bytes[other] || y - x < (u64)bytes[output]))
                if (y && bytes[other] && bytes[output]) return 1;
        }
    return 0;
}

/* The first bytes of a file of weights say which program it is for. */
INLINE int are_weights(const void *weights, u64 first_half, u64 second_half) {
    u64 digest[2];
    if (!weights || (uintptr_t)weights % 8) return 0;
    memcpy(digest, (const char *)weights + 32, sizeof digest);
    return digest[0] == first_half && digest[1] == second_half;
}

/* The least and the greatest value of an amount, while each size stays within an interval. */
typedef struct { i64 low, high; } Interval;

/* For a function that is monotonic in each of its arguments. */
KERNEL Interval by_corners(i64 (*f)(i64, i64), Interval x, Interval y) {
    const i64 a = f(x.low, y.low), b = f(x.low, y.high), c = f(x.high, y.low), d = f(x.high, y.high);
    return (Interval){
        size_least(size_least(a, b), size_least(c, d)), size_most(size_most(a, b), size_most(c, d))
    };
}

KERNEL Interval size_rest_between(Interval x, Interval y) {
    if (y.low == y.high && size_over(x.low, y.low) == size_over(x.high, y.low))
        return (Interval){size_rest(x.low, y.low), size_rest(x.high, y.low)};
    return (Interval){0, size_least(size_most(y.high, 1) - 1, x.low < 0 ? INT64_MAX : x.high)};
}

KERNEL Interval size_choice_between(Interval test, Interval x, Interval y) {
    if (test.low > 0 || test.high <= 0) return test.low > 0 ? x : y;
    return (Interval){size_least(x.low, y.low), size_most(x.high, y.high)};
}

/* A convolution is from two to two and a half times as long. */
KERNEL Interval padded_length_between(Interval n) {
    if (n.low == n.high) return (Interval){padded_length(n.low), padded_length(n.low)};
    return (Interval){n.low, n.high <= LARGEST_RADIX ? n.high : size_times(n.high / 2 + 1, 5)};
}

/* Neither side of the matrix is more than LARGEST_RADIX times the other. */
KERNEL Interval matrix_height_between(Interval n) {
    if (n.low == n.high) return (Interval){matrix_height(n.low), matrix_height(n.low)};
    const i64 least = sqrt(size_most(n.low, 0)) / 8, most = 8 * sqrt(size_most(n.high, 1));
    return (Interval){size_most(least, 1), most};
}

/* No sizes within the intervals need more than `bound`, and some need `reached`. */
typedef struct {
    Interval (*need)(const Interval *sizes);
    int count;
    i64 bound, reached;
} Search;

/* Smaller sizes can need more memory, since they take other branches. This halves the intervals
   until it has a bound within a sixteenth of what is reached, or no `steps` left, which it gives. */
KERNEL int search_need(Search *search, Interval *sizes, int steps) {
    const Interval need = search->need(sizes);
    Interval *widest = sizes;
    for (Interval *x = sizes; x < sizes + search->count; x++)
        if ((f32)(x->high - x->low) * (widest->high + 1) >
            (f32)(widest->high - widest->low) * (x->high + 1))
            widest = x;
    search->reached = size_most(search->reached, need.low);
    if (need.high <= search->bound) return steps - 1;
    if (steps < 3 || widest->low == widest->high || need.high - need.high / 16 <= search->reached)
        return search->bound = need.high, steps - 1;
    const Interval whole = *widest;
    const int share = (steps - 1) / 2;
    widest->low += (whole.high - whole.low + 1) / 2;
    steps += search_need(search, sizes, share) - share - 1;
    *widest = (Interval){whole.low, widest->low - 1};
    steps = search_need(search, sizes, steps);
    *widest = whole;
    return steps;
}
