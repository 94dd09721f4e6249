/* A stand-in for libnvidia-ml with the layouts of nvml.h. Its only setters lock clocks.
 * GPU n reads 90 + n % 10 percent busy and 400 + n watts. */
#include "switches.h"

enum { OK = 0, INVALID = 2, UNSUPPORTED = 3, DENIED = 4, NOT_FOUND = 6, TOO_SMALL = 7,
       NOT_LOADED = 9, LOST = 15, MISMATCH = 18, UNKNOWN = 999 };
typedef unsigned long long u64;
typedef struct { int gpu, instance; } Device;
typedef struct { unsigned version; u64 total, reserved, free, used; } Memory;
typedef struct { unsigned pid; u64 memory; unsigned instance, compute_instance; } Process;
typedef struct { u64 time_us; union { unsigned u32; u64 u64; } value; } PowerSample;
typedef struct { unsigned id, scope; long long time, latency; int type, status; u64 value; } Field;
typedef struct { unsigned id; int status; double value; char *names[3]; } Metric;
typedef struct { unsigned version, count; u64 *first, *second; Metric metrics[]; } MetricsQuery;

static Device cards[16], slices[2] = {{0, 5}, {0, 6}};

static int outage(const Device *device) {
    while (on_gpu("hung", device->gpu)) usleep(10000);
    return on("revoked") ? UNKNOWN : on_gpu("lost", device->gpu) ? LOST : OK;
}
static int is_sliced(const Device *device) { return on("mig") && device->gpu == 0 && !device->instance; }
#define REACH(device) do { int status = outage(device); if (status) return status; } while (0)
#define ANSWER(out, value) do { REACH(device); *(out) = (value); return OK; } while (0)

int nvmlInit_v2(void) { return on("mismatch") ? MISMATCH : on("not-loaded") ? NOT_LOADED : OK; }
int nvmlInitWithFlags(unsigned flags) { return nvmlInit_v2(); }
int nvmlShutdown(void) { return OK; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { snprintf(out, size, "575.57.08"); return OK; }
int nvmlDeviceGetCount_v2(unsigned *out) { *out = gpu_count(); return OK; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **out) {
    if (index >= gpu_count()) return INVALID;
    cards[index].gpu = index;
    *out = &cards[index];
    return on_gpu("lost", index) ? LOST : OK;
}
int nvmlDeviceGetHandleByUUID(const char *uuid, Device **out) {
    return nvmlDeviceGetHandleByIndex_v2(strtoul(uuid + 4, NULL, 16), out);
}
int nvmlDeviceGetUUID(Device *device, char *out, unsigned size) {
    snprintf(out, size, "GPU-%08x" UUID_TAIL, device->gpu);
    return OK;
}
int nvmlDeviceGetName(Device *device, char *out, unsigned size) {
    snprintf(out, size, "%s", on("bad-name") ? "NVIDIA \xf8\x95 H100" : "NVIDIA H100 80GB HBM3");
    return OK;
}

int nvmlDeviceGetUtilizationRates(Device *device, unsigned *out) {
    REACH(device);
    tally("reads", device->gpu);
    if (is_sliced(device)) return UNSUPPORTED;
    out[0] = on("idle") ? 0 : on("wild-utilisation") ? 4294967295u : 90u + device->gpu % 10;
    out[1] = on("idle") ? 0 : 40;
    return OK;
}
int nvmlDeviceGetMemoryInfo_v2(Device *device, Memory *out) {
    REACH(device);
    if (out->version != (sizeof(Memory) | 2 << 24)) return INVALID;
    if (is_sliced(device)) return DENIED;
    if (on("unified-memory")) return UNSUPPORTED;
    out->total = (device->instance ? 40000ull : 80000ull) << 20;
    out->used = ((on("more-memory") ? 28000ull : 20000ull) + device->instance) << 20;
    return OK;
}
int nvmlDeviceGetPowerUsage(Device *device, unsigned *out) { ANSWER(out, on("idle") ? 70000 : 400000 + 1000 * device->gpu); }
int nvmlDeviceGetEnforcedPowerLimit(Device *device, unsigned *out) { ANSWER(out, 700000); }
int nvmlDeviceGetTemperature(Device *device, int sensor, unsigned *out) { ANSWER(out, 55); }
/* The file `energy` sets the counter, in millijoules. If it holds no number, there is no counter. */
int nvmlDeviceGetTotalEnergyConsumption(Device *device, u64 *out) {
    char path[4096];
    snprintf(path, sizeof path, "%s/energy", getenv("FAKE_GPU_SWITCHES"));
    u64 total_mj = 123456789000ull;
    FILE *file = fopen(path, "r");
    int has_counter = !file || fscanf(file, "%llu", &total_mj) == 1;
    if (file) fclose(file);
    if (!has_counter) return UNSUPPORTED;
    ANSWER(out, total_mj);
}
int nvmlDeviceGetEncoderUtilization(Device *device, unsigned *out, unsigned *period) { ANSWER(out, 0); }
int nvmlDeviceGetDecoderUtilization(Device *device, unsigned *out, unsigned *period) { ANSWER(out, 0); }
int nvmlDeviceGetCurrentClocksThrottleReasons(Device *device, u64 *out) { ANSWER(out, 4); }
int nvmlDeviceGetFanSpeed_v2(Device *device, unsigned fan, unsigned *out) { return UNSUPPORTED; }

/* The core's clock and the memory's. Each call that sets one is a line of the file `clock-calls`. */
static const unsigned TOP_MHZ[2] = {1980, 2619};
static unsigned locked_mhz[2];
static FILE *open_calls(void) {
    char path[4096];
    snprintf(path, sizeof path, "%s/clock-calls", getenv("FAKE_GPU_SWITCHES"));
    return fopen(path, "a");
}
static int lock_clock(Device *device, int is_memory, unsigned mhz) {
    REACH(device);
    if (on("clocks-denied")) return DENIED;
    FILE *file = open_calls();
    fprintf(file, mhz ? "%s %u\n" : "%s free\n", is_memory ? "memory" : "core", mhz);
    fclose(file);
    locked_mhz[is_memory] = mhz;
    return OK;
}
int nvmlDeviceSetGpuLockedClocks(Device *device, unsigned least, unsigned most) { return lock_clock(device, 0, most); }
int nvmlDeviceSetMemoryLockedClocks(Device *device, unsigned least, unsigned most) { return lock_clock(device, 1, most); }
int nvmlDeviceResetGpuLockedClocks(Device *device) { return lock_clock(device, 0, 0); }
int nvmlDeviceResetMemoryLockedClocks(Device *device) { return lock_clock(device, 1, 0); }
/* Each call that sets the power limit is a line of that file too. Someone has lowered it to 650 W. */
static unsigned limit_mw = 650000;
int nvmlDeviceGetPowerManagementLimit(Device *device, unsigned *out) { ANSWER(out, limit_mw); }
int nvmlDeviceGetPowerManagementLimitConstraints(Device *device, unsigned *least, unsigned *most) {
    *least = 200000;
    ANSWER(most, 700000);
}
int nvmlDeviceSetPowerManagementLimit(Device *device, unsigned mw) {
    REACH(device);
    if (on("clocks-denied")) return DENIED;
    FILE *file = open_calls();
    fprintf(file, "limit %u\n", mw / 1000);
    fclose(file);
    limit_mw = mw;
    return OK;
}
int nvmlDeviceGetMaxClockInfo(Device *device, int clock, unsigned *out) { ANSWER(out, TOP_MHZ[clock != 1]); }
int nvmlDeviceGetClockInfo(Device *device, int clock, unsigned *out) {
    ANSWER(out, locked_mhz[clock != 1] ? locked_mhz[clock != 1] : TOP_MHZ[clock != 1]);
}
int nvmlDeviceGetSupportedMemoryClocks(Device *device, unsigned *count, unsigned *out) {
    out[0] = TOP_MHZ[1];
    out[1] = 1593;
    ANSWER(count, 2);
}
int nvmlDeviceGetSupportedGraphicsClocks(Device *device, unsigned memory, unsigned *count, unsigned *out) {
    for (unsigned i = 0; i < 56; i++) out[i] = TOP_MHZ[0] - 30 * i;
    ANSWER(count, 56);
}

/* The last 2.4 s at 50 Hz, whatever was asked for. */
int nvmlDeviceGetSamples(Device *device, int kind, u64 seen_us, int *type, unsigned *count, PowerSample *out) {
    REACH(device);
    if (on("no-power-buffer")) return UNSUPPORTED;
    *type = 1;
    *count = 120;
    u64 newest_us = now_ns() / 20000000 * 20000;
    for (unsigned i = 0; out && i < 120; i++) out[i] = (PowerSample){newest_us - (119 - i) * 20000, {.u32 = 410000}};
    return OK;
}

/* PCIe moves 1000 MiB a second out and 2000 in, on counters of 32 bits. */
int nvmlDeviceGetFieldValues(Device *device, int count, Field *fields) {
    REACH(device);
    for (Field *field = fields; field < fields + count; field++) {
        u64 bytes = (u64)((now_ns() % 1000000000000000ull) * 1.048576) * (field->id - 196);
        field->type = 3;
        field->value = field->id == 186 ? 420000 : bytes & 0xffffffff;
        field->status = field->id == 186 || field->id == 197 || field->id == 198 ? OK : UNSUPPORTED;
    }
    return OK;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Device *device, unsigned *count, Process *out) {
    REACH(device);
    unsigned room = *count;
    *count = 2;
    if (room < 2) return TOO_SMALL;
    out[0] = (Process){4100 + device->gpu, 19000ull << 20, ~0u, ~0u};
    out[1] = (Process){4200 + device->gpu, ~0ull, ~0u, ~0u};
    return OK;
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(Device *device, unsigned *count, Process *out) {
    REACH(device);
    unsigned room = *count;
    *count = 1;
    if (room < 1) return TOO_SMALL;
    out[0] = (Process){4200 + device->gpu, ~0ull, ~0u, ~0u};
    return OK;
}

int nvmlDeviceGetMigMode(Device *device, unsigned *current, unsigned *pending) { ANSWER(current, is_sliced(device)); }
int nvmlDeviceGetMaxMigDeviceCount(Device *device, unsigned *out) { ANSWER(out, 7); }
int nvmlDeviceGetGpuInstanceId(Device *device, unsigned *out) { ANSWER(out, device->instance); }
int nvmlDeviceGetMigDeviceHandleByIndex(Device *device, unsigned slot, Device **out) {
    if (slot != 0 && slot != 3) return NOT_FOUND;
    ANSWER(out, &slices[slot / 3]);
}

/* What a calibration's schedule had under `key` a moment ago. python.sh leaves it in `work`. */
static double scheduled(const char *key) {
    char path[4096], work[4096] = "";
    snprintf(path, sizeof path, "%s/work", getenv("FAKE_GPU_SWITCHES"));
    FILE *file = fopen(path, "r");
    if (file) fgets(work, sizeof work, file), fclose(file);
    char *item = strstr(work, key), *slot_ms = strstr(work, "\"slot_ms\":");
    if (!item || !slot_ms) return 0;
    double values[64];
    int count = 0;
    for (item = strchr(item, '['); *item != ']'; count++) values[count] = strtod(item + 1, &item);
    return values[(now_ns() / 1000000 - 190) / atoi(slot_ms + 10) % count];
}

/* Tensor activity and PCIe rates that follow the schedule, at 40 ticks a second. */
static double following(unsigned metric) {
    return metric == 5 ? 0.55 * scheduled("\"products\"") : 0.6 + 40 * scheduled("\"mib\"");
}

/* A GPM snapshot is the number of its refresh period. Metric n reads n + 0.5. */
int nvmlGpmQueryDeviceSupport(Device *device, unsigned *support) { ANSWER(support + 1, !on("no-gpm")); }
int nvmlGpmSampleAlloc(u64 **out) { *out = malloc(sizeof(u64)); return OK; }
int nvmlGpmSampleFree(u64 *sample) { free(sample); return OK; }
int nvmlGpmMigSampleGet(Device *device, unsigned instance, u64 *out) { ANSWER(out, now_ns() / 100000000); }
int nvmlGpmSampleGet(Device *device, u64 *out) {
    return is_sliced(device) ? UNSUPPORTED : nvmlGpmMigSampleGet(device, 0, out);
}
int nvmlGpmMetricsGet(MetricsQuery *query) {
    for (Metric *metric = query->metrics; metric < query->metrics + query->count; metric++) {
        metric->status = metric->id >= 60 ? UNSUPPORTED : OK;
        metric->value = *query->first == *query->second || on("idle") ? 0 : metric->id + 0.5;
        if (metric->value && on("true-counters")) metric->value = following(metric->id);
    }
    return OK;
}
