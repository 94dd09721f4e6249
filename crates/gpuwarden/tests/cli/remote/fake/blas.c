// cuBLAS. It computes in single precision.
#include "fake.h"

#define SCALAR(pointer) ((float *)(*mode ? NEAR(pointer) : pointer))
int cublasCreate_v2(int **mode) { return *mode = calloc(1, sizeof(int)), 0; }
int cublasGetVersion_v2(int *mode, int *version) { return *version = 130002, 0; }
int cublasSetPointerMode_v2(int *mode, int value) { return *mode = value, 0; }
NOTHING(cublasDestroy_v2) NOTHING(cublasSetStream_v2) NOTHING(cublasSetMathMode) NOTHING(cublasSgemv_v2)
NOTHING(cublasSetWorkspace_v2) NOTHING(cublasSgemmStridedBatched) NOTHING(cublasGemmStridedBatchedEx) NOTHING(cublasSdot_v2)
NOTHING(cublasDotEx)
int cublasSasum_v2(int *mode, int n, u64 x, int step, float *result) {
    float sum = 0;
    while (n--) sum += fabsf(((float *)NEAR(x))[n * step]);
    return *SCALAR(result) = sum, 0;
}
int cublasSgemm_v2(int *mode, int ta, int tb, int m, int n, int k, float *alpha, u64 a, int lda, u64 b, int ldb,
                   float *beta, u64 c, int ldc) {
    float *A = NEAR(a), *B = NEAR(b), *C = NEAR(c);
    if (ldc < m || lda < (ta ? k : m) || ldb < (tb ? n : k)) return 7;
    spend((double)m * n * k);
    if ((u64)m * n * k > MAX_PRODUCTS) return 0;
    for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++) {
            float sum = 0;
            for (int l = 0; l < k; l++) sum += A[ta ? l + i * lda : i + l * lda] * B[tb ? j + l * ldb : l + j * ldb];
            C[i + j * ldc] = *SCALAR(alpha) * sum + (*SCALAR(beta) ? *SCALAR(beta) * C[i + j * ldc] : 0);
        }
    return 0;
}
int cublasGemmEx(int *mode, int ta, int tb, int m, int n, int k, float *alpha, u64 a, int a_type, int lda, u64 b,
                 int b_type, int ldb, float *beta, u64 c, int c_type, int ldc, int compute, int algorithm) {
    if (compute != 68 || (algorithm != -1 && algorithm != 99)) return 15;
    if (a_type || b_type || c_type) return spend((double)m * n * k), 0;
    return cublasSgemm_v2(mode, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}
