// A client's program that calls as a framework does. Its argument names a scene, and each scene checks
// its own results. It prints `steady` on stderr before calls that must not wait, and `over` after them.
#include "calls.h"

#define SAY(line) fputs(line "\n", stderr)
enum { NOT_READY = 600 };

static void touch(char *name) { fclose(fopen(name, "w")); }

static u64 kernel(char *image) {
    u64 module, function;
    OK(cuModuleLoadData(&module, image) || cuModuleGetFunction(&function, module, "saxpy"));
    return function;
}

static int settled(u64 event) {
    int status;
    while ((status = cuEventQuery(event)) == NOT_READY) usleep(100);
    return status;
}

static void events(void) {
    u64 x, stream, first, second, *pinned, value = 7;
    OK(cuMemAlloc_v2(&x, 8) || cuMemAllocHost_v2((float **)&pinned, 8) || cuStreamCreate(&stream, 1));
    OK(cuEventCreate(&first, 2) || cuEventCreate(&second, 2) || cuEventQuery(first));
    SAY("steady");
    OK(cuMemcpyHtoDAsync_v2(x, &value, 8, stream) || cuMemcpyDtoHAsync_v2(pinned, x, 8, stream));
    OK(cuEventRecord(first, stream) || settled(first) || *pinned != 7 || cuEventSynchronize(first));
    SAY("over");

    // A reply shows that the server has looked at both events since they were recorded.
    touch("busy");
    OK(cuEventRecord(first, stream) || cuEventRecord(second, 0) || cuMemAlloc_v2(&x, 8));
    IS(cuEventQuery(first), NOT_READY);
    IS(cuEventQuery(second), NOT_READY);
    OK(cuCtxSynchronize() || cuEventQuery(first) || cuEventQuery(second));

    OK(cuEventRecord(first, stream));
    touch("fault");
    IS(settled(first), 700);
}

static void uploads(void) {
    u64 x, y, first, second, context, saxpy = kernel(PTX);
    static float values[1 << 20];
    float a = 1, *unused;
    OK(cuMemAlloc_v2(&x, sizeof values) || cuMemAlloc_v2(&y, 4) || cuStreamCreate(&first, 1) || cuStreamCreate(&second, 1));
    OK(cudaMalloc(&unused, 4) || cuCtxGetCurrent(&context) || !context);
    values[(1 << 20) - 1] = 5, x += sizeof values - 4;
    SAY("steady");
    OK(cuMemcpyHtoDAsync_v2(x + 4 - sizeof values, values, sizeof values, first) || cuStreamSynchronize(first));
    OK(cuLaunchKernel(saxpy, 1, 1, 1, 1, 1, 1, 0, second, (void *[]){&a, &x, &y}, 0));
    SAY("over");
    // The kernel saw the upload's last piece, and a wait for the kernel is a real one.
    OK(cuMemcpyDtoHAsync_v2(values, y, 4, second) || values[0] != 5);
    OK(cuLaunchKernel(saxpy, 1, 1, 1, 1, 1, 1, 0, second, (void *[]){&a, &x, &y}, 0));
    touch("fault");
    IS(cuStreamSynchronize(second), 700);
}

static void launches(void) {
    u64 x, saxpy = kernel(PTX);
    float a = 1;
    int blocks;
    struct { unsigned id, padding, value[16]; } attributes[] = {{4, 9, {2, 1, 1, 9}}, {0}, {6, 9, {1, 9}}, {7}};
    struct { unsigned sides[7]; u64 stream; void *attributes; unsigned count; } config = {{2, 1, 1, 1, 1, 1}, 0, attributes, 3};
    OK(cuMemAlloc_v2(&x, 8));
    for (int step = 0; step < 2; step++) {
        if (step) SAY("steady");
        for (int bytes = 60000; bytes <= 70000; bytes += 10000)
            OK(cuFuncSetAttribute(saxpy, 8, bytes) || cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, saxpy, 256, 0) || blocks != 8);
    }
    OK(cuLaunchKernelEx(&config, saxpy, (void *[]){&a, &x, &x}, 0));
    SAY("over");
    IS(cuFuncSetAttribute(saxpy, 8, 1 << 20), 1);
    config.count = 4;
    IS(cuLaunchKernelEx(&config, saxpy, (void *[]){&a, &x, &x}, 0), 801);
    OK(cuCtxSynchronize());
}

static void image(void) {
    static char text[100000] = PTX;
    memset(text + strlen(text), ' ', sizeof text - sizeof PTX);
    kernel(text);
}

static void lt(void) {
    u64 handle, operation, square, odd, preference, result[12];
    float *a, *d, *bias, two = 2, zero = 0, values[] = {1, 2, 3, 4};
    int found;
    OK(cublasCreate_v2(&handle) || cudaMalloc(&a, 16) || cudaMalloc(&d, 16) || cudaMemcpy(a, values, 16, 1));
    OK(cublasLtMatmulDescCreate(&operation, 68, 0) || cublasLtMatmulPreferenceCreate(&preference));
    OK(cublasLtMatrixLayoutCreate(&square, 0, 2, 2, 2) || cublasLtMatrixLayoutCreate(&odd, 0, 13, 2, 13));
    for (int step = 0; step < 2; step++) {
        OK(cudaMalloc(&bias, 8) || cudaMemcpy(bias, values + 2 * step, 8, 1) || cublasLtMatmulDescSetAttribute(operation, 8, &bias, 8));
        if (step) SAY("steady");
        OK(cublasLtMatmulAlgoGetHeuristic(handle, operation, square, square, square, square, preference, 1, result, &found));
        OK(found != 1 || result[8] != 64);
        OK(cublasLtMatmul(handle, operation, &two, a, square, a, square, &zero, d, square, d, square, result, 0, 0, 0));
        IS(cublasLtMatmul(handle, operation, &two, a, odd, a, square, &zero, d, odd, d, odd, 0, 0, 0, 0), 15);
    }
    SAY("over");
    OK(cudaMemcpy(values, d, 16, 2) || memcmp(values, (float[]){17, 24, 33, 48}, 16));
    IS(cublasLtMatmulDescSetAttribute(square, 8, &bias, 8), 7);
    IS(cublasLtMatmulDescSetAttribute(operation, 38, &bias, 8), 15);
}

enum { ENGINE = 2, CONFIG, HEURISTIC, PLAN, POINTWISE = 13, GRAPH = 15, PACK, TENSOR };
enum { BOOLEAN = 2, INT64, POINTER = 6, NOTE = 11, DESCRIPTOR = 15 };
#define SET(own, name, type, ...) OK(cudnnBackendSetAttribute(own, name, type, sizeof (u64[]){__VA_ARGS__} / 8, (u64[]){__VA_ARGS__}))

static u64 make(int kind) {
    u64 made;
    OK(cudnnBackendCreateDescriptor(kind, &made));
    return made;
}

// An unfinalized heuristic for one operation on a tensor and a scalar of this size.
static u64 heuristic(u64 scalar_size) {
    u64 tensor = make(TENSOR), scalar = make(TENSOR), operation = make(POINTWISE), graph = make(GRAPH), made = make(HEURISTIC);
    SET(tensor, 902, INT64, 4, 4);
    SET(tensor, 906, INT64, 'x');
    SET(scalar, 902, INT64, 1, scalar_size);
    SET(scalar, 906, INT64, 's');
    SET(scalar, 908, BOOLEAN, 1);
    OK(cudnnBackendFinalize(tensor) || cudnnBackendFinalize(scalar));
    SET(operation, 751, DESCRIPTOR, tensor);
    SET(operation, 752, DESCRIPTOR, scalar);
    OK(cudnnBackendFinalize(operation));
    SET(graph, 801, DESCRIPTOR, operation);
    OK(cudnnBackendFinalize(graph));
    SET(made, 201, DESCRIPTOR, graph);
    return made;
}

static void dnn(void) {
    u64 handle, x, bytes;
    long count;
    int notes[10];
    char why[100];
    OK(cudnnCreate(&handle) || cuMemAlloc_v2(&x, 64));
    u64 good = heuristic(1), configs[] = {make(CONFIG), make(CONFIG), make(CONFIG)}, plans[] = {make(PLAN), make(PLAN)};
    OK(cudnnBackendFinalize(good) || cudnnBackendGetAttribute(good, 202, DESCRIPTOR, 3, &count, configs) || count != 3);
    SET(plans[0], 401, DESCRIPTOR, configs[0]);
    SET(plans[1], 401, DESCRIPTOR, configs[2]);
    IS(cudnnBackendFinalize(plans[0]), 3000);
    cudnnGetLastErrorString(why, sizeof why);
    OK(strcmp(why, "engine 0 gives no plan") || cudnnBackendFinalize(plans[1]));
    u64 pack = make(PACK), engine;
    float scale = 0.5;
    SET(pack, 1000, INT64, 's', 'x');
    SET(pack, 1001, POINTER, (u64)&scale, x);
    SET(pack, 1003, POINTER, x);
    OK(cudnnBackendFinalize(pack) || cudnnBackendExecute(handle, plans[1], pack));

    SAY("steady");
    for (int i = 0; i < 3; i++) {
        engine = make(ENGINE);
        OK(cudnnBackendGetAttribute(configs[i], 300, DESCRIPTOR, 1, &count, &engine));
        OK(cudnnBackendGetAttribute(engine, 1303, NOTE, 10, &count, notes) || count != !i || notes[0] != 4);
    }
    scale = 0.25;
    OK(cudnnBackendGetAttribute(plans[1], 402, INT64, 1, 0, &bytes) || bytes != 4096 || cudnnBackendExecute(handle, plans[1], pack));
    SAY("over");

    // What was not read ahead is asked of the real engine, which was filled all the same.
    OK(cudnnBackendGetAttribute(engine, 303, INT64, 1, 0, &bytes));
    IS(cudnnBackendFinalize(heuristic(2)), 3000);
    IS(cudnnBackendExecute(handle, plans[0], pack), 2004);
    IS(cudnnBackendSetAttribute(good, 201, DESCRIPTOR, 1, &x), 2000);
    IS(cudnnRNNForward(), 3000);
    SET(pack, 1000, INT64, 's', 'y');
    OK(cudnnBackendExecute(handle, plans[1], pack));
    IS(cudaDeviceSynchronize(), 719);
}

int main(int count, char **arguments) {
    struct { char *name; void (*play)(void); } scenes[] = {
        {"events", events}, {"uploads", uploads}, {"launches", launches}, {"image", image}, {"lt", lt}, {"dnn", dnn},
    };
    for (int i = 0; i < sizeof scenes / sizeof *scenes; i++)
        if (!strcmp(arguments[1], scenes[i].name)) return scenes[i].play(), 0;
    return 8;
}
