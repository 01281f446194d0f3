// What a compiled operator runs. Recorded commands share it with the COM object, so that may be released early.
//
// An operator with owned inputs has an instance for each persistent resource: an operator of the C library that was
// compiled with those weights. The resource holds only the instance's ticket, a number. The instance lives until either
// the compiled operator or the last memory that was given its ticket is gone.

#pragma once

#include "bindings.h"

namespace anydml {

constexpr UINT64 PERSISTENT_BYTES = DML_PERSISTENT_BUFFER_ALIGNMENT;

class Executable : public std::enable_shared_from_this<Executable> {
  public:
    using Handle = std::shared_ptr<anydml_operator>;

    Executable(Handle op, const anydml_options &options)
        : is_strict(options.strict), is_volatile(options.flags & DML_EXECUTION_FLAG_DESCRIPTORS_VOLATILE),
          owns_inputs(std::any_of(op->slots, op->slots + op->input_count, [](auto &slot) { return slot.is_owned; })),
          op_(std::move(op)) {}

    // Calls a function of callbacks.py that makes an operator.
    static Handle make_handle(python_function *function, request arguments) {
        anydml_operator *op = nullptr;
        arguments.out = &op;
        check(call_python_on_new_thread(function, arguments));
        return Handle(op, anydml_release);
    }

    const char *name() const { return op_->name; }
    size_t input_count() const { return op_->input_count; }
    size_t output_count() const { return op_->output_count; }
    const named_slot *inputs() const { return op_->slots; }
    const named_slot *outputs() const { return op_->slots + op_->input_count; }

    Bindings no_bindings() const { return {id, BufferList(input_count()), BufferList(output_count())}; }

    // Refuses bindings that lack a buffer, for the initialisation or else for a dispatch.
    void require_complete(const Bindings &bindings, bool initialises) const {
        if (bindings.operator_id != id)
            refuse(name(), ": The descriptors hold another operator's bindings; expected this one's.");
        for (size_t n = 0; n < input_count(); n++)
            if (inputs()[n].is_owned == initialises) require_bound(inputs()[n], bindings.inputs.ranges[n]);
        for (size_t n = 0; n < output_count() && !initialises; n++)
            require_bound(outputs()[n], bindings.outputs.ranges[n]);
        if (owns_inputs && !bindings.persistent.buffers[0])
            refuse(name(), ": The persistent resource is not bound; expected ", PERSISTENT_BYTES, " bytes, given to ",
                   initialises ? "the initialiser's BindOutputs." : "BindPersistentResource.");
    }

    void initialize(const Bindings &bindings) {
        if (owns_inputs) {
            request arguments = {};
            arguments.op = op_.get();
            arguments.inputs = bindings.inputs.ranges.data();
            arguments.input_count = input_count();
            Handle instance = make_handle(python_instantiate, arguments);
            auto ticket = std::make_shared<Ticket>(weak_from_this());
            auto *address = static_cast<char *>(bindings.persistent.ranges[0].data);
            std::memcpy(address, &ticket->number, sizeof ticket->number);
            bindings.persistent.buffers[0]->memory->attach(address, ticket);
            Lock lock(mutex_);
            instances_[ticket->number] = std::move(instance);
        }
        is_initialized_ = true;
    }

    void dispatch(const Bindings &bindings) {
        if (is_strict && !is_initialized_)
            refuse(name(), ": The operator is not initialised; expected its initialiser to be executed first.");
        Handle instance = owns_inputs ? find_instance(bindings.persistent.ranges[0].data) : nullptr;
        check(anydml_dispatch(instance ? instance.get() : op_.get(), bindings.inputs.ranges.data(), input_count(),
                              bindings.outputs.ranges.data(), output_count()));
    }

    const UINT64 id = new_number();
    const bool is_strict, is_volatile, owns_inputs;

  private:
    struct Ticket {
        explicit Ticket(std::weak_ptr<Executable> owner) : owner(std::move(owner)) {}

        ~Ticket() {
            if (std::shared_ptr<Executable> executable = owner.lock()) executable->drop_instance(number);
        }

        const std::weak_ptr<Executable> owner;
        const UINT64 number = new_number();
    };

    static UINT64 new_number() {
        static std::atomic<UINT64> last = 0xA17D'31C9'6E4B'0000; // Zeros or a tensor's data will not pass for a ticket.
        return ++last;
    }

    void require_bound(const named_slot &slot, const anydml_buffer &range) const {
        if (slot.rule.bytes && !range.data) refuse(name(), ": ", slot.name, " is not bound; expected a buffer.");
    }

    Handle find_instance(const void *persistent) {
        UINT64 ticket;
        std::memcpy(&ticket, persistent, sizeof ticket);
        Lock lock(mutex_);
        auto found = instances_.find(ticket);
        if (found == instances_.end())
            refuse(name(), ": The persistent resource was not initialised for this operator, or was overwritten; "
                           "expected what this operator's initialiser wrote.");
        return found->second;
    }

    // Returns the instance, so that it is released after the lock. That takes the GIL.
    Handle drop_instance(UINT64 ticket) {
        Lock lock(mutex_);
        auto node = instances_.extract(ticket);
        return node ? std::move(node.mapped()) : nullptr;
    }

    const Handle op_;
    std::atomic<bool> is_initialized_ = false;
    std::mutex mutex_;
    std::map<UINT64, Handle> instances_; // by their tickets
};

} // namespace anydml
