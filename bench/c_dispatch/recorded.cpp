// A command list of one dispatch, and the loop that executes it.

#include <vector>

#include <DirectML.h>
#include <wil/result.h>

using Microsoft::WRL::ComPtr;

static ComPtr<ID3D12Device> device;
static ComPtr<ID3D12CommandQueue> queue;
static ComPtr<ID3D12GraphicsCommandList> list;

// Makes a resource for each buffer that has a size, and puts its address there, so that every loop uses this memory.
static void bind(IDMLBindingTable &table, decltype(&IDMLBindingTable::BindInputs) method, anydml_buffer *buffers,
                 size_t count) {
    std::vector<ComPtr<ID3D12Resource>> resources(count);
    std::vector<DML_BUFFER_BINDING> bindings(count);
    std::vector<DML_BINDING_DESC> descs(count);
    for (size_t n = 0; n < count; n++) {
        if (!buffers[n].size) continue;
        D3D12_HEAP_PROPERTIES heap = {D3D12_HEAP_TYPE_UPLOAD, {}, {}, 0, 0};
        D3D12_RESOURCE_DESC desc = {D3D12_RESOURCE_DIMENSION_BUFFER, 0, buffers[n].size, 1, 1, 1, {}, {1, 0},
                                    D3D12_TEXTURE_LAYOUT_ROW_MAJOR,  {}};
        THROW_IF_FAILED(device->CreateCommittedResource(&heap, {}, &desc, {}, nullptr, IID_PPV_ARGS(&resources[n])));
        THROW_IF_FAILED(resources[n]->Map(0, nullptr, &buffers[n].data));
        bindings[n] = {resources[n].Get(), 0, buffers[n].size};
        descs[n] = {DML_BINDING_TYPE_BUFFER, &bindings[n]};
    }
    (table.*method)(UINT(count), descs.data());
}

extern "C" int record(const DML_OPERATOR_DESC *desc, anydml_buffer *inputs, size_t input_count, anydml_buffer *outputs,
                      size_t output_count) try {
    D3D12_COMMAND_QUEUE_DESC queue_desc = {};
    ComPtr<ID3D12CommandAllocator> allocator;
    THROW_IF_FAILED(D3D12CreateDevice(nullptr, D3D_FEATURE_LEVEL_11_0, IID_PPV_ARGS(&device)));
    THROW_IF_FAILED(device->CreateCommandQueue(&queue_desc, IID_PPV_ARGS(&queue)));
    THROW_IF_FAILED(device->CreateCommandAllocator(queue_desc.Type, IID_PPV_ARGS(&allocator)));
    THROW_IF_FAILED(device->CreateCommandList(0, queue_desc.Type, allocator.Get(), nullptr, IID_PPV_ARGS(&list)));

    ComPtr<IDMLDevice> dml;
    ComPtr<IDMLOperator> op;
    ComPtr<IDMLCompiledOperator> compiled;
    ComPtr<IDMLCommandRecorder> recorder;
    ComPtr<IDMLBindingTable> table;
    THROW_IF_FAILED(DMLCreateDevice(device.Get(), DML_CREATE_DEVICE_FLAG_NONE, IID_PPV_ARGS(&dml)));
    THROW_IF_FAILED(dml->CreateOperator(desc, IID_PPV_ARGS(&op)));
    THROW_IF_FAILED(dml->CompileOperator(op.Get(), DML_EXECUTION_FLAG_NONE, IID_PPV_ARGS(&compiled)));
    THROW_IF_FAILED(dml->CreateCommandRecorder(IID_PPV_ARGS(&recorder)));
    DML_BINDING_TABLE_DESC table_desc = {compiled.Get(), {}, {}, 1};
    THROW_IF_FAILED(dml->CreateBindingTable(&table_desc, IID_PPV_ARGS(&table)));
    bind(*table.Get(), &IDMLBindingTable::BindInputs, inputs, input_count);
    bind(*table.Get(), &IDMLBindingTable::BindOutputs, outputs, output_count);
    recorder->RecordDispatch(list.Get(), compiled.Get(), table.Get());
    return list->Close();
}
CATCH_RETURN()

extern "C" int execute(long repeats) {
    ID3D12CommandList *lists[] = {list.Get()};
    while (repeats--) queue->ExecuteCommandLists(1, lists);
    return device->GetDeviceRemovedReason();
}
