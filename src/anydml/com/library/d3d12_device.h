// The Direct3D 12 device, which makes its children.

#pragma once

#include "adapter.h"
#include "command_queue.h"
#include "d3d12_features.h"

namespace anydml {

class D3D12Device final : public D3D12DeviceBase {
  public:
    // As in Direct3D, a process has one device for the adapter. One that was removed is replaced.
    static ComPtr<D3D12Device> shared() {
        ComPtr<D3D12Device> old; // Its destructor takes the lock.
        Lock lock(shared_mutex_);
        if (shared_ && shared_->add_reference_if_alive()) old.Attach(shared_);
        if (old && SUCCEEDED(old->removal_reason())) return old;
        ComPtr<D3D12Device> device = make<D3D12Device>();
        shared_ = device.Get();
        return device;
    }

    ~D3D12Device() override {
        Lock lock(shared_mutex_);
        if (shared_ == this) shared_ = nullptr;
    }

    UINT GetNodeCount() override { return 1; }
    LUID GetAdapterLuid() override { return ADAPTER_LUID; }

    HRESULT CheckFeatureSupport(D3D12_FEATURE feature, void *data, UINT bytes) override {
        return call(__func__, [&] { answer_d3d12_feature(feature, data, bytes); });
    }

    // Commands.

    HRESULT CreateCommandQueue(const D3D12_COMMAND_QUEUE_DESC *desc, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] { return make<CommandQueue>(*this, required(desc, "pDesc")); });
    }

    HRESULT CreateCommandQueue1(const D3D12_COMMAND_QUEUE_DESC *desc, REFIID, REFIID iid, void **out) override {
        return CreateCommandQueue(desc, iid, out);
    }

    HRESULT CreateCommandAllocator(D3D12_COMMAND_LIST_TYPE type, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] { return make<CommandAllocator>(*this, type); });
    }

    HRESULT CreateCommandList(UINT, D3D12_COMMAND_LIST_TYPE type, ID3D12CommandAllocator *allocator,
                              ID3D12PipelineState *, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] {
            ComPtr<CommandList> list = make<CommandList>(*this, type);
            list->open(allocator);
            return list;
        });
    }

    HRESULT CreateCommandList1(UINT, D3D12_COMMAND_LIST_TYPE type, D3D12_COMMAND_LIST_FLAGS, REFIID iid,
                               void **out) override {
        return create(__func__, iid, out, [&] { return make<CommandList>(*this, type); });
    }

    HRESULT CreateFence(UINT64 value, D3D12_FENCE_FLAGS flags, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] { return make<Fence>(*this, value, flags); });
    }

    HRESULT CreateQueryHeap(const D3D12_QUERY_HEAP_DESC *desc, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] { return make<QueryHeap>(*this, required(desc, "pDesc")); });
    }

    // Descriptors.

    HRESULT CreateDescriptorHeap(const D3D12_DESCRIPTOR_HEAP_DESC *desc, REFIID iid, void **out) override {
        return create(__func__, iid, out,
                      [&] { return make<DescriptorHeap>(*this, required(desc, "pDescriptorHeapDesc")); });
    }

    UINT GetDescriptorHandleIncrementSize(D3D12_DESCRIPTOR_HEAP_TYPE) override { return DESCRIPTOR_BYTES; }

    void CopyDescriptorsSimple(UINT count, D3D12_CPU_DESCRIPTOR_HANDLE to, D3D12_CPU_DESCRIPTOR_HANDLE from,
                               D3D12_DESCRIPTOR_HEAP_TYPE) override {
        call_or_remove(__func__, [&] {
            auto source = descriptor_heaps.require(from.ptr, count, "SrcDescriptorRangeStart");
            descriptor_heaps.require(to.ptr, count, "DestDescriptorRangeStart")->copy(to.ptr, *source, from.ptr, count);
        });
    }

    // Heaps and buffers. A buffer has no clear value, and no protected session can exist.

    HRESULT CreateHeap(const D3D12_HEAP_DESC *desc, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] { return make<Heap>(*this, required(desc, "pDesc")); });
    }

    HRESULT CreateHeap1(const D3D12_HEAP_DESC *desc, ID3D12ProtectedResourceSession *, REFIID iid,
                        void **out) override {
        return CreateHeap(desc, iid, out);
    }

    HRESULT CreateCommittedResource(const D3D12_HEAP_PROPERTIES *properties, D3D12_HEAP_FLAGS flags,
                                    const D3D12_RESOURCE_DESC *desc, D3D12_RESOURCE_STATES, const D3D12_CLEAR_VALUE *,
                                    REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] { return commit(properties, flags, desc); });
    }

    HRESULT CreateCommittedResource1(const D3D12_HEAP_PROPERTIES *properties, D3D12_HEAP_FLAGS flags,
                                     const D3D12_RESOURCE_DESC *desc, D3D12_RESOURCE_STATES, const D3D12_CLEAR_VALUE *,
                                     ID3D12ProtectedResourceSession *, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] { return commit(properties, flags, desc); });
    }

    HRESULT CreateCommittedResource2(const D3D12_HEAP_PROPERTIES *properties, D3D12_HEAP_FLAGS flags,
                                     const D3D12_RESOURCE_DESC1 *desc, D3D12_RESOURCE_STATES, const D3D12_CLEAR_VALUE *,
                                     ID3D12ProtectedResourceSession *, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] { return commit(properties, flags, desc); });
    }

    HRESULT CreatePlacedResource(ID3D12Heap *heap, UINT64 offset, const D3D12_RESOURCE_DESC *desc,
                                 D3D12_RESOURCE_STATES, const D3D12_CLEAR_VALUE *, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] { return place(heap, offset, desc); });
    }

    HRESULT CreatePlacedResource1(ID3D12Heap *heap, UINT64 offset, const D3D12_RESOURCE_DESC1 *desc,
                                  D3D12_RESOURCE_STATES, const D3D12_CLEAR_VALUE *, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] { return place(heap, offset, desc); });
    }

    D3D12_RESOURCE_ALLOCATION_INFO GetResourceAllocationInfo(UINT, UINT count,
                                                             const D3D12_RESOURCE_DESC *descs) override {
        return allocation_info(__func__, count, descs, nullptr);
    }

    D3D12_RESOURCE_ALLOCATION_INFO GetResourceAllocationInfo1(UINT, UINT count, const D3D12_RESOURCE_DESC *descs,
                                                              D3D12_RESOURCE_ALLOCATION_INFO1 *each) override {
        return allocation_info(__func__, count, descs, each);
    }

    D3D12_RESOURCE_ALLOCATION_INFO GetResourceAllocationInfo2(UINT, UINT count, const D3D12_RESOURCE_DESC1 *descs,
                                                              D3D12_RESOURCE_ALLOCATION_INFO1 *each) override {
        return allocation_info(__func__, count, descs, each);
    }

    void GetCopyableFootprints(const D3D12_RESOURCE_DESC *desc, UINT first, UINT count, UINT64 offset,
                               D3D12_PLACED_SUBRESOURCE_FOOTPRINT *layout, UINT *rows, UINT64 *row_bytes,
                               UINT64 *bytes) override {
        footprint(__func__, desc, first, count, offset, layout, rows, row_bytes, bytes);
    }

    void GetCopyableFootprints1(const D3D12_RESOURCE_DESC1 *desc, UINT first, UINT count, UINT64 offset,
                                D3D12_PLACED_SUBRESOURCE_FOOTPRINT *layout, UINT *rows, UINT64 *row_bytes,
                                UINT64 *bytes) override {
        footprint(__func__, desc, first, count, offset, layout, rows, row_bytes, bytes);
    }

    D3D12_HEAP_PROPERTIES GetCustomHeapProperties(UINT, D3D12_HEAP_TYPE type) override {
        bool is_hidden = type == D3D12_HEAP_TYPE_DEFAULT;
        auto pages = is_hidden ? D3D12_CPU_PAGE_PROPERTY_NOT_AVAILABLE : D3D12_CPU_PAGE_PROPERTY_WRITE_BACK;
        return {D3D12_HEAP_TYPE_CUSTOM, pages, D3D12_MEMORY_POOL_L0, 1, 1};
    }

    // Residency. The operating system pages host memory, so all of it counts as resident.

    HRESULT MakeResident(UINT, ID3D12Pageable *const *) override {
        return call(__func__, [] {});
    }
    HRESULT Evict(UINT, ID3D12Pageable *const *) override {
        return call(__func__, [] {});
    }

    HRESULT SetResidencyPriority(UINT, ID3D12Pageable *const *, const D3D12_RESIDENCY_PRIORITY *) override {
        return call(__func__, [] {});
    }

    HRESULT EnqueueMakeResident(D3D12_RESIDENCY_FLAGS, UINT, ID3D12Pageable *const *, ID3D12Fence *fence,
                                UINT64 value) override {
        return call(__func__, [&] { child_of<Fence>(base(), fence, "pFenceToSignal").timeline->signal(value); });
    }

  private:
    D3D12DeviceBase &base() { return *this; }

    template <class Desc>
    ComPtr<Resource> commit(const D3D12_HEAP_PROPERTIES *properties, D3D12_HEAP_FLAGS flags, const Desc *given) {
        D3D12_RESOURCE_DESC desc = buffer_desc(required(given, "pDesc"));
        D3D12_HEAP_DESC heap = {desc.Width, required(properties, "pHeapProperties"), BUFFER_ALIGNMENT, flags};
        return make<Resource>(*make<Heap>(*this, heap).Get(), 0, desc);
    }

    template <class Desc> ComPtr<Resource> place(ID3D12Heap *heap, UINT64 offset, const Desc *desc) {
        return make<Resource>(child_of<Heap>(base(), heap, "pHeap"), offset, buffer_desc(required(desc, "pDesc")));
    }

    // Direct3D marks a description that it refuses by the greatest size.
    template <class Desc>
    D3D12_RESOURCE_ALLOCATION_INFO allocation_info(const char *method, UINT count, const Desc *descs,
                                                   D3D12_RESOURCE_ALLOCATION_INFO1 *each) {
        UINT64 total = 0;
        HRESULT result = attempt({name, method}, [&] {
            for (const Desc &desc : Items(descs, count, "pResourceDescs")) {
                UINT64 bytes = round_up(buffer_desc(desc).Width, BUFFER_ALIGNMENT);
                if (each) *each++ = {total, BUFFER_ALIGNMENT, bytes};
                total += bytes;
            }
        });
        return {FAILED(result) ? UINT64_MAX : total, BUFFER_ALIGNMENT};
    }

    template <class Desc>
    void footprint(const char *method, const Desc *desc, UINT first, UINT count, UINT64 offset,
                   D3D12_PLACED_SUBRESOURCE_FOOTPRINT *layout, UINT *rows, UINT64 *row_bytes, UINT64 *bytes) {
        UINT64 width = UINT64_MAX;
        attempt({name, method}, [&] {
            if (!fits(first, count, 1))
                refuse("The subresources end at ", UINT64(first) + count, "; expected 1 for a buffer.");
            width = buffer_desc(required(desc, "pResourceDesc")).Width;
        });
        if (bytes) *bytes = count ? width : 0;
        if (!count) return;
        auto pitch = UINT(round_up(width, D3D12_TEXTURE_DATA_PITCH_ALIGNMENT));
        if (layout) *layout = {offset, {DXGI_FORMAT_UNKNOWN, UINT(width), 1, 1, pitch}};
        if (rows) *rows = 1;
        if (row_bytes) *row_bytes = width;
    }

    static inline std::mutex shared_mutex_;
    static inline D3D12Device *shared_ = nullptr;
};

} // namespace anydml
