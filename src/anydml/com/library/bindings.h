// The buffers that are bound for one compiled operator, as a binding table, a descriptor or a command holds them.

#pragma once

#include "memory.h"

namespace anydml {

// The array that the C library takes, beside the buffers that keep its memory alive.
struct BufferList {
    explicit BufferList(size_t count = 0) : ranges(count), buffers(count) {}

    std::vector<anydml_buffer> ranges;
    std::vector<std::shared_ptr<Buffer>> buffers;
};

struct Bindings {
    UINT64 operator_id = 0;
    BufferList inputs, outputs;
    BufferList persistent{1};
};

} // namespace anydml
