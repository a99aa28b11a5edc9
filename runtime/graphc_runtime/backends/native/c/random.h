/* Threefry-2x32 with 20 rounds, on one block in each lane. */
INLINE void threefry(const u32 key[2], vu32 *left, vu32 *right) {
    const int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    const u32 schedule[3] = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA};
    vu32 x = *left + schedule[0], y = *right + schedule[1];
    UNROLLED for (int round = 0; round < 20; round++) {
        x += y;
        y = (y << rotations[round % 8] | y >> (32 - rotations[round % 8])) ^ x;
        if (round % 4 == 3) {
            u32 injection = round / 4 + 1;
            x += schedule[injection % 3];
            y += schedule[(injection + 1) % 3] + injection;
        }
    }
    *left = x, *right = y;
}

/* Fills a range of groups, each of two vectors, of the `count` words that a seed gives. */
static __attribute__((unused)) void
random_words(i64 first, i64 last, u32 *words, i64 count, const i64 *seed, i64 seed_length) {
    u32 key[2] = {0, 0};
    for (i64 i = 0; i < seed_length; i++) {
        vu32 left = splat_vu32(seed[i]), right = splat_vu32((u64)seed[i] >> 32);
        threefry(key, &left, &right);
        key[0] = left[0], key[1] = right[0];
    }
    for (i64 block = first * LANES(u32); block < last * LANES(u32); block += LANES(u32)) {
        vu32 left = lane_numbers_vu32() + (u32)block, right = splat_vu32(block >> 32);
        threefry(key, &left, &right);
        u32 pairs[2 * LANES(u32)];
        for (int lane = 0; lane < LANES(u32); lane++) {
            pairs[2 * lane] = left[lane];
            pairs[2 * lane + 1] = right[lane];
        }
        if (count - 2 * block >= 2 * LANES(u32)) memcpy(words + 2 * block, pairs, sizeof pairs);
        else memcpy(words + 2 * block, pairs, (count - 2 * block) * sizeof(u32));
    }
}
