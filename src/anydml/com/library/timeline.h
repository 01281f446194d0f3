// The value of a fence, and what waits for it. A queue's work refers to this, so that the fence may be released.

#pragma once

#include <functional>
#include <map>

#include "object.h"

namespace anydml {

class Timeline {
  public:
    explicit Timeline(UINT64 value) : value_(value) {}

    UINT64 value() const { return value_; }

    // Has `resume` called when the value is reached. Returns false, and drops `resume`, if it is reached already.
    bool defer(UINT64 value, std::function<void()> resume) {
        Lock lock(mutex_);
        if (value <= value_) return false;
        waits_.emplace(value, std::move(resume));
        return true;
    }

    void signal(UINT64 value) { advance(value, false); }

    // The fences of a removed device stay at the greatest value, so that no wait lasts for ever.
    void abandon() { advance(UINT64_MAX, true); }

  private:
    void advance(UINT64 value, bool is_final) {
        std::multimap<UINT64, std::function<void()>> ended;
        {
            Lock lock(mutex_);
            if (is_abandoned_) return;
            is_abandoned_ = is_final;
            value_ = value;
            while (!waits_.empty() && waits_.begin()->first <= value) ended.insert(waits_.extract(waits_.begin()));
        }
        for (auto &wait : ended) wait.second();
    }

    std::mutex mutex_;
    std::atomic<UINT64> value_;
    bool is_abandoned_ = false;
    std::multimap<UINT64, std::function<void()>> waits_;
};

} // namespace anydml
