// cuBLASLt. It multiplies in single precision, with a bias, and has no algorithm for 13 rows.
#include "fake.h"

enum { POINTER_MODE = 2, TRANSA, TRANSB, BIAS = 8, ROWS = 2, COLUMNS, LD, BATCH, ALGORITHM = 0x5eed };
struct descriptor { u64 values[40]; void *real; };
#define PEER(name) peer("FAKE_PEER_CUBLASLT", name)

static int create(struct descriptor **made, const char *name, u64 a, u64 b, u64 c, u64 d) {
    int (*real)() = PEER(name);
    *made = calloc(1, sizeof **made);
    return real ? ((int (*)(void **, u64, u64, u64, u64))real)(&(*made)->real, a, b, c, d) : 0;
}
#define DESCRIPTOR(kind) \
    int cublasLt##kind##SetAttribute(struct descriptor *own, int name, void *value, u64 bytes) { \
        int (*real)(void *, int, void *, u64) = (void *)PEER(__func__); \
        memcpy(own->values + name, value, bytes); \
        return real ? real(own->real, name, value, bytes) : 0; \
    } \
    int cublasLt##kind##Destroy(struct descriptor *own) { \
        int (*real)(void *) = (void *)PEER(__func__), status = real ? real(own->real) : 0; \
        return free(own), status; \
    }
DESCRIPTOR(MatmulDesc) DESCRIPTOR(MatrixLayout) DESCRIPTOR(MatmulPreference)

u64 cublasLtGetVersion(void) { return 130100; }
int cublasLtMatmulDescCreate(struct descriptor **made, int compute, int scale) { return create(made, __func__, compute, scale, 0, 0); }
int cublasLtMatmulPreferenceCreate(struct descriptor **made) { return create(made, __func__, 0, 0, 0, 0); }
int cublasLtMatrixLayoutCreate(struct descriptor **made, int type, u64 rows, u64 columns, u64 ld) {
    int status = create(made, __func__, type, rows, columns, ld);
    return memcpy((*made)->values, (u64[]){type, 0, rows, columns, ld, 1}, 48), status;
}

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, struct descriptor *d,
                                   void *preference, int wanted, u64 *results, int *found) {
    if (d->values[ROWS] == 13) return 15;
    return results[0] = results[7] = ALGORITHM, results[8] = 64, *found = 1, 0;
}

int cublasLtMatmul(void *handle, struct descriptor *operation, float *alpha, u64 a, struct descriptor *a_layout, u64 b,
                   struct descriptor *b_layout, float *beta, u64 c, struct descriptor *c_layout, u64 d,
                   struct descriptor *d_layout, u64 *algorithm, u64 workspace, u64 workspace_bytes, void *stream) {
    u64 *own = operation->values, m = d_layout->values[ROWS], n = d_layout->values[COLUMNS];
    u64 k = a_layout->values[own[TRANSA] ? ROWS : COLUMNS], lda = a_layout->values[LD], ldb = b_layout->values[LD];
    if (m == 13) return 15;
    if (algorithm && (algorithm[0] != ALGORITHM || algorithm[7] != ALGORITHM)) return 7;
    if (!IS_FAR(a) || !IS_FAR(b) || !IS_FAR(d) || (workspace_bytes && !IS_FAR(workspace))) return 7;
    spend((double)m * n * k * d_layout->values[BATCH]);
    if (a_layout->values[0] || d_layout->values[0] || m * n * k > MAX_PRODUCTS) return 0;
    if (own[POINTER_MODE]) alpha = NEAR(alpha), beta = NEAR(beta);
    float *A = NEAR(a), *B = NEAR(b), *C = NEAR(c), *D = NEAR(d);
    for (u64 j = 0; j < n; j++)
        for (u64 i = 0; i < m; i++) {
            float sum = 0;
            for (u64 l = 0; l < k; l++) sum += A[own[TRANSA] ? l + i * lda : i + l * lda] * B[own[TRANSB] ? j + l * ldb : l + j * ldb];
            D[i + j * d_layout->values[LD]] = *alpha * sum + (*beta ? *beta * C[i + j * c_layout->values[LD]] : 0) +
                                              (own[BIAS] ? ((float *)NEAR(own[BIAS]))[i] : 0);
        }
    return 0;
}
