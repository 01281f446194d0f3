// What Windows.h adds to the prelude. It stands apart, since other programs use these names for their own ends, and
// `byte` is ambiguous after `using namespace std`. anydml is not Microsoft's. MIT licence.

#pragma once

#include <chrono>
#include <thread>

#include <anydml_prelude.h>

typedef unsigned char byte;

// This is also the clock of a queue's timestamps.
inline BOOL QueryPerformanceCounter(LARGE_INTEGER *count) {
    count->QuadPart = std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
    return TRUE;
}

inline BOOL QueryPerformanceFrequency(LARGE_INTEGER *counts_per_second) {
    counts_per_second->QuadPart = 1'000'000'000;
    return TRUE;
}

inline void Sleep(DWORD milliseconds) { std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds)); }
