/* What the library's C files share. Only the functions of anydml.h are visible outside. */

#pragma once

#include <stdbool.h>

#pragma GCC visibility push(default)
#include "anydml.h"
#pragma GCC visibility pop

#include "shared.h"

/* In callbacks.py, by way of the source that cffi generates. */
typedef int python_function(request *);
python_function python_compile, python_initialize, python_instantiate, python_dispatch, python_release;
python_function python_compile_graph, python_create_operator, python_compile_created, python_destroy_operator;
int start_callbacks(void);

/* From building.py. */
extern const char python_executable[], python_setup[];

/* In hosting.c. Each returns an HRESULT, and on failure leaves the message for anydml_last_error. */
int fail(int result, const char *format, ...) __attribute__((format(printf, 2, 3)));
int call_python(python_function *function, request arguments);
int call_python_on_new_thread(python_function *function, request arguments);

/* Also in hosting.c. */
void free_in_python(python_function *function, request arguments);
void wait_without_gil(void (*wait)(void *), void *argument);
