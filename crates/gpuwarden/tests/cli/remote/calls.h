// What the clients' programs share.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef uint64_t u64;
typedef struct { unsigned x, y, z; } dim3;

// The test links against stand-ins for the names on these lines, with NVIDIA's symbol versions.
extern int cuInit(int), cuCtxCreate_v4(u64 *, void *, int, int), cuCtxDestroy_v2(u64), cuCtxSynchronize(void);
extern int cuModuleLoadData(u64 *, const void *), cuModuleLoad(u64 *, char *), cuModuleGetFunction(u64 *, u64, char *);
extern int cuMemAlloc_v2(u64 *, u64), cuMemGetInfo_v2(u64 *, u64 *), cuMemAllocHost_v2(float **, u64);
extern int cuMemcpyHtoDAsync_v2(u64, void *, u64, u64), cuMemcpyDtoHAsync_v2(void *, u64, u64, u64);
extern int cuMemcpyDtoH_v2_ptds(void *, u64, u64), cuMemsetD32_v2(u64, unsigned, u64), cuMemAllocManaged(u64 *, u64, int);
extern int cuStreamCreate(u64 *, int), cuStreamWaitEvent(u64, u64, int), cuStreamSynchronize(u64);
extern int cuEventCreate(u64 *, int), cuEventRecord(u64, u64), cuEventElapsedTime_v2(float *, u64, u64);
extern int cuLaunchKernel(u64, int, int, int, int, int, int, int, u64, void **, void **);
extern int cuGetProcAddress_v2(char *, void **, int, u64, int *), cuGetExportTable(void *, void *);
extern u64 __cudaRegisterFatBinary(void *);
extern void __cudaRegisterFunction(u64, void *, char *, char *, int, u64, u64, u64, u64, u64);
extern void __cudaRegisterVar(u64, void *, char *, char *, int, u64, int, int);
extern int __cudaPushCallConfiguration(dim3, dim3, u64, u64), __cudaPopCallConfiguration(dim3 *, dim3 *, u64 *, u64 *);
extern int __cudaGetKernel(u64 *, void *), __cudaLaunchKernel(u64, dim3, dim3, void **, u64, u64);
extern int cudaMalloc(float **, u64), cudaMemcpy(void *, void *, u64, int), cudaGetSymbolAddress(float **, void *);
extern int cudaMemcpyToSymbol(void *, void *, u64, u64, int), cudaGetLastError(void), cudaDeviceReset(void);
extern int cudaGetDeviceProperties(void *, int), cudaGraphCreate(u64 *, int), cudaDeviceSynchronize(void);
extern int cublasCreate_v2(u64 *), cublasSetPointerMode_v2(u64, int), cublasSasum_v2(u64, int, float *, int, float *);
extern int cublasSetMatrix(int, int, int, void *, int, void *, int), cublasZgemm_v2(void);
extern int cublasSgemm_v2(u64, int, int, int, int, int, float *, float *, int, float *, int, float *, float *, int);
extern int cublasGemmEx(u64, int, int, int, int, int, void *, void *, int, int, void *, int, int, void *, void *, int, int, int, int);
extern int cuEventQuery(u64), cuEventSynchronize(u64), cuFuncSetAttribute(u64, int, int), cuLaunchKernelEx(void *, u64, void **, void **);
extern int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *, u64, int, u64), cuCtxGetCurrent(u64 *);
extern int cublasLtMatmulDescCreate(u64 *, int, int), cublasLtMatmulDescSetAttribute(u64, int, void *, u64);
extern int cublasLtMatrixLayoutCreate(u64 *, int, u64, u64, u64), cublasLtMatmulPreferenceCreate(u64 *);
extern int cublasLtMatmulAlgoGetHeuristic(u64, u64, u64, u64, u64, u64, u64, int, void *, int *);
extern int cublasLtMatmul(u64, u64, void *, void *, u64, void *, u64, void *, void *, u64, void *, u64, void *, void *, u64, u64);
extern int cudnnCreate(u64 *), cudnnBackendCreateDescriptor(int, u64 *), cudnnBackendSetAttribute(u64, int, int, long, void *);
extern int cudnnBackendFinalize(u64), cudnnBackendGetAttribute(u64, int, int, long, long *, void *);
extern int cudnnBackendExecute(u64, u64, u64), cudnnRNNForward(void);
extern void cudnnGetLastErrorString(char *, u64);

#define IS(value, expected) \
    if ((value) != (expected)) printf("line %d: %s is not %s\n", __LINE__, #value, #expected), exit(9)
#define OK(call) IS(call, 0)
#define PTX ".version 8.0 .global .b8 table[16]; .entry refuse() .entry crash() " \
            ".entry saxpy(.param .f32 a, .param .u64 x, .param .u64 y)"
