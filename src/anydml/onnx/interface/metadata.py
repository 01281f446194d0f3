"""What a session tells of its model."""

from dataclasses import dataclass

from anydml.onnx.model.structure import OnnxModel
from anydml.onnx.model.types import Declaration


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, as the model declares it. The shape of one of unknown rank is empty."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def node_arg(declared: Declaration) -> NodeArg:
    return NodeArg(declared.name, declared.type_name, [] if "seq" in declared.containers else [*(declared.shape or ())])


def metadata_of(model: OnnxModel) -> ModelMetadata:
    header = model.header
    return ModelMetadata(
        producer_name=header.producer_name,
        graph_name=model.graph_name,
        graph_description=model.graph_description,
        domain=header.domain,
        description=header.doc_string,
        version=header.model_version,
        custom_metadata_map={entry.key: entry.value for entry in header.metadata_props},
    )
