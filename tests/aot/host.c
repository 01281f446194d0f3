/* Holds the exported `streaming_graph` to the promises of its header, and prints each frame's results.

   It is linked with --wrap for the functions below, and reads its frames from standard input. */
#include "net.h"

#include <assert.h>
#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FRAMES = 20, THREADS = 8, STACK_BYTES = 1 << 20, UNTOUCHED = 0xA5 };
typedef float results[FRAMES][net_output0_length];

static float frames[FRAMES][net_input0_length];
static results expected, seen[THREADS];
static pthread_barrier_t barrier;

static _Thread_local int calls, failing_call = -1;
static atomic_int blocks;

void *__real_malloc(size_t size);
void __real_free(void *block);
int __real_usleep(unsigned microseconds);

void *__wrap_malloc(size_t size) {
    if (calls++ == failing_call) return NULL;
    blocks++;
    return memset(__real_malloc(size), 0xFF, size);
}

void __wrap_free(void *block) {
    calls++;
    blocks--;
    __real_free(block);
}

int __wrap_usleep(unsigned microseconds) {
    calls++;
    return __real_usleep(microseconds);
}

/* The arrays are `shift` bytes past an aligned address, and end where their allocations do. */
static void stream(net *instance, results into, size_t shift) {
    char *x = __real_malloc(shift + sizeof frames[0]), *y = __real_malloc(shift + sizeof into[0]);
    for (int frame = 0; frame < FRAMES; frame++) {
        int calls_before = calls;
        memcpy(x + shift, frames[frame], sizeof frames[0]);
        net_run(instance, (void *)(x + shift), (void *)(y + shift));
        memcpy(into[frame], y + shift, sizeof into[0]);
        assert(calls == calls_before);
    }
    __real_free(x);
    __real_free(y);
}

static void *race(void *argument) {
    size_t number = (size_t)argument;
    pthread_barrier_wait(&barrier);
    for (int round = 0; round < 10; round++) {
        net *instance = net_create();
        stream(instance, seen[number], number);
        net_destroy(instance);
    }
    return NULL;
}

static void *run_once(void *instance) {
    float y[net_output0_length];
    if (instance) net_run(instance, frames[0], y);
    return NULL;
}

static size_t stack_bytes_used(net *instance) {
    static _Alignas(4096) unsigned char stack[STACK_BYTES];
    pthread_attr_t attributes;
    pthread_t thread;
    memset(stack, UNTOUCHED, sizeof stack);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    assert(!pthread_create(&thread, &attributes, run_once, instance) && !pthread_join(thread, NULL));
    pthread_attr_destroy(&attributes);
    size_t untouched = 0;
    while (stack[untouched] == UNTOUCHED) untouched++;
    return sizeof stack - untouched;
}

int main(int count, char **arguments) {
    (void)arguments;
    assert(fread(frames, sizeof frames, 1, stdin) == 1);

    /* The first instance has two allocations: its own, and the scratch for preparing the weights. */
    for (int failing = 0; failing < 2; failing++) {
        failing_call = calls + failing;
        assert(!net_create() && blocks == 0);
    }
    failing_call = -1;

    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (size_t number = 0; number < THREADS; number++) assert(!pthread_create(&threads[number], NULL, race, (void *)number));
    for (int number = 0; number < THREADS; number++) assert(!pthread_join(threads[number], NULL));

    net *instance = net_create();
    stream(instance, expected, 0);
    for (int number = 0; number < THREADS; number++) assert(!memcmp(seen[number], expected, sizeof expected));

    net_reset(instance);
    stream(instance, seen[0], 0);
    assert(!memcmp(seen[0], expected, sizeof expected));

    /* A run follows its caller's floating-point mode, and leaves it alone. */
    net_reset(instance);
    fesetround(FE_UPWARD);
    stream(instance, seen[0], 0);
    assert(fegetround() == FE_UPWARD && memcmp(seen[0], expected, sizeof expected));
    fesetround(FE_TONEAREST);

    /* A sanitizer has uses of its own for a thread's stack, so this is asked for by an argument. */
    if (count > 1) assert(stack_bytes_used(instance) < stack_bytes_used(NULL) + 8192);

    net_destroy(instance);
    net_destroy(NULL);
    assert(blocks == 0);
    return fwrite(expected, sizeof expected, 1, stdout) != 1;
}
