// The part of the Direct3D 12 device that its children use: its messages, its removal, and its descriptors.

#pragma once

#include <set>

#include "debug_layer.h"
#include "descriptors.h"
#include "timeline.h"

namespace anydml {

class D3D12DeviceBase : public NamedObject<ID3D12Device9> {
  public:
    HRESULT GetDeviceRemovedReason() override { return removal_reason(); }
    void RemoveDevice() override { remove_device(DXGI_ERROR_DEVICE_REMOVED); }

    void show(const std::string &message) override {
        if (!has_info_queue_ || info_queue_.add(message)) Reporter::show(message);
    }

    HRESULT removal_reason() const override { return removal_reason_; }

    void remove_device(HRESULT reason) override {
        HRESULT none = S_OK;
        if (!removal_reason_.compare_exchange_strong(none, reason == E_INVALIDARG ? DXGI_ERROR_INVALID_CALL : reason))
            return;
        std::unique_lock lock(mutex_);
        auto timelines = std::exchange(timelines_, {});
        lock.unlock();
        for (auto &timeline : timelines) timeline->abandon();
    }

    std::shared_ptr<Timeline> add_timeline(UINT64 value) {
        auto timeline = std::make_shared<Timeline>(value);
        Lock lock(mutex_);
        if (FAILED(removal_reason())) timeline->abandon();
        timelines_.insert(timeline);
        return timeline;
    }

    void remove_timeline(const std::shared_ptr<Timeline> &timeline) {
        Lock lock(mutex_);
        timelines_.erase(timeline);
    }

    DescriptorHeaps descriptor_heaps;

  private:
    IUnknown *find_interface(REFIID iid) override {
        if (IUnknown *found = Object::find_interface(iid)) return found;
        return has_info_queue_ && InfoQueue::has_interface(iid) ? &info_queue_ : nullptr;
    }

    const bool has_info_queue_ = is_debug_layer_enabled;
    InfoQueue info_queue_{*this};
    std::atomic<HRESULT> removal_reason_ = S_OK;
    std::mutex mutex_;
    std::set<std::shared_ptr<Timeline>> timelines_;
};

template <class Interface> using D3D12Child = Child<Interface, D3D12DeviceBase>;

} // namespace anydml
