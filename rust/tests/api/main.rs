//! The crate as its users see it. These tests are one program, so that Python starts only once.

// Every description here points to local variables, which outlive the call that reads it.
#![allow(clippy::undocumented_unsafe_blocks)]

mod allocations;
mod buffers;
mod graphs;
mod operators;
mod sys;
mod tensors;

use anydml::sys::*;
use anydml::{Operator, Result, TensorDesc};

fn floats(sizes: &[u32]) -> TensorDesc {
    TensorDesc::new(DML_TENSOR_DATA_TYPE_FLOAT32, sizes)
}

fn leaky_relu_desc(tensor: &TensorDesc) -> DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC {
    DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC { InputTensor: &**tensor, OutputTensor: &**tensor, Alpha: 0.25 }
}

fn add_desc(a: &TensorDesc, b: &TensorDesc, sum: &TensorDesc) -> DML_ELEMENT_WISE_ADD_OPERATOR_DESC {
    DML_ELEMENT_WISE_ADD_OPERATOR_DESC { ATensor: &**a, BTensor: &**b, OutputTensor: &**sum }
}

const X: [f32; 4] = [-2.0, -1.0, 0.0, 3.0];
const LEAKY_X: [f32; 4] = [-0.5, -0.25, 0.0, 3.0];

/// Maps `X` to `LEAKY_X`.
fn leaky_relu(device: &str) -> Operator {
    unsafe { Operator::compile(device, &leaky_relu_desc(&floats(&[4]))) }.unwrap()
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, beginning: &str) {
    let error = result.err().expect("it was accepted");
    assert_eq!(error.hresult(), ANYDML_E_INVALIDARG, "{error}");
    assert!(error.message().starts_with(beginning), "{error}");
}
