// Owned weights belong to a persistent resource, and a dispatch keeps the bindings that it was recorded with.

#include "engine.h"

static Floats times_matrix(Engine &engine, const Compiled &op, const Resource &persistent) {
    Resource y = engine.buffer(8);
    engine.record(op, {engine.upload({1, 10}), nullptr, nullptr}, {y}, persistent);
    return engine.download(y);
}

static Resource with_matrix(Engine &engine, const Compiled &op, const Floats &matrix, Resource persistent = nullptr) {
    return engine.initialize(op, {nullptr, engine.upload(matrix), nullptr}, persistent);
}

CASE(each_persistent_resource_keeps_its_own_weights) {
    Engine engine;
    Compiled op = engine.compile(engine.product());
    Resource first = with_matrix(engine, op, {1, 2, 3, 4}), second = with_matrix(engine, op, {5, 6, 7, 8});
    CHECK(times_matrix(engine, op, first) == Floats{31, 42});
    CHECK(times_matrix(engine, op, second) == Floats{75, 86});

    Resource copy = engine.buffer(first->GetDesc().Width);
    engine.list->CopyResource(copy.Get(), first.Get());
    with_matrix(engine, op, {2, 0, 0, 3}, first);
    CHECK(times_matrix(engine, op, first) == Floats{2, 30});
    first = nullptr;
    CHECK(times_matrix(engine, op, copy) == Floats{31, 42});
}

CASE(one_initializer_serves_several_operators_and_copies_their_weights) {
    Engine engine;
    ComPtr<IDMLOperator> product = engine.product();
    Compiled a = engine.compile(product), b = engine.compile(product), c = engine.leaky_relu();
    ComPtr<IDMLOperatorInitializer> initializer;
    OK(engine.dml->CreateOperatorInitializer(0, nullptr, IID_PPV_ARGS(&initializer)));
    IDMLCompiledOperator *operators[] = {a.Get(), c.Get(), b.Get()};
    OK(initializer->Reset(3, operators));

    Resource staging = engine.staged({1, 2, 3, 4});
    Bound for_a({nullptr, staging, nullptr}), for_b({nullptr, engine.upload({5, 6, 7, 8}), nullptr});
    DML_BUFFER_ARRAY_BINDING arrays[] = {{3, for_a.buffers.data()}, {3, for_b.buffers.data()}};
    DML_BINDING_DESC inputs[] = {
        {DML_BINDING_TYPE_BUFFER_ARRAY, &arrays[0]}, {}, {DML_BINDING_TYPE_BUFFER_ARRAY, &arrays[1]}};
    UINT64 bytes = a->GetBindingProperties().PersistentResourceSize;
    Resources persistent = {engine.buffer(bytes), nullptr, engine.buffer(bytes)};
    Table table = engine.new_table(initializer.Get());
    table->BindInputs(3, inputs);
    table->BindOutputs(3, Bound(persistent).descs.data());
    engine.recorder->RecordDispatch(engine.list.Get(), initializer.Get(), table.Get());
    engine.submit();

    std::fill_n(mapped(staging), 4, 0.0f);
    CHECK(times_matrix(engine, a, persistent[0]) == Floats{31, 42});
    CHECK(times_matrix(engine, b, persistent[2]) == Floats{75, 86});
}

CASE(only_volatile_descriptors_follow_a_later_binding) {
    for (auto flags : {DML_EXECUTION_FLAG_NONE, DML_EXECUTION_FLAG_DESCRIPTORS_VOLATILE}) {
        Engine engine;
        Resource y = engine.buffer(16);
        Table table = engine.record(engine.leaky_relu(flags), {engine.upload({1, 2, 3, 4})}, {y});
        Resource later = engine.buffer(16);
        table->BindOutputs(1, Bound({later}).descs.data());
        CHECK(engine.download(flags ? later : y) == Floats{1, 2, 3, 4});
        CHECK(engine.download(flags ? y : later) == Floats{0, 0, 0, 0});
    }
}

CASE(a_table_is_reset_for_another_operator) {
    Engine engine;
    Table table;
    OK(engine.dml->CreateBindingTable(nullptr, IID_PPV_ARGS(&table)));
    Resource x = engine.upload({-16, -4, 0, 1});
    for (int n = 0; n < 2; n++) {
        Compiled op = engine.leaky_relu();
        DML_BINDING_TABLE_DESC desc = engine.table_desc(op.Get());
        OK(table->Reset(&desc));
        table->BindInputs(1, Bound({x}).descs.data());
        table->BindOutputs(1, Bound({x}).descs.data());
        table->BindTemporaryResource(nullptr);
        engine.recorder->RecordDispatch(engine.list.Get(), op.Get(), table.Get());
    }
    table = nullptr;
    CHECK(engine.download(x) == Floats{-1, -0.25f, 0, 1});
}

CASE(what_a_list_uses_may_be_released_before_it_runs) {
    Engine engine(PLAIN);
    Compiled op = engine.compile(engine.product());
    Resource y = engine.buffer(8);
    engine.record(op, {engine.upload({1, 10}), nullptr, nullptr}, {y}, with_matrix(engine, op, {1, 2, 3, 4}));
    op = nullptr;
    engine.kept.clear();
    CHECK(engine.download(y) == Floats{31, 42});
}
