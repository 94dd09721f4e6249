// Scrypt's ROMix over Salsa20/8, with a cheap integer hash in place of PBKDF2 at either end.

INLINE void quarter_round(unsigned& a, unsigned& b, unsigned& c, unsigned& d) {
    b ^= rotate_right(a + d, 25);
    c ^= rotate_right(b + a, 23);
    d ^= rotate_right(c + b, 19);
    a ^= rotate_right(d + c, 14);
}

INLINE void salsa(unsigned* half, const unsigned* other) {
    unsigned x[16];
#pragma unroll
    for (int i = 0; i < 16; i++) x[i] = half[i] ^= other[i];
#pragma unroll
    for (int round = 0; round < 8; round += 2) {
        quarter_round(x[0], x[4], x[8], x[12]);
        quarter_round(x[5], x[9], x[13], x[1]);
        quarter_round(x[10], x[14], x[2], x[6]);
        quarter_round(x[15], x[3], x[7], x[11]);
        quarter_round(x[0], x[1], x[2], x[3]);
        quarter_round(x[5], x[6], x[7], x[4]);
        quarter_round(x[10], x[11], x[8], x[9]);
        quarter_round(x[15], x[12], x[13], x[14]);
    }
#pragma unroll
    for (int i = 0; i < 16; i++) half[i] += x[i];
}

KERNEL search(const unsigned* header, unsigned first_nonce, unsigned* found, unsigned nonces,
              uint4* pads, unsigned blocks) {
    size_t lane = thread_index();
    if (lane >= nonces) return;
    unsigned seed = scramble(first_nonce + (unsigned)lane), x[32];
#pragma unroll
    for (int i = 0; i < 32; i++) x[i] = scramble(seed + header[i & 15] + i);

    for (unsigned block = 0; block < blocks; block++) {
        uint4* to = pads + ((size_t)block * nonces + lane) * 8;
#pragma unroll
        for (int i = 0; i < 8; i++) to[i] = uint4{x[4 * i], x[4 * i + 1], x[4 * i + 2], x[4 * i + 3]};
        salsa(x, x + 16);
        salsa(x + 16, x);
    }
    for (unsigned block = 0; block < blocks; block++) {
        const uint4* from = pads + ((size_t)(x[16] % blocks) * nonces + lane) * 8;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            uint4 words = from[i];
            x[4 * i] ^= words.x;
            x[4 * i + 1] ^= words.y;
            x[4 * i + 2] ^= words.z;
            x[4 * i + 3] ^= words.w;
        }
        salsa(x, x + 16);
        salsa(x + 16, x);
    }
    if (x[31] < TARGET) atomicAdd(found, 1u);
}
