// A driver for the server, whose GPU is this process's memory.
//
// A kernel's parameters are read from its PTX or cubin. `saxpy` computes, as do PyTorch's kernels that
// fill and add floats. `crash` ends the process, `refuse` fails to launch, and any other kernel does
// nothing. cuInit adds this process's id to `workers`. While the file `busy` exists, an event ends only
// when something waits for it, and while `fault` does, asking about one fails.
//
// With FAKE_H100 set, the attributes are an H100's, and matrix products take time.
#include "fake.h"

static u64 waits;
static double busy_until_s;

static double now_s(void) {
    struct timespec time;
    return clock_gettime(CLOCK_MONOTONIC, &time), time.tv_sec + time.tv_nsec * 1e-9;
}
void spend(double products) {
    if (getenv("FAKE_H100")) busy_until_s = (busy_until_s > now_s() ? busy_until_s : now_s()) + products / 25e12;
}
static int finish(void) {
    double left_s = busy_until_s - now_s();
    if (left_s > 0) usleep(left_s * 1e6 + 1);
    return waits++, access("fault", F_OK) ? 0 : 700;
}

int cuInit(unsigned flags) {
    FILE *log = fopen("workers", "a");
    fprintf(log, "%d\n", getpid()), fclose(log);
    return access("no-gpu", F_OK) ? 0 : 100;
}
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuDeviceGet(int *device, int number) { return *device = 0, number ? 101 : 0; }
int cuDeviceGetName(char *name, int room, int device) { return snprintf(name, room, "Fake H100"), 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { return memset(uuid, 7, 16), 0; }
int cuDeviceTotalMem_v2(u64 *bytes, int device) { return *bytes = 80ull << 30, 0; }
// The limits of blocks and grids are plausible. Any other attribute is 1000 more than its number.
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    static const int h100[148] = {
        [1] = 1024, 1024, 1024, 64, 2147483647, 65535, 65535, 49152, 65536, 32, 2147483647, 65536, 1980000, 512,
        [16] = 132, [31] = 1, [36] = 2619000, 5120, 50 << 20, 2048, 3, 1, [75] = 9, 0, [78] = 1, 1, 1, 233472, 65536,
        [95] = 1, [97] = 232448, [106] = 32, [111] = 1024, [120] = 1,
    };
    if (getenv("FAKE_H100")) return *value = h100[attribute], 0;
    *value = attribute <= 4 ? 1024 : attribute <= 7 ? 1 << 30 : 1000 + attribute;
    return attribute ? 0 : 1;
}
int cuDevicePrimaryCtxRetain(u64 *context, int device) { return *context = 1, 0; }
NOTHING(cuCtxSetCurrent) NOTHING(cuModuleUnload) NOTHING(cuFuncSetCacheConfig)
NOTHING(cuStreamDestroy_v2) NOTHING(cuStreamWaitEvent) NOTHING(cuStreamQuery)
int cuCtxSynchronize(void) { return finish(); }
int cuStreamSynchronize(void *stream) { return finish(); }
int cuCtxGetStreamPriorityRange(int *least, int *greatest) { return *least = 0, *greatest = -5, 0; }
int cuStreamCreateWithPriority(void **stream) { return *stream = malloc(1), 0; }

struct event { u64 waits; double ends_s; };
int cuEventCreate(struct event **event) { return *event = calloc(1, sizeof **event), 0; }
int cuEventDestroy_v2(struct event *event) { return free(event), 0; }
int cuEventRecord(struct event *event) { return *event = (struct event){waits, busy_until_s}, 0; }
int cuEventSynchronize(struct event *event) { return finish(); }
int cuEventQuery(struct event *event) {
    if (!access("fault", F_OK)) return 700;
    return now_s() < event->ends_s || (event->waits == waits && !access("busy", F_OK)) ? 600 : 0;
}
int cuEventElapsedTime(float *ms) { return *ms = 1.5f, 0; }

static u64 blocks;
// Each block counts as one byte, so that a client can see its frees arrive.
int cuMemGetInfo_v2(u64 *free, u64 *total) { return *total = 80ull << 30, *free = *total - blocks, 0; }
int cuMemAlloc_v2(u64 *address, u64 bytes) {
    if (bytes > 80ull << 30) return 2;
    // Aligned like the real ones, since PyTorch plans afresh for each alignment. `free`'s address lies just before.
    u64 block = (u64)calloc(1, bytes + 512), start = (block + 512) & ~511ull;
    return ((u64 *)start)[-1] = block, *address = start + FAR, blocks++, 0;
}
int cuMemFree_v2(u64 address) { return free(((void **)NEAR(address))[-1]), blocks--, 0; }
int cuMemcpyHtoDAsync_v2(u64 to, void *from, u64 bytes) { return memcpy(NEAR(to), from, bytes), 0; }
int cuMemcpyDtoHAsync_v2(void *to, u64 from, u64 bytes) { return memcpy(to, NEAR(from), bytes), 0; }
int cuMemcpyDtoDAsync_v2(u64 to, u64 from, u64 bytes) { return memcpy(NEAR(to), NEAR(from), bytes), 0; }
#define FILL(bits) \
    int cuMemsetD##bits##Async(u64 to, uint##bits##_t value, u64 count) { \
        while (count--) ((uint##bits##_t *)NEAR(to))[count] = value; \
        return 0; \
    }
FILL(8) FILL(16) FILL(32)

// Takes PTX, a cubin, or a fat binary that holds a compressed cubin or plain PTX.
int cuModuleLoadData(char **module, char *image) {
    if (!memcmp(image, "\177ELF", 4)) return *module = image, 0;
    if (!memcmp(image, "\x50\xed\x55\xba", 4) && (*module = unpack_cubin(image))) return 0;
    u64 bytes = memcmp(image, "\x50\xed\x55\xba", 4) ? strlen(image) : 16 + *(u64 *)(image + 8);
    char *text = memmem(image, bytes, ".version", 8);
    return text ? *module = strndup(text, image + bytes - text), 0 : 200;
}

int cuModuleGetFunction(struct function **found, char *module, char *name) {
    struct function *function = *found = calloc(1, sizeof *function);
    char entry[300], *list, *type;
    snprintf(function->name, sizeof function->name, "%s", name);
    if (*module == '\177') return read_parameters(module, function) ? 0 : 500;
    snprintf(entry, sizeof entry, ".entry %s(", name);
    if (!(list = strstr(module, entry))) return 500;
    list = strndup(list, strchr(list, ')') - list);
    for (u64 end = 0; (type = strsep(&list, ",")) && (type = strstr(type, ".param "));) {
        u64 number = atoi(type + strcspn(type, "123456789")), size = number / 8, align = size;
        if (strchr(type, '[')) size = atoi(strchr(type, '[') + 1), align = number;
        end = (end + align - 1) / align * align;
        function->offsets[function->count] = end, function->sizes[function->count++] = size, end += size;
    }
    return 0;
}

int cuModuleGetGlobal_v2(u64 *address, u64 *bytes, char *module, char *name) {
    if (*module == '\177') return *address = (u64)calloc(1, *bytes = 4096) + FAR, 0;
    char *array = strstr(module, name);
    if (!array) return 500;
    array += strlen(name);
    *bytes = *array == '[' ? atoi(array + 1) : 4;
    return *address = (u64)calloc(1, *bytes) + FAR, 0;
}

int cuFuncGetAttribute(int *value, int attribute) {
    static const int h100[16] = {1024, [4] = 32, 90, 90, [8] = 48 << 10, -1};
    return *value = getenv("FAKE_H100") ? h100[attribute] : attribute == 8 ? 48 << 10 : 1024 + attribute, 0;
}
int cuFuncSetAttribute(void *function, int attribute, int value) { return attribute == 8 && value > 232448; }
int cuFuncGetParamInfo(struct function *function, u64 index, u64 *offset, u64 *size) {
    if (index >= function->count) return 1;
    return *offset = function->offsets[index], *size = function->sizes[index], 0;
}
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, void *function, int threads) {
    return *blocks = 2048 / threads, 0;
}

// PyTorch's take a count, a functor and an array of addresses, the output's first.
static int elementwise(struct function *function, void **each) {
    int fills = !!strstr(function->name, "11FillFunctorIfE"), adds = !!strstr(function->name, "15CUDAFunctor_addIfE");
    if (!fills && !adds) return 0;
    if (function->count != 3 || function->sizes[1] != 4 || function->sizes[2] != (fills ? 8 : 24)) return 1;
    int count = *(int *)each[0];
    float number = *(float *)each[1], **arrays = each[2], *to = NEAR(arrays[0]);
    for (int i = 0; i < count && count <= MAX_PRODUCTS / 16; i++)
        to[i] = fills ? number : ((float *)NEAR(arrays[1]))[i] + number * ((float *)NEAR(arrays[2]))[i];
    return 0;
}

int cuLaunchKernel(struct function *function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned j,
                   unsigned k, unsigned shared, void *stream, void **each, void **extra) {
    if (!strcmp(function->name, "refuse")) return 701;
    if (!strcmp(function->name, "crash")) _exit(1);
    if (strstr(function->name, "29vectorized_elementwise_kernel")) return elementwise(function, each);
    if (strcmp(function->name, "saxpy")) return 0;
    float a = *(float *)each[0], *from = NEAR(*(u64 *)each[1]), *to = NEAR(*(u64 *)each[2]);
    for (unsigned i = 0; i < x * threads; i++) to[i] += a * from[i];
    // What a kernel prints must not be taken for data.
    return puts("saxpy"), fflush(stdout), 0;
}

struct config { unsigned grid[3], block[3], shared; void *stream; struct { unsigned id, padding, value[16]; } *attributes; unsigned count; };
// Adds each attribute to the file `attributes`.
int cuLaunchKernelEx(struct config *config, struct function *function, void **each, void **extra) {
    FILE *log = fopen("attributes", "a");
    for (unsigned i = 0; i < config->count; i++) {
        unsigned *value = config->attributes[i].value;
        fprintf(log, "%u: %u %u %u\n", config->attributes[i].id, value[0], value[1], value[2]);
    }
    fclose(log);
    return cuLaunchKernel(function, config->grid[0], 1, 1, config->block[0], 1, 1, config->shared, config->stream, each, extra);
}
