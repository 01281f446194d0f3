// Fences.

#pragma once

#include "d3d12_device_base.h"
#include "events.h"

namespace anydml {

class Fence final : public D3D12Child<ID3D12Fence1> {
  public:
    Fence(D3D12DeviceBase &device, UINT64 value, D3D12_FENCE_FLAGS flags)
        : Child(device), timeline(device.add_timeline(value)), flags_(flags) {}

    ~Fence() override { device().remove_timeline(timeline); }

    UINT64 GetCompletedValue() override { return timeline->value(); }
    D3D12_FENCE_FLAGS GetCreationFlags() override { return flags_; }

    HRESULT Signal(UINT64 value) override {
        return call(__func__, [&] { timeline->signal(value); });
    }

    // With a null handle, this waits. It works on a removed device too, or a program would wait for ever.
    HRESULT SetEventOnCompletion(UINT64 value, HANDLE handle) override {
        return attempt({name, __func__}, [&] {
            Events &events = Events::all();
            std::shared_ptr<Event> event = handle ? events.find(handle) : std::make_shared<Event>();
            auto set = [&events, event] { events.assign(*event, true); };
            if (!timeline->defer(value, set)) set();
            if (!handle) events.wait({event}, true, INFINITE);
        });
    }

    const std::shared_ptr<Timeline> timeline;

  private:
    const D3D12_FENCE_FLAGS flags_;
};

} // namespace anydml
