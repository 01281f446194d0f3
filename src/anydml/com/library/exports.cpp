// The functions that a program links or looks up. This is the only C++ file, so Direct3D's headers are read once.

#include "d3d12_device.h"
#include "dml_device.h"
#include "dxcore_factory.h"
#include "dxgi_factory.h"

using namespace anydml;

namespace {

template <class Create> HRESULT create(const char *function, REFIID iid, void **out, Create create) {
    Reporter reporter;
    return hand_over(reporter, {nullptr, function}, iid, out, create);
}

ComPtr<DmlDevice> make_dml_device(ID3D12Device *given, DML_CREATE_DEVICE_FLAGS flags, DML_FEATURE_LEVEL least_level) {
    auto &parent = ours<D3D12Device>(given, "d3d12Device");
    if (FAILED(parent.removal_reason()))
        fail_with(DXGI_ERROR_DEVICE_REMOVED, "d3d12Device was removed; expected a new one.");
    if (flags & ~DML_CREATE_DEVICE_FLAG_DEBUG)
        refuse("flags is ", flags, "; expected DML_CREATE_DEVICE_FLAG_NONE or _DEBUG.");
    if (least_level > MAX_DML_FEATURE_LEVEL)
        fail_with(DXGI_ERROR_UNSUPPORTED, "minimumFeatureLevel is 0x", std::hex, least_level,
                  "; expected at most 6_4.");
    return make<DmlDevice>(parent, flags == DML_CREATE_DEVICE_FLAG_DEBUG);
}

thread_local DWORD last_error = ERROR_SUCCESS;

// Runs a function of Win32, which leaves the low word of its failure for GetLastError.
template <class Body> BOOL succeeds(const char *function, Body body) {
    HRESULT result = Reporter().attempt({nullptr, function}, body);
    if (FAILED(result)) last_error = result & 0xFFFF;
    return SUCCEEDED(result);
}

} // namespace

HRESULT DMLCreateDevice(ID3D12Device *parent, DML_CREATE_DEVICE_FLAGS flags, REFIID iid, void **out) {
    return create(__func__, iid, out, [&] { return make_dml_device(parent, flags, DML_FEATURE_LEVEL_1_0); });
}

HRESULT DMLCreateDevice1(ID3D12Device *parent, DML_CREATE_DEVICE_FLAGS flags, DML_FEATURE_LEVEL least_level, REFIID iid,
                         void **out) {
    return create(__func__, iid, out, [&] { return make_dml_device(parent, flags, least_level); });
}

HRESULT D3D12CreateDevice(IUnknown *adapter, D3D_FEATURE_LEVEL least_level, REFIID iid, void **out) {
    return create(__func__, iid, out, [&] {
        if (adapter && !dynamic_cast<DxCoreAdapter *>(adapter)) ours<DxgiAdapter>(adapter, "pAdapter");
        if (least_level > MAX_D3D_FEATURE_LEVEL)
            fail_with(DXGI_ERROR_UNSUPPORTED, "MinimumFeatureLevel is 0x", std::hex, least_level,
                      "; expected at most 12_1.");
        return D3D12Device::shared();
    });
}

HRESULT D3D12GetDebugInterface(REFIID iid, void **out) { return create(__func__, iid, out, make<DebugLayer>); }

HRESULT DXCoreCreateAdapterFactory(REFIID iid, void **out) { return create(__func__, iid, out, make<DxCoreFactory>); }

HRESULT CreateDXGIFactory(REFIID iid, void **out) { return CreateDXGIFactory2(0, iid, out); }

HRESULT CreateDXGIFactory1(REFIID iid, void **out) { return CreateDXGIFactory2(0, iid, out); }

HRESULT CreateDXGIFactory2(UINT flags, REFIID iid, void **out) {
    return create(__func__, iid, out, [&] { return make<DxgiFactory>(flags); });
}

// Root signatures are for shaders. The functions exist so that a program that can do without them still links.

HRESULT D3D12SerializeRootSignature(const D3D12_ROOT_SIGNATURE_DESC *, D3D_ROOT_SIGNATURE_VERSION, ID3DBlob **out,
                                    ID3DBlob **errors) {
    for (ID3DBlob **blob : {out, errors})
        if (blob) *blob = nullptr;
    return Reporter().not_implemented<HRESULT>({nullptr, __func__});
}

HRESULT D3D12SerializeVersionedRootSignature(const D3D12_VERSIONED_ROOT_SIGNATURE_DESC *, ID3DBlob **out,
                                             ID3DBlob **errors) {
    for (ID3DBlob **blob : {out, errors})
        if (blob) *blob = nullptr;
    return Reporter().not_implemented<HRESULT>({nullptr, __func__});
}

HANDLE CreateEventEx(SECURITY_ATTRIBUTES *, const void *name, DWORD flags, DWORD) {
    HANDLE handle = nullptr;
    succeeds(__func__, [&] {
        if (name) fail_with(HRESULT_FROM_WIN32(ERROR_NOT_SUPPORTED), "The event has a name; expected null.");
        handle =
            Events::all().create({bool(flags & CREATE_EVENT_MANUAL_RESET), bool(flags & CREATE_EVENT_INITIAL_SET)});
    });
    return handle;
}

BOOL SetEvent(HANDLE handle) {
    return succeeds(__func__, [&] { Events::all().assign(*Events::all().find(handle), true); });
}

BOOL ResetEvent(HANDLE handle) {
    return succeeds(__func__, [&] { Events::all().assign(*Events::all().find(handle), false); });
}

BOOL CloseHandle(HANDLE handle) {
    return succeeds(__func__, [&] { Events::all().close(handle); });
}

DWORD WaitForMultipleObjects(DWORD count, const HANDLE *handles, BOOL waits_for_all, DWORD milliseconds) {
    DWORD outcome = WAIT_FAILED;
    succeeds(__func__, [&] {
        constexpr DWORD MAX_COUNT = 64;
        if (!count || count > MAX_COUNT) refuse("nCount is ", count, "; expected 1 to ", MAX_COUNT, ".");
        std::vector<std::shared_ptr<Event>> events;
        for (HANDLE handle : Items(handles, count, "lpHandles")) events.push_back(Events::all().find(handle));
        outcome = Events::all().wait(events, waits_for_all, milliseconds);
    });
    return outcome;
}

DWORD GetLastError() { return last_error; }
