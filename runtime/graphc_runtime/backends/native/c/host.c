/* The host of all programs in a process: one pool of threads, and the way back into Python. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#define MOST_PARTS 1024
#define SECONDS_SPINNING 200e-6
#define SECONDS_BETWEEN_POLLS 0.05
#define WORKER_STACK_BYTES (16 << 20)

/* Functions of Python's C API. They are handed in, so that this links against nothing. */
typedef struct {
    void *(*save_thread)(void);
    void (*restore_thread)(void *state);
    void *(*call_function)(void *callable, const char *format, ...);
    void (*release)(void *object);
    void *(*list_item)(void *list, intptr_t index);
} Python;

/* The state of the thread that called the program. */
typedef struct {
    Run run;
    const Python *python;
    void *callback, *thread_state;
    int threads, is_sharing, has_raised;
    double next_poll;
    /* For a profile: the seconds of each stretch, and the current one with its start. */
    double *clock, since;
    int64_t stretch;
} Caller;

static struct {
    atomic_flag is_taken;
    int workers;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    /* Valid for whoever has claimed a part that is not finished. */
    _Alignas(64) atomic_uint_fast64_t job;
    atomic_int parts, threads;
    Task *task;
    const void *arguments;
    void *const *constants;
    int64_t count;
    _Alignas(64) atomic_int unfinished;
    _Alignas(64) atomic_int sleepers, has_failed;
    /* A part is open while it holds the number of its job. */
    struct { _Alignas(64) atomic_uint_fast64_t job; } open[MOST_PARTS];
} pool = {
    .is_taken = ATOMIC_FLAG_INIT,
    .mutex = PTHREAD_MUTEX_INITIALIZER,
    .wake = PTHREAD_COND_INITIALIZER,
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void relax(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Running any Python code lets signal handlers run, and a timeout's exception arrive. An exception
   stays set until the program has returned to Python. */
static int call_python(Run *run, int64_t place, void *const *buffers) {
    Caller *caller = (Caller *)run;
    if (caller->has_raised) return 1;
    caller->python->restore_thread(caller->thread_state);
    void *result = caller->python->call_function(
        caller->callback, "LK", (long long)place, (unsigned long long)(uintptr_t)buffers);
    if (result) caller->python->release(result);
    caller->thread_state = caller->python->save_thread();
    return caller->has_raised = !result;
}

static int poll_as_caller(Run *run) {
    Caller *caller = (Caller *)run;
    if (caller->is_sharing && pool.has_failed) return 1;
    if (now() < caller->next_poll) return 0;
    int has_raised = call_python(run, -1, 0);
    caller->next_poll = now() + SECONDS_BETWEEN_POLLS;
    return has_raised;
}

static int poll_as_worker(Run *run) { return pool.has_failed; }

static void tick_as_caller(Run *run, int64_t stretch) {
    Caller *caller = (Caller *)run;
    const double time = now();
    caller->clock[caller->stretch] += time - caller->since;
    caller->since = time, caller->stretch = stretch;
}

/* The caller does its share of the same work, and then waits for the rest. */
static void tick_as_worker(Run *run, int64_t stretch) {}

static int run_alone(Run *run, Task *task, const void *arguments, int64_t count, int parts) {
    return task(run, arguments, 0, count);
}

/* A thread starts at its own share, which is likely in its cache, and then helps with the rest. */
static void take_parts(Run *run, uint_fast64_t job) {
    int parts = pool.parts, threads = pool.threads;
    if (run->worker >= threads) return;
    for (int step = 0; step < parts; step++) {
        int part = (run->worker * parts / threads + step) % parts;
        uint_fast64_t expected = job;
        if (atomic_load_explicit(&pool.open[part].job, memory_order_relaxed) != job) continue;
        if (!atomic_compare_exchange_strong(&pool.open[part].job, &expected, 0)) continue;
        int64_t share = pool.count / parts, extra = pool.count % parts;
        int64_t first = part * share + (part < extra ? part : extra);
        run->constants = pool.constants;
        int64_t last = first + share + (part < extra);
        if (!pool.has_failed &&
            (pool.task(run, pool.arguments, first, last) || (parts > threads && run->poll(run))))
            pool.has_failed = 1;
        pool.unfinished--;
    }
}

static void wait_for_job(uint_fast64_t seen) {
    double end = 0;
    for (int spins = 1; pool.job == seen; spins++) {
        relax();
        if (spins % 64) continue;
        if (!end) end = now() + SECONDS_SPINNING;
        if (now() < end) continue;
        pthread_mutex_lock(&pool.mutex);
        pool.sleepers++;
        while (pool.job == seen) pthread_cond_wait(&pool.wake, &pool.mutex);
        pool.sleepers--;
        pthread_mutex_unlock(&pool.mutex);
    }
}

static void *work(void *number) {
    Failure failure = {0};
    Run run = {poll_as_worker, run_alone, 0, 0, (int)(intptr_t)number, &failure, 0};
    run.tick = tick_as_worker;
    for (uint_fast64_t job = 0;; wait_for_job(job)) {
        job = pool.job;
        failure.depth = 0;
        if (job) take_parts(&run, job);
    }
    return 0;
}

/* A child process has none of the threads. */
static void forget_workers(void) {
    pool.workers = 0;
    pool.sleepers = 0;
    for (int part = 0; part < MOST_PARTS; part++) pool.open[part].job = 0;
    pthread_mutex_init(&pool.mutex, 0);
    pthread_cond_init(&pool.wake, 0);
    atomic_flag_clear(&pool.is_taken);
}

__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(0, 0, forget_workers);
}

/* If a thread cannot be started, the others do its share. Signals stay with Python's threads. */
static void start_workers(int count) {
    sigset_t all, before;
    pthread_attr_t attributes;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (pool.workers < count) {
        pthread_t thread;
        pthread_create(&thread, &attributes, work, (void *)(intptr_t)++pool.workers);
    }
    pthread_sigmask(SIG_SETMASK, &before, 0);
    pthread_attr_destroy(&attributes);
}

static void wait_for_parts(Run *run) {
    for (int64_t spins = 1; pool.unfinished; spins++) {
        relax();
        if (spins % 1024) continue;
        if (poll_as_caller(run)) pool.has_failed = 1;
        if (spins < 1 << 16) sched_yield();
        else nanosleep(&(struct timespec){0, 50000}, 0);
    }
}

/* While the pool serves another run, this one works alone. */
static int run_shared(Run *run, Task *task, const void *arguments, int64_t count, int parts) {
    Caller *caller = (Caller *)run;
    if (parts > count) parts = count;
    if (parts > MOST_PARTS) parts = MOST_PARTS;
    if (parts < 2 || atomic_flag_test_and_set(&pool.is_taken))
        return task(run, arguments, 0, count);
    if (pool.workers < caller->threads - 1) start_workers(caller->threads - 1);
    uint_fast64_t job = pool.job + 1;
    pool.task = task, pool.arguments = arguments, pool.count = count;
    pool.constants = run->constants;
    atomic_store_explicit(&pool.parts, parts, memory_order_relaxed);
    atomic_store_explicit(&pool.threads, caller->threads, memory_order_relaxed);
    atomic_store_explicit(&pool.unfinished, parts, memory_order_relaxed);
    if (pool.has_failed) pool.has_failed = 0;
    for (int part = 0; part < parts; part++)
        atomic_store_explicit(&pool.open[part].job, job, memory_order_release);
    pool.job = job;
    if (pool.sleepers) {
        pthread_mutex_lock(&pool.mutex);
        pthread_cond_broadcast(&pool.wake);
        pthread_mutex_unlock(&pool.mutex);
    }
    caller->is_sharing = 1;
    take_parts(run, job);
    wait_for_parts(run);
    caller->is_sharing = 0;
    int has_failed = pool.has_failed;
    atomic_flag_clear(&pool.is_taken);
    if (!has_failed || caller->has_raised) return has_failed;
    /* Running it again in order finds the failure that comes first. */
    run->failure->depth = 0;
    return task(run, arguments, 0, count);
}

static void add_entry(Journal *journal, int64_t offset, int64_t bytes) {
    const int64_t place[] = {offset, bytes};
    memcpy(journal->entries + journal->used, journal->variable + offset, bytes);
    memcpy(journal->entries + journal->used + bytes, place, sizeof place);
    journal->used += bytes + sizeof place;
}

static void save(Journal *journal, const int64_t *starts, int64_t count, int64_t length) {
    const int64_t bytes = length * journal->itemsize, entry = bytes + 2 * sizeof(int64_t);
    if (bytes <= 0) return;
    journal->is_open = count <= (journal->room - journal->used) / entry;
    if (!journal->is_open) add_entry(journal, 0, journal->bytes);
    for (int64_t i = 0; i < count && journal->is_open; i++)
        add_entry(journal, starts[i] * journal->itemsize, bytes);
}

/* From the last entry to the first, so that the oldest value of an element stays. */
void graphc_restore(const Journal *journal, char *target) {
    int64_t place[2];
    for (int64_t end = journal->used; end; end -= place[1] + sizeof place) {
        memcpy(place, journal->entries + end - sizeof place, sizeof place);
        memcpy(target + place[0], journal->entries + end - sizeof place - place[1], place[1]);
    }
}

typedef int Entry(Run *run, char *arena, void *const *buffers);

/* What stays the same from run to run. */
typedef struct {
    Python python;
    Entry *entry;
    intptr_t threads, buffers;
    /* Where a numpy array holds the address of its data, which is part of numpy's ABI. */
    intptr_t data_offset;
} Program;

/* What one run needs for itself. */
typedef struct {
    const Program *program;
    void *const *constants;
    char *arena;
    void **buffers;
    double *clock;
    Failure failure;
} Workspace;

/* Is called with the GIL, and releases it for the run. `arrays` is a list of dense numpy arrays. */
int graphc_run(Workspace *space, void *callback, void *arrays) {
    const Program *program = space->program;
    Failure *failure = &space->failure;
    for (intptr_t i = 0; i < program->buffers; i++) {
        char *array = program->python.list_item(arrays, i);
        space->buffers[i] = *(void **)(array + program->data_offset);
    }
    Caller caller = {
        .run = {poll_as_caller, run_shared, call_python, space->constants, 0, failure, 0},
        .python = &program->python,
        .callback = callback,
        .threads = program->threads,
        .clock = space->clock,
        .since = now(),
    };
    caller.run.save = save, caller.run.tick = tick_as_caller;
    caller.next_poll = caller.since + SECONDS_BETWEEN_POLLS;
    failure->depth = 0;
    caller.thread_state = program->python.save_thread();
    int has_failed = program->entry(&caller.run, space->arena, space->buffers);
    if (caller.clock) tick_as_caller(&caller.run, 0);
    program->python.restore_thread(caller.thread_state);
    return has_failed;
}
