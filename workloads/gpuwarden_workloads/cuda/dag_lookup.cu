// Ethash's inner loop, with a cheap integer hash in place of Keccak at either end.

INLINE unsigned fnv(unsigned a, unsigned b) { return (a * 0x01000193u) ^ b; }

KERNEL search(const unsigned* header, unsigned first_nonce, unsigned* found, unsigned nonces,
              const uint4* dag, unsigned pages) {
    if (thread_index() >= nonces) return;
    unsigned seed = scramble(first_nonce + (unsigned)thread_index()), mix[32];
#pragma unroll
    for (int i = 0; i < 32; i++) mix[i] = scramble(seed + header[i & 15] + i);

    // Unrolled, so that indexing the mix does not push it out of registers.
#pragma unroll
    for (int access = 0; access < 64; access++) {
        const uint4* page = dag + (size_t)(fnv(access ^ seed, mix[access & 31]) % pages) * 8;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            uint4 words = page[i];
            mix[4 * i] = fnv(mix[4 * i], words.x);
            mix[4 * i + 1] = fnv(mix[4 * i + 1], words.y);
            mix[4 * i + 2] = fnv(mix[4 * i + 2], words.z);
            mix[4 * i + 3] = fnv(mix[4 * i + 3], words.w);
        }
    }
    unsigned digest = seed;
#pragma unroll
    for (int i = 0; i < 32; i++) digest = fnv(digest, mix[i]);
    if (scramble(digest) < TARGET) atomicAdd(found, 1u);
}
