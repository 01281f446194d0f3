// Windows' events. A handle is a number that is never used again, so a closed one is refused and harms nothing.

#pragma once

#include <chrono>
#include <condition_variable>
#include <unordered_map>

#include "object.h"

namespace anydml {

struct Event {
    bool is_manual = false; // Otherwise the wait that it ends resets it.
    bool is_set = false;
};

class Events {
  public:
    // It is never destroyed, since a program's own static objects may still use events as it exits.
    static Events &all() {
        static Events &events = *new Events;
        return events;
    }

    HANDLE create(Event event) {
        Lock lock(mutex_);
        HANDLE handle = reinterpret_cast<HANDLE>(++last_handle_);
        by_handle_[handle] = std::make_shared<Event>(event);
        return handle;
    }

    std::shared_ptr<Event> find(HANDLE handle) {
        Lock lock(mutex_);
        auto found = by_handle_.find(handle);
        if (found == by_handle_.end())
            fail_with(E_HANDLE, "The handle is ", handle, "; expected one from CreateEvent that is still open.");
        return found->second;
    }

    void close(HANDLE handle) {
        find(handle);
        Lock lock(mutex_);
        by_handle_.erase(handle);
    }

    void assign(Event &event, bool is_set) {
        Lock lock(mutex_);
        event.is_set = is_set;
        changed_.notify_all();
    }

    DWORD wait(const std::vector<std::shared_ptr<Event>> &events, bool waits_for_all, DWORD milliseconds) {
        DWORD outcome = WAIT_TIMEOUT;
        auto has_ended = [&] { return (outcome = take(events, waits_for_all)) != WAIT_TIMEOUT; };
        if (Lock lock(mutex_); has_ended() || !milliseconds) return outcome;
        auto block = [&] {
            std::unique_lock lock(mutex_);
            if (milliseconds == INFINITE) changed_.wait(lock, has_ended);
            else changed_.wait_for(lock, std::chrono::milliseconds(milliseconds), has_ended);
        };
        wait_without_gil([](void *function) { (*static_cast<decltype(block) *>(function))(); }, &block);
        return outcome;
    }

  private:
    // The outcome of a wait that ends now, or WAIT_TIMEOUT if it cannot.
    static DWORD take(const std::vector<std::shared_ptr<Event>> &events, bool waits_for_all) {
        auto is_set = [](const std::shared_ptr<Event> &event) { return event->is_set; };
        auto first = std::find_if(events.begin(), events.end(), is_set);
        if (first == events.end() || (waits_for_all && !std::all_of(events.begin(), events.end(), is_set)))
            return WAIT_TIMEOUT;
        std::for_each(first, waits_for_all ? events.end() : first + 1,
                      [](auto &event) { event->is_set = event->is_manual; });
        return WAIT_OBJECT_0 + DWORD(first - events.begin());
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    std::unordered_map<HANDLE, std::shared_ptr<Event>> by_handle_;
    uintptr_t last_handle_ = uintptr_t(1)
                             << 32; // A file descriptor, which WSL takes for an event, is never this large.
};

} // namespace anydml
