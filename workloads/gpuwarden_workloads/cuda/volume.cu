// Front-to-back compositing of trilinear samples from a cube that spans -1 to 1.

INLINE float blend(float a, float b, float share) { return a + (b - a) * share; }

INLINE float density_at(const float* voxels, int side, Vec at) {
    Vec grid = (at + Vec{1, 1, 1}) * (0.5f * (side - 1));
    int x = min((int)grid.x, side - 2), y = min((int)grid.y, side - 2);
    int z = min((int)grid.z, side - 2);
    float faces[2];
    for (int face = 0; face < 2; face++) {
        const float* row = voxels + ((size_t)(z + face) * side + y) * side + x;
        faces[face] = blend(blend(row[0], row[1], grid.x - x),
                            blend(row[side], row[side + 1], grid.x - x), grid.y - y);
    }
    return blend(faces[0], faces[1], grid.z - z);
}

KERNEL march(const float* voxels, int side, unsigned* image, int width, int height, int samples,
             float angle) {
    int pixel = thread_index();
    if (pixel >= width * height) return;
    float x = (pixel % width - 0.5f * width) / height, y = (pixel / width - 0.5f * height) / height;
    Vec eye = turn(Vec{0, 0, -2.5f}, angle), along = turn(unit(Vec{x, y, 1.2f}), angle);
    Vec colour = {0, 0, 0};
    float stride = 3.0f / samples, clear = 1;
    for (int sample = 0; sample < samples && clear > 0.01f; sample++) {
        Vec at = eye + along * (1 + sample * stride);
        if (fmaxf(fabsf(at.x), fmaxf(fabsf(at.y), fabsf(at.z))) >= 1) continue;
        float density = density_at(voxels, side, at);
        float opacity = 1 - expf(-6 * density * density * stride);
        colour = colour + Vec{density, 0.5f, 1 - density} * (clear * opacity);
        clear *= 1 - opacity;
    }
    image[pixel] = pack_rgb(colour);
}
