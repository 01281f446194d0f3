// The steps that every DirectML program takes, as Microsoft's documentation gives them.

#pragma once

#include "harness.h"

using Microsoft::WRL::ComPtr;
using Floats = std::vector<float>;
using Resource = ComPtr<ID3D12Resource>;
using Resources = std::vector<Resource>;
using Compiled = ComPtr<IDMLCompiledOperator>;
using Table = ComPtr<IDMLBindingTable>;

constexpr auto PLAIN = DML_CREATE_DEVICE_FLAG_NONE, DEBUG = DML_CREATE_DEVICE_FLAG_DEBUG;
constexpr auto OWNED = DML_TENSOR_FLAG_OWNED_BY_DML;
constexpr auto DIRECT = D3D12_COMMAND_LIST_TYPE_DIRECT;

inline bool near(const Floats &actual, const Floats &expected) {
    auto is_near = [](float a, float b) { return std::abs(a - b) < 1e-6f; };
    return std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), is_near);
}

// The description of a packed float32 tensor.
struct Tensor : DML_TENSOR_DESC {
    explicit Tensor(std::vector<UINT> given, DML_TENSOR_FLAGS flags = DML_TENSOR_FLAG_NONE)
        : DML_TENSOR_DESC{DML_TENSOR_TYPE_BUFFER, &buffer}, sizes(std::move(given)) {
        UINT count = UINT(sizes.size());
        UINT64 bytes = DMLCalcBufferTensorSize(DML_TENSOR_DATA_TYPE_FLOAT32, count, sizes.data(), nullptr);
        buffer = {DML_TENSOR_DATA_TYPE_FLOAT32, flags, count, sizes.data(), nullptr, bytes, 0};
    }

    Tensor(const Tensor &) = delete;

    std::vector<UINT> sizes;
    DML_BUFFER_TENSOR_DESC buffer;
};

// Bindings of whole resources. A null resource leaves its slot unbound.
struct Bound {
    Bound(std::initializer_list<Resource> resources) : Bound(Resources(resources)) {}

    Bound(const Resources &resources) : count(UINT(resources.size())) {
        for (const Resource &resource : resources)
            buffers.push_back({resource.Get(), 0, resource ? resource->GetDesc().Width : 0});
        for (DML_BUFFER_BINDING &buffer : buffers)
            descs.push_back(buffer.Buffer ? DML_BINDING_DESC{DML_BINDING_TYPE_BUFFER, &buffer} : DML_BINDING_DESC{});
    }

    Bound(const Bound &) = delete; // The descriptions point into `buffers`.

    UINT count;
    std::vector<DML_BUFFER_BINDING> buffers;
    std::vector<DML_BINDING_DESC> descs;
};

inline D3D12_RESOURCE_DESC buffer_desc(UINT64 bytes, D3D12_RESOURCE_FLAGS flags = D3D12_RESOURCE_FLAG_NONE) {
    auto layout = D3D12_TEXTURE_LAYOUT_ROW_MAJOR;
    return {D3D12_RESOURCE_DIMENSION_BUFFER, 0, bytes, 1, 1, 1, DXGI_FORMAT_UNKNOWN, {1, 0}, layout, flags};
}

inline float *mapped(const Resource &resource) {
    void *data;
    OK(resource->Map(0, nullptr, &data));
    return static_cast<float *>(data);
}

struct Engine {
    explicit Engine(DML_CREATE_DEVICE_FLAGS flags = DEBUG) {
        OK(D3D12CreateDevice(nullptr, D3D_FEATURE_LEVEL_11_0, IID_PPV_ARGS(&d3d)));
        OK(DMLCreateDevice(d3d.Get(), flags, IID_PPV_ARGS(&dml)));
        OK(dml->CreateCommandRecorder(IID_PPV_ARGS(&recorder)));
        queue = new_queue();
        OK(d3d->CreateCommandAllocator(DIRECT, IID_PPV_ARGS(&allocator)));
        OK(d3d->CreateCommandList(0, DIRECT, allocator.Get(), nullptr, IID_PPV_ARGS(&list)));
        D3D12_DESCRIPTOR_HEAP_DESC desc = {D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV, 64,
                                           D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE, 0};
        OK(d3d->CreateDescriptorHeap(&desc, IID_PPV_ARGS(&heap)));
        list->SetDescriptorHeaps(1, heap.GetAddressOf());
    }

    ComPtr<ID3D12CommandQueue> new_queue() const {
        D3D12_COMMAND_QUEUE_DESC desc = {};
        ComPtr<ID3D12CommandQueue> made;
        OK(d3d->CreateCommandQueue(&desc, IID_PPV_ARGS(&made)));
        return made;
    }

    ComPtr<ID3D12Fence> new_fence() const {
        ComPtr<ID3D12Fence> fence;
        OK(d3d->CreateFence(0, D3D12_FENCE_FLAG_NONE, IID_PPV_ARGS(&fence)));
        return fence;
    }

    // The engine keeps each buffer until the next submission.
    Resource buffer(UINT64 bytes, D3D12_HEAP_TYPE type = D3D12_HEAP_TYPE_DEFAULT) {
        D3D12_HEAP_PROPERTIES properties = {};
        properties.Type = type;
        D3D12_RESOURCE_DESC desc = buffer_desc(bytes);
        if (type == D3D12_HEAP_TYPE_DEFAULT) desc.Flags = D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS;
        OK(d3d->CreateCommittedResource(&properties, D3D12_HEAP_FLAG_NONE, &desc, D3D12_RESOURCE_STATE_COMMON, nullptr,
                                        IID_PPV_ARGS(&kept.emplace_back())));
        return kept.back();
    }

    Resource staged(const Floats &values) {
        Resource staging = buffer(values.size() * sizeof(float), D3D12_HEAP_TYPE_UPLOAD);
        std::copy(values.begin(), values.end(), mapped(staging));
        return staging;
    }

    Resource upload(const Floats &values) {
        Resource target = buffer(values.size() * sizeof(float));
        list->CopyResource(target.Get(), staged(values).Get());
        return target;
    }

    Floats download(const Resource &source) {
        UINT64 bytes = source->GetDesc().Width;
        Resource staging = buffer(bytes, D3D12_HEAP_TYPE_READBACK);
        list->CopyResource(staging.Get(), source.Get());
        submit();
        return Floats(mapped(staging), mapped(staging) + bytes / sizeof(float));
    }

    void execute(ID3D12CommandQueue *on = nullptr) const {
        ID3D12CommandList *lists[] = {list.Get()};
        (on ? on : queue.Get())->ExecuteCommandLists(1, lists);
    }

    void submit() {
        OK(list->Close());
        execute();
        ComPtr<ID3D12Fence> fence = new_fence();
        OK(queue->Signal(fence.Get(), 1));
        OK(fence->SetEventOnCompletion(1, nullptr));
        OK(dml->GetDeviceRemovedReason());
        OK(allocator->Reset());
        OK(list->Reset(allocator.Get(), nullptr));
        list->SetDescriptorHeaps(1, heap.GetAddressOf());
        kept.clear();
    }

    ComPtr<IDMLOperator> create(DML_OPERATOR_TYPE type, const void *fields) const {
        DML_OPERATOR_DESC desc = {type, fields};
        ComPtr<IDMLOperator> op;
        OK(dml->CreateOperator(&desc, IID_PPV_ARGS(&op)));
        return op;
    }

    Compiled compile(const ComPtr<IDMLOperator> &op, DML_EXECUTION_FLAGS flags = DML_EXECUTION_FLAG_NONE) const {
        Compiled compiled;
        OK(dml->CompileOperator(op.Get(), flags, IID_PPV_ARGS(&compiled)));
        return compiled;
    }

    DML_BINDING_TABLE_DESC table_desc(IDMLDispatchable *op) const {
        return {op, heap->GetCPUDescriptorHandleForHeapStart(), heap->GetGPUDescriptorHandleForHeapStart(),
                op->GetBindingProperties().RequiredDescriptorCount};
    }

    Table new_table(IDMLDispatchable *op) const {
        DML_BINDING_TABLE_DESC desc = table_desc(op);
        Table table;
        OK(dml->CreateBindingTable(&desc, IID_PPV_ARGS(&table)));
        return table;
    }

    // Records the initialisation, and returns the persistent resource if the operator needs one.
    Resource initialize(const Compiled &op, const Resources &owned = {}, Resource persistent = nullptr) {
        ComPtr<IDMLOperatorInitializer> initializer;
        OK(dml->CreateOperatorInitializer(1, op.GetAddressOf(), IID_PPV_ARGS(&initializer)));
        Table table = new_table(initializer.Get());
        if (UINT64 bytes = op->GetBindingProperties().PersistentResourceSize) {
            if (!persistent) persistent = buffer(bytes);
            Bound inputs(owned);
            DML_BUFFER_ARRAY_BINDING array = {inputs.count, inputs.buffers.data()};
            DML_BINDING_DESC desc = {DML_BINDING_TYPE_BUFFER_ARRAY, &array};
            table->BindInputs(1, &desc);
            table->BindOutputs(1, Bound({persistent}).descs.data());
        }
        recorder->RecordDispatch(list.Get(), initializer.Get(), table.Get());
        return persistent;
    }

    Table record(const Compiled &op, const Bound &inputs, const Bound &outputs, const Resource &persistent = {}) const {
        Table table = new_table(op.Get());
        table->BindInputs(inputs.count, inputs.descs.data());
        table->BindOutputs(outputs.count, outputs.descs.data());
        table->BindPersistentResource(Bound({persistent}).descs.data());
        recorder->RecordDispatch(list.Get(), op.Get(), table.Get());
        return table;
    }

    // An initialised operator for four numbers, whose slope below zero is a quarter.
    Compiled leaky_relu(DML_EXECUTION_FLAGS flags = DML_EXECUTION_FLAG_NONE) {
        Tensor tensor({1, 1, 1, 4});
        DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC desc = {&tensor, &tensor, 0.25f};
        Compiled op = compile(create(DML_OPERATOR_ACTIVATION_LEAKY_RELU, &desc), flags);
        initialize(op);
        return op;
    }

    // The product of two numbers and an owned matrix of two by two.
    ComPtr<IDMLOperator> product() const {
        Tensor row({1, 1, 1, 2}), matrix({1, 1, 2, 2}, OWNED);
        auto none = DML_MATRIX_TRANSFORM_NONE;
        DML_GEMM_OPERATOR_DESC desc = {&row, &matrix, nullptr, &row, none, none, 1, 0, nullptr};
        return create(DML_OPERATOR_GEMM, &desc);
    }

    ComPtr<ID3D12Device> d3d;
    ComPtr<IDMLDevice1> dml;
    ComPtr<IDMLCommandRecorder> recorder;
    ComPtr<ID3D12CommandQueue> queue;
    ComPtr<ID3D12CommandAllocator> allocator;
    ComPtr<ID3D12GraphicsCommandList> list;
    ComPtr<ID3D12DescriptorHeap> heap;
    Resources kept;
};
