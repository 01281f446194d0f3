"""The few changes to PyTorch itself that its tools need to take anydml's modules. None affects any other module."""

from typing import Any

from torch._dynamo import config
from torch._dynamo.variables.builder import VariableBuilder
from torch.ao.nn.intrinsic.modules import fused
from torch.ao.nn.quantized.dynamic.modules import rnn
from torch.fx.experimental import optimization

from anydml.torch.recurrent import RecurrentModule
from anydml.torch.stand_in import stock_class


def install() -> None:
    _let_the_compiler_trace_recurrences()
    # To fuse a LeakyReLU, quantise a cell or fold a BatchNorm, these ask whether `type(module) is` the stock class.
    # They use `type` for nothing else but messages.
    for file in fused, rnn, optimization:
        file.type = lambda value: stock_class(type(value))


def _let_the_compiler_trace_recurrences() -> None:
    """torch.compile breaks its graph at any instance of nn.GRU, nn.LSTM or nn.RNN, since it would unroll them."""
    wrap_module = VariableBuilder.wrap_module

    def wrap_any_module(builder: Any, value: Any) -> Any:
        if isinstance(value, RecurrentModule) and value._can_compile():
            with config.patch(allow_rnn=True):
                return wrap_module(builder, value)
        return wrap_module(builder, value)

    VariableBuilder.wrap_module = wrap_any_module
