// DXGI's factory and adapter.

#pragma once

#include "adapter.h"

namespace anydml {

class DxgiAdapter final : public Object<IDXGIAdapter4> {
  public:
    explicit DxgiAdapter(IUnknown &factory) : factory_(&factory) {}

    HRESULT GetParent(REFIID iid, void **out) override { return factory_->QueryInterface(iid, out); }

    HRESULT GetDesc(DXGI_ADAPTER_DESC *desc) override { return describe(__func__, desc); }
    HRESULT GetDesc1(DXGI_ADAPTER_DESC1 *desc) override { return describe(__func__, desc); }
    HRESULT GetDesc2(DXGI_ADAPTER_DESC2 *desc) override { return describe(__func__, desc); }
    HRESULT GetDesc3(DXGI_ADAPTER_DESC3 *desc) override { return describe(__func__, desc); }

    HRESULT EnumOutputs(UINT, IDXGIOutput **out) override {
        if (out) *out = nullptr;
        return DXGI_ERROR_NOT_FOUND;
    }

    HRESULT QueryVideoMemoryInfo(UINT, DXGI_MEMORY_SEGMENT_GROUP group, DXGI_QUERY_VIDEO_MEMORY_INFO *info) override {
        return call(__func__, [&] {
            bool is_local = group == DXGI_MEMORY_SEGMENT_GROUP_LOCAL;
            required(info, "pVideoMemoryInfo") = memory_budget<DXGI_QUERY_VIDEO_MEMORY_INFO>(is_local);
        });
    }

  private:
    template <class Desc> HRESULT describe(const char *method, Desc *desc) {
        return call(method, [&] {
            required(desc, "pDesc") = {};
            std::copy(std::begin(ADAPTER_NAME), std::end(ADAPTER_NAME), desc->Description);
            desc->SharedSystemMemory = system_memory_bytes();
            desc->AdapterLuid = ADAPTER_LUID;
        });
    }

    const ComPtr<IUnknown> factory_;
};

class DxgiFactory final : public Object<IDXGIFactory6> {
  public:
    explicit DxgiFactory(UINT flags) : flags_(flags) {}

    HRESULT EnumAdapters(UINT index, IDXGIAdapter **out) override {
        return adapter_if(index == 0, __func__, __uuidof(**out), reinterpret_cast<void **>(out));
    }

    HRESULT EnumAdapters1(UINT index, IDXGIAdapter1 **out) override {
        return adapter_if(index == 0, __func__, __uuidof(**out), reinterpret_cast<void **>(out));
    }

    HRESULT EnumAdapterByGpuPreference(UINT index, DXGI_GPU_PREFERENCE, REFIID iid, void **out) override {
        return adapter_if(index == 0, __func__, iid, out);
    }

    HRESULT EnumAdapterByLuid(LUID luid, REFIID iid, void **out) override {
        return adapter_if(is_adapter(luid), __func__, iid, out);
    }

    HRESULT EnumWarpAdapter(REFIID iid, void **out) override { return adapter_if(true, __func__, iid, out); }

    BOOL IsCurrent() override { return TRUE; }
    UINT GetCreationFlags() override { return flags_; }

  private:
    // Programs count the adapters by asking for one too many, so that is no error to report.
    HRESULT adapter_if(bool exists, const char *method, REFIID iid, void **out) {
        if (out) *out = nullptr;
        return exists ? create(method, iid, out, [&] { return make<DxgiAdapter>(*this); }) : DXGI_ERROR_NOT_FOUND;
    }

    const UINT flags_;
};

} // namespace anydml
