// The part of DXGI that finds an adapter, up to dxgi1_6.h. Displays and swap chains are only named, so that every
// method keeps its place in its interface. anydml is not Microsoft's. MIT licence.

#pragma once

#include <anydml_prelude.h>

struct IDXGIOutput;
struct IDXGISwapChain;
struct IDXGISwapChain1;
struct DXGI_SWAP_CHAIN_DESC;
struct DXGI_SWAP_CHAIN_DESC1;
struct DXGI_SWAP_CHAIN_FULLSCREEN_DESC;

#define DXGI_CREATE_FACTORY_DEBUG 1u

enum DXGI_ADAPTER_FLAG { DXGI_ADAPTER_FLAG_NONE = 0, DXGI_ADAPTER_FLAG_REMOTE = 1, DXGI_ADAPTER_FLAG_SOFTWARE = 2 };
enum DXGI_ADAPTER_FLAG3 { DXGI_ADAPTER_FLAG3_NONE = 0, DXGI_ADAPTER_FLAG3_REMOTE = 1, DXGI_ADAPTER_FLAG3_SOFTWARE = 2 };
enum DXGI_MEMORY_SEGMENT_GROUP { DXGI_MEMORY_SEGMENT_GROUP_LOCAL = 0, DXGI_MEMORY_SEGMENT_GROUP_NON_LOCAL = 1 };
enum DXGI_FEATURE { DXGI_FEATURE_PRESENT_ALLOW_TEARING = 0 };

enum DXGI_GPU_PREFERENCE {
    DXGI_GPU_PREFERENCE_UNSPECIFIED = 0,
    DXGI_GPU_PREFERENCE_MINIMUM_POWER = 1,
    DXGI_GPU_PREFERENCE_HIGH_PERFORMANCE = 2,
};

struct DXGI_ADAPTER_DESC {
    WCHAR Description[128];
    UINT VendorId, DeviceId, SubSysId, Revision;
    SIZE_T DedicatedVideoMemory, DedicatedSystemMemory, SharedSystemMemory;
    LUID AdapterLuid;
};

struct DXGI_ADAPTER_DESC1 : DXGI_ADAPTER_DESC {
    UINT Flags;
};

struct DXGI_ADAPTER_DESC2 : DXGI_ADAPTER_DESC {
    UINT Flags, GraphicsPreemptionGranularity, ComputePreemptionGranularity;
};

struct DXGI_ADAPTER_DESC3 : DXGI_ADAPTER_DESC {
    DXGI_ADAPTER_FLAG3 Flags;
    UINT GraphicsPreemptionGranularity, ComputePreemptionGranularity;
};

struct DXGI_QUERY_VIDEO_MEMORY_INFO {
    UINT64 Budget, CurrentUsage, AvailableForReservation, CurrentReservation;
};

struct IDXGIObject : IUnknown {
    virtual HRESULT SetPrivateData(REFGUID guid, UINT bytes, const void *data) = 0;
    virtual HRESULT SetPrivateDataInterface(REFGUID guid, const IUnknown *object) = 0;
    virtual HRESULT GetPrivateData(REFGUID guid, UINT *bytes, void *data) = 0;
    virtual HRESULT GetParent(REFIID iid, void **out) = 0;
};

struct IDXGIAdapter : IDXGIObject {
    virtual HRESULT EnumOutputs(UINT index, IDXGIOutput **out) = 0;
    virtual HRESULT GetDesc(DXGI_ADAPTER_DESC *desc) = 0;
    virtual HRESULT CheckInterfaceSupport(REFGUID guid, LARGE_INTEGER *driver_version) = 0;
};

struct IDXGIAdapter1 : IDXGIAdapter {
    virtual HRESULT GetDesc1(DXGI_ADAPTER_DESC1 *desc) = 0;
};

struct IDXGIAdapter2 : IDXGIAdapter1 {
    virtual HRESULT GetDesc2(DXGI_ADAPTER_DESC2 *desc) = 0;
};

struct IDXGIAdapter3 : IDXGIAdapter2 {
    virtual HRESULT RegisterHardwareContentProtectionTeardownStatusEvent(HANDLE event, DWORD *cookie) = 0;
    virtual void UnregisterHardwareContentProtectionTeardownStatus(DWORD cookie) = 0;
    virtual HRESULT QueryVideoMemoryInfo(UINT node, DXGI_MEMORY_SEGMENT_GROUP group,
                                         DXGI_QUERY_VIDEO_MEMORY_INFO *info) = 0;
    virtual HRESULT SetVideoMemoryReservation(UINT node, DXGI_MEMORY_SEGMENT_GROUP group, UINT64 bytes) = 0;
    virtual HRESULT RegisterVideoMemoryBudgetChangeNotificationEvent(HANDLE event, DWORD *cookie) = 0;
    virtual void UnregisterVideoMemoryBudgetChangeNotification(DWORD cookie) = 0;
};

struct IDXGIAdapter4 : IDXGIAdapter3 {
    virtual HRESULT GetDesc3(DXGI_ADAPTER_DESC3 *desc) = 0;
};

struct IDXGIFactory : IDXGIObject {
    virtual HRESULT EnumAdapters(UINT index, IDXGIAdapter **out) = 0;
    virtual HRESULT MakeWindowAssociation(HWND window, UINT flags) = 0;
    virtual HRESULT GetWindowAssociation(HWND *window) = 0;
    virtual HRESULT CreateSwapChain(IUnknown *device, DXGI_SWAP_CHAIN_DESC *desc, IDXGISwapChain **out) = 0;
    virtual HRESULT CreateSoftwareAdapter(HANDLE module, IDXGIAdapter **out) = 0;
};

struct IDXGIFactory1 : IDXGIFactory {
    virtual HRESULT EnumAdapters1(UINT index, IDXGIAdapter1 **out) = 0;
    virtual BOOL IsCurrent() = 0;
};

struct IDXGIFactory2 : IDXGIFactory1 {
    virtual BOOL IsWindowedStereoEnabled() = 0;
    virtual HRESULT CreateSwapChainForHwnd(IUnknown *device, HWND window, const DXGI_SWAP_CHAIN_DESC1 *desc,
                                           const DXGI_SWAP_CHAIN_FULLSCREEN_DESC *full_screen, IDXGIOutput *output,
                                           IDXGISwapChain1 **out) = 0;
    virtual HRESULT CreateSwapChainForCoreWindow(IUnknown *device, IUnknown *window, const DXGI_SWAP_CHAIN_DESC1 *desc,
                                                 IDXGIOutput *output, IDXGISwapChain1 **out) = 0;
    virtual HRESULT GetSharedResourceAdapterLuid(HANDLE resource, LUID *luid) = 0;
    virtual HRESULT RegisterStereoStatusWindow(HWND window, UINT message, DWORD *cookie) = 0;
    virtual HRESULT RegisterStereoStatusEvent(HANDLE event, DWORD *cookie) = 0;
    virtual void UnregisterStereoStatus(DWORD cookie) = 0;
    virtual HRESULT RegisterOcclusionStatusWindow(HWND window, UINT message, DWORD *cookie) = 0;
    virtual HRESULT RegisterOcclusionStatusEvent(HANDLE event, DWORD *cookie) = 0;
    virtual void UnregisterOcclusionStatus(DWORD cookie) = 0;
    virtual HRESULT CreateSwapChainForComposition(IUnknown *device, const DXGI_SWAP_CHAIN_DESC1 *desc,
                                                  IDXGIOutput *output, IDXGISwapChain1 **out) = 0;
};

struct IDXGIFactory3 : IDXGIFactory2 {
    virtual UINT GetCreationFlags() = 0;
};

struct IDXGIFactory4 : IDXGIFactory3 {
    virtual HRESULT EnumAdapterByLuid(LUID luid, REFIID iid, void **out) = 0;
    virtual HRESULT EnumWarpAdapter(REFIID iid, void **out) = 0;
};

struct IDXGIFactory5 : IDXGIFactory4 {
    virtual HRESULT CheckFeatureSupport(DXGI_FEATURE feature, void *answer, UINT answer_bytes) = 0;
};

struct IDXGIFactory6 : IDXGIFactory5 {
    virtual HRESULT EnumAdapterByGpuPreference(UINT index, DXGI_GPU_PREFERENCE preference, REFIID iid, void **out) = 0;
};

extern "C" {
HRESULT CreateDXGIFactory(REFIID iid, void **out);
HRESULT CreateDXGIFactory1(REFIID iid, void **out);
HRESULT CreateDXGIFactory2(UINT flags, REFIID iid, void **out);
}
