// What the parts of the server's fake driver, cuBLAS and cuDNN share. They are built as one library.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef uint64_t u64;
// Device addresses are no use to a client that takes them for its own.
#define FAR (1ull << 55)
#define NEAR(address) ((void *)((u64)(address) - FAR))
#define IS_FAR(address) ((u64)(address) >> 55 == 1)
#define NOTHING(name) int name() { return 0; }
// Larger products and convolutions are not computed, and leave their output as it was.
#define MAX_PRODUCTS (1 << 20)

struct function { char name[4096]; int count; u64 offsets[128], sizes[128]; };

// The ELF image for sm_90 in a compressed fat binary, or null.
char *unpack_cubin(char *image);
// Fills in a kernel's parameters from a cubin, and says whether it is there.
int read_parameters(char *cubin, struct function *function);
// Keeps the device busy for as long as this many multiplications would take.
void spend(double products);

// A function of NVIDIA's own library, if this variable names its file. Descriptors need no GPU, so
// the fakes have the real library judge each one.
static inline int (*peer(const char *variable, const char *name))() {
    if (!getenv(variable)) return 0;
    void *library = dlopen(getenv(variable), RTLD_NOW | RTLD_DEEPBIND);
    if (!library) fprintf(stderr, "%s\n", dlerror()), abort();
    return (int (*)())dlsym(library, name);
}
