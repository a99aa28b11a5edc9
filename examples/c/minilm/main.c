/* Prints how alike in meaning each pair of sentences is, as the cosine of their embeddings. */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "minilm.h"
#include "wordpiece.h"

enum { MOST_TOKENS = 256, WIDTH = 384 };

static _Noreturn void fail(const char *subject, const char *problem) {
    fprintf(stderr, "%s: %s\n", subject, problem);
    exit(1);
}

/* Only the pages that a run reads are loaded, which leaves out most of the table of words. */
static const void *map_weights(const char *path) {
    int file = open(path, O_RDONLY);
    if (file < 0) fail(path, "cannot be opened");
    if (lseek(file, 0, SEEK_END) != minilm_WEIGHTS_BYTES) fail(path, "has the wrong length");
    void *weights = mmap(NULL, minilm_WEIGHTS_BYTES, PROT_READ, MAP_PRIVATE, file, 0);
    if (weights == MAP_FAILED) fail(path, "cannot be mapped");
    close(file);
    return weights;
}

static void embed(minilm_session *model, const char *sentence, float embedding[WIDTH]) {
    int64_t ids[MOST_TOKENS];
    minilm_inputs in = {.tokens = tokenize(sentence, ids, MOST_TOKENS), .ids = ids};
    if (in.tokens < 0) fail(sentence, "only printable ASCII is handled");
    int status = minilm_run(model, &in, &(minilm_outputs){.embedding = embedding});
    if (status != minilm_OK) fail(sentence, minilm_error(status));
}

static float dot(const float a[WIDTH], const float b[WIDTH]) {
    float sum = 0;
    for (int i = 0; i < WIDTH; i++) sum += a[i] * b[i];
    return sum;
}

int main(int argc, char **argv) {
    if (argc < 4) fail("usage", "similar minilm.weights vocab.txt SENTENCE...");
    if (!read_vocabulary(argv[2])) fail(argv[2], "cannot be read as the model's vocabulary");
    char **sentences = argv + 3;
    int count = argc - 3;

    size_t bytes = minilm_memory(&(minilm_inputs){.tokens = MOST_TOKENS});
    void *memory = malloc(bytes);
    float(*embeddings)[WIDTH] = calloc(count, sizeof *embeddings);
    if (!memory || !embeddings) fail(argv[0], "out of memory");
    minilm_session *model = minilm_open(memory, bytes, map_weights(argv[1]));
    if (!model) fail(argv[1], "holds the weights of another program");

    for (int i = 0; i < count; i++) embed(model, sentences[i], embeddings[i]);
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < count; j++) printf("%7.4f ", dot(embeddings[i], embeddings[j]));
        printf(" %s\n", sentences[i]);
    }
    free(embeddings);
    free(memory);
    return 0;
}
