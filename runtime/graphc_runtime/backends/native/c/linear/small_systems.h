/* Factors of one small matrix, in place. Where its size is a constant, loops unroll. */

INLINE void small_lu_T(T *a, i64 *order, i64 n) {
    EACH for (i64 i = 0; i < n; i++) order[i] = i;
    EACH for (i64 k = 0; k < n - 1; k++) {
        i64 best = k;
        T largest = abs_T(a[k * n + k]);
        EACH for (i64 i = k + 1; i < n; i++) {
            const T size = abs_T(a[i * n + k]);
            best = size > largest ? i : best, largest = size > largest ? size : largest;
        }
        EACH for (i64 j = 0; j < n; j++) {
            const T was = a[best * n + j];
            a[best * n + j] = a[k * n + j], a[k * n + j] = was;
        }
        const i64 was = order[best];
        order[best] = order[k], order[k] = was;
        const T pivot = largest == 0 ? 1 : a[k * n + k];
        EACH for (i64 i = k + 1; i < n; i++) {
            const T factor = a[i * n + k] /= pivot;
            EACH for (i64 j = k + 1; j < n; j++) a[i * n + j] -= factor * a[k * n + j];
        }
    }
}

/* `x` has `n` rows of `width`, `next` apart. `t` is a lower triangle with any strides. */
INLINE void small_substitute_T(
    T *x, i64 next, i64 width, const T *t, i64 down, i64 across, i64 n, int is_unit
) {
    EACH for (i64 i = 0; i < n; i++) {
        EACH for (i64 c = 0; c < width; c++) {
            T rest = x[i * next + c];
            EACH for (i64 j = 0; j < i; j++) rest -= t[i * down + j * across] * x[j * next + c];
            x[i * next + c] = is_unit ? rest : rest / t[i * (down + across)];
        }
    }
}

/* Gives whether all pivots were above 0. */
INLINE int small_cholesky_T(T *a, i64 n) {
    int is_definite = 1;
    EACH for (i64 k = 0; k < n; k++) {
        EACH for (i64 i = k; i < n; i++) {
            T rest = a[i * n + k];
            EACH for (i64 j = 0; j < k; j++) rest -= a[i * n + j] * a[k * n + j];
            if (i == k) is_definite &= rest > 0;
            a[i * n + k] = i == k ? sqrt(rest) : rest / a[k * n + k];
        }
    }
    return is_definite;
}

INLINE int is_lower_finite_T(const T *a, i64 n) {
    int is_finite = 1;
    EACH for (i64 i = 0; i < n; i++)
        EACH for (i64 j = 0; j <= i; j++) is_finite &= abs_T(a[i * n + j]) < INFINITY;
    return is_finite;
}

/* Makes of a Cholesky factor what its op promises, and gives the op's flag. */
INLINE int finish_cholesky_T(T *a, i64 n, int is_finite, int is_definite) {
    EACH for (i64 i = 0; i < n; i++)
        EACH for (i64 j = i + 1; j < n; j++) a[i * n + j] = 0;
    if (SELDOM(!(is_finite & is_definite))) {
        EACH for (i64 i = 0; i < n; i++)
            EACH for (i64 j = 0; j < n; j++) a[i * n + j] = is_finite ? i == j : NAN;
    }
    return is_definite | !is_finite;
}
