/* A stand-in for libcuda that lists the cards in the reverse of NVML's order. */
#include "switches.h"

int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int *out) { *out = gpu_count(); return 0; }
int cuDeviceGet(int *out, int ordinal) { *out = gpu_count() - 1 - ordinal; return 0; }
int cuDeviceGetUuid_v2(unsigned char *out, int device) {
    memset(out, 0, 16);
    out[3] = device;
    return 0;
}
