// All-pairs gravity, tiled through shared memory. Arrays hold every x, then every y, then every z.

#define MAX_BLOCK 128

INLINE float inverse_root(float value) { return rsqrtf(value); }
INLINE double inverse_root(double value) { return rsqrt(value); }

template <typename Real>
INLINE void kick(const Real* positions, Real* velocities, int bodies, Real time_step) {
    __shared__ Real tile[MAX_BLOCK][3];
    // Threads past the end still load tiles and reach the barriers.
    int body = min((int)thread_index(), bodies - 1);
    Real own[3], pull[3] = {0, 0, 0};
    for (int axis = 0; axis < 3; axis++) own[axis] = positions[axis * bodies + body];

    for (int first = 0; first < bodies; first += blockDim.x) {
        int loaded = min(first + (int)threadIdx.x, bodies - 1);
        for (int axis = 0; axis < 3; axis++) {
            tile[threadIdx.x][axis] = positions[axis * bodies + loaded];
        }
        __syncthreads();
        int count = min((int)blockDim.x, bodies - first);
#pragma unroll 8
        for (int other = 0; other < count; other++) {
            Real x = tile[other][0] - own[0];
            Real y = tile[other][1] - own[1];
            Real z = tile[other][2] - own[2];
            Real inverse = inverse_root(x * x + y * y + z * z + Real(0.01));
            Real strength = inverse * inverse * inverse;
            pull[0] += x * strength;
            pull[1] += y * strength;
            pull[2] += z * strength;
        }
        __syncthreads();
    }
    if (thread_index() >= bodies) return;
    for (int axis = 0; axis < 3; axis++) {
        velocities[axis * bodies + body] += pull[axis] * time_step / bodies;
    }
}

KERNEL kick_fp32(const float* positions, float* velocities, int bodies, float time_step) {
    kick(positions, velocities, bodies, time_step);
}

KERNEL kick_fp64(const double* positions, double* velocities, int bodies, double time_step) {
    kick(positions, velocities, bodies, time_step);
}
