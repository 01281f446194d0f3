// The answers of ID3D12Device::CheckFeatureSupport.

#pragma once

#include "errors.h"

namespace anydml {

constexpr D3D_FEATURE_LEVEL MAX_D3D_FEATURE_LEVEL = D3D_FEATURE_LEVEL_12_1;

// The struct behind an untyped pointer and its size. A const `Struct` is for reading.
template <class Struct, class Void> Struct &sized_struct(Void *data, UINT bytes, const char *name) {
    if (bytes != sizeof(Struct)) refuse(name, " has ", bytes, " bytes; expected ", sizeof(Struct), ".");
    return required(static_cast<Struct *>(data), name);
}

inline void answer_d3d12_feature(D3D12_FEATURE feature, void *data, UINT bytes) {
    const char *name = "pFeatureSupportData";
    auto answer = [&](auto value) { sized_struct<decltype(value)>(data, bytes, name) = value; };
    switch (feature) {
    case D3D12_FEATURE_ARCHITECTURE: return answer(D3D12_FEATURE_DATA_ARCHITECTURE{0, FALSE, TRUE, TRUE});
    case D3D12_FEATURE_ARCHITECTURE1: return answer(D3D12_FEATURE_DATA_ARCHITECTURE1{0, FALSE, TRUE, TRUE, FALSE});
    case D3D12_FEATURE_GPU_VIRTUAL_ADDRESS_SUPPORT:
        return answer(D3D12_FEATURE_DATA_GPU_VIRTUAL_ADDRESS_SUPPORT{47, 47});
    case D3D12_FEATURE_D3D12_OPTIONS1: return answer(D3D12_FEATURE_DATA_D3D12_OPTIONS1{});
    case D3D12_FEATURE_D3D12_OPTIONS2: return answer(D3D12_FEATURE_DATA_D3D12_OPTIONS2{});
    case D3D12_FEATURE_D3D12_OPTIONS3: return answer(D3D12_FEATURE_DATA_D3D12_OPTIONS3{});
    case D3D12_FEATURE_D3D12_OPTIONS: {
        D3D12_FEATURE_DATA_D3D12_OPTIONS options = {};
        options.DoublePrecisionFloatShaderOps = TRUE;
        options.ResourceBindingTier = D3D12_RESOURCE_BINDING_TIER_3;
        options.ResourceHeapTier = D3D12_RESOURCE_HEAP_TIER_2;
        options.MaxGPUVirtualAddressBitsPerResource = 47;
        return answer(options);
    }
    case D3D12_FEATURE_D3D12_OPTIONS4: {
        D3D12_FEATURE_DATA_D3D12_OPTIONS4 options = {};
        options.Native16BitShaderOpsSupported = TRUE; // Programs decide by this whether to use FLOAT16 tensors.
        return answer(options);
    }
    case D3D12_FEATURE_FEATURE_LEVELS: {
        auto &levels = sized_struct<D3D12_FEATURE_DATA_FEATURE_LEVELS>(data, bytes, name);
        int best = 0;
        for (int level : Items(levels.pFeatureLevelsRequested, levels.NumFeatureLevels, "pFeatureLevelsRequested"))
            if (level <= MAX_D3D_FEATURE_LEVEL) best = std::max(best, level);
        if (!best) fail_with(DXGI_ERROR_UNSUPPORTED, "pFeatureLevelsRequested has no level of 12_1 or below.");
        levels.MaxSupportedFeatureLevel = D3D_FEATURE_LEVEL(best);
        return;
    }
    default: refuse("Feature is ", feature, "; expected one that concerns buffers. No other is implemented.");
    }
}

} // namespace anydml
