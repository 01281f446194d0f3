// DirectML's API at feature level 6.4, for anydml's library. The descriptions of tensors, operators and graphs are in
// anydml.h, which is generated from anydml's declarations. anydml is not Microsoft's. MIT licence.

#ifndef DIRECTML_H

#include <anydml_prelude.h>

#include <anydml.h> // It would leave the descriptions out if DIRECTML_H were defined already.

#define DIRECTML_H

#ifndef DML_TARGET_VERSION
#define DML_TARGET_VERSION 0x6400
#endif

enum DML_FEATURE_LEVEL : int32_t {
    DML_FEATURE_LEVEL_1_0 = 0x1000,
    DML_FEATURE_LEVEL_2_0 = 0x2000,
    DML_FEATURE_LEVEL_2_1 = 0x2100,
    DML_FEATURE_LEVEL_3_0 = 0x3000,
    DML_FEATURE_LEVEL_3_1 = 0x3100,
    DML_FEATURE_LEVEL_4_0 = 0x4000,
    DML_FEATURE_LEVEL_4_1 = 0x4100,
    DML_FEATURE_LEVEL_5_0 = 0x5000,
    DML_FEATURE_LEVEL_5_1 = 0x5100,
    DML_FEATURE_LEVEL_5_2 = 0x5200,
    DML_FEATURE_LEVEL_6_0 = 0x6000,
    DML_FEATURE_LEVEL_6_1 = 0x6100,
    DML_FEATURE_LEVEL_6_2 = 0x6200,
    DML_FEATURE_LEVEL_6_3 = 0x6300,
    DML_FEATURE_LEVEL_6_4 = 0x6400,
};

enum DML_FEATURE : int32_t { DML_FEATURE_TENSOR_DATA_TYPE_SUPPORT = 0, DML_FEATURE_FEATURE_LEVELS = 1 };

enum DML_CREATE_DEVICE_FLAGS : int32_t { DML_CREATE_DEVICE_FLAG_NONE = 0, DML_CREATE_DEVICE_FLAG_DEBUG = 1 };
DEFINE_ENUM_FLAG_OPERATORS(DML_CREATE_DEVICE_FLAGS)

enum DML_BINDING_TYPE : int32_t {
    DML_BINDING_TYPE_NONE = 0,
    DML_BINDING_TYPE_BUFFER = 1,
    DML_BINDING_TYPE_BUFFER_ARRAY = 2,
};

struct DML_FEATURE_QUERY_TENSOR_DATA_TYPE_SUPPORT {
    DML_TENSOR_DATA_TYPE DataType;
};

struct DML_FEATURE_DATA_TENSOR_DATA_TYPE_SUPPORT {
    BOOL IsSupported;
};

struct DML_FEATURE_QUERY_FEATURE_LEVELS {
    UINT RequestedFeatureLevelCount;
    const DML_FEATURE_LEVEL *RequestedFeatureLevels;
};

struct DML_FEATURE_DATA_FEATURE_LEVELS {
    DML_FEATURE_LEVEL MaxSupportedFeatureLevel;
};

struct DML_BINDING_PROPERTIES {
    UINT RequiredDescriptorCount;
    UINT64 TemporaryResourceSize;
    UINT64 PersistentResourceSize;
};

struct DML_BINDING_TABLE_DESC {
    IDMLDispatchable *Dispatchable;
    D3D12_CPU_DESCRIPTOR_HANDLE CPUDescriptorHandle;
    D3D12_GPU_DESCRIPTOR_HANDLE GPUDescriptorHandle;
    UINT SizeInDescriptors;
};

struct DML_BINDING_DESC {
    DML_BINDING_TYPE Type;
    const void *Desc;
};

struct DML_BUFFER_BINDING {
    ID3D12Resource *Buffer;
    UINT64 Offset;
    UINT64 SizeInBytes;
};

struct DML_BUFFER_ARRAY_BINDING {
    UINT BindingCount;
    const DML_BUFFER_BINDING *Bindings;
};

struct IDMLObject : IUnknown {
    virtual HRESULT GetPrivateData(REFGUID guid, UINT *bytes, void *data) = 0;
    virtual HRESULT SetPrivateData(REFGUID guid, UINT bytes, const void *data) = 0;
    virtual HRESULT SetPrivateDataInterface(REFGUID guid, IUnknown *object) = 0;
    virtual HRESULT SetName(PCWSTR name) = 0;
};

struct IDMLDevice : IDMLObject {
    virtual HRESULT CheckFeatureSupport(DML_FEATURE feature, UINT query_bytes, const void *query, UINT answer_bytes,
                                        void *answer) = 0;
    virtual HRESULT CreateOperator(const DML_OPERATOR_DESC *desc, REFIID iid, void **out) = 0;
    virtual HRESULT CompileOperator(IDMLOperator *op, DML_EXECUTION_FLAGS flags, REFIID iid, void **out) = 0;
    virtual HRESULT CreateOperatorInitializer(UINT count, IDMLCompiledOperator *const *operators, REFIID iid,
                                              void **out) = 0;
    virtual HRESULT CreateCommandRecorder(REFIID iid, void **out) = 0;
    virtual HRESULT CreateBindingTable(const DML_BINDING_TABLE_DESC *desc, REFIID iid, void **out) = 0;
    virtual HRESULT Evict(UINT count, IDMLPageable *const *objects) = 0;
    virtual HRESULT MakeResident(UINT count, IDMLPageable *const *objects) = 0;
    virtual HRESULT GetDeviceRemovedReason() = 0;
    virtual HRESULT GetParentDevice(REFIID iid, void **out) = 0;
};

struct IDMLDevice1 : IDMLDevice {
    virtual HRESULT CompileGraph(const DML_GRAPH_DESC *desc, DML_EXECUTION_FLAGS flags, REFIID iid, void **out) = 0;
};

struct IDMLDebugDevice : IUnknown {
    virtual void SetMuteDebugOutput(BOOL is_muted) = 0;
};

struct IDMLDeviceChild : IDMLObject {
    virtual HRESULT GetDevice(REFIID iid, void **out) = 0;
};

struct IDMLOperator : IDMLDeviceChild {};

struct IDMLPageable : IDMLDeviceChild {};

struct IDMLDispatchable : IDMLPageable {
    virtual DML_BINDING_PROPERTIES GetBindingProperties() = 0;
};

struct IDMLCompiledOperator : IDMLDispatchable {};

struct IDMLOperatorInitializer : IDMLDispatchable {
    virtual HRESULT Reset(UINT count, IDMLCompiledOperator *const *operators) = 0;
};

struct IDMLBindingTable : IDMLDeviceChild {
    virtual void BindInputs(UINT count, const DML_BINDING_DESC *bindings) = 0;
    virtual void BindOutputs(UINT count, const DML_BINDING_DESC *bindings) = 0;
    virtual void BindTemporaryResource(const DML_BINDING_DESC *binding) = 0;
    virtual void BindPersistentResource(const DML_BINDING_DESC *binding) = 0;
    virtual HRESULT Reset(const DML_BINDING_TABLE_DESC *desc) = 0;
};

struct IDMLCommandRecorder : IDMLDeviceChild {
    virtual void RecordDispatch(ID3D12CommandList *list, IDMLDispatchable *dispatchable, IDMLBindingTable *table) = 0;
};

extern "C" {
HRESULT DMLCreateDevice(ID3D12Device *parent, DML_CREATE_DEVICE_FLAGS flags, REFIID iid, void **out);
HRESULT DMLCreateDevice1(ID3D12Device *parent, DML_CREATE_DEVICE_FLAGS flags, DML_FEATURE_LEVEL least_level, REFIID iid,
                         void **out);
}

#endif
