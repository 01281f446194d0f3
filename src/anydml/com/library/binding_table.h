// Binding tables, for a compiled operator or for an initialiser.

#pragma once

#include "binding_reader.h"
#include "dml_operators.h"

namespace anydml {

class BindingTable final : public DmlChild<IDMLBindingTable> {
  public:
    BindingTable(DmlDeviceBase &device, const DML_BINDING_TABLE_DESC *desc) : Child(device) { assign(desc); }

    bool is_for(IDMLDispatchable *dispatchable) const {
        return dispatchable == state_.op.Get() || dispatchable == state_.initializer.Get();
    }

    // The first handle of the heap that the command list must have set.
    UINT64 descriptor_heap() const { return state_.descriptor_heap; }

    // What a dispatch that is recorded now will read. Only volatile descriptors follow later changes.
    std::shared_ptr<const Bindings> dispatch_bindings() const {
        return state_.op->executable->is_volatile ? state_.read : std::make_shared<Bindings>(*state_.written);
    }

    // The bindings for each of the initialiser's operators. They are forgotten if it was reset to other operators.
    std::vector<Bindings> &initializer_bindings() {
        const auto &executables = state_.initializer->executables;
        std::vector<Bindings> &bindings = state_.initializer_bindings;
        bindings.resize(executables.size());
        for (size_t n = 0; n < bindings.size(); n++)
            if (bindings[n].operator_id != executables[n]->id) bindings[n] = executables[n]->no_bindings();
        return bindings;
    }

    HRESULT Reset(const DML_BINDING_TABLE_DESC *desc) override {
        return call(__func__, [&] { assign(desc); });
    }

    void BindInputs(UINT count, const DML_BINDING_DESC *descs) override {
        call_or_remove(__func__, [&] {
            if (state_.initializer) {
                bind_each_operator(count, descs,
                                   [&](const Executable &op, Bindings &bindings, const DML_BINDING_DESC &desc) {
                                       bindings.inputs = reader(op).read_owned_inputs(op, desc);
                                   });
            } else {
                const Executable &op = executable();
                written().inputs = reader(op).read("input", op.inputs(), op.input_count(), count, descs);
            }
        });
    }

    void BindOutputs(UINT count, const DML_BINDING_DESC *descs) override {
        call_or_remove(__func__, [&] {
            if (state_.initializer) {
                bind_each_operator(count, descs,
                                   [&](const Executable &op, Bindings &bindings, const DML_BINDING_DESC &desc) {
                                       bindings.persistent = read_persistent(op, &desc);
                                   });
            } else {
                const Executable &op = executable();
                written().outputs = reader(op).read("output", op.outputs(), op.output_count(), count, descs);
            }
        });
    }

    void BindPersistentResource(const DML_BINDING_DESC *desc) override {
        call_or_remove(__func__, [&] {
            if (state_.initializer) {
                check_unneeded("The persistent resource", desc);
            } else {
                const Executable &op = executable();
                written().persistent = read_persistent(op, desc);
            }
        });
    }

    void BindTemporaryResource(const DML_BINDING_DESC *desc) override {
        call_or_remove(__func__, [&] { check_unneeded("The temporary resource", desc); });
    }

  private:
    struct State {
        ComPtr<CompiledOperator> op; // Either this is set, or the initialiser, or neither in an empty table.
        ComPtr<OperatorInitializer> initializer;
        UINT64 descriptor_heap = 0;
        std::shared_ptr<Bindings> written, read; // at the CPU's handle and at the GPU's
        std::vector<Bindings> initializer_bindings;
    };

    void assign(const DML_BINDING_TABLE_DESC *desc) {
        State state;
        if (desc) {
            if (dynamic_cast<OperatorInitializer *>(desc->Dispatchable))
                state.initializer = &child_of<OperatorInitializer>(device(), desc->Dispatchable, "Dispatchable");
            else state.op = &child_of<CompiledOperator>(device(), desc->Dispatchable, "Dispatchable");
            if (device().is_strict) state.descriptor_heap = check_descriptors(*desc);
            if (state.op) find_bindings(state, *desc);
        }
        state_ = std::move(state);
    }

    // Returns the first handle of the heap that the GPU would read.
    UINT64 check_descriptors(const DML_BINDING_TABLE_DESC &desc) const {
        UINT count = desc.SizeInDescriptors;
        if (count < REQUIRED_DESCRIPTORS)
            refuse("SizeInDescriptors is ", count, "; expected at least RequiredDescriptorCount, ",
                   REQUIRED_DESCRIPTORS, ".");
        DescriptorHeaps &heaps = device().parent().descriptor_heaps;
        heaps.require(desc.CPUDescriptorHandle.ptr, count, "CPUDescriptorHandle");
        auto heap = heaps.require(desc.GPUDescriptorHandle.ptr, count, "GPUDescriptorHandle");
        if (!heap->is_shader_visible() || heap->desc.Type != D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV)
            refuse(
                "GPUDescriptorHandle is in another kind of heap; expected a shader-visible heap of type CBV_SRV_UAV.");
        return heap->first_handle;
    }

    // Only volatile bindings must live in the descriptors. Without real descriptors, they too belong to the table.
    void find_bindings(State &state, const DML_BINDING_TABLE_DESC &desc) const {
        if (state.op->executable->is_volatile) {
            DescriptorHeaps &heaps = device().parent().descriptor_heaps;
            UINT64 cpu = desc.CPUDescriptorHandle.ptr, gpu = desc.GPUDescriptorHandle.ptr;
            auto cpu_heap = heaps.find(cpu, REQUIRED_DESCRIPTORS), gpu_heap = heaps.find(gpu, REQUIRED_DESCRIPTORS);
            if (cpu_heap && gpu_heap) {
                state.written = cpu_heap->at(cpu);
                state.read = gpu_heap->at(gpu);
                return;
            }
        }
        state.written = state.read = std::make_shared<Bindings>(state.op->executable->no_bindings());
    }

    const Executable &executable() const {
        if (!state_.op) refuse("The table is empty; expected Reset with a Dispatchable first.");
        return *state_.op->executable;
    }

    // The descriptor keeps another operator's bindings until something is bound here.
    Bindings &written() {
        if (state_.written->operator_id != executable().id) *state_.written = executable().no_bindings();
        return *state_.written;
    }

    BindingReader reader(const Executable &op) const { return {device(), op.name()}; }

    template <class Bind> void bind_each_operator(UINT count, const DML_BINDING_DESC *given, Bind bind) {
        std::vector<Bindings> &bindings = initializer_bindings();
        if (count)
            BindingReader(device(), "The initialiser")
                .require_count("bindingCount", count, bindings.size(), "operator");
        Items descs(given, count, "bindings");
        for (size_t n = 0; n < bindings.size(); n++)
            bind(*state_.initializer->executables[n], bindings[n], count ? descs[n] : DML_BINDING_DESC{});
    }

    BufferList read_persistent(const Executable &op, const DML_BINDING_DESC *desc) const {
        named_slot slot = resource_slot("The persistent resource", op.owns_inputs ? PERSISTENT_BYTES : 0, op.is_strict);
        return reader(op).read("resource", &slot, 1, desc ? 1 : 0, desc);
    }

    void check_unneeded(const char *noun, const DML_BINDING_DESC *desc) const {
        named_slot slot = resource_slot(noun, 0, false);
        BindingReader(device(), state_.initializer ? "The initialiser" : executable().name())
            .read("resource", &slot, 1, desc ? 1 : 0, desc);
    }

    State state_;
};

} // namespace anydml
