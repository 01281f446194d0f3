// The interfaces and functions that the library implements. Only these functions are visible outside.

#ifndef ANYDML_DECLARATIONS_H
#define ANYDML_DECLARATIONS_H

#pragma GCC visibility push(default)
#include <DirectML.h>
#include <dxgi.h>
#pragma GCC visibility pop

extern "C" {
#include "internal.h"
}

#endif
