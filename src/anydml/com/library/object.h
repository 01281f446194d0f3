// What all COM objects share: reference counts, QueryInterface and private data.

#pragma once

#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "errors.h"

namespace anydml {

using Microsoft::WRL::ComPtr;
using Lock = std::lock_guard<std::mutex>;

// Each specialisation derives from the interface and from Reporter, and refuses every method. building.py has one
// written for each interface that a class here names as a template argument of its base.
template <class Interface> struct Unimplemented;

#include "unimplemented.h"

template <class Class, class... Arguments> ComPtr<Class> make(Arguments &&...arguments) {
    ComPtr<Class> object;
    object.Attach(new Class(std::forward<Arguments>(arguments)...));
    return object;
}

// The object behind an interface that the program passed.
template <class Class, class Interface> Class &ours(Interface *pointer, const char *name) {
    auto *object = dynamic_cast<Class *>(&required(pointer, name));
    if (!object) refuse(name, " is another kind of object; expected an ", Class::name, " from anydml.");
    return *object;
}

// Gives the program the object that `create` returns. With a null `out`, it only learns whether that would succeed.
template <class Create> HRESULT hand_over(Reporter &reporter, Method method, REFIID iid, void **out, Create create) {
    if (out) *out = nullptr;
    HRESULT result = reporter.attempt_unless_removed(method, [&] {
        auto object = create();
        if (out && FAILED(object->QueryInterface(iid, out)))
            fail_with(E_NOINTERFACE, "riid names another interface; expected one that this ", object->name, " has.");
    });
    return SUCCEEDED(result) && !out ? S_FALSE : result;
}

template <class Interface> class Unknown : public Unimplemented<Interface> {
  public:
    HRESULT QueryInterface(REFIID iid, void **out) override {
        if (!out) return E_POINTER;
        *out = find_interface(iid);
        if (!*out) return E_NOINTERFACE;
        AddRef();
        return S_OK;
    }

    ULONG AddRef() override { return ++references_; }

    ULONG Release() override {
        ULONG left = --references_;
        if (!left) delete this;
        return left;
    }

    // For a pointer that holds no reference, and so may find the object being destroyed.
    bool add_reference_if_alive() {
        ULONG count = references_;
        while (count && !references_.compare_exchange_weak(count, count + 1)) {}
        return count;
    }

  protected:
    virtual IUnknown *find_interface(REFIID iid) { return this->has_interface(iid) ? this : nullptr; }

    template <class Body> HRESULT call(const char *method, Body body) {
        return this->attempt_unless_removed({this->name, method}, body);
    }

    template <class Body> void call_or_remove(const char *method, Body body) {
        this->attempt_or_remove({this->name, method}, body);
    }

    template <class Create> HRESULT create(const char *method, REFIID iid, void **out, Create create) {
        return hand_over(*this, {this->name, method}, iid, out, create);
    }

  private:
    std::atomic<ULONG> references_ = 1;
};

// A further interface of another object, whose identity and reference count it shares.
template <class Interface> class Aggregated : public Unimplemented<Interface> {
  public:
    explicit Aggregated(IUnknown &outer) : outer_(outer) {}

    HRESULT QueryInterface(REFIID iid, void **out) override { return outer_.QueryInterface(iid, out); }
    ULONG AddRef() override { return outer_.AddRef(); }
    ULONG Release() override { return outer_.Release(); }

  private:
    IUnknown &outer_;
};

// An object that keeps private data, as an IDXGIObject does.
template <class Interface> class Object : public Unknown<Interface> {
    using Stored = std::conditional_t<std::is_base_of_v<IDMLObject, Interface>, IUnknown, const IUnknown>;

  public:
    HRESULT GetPrivateData(REFGUID guid, UINT *bytes, void *data) override {
        if (!bytes) return this->attempt({this->name, __func__}, [&] { required(bytes, "pDataSize"); });
        Lock lock(mutex_);
        auto entry = find(guid);
        UINT capacity = std::exchange(*bytes, entry == entries_.end() ? 0 : UINT(entry->bytes.size()));
        if (entry == entries_.end()) return DXGI_ERROR_NOT_FOUND;
        if (!data) return S_OK;
        if (capacity < *bytes) return DXGI_ERROR_MORE_DATA;
        std::memcpy(data, entry->bytes.data(), *bytes);
        if (entry->object) entry->object->AddRef();
        return S_OK;
    }

    HRESULT SetPrivateData(REFGUID guid, UINT bytes, const void *data) override {
        return store(__func__, guid, data, bytes, nullptr);
    }

    HRESULT SetPrivateDataInterface(REFGUID guid, Stored *object) override {
        return store(__func__, guid, &object, object ? sizeof object : 0, const_cast<IUnknown *>(object));
    }

  protected:
    HRESULT store(const char *method, REFGUID guid, const void *data, size_t bytes, IUnknown *object) {
        return this->attempt({this->name, method}, [&] {
            if (bytes && !data) refuse("pData is null; expected a pointer to ", bytes, " bytes.");
            Entry replaced; // Its object is released after the lock, since that may call this one.
            Lock lock(mutex_);
            if (auto entry = find(guid); entry != entries_.end()) {
                replaced = std::move(*entry);
                entries_.erase(entry);
            }
            if (bytes) entries_.push_back({guid, std::string(static_cast<const char *>(data), bytes), object});
        });
    }

  private:
    struct Entry {
        GUID guid;
        std::string bytes;
        ComPtr<IUnknown> object;
    };

    auto find(REFGUID guid) {
        return std::find_if(entries_.begin(), entries_.end(), [&](const Entry &entry) { return entry.guid == guid; });
    }

    std::mutex mutex_;
    std::vector<Entry> entries_;
};

// An ID3D12Object or an IDMLObject.
template <class Interface> class NamedObject : public Object<Interface> {
  public:
    HRESULT SetName(PCWSTR name) override {
        size_t bytes = name ? (std::wcslen(name) + 1) * sizeof *name : 0;
        return this->store(__func__, WKPDID_D3DDebugObjectNameW, name, bytes, nullptr);
    }
};

// An object that a device made. It keeps the device alive, and its failures are the device's.
template <class Interface, class Device> class Child : public NamedObject<Interface> {
  public:
    explicit Child(Device &device) : device_(&device) {}

    Device &device() const { return *device_.Get(); }

    HRESULT GetDevice(REFIID iid, void **out) override { return device_->QueryInterface(iid, out); }

    void show(const std::string &message) override { device_->show(message); }
    HRESULT removal_reason() const override { return device_->removal_reason(); }
    void remove_device(HRESULT reason) override { device_->remove_device(reason); }

  private:
    ComPtr<Device> device_;
};

// The object behind an interface that the program passed, which must be a child of the given device.
template <class Class, class Interface, class Device>
Class &child_of(Device &device, Interface *pointer, const char *name) {
    Class &child = ours<Class>(pointer, name);
    if (&child.device() != &device) refuse(name, " belongs to another device; expected a child of this one.");
    return child;
}

} // namespace anydml
