"""From a finished graph to a loaded plan."""

from collections.abc import Mapping
from dataclasses import replace

from anydml.backends.interface import Backend, Executable
from anydml.compiler import compile_program
from anydml.core.arrays import Array
from anydml.core.constants import shared_constant
from anydml.core.enums import ExecutionFlags
from anydml.core.tensor import byte_extent
from anydml.graphs.lowering import lower
from anydml.graphs.network import Edge, Network
from anydml.graphs.passes.channels_last import with_channels_last
from anydml.graphs.passes.fold_batch_norm import fold_batch_norms
from anydml.ir.plan import AnyStep
from anydml.ir.program import Program


def compile_network(
    network: Network, constants: Mapping[str, Array], backend: Backend[AnyStep], optimize: bool, flags: ExecutionFlags
) -> Executable:
    """The executable takes the inputs, less the constants, and then the outputs."""
    return compile_program(network_program(network, constants, optimize).permitted(flags), {}, backend, fusing=optimize)


def network_program(network: Network, constants: Mapping[str, Array], optimize: bool) -> Program:
    """Without `optimize` each node runs as it was given, which makes the reference device a check on the passes."""
    network = _with_inputs_as_constants(network, constants)
    if optimize:
        network = with_channels_last(fold_batch_norms(network))
    return lower(network)


def _with_inputs_as_constants(network: Network, constants: Mapping[str, Array]) -> Network:
    if not constants:
        return network
    fixed = {
        network.inputs[name].edge: Edge(name, shared_constant(array, byte_extent(network.tensor(name))))
        for name, array in constants.items()
    }
    return Network(
        tuple(replace(n, edges={name: fixed.get(e, e) for name, e in n.edges.items()}) for n in network.nodes),
        {name: port for name, port in network.inputs.items() if name not in constants},
        {name: port._replace(edge=fixed.get(port.edge, port.edge)) for name, port in network.outputs.items()},
    )
