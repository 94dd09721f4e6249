// SHA-256 twice over an 80-byte header, given its midstate (words 0-7) and tail (words 8-10).

__constant__ unsigned ROUND_CONSTANTS[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};
__constant__ unsigned INITIAL_STATE[8] = {
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
};

INLINE void compress(unsigned* state, unsigned* block) {
    unsigned v[8];
    for (int i = 0; i < 8; i++) v[i] = state[i];
#pragma unroll
    for (int round = 0; round < 64; round++) {
        if (round >= 16) {
            unsigned early = block[(round + 1) & 15], late = block[(round + 14) & 15];
            block[round & 15] += block[(round + 9) & 15] +
                                 (rotate_right(early, 7) ^ rotate_right(early, 18) ^ (early >> 3)) +
                                 (rotate_right(late, 17) ^ rotate_right(late, 19) ^ (late >> 10));
        }
        unsigned a = v[0], e = v[4];
        unsigned first = v[7] + (rotate_right(e, 6) ^ rotate_right(e, 11) ^ rotate_right(e, 25)) +
                         ((e & v[5]) ^ (~e & v[6])) + ROUND_CONSTANTS[round] + block[round & 15];
        unsigned second = (rotate_right(a, 2) ^ rotate_right(a, 13) ^ rotate_right(a, 22)) +
                          ((a & v[1]) ^ (a & v[2]) ^ (v[1] & v[2]));
#pragma unroll
        for (int i = 7; i > 0; i--) v[i] = v[i - 1];
        v[4] += first;
        v[0] = first + second;
    }
    for (int i = 0; i < 8; i++) state[i] += v[i];
}

KERNEL search(const unsigned* header, unsigned first_nonce, unsigned* found, unsigned nonces) {
    if (thread_index() >= nonces) return;
    unsigned nonce = first_nonce + (unsigned)thread_index();
    unsigned tail[16] = {header[8], header[9], header[10], nonce, 0x80000000u};
    unsigned inner[16] = {0}, outer[8];
    for (int i = 0; i < 8; i++) {
        inner[i] = header[i];
        outer[i] = INITIAL_STATE[i];
    }
    tail[15] = 640;
    compress(inner, tail);
    inner[8] = 0x80000000u;
    inner[15] = 256;
    compress(outer, inner);
    if (outer[7] < TARGET) atomicAdd(found, 1u);
}
