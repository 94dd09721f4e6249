// Ten rounds of BLAKE2s's mixing function over a header. The message order is a simple stride,
// so this costs what BLAKE2s does but gives other digests.

INLINE void mix(unsigned& a, unsigned& b, unsigned& c, unsigned& d, unsigned x, unsigned y) {
    a += b + x;
    d = rotate_right(d ^ a, 16);
    c += d;
    b = rotate_right(b ^ c, 12);
    a += b + y;
    d = rotate_right(d ^ a, 8);
    c += d;
    b = rotate_right(b ^ c, 7);
}

KERNEL search(const unsigned* header, unsigned first_nonce, unsigned* found, unsigned nonces) {
    if (thread_index() >= nonces) return;
    unsigned message[16], v[16];
#pragma unroll
    for (int i = 0; i < 16; i++) {
        message[i] = header[i];
        v[i] = scramble(i + 1);
    }
    message[0] = first_nonce + (unsigned)thread_index();
#pragma unroll
    for (int round = 0; round < 10; round++) {
#pragma unroll
        for (int i = 0; i < 8; i++) {
            // Four columns, then four diagonals.
            int lane = i & 3, slant = i >> 2, word = 2 * i * (2 * round + 1) + round;
            mix(v[lane], v[4 + ((lane + slant) & 3)], v[8 + ((lane + 2 * slant) & 3)],
                v[12 + ((lane + 3 * slant) & 3)], message[word & 15], message[(word + 1) & 15]);
        }
    }
    if ((v[7] ^ v[15]) < TARGET) atomicAdd(found, 1u);
}
