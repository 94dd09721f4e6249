// Lennard-Jones and particle-mesh forces in a periodic box. An atom is x, y, z and its charge.

#define CUTOFF 2.5f

INLINE Vec nearest_image(Vec apart, float box) {
    Vec boxes = apart * (1 / box);
    return apart - Vec{rintf(boxes.x), rintf(boxes.y), rintf(boxes.z)} * box;
}

// Clamped, because rounding can leave a coordinate on the far face of the box.
INLINE int slot(float coordinate, int slots, float box) {
    return max(0, min((int)(coordinate / box * slots), slots - 1));
}

INLINE size_t wrapped(int x, int y, int z, int side) {
    return ((size_t)((x + side) % side) * side + (y + side) % side) * side + (z + side) % side;
}

KERNEL bin_atoms(const float4* atoms, int* occupancy, int* members, int count, int cells,
                 int capacity, float box) {
    size_t atom = thread_index();
    if (atom >= count) return;
    float4 at = atoms[atom];
    size_t cell =
        wrapped(slot(at.x, cells, box), slot(at.y, cells, box), slot(at.z, cells, box), cells);
    int place = atomicAdd(&occupancy[cell], 1);
    if (place < capacity) members[cell * capacity + place] = atom;
}

KERNEL list_neighbours(const float4* atoms, const int* occupancy, const int* members, int count,
                       int cells, int capacity, float box, int* degrees, int* neighbours,
                       int max_neighbours, float radius) {
    size_t atom = thread_index();
    if (atom >= count) return;
    Vec at = vec(atoms[atom]);
    int x = slot(at.x, cells, box), y = slot(at.y, cells, box), z = slot(at.z, cells, box);
    int degree = 0;
    for (int near = 0; near < 27; near++) {
        size_t cell = wrapped(x + near / 9 - 1, y + near / 3 % 3 - 1, z + near % 3 - 1, cells);
        int present = min(occupancy[cell], capacity);
        for (int place = 0; place < present && degree < max_neighbours; place++) {
            int other = members[cell * capacity + place];
            Vec apart = nearest_image(at - vec(atoms[other]), box);
            if (other != atom && dot(apart, apart) < radius * radius) {
                neighbours[(size_t)degree++ * count + atom] = other;
            }
        }
    }
    degrees[atom] = degree;
}

KERNEL pair_forces(const float4* atoms, const int* degrees, const int* neighbours, float4* forces,
                   int count, float box) {
    size_t atom = thread_index();
    if (atom >= count) return;
    float4 own = atoms[atom];
    Vec force = {0, 0, 0};
    for (int index = 0; index < degrees[atom]; index++) {
        float4 other = atoms[neighbours[(size_t)index * count + atom]];
        Vec apart = nearest_image(vec(own) - vec(other), box);
        // The floor keeps one chance overlap among millions of atoms from blowing up the run.
        float square = fmaxf(dot(apart, apart), 0.6f);
        if (square > CUTOFF * CUTOFF) continue;
        float inverse = rsqrtf(square), second = inverse * inverse, sixth = second * second * second;
        float screened = own.w * other.w * inverse * expf(-0.25f * square);
        force = force + apart * ((24 * sixth * (2 * sixth - 1) + screened) * second);
    }
    forces[atom] = float4{force.x, force.y, force.z, 0};
}

// One of the eight mesh points around an atom, with its linear weight along each axis.
struct Corner {
    size_t point;
    Vec weight, slope;
};

INLINE Corner corner_of(float4 at, int corner, int mesh, float box) {
    int x = slot(at.x, mesh, box), y = slot(at.y, mesh, box), z = slot(at.z, mesh, box);
    int i = corner >> 2, j = (corner >> 1) & 1, k = corner & 1;
    Vec past = vec(at) * (mesh / box) - Vec{(float)x, (float)y, (float)z};
    Vec weight = {i ? past.x : 1 - past.x, j ? past.y : 1 - past.y, k ? past.z : 1 - past.z};
    Vec slope = Vec{2.0f * i - 1, 2.0f * j - 1, 2.0f * k - 1} * (mesh / box);
    return {wrapped(x + i, y + j, z + k, mesh), weight, slope};
}

KERNEL spread(const float4* atoms, float* density, int count, int mesh, float box) {
    if (thread_index() >= count) return;
    float4 at = atoms[thread_index()];
    for (int corner = 0; corner < 8; corner++) {
        Corner c = corner_of(at, corner, mesh, box);
        atomicAdd(&density[c.point], at.w * c.weight.x * c.weight.y * c.weight.z);
    }
}

KERNEL gather(const float4* atoms, const float* potential, float4* forces, int count, int mesh,
              float box) {
    size_t atom = thread_index();
    if (atom >= count) return;
    float4 at = atoms[atom];
    Vec force = vec(forces[atom]);
    for (int corner = 0; corner < 8; corner++) {
        Corner c = corner_of(at, corner, mesh, box);
        Vec w = c.weight;
        Vec gradient = {c.slope.x * w.y * w.z, w.x * c.slope.y * w.z, w.x * w.y * c.slope.z};
        force = force - gradient * (at.w * potential[c.point]);
    }
    forces[atom] = float4{force.x, force.y, force.z, 0};
}

KERNEL integrate(float4* atoms, float4* velocities, const float4* forces, int count, float box,
                 float time_step) {
    size_t atom = thread_index();
    if (atom >= count) return;
    Vec velocity = vec(velocities[atom]) + vec(forces[atom]) * time_step;
    Vec at = vec(atoms[atom]) + velocity * time_step;
    at = at - Vec{floorf(at.x / box), floorf(at.y / box), floorf(at.z / box)} * box;
    velocities[atom] = float4{velocity.x, velocity.y, velocity.z, 0};
    atoms[atom] = float4{at.x, at.y, at.z, atoms[atom].w};
}
