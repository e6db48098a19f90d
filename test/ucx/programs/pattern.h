// Data that differs with its seed, its size and its position.
#pragma once

static inline unsigned char byte_at(int position, int size, int seed) {
    return (unsigned char)(position + position / 251 + size + seed * 37);
}

static inline void fill(unsigned char* bytes, int size, int seed) {
    for (int i = 0; i < size; ++i) bytes[i] = byte_at(i, size, seed);
}

static inline int matches(const unsigned char* bytes, int size, int seed) {
    for (int i = 0; i < size; ++i) {
        if (bytes[i] != byte_at(i, size, seed)) return 0;
    }
    return 1;
}

// Steps through every protocol's range, in sizes that are mostly odd.
static inline int smaller(int size) { return size * 2 / 7; }
