// The part of a DirectML device that its children use: its messages, its removal, and its strictness.

#pragma once

#include "d3d12_device_base.h"

namespace anydml {

class DmlDebugDevice final : public Aggregated<IDMLDebugDevice> {
  public:
    using Aggregated::Aggregated;

    void SetMuteDebugOutput(BOOL mutes) override { is_muted = mutes; }

    std::atomic<bool> is_muted = false;
};

class DmlDeviceBase : public NamedObject<IDMLDevice1> {
  public:
    DmlDeviceBase(D3D12DeviceBase &parent, bool is_strict) : is_strict(is_strict), parent_(&parent) {}

    D3D12DeviceBase &parent() const { return *parent_.Get(); }

    anydml_options options(DML_EXECUTION_FLAGS flags) const { return {sizeof(anydml_options), flags, is_strict, 0}; }

    HRESULT GetParentDevice(REFIID iid, void **out) override { return parent_->QueryInterface(iid, out); }
    HRESULT GetDeviceRemovedReason() override { return removal_reason(); }

    void show(const std::string &message) override {
        if (!debug_device_.is_muted) parent_->show(message);
    }

    // Removing Direct3D's device removes this one, but not the other way round.
    HRESULT removal_reason() const override {
        HRESULT own = removal_reason_;
        return FAILED(own) ? own : parent_->removal_reason();
    }

    void remove_device(HRESULT reason) override {
        HRESULT none = S_OK;
        removal_reason_.compare_exchange_strong(none, reason);
    }

    const bool is_strict; // It was created with DML_CREATE_DEVICE_FLAG_DEBUG.

  private:
    IUnknown *find_interface(REFIID iid) override {
        return is_strict && iid == __uuidof(IDMLDebugDevice) ? &debug_device_ : Object::find_interface(iid);
    }

    const ComPtr<D3D12DeviceBase> parent_;
    DmlDebugDevice debug_device_{*this};
    std::atomic<HRESULT> removal_reason_ = S_OK;
};

template <class Interface> using DmlChild = Child<Interface, DmlDeviceBase>;

} // namespace anydml
