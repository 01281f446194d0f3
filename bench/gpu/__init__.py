"""Times Device("cuda") beside its peers and the card's copy bandwidth: `python -m bench.gpu`.

To work on one case:

    from bench.gpu.measure import time_anydml
    from bench.gpu.workloads import CASES

    case = CASES["gru/128x16x256x256-float32"]
    problem = case.problem()  # its desc, constants, inputs and outputs
    time_anydml(case)  # {"microseconds": ..., "error": ..., ...}
"""
