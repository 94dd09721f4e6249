// Explicit heat diffusion with fixed faces. Each thread walks up one column of the cube.

KERNEL diffuse(const double* __restrict__ before, double* __restrict__ after, int side) {
    size_t column = thread_index(), plane = (size_t)side * side;
    int x = column % side, y = column / side;
    if (x < 1 || x >= side - 1 || y < 1 || y >= side - 1) return;

    double below = before[column], here = before[column + plane];
    for (int z = 1; z < side - 1; z++) {
        size_t at = column + z * plane;
        double above = before[at + plane];
        double around = before[at - 1] + before[at + 1] + before[at - side] + before[at + side];
        after[at] = 0.4 * here + 0.1 * (around + below + above);
        below = here;
        here = above;
    }
}
