// cuDNN. Every graph has three engines. The first is not deterministic and gives no plan, the second
// refuses to run a convolution, and the third runs anything.
//
// A run checks that each tensor is in the pack and on the right side, and adds each float that is
// passed by value to the file `scalars`. Forward convolution and batch normalisation for inference
// compute, in single precision.
#include "fake.h"

enum { ENGINE = 2, CONFIG, HEURISTIC, PLAN, KNOB = 7, FORWARD = 10, BACKWARD_DATA = 12, GRAPH = 15, PACK, TENSOR };
enum { HANDLE, BOOLEAN = 2, INT64, DOUBLE = 5, POINTER, DESCRIPTOR = 15, CHAR = 24, FRACTION = 26 };
enum { BAD_PARAM = 2000, NOT_SUPPORTED = 3000, ENGINES = 3, MAX_ATTRIBUTES = 24, HANDLE_MARK = 0xd22 };
#define PEER(name) peer("FAKE_PEER_CUDNN", name)

struct attribute { int name, type; long count; long *values; };
// Only a pack is ever freed, since nothing is built on it.
struct descriptor { int kind, count, is_final, engine; struct attribute attributes[MAX_ATTRIBUTES]; struct descriptor *graph; void *real; };
static const char *last_error = "";
static int refuse(int status, const char *why) { return last_error = why, status; }

u64 cudnnGetVersion(void) { return 91900; }
u64 cudnnGetCudartVersion(void) { return 13000; }
void cudnnGetLastErrorString(char *text, u64 room) { snprintf(text, room, "%s", last_error); }
int cudnnCreate(int **handle) { return *(*handle = malloc(sizeof(int))) = HANDLE_MARK, 0; }
NOTHING(cudnnDestroy) NOTHING(cudnnSetStream)

static struct attribute *find(struct descriptor *own, int name) {
    static long zeros[8];
    static struct attribute none = {.values = zeros};
    for (int i = own->count; i--;)
        if (own->attributes[i].name == name) return own->attributes + i;
    return &none;
}
#define VALUES(own, name) find(own, name)->values
#define PART(own, name) ((struct descriptor *)*VALUES(own, name))

int cudnnBackendCreateDescriptor(int kind, struct descriptor **made) {
    int (*real)(int, void **) = (void *)PEER(__func__);
    (*made = calloc(1, sizeof **made))->kind = kind;
    int needs_gpu = (kind >= ENGINE && kind < FORWARD) || kind == GRAPH || kind == 34 || kind == 38;
    return real && !needs_gpu ? real(kind, &(*made)->real) : 0;
}

int cudnnBackendDestroyDescriptor(struct descriptor *own) {
    int status = own->real ? ((int (*)(void *))PEER(__func__))(own->real) : 0;
    if (own->kind != PACK) return status;
    while (own->count--) free(own->attributes[own->count].values);
    return free(own), status;
}

int cudnnBackendSetAttribute(struct descriptor *own, int name, int type, long count, void *values) {
    int size = type == BOOLEAN || type == CHAR ? 1 : type == FRACTION ? 16 : 4;
    if (type == HANDLE || type == INT64 || type == DOUBLE || type == POINTER || type == DESCRIPTOR) size = 8;
    if (own->is_final || own->count == MAX_ATTRIBUTES) return refuse(BAD_PARAM, "it takes no more attributes");
    if (type == HANDLE && **(int **)values != HANDLE_MARK) return refuse(BAD_PARAM, "that is no handle");
    own->attributes[own->count++] = (struct attribute){name, type, count, memcpy(calloc(count + 1, 16), values, count * size)};
    void *reals[count + 1];
    for (int i = 0; type == DESCRIPTOR && i < count; i++) {
        struct descriptor *part = ((struct descriptor **)values)[i];
        if (!part->is_final) return refuse(BAD_PARAM, "a part is not finalized");
        if (part->graph) own->graph = part->graph, own->engine = part->engine;
        reals[i] = part->real;
    }
    if (!own->real) return 0;
    return ((int (*)(void *, int, int, long, void *))PEER(__func__))(own->real, name, type, count, type == DESCRIPTOR ? reals : values);
}

int cudnnBackendFinalize(struct descriptor *own) {
    if (own->kind == TENSOR && !find(own, 902)->count) return refuse(BAD_PARAM, "the tensor has no dimensions");
    if (own->kind == PLAN && !own->engine) return refuse(NOT_SUPPORTED, "engine 0 gives no plan");
    if (own->kind == GRAPH) own->graph = own;
    int status = own->real ? ((int (*)(void *))PEER(__func__))(own->real) : 0;
    return own->is_final = !status, status ? refuse(status, "NVIDIA's cuDNN refuses it") : 0;
}

int cudnnBackendGetAttribute(struct descriptor *own, int name, int type, long room, long *count, void *values) {
    if (!own->is_final) return refuse(BAD_PARAM, "it is not finalized");
    long number = 0, found = 1;
    switch (name) {
    case 202: found = ENGINES; break;
    case 300: break;
    case 302: found = 2; break;
    case 303: case 402: number = 4096; break;
    case 304: number = 0; break;
    case 600: case 601: case 1301: number = own->engine; break;
    case 802: number = ENGINES; break;
    case 1303: found = !own->engine, number = 4; break;
    case 1305: found = 0; break;
    default: return refuse(NOT_SUPPORTED, "the fake has no such attribute");
    }
    for (int i = 0; i < found && i < room; i++) {
        if (type == INT64) ((long *)values)[i] = number;
        else if (type != DESCRIPTOR) ((int *)values)[i] = number;
        else {
            struct descriptor *part = ((struct descriptor **)values)[i];
            if (part->kind != (name == 202 ? CONFIG : name == 300 ? ENGINE : KNOB)) return refuse(BAD_PARAM, "wrong kind");
            part->is_final = 1, part->graph = own->graph, part->engine = name == 202 ? i : own->engine;
        }
    }
    return *count = room && room < found ? room : found, 0;
}

static void *address(struct descriptor *pack, struct descriptor *tensor) {
    for (int i = 0; i < find(pack, 1000)->count; i++)
        if (VALUES(pack, 1000)[i] == *VALUES(tensor, 906)) return (void *)VALUES(pack, 1001)[i];
    return 0;
}

static int check_tensors(struct descriptor *own, struct descriptor *pack) {
    if (own->kind == TENSOR && !*VALUES(own, 907)) {
        float *at = address(pack, own);
        if (!at || IS_FAR(at) == !!*VALUES(own, 908)) return refuse(BAD_PARAM, "a tensor is missing, or on the wrong side");
        if (*VALUES(own, 908) && !*VALUES(own, 901)) {
            FILE *log = fopen("scalars", "a");
            fprintf(log, "%g\n", *at), fclose(log);
        }
    }
    for (struct attribute *each = own->attributes; each < own->attributes + own->count; each++)
        for (int i = 0; each->type == DESCRIPTOR && i < each->count; i++)
            if (check_tensors((struct descriptor *)each->values[i], pack)) return BAD_PARAM;
    return 0;
}

#define EACH(index, count) for (long index = 0; index < (count); index++)
#define AT(tensor, a, b, c, d) \
    ((float *)NEAR(address(pack, tensor)))[(a) * VALUES(tensor, 903)[0] + (b) * VALUES(tensor, 903)[1] + (c) * VALUES(tensor, 903)[2] + (d) * VALUES(tensor, 903)[3]]
static void convolve(struct descriptor *operation, struct descriptor *pack) {
    struct descriptor *how = PART(operation, 702), *w = PART(operation, 703), *x = PART(operation, 704), *y = PART(operation, 705);
    long *in = VALUES(x, 902), *out = VALUES(y, 902), *filter = VALUES(w, 902), *step = VALUES(how, 103), *pad = VALUES(how, 105);
    if (*VALUES(x, 901) || out[0] * out[1] * out[2] * out[3] * filter[1] * filter[2] * filter[3] > MAX_PRODUCTS / 16) return;
    EACH(n, out[0]) EACH(k, out[1]) EACH(p, out[2]) EACH(q, out[3]) {
        float sum = 0;
        EACH(c, filter[1]) EACH(r, filter[2]) EACH(s, filter[3]) {
            long row = p * step[0] + r - pad[0], column = q * step[1] + s - pad[1];
            if (row >= 0 && row < in[2] && column >= 0 && column < in[3]) sum += AT(x, n, c, row, column) * AT(w, k, c, r, s);
        }
        AT(y, n, k, p, q) = sum;
    }
}

int cudnnBackendExecute(int *handle, struct descriptor *plan, struct descriptor *pack) {
    if (*handle != HANDLE_MARK || !plan->is_final || !pack->is_final || !IS_FAR(*VALUES(pack, 1003))) return BAD_PARAM;
    struct descriptor *first = PART(plan->graph, 801);
    if (plan->engine == 1 && first->kind >= FORWARD && first->kind <= BACKWARD_DATA) return NOT_SUPPORTED;
    if (check_tensors(plan->graph, pack)) return BAD_PARAM;
    if (first->kind == FORWARD && find(plan->graph, 801)->count == 1) convolve(first, pack);
    return 0;
}

struct tensor { int type, rank, sizes[8], strides[8]; };
int cudnnCreateTensorDescriptor(struct tensor **made) { return *made = calloc(1, sizeof **made), 0; }
int cudnnDestroyTensorDescriptor(struct tensor *own) { return free(own), 0; }
int cudnnSetTensorNdDescriptor(struct tensor *own, int type, int rank, int *sizes, int *strides) {
    own->type = type, own->rank = rank;
    return memcpy(own->sizes, sizes, 4 * rank), memcpy(own->strides, strides, 4 * rank), 0;
}

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(void *handle, int mode, int ops, struct tensor *x, void *z, void *y,
                                                             void *scale, void *activation, u64 *bytes) {
    return *bytes = 8 * x->sizes[1], 0;
}
int cudnnGetBatchNormalizationBackwardExWorkspaceSize(void *handle, int mode, int ops, struct tensor *x, void *y, void *dy, void *dz,
                                                      void *dx, void *scale, void *activation, u64 *bytes) {
    return *bytes = 16 * x->sizes[1], 0;
}
int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(void *handle, int mode, int ops, void *activation, struct tensor *x, u64 *bytes) {
    return *bytes = 32 * x->sizes[1], 0;
}

int cudnnBatchNormalizationForwardInference(void *handle, int mode, float *alpha, float *beta, struct tensor *shape, u64 x, void *y_shape,
                                            u64 y, void *scale_shape, u64 scale, u64 bias, u64 mean, u64 variance, double epsilon) {
    long count = (long)shape->sizes[0] * shape->strides[0];
    EACH(i, shape->type || count > MAX_PRODUCTS / 16 ? 0 : count) {
#define OF(array) ((float *)NEAR(array))[i / shape->strides[1] % shape->sizes[1]]
        float normal = (((float *)NEAR(x))[i] - OF(mean)) / sqrtf(OF(variance) + epsilon);
        ((float *)NEAR(y))[i] = *alpha * (normal * OF(scale) + OF(bias)) + *beta;
    }
    return 0;
}

// These two check the arguments that come last, and those that pass in other registers.
int cudnnBatchNormalizationForwardTrainingEx(void *handle, int mode, int ops, float *alpha, float *beta, struct tensor *shape, u64 x,
                                             void *z_shape, u64 z, void *y_shape, u64 y, void *scale_shape, u64 scale, u64 bias,
                                             double momentum, u64 running_mean, u64 running_variance, double epsilon, u64 mean,
                                             u64 inverse, void *activation, u64 workspace, u64 bytes, u64 reserve, u64 reserved) {
    int is_sound = *alpha == 1 && *beta == 0 && epsilon > 0 && epsilon < momentum && momentum <= 1 && !z_shape && IS_FAR(inverse);
    return is_sound && bytes == 8 * shape->sizes[1] && reserved == 32 * shape->sizes[1] ? 0 : BAD_PARAM;
}
int cudnnBatchNormalizationBackwardEx(void *handle, int mode, int ops, float *alpha, float *beta, float *scale_alpha, float *scale_beta,
                                      struct tensor *shape, u64 x, void *y_shape, u64 y, void *dy_shape, u64 dy, void *dz_shape, u64 dz,
                                      void *dx_shape, u64 dx, void *scale_shape, u64 scale, u64 bias, u64 d_scale, u64 d_bias,
                                      double epsilon, u64 mean, u64 inverse, void *activation, u64 workspace, u64 bytes, u64 reserve,
                                      u64 reserved) {
    int is_sound = *scale_alpha == 1 && *scale_beta == 0 && epsilon > 0 && epsilon < 1 && IS_FAR(dx) && IS_FAR(inverse);
    return is_sound && bytes == 16 * shape->sizes[1] && reserved == 32 * shape->sizes[1] ? 0 : BAD_PARAM;
}
