#include "wordpiece.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { TOKENS = 30522, UNK = 100, CLS = 101, SEP = 102, LONGEST_WORD = 100 };

static char vocabulary[TOKENS][32];

bool read_vocabulary(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) return false;
    int count = 0;
    while (count < TOKENS && fscanf(file, "%31s", vocabulary[count]) == 1) count++;
    fclose(file);
    return count == TOKENS;
}

/* The length of the longest token that the text begins with. Within a word, tokens begin "##". */
static int longest_piece(const char *text, bool within, int64_t *id) {
    int longest = 0;
    for (int i = 0; i < TOKENS; i++) {
        if ((strncmp(vocabulary[i], "##", 2) == 0) != within) continue;
        const char *piece = vocabulary[i] + (within ? 2 : 0);
        int length = strlen(piece);
        if (length > longest && strncmp(text, piece, length) == 0) {
            longest = length;
            *id = i;
        }
    }
    return longest;
}

/* Gives the number of pieces, or 0 if the vocabulary cannot spell the word. */
static int split(const char *text, int length, int64_t pieces[LONGEST_WORD]) {
    if (length > LONGEST_WORD) return 0;
    char word[LONGEST_WORD + 1] = {0};
    for (int i = 0; i < length; i++) word[i] = tolower(text[i]);
    int count = 0;
    for (int at = 0, step; at < length; at += step)
        if (!(step = longest_piece(word + at, at > 0, &pieces[count++]))) return 0;
    return count;
}

int tokenize(const char *text, int64_t *ids, int capacity) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (!isprint(*c) && !strchr("\t\n\r", *c)) return -1;

    int count = 0;
    ids[count++] = CLS;
    for (int length; *text; text += length) {
        length = 1;
        if (isspace(*text)) continue;
        while (isalnum(*text) && isalnum(text[length])) length++;

        int64_t pieces[LONGEST_WORD];
        int found = split(text, length, pieces);
        if (!found) pieces[found++] = UNK;
        for (int i = 0; i < found && count < capacity - 1; i++) ids[count++] = pieces[i];
    }
    ids[count++] = SEP;
    return count;
}
