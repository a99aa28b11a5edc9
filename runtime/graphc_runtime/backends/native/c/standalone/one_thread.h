/* A run on the thread that calls it. */

typedef struct { const void *const *constants; int status, worker; } Run;

INLINE int share_out(Run *run, int (*task)(Run *, const void *, i64, i64), const void *arguments,
                     i64 count, int parts) {
    return task(run, arguments, 0, count);
}
