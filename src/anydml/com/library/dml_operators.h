// Operators, compiled operators and initialisers.

#pragma once

#include "dml_device_base.h"
#include "executable.h"

namespace anydml {

constexpr UINT REQUIRED_DESCRIPTORS = 1;

// Python keeps the description under this object's address, by which it also finds the operators of a graph's nodes.
class Operator final : public DmlChild<IDMLOperator> {
  public:
    Operator(DmlDeviceBase &device, const DML_OPERATOR_DESC *desc) : Child(device) {
        anydml_options options = device.options(DML_EXECUTION_FLAG_NONE);
        request arguments = {};
        arguments.desc = desc;
        arguments.options = &options;
        arguments.node_operator = this;
        check(call_python_on_new_thread(python_create_operator, arguments));
    }

    ~Operator() override { anydml_destroy_operator(this); }
};

class CompiledOperator final : public DmlChild<IDMLCompiledOperator> {
  public:
    // `compile` is the function of callbacks.py that reads `desc`.
    CompiledOperator(DmlDeviceBase &device, python_function *compile, const void *desc, DML_EXECUTION_FLAGS flags)
        : Child(device) {
        anydml_options options = device.options(flags);
        request arguments = {};
        arguments.device = "cpu";
        arguments.desc = desc;
        arguments.options = &options;
        executable = std::make_shared<Executable>(Executable::make_handle(compile, arguments), options);
    }

    // The C library has its own scratch memory, so there is no temporary resource.
    DML_BINDING_PROPERTIES GetBindingProperties() override {
        return {REQUIRED_DESCRIPTORS, 0, executable->owns_inputs ? PERSISTENT_BYTES : 0};
    }

    std::shared_ptr<Executable> executable;
};

class OperatorInitializer final : public DmlChild<IDMLOperatorInitializer> {
  public:
    OperatorInitializer(DmlDeviceBase &device, UINT count, IDMLCompiledOperator *const *operators) : Child(device) {
        assign(count, operators);
    }

    DML_BINDING_PROPERTIES GetBindingProperties() override { return {REQUIRED_DESCRIPTORS, 0, 0}; }

    HRESULT Reset(UINT count, IDMLCompiledOperator *const *operators) override {
        return call(__func__, [&] { assign(count, operators); });
    }

    std::vector<std::shared_ptr<Executable>> executables;

  private:
    void assign(UINT count, IDMLCompiledOperator *const *operators) {
        std::vector<std::shared_ptr<Executable>> found;
        for (IDMLCompiledOperator *op : Items(operators, count, "operators"))
            found.push_back(child_of<CompiledOperator>(device(), op, "operators[]").executable);
        executables = std::move(found);
    }
};

} // namespace anydml
