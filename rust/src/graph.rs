//! Builds a `DML_GRAPH_DESC` node by node.

use std::ffi::{c_void, CString};
use std::ptr::{from_ref, null, null_mut};
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::buffer::private::Source;
use crate::buffer::Input;
use crate::error::{c_string, check, Error, Result};
use crate::operator::{Handle, Operator, Options};
use crate::slots::{Slot, Slots};
use crate::sys::*;

/// An input of a [`Graph`], a constant, or an output of one of its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    graph: u64,
    origin: Origin,
}

impl Value {
    /// For a tensor that is absent from a node's description.
    pub const ABSENT: Self = Self { graph: 0, origin: Origin::Absent };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    Absent,
    Input(usize),
    Node { node: usize, output: usize },
}

/// Destroys an `IDMLOperator` when it is dropped.
#[derive(Debug)]
struct NodeHandle(IDMLOperator);

// SAFETY: Any thread may call the library.
unsafe impl Send for NodeHandle {}
// SAFETY: Compiling a graph only reads its operators.
unsafe impl Sync for NodeHandle {}

impl Drop for NodeHandle {
    fn drop(&mut self) {
        // SAFETY: The pointer is null or a live operator, which nothing else holds.
        unsafe { anydml_destroy_operator(self.0) }
    }
}

#[derive(Debug)]
enum Node {
    Constant { bytes: Vec<u8>, data_type: DML_TENSOR_DATA_TYPE },
    Operator { handle: NodeHandle, name: CString, slots: Slots, inputs: Vec<Origin> },
}

/// Operators that are compiled together, into one [`Operator`].
///
/// An edge between two nodes carries bytes, which the receiving tensor reads with its own type, sizes and strides.
#[derive(Debug)]
pub struct Graph {
    id: u64,
    input_count: usize,
    nodes: Vec<Node>,
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), input_count: 0, nodes: Vec::new() }
    }

    /// Adds an input. A dispatch takes the inputs' buffers in the order of these calls.
    pub fn input(&mut self) -> Value {
        self.input_count += 1;
        Value { graph: self.id, origin: Origin::Input(self.input_count - 1) }
    }

    /// Adds a copy of the data as a constant. It must have the data type of the tensors that read it.
    pub fn constant(&mut self, data: &dyn Input) -> Result<Value> {
        let buffer = match data.source() {
            Source::Buffer(buffer) if buffer.memory.size > 0 => buffer,
            _ => return Err(Error::invalid_argument("A constant has no data; expected one element or more.".into())),
        };
        // SAFETY: The memory is a borrowed slice of elements, which have no padding.
        let bytes = unsafe { slice::from_raw_parts(buffer.memory.data.cast(), buffer.memory.size) };
        let value = self.next_value(0);
        self.nodes.push(Node::Constant { bytes: bytes.to_vec(), data_type: buffer.data_type });
        Ok(value)
    }

    /// Checks and copies a description, and adds it as a node, which errors call by its name.
    ///
    /// It takes a value for each input and returns one for each output, in the order of a dispatch's buffers. An
    /// absent tensor has [`Value::ABSENT`].
    ///
    /// # Safety
    ///
    /// As for [`Operator::compile`].
    pub unsafe fn node(
        &mut self,
        name: &str,
        desc: impl Into<DML_OPERATOR_DESC>,
        inputs: &[Value],
    ) -> Result<Vec<Value>> {
        let (desc, mut handle) = (desc.into(), NodeHandle(null_mut()));
        // SAFETY: The caller vouches for the description, and its slots are read only once the library has accepted it.
        let slots = unsafe {
            check(anydml_create_operator(&desc, &mut handle.0))?;
            Slots::read(&desc, Some(name))?
        };
        if inputs.len() != slots.inputs.len() {
            let (actual, expected) = (inputs.len(), slots.inputs.len());
            let why = "A tensor that is absent keeps its slot, with Value::ABSENT.";
            return Err(Error::invalid_argument(format!("{name:?} has {actual} inputs; expected {expected}.\n{why}")));
        }
        for (slot, value) in slots.inputs.iter().zip(inputs) {
            self.check_edge(value, slot)?;
        }
        let name = c_string("A node's name", name)?;
        let value =
            |(output, slot): (usize, &Slot)| if slot.is_absent() { Value::ABSENT } else { self.next_value(output) };
        let outputs = slots.outputs.iter().enumerate().map(value).collect();
        let inputs = inputs.iter().map(|value| value.origin).collect();
        self.nodes.push(Node::Operator { handle, name, slots, inputs });
        Ok(outputs)
    }

    /// Compiles the nodes that these outputs depend on, for a device that [`Operator::compile`] takes.
    pub fn compile(&self, device: &str, outputs: &[Value]) -> Result<Operator> {
        self.compile_with(device, outputs, Options::default())
    }

    /// As [`compile`](Self::compile), with options.
    pub fn compile_with(&self, device: &str, outputs: &[Value], options: Options) -> Result<Operator> {
        let device = c_string("The device", device)?;
        let slots = Slots { inputs: self.input_slots(), outputs: self.output_slots(outputs)? };
        let (input_edges, intermediate_edges) = self.edges_into_nodes();
        let output_edges = output_edges(outputs);
        let bodies: Vec<_> = self.nodes.iter().map(Node::body).collect();

        let nodes: Vec<_> = bodies.iter().map(NodeBody::desc).collect();
        let input_edges = edge_descs(DML_GRAPH_EDGE_TYPE_INPUT, &input_edges);
        let output_edges = edge_descs(DML_GRAPH_EDGE_TYPE_OUTPUT, &output_edges);
        let intermediate_edges = edge_descs(DML_GRAPH_EDGE_TYPE_INTERMEDIATE, &intermediate_edges);
        let desc = DML_GRAPH_DESC {
            InputCount: to_u32(self.input_count),
            OutputCount: to_u32(outputs.len()),
            NodeCount: to_u32(nodes.len()),
            Nodes: nodes.as_ptr(),
            InputEdgeCount: to_u32(input_edges.len()),
            InputEdges: input_edges.as_ptr(),
            OutputEdgeCount: to_u32(output_edges.len()),
            OutputEdges: output_edges.as_ptr(),
            IntermediateEdgeCount: to_u32(intermediate_edges.len()),
            IntermediateEdges: intermediate_edges.as_ptr(),
        };
        let mut handle = Handle(null_mut());
        // SAFETY: All that the description points to belongs to `self` or to this function.
        check(unsafe { anydml_compile_graph(device.as_ptr(), &desc, &options.into(), &mut handle.0) })?;
        Ok(Operator { handle, slots })
    }

    /// An output of the node that is about to be added.
    fn next_value(&self, output: usize) -> Value {
        Value { graph: self.id, origin: Origin::Node { node: self.nodes.len(), output } }
    }

    /// The node that makes a value, if any, with the index of its output. It refuses a value of another graph.
    fn producer(&self, subject: &str, value: &Value) -> Result<Option<(&Node, usize)>> {
        if value.graph != self.id && *value != Value::ABSENT {
            return Err(Error::invalid_argument(format!(
                "{subject} is a value of another graph; expected this one's."
            )));
        }
        Ok(match value.origin {
            Origin::Node { node, output } => Some((&self.nodes[node], output)),
            Origin::Absent | Origin::Input(_) => None,
        })
    }

    /// Checks the value that a node's input is given. The library checks its size when the graph is compiled.
    fn check_edge(&self, value: &Value, slot: &Slot) -> Result<()> {
        if (*value == Value::ABSENT) != slot.is_absent() {
            let problem = match value.origin {
                Origin::Absent => "is Value::ABSENT; expected a value, since the description has that tensor",
                _ => "has a value; expected Value::ABSENT, since the description lacks that tensor",
            };
            return Err(Error::invalid_argument(format!("{} {problem}.", slot.name)));
        }
        match self.producer(&slot.name, value)? {
            Some((Node::Constant { data_type, .. }, _)) => slot.check(*data_type),
            _ => Ok(()),
        }
    }

    fn input_slots(&self) -> Vec<Slot> {
        let slot = |n| Slot { name: format!("GRAPH: input{n}"), data_types: Vec::new() };
        let mut graph_slots: Vec<_> = (0..self.input_count).map(slot).collect();
        for node in &self.nodes {
            let Node::Operator { slots, inputs, .. } = node else { continue };
            for (slot, origin) in slots.inputs.iter().zip(inputs) {
                if let Origin::Input(n) = *origin {
                    graph_slots[n].data_types.extend(&slot.data_types);
                }
            }
        }
        for slot in &mut graph_slots {
            slot.data_types.sort_unstable();
            slot.data_types.dedup();
        }
        graph_slots
    }

    fn output_slots(&self, outputs: &[Value]) -> Result<Vec<Slot>> {
        let slot = |(n, value)| {
            let name = format!("GRAPH: output{n}");
            match self.producer(&name, value)? {
                Some((Node::Operator { slots, .. }, output)) => {
                    Ok(Slot { name, data_types: slots.outputs[output].data_types.clone() })
                }
                _ => Err(Error::invalid_argument(format!("{name} comes from no operator; expected a node's output."))),
            }
        };
        outputs.iter().enumerate().map(slot).collect()
    }

    fn edges_into_nodes(&self) -> (Vec<DML_INPUT_GRAPH_EDGE_DESC>, Vec<DML_INTERMEDIATE_GRAPH_EDGE_DESC>) {
        let (mut from_inputs, mut from_nodes) = (Vec::new(), Vec::new());
        for (to_node, node) in self.nodes.iter().enumerate() {
            let Node::Operator { inputs, .. } = node else { continue };
            for (to_input, origin) in inputs.iter().enumerate() {
                match *origin {
                    Origin::Absent => {}
                    Origin::Input(input) => from_inputs.push(DML_INPUT_GRAPH_EDGE_DESC {
                        GraphInputIndex: to_u32(input),
                        ToNodeIndex: to_u32(to_node),
                        ToNodeInputIndex: to_u32(to_input),
                        Name: null(),
                    }),
                    Origin::Node { node, output } => from_nodes.push(DML_INTERMEDIATE_GRAPH_EDGE_DESC {
                        FromNodeIndex: to_u32(node),
                        FromNodeOutputIndex: to_u32(output),
                        ToNodeIndex: to_u32(to_node),
                        ToNodeInputIndex: to_u32(to_input),
                        Name: null(),
                    }),
                }
            }
        }
        (from_inputs, from_nodes)
    }
}

/// The struct that a `DML_GRAPH_NODE_DESC` points to.
enum NodeBody {
    Constant(DML_CONSTANT_DATA_GRAPH_NODE_DESC),
    Operator(DML_OPERATOR_GRAPH_NODE_DESC),
}

impl Node {
    fn body(&self) -> NodeBody {
        match self {
            Self::Constant { bytes, .. } => NodeBody::Constant(DML_CONSTANT_DATA_GRAPH_NODE_DESC {
                Data: bytes.as_ptr().cast(),
                DataSize: bytes.len(),
                Name: null(),
            }),
            Self::Operator { handle, name, .. } => {
                NodeBody::Operator(DML_OPERATOR_GRAPH_NODE_DESC { Operator: handle.0, Name: name.as_ptr().cast() })
            }
        }
    }
}

impl NodeBody {
    fn desc(&self) -> DML_GRAPH_NODE_DESC {
        match self {
            Self::Constant(body) => DML_GRAPH_NODE_DESC { Type: DML_GRAPH_NODE_TYPE_CONSTANT, Desc: address(body) },
            Self::Operator(body) => DML_GRAPH_NODE_DESC { Type: DML_GRAPH_NODE_TYPE_OPERATOR, Desc: address(body) },
        }
    }
}

fn output_edges(outputs: &[Value]) -> Vec<DML_OUTPUT_GRAPH_EDGE_DESC> {
    let edge = |(index, value): (usize, &Value)| match value.origin {
        Origin::Node { node, output } => Some(DML_OUTPUT_GRAPH_EDGE_DESC {
            FromNodeIndex: to_u32(node),
            FromNodeOutputIndex: to_u32(output),
            GraphOutputIndex: to_u32(index),
            Name: null(),
        }),
        Origin::Absent | Origin::Input(_) => None,
    };
    outputs.iter().enumerate().filter_map(edge).collect()
}

fn edge_descs<T>(kind: DML_GRAPH_EDGE_TYPE, edges: &[T]) -> Vec<DML_GRAPH_EDGE_DESC> {
    edges.iter().map(|edge| DML_GRAPH_EDGE_DESC { Type: kind, Desc: address(edge) }).collect()
}

fn address<T>(value: &T) -> *const c_void {
    from_ref(value).cast()
}

/// Saturates, so that the library refuses a number that is too large.
fn to_u32(number: usize) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}
