"""The recurrent modules' forward passes for TorchScript, which cannot reach the stock ones through a subclass."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from anydml.torch.gru_formulas import gru_layer


class OneStateScript(nn.RNNBase):
    """For a GRU or an RNN."""

    @torch.jit.export  # type: ignore[untyped-decorator]
    def _script_tensor(self, input: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]:
        is_batched = input.dim() == 3
        batch_axis = 0 if self.batch_first else 1
        x = input if is_batched else input.unsqueeze(batch_axis)
        if hx is None:
            h = x.new_zeros(self.get_expected_hidden_size(x, None))
        elif is_batched:
            h = hx
        else:
            h = hx.unsqueeze(1)
        self.check_forward_args(x, h, None)
        output, final = self._script_layers(x, h)
        return (output, final) if is_batched else (output.squeeze(batch_axis), final.squeeze(1))

    @torch.jit.export  # type: ignore[untyped-decorator]
    def _script_packed(self, input: PackedSequence, hx: Tensor | None = None) -> tuple[PackedSequence, Tensor]:
        x, batch_sizes, sorted_indices, unsorted_indices = input
        if hx is None:
            h = x.new_zeros(self.get_expected_hidden_size(x, batch_sizes))
        else:
            h = self.permute_hidden(hx, sorted_indices)
        self.check_forward_args(x, h, batch_sizes)
        output, final = self._script_packed_layers(x, batch_sizes, h)
        packed = PackedSequence(output, batch_sizes, sorted_indices, unsorted_indices)
        return packed, self.permute_hidden(final, unsorted_indices)


class RnnScript(OneStateScript):
    def _script_layers(self, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        options = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional, self.batch_first
        if self.mode == "RNN_TANH":
            return torch.rnn_tanh(x, h, self._flat_weights, *options)  # type: ignore[no-any-return]
        return torch.rnn_relu(x, h, self._flat_weights, *options)  # type: ignore[no-any-return]

    def _script_packed_layers(self, x: Tensor, batch_sizes: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        options = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional
        if self.mode == "RNN_TANH":
            return torch.rnn_tanh(x, batch_sizes, h, self._flat_weights, *options)  # type: ignore[no-any-return]
        return torch.rnn_relu(x, batch_sizes, h, self._flat_weights, *options)  # type: ignore[no-any-return]


class GruScript(OneStateScript):
    """Takes `_is_stock`, `_names_and_values` and `linear_before_reset` from the module."""

    def _script_layers(self, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        if self._is_stock:
            options = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional, self.batch_first
            return torch.gru(x, h, self._flat_weights, *options)  # type: ignore[no-any-return]
        output, final = self._script_own_layers(x.transpose(0, 1) if self.batch_first else x, h, None)
        return output.transpose(0, 1) if self.batch_first else output, final

    def _script_packed_layers(self, x: Tensor, batch_sizes: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        if self._is_stock:
            options = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional
            return torch.gru(x, batch_sizes, h, self._flat_weights, *options)  # type: ignore[no-any-return]
        padded, lengths = torch._pad_packed_sequence(x, batch_sizes, False, 0.0, batch_sizes.size(0))
        output, final = self._script_own_layers(padded, h, lengths.to(x.device))
        return torch._pack_padded_sequence(output, lengths, False)[0], final

    def _script_own_layers(self, x: Tensor, h: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
        count = len(self._flat_weights) // self.num_layers
        finals: list[Tensor] = []
        for layer, state in enumerate(h.chunk(self.num_layers)):
            x = torch.dropout(x, self.dropout, self.training and layer > 0)
            weights = self._flat_weights[layer * count : (layer + 1) * count]
            x, final = gru_layer(x, state, lengths, list(self._names_and_values), self.linear_before_reset, weights)
            finals.append(final)
        return x, torch.cat(finals)


class LstmScript(nn.RNNBase):
    @torch.jit.export  # type: ignore[untyped-decorator]
    def _script_tensor(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        is_batched = input.dim() == 3
        batch_axis = 0 if self.batch_first else 1
        x = input if is_batched else input.unsqueeze(batch_axis)
        if hx is None:
            states = self._script_zeros(x, None)
        else:
            states = hx if is_batched else (hx[0].unsqueeze(1), hx[1].unsqueeze(1))
        self.check_forward_args(x, states, None)
        options = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional, self.batch_first
        output, h, c = torch.lstm(x, states, self._flat_weights, *options)
        return (output, (h, c)) if is_batched else (output.squeeze(batch_axis), (h.squeeze(1), c.squeeze(1)))

    @torch.jit.export  # type: ignore[untyped-decorator]
    def _script_packed(
        self, input: PackedSequence, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[PackedSequence, tuple[Tensor, Tensor]]:
        x, batch_sizes, sorted_indices, unsorted_indices = input
        states = self._script_zeros(x, batch_sizes) if hx is None else self.permute_hidden(hx, sorted_indices)
        self.check_forward_args(x, states, batch_sizes)
        options = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional
        output, h, c = torch.lstm(x, batch_sizes, states, self._flat_weights, *options)
        packed = PackedSequence(output, batch_sizes, sorted_indices, unsorted_indices)
        return packed, self.permute_hidden((h, c), unsorted_indices)

    def _script_zeros(self, x: Tensor, batch_sizes: Tensor | None) -> tuple[Tensor, Tensor]:
        h = x.new_zeros(self.get_expected_hidden_size(x, batch_sizes))
        return h, x.new_zeros(self.get_expected_cell_size(x, batch_sizes))
