/* Random bits. */

/* Threefry-2x32 with 20 rounds, on one key and one block in each lane. */
INLINE void threefry(const vu32 key[2], vu32 *left, vu32 *right) {
    const int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    const vu32 schedule[3] = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA};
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

/* Each of the `rows` seeds, of `length` integers, gives `count` words. Here a vector runs along a
   row, and a task is a group of two vectors. */
static OPTIONAL void random_along_rows(
    i64 first, i64 last, u32 *out, i64 rows, i64 count, const i64 *seeds, i64 length) {
    i64 groups = (count - 1) / (2 * LANES(u32)) + 1;
    for (i64 row = first / groups, group = first % groups; first < last; row++, group = 0) {
        vu32 key[2] = {0};
        for (const i64 *seed = seeds + row * length, *end = seed + length; seed < end; seed++) {
            vu32 left = splat_vu32(*seed), right = splat_vu32((u64)*seed >> 32);
            threefry(key, &left, &right);
            key[0] = left, key[1] = right;
        }
        for (; group < groups && first < last; group++, first++) {
            i64 block = group * LANES(u32);
            vu32 left = lane_numbers_vu32() + (u32)block, right = splat_vu32(block >> 32);
            threefry(key, &left, &right);
            u32 pairs[2 * LANES(u32)], *words = out + row * count + 2 * block;
            for (int lane = 0; lane < LANES(u32); lane++) {
                pairs[2 * lane] = LANE(left, lane);
                pairs[2 * lane + 1] = LANE(right, lane);
            }
            if (count - 2 * block >= 2 * LANES(u32)) memcpy(words, pairs, sizeof pairs);
            else memcpy(words, pairs, (count - 2 * block) * sizeof(u32));
        }
    }
}

/* The same for short rows. Each lane has a row of its own, and a task is a vector of rows. */
static OPTIONAL void random_across_rows(
    i64 first, i64 last, u32 *out, i64 rows, i64 count, const i64 *seeds, i64 length) {
    for (i64 row = first * LANES(u32); row < last * LANES(u32); row += LANES(u32)) {
        int lanes = rows - row < LANES(u32) ? rows - row : LANES(u32);
        vu32 key[2] = {0};
        for (i64 i = 0; i < length; i++) {
            u32 low[LANES(u32)] = {0}, high[LANES(u32)] = {0};
            for (int lane = 0; lane < lanes; lane++) {
                u64 number = seeds[(row + lane) * length + i];
                low[lane] = number, high[lane] = number >> 32;
            }
            vu32 left = load_vu32(low), right = load_vu32(high);
            threefry(key, &left, &right);
            key[0] = left, key[1] = right;
        }
        for (i64 word = 0; word < count; word += 2) {
            vu32 left = splat_vu32(word / 2), right = {0};
            threefry(key, &left, &right);
            for (int lane = 0; lane < lanes; lane++) {
                u32 *words = out + (row + lane) * count + word;
                words[0] = LANE(left, lane);
                if (word + 1 < count) words[1] = LANE(right, lane);
            }
        }
    }
}
