//! What a dispatch takes, and what it refuses.

use anydml::{Absent, Bits, Element, InPlace, Input, Output};

use crate::*;

#[test]
fn any_container_of_elements_is_a_buffer() {
    let op = leaky_relu("cpu");
    let longer = [9.0, -2.0, -1.0, 0.0, 3.0, 9.0_f32];
    let inputs: [&dyn Input; 5] = [&X, &X.to_vec(), &Box::<[f32]>::from(X), &&longer[1..], &Some(&X)];
    for input in inputs {
        let mut y = vec![7_f32; 7];
        op.dispatch(&[input], &mut [&mut &mut y[1..]]).unwrap();
        assert_eq!(y, [7.0, -0.5, -0.25, 0.0, 3.0, 7.0, 7.0]);
    }
}

#[test]
fn one_call_takes_several_element_types() {
    let condition = TensorDesc::new(DML_TENSOR_DATA_TYPE_UINT8, &[4]);
    let numbers = TensorDesc::new(DML_TENSOR_DATA_TYPE_INT64, &[4]);
    let desc = DML_ELEMENT_WISE_IF_OPERATOR_DESC {
        ConditionTensor: &*condition,
        ATensor: &*numbers,
        BTensor: &*numbers,
        OutputTensor: &*numbers,
    };
    let op = unsafe { Operator::compile("cpu", &desc) }.unwrap();
    let (a, b, mut y) = ([1, 2, 3, i64::MAX], [-1, i64::MIN, -3, -4], [0_i64; 4]);
    op.dispatch(&[&[1_u8, 0, 0, 1], &a, &b], &mut [&mut y]).unwrap();
    assert_eq!(y, [1, i64::MIN, -3, i64::MAX]);

    let beginning = "ELEMENT_WISE_IF: BTensor is bound to type UINT64; expected INT64.";
    assert_refused(op.dispatch(&[&[0_u8; 4], &a, &[0_u64; 4]], &mut [&mut y]), beginning);
}

#[test]
fn each_number_type_has_its_data_type() {
    fn assert_casts_to<T: Element + Default + PartialEq + std::fmt::Debug>(data_type: i32, expected: [T; 2]) {
        let (from, to) = (floats(&[2]), TensorDesc::new(data_type, &[2]));
        let desc = DML_CAST_OPERATOR_DESC { InputTensor: &*from, OutputTensor: &*to };
        let (op, mut y) = (unsafe { Operator::compile("reference", &desc) }.unwrap(), [T::default(); 2]);
        op.dispatch(&[&[3_f32, 100.0]], &mut [&mut y]).unwrap();
        assert_eq!(y, expected);
    }
    assert_casts_to(DML_TENSOR_DATA_TYPE_FLOAT64, [3_f64, 100.0]);
    assert_casts_to(DML_TENSOR_DATA_TYPE_INT8, [3_i8, 100]);
    assert_casts_to(DML_TENSOR_DATA_TYPE_INT16, [3_i16, 100]);
    assert_casts_to(DML_TENSOR_DATA_TYPE_INT32, [3_i32, 100]);
    assert_casts_to(DML_TENSOR_DATA_TYPE_INT64, [3_i64, 100]);
    assert_casts_to(DML_TENSOR_DATA_TYPE_UINT8, [3_u8, 100]);
    assert_casts_to(DML_TENSOR_DATA_TYPE_UINT16, [3_u16, 100]);
    assert_casts_to(DML_TENSOR_DATA_TYPE_UINT32, [3_u32, 100]);
    assert_casts_to(DML_TENSOR_DATA_TYPE_UINT64, [3_u64, 100]);
}

#[test]
fn a_slice_is_never_read_or_written_as_another_type() {
    let (op, mut y, mut integers) = (leaky_relu("cpu"), [7_f32; 4], [7_i32; 4]);
    let doubles = [-2.0, -1.0, 0.0, 3.0];
    let beginning = "ACTIVATION_LEAKY_RELU: InputTensor is bound to type FLOAT64; expected FLOAT32.";
    assert_refused(op.dispatch(&[&doubles], &mut [&mut y]), beginning);
    assert_refused(op.dispatch(&[&Some(doubles)], &mut [&mut y]), beginning);
    let beginning = "ACTIVATION_LEAKY_RELU: OutputTensor is bound to type INT32; expected FLOAT32.";
    assert_refused(op.dispatch(&[&X], &mut [&mut integers]), beginning);
    assert_eq!((y, integers), ([7.0; 4], [7; 4]));
}

#[test]
fn raw_bytes_bind_to_any_tensor_at_any_address() {
    let bytes_of = |numbers: [f32; 4]| numbers.map(f32::to_ne_bytes).concat();
    let (x, mut y) = ([vec![0], bytes_of(X)].concat(), vec![0_u8; 19]);
    leaky_relu("cpu").dispatch(&[&&x[1..]], &mut [&mut &mut y[3..]]).unwrap();
    assert_eq!(y[3..], bytes_of(LEAKY_X));
}

#[test]
fn float16_takes_bits_or_an_element_type_of_the_callers() {
    #[derive(Clone, Copy)]
    #[repr(transparent)]
    struct Half(u16);
    unsafe impl Element for Half {
        const DATA_TYPE: DML_TENSOR_DATA_TYPE = DML_TENSOR_DATA_TYPE_FLOAT16;
    }
    let tensor = TensorDesc::new(DML_TENSOR_DATA_TYPE_FLOAT16, &[2]);
    let op = unsafe { Operator::compile("cpu", &leaky_relu_desc(&tensor)) }.unwrap();
    let (minus_two, minus_half, one) = (0xC000_u16, 0xB800_u16, 0x3C00_u16);
    let (x, mut y, mut halves) = ([minus_two, one], [0_u16; 2], [Half(0); 2]);

    let beginning = "ACTIVATION_LEAKY_RELU: InputTensor is bound to type UINT16; expected FLOAT16.";
    assert_refused(op.dispatch(&[&x], &mut [&mut halves]), beginning);
    op.dispatch(&[&Bits(&x)], &mut [&mut halves]).unwrap();
    op.dispatch(&[&x.map(Half)], &mut [&mut Bits(&mut y)]).unwrap();
    assert_eq!([y, halves.map(|half| half.0)], [[minus_half, one]; 2]);
}

#[test]
fn wrong_counts_and_sizes_are_refused() {
    let (op, mut y) = (leaky_relu("cpu"), [7_f32; 4]);
    let too_short = "ACTIVATION_LEAKY_RELU: InputTensor has a buffer of byte size";
    assert_refused(op.dispatch(&[&&X[..3]], &mut [&mut y]), &format!("{too_short} 12; expected at least 16."));
    assert_refused(op.dispatch(&[&&X[..0]], &mut [&mut y]), &format!("{too_short} 0;"));
    assert_refused(op.dispatch(&[&X], &mut [&mut &mut y[..3]]), "ACTIVATION_LEAKY_RELU: OutputTensor has a buffer");
    assert_refused(op.dispatch(&[&Absent], &mut [&mut y]), "ACTIVATION_LEAKY_RELU: InputTensor");
    assert_refused(op.dispatch(&[&X], &mut [&mut Absent]), "ACTIVATION_LEAKY_RELU: OutputTensor");
    assert_refused(op.dispatch(&[&[0_i32], &X], &mut [&mut y]), "ACTIVATION_LEAKY_RELU: inputs has count 2;");
    assert_refused(op.dispatch(&[&X], &mut []), "ACTIVATION_LEAKY_RELU: outputs has count 0; expected 1.");
    assert_eq!(y, [7.0; 4]);
    op.dispatch(&[&X], &mut [&mut y]).unwrap();
    assert_eq!(y, LEAKY_X);
}

#[test]
fn an_absent_tensor_keeps_its_slot() {
    let square = floats(&[1, 1, 2, 2]);
    let desc = DML_GEMM_OPERATOR_DESC {
        ATensor: &*square,
        BTensor: &*square,
        OutputTensor: &*square,
        Alpha: 1.0,
        ..Default::default()
    };
    let op = unsafe { Operator::compile("reference", &desc) }.unwrap();
    let (a, b) = ([1_f32, 2.0, 3.0, 4.0], [5_f32, 6.0, 7.0, 8.0]);
    for absent in [&Absent as &dyn Input, &None::<Vec<f32>>] {
        let mut y = [0_f32; 4];
        op.dispatch(&[&a, &b, absent], &mut [&mut y]).unwrap();
        assert_eq!(y, [19.0, 22.0, 43.0, 50.0]);
    }
    assert_refused(op.dispatch(&[&a, &b, &a], &mut [&mut [0_f32; 4]]), "GEMM: CTensor");
}

#[test]
fn an_array_field_takes_a_buffer_for_each_tensor() {
    let (whole, part) = (floats(&[40]), floats(&[2]));
    let parts = [*part; 20];
    let desc =
        DML_SPLIT_OPERATOR_DESC { InputTensor: &*whole, OutputCount: 20, OutputTensors: parts.as_ptr(), Axis: 0 };
    let op = unsafe { Operator::compile("reference", &desc) }.unwrap();
    let (x, mut pairs, mut doubles) = (Vec::from_iter((0..40_u8).map(f32::from)), [[0_f32; 2]; 20], [0_f64; 2]);

    let mut outputs: Vec<_> = pairs.iter_mut().map(|pair| pair as &mut dyn Output).collect();
    op.dispatch(&[&x], &mut outputs).unwrap();
    outputs[19] = &mut doubles;
    assert_refused(op.dispatch(&[&x], &mut outputs), "SPLIT: OutputTensors[19] is bound to type FLOAT64;");
    assert_eq!(pairs.concat(), x);
}

#[test]
fn an_input_may_be_the_memory_of_an_output() {
    let (op, mut x) = (leaky_relu("cpu"), X);
    op.dispatch(&[&InPlace(0)], &mut [&mut x]).unwrap();
    assert_eq!(x, LEAKY_X);
    assert_refused(op.dispatch(&[&InPlace(1)], &mut [&mut x]), "An input is InPlace(1); expected an index below 1");
}

#[test]
fn in_place_is_refused_where_it_would_be_wrong() {
    let (rows, columns) =
        (floats(&[2, 2]), TensorDesc::strided(DML_TENSOR_DATA_TYPE_FLOAT32, &[2, 2], &[1, 2]).unwrap());
    let integers = TensorDesc::new(DML_TENSOR_DATA_TYPE_INT32, &[2, 2]);
    let mut x = X;
    for (input, beginning) in [
        (columns, "CAST: OutputTensor overlaps InputTensor;"),
        (integers, "CAST: InputTensor is bound to type FLOAT32; expected INT32."),
    ] {
        let desc = DML_CAST_OPERATOR_DESC { InputTensor: &*input, OutputTensor: &*rows };
        let op = unsafe { Operator::compile("reference", &desc) }.unwrap();
        assert_refused(op.dispatch(&[&InPlace(0)], &mut [&mut x]), beginning);
    }
    assert_eq!(x, X);
}

#[test]
fn no_index_reaches_outside_a_slice() {
    let (data, indices) = (floats(&[4]), TensorDesc::new(DML_TENSOR_DATA_TYPE_INT64, &[4]));
    let (data, indices) = (&*data, &*indices);
    let gather =
        DML_GATHER_ELEMENTS_OPERATOR_DESC { InputTensor: data, IndicesTensor: indices, OutputTensor: data, Axis: 0 };
    let scatter = DML_SCATTER_OPERATOR_DESC {
        InputTensor: data,
        IndicesTensor: indices,
        UpdatesTensor: data,
        OutputTensor: data,
        Axis: 0,
    };
    let (x, wild, mut y) = ([9_f32, 1.0, 2.0, 3.0, 4.0, 9.0], [4, -5, i64::MAX, i64::MIN], [7_f32; 6]);

    let op = unsafe { Operator::compile("cpu", &gather) }.unwrap();
    op.dispatch(&[&&x[1..5], &wild], &mut [&mut &mut y[1..5]]).unwrap();
    assert_eq!(y, [7.0, 4.0, 1.0, 4.0, 1.0, 7.0]);
    let op = unsafe { Operator::compile("cpu", &scatter) }.unwrap();
    op.dispatch(&[&&x[1..5], &wild, &X], &mut [&mut &mut y[1..5]]).unwrap();
    assert_eq!(y, [7.0, 1.0, 2.0, 3.0, 4.0, 7.0]);
}
