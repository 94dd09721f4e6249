// Spheres (x, y, z, radius) over a floor, lit by the sky. Every fourth one is a mirror.

#define MAX_BOUNCES 6
#define NOTHING -2
#define FLOOR -1

INLINE int nearest_hit(const float4* scene, int spheres, Vec from, Vec along, float& distance) {
    int hit = along.y < -1e-4f ? FLOOR : NOTHING;
    distance = hit == FLOOR ? -from.y / along.y : 1e30f;
    for (int index = 0; index < spheres; index++) {
        float4 sphere = scene[index];
        Vec to = vec(sphere) - from;
        float middle = dot(to, along), inside = middle * middle - dot(to, to) + sphere.w * sphere.w;
        if (inside <= 0) continue;
        float entry = middle - sqrtf(inside);
        if (entry > 1e-3f && entry < distance) {
            distance = entry;
            hit = index;
        }
    }
    return hit;
}

INLINE Vec radiance(const float4* scene, int spheres, Vec along, unsigned& state) {
    Vec from = {0, 2, -2}, tint = {1, 1, 1};
    for (int bounce = 0; bounce < MAX_BOUNCES; bounce++) {
        float distance;
        int hit = nearest_hit(scene, spheres, from, along, distance);
        if (hit == NOTHING) return tint * (0.6f + 0.4f * along.y);
        from = from + along * distance;
        Vec normal = hit == FLOOR ? Vec{0, 1, 0} : unit(from - vec(scene[hit]));
        unsigned colour = scramble(hit);
        tint.x *= 0.5f + 0.45f * uniform(colour);
        tint.y *= 0.5f + 0.45f * uniform(colour);
        tint.z *= 0.5f + 0.45f * uniform(colour);
        if (hit % 4 == 0) {
            along = along - normal * (2 * dot(along, normal));
        } else {
            float up = 2 * uniform(state) - 1, angle = 6.2831853f * uniform(state);
            float ring = sqrtf(fmaxf(1 - up * up, 0.0f));
            along = unit(normal + Vec{ring * cosf(angle), up, ring * sinf(angle)});
        }
    }
    return {0, 0, 0};
}

KERNEL trace(const float4* scene, int spheres, float4* film, int width, int height, int samples,
             unsigned pass) {
    int pixel = thread_index();
    if (pixel >= width * height) return;
    unsigned state = scramble(pixel ^ scramble(pass));
    Vec total = vec(film[pixel]);
    for (int sample = 0; sample < samples; sample++) {
        float x = (pixel % width + uniform(state) - 0.5f * width) / height;
        float y = (0.4f * height - pixel / width - uniform(state)) / height;
        total = total + radiance(scene, spheres, unit(Vec{x, y, 1}), state);
    }
    film[pixel] = float4{total.x, total.y, total.z, film[pixel].w + samples};
}
