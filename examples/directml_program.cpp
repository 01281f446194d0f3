// A DirectML program as it is written for Windows. It runs a leaky ReLU, and names nothing of anydml's.
//
//     g++ -std=c++17 examples/directml_program.cpp $(anydml config --directml --cflags --libs) && ./a.out

#include <cstdio>
#include <cstring>

#include <DirectML.h>
#include <d3d12.h>
#include <wil/resource.h>
#include <wil/result.h>
#include <wrl/client.h>

using Microsoft::WRL::ComPtr;

const float INPUT_VALUES[] = {-2, -1, 0, 3};

ComPtr<ID3D12Resource> create_buffer(ID3D12Device *device, D3D12_HEAP_TYPE type, D3D12_RESOURCE_STATES state) {
    D3D12_HEAP_PROPERTIES heap = {};
    heap.Type = type;
    D3D12_RESOURCE_DESC desc = {};
    desc.Dimension = D3D12_RESOURCE_DIMENSION_BUFFER;
    desc.Width = sizeof INPUT_VALUES;
    desc.Height = desc.DepthOrArraySize = desc.MipLevels = desc.SampleDesc.Count = 1;
    desc.Layout = D3D12_TEXTURE_LAYOUT_ROW_MAJOR;
    if (type == D3D12_HEAP_TYPE_DEFAULT) desc.Flags = D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS;
    ComPtr<ID3D12Resource> buffer;
    THROW_IF_FAILED(
        device->CreateCommittedResource(&heap, D3D12_HEAP_FLAG_NONE, &desc, state, nullptr, IID_PPV_ARGS(&buffer)));
    return buffer;
}

void transition(ID3D12GraphicsCommandList *list, ID3D12Resource *buffer, D3D12_RESOURCE_STATES from,
                D3D12_RESOURCE_STATES to) {
    D3D12_RESOURCE_BARRIER barrier = {};
    barrier.Transition = {buffer, D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES, from, to};
    list->ResourceBarrier(1, &barrier);
}

ComPtr<IDMLCompiledOperator> compile_leaky_relu(IDMLDevice *dml) {
    UINT sizes[] = {1, 1, 1, 4};
    DML_BUFFER_TENSOR_DESC buffer = {};
    buffer.DataType = DML_TENSOR_DATA_TYPE_FLOAT32;
    buffer.DimensionCount = ARRAYSIZE(sizes);
    buffer.Sizes = sizes;
    buffer.TotalTensorSizeInBytes = sizeof INPUT_VALUES;
    DML_TENSOR_DESC tensor = {DML_TENSOR_TYPE_BUFFER, &buffer};
    DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC leaky = {&tensor, &tensor, 0.25f};
    DML_OPERATOR_DESC desc = {DML_OPERATOR_ACTIVATION_LEAKY_RELU, &leaky};
    ComPtr<IDMLOperator> op;
    ComPtr<IDMLCompiledOperator> compiled;
    THROW_IF_FAILED(dml->CreateOperator(&desc, IID_PPV_ARGS(&op)));
    THROW_IF_FAILED(dml->CompileOperator(op.Get(), DML_EXECUTION_FLAG_NONE, IID_PPV_ARGS(&compiled)));
    return compiled;
}

int main() {
    ComPtr<ID3D12Device> device;
    ComPtr<IDMLDevice> dml;
    THROW_IF_FAILED(D3D12CreateDevice(nullptr, D3D_FEATURE_LEVEL_11_0, IID_PPV_ARGS(&device)));
    THROW_IF_FAILED(DMLCreateDevice(device.Get(), DML_CREATE_DEVICE_FLAG_DEBUG, IID_PPV_ARGS(&dml)));

    D3D12_COMMAND_QUEUE_DESC queue_desc = {};
    ComPtr<ID3D12CommandQueue> queue;
    ComPtr<ID3D12CommandAllocator> allocator;
    ComPtr<ID3D12GraphicsCommandList> list;
    ComPtr<IDMLCommandRecorder> recorder;
    THROW_IF_FAILED(device->CreateCommandQueue(&queue_desc, IID_PPV_ARGS(&queue)));
    THROW_IF_FAILED(device->CreateCommandAllocator(queue_desc.Type, IID_PPV_ARGS(&allocator)));
    THROW_IF_FAILED(device->CreateCommandList(0, queue_desc.Type, allocator.Get(), nullptr, IID_PPV_ARGS(&list)));
    THROW_IF_FAILED(dml->CreateCommandRecorder(IID_PPV_ARGS(&recorder)));

    ComPtr<IDMLCompiledOperator> op = compile_leaky_relu(dml.Get());
    ComPtr<IDMLOperatorInitializer> initializer;
    THROW_IF_FAILED(dml->CreateOperatorInitializer(1, op.GetAddressOf(), IID_PPV_ARGS(&initializer)));

    // The initialiser takes the heap's first descriptors, and the operator the rest.
    UINT first_count = initializer->GetBindingProperties().RequiredDescriptorCount;
    UINT second_count = op->GetBindingProperties().RequiredDescriptorCount;
    D3D12_DESCRIPTOR_HEAP_DESC heap_desc = {D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV, first_count + second_count,
                                            D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE, 0};
    ComPtr<ID3D12DescriptorHeap> heap;
    THROW_IF_FAILED(device->CreateDescriptorHeap(&heap_desc, IID_PPV_ARGS(&heap)));
    list->SetDescriptorHeaps(1, heap.GetAddressOf());

    DML_BINDING_TABLE_DESC table_desc = {initializer.Get(), heap->GetCPUDescriptorHandleForHeapStart(),
                                         heap->GetGPUDescriptorHandleForHeapStart(), first_count};
    ComPtr<IDMLBindingTable> table;
    THROW_IF_FAILED(dml->CreateBindingTable(&table_desc, IID_PPV_ARGS(&table)));
    recorder->RecordDispatch(list.Get(), initializer.Get(), table.Get());

    auto upload = create_buffer(device.Get(), D3D12_HEAP_TYPE_UPLOAD, D3D12_RESOURCE_STATE_GENERIC_READ);
    auto tensor = create_buffer(device.Get(), D3D12_HEAP_TYPE_DEFAULT, D3D12_RESOURCE_STATE_COPY_DEST);
    auto readback = create_buffer(device.Get(), D3D12_HEAP_TYPE_READBACK, D3D12_RESOURCE_STATE_COPY_DEST);
    void *data;
    THROW_IF_FAILED(upload->Map(0, nullptr, &data));
    std::memcpy(data, INPUT_VALUES, sizeof INPUT_VALUES);
    list->CopyResource(tensor.Get(), upload.Get());
    transition(list.Get(), tensor.Get(), D3D12_RESOURCE_STATE_COPY_DEST, D3D12_RESOURCE_STATE_UNORDERED_ACCESS);

    UINT offset = first_count * device->GetDescriptorHandleIncrementSize(heap_desc.Type);
    table_desc.Dispatchable = op.Get();
    table_desc.CPUDescriptorHandle.ptr += offset;
    table_desc.GPUDescriptorHandle.ptr += offset;
    table_desc.SizeInDescriptors = second_count;
    THROW_IF_FAILED(table->Reset(&table_desc));
    DML_BUFFER_BINDING whole = {tensor.Get(), 0, sizeof INPUT_VALUES};
    DML_BINDING_DESC in_place = {DML_BINDING_TYPE_BUFFER, &whole};
    table->BindInputs(1, &in_place);
    table->BindOutputs(1, &in_place);
    recorder->RecordDispatch(list.Get(), op.Get(), table.Get());

    transition(list.Get(), tensor.Get(), D3D12_RESOURCE_STATE_UNORDERED_ACCESS, D3D12_RESOURCE_STATE_COPY_SOURCE);
    list->CopyResource(readback.Get(), tensor.Get());
    THROW_IF_FAILED(list->Close());
    ID3D12CommandList *lists[] = {list.Get()};
    queue->ExecuteCommandLists(ARRAYSIZE(lists), lists);

    ComPtr<ID3D12Fence> fence;
    wil::unique_handle done(CreateEvent(nullptr, FALSE, FALSE, nullptr));
    THROW_IF_FAILED(device->CreateFence(0, D3D12_FENCE_FLAG_NONE, IID_PPV_ARGS(&fence)));
    THROW_IF_FAILED(queue->Signal(fence.Get(), 1));
    THROW_IF_FAILED(fence->SetEventOnCompletion(1, done.get()));
    WaitForSingleObject(done.get(), INFINITE);

    THROW_IF_FAILED(readback->Map(0, nullptr, &data));
    const float *y = static_cast<const float *>(data);
    std::printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);
}
