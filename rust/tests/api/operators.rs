//! Compiling, initialising, sharing and dropping an operator.

use std::thread;

use anydml::{Absent, Options};

use crate::*;

#[test]
fn an_error_has_the_librarys_message_and_hresult() {
    let (four, five) = (floats(&[4]), floats(&[5]));
    let error = unsafe { Operator::compile("cpu", &add_desc(&four, &five, &four)) }.unwrap_err();
    assert_eq!(error.hresult() as u32, 0x80070057);
    assert!(error.message().starts_with("ELEMENT_WISE_ADD: BTensor has sizes (5,); expected (4,)."), "{error}");
    assert_eq!(format!("{error:?}"), format!("0x80070057: {}", error.message()));
    let boxed: Box<dyn std::error::Error + Send + Sync> = error.clone().into();
    assert_eq!(boxed.to_string(), error.message());
}

#[test]
fn bad_descriptions_and_devices_are_refused() {
    let compile = |device, tensor: TensorDesc| unsafe { Operator::compile(device, &leaky_relu_desc(&tensor)) };
    assert_refused(compile("tpu", floats(&[4])), "The device is 'tpu'");
    assert_refused(compile("cpu\0x", floats(&[4])), "The device is \"cpu\\0x\"; expected no NUL");
    assert_refused(compile("cpu", floats(&[])), "ACTIVATION_LEAKY_RELU: InputTensor.DimensionCount is 0;");
    assert_refused(compile("cpu", TensorDesc::new(99, &[4])), "ACTIVATION_LEAKY_RELU: InputTensor.DataType is 99;");
    let empty = TensorDesc::strided(DML_TENSOR_DATA_TYPE_FLOAT32, &[0], &[1]).unwrap();
    for tensor in [floats(&[0]), empty, floats(&[u32::MAX; 4])] {
        assert_refused(compile("cpu", tensor), "ACTIVATION_LEAKY_RELU: InputTensor has");
    }
    assert_refused(TensorDesc::strided(DML_TENSOR_DATA_TYPE_FLOAT32, &[2, 2], &[1]), "Strides has length 1;");

    let without_tensors = DML_JOIN_OPERATOR_DESC { InputCount: 3, ..Default::default() };
    assert_refused(unsafe { Operator::compile("cpu", &without_tensors) }, "JOIN: InputTensors is null;");
    assert_refused(unsafe { Operator::compile("cpu", DML_OPERATOR_DESC::default()) }, "Type is 0;");
}

#[test]
fn options_reach_the_library() {
    let tensor = floats(&[4]);
    let compile = |options| unsafe { Operator::compile_with("cpu", &leaky_relu_desc(&tensor), options) };
    assert_refused(compile(Options { flags: 1 << 20, ..Default::default() }), "flags");
    assert_refused(compile(Options { threads: u32::MAX, ..Default::default() }), "threads");

    #[repr(align(16))]
    struct Aligned([f32; 5]);
    let strict = compile(Options { strict: true, threads: 1, ..Default::default() }).unwrap();
    let (x, mut y) = (Aligned([-2.0, -1.0, 0.0, 3.0, 0.0]), Aligned([0.0; 5]));
    strict.dispatch(&[&x.0], &mut [&mut y.0]).unwrap();
    assert_eq!(y.0[..4], LEAKY_X);
    let beginning = "ACTIVATION_LEAKY_RELU: InputTensor starts at an address 4 bytes past a multiple of 16";
    assert_refused(strict.dispatch(&[&&x.0[1..]], &mut [&mut y.0]), beginning);
}

#[test]
fn owned_inputs_are_copied_and_can_be_replaced() {
    let matrix = floats(&[2, 2]);
    let row = TensorDesc::strided(DML_TENSOR_DATA_TYPE_FLOAT32, &[2, 2], &[0, 1]).unwrap().owned_by_dml();
    for device in ["cpu", "reference"] {
        let mut op = unsafe { Operator::compile(device, &add_desc(&matrix, &row, &matrix)) }.unwrap();
        let mut y = [0_f32; 4];
        assert_refused(op.dispatch(&[&X, &Absent], &mut [&mut y]), "ELEMENT_WISE_ADD: op is not initialised");

        for [b0, b1] in [[10_f32, 20.0], [1.0, 2.0]] {
            let mut bias = vec![b0, b1];
            op.initialize(&[&Absent, &bias]).unwrap();
            bias.fill(f32::NAN);
            assert_refused(op.initialize(&[&Absent, &[0, 0]]), "ELEMENT_WISE_ADD: BTensor is bound to type INT32;");
            assert_refused(op.initialize(&[&Absent, &[0_f32]]), "ELEMENT_WISE_ADD: BTensor has a buffer");
            op.dispatch(&[&X, &Absent], &mut [&mut y]).unwrap();
            assert_eq!(y, [X[0] + b0, X[1] + b1, X[2] + b0, X[3] + b1]);
        }
    }
}

#[test]
fn threads_share_an_operator_and_each_gets_its_own_errors() {
    for device in ["cpu", "reference"] {
        let op = leaky_relu(device);
        thread::scope(|scope| {
            for length in 0..4 {
                let op = &op;
                scope.spawn(move || {
                    let (scale, mut y) = (length as f32 + 1.0, [0_f32; 4]);
                    let refusal =
                        format!("ACTIVATION_LEAKY_RELU: InputTensor has a buffer of byte size {};", 4 * length);
                    for _ in 0..50 {
                        op.dispatch(&[&X.map(|x| x * scale)], &mut [&mut y]).unwrap();
                        assert_eq!(y, LEAKY_X.map(|y| y * scale));
                        assert_refused(op.dispatch(&[&&X[..length]], &mut [&mut y]), &refusal);
                    }
                });
            }
        });
        thread::spawn(move || drop(op)).join().unwrap();
    }
}

#[test]
fn dropping_an_operator_frees_its_weights() {
    const MIB: usize = 1 << 20;
    let resident_bytes = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find(|line| line.starts_with("VmRSS:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() * 1024
    };
    let (weights, tensor) = (vec![1_f32; 32 * MIB], floats(&[32 * MIB as u32]));
    let mut op =
        unsafe { Operator::compile("reference", &add_desc(&tensor, &tensor.owned_by_dml(), &tensor)) }.unwrap();
    op.initialize(&[&Absent, &weights]).unwrap();
    let before = resident_bytes();
    drop(op);
    assert!(resident_bytes() + 64 * MIB < before);
}
