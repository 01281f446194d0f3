/* Uses the library as awkwardly as a real program may. It loads it as a plug-in would, from the path it is given. */

#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <fenv.h>
#include <float.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <anydml.h>

#define CALL(name) ((__typeof__(name) *)dlsym(library, #name))

enum { THREADS = 6, LENGTH = 1 << 18 };

static void *library;
static anydml_operator *shared;
static pthread_barrier_t barrier;

/* The description has gone out of scope by the time the operator runs. */
static anydml_operator *compile(float alpha) {
    UINT size = LENGTH;
    DML_BUFFER_TENSOR_DESC buffer = {DML_TENSOR_DATA_TYPE_FLOAT32, 0, 1, &size, NULL, 4 * LENGTH, 0};
    DML_TENSOR_DESC tensor = {DML_TENSOR_TYPE_BUFFER, &buffer};
    DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC leaky = {&tensor, &tensor, alpha};
    anydml_options options = {.size = sizeof options, .threads = 2};
    anydml_operator *op;
    assert(!CALL(anydml_compile_with)("cpu", &(DML_OPERATOR_DESC){DML_OPERATOR_ACTIVATION_LEAKY_RELU, &leaky}, &options,
                                      &op));
    return op;
}

static void run(anydml_operator *op, float alpha) {
    float *x = malloc(4 * LENGTH);
    for (int n = 0; n < LENGTH; n++) x[n] = -n;
    x[0] = -FLT_MAX; /* it overflows, which must neither trap nor round upwards */
    anydml_buffer buffer = {x, 4 * LENGTH};
    assert(!CALL(anydml_dispatch)(op, &buffer, 1, &buffer, 1));
    for (int n = 0; n < LENGTH; n++) assert(x[n] == (n ? -n * alpha : -INFINITY));
    free(x);
}

static void *start_at_once(void *number) {
    float alpha = 2 + (size_t)number % 2;
#ifdef __x86_64__
    fesetround(FE_UPWARD);
    feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
#endif
    volatile float three = 3, third = -1 / three;
    pthread_barrier_wait(&barrier);
    anydml_operator *op = compile(alpha);
    for (int iteration = 0; iteration < 20; iteration++) run(op, alpha);
    assert(!*CALL(anydml_last_error)());
    assert(CALL(anydml_dispatch)(op, NULL, 0, NULL, 0) == ANYDML_E_INVALIDARG);
    assert(strstr(CALL(anydml_last_error)(), "inputs has count 0"));
    CALL(anydml_release)(op);
    assert(-1 / three == third); /* it still rounds as it did */
    return NULL;
}

static void *hold_the_gil(void *unused) {
    int state = ((int (*)(void))dlsym(RTLD_DEFAULT, "PyGILState_Ensure"))();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    ((void (*)(int))dlsym(RTLD_DEFAULT, "PyGILState_Release"))(state);
    return unused;
}

static void at_exit(void) {
    run(shared, 4);
    CALL(anydml_release)(shared);
}

int main(int argc, char **argv) {
    alarm(80);
    signal(SIGINT, SIG_DFL); /* a shell has its background jobs ignore it */
    assert(argc == 2 && (library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL)));
    atexit(at_exit); /* so it runs after the destructors of all that Python loads */

    /* Python starts on whichever of these comes first. They have small stacks, and all end. */
    pthread_t threads[THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (size_t n = 0; n < THREADS; n++) assert(!pthread_create(&threads[n], &small, start_at_once, (void *)n));
    for (size_t n = 0; n < THREADS; n++) pthread_join(threads[n], NULL);
    assert(signal(SIGINT, SIG_DFL) == SIG_DFL && signal(SIGPIPE, SIG_DFL) == SIG_DFL);
    assert(!strcmp(setlocale(LC_ALL, NULL), "C"));

    shared = compile(4);
    dlclose(library);
    assert((library = dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD)));

    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(threads, NULL, hold_the_gil, NULL);
    pthread_barrier_wait(&barrier);
    run(shared, 4);
    pthread_barrier_wait(&barrier);
    pthread_join(threads[0], NULL);

    int status;
    if (!fork()) alarm(30), run(shared, 4), _exit(0);
    assert(wait(&status) > 0 && status == 0);
}
