/* What programs use of the C library. Reading its own headers would add a fifth to a small build. */
typedef __SIZE_TYPE__ size_t;
void *memcpy(void *, const void *, size_t), *memmove(void *, const void *, size_t);
void *memset(void *, int, size_t);
int memcmp(const void *, const void *, size_t);

#define MATH(T, F)                                                                                 \
    T acos##F(T), asin##F(T), atan##F(T), cbrt##F(T), ceil##F(T), cos##F(T), cosh##F(T),           \
        erf##F(T), erfc##F(T), exp##F(T), exp2##F(T), expm1##F(T), fabs##F(T), floor##F(T),        \
        log##F(T), log10##F(T), log1p##F(T), log2##F(T), nearbyint##F(T), rint##F(T), round##F(T), \
        sin##F(T), sinh##F(T), sqrt##F(T), tan##F(T), tanh##F(T), trunc##F(T), atan2##F(T, T),     \
        copysign##F(T, T), fmax##F(T, T), fmin##F(T, T), fmod##F(T, T), hypot##F(T, T),            \
        nextafter##F(T, T), pow##F(T, T), fma##F(T, T, T), frexp##F(T, int *), ldexp##F(T, int);   \
    int ilogb##F(T);
MATH(float, f)
MATH(double, )

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define isfinite __builtin_isfinite
#define isinf __builtin_isinf
#define isnan __builtin_isnan
#define signbit __builtin_signbit
