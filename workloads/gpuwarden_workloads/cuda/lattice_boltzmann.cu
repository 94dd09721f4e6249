// D3Q19 with a single relaxation time, pulling each population from its upstream cell.

KERNEL stream_and_collide(const float* __restrict__ before, float* __restrict__ after, int side) {
    const int EX[19] = {0, 1, -1, 0, 0, 0, 0, 1, -1, 1, -1, 1, -1, 1, -1, 0, 0, 0, 0};
    const int EY[19] = {0, 0, 0, 1, -1, 0, 0, 1, -1, -1, 1, 0, 0, 0, 0, 1, -1, 1, -1};
    const int EZ[19] = {0, 0, 0, 0, 0, 1, -1, 0, 0, 0, 0, 1, -1, -1, 1, 1, -1, -1, 1};
    const float RELAXATION = 0.8f, VISCOSITY = (RELAXATION - 0.5f) / 3, TOP_SPEED = 0.03f;

    size_t cells = (size_t)side * side * side;
    if (thread_index() >= cells) return;
    unsigned cell = thread_index();
    int x = cell % side, y = cell / side % side, z = cell / side / side;
    const int xs[3] = {x ? x - 1 : side - 1, x, x + 1 < side ? x + 1 : 0};
    const int ys[3] = {y ? y - 1 : side - 1, y, y + 1 < side ? y + 1 : 0};
    const int zs[3] = {z ? z - 1 : side - 1, z, z + 1 < side ? z + 1 : 0};

    float population[19], density = 0;
    Vec flow = {0, 0, 0};
#pragma unroll
    for (int q = 0; q < 19; q++) {
        size_t from = ((size_t)zs[1 - EZ[q]] * side + ys[1 - EY[q]]) * side + xs[1 - EX[q]];
        population[q] = before[q * cells + from];
        density += population[q];
        flow = flow + Vec{(float)EX[q], (float)EY[q], (float)EZ[q]} * population[q];
    }
    flow = flow * (1 / density);
    // Viscosity balances this force at TOP_SPEED, far below the lattice's speed of sound.
    float wave = 6.2831853f / side;
    flow.x += RELAXATION * TOP_SPEED * VISCOSITY * wave * wave * sinf(wave * y);

#pragma unroll
    for (int q = 0; q < 19; q++) {
        float weight = q == 0 ? 1.0f / 3 : q < 7 ? 1.0f / 18 : 1.0f / 36;
        float along = 3 * (EX[q] * flow.x + EY[q] * flow.y + EZ[q] * flow.z);
        float rest = weight * density * (1 + along + 0.5f * along * along - 1.5f * dot(flow, flow));
        after[q * cells + cell] = population[q] + (rest - population[q]) * (1 / RELAXATION);
    }
}
