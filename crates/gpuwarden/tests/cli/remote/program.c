// A client's program. Its argument names a scene, and each scene checks its own results.
#include "calls.h"

// More than three pieces, and not a whole number of them.
enum { THREADS = 256, BLOCKS = 3100, N = THREADS * BLOCKS, BYTES = 4 * N };

static u64 kernel(char *name) {
    u64 module, function;
    OK(cuInit(0));
    OK(cuModuleLoadData(&module, PTX));
    OK(cuModuleGetFunction(&function, module, name));
    return function;
}

static void driver(void) {
    u64 context, x, y, first, second, event, module, free, total, saxpy;
    float *pinned, *plain = malloc(BYTES), a = 2, ms;
    OK(cuCtxCreate_v4(&context, 0, 0, 0));
    saxpy = kernel("saxpy");
    IS(cuModuleLoadData(&module, "?"), 200);
    IS(cuModuleLoad(&module, "missing.ptx"), 301);
    IS(cuMemAlloc_v2(&x, 1ull << 50), 2);
    OK(cuMemAlloc_v2(&x, BYTES) || cuMemAlloc_v2(&y, BYTES) || cuMemAllocHost_v2(&pinned, BYTES));
    OK(cuStreamCreate(&first, 1) || cuStreamCreate(&second, 1) || cuEventCreate(&event, 0));
    for (int i = 0; i < N; i++) plain[i] = i;
    OK(cuMemsetD32_v2(y, 0x3f800000, N));

    // The second stream's launch reaches the server long before the first's data.
    OK(cuMemcpyHtoDAsync_v2(x, plain, BYTES, first) || cuEventRecord(event, first));
    OK(cuStreamWaitEvent(second, event, 0));
    OK(cuLaunchKernel(saxpy, BLOCKS, 1, 1, THREADS, 1, 1, 0, second, (void *[]){&a, &x, &y}, 0));
    // An upload must wait for the download that fills its source.
    OK(cuMemcpyDtoHAsync_v2(pinned, y, BYTES, second) || cuMemcpyHtoDAsync_v2(x, pinned, BYTES, second));
    struct { float a; u64 x, y; } packed = {3, x, y};
    u64 size = sizeof packed;
    OK(cuLaunchKernel(saxpy, BLOCKS, 1, 1, THREADS, 1, 1, 0, second, 0, (void *[]){(void *)1, &packed, (void *)2, &size, 0}));
    OK(cuMemcpyDtoHAsync_v2(pinned, y, BYTES, second) || cuStreamSynchronize(second));
    for (int i = 0; i < N; i++) IS(pinned[i], 4 * (2.f * i + 1));

    IS(cuLaunchKernel(saxpy, 1, 1, 1, 2048, 1, 1, 0, 0, (void *[]){&a, &x, &y}, 0), 1);
    IS(cuMemcpyDtoH_v2_ptds(plain, y + 4, BYTES), 1);
    IS(cuStreamSynchronize(event), 400);
    OK(cuEventElapsedTime_v2(&ms, event, event));
    IS(ms, 1.5f);
    void *found;
    OK(cuGetProcAddress_v2("cuMemAlloc", &found, 13000, 0, 0));
    IS(found, (void *)cuMemAlloc_v2);
    OK(cuMemGetInfo_v2(&free, &total));
    IS(total - free, 2);
    OK(cuCtxDestroy_v2(context) || cuMemGetInfo_v2(&free, &total));
    IS(total - free, 0);
}

// What nvcc writes for a kernel.
static int saxpy(float a, float *x, float *y) {
    dim3 grid, block;
    u64 shared, stream, handle;
    OK(__cudaGetKernel(&handle, saxpy) || __cudaPopCallConfiguration(&grid, &block, &shared, &stream));
    return __cudaLaunchKernel(handle, grid, block, (void *[]){&a, &x, &y}, shared, stream);
}

static void runtime(void) {
    static struct { unsigned magic; unsigned short version, header; u64 bytes; char text[256]; } fat = {0xba55ed50, 1, 16, 256, PTX};
    static struct { int magic, version; void *data, *name; } wrapper = {0x466243b1, 1, &fat};
    static float table[4];
    u64 binary = __cudaRegisterFatBinary(&wrapper);
    __cudaRegisterFunction(binary, saxpy, "saxpy", "saxpy", -1, 0, 0, 0, 0, 0);
    __cudaRegisterVar(binary, table, "table", "table", 0, sizeof table, 0, 0);
    for (int round = 0; round < 2; round++) {
        float *x, *y, values[] = {1, 2, 3, 4};
        OK(cudaMalloc(&y, 16) || cudaMemcpy(y, values, 16, 4));
        OK(cudaMemcpyToSymbol(table, values, 12, 4, 1) || cudaGetSymbolAddress(&x, table));
        OK(__cudaPushCallConfiguration((dim3){2, 1, 1}, (dim3){2, 1, 1}, 0, 0) || saxpy(10, x, y));
        OK(cudaMemcpy(values, y, 16, 4) || memcmp(values, (float[]){1, 12, 23, 34}, 16));
        IS(cudaMemcpyToSymbol(table, values, 16, 4, 1), 1);
        IS(cudaGetLastError(), 1);
        OK(cudaGetLastError() || cudaDeviceReset());
    }
    // The name; `multiProcessorCount`, `canMapHostMemory` and the last field, as CUDA 13 places them.
    int properties[252];
    OK(cudaGetDeviceProperties(properties, 0) || strcmp((char *)properties, "Fake H100"));
    OK(properties[96] != 1016 || properties[98] || properties[195] != 1143);
}

static void blas(void) {
    u64 handle;
    float *a, *c, *factors, one = 1, half = 0.5, zero = 0, sum, values[] = {1, 2, -1, 3, 4, -1};
    OK(cublasCreate_v2(&handle) || cudaMalloc(&a, 16) || cudaMalloc(&c, 16) || cudaMalloc(&factors, 8));
    OK(cublasSetMatrix(2, 2, 4, values, 3, a, 2));
    OK(cublasSgemm_v2(handle, 0, 0, 2, 2, 2, &one, a, 2, a, 2, &zero, c, 2));
    OK(cublasGemmEx(handle, 1, 0, 2, 2, 2, &half, a, 0, 2, a, 0, 2, &one, c, 0, 2, 68, -1));
    OK(cudaMemcpy(values, c, 16, 2) || memcmp(values, (float[]){9.5, 15.5, 20.5, 34.5}, 16));
    OK(cublasSasum_v2(handle, 4, c, 1, &sum) || sum != 80);
    OK(cublasSetPointerMode_v2(handle, 1) || cublasSasum_v2(handle, 2, a, 1, factors));
    OK(cublasSgemm_v2(handle, 0, 0, 1, 1, 1, factors, a, 1, a, 1, factors + 1, c, 1));
    OK(cudaMemcpy(&sum, c, 4, 2) || sum != 3);
    IS(cublasGemmEx(handle, 0, 0, 2, 2, 2, a, a, 4, 2, a, 4, 2, a, c, 4, 2, 68, -1), 15);
    OK(cublasSgemm_v2(handle, 0, 0, 2, 2, 2, factors, a, 2, a, 2, factors, c, 1));
    IS(cudaDeviceSynchronize(), 719);
}

static void unsupported(void) {
    u64 made;
    IS(cuMemAllocManaged(&made, 1, 1), 801);
    IS(cudaGraphCreate(&made, 0), 801);
    IS(cudaGetLastError(), 801);
    IS(cublasZgemm_v2(), 15);
    IS(cuGetExportTable(&made, &made), 801);
    OK(cuInit(0));
    if (!fork()) _exit(cuInit(0));
    int status;
    IS((wait(&status), WEXITSTATUS(status)), 3);
}

// Launches a kernel, and ends with the status of the download after it.
static int launch(char *name) {
    u64 function = kernel(name), x, value = 7;
    OK(cuMemAlloc_v2(&x, 8) || cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0));
    int status = cuMemcpyDtoH_v2_ptds(&value, x, 8);
    IS(value, 7);
    IS(cuCtxSynchronize(), status);
    return printf("%d\n", status), 0;
}

int main(int count, char **arguments) {
    char *scene = arguments[1];
    if (!strcmp(scene, "driver")) driver();
    else if (!strcmp(scene, "runtime")) runtime();
    else if (!strcmp(scene, "blas")) blas();
    else if (!strcmp(scene, "unsupported")) unsupported();
    else if (!strcmp(scene, "init")) return cuInit(0);
    else if (!strcmp(scene, "wait")) {
        OK(cuInit(0));
        fputs("waiting\n", stderr);
        while (!cuCtxSynchronize() && access("go", F_OK)) usleep(5000);
        return cuCtxSynchronize();
    } else return launch(scene);
    return 0;
}
