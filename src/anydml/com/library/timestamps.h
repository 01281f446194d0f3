// Timestamp queries, with which programs time their dispatches.

#pragma once

#include <chrono>

#include "d3d12_device_base.h"

namespace anydml {

constexpr UINT64 TICKS_PER_SECOND = 1'000'000'000;

inline UINT64 timestamp() { return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1); }

class QueryHeap final : public D3D12Child<ID3D12QueryHeap> {
  public:
    QueryHeap(D3D12DeviceBase &device, const D3D12_QUERY_HEAP_DESC &desc) : Child(device), count_(desc.Count) {
        if (desc.Type != D3D12_QUERY_HEAP_TYPE_TIMESTAMP && desc.Type != D3D12_QUERY_HEAP_TYPE_COPY_QUEUE_TIMESTAMP)
            fail_with(E_NOTIMPL, "Type is ", desc.Type, "; expected a heap of timestamps. No other is implemented.");
        memory = std::make_shared<Memory>(count_ * sizeof(UINT64));
    }

    // The address of some queries' results.
    char *at(D3D12_QUERY_TYPE type, UINT first, UINT count) const {
        if (type != D3D12_QUERY_TYPE_TIMESTAMP) refuse("Type is ", type, "; expected D3D12_QUERY_TYPE_TIMESTAMP.");
        if (!fits(first, count, count_))
            refuse("The ", count, " queries from index ", first, " on end past the heap; expected at most its Count, ",
                   count_, ".");
        return memory->data() + first * sizeof(UINT64);
    }

    std::shared_ptr<Memory> memory;

  private:
    const UINT count_;
};

} // namespace anydml
