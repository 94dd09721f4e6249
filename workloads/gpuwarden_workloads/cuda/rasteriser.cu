// Deferred shading. A depth word holds nearness in its top 12 bits and the triangle below them.

INLINE Vec project(float4 corner, int width, int height, float angle) {
    Vec at = turn(vec(corner), angle);
    float nearness = 1 / (at.z + 2.5f), zoom = 1.5f * height * nearness;
    return {0.5f * width + at.x * zoom, 0.5f * height + at.y * zoom, nearness};
}

INLINE float edge(Vec a, Vec b, float x, float y) {
    return (b.x - a.x) * (y - a.y) - (b.y - a.y) * (x - a.x);
}

KERNEL rasterise(const float4* corners, int triangles, unsigned* depth, int width, int height,
                 float angle) {
    size_t triangle = thread_index();
    if (triangle >= triangles) return;
    Vec a = project(corners[3 * triangle], width, height, angle);
    Vec b = project(corners[3 * triangle + 1], width, height, angle);
    Vec c = project(corners[3 * triangle + 2], width, height, angle);
    if (edge(a, b, c.x, c.y) <= 0) return;
    int left = max(0, (int)fminf(a.x, fminf(b.x, c.x)));
    int right = min(width - 1, (int)fmaxf(a.x, fmaxf(b.x, c.x)));
    int top = max(0, (int)fminf(a.y, fminf(b.y, c.y)));
    int bottom = min(height - 1, (int)fmaxf(a.y, fmaxf(b.y, c.y)));
    unsigned word = (unsigned)(4095 * fminf(a.z, 1.0f)) << 20 | (unsigned)(triangle & 0xfffff);
    for (int y = top; y <= bottom; y++) {
        for (int x = left; x <= right; x++) {
            if (edge(a, b, x, y) >= 0 && edge(b, c, x, y) >= 0 && edge(c, a, x, y) >= 0) {
                atomicMax(&depth[y * width + x], word);
            }
        }
    }
}

KERNEL shade(const unsigned* depth, const unsigned* texture, int texture_side, unsigned* image,
             int width, int height, int lights, float angle) {
    int pixel = thread_index();
    if (pixel >= width * height) return;
    unsigned x = pixel % width, y = pixel / width, surface = scramble(depth[pixel] & 0xfffff);
    unsigned texel =
        texture[(y + (surface >> 16)) % texture_side * texture_side + (x + surface) % texture_side];
    Vec albedo = Vec{(float)(texel & 255), (float)(texel >> 8 & 255), (float)(texel >> 16 & 255)};
    Vec normal = unit(Vec{uniform(surface) - 0.5f, uniform(surface) - 0.5f, -1});
    Vec at = {(float)x / width - 0.5f, (float)y / height - 0.5f, 1 - (depth[pixel] >> 20) / 4096.0f};
    float lit = 0;
    for (int light = 0; light < lights; light++) {
        Vec to = Vec{__cosf(angle + light), __sinf(1.7f * light), -1} - at;
        float gloss = fmaxf(dot(normal, unit(unit(to) + Vec{0, 0, -1})), 1e-3f);
        lit += (fmaxf(dot(normal, unit(to)), 0.0f) + __powf(gloss, 32.0f)) / dot(to, to);
    }
    image[pixel] = pack_rgb(albedo * (lit / (255.0f * lights)));
}
