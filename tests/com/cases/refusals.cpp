// Each mistake gives an HRESULT or removes a device, with a message that names the cause.

#include <functional>

#include "engine.h"

CASE(a_bad_description_gives_an_hresult) {
    Engine engine;
    Tensor input({1, 1, 1, 4}), output({1, 1, 1, 5});
    DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC leaky = {&input, &output, 0.5f};
    DML_OPERATOR_DESC desc = {DML_OPERATOR_ACTIVATION_LEAKY_RELU, &leaky};
    void *out = &out;
    CHECK(engine.dml->CreateOperator(&desc, IID_IDMLOperator, &out) == E_INVALIDARG && !out);
    SAYS("IDMLDevice::CreateOperator: ACTIVATION_LEAKY_RELU: OutputTensor has sizes (1, 1, 1, 5)");
    CHECK(engine.dml->CreateOperator(nullptr, IID_IDMLOperator, &out) == E_INVALIDARG);
    CHECK(engine.dml->CompileOperator(nullptr, DML_EXECUTION_FLAG_NONE, IID_IDMLPageable, &out) == E_INVALIDARG);
    SAYS("op is null");
    CHECK(engine.dml->CompileOperator(Engine().product().Get(), {}, IID_IDMLPageable, &out) == E_INVALIDARG);
    SAYS("op belongs to another device");
    CHECK(engine.dml->CompileGraph(nullptr, DML_EXECUTION_FLAG_NONE, IID_IDMLPageable, &out) == E_INVALIDARG);
    leaky.OutputTensor = &input;
    CHECK(engine.dml->CreateOperator(&desc, IID_IDMLDevice, &out) == E_NOINTERFACE && !out);
    CHECK(DMLCreateDevice1(engine.d3d.Get(), PLAIN, DML_FEATURE_LEVEL(0x7000), IID_IDMLDevice, &out) ==
          DXGI_ERROR_UNSUPPORTED);
    OK(engine.dml->GetDeviceRemovedReason());
}

CASE(the_debug_flag_holds_descriptions_to_directmls_limits) {
    Tensor tensor({1, 1, 1, 4});
    tensor.buffer.DataType = DML_TENSOR_DATA_TYPE_FLOAT64;
    tensor.buffer.TotalTensorSizeInBytes = 32;
    DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC leaky = {&tensor, &tensor, 0.5f};
    DML_OPERATOR_DESC desc = {DML_OPERATOR_ACTIVATION_LEAKY_RELU, &leaky};
    CHECK(Engine(PLAIN).dml->CreateOperator(&desc, IID_IDMLOperator, nullptr) == S_FALSE);
    CHECK(Engine(DEBUG).dml->CreateOperator(&desc, IID_IDMLOperator, nullptr) == E_INVALIDARG);
    SAYS("InputTensor has type FLOAT64");
}

CASE(a_bad_binding_removes_directmls_device_and_spoils_the_list) {
    struct Mistake {
        const char *words;
        DML_CREATE_DEVICE_FLAGS flags;
        std::function<void(Engine &, Bound &)> make;
    };
    Mistake mistakes[] = {
        {"InputTensor: Offset is 16 and SizeInBytes is 32; expected a range within the buffer's 32 bytes", PLAIN,
         [](Engine &, Bound &x) { x.buffers[0].Offset = 16; }},
        {"expected a range within", PLAIN, [](Engine &, Bound &x) { x.buffers[0].Offset = UINT64_MAX - 15; }},
        {"SizeInBytes is 12; expected at least 16", PLAIN, [](Engine &, Bound &x) { x.buffers[0].SizeInBytes = 12; }},
        {"bindingCount is 2; expected 1", PLAIN, [](Engine &, Bound &x) { x.count = 2; }},
        {"InputTensor is not bound", PLAIN, [](Engine &, Bound &x) { x.descs[0] = {}; }},
        {"InputTensor: Desc is null", PLAIN, [](Engine &, Bound &x) { x.descs[0].Desc = nullptr; }},
        {"Type is 2", PLAIN, [](Engine &, Bound &x) { x.descs[0].Type = DML_BINDING_TYPE_BUFFER_ARRAY; }},
        {"Offset is 4; expected a multiple of 16", DEBUG,
         [](Engine &, Bound &x) {
             x.buffers[0] = {x.buffers[0].Buffer, 4, 16};
         }},
        {"Buffer is in an UPLOAD heap", DEBUG,
         [](Engine &engine, Bound &x) { x.buffers[0].Buffer = engine.staged(Floats(8)).Get(); }},
        {"expected SetDescriptorHeaps first", DEBUG,
         [](Engine &engine, Bound &) { engine.list->SetDescriptorHeaps(0, nullptr); }},
    };
    for (const Mistake &mistake : mistakes) {
        Engine engine(mistake.flags);
        Bound x({engine.buffer(32)});
        Compiled op = engine.leaky_relu();
        mistake.make(engine, x);
        engine.record(op, x, {engine.buffer(16)});
        SAYS(mistake.words);
        CHECK(engine.dml->GetDeviceRemovedReason() == E_INVALIDARG);
        CHECK(engine.dml->CreateCommandRecorder(IID_IDMLCommandRecorder, nullptr) == DXGI_ERROR_DEVICE_REMOVED);
        CHECK(engine.list->Close() == DXGI_ERROR_DEVICE_REMOVED);
        OK(engine.d3d->GetDeviceRemovedReason());
    }
}

CASE(an_owned_input_is_bound_only_at_initialization) {
    Engine early, late;
    early.initialize(early.compile(early.product()), {early.buffer(8), early.buffer(16), nullptr});
    SAYS("GEMM: ATensor: A Buffer is bound; expected none. Only inputs that are OWNED_BY_DML");
    late.record(late.compile(late.product()), {late.buffer(8), late.buffer(16), nullptr}, {late.buffer(8)});
    SAYS("GEMM: BTensor: A Buffer is bound; expected none");
    CHECK(FAILED(early.dml->GetDeviceRemovedReason()) && FAILED(late.dml->GetDeviceRemovedReason()));
}

// Executes the list, which must remove both devices and end every wait.
static void check_removal(Engine &engine, const char *words) {
    ComPtr<ID3D12Fence> fence = engine.new_fence();
    OK(engine.list->Close());
    engine.execute();
    SAYS(words);
    CHECK(engine.d3d->GetDeviceRemovedReason() == DXGI_ERROR_INVALID_CALL);
    CHECK(FAILED(engine.dml->GetDeviceRemovedReason()));
    CHECK(engine.queue->Signal(fence.Get(), 1) == DXGI_ERROR_DEVICE_REMOVED);
    CHECK(fence->SetEventOnCompletion(1, nullptr) == S_OK && fence->GetCompletedValue() == UINT64_MAX);
    OK(Engine().d3d->GetDeviceRemovedReason());
}

CASE(a_persistent_resource_must_come_from_the_operators_own_initializer) {
    Engine engine(PLAIN);
    Compiled op = engine.compile(engine.product()), other = engine.compile(engine.product());
    Resource persistent = engine.initialize(other, {nullptr, engine.buffer(16), nullptr});
    engine.record(op, {engine.buffer(8), nullptr, nullptr}, {engine.buffer(8)}, persistent);
    check_removal(engine, "GEMM: The persistent resource was not initialised for this operator");
}

CASE(an_output_must_not_overlap_an_input) {
    Engine engine(PLAIN);
    Resource both = engine.buffer(32);
    Bound y({both});
    y.buffers[0] = {both.Get(), 4, 16};
    engine.record(engine.leaky_relu(), {both}, y);
    check_removal(engine, "OutputTensor");
}

CASE(a_copy_past_its_buffer_makes_close_fail) {
    Engine engine;
    engine.list->CopyBufferRegion(engine.buffer(16).Get(), 4, engine.buffer(16).Get(), 0, 16);
    SAYS("ID3D12GraphicsCommandList::CopyBufferRegion: DstOffset is 4 and NumBytes is 16");
    CHECK(engine.list->Close() == E_INVALIDARG);
    OK(engine.list->Reset(engine.allocator.Get(), nullptr));
    CHECK(engine.download(engine.upload({1})) == Floats{1});
}

CASE(an_open_list_cannot_be_executed) {
    Engine engine;
    CHECK(engine.allocator->Reset() == E_FAIL);
    engine.execute();
    SAYS("expected Close first");
    CHECK(engine.d3d->GetDeviceRemovedReason() == DXGI_ERROR_INVALID_CALL);
}

CASE(buffers_that_cannot_exist_or_be_mapped) {
    Engine engine;
    D3D12_HEAP_PROPERTIES heap = {D3D12_HEAP_TYPE_DEFAULT, {}, {}, 0, 0};
    auto create = [&](D3D12_RESOURCE_DESC desc) {
        return engine.d3d->CreateCommittedResource(&heap, {}, &desc, {}, nullptr, IID_ID3D12Resource, nullptr);
    };
    CHECK(create(buffer_desc(0)) == E_INVALIDARG && create(buffer_desc(UINT64_MAX)) == E_OUTOFMEMORY);
    D3D12_RESOURCE_DESC texture = buffer_desc(4);
    texture.Dimension = D3D12_RESOURCE_DIMENSION_TEXTURE2D;
    CHECK(create(texture) == E_NOTIMPL);
    void *data = &data;
    CHECK(engine.buffer(4)->Map(0, nullptr, &data) == E_INVALIDARG && !data);
}

CASE(a_closed_event_is_refused) {
    HANDLE event = CreateEvent(nullptr, FALSE, FALSE, nullptr);
    CHECK(CloseHandle(event) && WaitForSingleObject(event, INFINITE) == WAIT_FAILED);
    CHECK(GetLastError() == ERROR_INVALID_HANDLE && Engine().new_fence()->SetEventOnCompletion(1, event) == E_HANDLE);
}

CASE(other_methods_are_not_implemented) {
    Engine engine;
    void *out = &out;
    CHECK(engine.d3d->CreateComputePipelineState(nullptr, IID_ID3D12PipelineState, &out) == E_NOTIMPL && !out);
    SAYS("ID3D12Device::CreateComputePipelineState: This method is not implemented.");
    OK(engine.d3d->GetDeviceRemovedReason());
    engine.list->Dispatch(1, 1, 1);
    SAYS("ID3D12GraphicsCommandList::Dispatch: This method is not implemented.");
    CHECK(engine.d3d->GetDeviceRemovedReason() == E_NOTIMPL && engine.list->Close() == DXGI_ERROR_DEVICE_REMOVED);
}

CASE(the_debug_layer_stores_the_message_about_a_buffer_released_early) {
    ComPtr<ID3D12Debug> debug;
    OK(D3D12GetDebugInterface(IID_PPV_ARGS(&debug)));
    debug->EnableDebugLayer();
    Engine engine;
    ComPtr<ID3D12InfoQueue> messages;
    OK(engine.d3d.As(&messages));
    Resource y = engine.buffer(16);
    engine.record(engine.leaky_relu(), {engine.upload({-4, 1, 2, 3})}, {y});
    engine.kept.clear();
    CHECK(engine.download(y) == Floats{-1, 1, 2, 3} && messages->GetNumStoredMessages() == 1);
    D3D12_MESSAGE stored[32];
    SIZE_T bytes = sizeof stored;
    OK(messages->GetMessage(0, stored, &bytes));
    CHECK(std::strstr(stored->pDescription, "InputTensor: The Buffer was released before its list ran"));
}
