/* Each fault is switched on by a file of its name in $FAKE_GPU_SWITCHES, so that a test can
 * start and end one while the program runs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define UUID_TAIL "-0000-0000-0000-000000000000"

static inline int on(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("FAKE_GPU_SWITCHES"), name);
    return access(path, F_OK) == 0;
}

static inline int on_gpu(const char *name, int gpu) {
    char full[64];
    snprintf(full, sizeof full, "%s-%d", name, gpu);
    return on(full);
}

/* Adds a byte to the file NAME-GPU beside the switches, so that a test can wait for progress. */
static inline void tally(const char *name, int gpu) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-%d", getenv("FAKE_GPU_SWITCHES"), name, gpu);
    FILE *file = fopen(path, "a");
    if (!file) return;
    fputc('.', file);
    fclose(file);
}

static inline unsigned gpu_count(void) { return on("no-gpus") ? 0 : on("sixteen-gpus") ? 16 : 2; }

static inline unsigned long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}
