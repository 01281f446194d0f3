// The command recorder, which appends initialisations and dispatches to a command list.

#pragma once

#include "binding_table.h"
#include "command_list.h"

namespace anydml {

class CommandRecorder final : public DmlChild<IDMLCommandRecorder> {
  public:
    explicit CommandRecorder(DmlDeviceBase &device) : Child(device) {}

    void RecordDispatch(ID3D12CommandList *given, IDMLDispatchable *dispatchable, IDMLBindingTable *table) override {
        call_or_remove(__func__, [&] {
            auto &list = child_of<CommandList>(device().parent(), given, "commandList");
            record(list, required(dispatchable, "dispatchable"), child_of<BindingTable>(device(), table, "bindings"));
        });
        // Few programs ask whether DirectML's device was removed. They would take the unwritten outputs for results.
        auto *list = dynamic_cast<CommandList *>(given);
        if (list && FAILED(removal_reason())) list->mark_incomplete(DXGI_ERROR_DEVICE_REMOVED);
    }

  private:
    void record(CommandList &list, IDMLDispatchable &dispatchable, BindingTable &table) const {
        if (list.GetType() == D3D12_COMMAND_LIST_TYPE_COPY)
            refuse("commandList has type COPY; expected DIRECT or COMPUTE.");
        if (!table.is_for(&dispatchable))
            refuse(
                "bindings is a table for another Dispatchable; expected one that was created or reset for this one.");
        if (device().is_strict && !list.has_set(table.descriptor_heap()))
            refuse("commandList has not set the heap of the table's GPUDescriptorHandle; expected SetDescriptorHeaps "
                   "first.");
        if (auto *initializer = dynamic_cast<OperatorInitializer *>(&dispatchable)) {
            const std::vector<Bindings> &bindings = table.initializer_bindings();
            for (size_t n = 0; n < bindings.size(); n++)
                record_initialization(list, initializer->executables[n], bindings[n]);
        } else {
            record_dispatch(list, static_cast<CompiledOperator &>(dispatchable).executable, table.dispatch_bindings());
        }
    }

    static void record_initialization(CommandList &list, std::shared_ptr<Executable> op, const Bindings &bindings) {
        op->require_complete(bindings, true);
        list.append([op, bindings, device = &list.device()] {
            if (op->is_strict) report_released(*device, *op, bindings);
            op->initialize(bindings);
        });
    }

    static void record_dispatch(CommandList &list, std::shared_ptr<Executable> op,
                                std::shared_ptr<const Bindings> bindings) {
        if (!op->is_volatile) op->require_complete(*bindings, false);
        list.append([op, bindings, device = &list.device()] {
            if (op->is_volatile) op->require_complete(*bindings, false);
            if (op->is_strict) report_released(*device, *op, *bindings);
            op->dispatch(*bindings);
        });
    }

    // The command still runs, since it keeps the memory alive. A GPU would read or write freed memory.
    static void report_released(D3D12DeviceBase &device, const Executable &op, const Bindings &bindings) {
        auto report = [&](const std::shared_ptr<Buffer> &buffer, const char *slot_name) {
            if (buffer && buffer->is_released)
                device.show(text("ID3D12CommandQueue::ExecuteCommandLists: ", op.name(), ": ", slot_name,
                                 ": The Buffer was released before its list ran; expected it to live until then."));
        };
        for (size_t n = 0; n < op.input_count(); n++) report(bindings.inputs.buffers[n], op.inputs()[n].name);
        for (size_t n = 0; n < op.output_count(); n++) report(bindings.outputs.buffers[n], op.outputs()[n].name);
        report(bindings.persistent.buffers[0], "The persistent resource");
    }
};

} // namespace anydml
