/* A run whose work is shared among THREADS threads. */

#ifndef _OPENMP
#error "this was exported with threads, which need OpenMP: compile it with -fopenmp"
#endif
#include <omp.h>
/* Within shared work, `has_failed` is the flag of all its threads. */
typedef struct { const void *const *constants; int status, worker, *has_failed; i64 fuel; } Run;

INLINE int should_stop(Run *run) {
    return run->has_failed && __atomic_load_n(run->has_failed, __ATOMIC_RELAXED);
}

/* Runs a task for the range from 0 to `count`, cut into that many `parts`. */
KERNEL int share_out(Run *run, int (*task)(Run *, const void *, i64, i64), const void *arguments,
                     i64 count, int parts) {
    int has_failed = 0;
    if (parts > count) parts = count;
    if (parts < 2 || run->has_failed) return task(run, arguments, 0, count);
#pragma omp parallel for num_threads(THREADS) schedule(static)
    for (int part = 0; part < parts; part++) {
        const i64 share = count / parts, extra = count % parts;
        const i64 first = part * share + minimum_i64(part, extra);
        Run own = {run->constants, 0, omp_get_thread_num(), &has_failed, 0};
        if (!should_stop(&own) && task(&own, arguments, first, first + share + (part < extra)))
            __atomic_store_n(&has_failed, 1, __ATOMIC_RELAXED);
    }
    /* Running it again in order finds the failure that comes first. */
    return has_failed && task(run, arguments, 0, count);
}
