// The memory of heaps and buffers. Recorded commands share it with the COM objects, so those may be released early.

#pragma once

#include <sys/mman.h>

#include <map>

#include "object.h"

namespace anydml {

constexpr UINT64 BUFFER_ALIGNMENT = D3D12_DEFAULT_RESOURCE_PLACEMENT_ALIGNMENT;
constexpr UINT64 MAX_BUFFER_BYTES = UINT64(1) << 47; // the address space of a process

inline UINT64 round_up(UINT64 value, UINT64 multiple) { return (value + multiple - 1) / multiple * multiple; }

inline UINT64 system_memory_bytes() { return UINT64(sysconf(_SC_PHYS_PAGES)) * UINT64(sysconf(_SC_PAGESIZE)); }

// Zeroed pages, as Direct3D's are.
class Memory {
  public:
    static inline std::atomic<UINT64> bytes_in_use = 0;

    explicit Memory(UINT64 bytes) : bytes_(bytes) {
        constexpr UINT64 HUGE_PAGE = 2 << 20;
        if (bytes <= MAX_BUFFER_BYTES)
            mapping_ = mmap(nullptr, mapped_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mapping_ == MAP_FAILED) fail_with(E_OUTOFMEMORY, "Out of memory for ", bytes, " bytes.");
        if (bytes >= 2 * HUGE_PAGE) madvise(mapping_, mapped_bytes(), MADV_HUGEPAGE);
        bytes_in_use += bytes;
    }

    ~Memory() {
        munmap(mapping_, mapped_bytes());
        bytes_in_use -= bytes_;
    }

    char *data() const { return reinterpret_cast<char *>(round_up(uintptr_t(mapping_), BUFFER_ALIGNMENT)); }

    // Keeps an object alive on behalf of the byte at an address, until that is copied over or attached to again.
    void attach(const char *address, std::shared_ptr<void> object) {
        Lock lock(mutex_);
        attached_[address].swap(object); // The old object may need the GIL to die, so it outlives the lock.
    }

    // Copies bytes into this memory, with the objects that are attached to them.
    void copy(char *to, Memory &source, const char *from, UINT64 bytes) {
        std::memmove(to, from, bytes);
        Attachments copied, overwritten;
        {
            Lock lock(source.mutex_);
            auto end = source.attached_.lower_bound(from + bytes);
            for (auto at = source.attached_.lower_bound(from); at != end; ++at)
                copied.emplace(to + (at->first - from), at->second);
        }
        Lock lock(mutex_);
        auto end = attached_.lower_bound(to + bytes);
        for (auto at = attached_.lower_bound(to); at != end;) overwritten.insert(attached_.extract(at++));
        attached_.merge(copied);
    }

  private:
    using Attachments = std::map<const char *, std::shared_ptr<void>>;

    size_t mapped_bytes() const { return bytes_ + BUFFER_ALIGNMENT; }

    UINT64 bytes_;
    void *mapping_ = MAP_FAILED;
    std::mutex mutex_;
    Attachments attached_;
};

// A resource's part of a memory.
struct Buffer {
    Buffer(std::shared_ptr<Memory> memory, UINT64 offset, UINT64 bytes)
        : memory(std::move(memory)), data(this->memory->data() + offset), bytes(bytes) {}

    // The address of a range, whose fields the program calls `offset_name` and `size_name`.
    char *at(UINT64 offset, UINT64 size, const char *offset_name, const char *size_name) const {
        if (!fits(offset, size, bytes))
            refuse(offset_name, " is ", offset, " and ", size_name, " is ", size,
                   "; expected a range within the buffer's ", bytes, " bytes.");
        return data + offset;
    }

    const std::shared_ptr<Memory> memory;
    char *const data;
    const UINT64 bytes;
    std::atomic<bool> is_released = false;
};

} // namespace anydml
