// A descriptor heap, as the program sees it. Its contents are in descriptors.h.

#pragma once

#include "d3d12_device_base.h"

namespace anydml {

class DescriptorHeap final : public D3D12Child<ID3D12DescriptorHeap> {
  public:
    DescriptorHeap(D3D12DeviceBase &device, const D3D12_DESCRIPTOR_HEAP_DESC &desc) : Child(device) {
        if (!desc.NumDescriptors) refuse("NumDescriptors is 0; expected at least 1.");
        descriptors = device.descriptor_heaps.add(desc);
    }

    ~DescriptorHeap() override { device().descriptor_heaps.remove(*descriptors); }

    D3D12_DESCRIPTOR_HEAP_DESC GetDesc() override { return descriptors->desc; }
    D3D12_CPU_DESCRIPTOR_HANDLE GetCPUDescriptorHandleForHeapStart() override { return {descriptors->first_handle}; }

    D3D12_GPU_DESCRIPTOR_HANDLE GetGPUDescriptorHandleForHeapStart() override {
        return {descriptors->is_shader_visible() ? descriptors->first_handle : 0};
    }

    std::shared_ptr<Descriptors> descriptors;
};

} // namespace anydml
