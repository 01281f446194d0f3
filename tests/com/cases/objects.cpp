// COM's rules, and the objects through which a program finds a device.

#include <dxgi1_6.h>

#include "engine.h"

static ULONG references(IUnknown *object) {
    object->AddRef();
    return object->Release();
}

template <class Interface, class From> static ComPtr<Interface> as(const ComPtr<From> &object) {
    ComPtr<Interface> found;
    HRESULT result = object.As(&found);
    CHECK(result == (found ? S_OK : E_NOINTERFACE));
    return found;
}

CASE(query_interface_keeps_identity_and_counts_references) {
    Engine engine;
    Compiled op = engine.leaky_relu();
    CHECK(references(op.Get()) == 1);
    auto pageable = as<IDMLPageable>(op);
    CHECK(references(op.Get()) == 2 && as<IDMLCompiledOperator>(pageable) == op);
    CHECK(as<IDMLObject>(op) && as<IDMLDeviceChild>(op) && as<IDMLDispatchable>(op) && !as<IDMLOperator>(op));
    void *out = &out;
    CHECK(op->QueryInterface(__uuidof(ID3D12Device), &out) == E_NOINTERFACE && !out);
    CHECK(op->QueryInterface(__uuidof(IUnknown), nullptr) == E_POINTER);

    auto debug = as<IDMLDebugDevice>(engine.dml);
    CHECK(as<IUnknown>(debug) == as<IUnknown>(engine.dml) && as<IDMLDevice1>(debug) == engine.dml);
    CHECK(!as<IDMLDebugDevice>(Engine(PLAIN).dml));
    CHECK(as<ID3D12Device9>(engine.d3d) && as<ID3D12CommandList>(engine.list) && !as<ID3D12Device>(engine.dml));
}

CASE(a_child_keeps_its_devices_alive) {
    Compiled op = Engine().leaky_relu();
    ComPtr<IDMLDevice> dml;
    ComPtr<ID3D12Device> parent, again;
    OK(op->GetDevice(IID_PPV_ARGS(&dml)));
    OK(dml->GetParentDevice(IID_PPV_ARGS(&parent)));
    OK(D3D12CreateDevice(nullptr, D3D_FEATURE_LEVEL_12_0, IID_PPV_ARGS(&again)));
    CHECK(parent == again);
    op = nullptr;
    again = nullptr;
    CHECK(dml.Detach()->Release() == 0 && parent.Detach()->Release() == 0);
}

CASE(a_null_pointer_asks_whether_a_device_could_be_made) {
    CHECK(D3D12CreateDevice(nullptr, D3D_FEATURE_LEVEL_11_0, __uuidof(ID3D12Device), nullptr) == S_FALSE);
    CHECK(DMLCreateDevice1(Engine().d3d.Get(), PLAIN, DML_FEATURE_LEVEL_6_4, IID_IDMLDevice, nullptr) == S_FALSE);
}

CASE(private_data_and_names) {
    Engine engine;
    GUID key = {1, 2, 3, {}};
    char text[4];
    UINT bytes = 2;
    CHECK(engine.dml->GetPrivateData(key, &bytes, text) == DXGI_ERROR_NOT_FOUND && bytes == 0);
    OK(engine.dml->SetPrivateData(key, 4, "abc"));
    CHECK(engine.dml->GetPrivateData(key, &bytes, text) == DXGI_ERROR_MORE_DATA && bytes == 4);
    CHECK(engine.dml->GetPrivateData(key, &bytes, text) == S_OK && text == std::string("abc"));

    ComPtr<ID3D12Fence> fence = engine.new_fence();
    OK(engine.dml->SetPrivateDataInterface(key, fence.Get()));
    IUnknown *stored;
    bytes = sizeof stored;
    OK(engine.dml->GetPrivateData(key, &bytes, &stored));
    CHECK(stored == fence.Get() && stored->Release() == 2);
    OK(engine.dml->SetPrivateData(key, 0, nullptr));
    CHECK(references(fence.Get()) == 1);

    wchar_t name[8];
    bytes = sizeof name;
    OK(fence->SetName(L"done"));
    CHECK(fence->GetPrivateData(WKPDID_D3DDebugObjectNameW, &bytes, name) == S_OK && name == std::wstring(L"done"));
}

CASE(dxgi_and_dxcore_list_one_adapter) {
    ComPtr<IDXGIFactory6> factory;
    ComPtr<IDXGIAdapter1> adapter;
    OK(CreateDXGIFactory2(0, IID_PPV_ARGS(&factory)));
    CHECK(factory->EnumAdapters1(1, &adapter) == DXGI_ERROR_NOT_FOUND);
    OK(factory->EnumAdapterByGpuPreference(0, DXGI_GPU_PREFERENCE_HIGH_PERFORMANCE, IID_PPV_ARGS(&adapter)));
    DXGI_ADAPTER_DESC1 desc;
    OK(adapter->GetDesc1(&desc));
    CHECK(desc.Description == std::wstring(L"anydml CPU") && !(desc.Flags & DXGI_ADAPTER_FLAG_SOFTWARE));

    ComPtr<IDXCoreAdapterFactory> core_factory;
    ComPtr<IDXCoreAdapterList> list;
    ComPtr<IDXCoreAdapter> core_adapter;
    OK(DXCoreCreateAdapterFactory(IID_PPV_ARGS(&core_factory)));
    OK(core_factory->CreateAdapterList(1, &DXCORE_ADAPTER_ATTRIBUTE_D3D12_CORE_COMPUTE, IID_PPV_ARGS(&list)));
    CHECK(list->GetAdapterCount() == 1);
    OK(list->GetAdapter(0, IID_PPV_ARGS(&core_adapter)));
    LUID luid;
    OK(core_adapter->GetProperty(DXCoreAdapterProperty::InstanceLuid, &luid));
    CHECK(luid.LowPart == desc.AdapterLuid.LowPart);

    for (IUnknown *either : {static_cast<IUnknown *>(adapter.Get()), static_cast<IUnknown *>(core_adapter.Get())}) {
        ComPtr<ID3D12Device> device;
        OK(D3D12CreateDevice(either, D3D_FEATURE_LEVEL_11_0, IID_PPV_ARGS(&device)));
        CHECK(device->GetAdapterLuid().LowPart == luid.LowPart);
    }
}

CASE(placed_resources_share_their_heap_and_outlive_it) {
    Engine engine;
    constexpr UINT64 STEP = D3D12_DEFAULT_RESOURCE_PLACEMENT_ALIGNMENT;
    D3D12_RESOURCE_DESC desc = buffer_desc(16);
    CHECK(engine.d3d->GetResourceAllocationInfo(0, 1, &desc).SizeInBytes == STEP);
    D3D12_HEAP_DESC heap_desc = {};
    heap_desc.SizeInBytes = 2 * STEP;
    heap_desc.Properties.Type = D3D12_HEAP_TYPE_UPLOAD;
    ComPtr<ID3D12Heap> heap;
    OK(engine.d3d->CreateHeap(&heap_desc, IID_PPV_ARGS(&heap)));
    Resources placed;
    for (UINT64 offset : {UINT64(0), STEP, STEP})
        OK(engine.d3d->CreatePlacedResource(heap.Get(), offset, &desc, D3D12_RESOURCE_STATE_COMMON, nullptr,
                                            IID_PPV_ARGS(&placed.emplace_back())));
    heap = nullptr;
    mapped(placed[1])[3] = 7;
    engine.list->CopyBufferRegion(placed[0].Get(), 4, placed[2].Get(), 12, 4);
    CHECK(engine.download(placed[0]) == Floats{0, 7, 0, 0});
}
