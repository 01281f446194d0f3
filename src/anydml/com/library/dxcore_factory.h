// DXCore's factory, list of adapters, and adapter.

#pragma once

#include <optional>

#include "adapter.h"

namespace anydml {

// DXCORE_ADAPTER_ATTRIBUTE_D3D12_GENERIC_ML, which older headers lack.
constexpr GUID GENERIC_ML = {0xb71b0d41, 0x1088, 0x422f, {0xa2, 0x7c, 0x02, 0x50, 0xb7, 0xd3, 0xa9, 0x88}};

// Programs that draw nothing ask for graphics too, so the adapter claims it.
inline bool has_attribute(REFGUID attribute) {
    return attribute == GENERIC_ML || attribute == DXCORE_ADAPTER_ATTRIBUTE_D3D12_CORE_COMPUTE ||
           attribute == DXCORE_ADAPTER_ATTRIBUTE_D3D12_GRAPHICS;
}

class DxCoreAdapter final : public Unknown<IDXCoreAdapter> {
  public:
    explicit DxCoreAdapter(IUnknown &factory) : factory_(&factory) {}

    HRESULT GetFactory(REFIID iid, void **out) override { return factory_->QueryInterface(iid, out); }

    bool IsValid() override { return true; }
    bool IsAttributeSupported(REFGUID attribute) override { return has_attribute(attribute); }
    bool IsPropertySupported(DXCoreAdapterProperty property) override { return value_of(property).has_value(); }
    bool IsQueryStateSupported(DXCoreAdapterState state) override { return state == BUDGET; }
    bool IsSetStateSupported(DXCoreAdapterState) override { return false; }

    HRESULT GetPropertySize(DXCoreAdapterProperty property, size_t *bytes) override {
        return call(__func__, [&] { required(bytes, "bufferSize") = supported_value_of(property).size(); });
    }

    HRESULT GetProperty(DXCoreAdapterProperty property, size_t capacity, void *data) override {
        return call(__func__, [&] { write(supported_value_of(property), capacity, data); });
    }

    HRESULT QueryState(DXCoreAdapterState state, size_t query_bytes, const void *query, size_t capacity,
                       void *data) override {
        return call(__func__, [&] {
            if (state != BUDGET)
                fail_with(DXGI_ERROR_UNSUPPORTED, "state is ", UINT(state), "; expected AdapterMemoryBudget.");
            auto &group =
                required(static_cast<const DXCoreAdapterMemoryBudgetNodeSegmentGroup *>(query), "inputStateDetails");
            if (query_bytes < sizeof group)
                refuse("inputStateDetailsSize is ", query_bytes, "; expected ", sizeof group, ".");
            bool is_local = group.segmentGroup == DXCoreSegmentGroup::Local;
            write(bytes_of(memory_budget<DXCoreAdapterMemoryBudget>(is_local)), capacity, data);
        });
    }

  private:
    static constexpr auto BUDGET = DXCoreAdapterState::AdapterMemoryBudget;

    template <class Value> static std::string bytes_of(const Value &value) {
        return std::string(reinterpret_cast<const char *>(&value), sizeof value);
    }

    static std::optional<std::string> value_of(DXCoreAdapterProperty property) {
        using Property = DXCoreAdapterProperty;
        switch (property) {
        case Property::InstanceLuid: return bytes_of(ADAPTER_LUID);
        case Property::DriverDescription: return bytes_of(ADAPTER_NAME);
        case Property::HardwareID: return bytes_of(DXCoreHardwareID{});
        case Property::HardwareIDParts: return bytes_of(DXCoreHardwareIDParts{});
        case Property::DriverVersion:
        case Property::DedicatedAdapterMemory:
        case Property::DedicatedSystemMemory: return bytes_of(UINT64(0));
        case Property::SharedSystemMemory: return bytes_of(system_memory_bytes());
        case Property::IsHardware:
        case Property::IsIntegrated: return bytes_of(true);
        case Property::IsDetachable: return bytes_of(false);
        default: return std::nullopt;
        }
    }

    static std::string supported_value_of(DXCoreAdapterProperty property) {
        std::optional<std::string> value = value_of(property);
        if (!value) fail_with(DXGI_ERROR_UNSUPPORTED, "property is ", UINT(property), "; expected a supported one.");
        return *value;
    }

    static void write(const std::string &value, size_t capacity, void *data) {
        if (capacity < value.size())
            refuse("The buffer has ", capacity, " bytes; expected at least ", value.size(), ".");
        std::memset(&required(static_cast<char *>(data), "The buffer"), 0, capacity);
        std::memcpy(data, value.data(), value.size());
    }

    const ComPtr<IUnknown> factory_;
};

class DxCoreAdapterList final : public Unknown<IDXCoreAdapterList> {
  public:
    DxCoreAdapterList(IUnknown &factory, bool is_empty)
        : factory_(&factory), adapter_(is_empty ? nullptr : make<DxCoreAdapter>(factory)) {}

    HRESULT GetFactory(REFIID iid, void **out) override { return factory_->QueryInterface(iid, out); }

    uint32_t GetAdapterCount() override { return adapter_ ? 1 : 0; }

    HRESULT GetAdapter(uint32_t index, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] {
            if (index >= GetAdapterCount()) refuse("index is ", index, "; expected less than ", GetAdapterCount(), ".");
            return adapter_;
        });
    }

    bool IsStale() override { return false; }
    bool IsAdapterPreferenceSupported(DXCoreAdapterPreference) override { return true; }
    HRESULT Sort(uint32_t, const DXCoreAdapterPreference *) override { return S_OK; } // One adapter is in any order.

  private:
    const ComPtr<IUnknown> factory_;
    const ComPtr<DxCoreAdapter> adapter_;
};

class DxCoreFactory final : public Unknown<IDXCoreAdapterFactory> {
  public:
    HRESULT CreateAdapterList(uint32_t count, const GUID *given, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] {
            Items attributes(given, count, "filterAttributes");
            return make<DxCoreAdapterList>(*this, !std::all_of(attributes.begin(), attributes.end(), has_attribute));
        });
    }

    HRESULT GetAdapterByLuid(const LUID &luid, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] {
            if (!is_adapter(luid)) refuse("adapterLUID names no adapter; expected the one that an adapter gave.");
            return make<DxCoreAdapter>(*this);
        });
    }

    bool IsNotificationTypeSupported(DXCoreNotificationType) override { return false; }
};

} // namespace anydml
