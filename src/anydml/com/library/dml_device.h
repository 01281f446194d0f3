// A DirectML device, which makes its children.

#pragma once

#include "command_recorder.h"
#include "d3d12_features.h"

namespace anydml {

constexpr DML_FEATURE_LEVEL MAX_DML_FEATURE_LEVEL = DML_FEATURE_LEVEL_6_4;

class DmlDevice final : public DmlDeviceBase {
  public:
    using DmlDeviceBase::DmlDeviceBase;

    HRESULT CheckFeatureSupport(DML_FEATURE feature, UINT query_bytes, const void *query, UINT answer_bytes,
                                void *answer) override {
        return call(__func__, [&] {
            auto respond = [&](auto value) {
                sized_struct<decltype(value)>(answer, answer_bytes, "featureSupportData") = value;
            };
            const char *name = "featureQueryData";
            if (feature == DML_FEATURE_TENSOR_DATA_TYPE_SUPPORT)
                respond(
                    support(sized_struct<const DML_FEATURE_QUERY_TENSOR_DATA_TYPE_SUPPORT>(query, query_bytes, name)));
            else if (feature == DML_FEATURE_FEATURE_LEVELS)
                respond(support(sized_struct<const DML_FEATURE_QUERY_FEATURE_LEVELS>(query, query_bytes, name)));
            else refuse("feature is ", feature, "; expected DML_FEATURE_TENSOR_DATA_TYPE_SUPPORT or _FEATURE_LEVELS.");
        });
    }

    HRESULT CreateOperator(const DML_OPERATOR_DESC *desc, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] { return make<Operator>(*this, desc); });
    }

    HRESULT CompileOperator(IDMLOperator *op, DML_EXECUTION_FLAGS flags, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] {
            child_of<Operator>(base(), op, "op");
            return make<CompiledOperator>(*this, python_compile_created, op, flags);
        });
    }

    HRESULT CompileGraph(const DML_GRAPH_DESC *desc, DML_EXECUTION_FLAGS flags, REFIID iid, void **out) override {
        return create(__func__, iid, out,
                      [&] { return make<CompiledOperator>(*this, python_compile_graph, desc, flags); });
    }

    HRESULT CreateOperatorInitializer(UINT count, IDMLCompiledOperator *const *operators, REFIID iid,
                                      void **out) override {
        return create(__func__, iid, out, [&] { return make<OperatorInitializer>(*this, count, operators); });
    }

    HRESULT CreateCommandRecorder(REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] { return make<CommandRecorder>(*this); });
    }

    HRESULT CreateBindingTable(const DML_BINDING_TABLE_DESC *desc, REFIID iid, void **out) override {
        return create(__func__, iid, out, [&] { return make<BindingTable>(*this, desc); });
    }

    // The operating system pages host memory, so all of it counts as resident.
    HRESULT Evict(UINT, IDMLPageable *const *) override {
        return call(__func__, [] {});
    }
    HRESULT MakeResident(UINT, IDMLPageable *const *) override {
        return call(__func__, [] {});
    }

  private:
    DmlDeviceBase &base() { return *this; }

    static DML_FEATURE_DATA_TENSOR_DATA_TYPE_SUPPORT support(const DML_FEATURE_QUERY_TENSOR_DATA_TYPE_SUPPORT &query) {
        UINT one = 1;
        return {DMLCalcBufferTensorSize(query.DataType, 1, &one, nullptr) != 0}; // Every type that has a size runs.
    }

    static DML_FEATURE_DATA_FEATURE_LEVELS support(const DML_FEATURE_QUERY_FEATURE_LEVELS &query) {
        int best = 0;
        for (int level :
             Items(query.RequestedFeatureLevels, query.RequestedFeatureLevelCount, "RequestedFeatureLevels"))
            if (level <= MAX_DML_FEATURE_LEVEL) best = std::max(best, level);
        if (!best) fail_with(DXGI_ERROR_UNSUPPORTED, "RequestedFeatureLevels has no level of 6_4 or below.");
        return {DML_FEATURE_LEVEL(best)};
    }
};

} // namespace anydml
