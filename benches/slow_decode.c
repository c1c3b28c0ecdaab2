// Preloaded into llama.cpp, this makes every step of the model take a ninth longer, which is 10% fewer steps a second.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <time.h>

// The layout of llama.h's llama_batch, which is passed by value.
struct batch {
    int32_t tokens;
    void *arrays[6];
};

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int32_t llama_decode(void *context, struct batch batch) {
    int32_t (*real_decode)(void *, struct batch) = dlsym(RTLD_NEXT, "llama_decode");
    double start = seconds();
    int32_t status = real_decode(context, batch);
    double end = start + (seconds() - start) * 10 / 9;
    while (seconds() < end) {
    }
    return status;
}
