/* Arithmetic on sizes. In a branch that is not taken a dimension may be anything, so it stops at
   the ends of 64 bits. */

/* Optimising thousands of such lines would take longer than all their runs. */
#if !defined(__GNUC__) || defined(__OPTIMIZE_SIZE__)
#define RARELY_RUN
#elif defined(__clang__)
#define RARELY_RUN __attribute__((optnone, noinline))
#else
#define RARELY_RUN __attribute__((optimize("O0"), noinline))
#endif

KERNEL i64 size_plus(i64 x, i64 y) {
    if (y > 0) return x > INT64_MAX - y ? INT64_MAX : x + y;
    return x < -INT64_MAX - y ? -INT64_MAX : x + y;
}

KERNEL i64 size_minus(i64 x, i64 y) { return size_plus(x, -y); }

KERNEL i64 size_times(i64 x, i64 y) {
    const i64 a = abs_i64(x), b = abs_i64(y);
    if ((a | b) <= INT32_MAX || !a || b <= INT64_MAX / a) return x * y;
    return (x < 0) == (y < 0) ? INT64_MAX : -INT64_MAX;
}

KERNEL i64 size_over(i64 x, i64 y) { return y < 1 ? x : x / y - (x % y < 0); }

KERNEL i64 size_rest(i64 x, i64 y) { return y < 1 ? 0 : x % y + (x % y < 0 ? y : 0); }

KERNEL i64 size_least(i64 x, i64 y) { return x < y ? x : y; }

KERNEL i64 size_most(i64 x, i64 y) { return x > y ? x : y; }

KERNEL i64 size_above(i64 x, i64 y) { return x > y; }

KERNEL i64 size_choice(i64 test, i64 x, i64 y) { return test > 0 ? x : y; }
