//! Building and running graphs.

use anydml::{Absent, Graph, Input, Value};

use crate::*;

#[test]
fn a_graph_runs_after_its_builder_is_gone() {
    let (tensor, half) = (floats(&[4]), floats(&[2]));
    let (weight, halves) = (tensor.owned_by_dml(), [*half; 2]);
    let split =
        DML_SPLIT_OPERATOR_DESC { InputTensor: &*tensor, OutputCount: 2, OutputTensors: halves.as_ptr(), Axis: 0 };
    let mut graph = Graph::new();
    let (x, _unused, w) = (graph.input(), graph.input(), graph.input());
    let mut tens = vec![10_f32, 20.0, 30.0, 40.0];
    let constant = graph.constant(&tens).unwrap();
    tens.fill(0.0);
    let outputs = unsafe {
        let leaky = graph.node("leaky", &leaky_relu_desc(&tensor), &[x]).unwrap()[0];
        let shifted = graph.node("shift", &add_desc(&tensor, &tensor, &tensor), &[leaky, constant]).unwrap()[0];
        let sum = graph.node("sum", &add_desc(&tensor, &weight, &tensor), &[shifted, w]).unwrap()[0];
        [graph.node("split", &split, &[sum]).unwrap()[1], leaky]
    };
    let mut op = std::thread::spawn(move || graph.compile("cpu", &outputs)).join().unwrap().unwrap();

    let (mut second_half, mut leaky) = ([0_f32; 2], [0_f32; 4]);
    op.initialize(&[&Absent, &Absent, &[100_f32, 200.0, 300.0, 400.0]]).unwrap();
    op.dispatch(&[&X, &[0_i64], &Absent], &mut [&mut second_half, &mut leaky]).unwrap();
    assert_eq!((second_half, leaky), ([330.0, 443.0], LEAKY_X));

    let beginning = "GRAPH: input0 is bound to type INT32; expected FLOAT32.";
    assert_refused(op.dispatch(&[&[0; 4], &Absent, &Absent], &mut [&mut second_half, &mut leaky]), beginning);
    let beginning = "GRAPH: output1 is bound to type UINT32; expected FLOAT32.";
    assert_refused(op.dispatch(&[&X, &Absent, &Absent], &mut [&mut second_half, &mut [0_u32; 4]]), beginning);
}

#[test]
fn an_input_that_is_read_as_two_types_takes_only_bytes() {
    let (numbers, bits) = (floats(&[4]), TensorDesc::new(DML_TENSOR_DATA_TYPE_UINT32, &[4]));
    let not = DML_ELEMENT_WISE_BIT_NOT_OPERATOR_DESC { InputTensor: &*bits, OutputTensor: &*bits };
    let mut graph = Graph::new();
    let x = graph.input();
    let outputs = unsafe { [graph.node("leaky", &leaky_relu_desc(&numbers), &[x]), graph.node("not", &not, &[x])] };
    let op = graph.compile("reference", &outputs.map(|values| values.unwrap()[0])).unwrap();

    let (mut leaky, mut inverted) = ([0_f32; 4], [0_u32; 4]);
    for typed in [&X as &dyn Input, &X.map(f32::to_bits)] {
        assert_refused(op.dispatch(&[typed], &mut [&mut leaky, &mut inverted]), "GRAPH: input0 is bound to type");
    }
    op.dispatch(&[&anydml::Bits(X)], &mut [&mut leaky, &mut inverted]).unwrap();
    assert_eq!((leaky, inverted), (LEAKY_X, X.map(|x| !x.to_bits())));
}

#[test]
fn threads_compile_one_graph_at_once() {
    let mut graph = Graph::new();
    let x = graph.input();
    let outputs = unsafe { graph.node("leaky", &leaky_relu_desc(&floats(&[4])), &[x]) }.unwrap();
    let run = |device| {
        let mut y = [0_f32; 4];
        graph.compile(device, &outputs).unwrap().dispatch(&[&X], &mut [&mut y]).unwrap();
        assert_eq!(y, LEAKY_X);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| run("cpu"));
        run("reference");
    });
}

#[test]
fn a_node_may_lack_a_tensor() {
    let square = floats(&[1, 1, 2, 2]);
    let (tensor, alpha) = (&*square, 2.0);
    let desc = DML_GEMM_OPERATOR_DESC {
        ATensor: tensor,
        BTensor: tensor,
        OutputTensor: tensor,
        Alpha: alpha,
        ..Default::default()
    };
    let mut graph = Graph::new();
    let x = graph.input();
    assert_refused(unsafe { graph.node("square", &desc, &[x, x]) }, "\"square\" has 2 inputs; expected 3.");
    assert_refused(unsafe { graph.node("square", &desc, &[x, x, x]) }, "GEMM \"square\": CTensor has a value;");
    let outputs = unsafe { graph.node("square", &desc, &[x, x, Value::ABSENT]) }.unwrap();
    let mut y = [0_f32; 4];
    graph.compile("reference", &outputs).unwrap().dispatch(&[&[1_f32, 2.0, 3.0, 4.0]], &mut [&mut y]).unwrap();
    assert_eq!(y, [7.0, 10.0, 15.0, 22.0].map(|y| alpha * y));
}

#[test]
fn an_absent_output_is_an_absent_value() {
    let (row, one) = (floats(&[1, 1, 1, 4]), floats(&[1, 1, 1, 1]));
    let (window, padding) = ([1, 4], [0, 0]);
    let pool = DML_MAX_POOLING1_OPERATOR_DESC {
        InputTensor: &*row,
        OutputTensor: &*one,
        DimensionCount: 2,
        Strides: window.as_ptr(),
        WindowSize: window.as_ptr(),
        StartPadding: padding.as_ptr(),
        EndPadding: padding.as_ptr(),
        ..Default::default()
    };
    let mut graph = Graph::new();
    let x = graph.input();
    let [largest, indices] = unsafe { graph.node("pool", &pool, &[x]) }.unwrap().try_into().unwrap();
    assert_eq!(indices, Value::ABSENT);
    let beginning = "ACTIVATION_LEAKY_RELU \"leaky\": InputTensor is Value::ABSENT;";
    assert_refused(unsafe { graph.node("leaky", &leaky_relu_desc(&one), &[indices]) }, beginning);

    let mut y = [0_f32];
    graph.compile("reference", &[largest]).unwrap().dispatch(&[&X], &mut [&mut y]).unwrap();
    assert_eq!(y, [X.into_iter().fold(f32::MIN, f32::max)]);
}

#[test]
fn mistakes_are_refused_and_leave_the_graph_usable() {
    let tensor = floats(&[4]);
    let desc = leaky_relu_desc(&tensor);
    let (mut graph, foreign) = (Graph::new(), Graph::new().constant(&X).unwrap());
    let (x, doubles) = (graph.input(), graph.constant(&[0_f64; 4]).unwrap());
    assert_refused(graph.constant(&Absent), "A constant has no data;");
    assert_refused(graph.constant(&&X[..0]), "A constant has no data;");

    let mut node = |name, input| unsafe { graph.node(name, &desc, &[input]) };
    assert_refused(node("a", foreign), "ACTIVATION_LEAKY_RELU \"a\": InputTensor is a value of another graph;");
    assert_refused(node("a", doubles), "ACTIVATION_LEAKY_RELU \"a\": InputTensor is bound to type FLOAT64;");
    assert_refused(node("a", Value::ABSENT), "ACTIVATION_LEAKY_RELU \"a\": InputTensor is Value::ABSENT;");
    assert_refused(node("a\0", x), "A node's name");
    let outputs = node("a", x).unwrap();

    assert_refused(graph.compile("cpu", &[]), "GRAPH: OutputCount is 0;");
    assert_refused(graph.compile("cpu", &[foreign]), "GRAPH: output0 is a value of another graph;");
    for value in [x, doubles, Value::ABSENT] {
        assert_refused(graph.compile("cpu", &[outputs[0], value]), "GRAPH: output1 comes from no operator;");
    }
    let mut y = [0_f32; 4];
    graph.compile("reference", &outputs).unwrap().dispatch(&[&X], &mut [&mut y]).unwrap();
    assert_eq!(y, LEAKY_X);
}

#[test]
fn the_library_names_a_node_whose_edge_is_too_short() {
    let mut graph = Graph::new();
    let short = graph.constant(&[1_f32]).unwrap();
    let outputs = unsafe { graph.node("première", &leaky_relu_desc(&floats(&[4])), &[short]) }.unwrap();
    assert_refused(graph.compile("cpu", &outputs), "ACTIVATION_LEAKY_RELU \"première\": InputTensor");
}
