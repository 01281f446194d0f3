// Checks DirectML's descriptions of bindings against an operator's slots, and turns them into ranges of memory.

#pragma once

#include "dml_device_base.h"
#include "executable.h"
#include "resources.h"

namespace anydml {

// The rules of the resources that are not tensors. A size of 0 would mean that the slot takes no buffer.
inline named_slot resource_slot(const char *name, UINT64 bytes, bool is_strict) {
    return {name, {bytes == 0, bytes, is_strict ? DML_PERSISTENT_BUFFER_ALIGNMENT - 1 : 0}, false};
}

class BindingReader {
  public:
    BindingReader(DmlDeviceBase &device, const char *operator_name) : device_(device), operator_name_(operator_name) {}

    // One description for each slot, of a dispatch or a persistent resource. No descriptions unbind all the slots.
    BufferList read(const char *noun, const named_slot *slots, size_t slot_count, UINT count,
                    const DML_BINDING_DESC *given) const {
        BufferList list(slot_count);
        if (count) require_count("bindingCount", count, slot_count, noun);
        Items descs(given, count, "bindings");
        for (size_t n = 0; n < count; n++)
            bind(list, n, slots[n], false,
                 [&] { return body_of<DML_BUFFER_BINDING>(descs[n], DML_BINDING_TYPE_BUFFER); });
        return list;
    }

    // An initialiser's binding for one operator, which is an array with a buffer for each of the operator's inputs.
    BufferList read_owned_inputs(const Executable &executable, const DML_BINDING_DESC &desc) const {
        BufferList list(executable.input_count());
        auto array = named("The initialiser's input",
                           [&] { return body_of<DML_BUFFER_ARRAY_BINDING>(desc, DML_BINDING_TYPE_BUFFER_ARRAY); });
        if (array.BindingCount) require_count("BindingCount", array.BindingCount, executable.input_count(), "input");
        Items buffers(array.Bindings, array.BindingCount, "Bindings");
        for (size_t n = 0; n < array.BindingCount; n++)
            bind(list, n, executable.inputs()[n], true, [&] { return buffers[n]; });
        return list;
    }

    void require_count(const char *field, UINT count, size_t expected, const char *noun) const {
        if (count != expected)
            refuse(operator_name_, ": ", field, " is ", count, "; expected ", expected, ", one for each ", noun,
                   ". Where there is nothing to bind, give DML_BINDING_TYPE_NONE or a null Buffer.");
    }

  private:
    template <class Body> static Body body_of(const DML_BINDING_DESC &desc, DML_BINDING_TYPE type) {
        if (desc.Type == DML_BINDING_TYPE_NONE) return {};
        const char *expected = type == DML_BINDING_TYPE_BUFFER ? "BUFFER" : "BUFFER_ARRAY";
        if (desc.Type != type) refuse("Type is ", desc.Type, "; expected DML_BINDING_TYPE_", expected, " or _NONE.");
        return required(static_cast<const Body *>(desc.Desc), "Desc");
    }

    // Puts the names of the operator and the slot before any error of `body`.
    template <class Body> auto named(const char *slot_name, Body body) const -> decltype(body()) {
        try {
            return body();
        } catch (const Error &error) {
            fail_with(error.result, operator_name_, ": ", slot_name, ": ", error.message);
        }
    }

    template <class Find>
    void bind(BufferList &list, size_t index, const named_slot &slot, bool initialises, Find find) const {
        named(slot.name, [&] {
            DML_BUFFER_BINDING binding = find();
            if (!binding.Buffer) return;
            auto &resource = child_of<Resource>(device_.parent(), binding.Buffer, "Buffer");
            char *data = resource.buffer->at(binding.Offset, binding.SizeInBytes, "Offset", "SizeInBytes");
            if (slot.rule.is_ignored) return;
            check_slot(slot, binding, initialises);
            if (device_.is_strict) check_resource(resource, initialises);
            list.ranges[index] = {data, binding.SizeInBytes};
            list.buffers[index] = resource.buffer;
        });
    }

    static void check_slot(const named_slot &slot, const DML_BUFFER_BINDING &binding, bool initialises) {
        if (!slot.rule.bytes) refuse("A Buffer is bound; expected none, since the description has no such tensor.");
        if (slot.is_owned && !initialises)
            refuse("A Buffer is bound; expected none. An input that is OWNED_BY_DML is bound at initialisation.");
        if (!slot.is_owned && initialises)
            refuse("A Buffer is bound; expected none. Only inputs that are OWNED_BY_DML are bound at initialisation.");
        if (binding.SizeInBytes < slot.rule.bytes)
            refuse("SizeInBytes is ", binding.SizeInBytes, "; expected at least ", slot.rule.bytes, ".");
        if (binding.Offset & slot.rule.alignment_mask)
            refuse("Offset is ", binding.Offset, "; expected a multiple of ", slot.rule.alignment_mask + 1, ".");
    }

    static void check_resource(Resource &resource, bool initialises) {
        D3D12_HEAP_TYPE heap = resource.heap_type();
        if (heap == D3D12_HEAP_TYPE_UPLOAD && initialises) return;
        if (heap == D3D12_HEAP_TYPE_UPLOAD || heap == D3D12_HEAP_TYPE_READBACK)
            refuse("Buffer is in ", heap == D3D12_HEAP_TYPE_UPLOAD ? "an UPLOAD" : "a READBACK",
                   " heap; expected a DEFAULT heap.");
        if (!(resource.GetDesc().Flags & D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS))
            refuse("Buffer has Flags ", resource.GetDesc().Flags,
                   "; expected D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS.");
    }

    DmlDeviceBase &device_;
    const char *operator_name_;
};

} // namespace anydml
