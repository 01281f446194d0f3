// Heaps of memory, and the buffers in them. Every kind of heap is the same host memory.

#pragma once

#include "d3d12_device_base.h"

namespace anydml {

inline void check_heap_properties(const D3D12_HEAP_PROPERTIES &properties) {
    if (properties.Type < D3D12_HEAP_TYPE_DEFAULT || properties.Type > D3D12_HEAP_TYPE_CUSTOM)
        refuse("The heap's Type is ", properties.Type, "; expected DEFAULT, UPLOAD, READBACK or CUSTOM.");
}

// Checks a D3D12_RESOURCE_DESC or a D3D12_RESOURCE_DESC1, and returns it as the former.
template <class Desc> D3D12_RESOURCE_DESC buffer_desc(const Desc &desc) {
    if (desc.Dimension != D3D12_RESOURCE_DIMENSION_BUFFER)
        fail_with(desc.Dimension ? E_NOTIMPL : E_INVALIDARG, "Dimension is ", desc.Dimension,
                  "; expected D3D12_RESOURCE_DIMENSION_BUFFER. Textures are not implemented.");
    auto require = [](const char *field, UINT64 value, UINT64 expected) {
        if (value != expected) refuse(field, " is ", value, "; expected ", expected, " for a buffer.");
    };
    require("Alignment", desc.Alignment ? desc.Alignment : BUFFER_ALIGNMENT, BUFFER_ALIGNMENT);
    require("Height", desc.Height, 1);
    require("DepthOrArraySize", desc.DepthOrArraySize, 1);
    require("MipLevels", desc.MipLevels, 1);
    require("Format", desc.Format, DXGI_FORMAT_UNKNOWN);
    require("SampleDesc.Count", desc.SampleDesc.Count, 1);
    require("Layout", desc.Layout, D3D12_TEXTURE_LAYOUT_ROW_MAJOR);
    if (!desc.Width) refuse("Width is 0; expected at least 1.");
    if (desc.Width > MAX_BUFFER_BYTES) fail_with(E_OUTOFMEMORY, "Out of memory for a Width of ", desc.Width, " bytes.");
    return {desc.Dimension, BUFFER_ALIGNMENT, desc.Width, 1, 1, 1, desc.Format, {1, 0}, desc.Layout, desc.Flags};
}

class Heap final : public D3D12Child<ID3D12Heap1> {
  public:
    Heap(D3D12DeviceBase &device, const D3D12_HEAP_DESC &desc) : Child(device), desc_(desc) {
        check_heap_properties(desc.Properties);
        if (!desc.SizeInBytes) refuse("SizeInBytes is 0; expected at least 1.");
        memory = std::make_shared<Memory>(desc.SizeInBytes);
    }

    D3D12_HEAP_DESC GetDesc() override { return desc_; }

    std::shared_ptr<Memory> memory;

  private:
    const D3D12_HEAP_DESC desc_;
};

class Resource final : public D3D12Child<ID3D12Resource2> {
  public:
    // A committed resource is a placed one that has a heap to itself.
    Resource(Heap &heap, UINT64 offset, const D3D12_RESOURCE_DESC &desc)
        : Child(heap.device()), desc_(desc), heap_(&heap) {
        if (offset % BUFFER_ALIGNMENT)
            refuse("HeapOffset is ", offset, "; expected a multiple of ", BUFFER_ALIGNMENT, ".");
        if (UINT64 capacity = heap.GetDesc().SizeInBytes; !fits(offset, desc.Width, capacity))
            refuse("HeapOffset is ", offset, " and Width is ", desc.Width, "; expected a range within the heap's ",
                   capacity, " bytes.");
        buffer = std::make_shared<Buffer>(heap.memory, offset, desc.Width);
    }

    ~Resource() override { buffer->is_released = true; }

    D3D12_HEAP_TYPE heap_type() const { return heap_->GetDesc().Properties.Type; }

    HRESULT Map(UINT subresource, const D3D12_RANGE *, void **out) override {
        if (out) *out = nullptr;
        return call(__func__, [&] {
            if (subresource) refuse("Subresource is ", subresource, "; expected 0 for a buffer.");
            bool is_hidden = heap_->GetDesc().Properties.CPUPageProperty == D3D12_CPU_PAGE_PROPERTY_NOT_AVAILABLE;
            if (heap_type() == D3D12_HEAP_TYPE_DEFAULT || is_hidden)
                refuse("The resource is in a heap that the CPU may not see; expected an UPLOAD or a READBACK heap.");
            if (out) *out = buffer->data;
        });
    }

    void Unmap(UINT, const D3D12_RANGE *) override {}

    D3D12_RESOURCE_DESC GetDesc() override { return desc_; }

    D3D12_RESOURCE_DESC1 GetDesc1() override {
        const D3D12_RESOURCE_DESC &d = desc_;
        return {d.Dimension, d.Alignment, d.Width, 1, 1, 1, d.Format, d.SampleDesc, d.Layout, d.Flags, {}};
    }

    D3D12_GPU_VIRTUAL_ADDRESS GetGPUVirtualAddress() override { return uintptr_t(buffer->data); }

    HRESULT GetHeapProperties(D3D12_HEAP_PROPERTIES *properties, D3D12_HEAP_FLAGS *flags) override {
        if (properties) *properties = heap_->GetDesc().Properties;
        if (flags) *flags = heap_->GetDesc().Flags;
        return S_OK;
    }

    std::shared_ptr<Buffer> buffer;

  private:
    const D3D12_RESOURCE_DESC desc_;
    const ComPtr<Heap> heap_;
};

} // namespace anydml
