// Put before every kernel's source. NVRTC has no host headers, so nothing is included.
// Kernels work with any block size, which lets the tests run them one thread at a time.

#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__

// A hash stand-in counts the digests whose deciding word is below this.
#define TARGET 256u

INLINE size_t thread_index() { return (size_t)blockIdx.x * blockDim.x + threadIdx.x; }

INLINE unsigned rotate_right(unsigned word, int bits) {
    return (word >> bits) | (word << (32 - bits));
}

INLINE unsigned scramble(unsigned word) {
    word = (word ^ (word >> 16)) * 0x7feb352du;
    word = (word ^ (word >> 15)) * 0x846ca68bu;
    return word ^ (word >> 16);
}

// Never 0 or 1, so its logarithm is finite and negative.
INLINE float uniform(unsigned& state) {
    state += 0x9e3779b9u;
    return ((scramble(state) >> 9) + 0.5f) / 8388608.0f;
}

struct Vec {
    float x, y, z;
};

INLINE Vec vec(float4 v) { return {v.x, v.y, v.z}; }
INLINE Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE Vec operator*(Vec a, float k) { return {a.x * k, a.y * k, a.z * k}; }
INLINE float dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE Vec unit(Vec a) { return a * rsqrtf(dot(a, a) + 1e-12f); }

INLINE Vec turn(Vec a, float angle) {
    float c = cosf(angle), s = sinf(angle);
    return {c * a.x + s * a.z, a.y, c * a.z - s * a.x};
}

INLINE unsigned channel(float level) { return (unsigned)(255 * fminf(fmaxf(level, 0.0f), 1.0f)); }
INLINE unsigned pack_rgb(Vec c) { return channel(c.x) | channel(c.y) << 8 | channel(c.z) << 16; }
