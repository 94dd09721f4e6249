// Rotate the target qubit about X, one way or the other according to the control qubit.

KERNEL rotate(float2* amplitudes, size_t pairs, int target, int control, float cosine, float sine) {
    size_t pair = thread_index();
    if (pair >= pairs) return;
    size_t bit = (size_t)1 << target;
    size_t zero = ((pair & ~(bit - 1)) << 1) | (pair & (bit - 1));
    if ((zero >> control) & 1) sine = -sine;
    float2 a = amplitudes[zero], b = amplitudes[zero | bit];
    amplitudes[zero] = float2{cosine * a.x + sine * b.y, cosine * a.y - sine * b.x};
    amplitudes[zero | bit] = float2{cosine * b.x + sine * a.y, cosine * b.y - sine * a.x};
}
