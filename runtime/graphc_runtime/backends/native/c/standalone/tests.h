/* What the `main` of a spec's tests is made of. */

/* Each block is exactly as long as asked, so that a sanitizer sees any access past it. */
static void *blocks[MOST_BLOCKS];
static int block_count;
KERNEL void *new_block(size_t bytes) {
    void *block = blocks[block_count++] = malloc(bytes ? bytes : 1);
    if (!block) printf("the tests are out of memory\n"), exit(2);
    return memset(block, 0xa5, bytes);
}

/* A tensor whose elements are all the same is written once. */
KERNEL void *repeated(const void *data, size_t written, size_t bytes) {
    char *block = new_block(bytes);
    for (size_t at = 0; at < bytes; at += written) memcpy(block + at, data, written);
    return block;
}

KERNEL void *read_weights(const char *path, size_t bytes) {
    void *weights = new_block(bytes);
    FILE *file = fopen(path, "rb");
    if (!file || fread(weights, 1, bytes, file) != bytes) printf("cannot read %s\n", path), exit(2);
    fclose(file);
    return weights;
}

/* As numpy's `isclose`, but NaN equals NaN. */
INLINE int is_close(f64 found, f64 expected, f64 rtol, f64 atol) {
    if (found == expected || (found != found && expected != expected)) return 1;
    return isfinite(expected) && fabs(found - expected) <= atol + rtol * fabs(expected);
}

KERNEL int differs_at(const char *what, size_t at, f64 found, f64 expected) {
    printf("%s is %.9g at %lu, and the test expects %.9g\n", what, found, (unsigned long)at, expected);
    return 1;
}

#define NEEDS_ROOM 2

/* Gives 1 for a test that failed. Sizes that data decides get more room until they fit. */
KERNEL int run_test(const char *name, int (*test)(i64 room)) {
    int outcome = NEEDS_ROOM;
    for (i64 room = 4; outcome == NEEDS_ROOM && room <= INT32_MAX / 8; room *= 2) {
        outcome = test(room);
        while (block_count) free(blocks[--block_count]);
    }
    printf("%s %s\n", outcome ? "FAILED" : "ok    ", name);
    return outcome != 0;
}
