"""Every family of operators beside its peers, on the CPU or the GPU.

A family is a module with a list WORKLOADS. Each names a function that makes the job, on either device:

    def gemm(on, rows):
        a = on.random((rows, 768), on.pick(cpu="float32", gpu="float16"))  # a PyTorch tensor on the device
        b = on.constant(on.random((768, 3072), a.dtype))  # constant for anydml and for the ONNX peers
        return Job(
            apply(dml.ops.Gemm, a, b),  # the arguments of dml.gemm
            torch=lambda out: torch.mm(a, b, out=out),  # it is given as many preallocated outputs as it takes
            onnx=OnnxNode("MatMul", a, b),  # for ONNX Runtime and OpenVINO, if they have the operator
        )

    WORKLOADS = [Workload(f"gemm/{rows}x768x3072", gemm, rows, required=0.95) for rows in (1, 16, 128)]

`workload.py` has the options. A family's module must import neither onnx nor a peer other than PyTorch.
"""
