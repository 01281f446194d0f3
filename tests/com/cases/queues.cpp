// When work runs, and how threads wait for it.

#include <thread>

#include <Windows.h>
#include <wil/resource.h>

#include "engine.h"

CASE(work_runs_each_time_that_its_list_is_executed) {
    Engine engine(PLAIN);
    Resource x = engine.staged({-16, 0, 0, 0});
    engine.record(engine.leaky_relu(), {x}, {x});
    OK(engine.list->Close());
    CHECK(*mapped(x) == -16);
    engine.execute();
    CHECK(*mapped(x) == -4);
    engine.execute();
    CHECK(*mapped(x) == -1);
}

CASE(a_queue_waits_for_another_without_blocking_the_program) {
    Engine engine(PLAIN);
    Resource x = engine.staged({-16, 0, 0, 0});
    engine.record(engine.leaky_relu(), {x}, {x});
    OK(engine.list->Close());
    ComPtr<ID3D12Fence> start = engine.new_fence(), done = engine.new_fence();
    wil::unique_handle event(CreateEvent(nullptr, FALSE, FALSE, nullptr));
    OK(engine.queue->Wait(start.Get(), 2));
    engine.execute();
    OK(engine.list->Reset(engine.allocator.Get(), nullptr));
    OK(engine.queue->Signal(done.Get(), 5));
    OK(done->SetEventOnCompletion(5, event.get()));
    OK(start->Signal(1));
    CHECK(WaitForSingleObject(event.get(), 1) == WAIT_TIMEOUT && done->GetCompletedValue() == 0 && *mapped(x) == -16);

    std::thread other([&] { OK(engine.new_queue()->Signal(start.Get(), 2)); });
    CHECK(WaitForSingleObjectEx(event.get(), INFINITE, FALSE) == WAIT_OBJECT_0);
    CHECK(done->GetCompletedValue() == 5 && *mapped(x) == -4);
    other.join();
}

CASE(only_a_manual_event_stays_set) {
    HANDLE events[] = {CreateEvent(nullptr, FALSE, TRUE, nullptr), CreateEvent(nullptr, TRUE, FALSE, nullptr)};
    CHECK(WaitForMultipleObjects(2, events, TRUE, 0) == WAIT_TIMEOUT);
    CHECK(SetEvent(events[1]) && WaitForMultipleObjects(2, events, TRUE, 0) == WAIT_OBJECT_0);
    CHECK(WaitForMultipleObjects(2, events, FALSE, 0) == WAIT_OBJECT_0 + 1);
    CHECK(ResetEvent(events[1]) && WaitForMultipleObjects(2, events, FALSE, 0) == WAIT_TIMEOUT);
    CHECK(CloseHandle(events[0]) && CloseHandle(events[1]));
}

CASE(timestamps_are_taken_as_the_list_runs) {
    Engine engine;
    D3D12_QUERY_HEAP_DESC desc = {D3D12_QUERY_HEAP_TYPE_TIMESTAMP, 2, 0};
    ComPtr<ID3D12QueryHeap> queries;
    OK(engine.d3d->CreateQueryHeap(&desc, IID_PPV_ARGS(&queries)));
    for (UINT n = 0; n < 2; n++) engine.list->EndQuery(queries.Get(), D3D12_QUERY_TYPE_TIMESTAMP, n);
    Resource results = engine.buffer(16, D3D12_HEAP_TYPE_READBACK);
    engine.list->ResolveQueryData(queries.Get(), D3D12_QUERY_TYPE_TIMESTAMP, 0, 2, results.Get(), 0);
    LARGE_INTEGER before, after;
    QueryPerformanceCounter(&before);
    engine.submit();
    QueryPerformanceCounter(&after);
    LONGLONG ticks[2];
    std::memcpy(ticks, mapped(results), sizeof ticks);
    CHECK(before.QuadPart <= ticks[0] && ticks[0] <= ticks[1] && ticks[1] <= after.QuadPart);
}

// Each thread has its own list and tables, which Microsoft's documentation does not let threads share.
CASE(threads_share_devices_a_queue_and_operators) {
    Engine shared;
    ComPtr<IDMLOperator> product = shared.product();
    Compiled common = shared.compile(product);
    auto work = [&](float factor) {
        Engine engine;
        engine.dml = shared.dml;
        engine.recorder = shared.recorder;
        engine.queue = shared.queue;
        for (const Compiled &op : {common, engine.compile(product)}) {
            Resource persistent = engine.initialize(op, {nullptr, engine.upload({factor, 0, 0, factor}), nullptr});
            for (float n = 0; n < 100; n++) {
                Resource y = engine.buffer(8);
                engine.record(op, {engine.upload({n, 1}), nullptr, nullptr}, {y}, persistent);
                OK(shared.dml->SetName(L"shared"));
                CHECK(engine.download(y) == Floats{n * factor, factor});
            }
        }
    };
    std::vector<std::thread> threads;
    for (float factor : {2, 3, 4, 5}) threads.emplace_back(work, factor);
    for (std::thread &thread : threads) thread.join();
}
