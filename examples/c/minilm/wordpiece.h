/* BERT's uncased tokenizer, for printable ASCII and white space only. It does not strip accents,
   lower other letters, split Chinese or Unicode's punctuation, or know "[MASK]" and its like. */
#include <stdbool.h>
#include <stdint.h>

/* Reads a vocab.txt, which has a token on each line. */
bool read_vocabulary(const char *path);

/* Gives the number of ids, with [CLS] and [SEP]. Tokens beyond `capacity`, which must be 2 or more,
   are left out. Gives -1 for text that it does not handle. */
int tokenize(const char *text, int64_t *ids, int capacity);
