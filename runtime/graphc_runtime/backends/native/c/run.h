/* What a program and its host know of each other. A function that fails returns 1. */
#include <stdint.h>

typedef struct Run Run;
typedef int Task(Run *run, const void *arguments, int64_t first, int64_t last);

#define DEEPEST_FAILURE 256

/* The place that failed, and then the calls around it, as the generator has numbered them. */
typedef struct {
    int64_t value, depth, places[DEEPEST_FAILURE];
} Failure;

/* What a run has overwritten in a variable. Each entry has the old bytes, and then their offset
   and their length. One that would not fit the `room` takes the whole variable, and is the last. */
typedef struct {
    int64_t is_open, used, room, itemsize, bytes;
    char *variable, entries[];
} Journal;

struct Run {
    /* Fails if the run should stop, for Ctrl-C or a timeout. */
    int (*poll)(Run *run);
    /* Runs a task for the range from 0 to `count`, cut into that many `parts`. */
    int (*parallel)(Run *run, Task *task, const void *arguments, int64_t count, int parts);
    /* Does the op of a place among the replicas. `buffers` are its operands and its result. */
    int (*collective)(Run *run, int64_t place, void *const *buffers);
    void *const *constants;
    int worker;
    Failure *failure;
    /* What this thread's functions may still spend, between them, before one of them polls. */
    int64_t fuel;
    /* Saves `count` runs of `length` elements. Only the thread that called the program does so. */
    void (*save)(Journal *journal, const int64_t *starts, int64_t count, int64_t length);
    /* For a profile: from now on, time counts for that stretch of the program. */
    void (*tick)(Run *run, int64_t stretch);
};

#define IN_ONE_FILE __attribute__((visibility("hidden"), noinline))
#define RUN_ONCE

#define should_stop(run) (run)->poll(run)
#define share_out(run, ...) (run)->parallel(run, __VA_ARGS__)

static inline __attribute__((cold, unused)) int fail(Run *run, int64_t place, int64_t value) {
    Failure *failure = run->failure;
    if (!failure->depth) failure->value = value;
    if (failure->depth < DEEPEST_FAILURE) failure->places[failure->depth++] = place;
    return 1;
}
