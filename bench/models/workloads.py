"""What is asked of each model."""

from typing import NamedTuple


class Workload(NamedTuple):
    required: float  # ONNX Runtime's time over ours, on one thread
    other_shapes: dict | None = None  # for the time that a new shape takes
    tolerance: float = 1e-4  # of an output's largest magnitude


_SENTENCE = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], (1, 77))

WORKLOADS = {
    "gtcrn": Workload(12),
    "gtcrn_simple": Workload(12),
    "plc_nsnet2": Workload(2, {"input": (3, 1, 805)}),
    "dtln_1": Workload(2.2),
    "silero_vad": Workload(3, {"input": (3, 576), "state": (2, 3, 128)}),
    "silero_sequence": Workload(2.5, {"input": (205, 576)}),
    "plcmos_v2": Workload(1, {"degraded_audio": (1, 1, 411, 257)}),
    "retinaface": Workload(1),
    "ppocr_det": Workload(1, {"x": (1, 3, 320, 480)}),
    "ppocr_rec": Workload(1, {"x": (2, 3, 48, 411)}),
    "minilm": Workload(1, _SENTENCE),
    # Rounding moves activations across the steps of their quantisation: ONNX Runtime differs from itself by 3.5%.
    "minilm_int8": Workload(0.8, _SENTENCE, tolerance=0.1),
    "nakdimon": Workload(0.8, {"input_1": (2, 23)}),
    "piper_ljspeech": Workload(0.8, {"input": (1, 37)}, tolerance=1e-3),
}
