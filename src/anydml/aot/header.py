"""The header of an exported model. A tensor's name appears only in a comment, and there with escapes."""

import math
import re
from collections.abc import Mapping

from anydml.aot.interface import Interface
from anydml.aot.platforms import Platform
from anydml.core.enums import TensorDataType
from anydml.core.tensor import TensorDesc, bit_width, byte_extent, strides_of

_C_TYPES = {
    TensorDataType.FLOAT32: "float",
    TensorDataType.FLOAT64: "double",
    TensorDataType.FLOAT16: "uint16_t",
    TensorDataType.BFLOAT16: "uint16_t",
    TensorDataType.INT4: "uint8_t",
    TensorDataType.UINT4: "uint8_t",
}
# Anything else could end the comment, start another, form a trigraph, join two lines or reorder the text on a screen.
_UNSAFE_IN_A_COMMENT = re.compile(r"[^A-Za-z0-9 _.:,;/()\[\]<>=+#@-]")

_TEMPLATE = """\
/* The model {name}, for {platform}. It was written by anydml, and goes with {name}{suffix}. */
#ifndef {name}_ANYDML_H
#define {name}_ANYDML_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* The length of each array that {name}_run takes. */
{lengths}

/* An instance holds the state and the working memory. All instances share the weights. Any thread may use an instance,
   and different instances may be made, run and destroyed at the same time. */
typedef struct {name} {name};

/* Makes an instance whose state is zero, or returns null if memory is short. The first call prepares the weights. */
{name} *{name}_create(void);

/* Runs the model once, on the calling thread. It never allocates, locks or calls the system.

{tensors}

   Elements lie in row-major order unless strides are given. The arrays need no alignment. An output may overlap an
   input, but not another output. */
void {name}_run({parameters});

/* Sets the state to zero. */
void {name}_reset({name} *instance);

/* Frees an instance. Null is ignored. */
void {name}_destroy({name} *instance);

#ifdef __cplusplus
}}
#endif

#endif
"""


def header_text(name: str, interface: Interface, platform: Platform) -> str:
    parameters, lengths, lines = [f"{name} *instance"], [], []
    sides: Mapping[str, Mapping[str, TensorDesc]] = {"input": interface.inputs, "output": interface.outputs}
    for side, tensors in sides.items():
        for number, (tensor_name, tensor) in enumerate(tensors.items()):
            parameter = f"{side}{number}"
            parameters.append(f"{'const ' if side == 'input' else ''}{_c_type(tensor)} *{parameter}")
            lengths.append(f"#define {name}_{parameter}_length {_length(tensor)}")
            note = ", not read" if side == "input" and tensor_name not in interface.network.inputs else ""
            lines.append(f"{parameter:9} {_quoted(tensor_name)}: {_described(tensor)}{note}")
    for output, input, tensor in interface.state:
        lines.append(f"{'state':9} {_quoted(output)} becomes {_quoted(input)} in the next run: {_described(tensor)}")
    return _TEMPLATE.format(
        name=name,
        platform=platform.title,
        suffix=platform.suffix,
        lengths="\n".join(lengths),
        tensors="\n".join(f"   {line}" for line in lines),
        parameters=(", " if len(parameters) <= 3 else ",\n    ").join(parameters),
    )


def _c_type(tensor: TensorDesc) -> str:
    return _C_TYPES.get(tensor.DataType) or f"{tensor.DataType.name.lower()}_t"


def _length(tensor: TensorDesc) -> int:
    return byte_extent(tensor) // math.ceil(bit_width(tensor.DataType) / 8)


def _described(tensor: TensorDesc) -> str:
    text = f"{tensor.DataType.name.lower()} {list(tensor.Sizes)}"
    if strides_of(tensor) != strides_of(TensorDesc(tensor.DataType, tensor.Sizes)):
        text += f" with strides {list(strides_of(tensor))}"
    if bit_width(tensor.DataType) < 8:
        text += ", two to a byte with the first in the low bits"
    return text


def _quoted(name: str) -> str:
    return '"' + _UNSAFE_IN_A_COMMENT.sub(lambda match: f"{{U+{ord(match[0]):04X}}}", name) + '"'
