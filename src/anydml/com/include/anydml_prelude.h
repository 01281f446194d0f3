// The prelude: what a DirectML program expects of Windows, beyond DirectX-Headers. `anydml config --directml --cflags`
// has the compiler read it before each source file. anydml is not Microsoft's. MIT licence.

#if defined(__cplusplus) && !defined(ANYDML_PRELUDE_H)
#define ANYDML_PRELUDE_H

#ifdef __clang__
#pragma clang diagnostic ignored "-Waddress-of-temporary" // Microsoft's compiler allows it, and the samples do it.
#endif

// Microsoft's standard headers bring these along, so programs seldom name them.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <cwchar>
#include <limits>
#include <stdexcept>
#include <string>

#include <basetsd.h>

// Each source file defines every GUID, and the linker keeps one. So there is no need for dxguid.lib or INITGUID.
#undef DEFINE_GUID
#define DEFINE_GUID(name, a, b, c, ...) extern "C" __attribute__((weak)) const GUID name = {a, b, c, {__VA_ARGS__}}

#include <wsl/winadapter.h>

#include <directx/d3d12.h>
#include <directx/dxcore.h>

#include <dxguids/dxguids.h> // This has the IIDs of the interfaces that are declared by now.
#include <wsl/wrladapter.h>

// The IIDs that DirectX-Headers lacks.

namespace anydml_iids {
template <class Interface> struct of;
}

// Behind __uuidof is a function template that DirectX-Headers only specialises. Defining it for all other types leaves
// a program that was ported to WSL free to declare the same IIDs again.
template <class Type> constexpr const GUID &__wsl_stub_uuidof() {
    return anydml_iids::of<std::remove_cv_t<std::remove_pointer_t<Type>>>::value;
}

#define ANYDML_IID(name, a, b, c, ...) \
    struct name; \
    template <> struct anydml_iids::of<name> { static constexpr GUID value = {a, b, c, {__VA_ARGS__}}; }; \
    DEFINE_GUID(IID_##name, a, b, c, __VA_ARGS__)

ANYDML_IID(IDMLObject, 0xc8263aac, 0x9e0c, 0x4a2d, 0x9b, 0x8e, 0x00, 0x75, 0x21, 0xa3, 0x31, 0x7c);
ANYDML_IID(IDMLDevice, 0x6dbd6437, 0x96fd, 0x423f, 0xa9, 0x8c, 0xae, 0x5e, 0x7c, 0x2a, 0x57, 0x3f);
ANYDML_IID(IDMLDeviceChild, 0x27e83142, 0x8165, 0x49e3, 0x97, 0x4e, 0x2f, 0xd6, 0x6e, 0x4c, 0xb6, 0x9d);
ANYDML_IID(IDMLPageable, 0xb1ab0825, 0x4542, 0x4a4b, 0x86, 0x17, 0x6d, 0xde, 0x6e, 0x8f, 0x62, 0x01);
ANYDML_IID(IDMLOperator, 0x26caae7a, 0x3081, 0x4633, 0x95, 0x81, 0x22, 0x6f, 0xbe, 0x57, 0x69, 0x5d);
ANYDML_IID(IDMLDispatchable, 0xdcb821a8, 0x1039, 0x441e, 0x9f, 0x1c, 0xb1, 0x75, 0x9c, 0x2f, 0x3c, 0xec);
ANYDML_IID(IDMLCompiledOperator, 0x6b15e56a, 0xbf5c, 0x4902, 0x92, 0xd8, 0xda, 0x3a, 0x65, 0x0a, 0xfe, 0xa4);
ANYDML_IID(IDMLOperatorInitializer, 0x427c1113, 0x435c, 0x469c, 0x86, 0x76, 0x4d, 0x5d, 0xd0, 0x72, 0xf8, 0x13);
ANYDML_IID(IDMLBindingTable, 0x29c687dc, 0xde74, 0x4e3b, 0xab, 0x00, 0x11, 0x68, 0xf2, 0xfc, 0x3c, 0xfc);
ANYDML_IID(IDMLCommandRecorder, 0xe6857a76, 0x2e3e, 0x4fdd, 0xbf, 0xf4, 0x5d, 0x2b, 0xa1, 0x0f, 0xb4, 0x53);
ANYDML_IID(IDMLDebugDevice, 0x7d6f3ac9, 0x394a, 0x4ac3, 0x92, 0xa7, 0x39, 0x0c, 0xc5, 0x7a, 0x82, 0x17);
ANYDML_IID(IDMLDevice1, 0xa0884f9a, 0xd2be, 0x4355, 0xaa, 0x5d, 0x59, 0x01, 0x28, 0x1a, 0xd1, 0xd2);

ANYDML_IID(IDXGIObject, 0xaec22fb8, 0x76f3, 0x4639, 0x9b, 0xe0, 0x28, 0xeb, 0x43, 0xa6, 0x7a, 0x2e);
ANYDML_IID(IDXGIAdapter, 0x2411e7e1, 0x12ac, 0x4ccf, 0xbd, 0x14, 0x97, 0x98, 0xe8, 0x53, 0x4d, 0xc0);
ANYDML_IID(IDXGIAdapter1, 0x29038f61, 0x3839, 0x4626, 0x91, 0xfd, 0x08, 0x68, 0x79, 0x01, 0x1a, 0x05);
ANYDML_IID(IDXGIAdapter2, 0x0aa1ae0a, 0xfa0e, 0x4b84, 0x86, 0x44, 0xe0, 0x5f, 0xf8, 0xe5, 0xac, 0xb5);
ANYDML_IID(IDXGIAdapter3, 0x645967a4, 0x1392, 0x4310, 0xa7, 0x98, 0x80, 0x53, 0xce, 0x3e, 0x93, 0xfd);
ANYDML_IID(IDXGIAdapter4, 0x3c8d99d1, 0x4fbf, 0x4181, 0xa8, 0x2c, 0xaf, 0x66, 0xbf, 0x7b, 0xd2, 0x4e);
ANYDML_IID(IDXGIFactory, 0x7b7166ec, 0x21c7, 0x44ae, 0xb2, 0x1a, 0xc9, 0xae, 0x32, 0x1a, 0xe3, 0x69);
ANYDML_IID(IDXGIFactory1, 0x770aae78, 0xf26f, 0x4dba, 0xa8, 0x29, 0x25, 0x3c, 0x83, 0xd1, 0xb3, 0x87);
ANYDML_IID(IDXGIFactory2, 0x50c83a1c, 0xe072, 0x4c48, 0x87, 0xb0, 0x36, 0x30, 0xfa, 0x36, 0xa6, 0xd0);
ANYDML_IID(IDXGIFactory3, 0x25483823, 0xcd46, 0x4c7d, 0x86, 0xca, 0x47, 0xaa, 0x95, 0xb8, 0x37, 0xbd);
ANYDML_IID(IDXGIFactory4, 0x1bc6ea02, 0xef36, 0x464f, 0xbf, 0x0c, 0x21, 0xca, 0x39, 0xe5, 0x16, 0x8a);
ANYDML_IID(IDXGIFactory5, 0x7632e1f5, 0xee65, 0x4dca, 0x87, 0xfd, 0x84, 0xcd, 0x75, 0xf8, 0x83, 0x8d);
ANYDML_IID(IDXGIFactory6, 0xc1b6694f, 0xff09, 0x44a9, 0xb0, 0x3c, 0x77, 0x90, 0x0a, 0x0a, 0x1d, 0x17);

// Macros and results.

#define ARRAYSIZE(array) _countof(array)
#define ZeroMemory(address, bytes) memset((address), 0, (bytes))
#define HRESULT_FROM_WIN32(code) ((HRESULT)(code) <= 0 ? (HRESULT)(code) : (HRESULT)(((code) & 0xFFFF) | 0x80070000))
#define E_NOT_SUFFICIENT_BUFFER ((HRESULT)0x8007007A)
#define ERROR_SUCCESS 0
#define ERROR_INVALID_HANDLE 6
#define ERROR_NOT_ENOUGH_MEMORY 8
#define ERROR_NOT_SUPPORTED 50
#define ERROR_INVALID_PARAMETER 87

// Events, for fences to signal. They belong to one process, so they cannot have names.

#define INFINITE 0xFFFFFFFFu
#define WAIT_OBJECT_0 0u
#define WAIT_TIMEOUT 258u
#define WAIT_FAILED 0xFFFFFFFFu
#define INVALID_HANDLE_VALUE ((HANDLE)-1)
#define CREATE_EVENT_MANUAL_RESET 1u
#define CREATE_EVENT_INITIAL_SET 2u
#define EVENT_MODIFY_STATE 0x2u
#define SYNCHRONIZE 0x100000u
#define EVENT_ALL_ACCESS 0x1F0003u

extern "C" {
HANDLE CreateEventEx(SECURITY_ATTRIBUTES *attributes, const void *name, DWORD flags, DWORD access);
BOOL SetEvent(HANDLE event);
BOOL ResetEvent(HANDLE event);
BOOL CloseHandle(HANDLE event);
DWORD WaitForMultipleObjects(DWORD count, const HANDLE *events, BOOL waits_for_all, DWORD milliseconds);
DWORD GetLastError();
}

inline HANDLE CreateEvent(SECURITY_ATTRIBUTES *attributes, BOOL is_manual, BOOL is_set, const void *name) {
    DWORD flags = (is_manual ? CREATE_EVENT_MANUAL_RESET : 0) | (is_set ? CREATE_EVENT_INITIAL_SET : 0);
    return CreateEventEx(attributes, name, flags, EVENT_ALL_ACCESS);
}

inline DWORD WaitForSingleObject(HANDLE event, DWORD milliseconds) {
    return WaitForMultipleObjects(1, &event, TRUE, milliseconds);
}

inline DWORD WaitForSingleObjectEx(HANDLE event, DWORD milliseconds, BOOL /* is_alertable */) {
    return WaitForSingleObject(event, milliseconds);
}

#define CreateEventA CreateEvent
#define CreateEventW CreateEvent
#define CreateEventExA CreateEventEx
#define CreateEventExW CreateEventEx

// On Windows too, this text goes nowhere unless a debugger listens.
inline void OutputDebugString(const void * /* text */) {}

#define OutputDebugStringA OutputDebugString
#define OutputDebugStringW OutputDebugString

#undef ANYDML_IID
#endif
