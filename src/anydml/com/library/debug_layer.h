// Direct3D 12's debug layer. The checks always run, so enabling it only gives devices a queue of their messages.

#pragma once

#include <map>

#include "object.h"

namespace anydml {

inline std::atomic<bool> is_debug_layer_enabled = false;

class DebugLayer1 final : public Aggregated<ID3D12Debug1> {
  public:
    using Aggregated::Aggregated;

    void EnableDebugLayer() override { is_debug_layer_enabled = true; }
    void SetEnableGPUBasedValidation(BOOL) override {}
    void SetEnableSynchronizedCommandQueueValidation(BOOL) override {}
};

class DebugLayer final : public Unknown<ID3D12Debug3> {
  public:
    void EnableDebugLayer() override { is_debug_layer_enabled = true; }
    void SetEnableGPUBasedValidation(BOOL) override {}
    void SetEnableSynchronizedCommandQueueValidation(BOOL) override {}
    void SetGPUBasedValidationFlags(D3D12_GPU_BASED_VALIDATION_FLAGS) override {}

  private:
    IUnknown *find_interface(REFIID iid) override {
        return iid == __uuidof(ID3D12Debug1) ? &version_1_ : Unknown::find_interface(iid);
    }

    DebugLayer1 version_1_{*this}; // Version 3 does not derive from it.
};

// Every message is an error of an unknown ID. So filters, which exist to hide the harmless ones, change nothing.
class InfoQueue final : public Aggregated<ID3D12InfoQueue1> {
  public:
    using Aggregated::Aggregated;

    // Returns whether the message should go to standard error too.
    bool add(const std::string &message) {
        std::unique_lock lock(mutex_);
        if (messages_.size() < D3D12_INFO_QUEUE_DEFAULT_MESSAGE_COUNT_LIMIT) messages_.push_back(message);
        std::map<DWORD, Callback> callbacks = callbacks_;
        lock.unlock();
        for (auto &[cookie, callback] : callbacks)
            callback.function(CATEGORY, SEVERITY, D3D12_MESSAGE_ID_UNKNOWN, message.c_str(), callback.context);
        return !is_muted_;
    }

    HRESULT RegisterMessageCallback(D3D12MessageFunc function, D3D12_MESSAGE_CALLBACK_FLAGS, void *context,
                                    DWORD *cookie) override {
        return attempt({name, __func__}, [&] {
            required(function, "CallbackFunc");
            Lock lock(mutex_);
            callbacks_[required(cookie, "pCallbackCookie") = ++last_cookie_] = {function, context};
        });
    }

    HRESULT UnregisterMessageCallback(DWORD cookie) override {
        return attempt({name, __func__}, [&] {
            Lock lock(mutex_);
            if (!callbacks_.erase(cookie)) refuse("CallbackCookie is ", cookie, "; expected a registered callback's.");
        });
    }

    HRESULT GetMessage(UINT64 index, D3D12_MESSAGE *message, SIZE_T *bytes) override {
        return attempt({name, __func__}, [&] {
            Lock lock(mutex_);
            if (index >= messages_.size())
                refuse("MessageIndex is ", index, "; expected less than ", messages_.size(), ".");
            size_t text_bytes = messages_[index].size() + 1;
            size_t capacity = std::exchange(required(bytes, "pMessageByteLength"), sizeof *message + text_bytes);
            if (!message) return;
            if (capacity < *bytes) refuse("pMessageByteLength is ", capacity, "; expected at least ", *bytes, ".");
            auto *description = static_cast<char *>(std::memcpy(message + 1, messages_[index].c_str(), text_bytes));
            *message = {CATEGORY, SEVERITY, D3D12_MESSAGE_ID_UNKNOWN, description, text_bytes};
        });
    }

    UINT64 GetNumStoredMessages() override {
        Lock lock(mutex_);
        return messages_.size();
    }

    UINT64 GetNumStoredMessagesAllowedByRetrievalFilter() override { return GetNumStoredMessages(); }

    void ClearStoredMessages() override {
        Lock lock(mutex_);
        messages_.clear();
    }

    void SetMuteDebugOutput(BOOL is_muted) override { is_muted_ = is_muted; }
    BOOL GetMuteDebugOutput() override { return is_muted_; }

    HRESULT AddStorageFilterEntries(D3D12_INFO_QUEUE_FILTER *) override { return S_OK; }
    HRESULT PushStorageFilter(D3D12_INFO_QUEUE_FILTER *) override { return S_OK; }
    HRESULT PushEmptyStorageFilter() override { return S_OK; }
    void PopStorageFilter() override {}
    HRESULT SetBreakOnSeverity(D3D12_MESSAGE_SEVERITY, BOOL) override { return S_OK; }

  private:
    static constexpr auto CATEGORY = D3D12_MESSAGE_CATEGORY_MISCELLANEOUS;
    static constexpr auto SEVERITY = D3D12_MESSAGE_SEVERITY_ERROR;

    struct Callback {
        D3D12MessageFunc function;
        void *context;
    };

    std::mutex mutex_;
    std::vector<std::string> messages_;
    std::map<DWORD, Callback> callbacks_;
    DWORD last_cookie_ = 0;
    std::atomic<bool> is_muted_ = false;
};

} // namespace anydml
