// Command lists, which check each command as it is recorded and keep it as a function.

#pragma once

#include "descriptor_heap.h"
#include "resources.h"
#include "timestamps.h"

namespace anydml {

using Commands = std::vector<std::function<void()>>;

inline D3D12_COMMAND_LIST_TYPE checked_list_type(D3D12_COMMAND_LIST_TYPE type) {
    if (type != D3D12_COMMAND_LIST_TYPE_DIRECT && type != D3D12_COMMAND_LIST_TYPE_COMPUTE &&
        type != D3D12_COMMAND_LIST_TYPE_COPY)
        fail_with(E_NOTIMPL, "The type is ", type, "; expected DIRECT, COMPUTE or COPY. No other is implemented.");
    return type;
}

// The lists own their commands, so an allocator only enforces Direct3D's rules.
class CommandAllocator final : public D3D12Child<ID3D12CommandAllocator> {
  public:
    CommandAllocator(D3D12DeviceBase &device, D3D12_COMMAND_LIST_TYPE type)
        : Child(device), type(checked_list_type(type)) {}

    HRESULT Reset() override {
        return call(__func__, [&] {
            if (is_in_use) fail_with(E_FAIL, "A list is still recording with this allocator; expected Close first.");
        });
    }

    const D3D12_COMMAND_LIST_TYPE type;
    std::atomic<bool> is_in_use = false;
};

class CommandList final : public D3D12Child<ID3D12GraphicsCommandList6> {
  public:
    // The list starts closed.
    CommandList(D3D12DeviceBase &device, D3D12_COMMAND_LIST_TYPE type)
        : Child(device), type_(checked_list_type(type)) {}

    ~CommandList() override { stop_recording(); }

    void open(ID3D12CommandAllocator *given) {
        if (allocator_) fail_with(E_FAIL, "The list is still recording; expected Close first.");
        auto &allocator = child_of<CommandAllocator>(device(), given, "pAllocator");
        if (allocator.type != type_)
            refuse("pAllocator has type ", allocator.type, "; expected the list's, ", type_, ".");
        auto commands = std::make_shared<Commands>(); // A queue that waits may still hold the old ones.
        if (allocator.is_in_use.exchange(true))
            refuse("pAllocator is in use by another list; expected that closed first.");
        allocator_ = &allocator;
        commands_ = std::move(commands);
        failure_ = S_OK;
        descriptors_ = 0;
    }

    void append(std::function<void()> command) {
        require_open();
        commands_->push_back(std::move(command));
    }

    // A list that lacks a command would give wrong results, so it cannot be closed or executed.
    void mark_incomplete(HRESULT failure) { failure_ = failure; }

    std::shared_ptr<const Commands> commands_to_execute() const {
        if (allocator_) refuse("A command list is still recording; expected Close first.");
        if (FAILED(failure_))
            refuse("A command list lacks a command that was refused; expected one that closed without an error.");
        return commands_;
    }

    bool has_set(UINT64 first_handle) const { return descriptors_ == first_handle; }

    D3D12_COMMAND_LIST_TYPE GetType() override { return type_; }

    HRESULT Reset(ID3D12CommandAllocator *allocator, ID3D12PipelineState *) override {
        return call(__func__, [&] { open(allocator); });
    }

    HRESULT Close() override {
        return call(__func__, [&] {
            if (!allocator_) fail_with(E_FAIL, "The list is closed already; expected Reset first.");
            stop_recording();
            if (FAILED(failure_)) fail_with(failure_, "The list lacks a command that was refused as it was recorded.");
        });
    }

    void CopyBufferRegion(ID3D12Resource *target, UINT64 to, ID3D12Resource *source, UINT64 from,
                          UINT64 bytes) override {
        record(__func__,
               [&] { copy(buffer_of(target, "pDstBuffer"), to, buffer_of(source, "pSrcBuffer"), from, bytes); });
    }

    void CopyResource(ID3D12Resource *target, ID3D12Resource *source) override {
        record(__func__, [&] {
            auto to = buffer_of(target, "pDstResource"), from = buffer_of(source, "pSrcResource");
            if (to->bytes != from->bytes)
                refuse("pDstResource has Width ", to->bytes, "; expected that of pSrcResource, ", from->bytes, ".");
            copy(to, 0, from, 0, to->bytes);
        });
    }

    void EndQuery(ID3D12QueryHeap *given, D3D12_QUERY_TYPE type, UINT index) override {
        record(__func__, [&] {
            auto &heap = child_of<QueryHeap>(device(), given, "pQueryHeap");
            append(
                [keep = heap.memory, at = heap.at(type, index, 1)] { *reinterpret_cast<UINT64 *>(at) = timestamp(); });
        });
    }

    void ResolveQueryData(ID3D12QueryHeap *given, D3D12_QUERY_TYPE type, UINT first, UINT count, ID3D12Resource *target,
                          UINT64 offset) override {
        record(__func__, [&] {
            auto &heap = child_of<QueryHeap>(device(), given, "pQueryHeap");
            auto buffer = buffer_of(target, "pDestinationBuffer");
            UINT64 bytes = count * sizeof(UINT64);
            char *to = buffer->at(offset, bytes, "AlignedDestinationBufferOffset", "the size of the results");
            append_copy(buffer->memory, to, heap.memory, heap.at(type, first, count), bytes);
        });
    }

    void SetDescriptorHeaps(UINT count, ID3D12DescriptorHeap *const *heaps) override {
        record(__func__, [&] {
            descriptors_ = 0;
            for (ID3D12DescriptorHeap *given : Items(heaps, count, "ppDescriptorHeaps")) {
                Descriptors &heap = *child_of<DescriptorHeap>(device(), given, "ppDescriptorHeaps[]").descriptors;
                if (heap.desc.Type == D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV) descriptors_ = heap.first_handle;
            }
        });
    }

    // Each command ends before the next starts, so barriers have nothing to order.
    void ResourceBarrier(UINT, const D3D12_RESOURCE_BARRIER *) override {
        record(__func__, [] {});
    }

    void ClearState(ID3D12PipelineState *) override { descriptors_ = 0; }

    // A discarded resource may hold anything, and markers are for a profiler of the GPU.
    void DiscardResource(ID3D12Resource *, const D3D12_DISCARD_REGION *) override {}
    void SetMarker(UINT, const void *, UINT) override {}
    void BeginEvent(UINT, const void *, UINT) override {}
    void EndEvent() override {}

  private:
    void require_open() const {
        if (!allocator_) refuse("The command list is closed; expected Reset first.");
    }

    void stop_recording() {
        if (allocator_) allocator_->is_in_use = false;
        allocator_ = nullptr;
    }

    // As in Direct3D, a command that is refused makes Close fail. A closed list can only remove the device.
    template <class Body> void record(const char *method, Body body) {
        if (!allocator_) call_or_remove(method, [&] { require_open(); });
        else if (HRESULT result = call(method, body); FAILED(result)) mark_incomplete(result);
    }

    std::shared_ptr<Buffer> buffer_of(ID3D12Resource *resource, const char *name) const {
        return child_of<Resource>(device(), resource, name).buffer;
    }

    void copy(const std::shared_ptr<Buffer> &target, UINT64 to, const std::shared_ptr<Buffer> &source, UINT64 from,
              UINT64 bytes) {
        append_copy(target->memory, target->at(to, bytes, "DstOffset", "NumBytes"), source->memory,
                    source->at(from, bytes, "SrcOffset", "NumBytes"), bytes);
    }

    void append_copy(std::shared_ptr<Memory> target, char *to, std::shared_ptr<Memory> source, const char *from,
                     UINT64 bytes) {
        append([=] { target->copy(to, *source, from, bytes); });
    }

    const D3D12_COMMAND_LIST_TYPE type_;
    ComPtr<CommandAllocator> allocator_; // null while the list is closed
    std::shared_ptr<Commands> commands_ = std::make_shared<Commands>();
    HRESULT failure_ = S_OK;
    UINT64 descriptors_ = 0; // the first handle of the heap that is set
};

} // namespace anydml
