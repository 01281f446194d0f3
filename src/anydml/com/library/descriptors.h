// The contents of descriptor heaps. One descriptor holds all the bindings of an operator with volatile descriptors,
// which may change after its dispatch was recorded. Other operators' bindings are copied as they are recorded.

#pragma once

#include "bindings.h"

namespace anydml {

// A handle holds the number of its heap above the offset of its descriptor. It is the same for the CPU and the GPU.
constexpr UINT DESCRIPTOR_BYTES = 32;
constexpr int HEAP_NUMBER_SHIFT = 37; // A heap has fewer than 2^32 descriptors.

class Descriptors {
  public:
    Descriptors(const D3D12_DESCRIPTOR_HEAP_DESC &desc, UINT64 first_handle) : desc(desc), first_handle(first_handle) {}

    bool is_shader_visible() const { return desc.Flags & D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE; }

    bool contains(UINT64 handle, UINT count) const {
        UINT64 offset = handle - first_handle;
        return offset % DESCRIPTOR_BYTES == 0 && fits(offset / DESCRIPTOR_BYTES, count, desc.NumDescriptors);
    }

    std::shared_ptr<Bindings> at(UINT64 handle) {
        Lock lock(mutex_);
        std::shared_ptr<Bindings> bindings = by_handle_[handle].lock();
        if (bindings) return bindings;
        by_handle_[handle] = bindings = std::make_shared<Bindings>();
        if (!is_shader_visible()) staged_.push_back(bindings);
        return bindings;
    }

    void copy(UINT64 to, Descriptors &source, UINT64 from, UINT count) {
        for (UINT64 offset = 0; offset < UINT64(count) * DESCRIPTOR_BYTES; offset += DESCRIPTOR_BYTES)
            *at(to + offset) = *source.at(from + offset);
    }

    const D3D12_DESCRIPTOR_HEAP_DESC desc;
    const UINT64 first_handle;

  private:
    std::mutex mutex_;
    // Tables and commands own the bindings. A heap that did would keep the memory of every buffer that was ever bound.
    std::map<UINT64, std::weak_ptr<Bindings>> by_handle_;
    std::vector<std::shared_ptr<Bindings>> staged_; // A heap that shaders cannot see exists to be copied from.
};

// A device's heaps, by their handles.
class DescriptorHeaps {
  public:
    std::shared_ptr<Descriptors> add(const D3D12_DESCRIPTOR_HEAP_DESC &desc) {
        constexpr UINT64 MAX_NUMBER = UINT64_MAX >> HEAP_NUMBER_SHIFT;
        Lock lock(mutex_);
        do last_number_ = last_number_ % MAX_NUMBER + 1;
        while (by_number_.count(last_number_));
        return by_number_[last_number_] = std::make_shared<Descriptors>(desc, last_number_ << HEAP_NUMBER_SHIFT);
    }

    void remove(const Descriptors &heap) {
        Lock lock(mutex_);
        by_number_.erase(heap.first_handle >> HEAP_NUMBER_SHIFT);
    }

    // The heap that has `count` descriptors from the handle on, or null.
    std::shared_ptr<Descriptors> find(UINT64 handle, UINT count) {
        Lock lock(mutex_);
        auto found = by_number_.find(handle >> HEAP_NUMBER_SHIFT);
        return found != by_number_.end() && found->second->contains(handle, count) ? found->second : nullptr;
    }

    std::shared_ptr<Descriptors> require(UINT64 handle, UINT count, const char *name) {
        std::shared_ptr<Descriptors> heap = find(handle, count);
        if (!heap)
            refuse(name, " is ", handle, "; expected the first of ", count,
                   " descriptors in one of this device's heaps.");
        return heap;
    }

  private:
    std::mutex mutex_;
    std::map<UINT64, std::shared_ptr<Descriptors>> by_number_;
    UINT64 last_number_ = 0;
};

} // namespace anydml
