// Command queues. A queue has no thread of its own, since handing work to one takes longer than a small dispatch.
//
// Whoever submits work to an idle queue performs it, and then all that others have submitted meanwhile. A queue that
// waits for a fence is resumed by the thread that signals it. No lock is held while work runs, since initialising an
// operator takes the GIL, whose holder may be about to submit.

#pragma once

#include <deque>

#include "command_list.h"
#include "fence.h"

namespace anydml {

class CommandQueue final : public D3D12Child<ID3D12CommandQueue> {
  public:
    CommandQueue(D3D12DeviceBase &device, const D3D12_COMMAND_QUEUE_DESC &desc) : Child(device), desc_(desc) {
        checked_list_type(desc.Type);
    }

    void ExecuteCommandLists(UINT count, ID3D12CommandList *const *lists) override {
        call_or_remove(__func__, [&] {
            for (ID3D12CommandList *given : Items(lists, count, "ppCommandLists")) {
                auto &list = child_of<CommandList>(device(), given, "ppCommandLists[]");
                if (list.GetType() != desc_.Type)
                    refuse("A command list has type ", list.GetType(), "; expected the queue's, ", desc_.Type, ".");
                submit({Work::EXECUTE, list.commands_to_execute(), nullptr, 0});
            }
        });
    }

    HRESULT Signal(ID3D12Fence *fence, UINT64 value) override {
        return call(__func__, [&] { submit({Work::SIGNAL, nullptr, timeline_of(fence), value}); });
    }

    HRESULT Wait(ID3D12Fence *fence, UINT64 value) override {
        return call(__func__, [&] { submit({Work::WAIT, nullptr, timeline_of(fence), value}); });
    }

    HRESULT GetTimestampFrequency(UINT64 *frequency) override {
        return call(__func__, [&] { required(frequency, "pFrequency") = TICKS_PER_SECOND; });
    }

    HRESULT GetClockCalibration(UINT64 *gpu, UINT64 *cpu) override {
        return call(__func__, [&] { required(gpu, "pGpuTimestamp") = required(cpu, "pCpuTimestamp") = timestamp(); });
    }

    D3D12_COMMAND_QUEUE_DESC GetDesc() override { return desc_; }

    // Markers are for a profiler of the GPU.
    void SetMarker(UINT, const void *, UINT) override {}
    void BeginEvent(UINT, const void *, UINT) override {}
    void EndEvent() override {}

  private:
    struct Work {
        enum { EXECUTE, SIGNAL, WAIT } kind;
        std::shared_ptr<const Commands> commands;
        std::shared_ptr<Timeline> timeline;
        UINT64 value;
    };

    std::shared_ptr<Timeline> timeline_of(ID3D12Fence *fence) const {
        return child_of<Fence>(device(), fence, "pFence").timeline;
    }

    void submit(Work work) {
        if (Lock lock(mutex_); std::exchange(is_busy_, true)) {
            pending_.push_back(std::move(work));
            return;
        }
        if (perform(work)) drain();
    }

    void drain() {
        for (;;) {
            std::unique_lock lock(mutex_);
            is_busy_ = !pending_.empty();
            if (!is_busy_) return;
            Work work = std::move(pending_.front());
            pending_.pop_front();
            lock.unlock();
            if (!perform(work)) return;
        }
    }

    // Returns false if the queue must wait. It then stays busy until the fence resumes it.
    bool perform(const Work &work) {
        bool must_wait = false;
        call_or_remove(work.kind == Work::EXECUTE ? "ExecuteCommandLists" : "Wait", [&] {
            if (work.kind == Work::EXECUTE) {
                for (auto &command : *work.commands) command();
            } else if (work.kind == Work::SIGNAL) {
                work.timeline->signal(work.value);
            } else {
                must_wait = work.timeline->defer(work.value, [queue = ComPtr<CommandQueue>(this)] { queue->drain(); });
            }
        });
        return !must_wait;
    }

    const D3D12_COMMAND_QUEUE_DESC desc_;
    std::mutex mutex_;
    bool is_busy_ = false;
    std::deque<Work> pending_;
};

} // namespace anydml
