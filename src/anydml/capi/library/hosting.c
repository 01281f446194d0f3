/* Starts Python, calls it, and keeps each thread's last message. Python is never shut down. */

#include <Python.h>

#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>

#include "internal.h"

enum { MESSAGE_BYTES = 4096, STACK_BYTES = 16 << 20 };

static _Thread_local char message[MESSAGE_BYTES];
static const char *start_failure;

/* Present only under LeakSanitizer, which would report all that Python keeps for good. */
void __lsan_disable(void) __attribute__((weak, visibility("default")));
void __lsan_enable(void) __attribute__((weak, visibility("default")));

const char *anydml_last_error(void) { return message; }

int fail(int result, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    return result;
}

/* Python's extension modules look for its functions globally, where a dlopen of this library does not put them. */
static void share_python_symbols(void) {
    Dl_info found;
    if (dladdr((void *)Py_IsInitialized, &found)) dlopen(found.dli_fname, RTLD_NOW | RTLD_GLOBAL | RTLD_NOLOAD);
}

/* Starts the Python that built the library, leaving the locale and the signals alone. cffi would start whichever
   Python the environment suggests. Returns null, or the reason for a failure. */
static const char *start_interpreter(void) {
    PyPreConfig preconfig;
    PyConfig config;
    PyPreConfig_InitIsolatedConfig(&preconfig);
    PyConfig_InitIsolatedConfig(&config);
    preconfig.utf8_mode = 1;
    PyStatus status = Py_PreInitialize(&preconfig);
    if (!PyStatus_Exception(status)) status = PyConfig_SetBytesString(&config, &config.executable, python_executable);
    if (!PyStatus_Exception(status)) status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    if (PyStatus_Exception(status)) return status.err_msg ? status.err_msg : "it exited";
    PyRun_SimpleString(python_setup);
    /* The first import of `signal` takes over Ctrl-C, so import it now and give Ctrl-C back. */
    PyRun_SimpleString("import signal\n"
                       "if signal.getsignal(signal.SIGINT) is signal.default_int_handler:\n"
                       "    signal.signal(signal.SIGINT, signal.SIG_DFL)");
    PyEval_SaveThread();
    return NULL;
}

/* On Python 3.11, cffi borrows this type's version tag as a lock, and aborts if Python has set it. */
static void clear_capsule_version(void) {
    PyGILState_STATE state = PyGILState_Ensure();
    if (PY_MINOR_VERSION < 12) PyType_Modified(&PyCapsule_Type);
    PyGILState_Release(state);
}

static void start(void) {
    share_python_symbols();
    if (!Py_IsInitialized() && (start_failure = start_interpreter())) return;
    clear_capsule_version();
    if (start_callbacks()) start_failure = "anydml did not load, and standard error says why";
}

typedef struct {
    python_function *function;
    request arguments;
    int result;
} python_call;

static void run(python_call *call) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (__lsan_disable) __lsan_disable();
    pthread_once(&once, start);
    call->result = start_failure ? ANYDML_E_FAIL : call->function(&call->arguments);
    if (__lsan_enable) __lsan_enable();
}

static python_call new_python_call(python_function *function, request arguments) {
    arguments.message = message;
    arguments.message_bytes = sizeof message;
    return (python_call){function, arguments, 0};
}

int call_python(python_function *function, request arguments) {
    python_call call = new_python_call(function, arguments);
    run(&call);
    return call.result;
}

static void *run_on_new_thread(void *call) {
    fesetenv(FE_DFL_ENV);
    run(call);
    return NULL;
}

/* In a Python program, an extension module may free its operators while Python shuts down, or afterwards. */
void free_in_python(python_function *function, request arguments) {
    if (Py_IsInitialized()) call_python(function, arguments);
}

/* The caller may be a part of a Python program, and hold the GIL that the awaited thread needs. */
void wait_without_gil(void (*wait)(void *), void *argument) {
    if (!Py_IsInitialized() || !PyGILState_GetThisThreadState()) {
        wait(argument);
        return;
    }
    PyGILState_STATE state = PyGILState_Ensure();
    PyThreadState *caller = PyEval_SaveThread();
    wait(argument);
    PyEval_RestoreThread(caller);
    PyGILState_Release(state);
}

static void join(void *thread) { pthread_join(*(pthread_t *)thread, NULL); }

/* Compiling needs a deep stack and the default rounding mode, and the caller's thread may have neither. */
int call_python_on_new_thread(python_function *function, request arguments) {
    python_call call = new_python_call(function, arguments);
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(&thread, &attributes, run_on_new_thread, &call);
    pthread_attr_destroy(&attributes);
    if (error) return fail(ANYDML_E_OUTOFMEMORY, "No thread could be started: %s.", strerror(error));

    wait_without_gil(join, &thread);
    if (!start_failure) return call.result;
    return fail(ANYDML_E_FAIL, "The Python at %s could not be started: %s.\n%s", python_executable, start_failure,
                "If it or anydml was moved or upgraded, run `anydml config --libs` again, with the build's flags.");
}
