// The one adapter, which is the CPU, as DXGI and DXCore both describe it.
//
// It passes for hardware, since programs skip software adapters.

#pragma once

#include "memory.h"

namespace anydml {

constexpr char ADAPTER_NAME[] = "anydml CPU";
constexpr LUID ADAPTER_LUID = {1, 0};

inline bool is_adapter(const LUID &luid) {
    return luid.LowPart == ADAPTER_LUID.LowPart && luid.HighPart == ADAPTER_LUID.HighPart;
}

// Fills in a DXGI_QUERY_VIDEO_MEMORY_INFO or a DXCoreAdapterMemoryBudget. All memory is local, as on an integrated GPU.
template <class Budget> Budget memory_budget(bool is_local) {
    return is_local ? Budget{system_memory_bytes(), Memory::bytes_in_use, 0, 0} : Budget{};
}

} // namespace anydml
