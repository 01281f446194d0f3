//! Runs the four core operators from DirectML's structs, and checks their results against plain formulas.
//!
//!     rustc --edition 2021 examples/core_operators.rs -C link-arg=$(anydml config --libs)
//!     ./core_operators [DEVICE]

use std::ffi::{c_char, c_void, CStr, CString};
use std::ptr::{null, null_mut};

use directml::*;

/// Field for field as in the windows-sys crate's Win32::AI::MachineLearning::DirectML.
#[allow(non_camel_case_types, non_snake_case)]
mod directml {
    use std::ffi::c_void;

    pub type BOOL = i32;
    pub type DML_TENSOR_DATA_TYPE = i32;
    pub type DML_TENSOR_FLAGS = u32;
    pub type DML_TENSOR_TYPE = i32;
    pub type DML_OPERATOR_TYPE = i32;
    pub type DML_INTERPOLATION_MODE = i32;
    pub type DML_RECURRENT_NETWORK_DIRECTION = i32;

    pub const DML_TENSOR_DATA_TYPE_FLOAT32: DML_TENSOR_DATA_TYPE = 1;
    pub const DML_TENSOR_FLAG_NONE: DML_TENSOR_FLAGS = 0;
    pub const DML_TENSOR_TYPE_BUFFER: DML_TENSOR_TYPE = 1;
    pub const DML_OPERATOR_ACTIVATION_LEAKY_RELU: DML_OPERATOR_TYPE = 39;
    pub const DML_OPERATOR_ACTIVATION_SIGMOID: DML_OPERATOR_TYPE = 47;
    pub const DML_OPERATOR_ACTIVATION_TANH: DML_OPERATOR_TYPE = 51;
    pub const DML_OPERATOR_GRU: DML_OPERATOR_TYPE = 78;
    pub const DML_OPERATOR_RESAMPLE_GRAD: DML_OPERATOR_TYPE = 134;
    pub const DML_OPERATOR_BATCH_NORMALIZATION_GRAD: DML_OPERATOR_TYPE = 146;
    pub const DML_INTERPOLATION_MODE_NEAREST_NEIGHBOR: DML_INTERPOLATION_MODE = 0;
    pub const DML_RECURRENT_NETWORK_DIRECTION_FORWARD: DML_RECURRENT_NETWORK_DIRECTION = 0;

    #[repr(C)]
    pub struct DML_BUFFER_TENSOR_DESC {
        pub DataType: DML_TENSOR_DATA_TYPE,
        pub Flags: DML_TENSOR_FLAGS,
        pub DimensionCount: u32,
        pub Sizes: *const u32,
        pub Strides: *const u32,
        pub TotalTensorSizeInBytes: u64,
        pub GuaranteedBaseOffsetAlignment: u32,
    }

    #[repr(C)]
    pub struct DML_TENSOR_DESC {
        pub Type: DML_TENSOR_TYPE,
        pub Desc: *const c_void,
    }

    #[repr(C)]
    pub struct DML_OPERATOR_DESC {
        pub Type: DML_OPERATOR_TYPE,
        pub Desc: *const c_void,
    }

    #[repr(C)]
    pub struct DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC {
        pub InputTensor: *const DML_TENSOR_DESC,
        pub OutputTensor: *const DML_TENSOR_DESC,
        pub Alpha: f32,
    }

    #[repr(C)]
    pub struct DML_ACTIVATION_SIGMOID_OPERATOR_DESC {
        pub InputTensor: *const DML_TENSOR_DESC,
        pub OutputTensor: *const DML_TENSOR_DESC,
    }

    #[repr(C)]
    pub struct DML_ACTIVATION_TANH_OPERATOR_DESC {
        pub InputTensor: *const DML_TENSOR_DESC,
        pub OutputTensor: *const DML_TENSOR_DESC,
    }

    #[repr(C)]
    pub struct DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC {
        pub InputTensor: *const DML_TENSOR_DESC,
        pub InputGradientTensor: *const DML_TENSOR_DESC,
        pub MeanTensor: *const DML_TENSOR_DESC,
        pub VarianceTensor: *const DML_TENSOR_DESC,
        pub ScaleTensor: *const DML_TENSOR_DESC,
        pub OutputGradientTensor: *const DML_TENSOR_DESC,
        pub OutputScaleGradientTensor: *const DML_TENSOR_DESC,
        pub OutputBiasGradientTensor: *const DML_TENSOR_DESC,
        pub Epsilon: f32,
    }

    #[repr(C)]
    pub struct DML_RESAMPLE_GRAD_OPERATOR_DESC {
        pub InputGradientTensor: *const DML_TENSOR_DESC,
        pub OutputGradientTensor: *const DML_TENSOR_DESC,
        pub InterpolationMode: DML_INTERPOLATION_MODE,
        pub DimensionCount: u32,
        pub Scales: *const f32,
        pub InputPixelOffsets: *const f32,
        pub OutputPixelOffsets: *const f32,
    }

    #[repr(C)]
    pub struct DML_GRU_OPERATOR_DESC {
        pub InputTensor: *const DML_TENSOR_DESC,
        pub WeightTensor: *const DML_TENSOR_DESC,
        pub RecurrenceTensor: *const DML_TENSOR_DESC,
        pub BiasTensor: *const DML_TENSOR_DESC,
        pub HiddenInitTensor: *const DML_TENSOR_DESC,
        pub SequenceLengthsTensor: *const DML_TENSOR_DESC,
        pub OutputSequenceTensor: *const DML_TENSOR_DESC,
        pub OutputSingleTensor: *const DML_TENSOR_DESC,
        pub ActivationDescCount: u32,
        pub ActivationDescs: *const DML_OPERATOR_DESC,
        pub Direction: DML_RECURRENT_NETWORK_DIRECTION,
        pub LinearBeforeReset: BOOL,
    }
}

#[repr(C)]
struct Buffer {
    data: *mut c_void,
    size: usize,
}

extern "C" {
    fn anydml_compile(device: *const c_char, desc: *const DML_OPERATOR_DESC, out: *mut *mut c_void) -> i32;
    fn anydml_dispatch(op: *mut c_void, inputs: *const Buffer, n: usize, outputs: *const Buffer, m: usize) -> i32;
    fn anydml_release(op: *mut c_void);
    fn anydml_last_error() -> *const c_char;
}

type Outcome<T = ()> = Result<T, String>;

fn check(result: i32) -> Outcome {
    let message = || unsafe { CStr::from_ptr(anydml_last_error()) }.to_string_lossy();
    if result == 0 { Ok(()) } else { Err(format!("error {result:#x}: {}", message())) }
}

struct Operator(*mut c_void);

impl Operator {
    fn compile(device: &CStr, desc: DML_OPERATOR_DESC) -> Outcome<Operator> {
        let mut op = null_mut();
        check(unsafe { anydml_compile(device.as_ptr(), &desc, &mut op) }).map(|()| Operator(op))
    }

    /// An empty slice stands for an absent tensor.
    fn dispatch(&self, inputs: &[&[f32]], outputs: &mut [&mut [f32]]) -> Outcome {
        let buffer = |at: *mut f32, n: usize| Buffer { data: if n > 0 { at.cast() } else { null_mut() }, size: 4 * n };
        let inputs: Vec<_> = inputs.iter().map(|x| buffer(x.as_ptr().cast_mut(), x.len())).collect();
        let outputs: Vec<_> = outputs.iter_mut().map(|y| buffer(y.as_mut_ptr(), y.len())).collect();
        check(unsafe { anydml_dispatch(self.0, inputs.as_ptr(), inputs.len(), outputs.as_ptr(), outputs.len()) })
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        unsafe { anydml_release(self.0) }
    }
}

fn operator<T>(kind: DML_OPERATOR_TYPE, desc: &T) -> DML_OPERATOR_DESC {
    DML_OPERATOR_DESC { Type: kind, Desc: (desc as *const T).cast() }
}

/// A packed float32 tensor. Its few bytes are leaked, to keep the example short.
fn tensor(sizes: &'static [u32]) -> *const DML_TENSOR_DESC {
    let buffer = Box::new(DML_BUFFER_TENSOR_DESC {
        DataType: DML_TENSOR_DATA_TYPE_FLOAT32,
        Flags: DML_TENSOR_FLAG_NONE,
        DimensionCount: sizes.len() as u32,
        Sizes: sizes.as_ptr(),
        Strides: null(),
        TotalTensorSizeInBytes: 4 * sizes.iter().product::<u32>() as u64,
        GuaranteedBaseOffsetAlignment: 0,
    });
    Box::into_raw(Box::new(DML_TENSOR_DESC { Type: DML_TENSOR_TYPE_BUFFER, Desc: Box::into_raw(buffer).cast() }))
}

/// Arbitrary numbers between -1 and 1.
fn numbers<const N: usize>(seed: f32) -> [f32; N] {
    std::array::from_fn(|n| (seed * (n + 1) as f32).sin())
}

fn expect(name: &str, actual: &[f32], formula: impl Fn(usize) -> f32) -> Outcome {
    match (0..actual.len()).find(|&n| !((actual[n] - formula(n)).abs() < 2e-6)) {
        Some(n) => Err(format!("{name}: element {n} is {}; expected {}", actual[n], formula(n))),
        None => Ok(println!("{name} is right")),
    }
}

fn leaky_relu(device: &CStr) -> Outcome {
    let data = tensor(&[1, 1, 3, 7]);
    let desc = DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC { InputTensor: data, OutputTensor: data, Alpha: 0.1 };
    let (x, mut y) = (numbers::<21>(1.0), [0.0; 21]);
    Operator::compile(device, operator(DML_OPERATOR_ACTIVATION_LEAKY_RELU, &desc))?.dispatch(&[&x], &mut [&mut y])?;
    expect("ACTIVATION_LEAKY_RELU", &y, |n| if x[n] < 0.0 { 0.1 * x[n] } else { x[n] })
}

fn batch_normalization_grad(device: &CStr) -> Outcome {
    let (data, channels) = (tensor(&[1, 3, 2, 2]), tensor(&[1, 3, 1, 1]));
    let desc = DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC {
        InputTensor: data,
        InputGradientTensor: data,
        MeanTensor: channels,
        VarianceTensor: channels,
        ScaleTensor: channels,
        OutputGradientTensor: data,
        OutputScaleGradientTensor: channels,
        OutputBiasGradientTensor: channels,
        Epsilon: 1e-5,
    };
    let (x, dy, mean, scale) = (numbers::<12>(1.0), numbers::<12>(2.0), numbers::<3>(3.0), numbers::<3>(4.0));
    let (variance, mut dx, mut dscale, mut dbias) = ([0.5, 1.0, 2.0], [0.0; 12], [0.0; 3], [0.0; 3]);
    let op = Operator::compile(device, operator(DML_OPERATOR_BATCH_NORMALIZATION_GRAD, &desc))?;
    op.dispatch(&[&x, &dy, &mean, &variance, &scale], &mut [&mut dx, &mut dscale, &mut dbias])?;

    let (deviation, plane) = (variance.map(|v| (v + 1e-5).sqrt()), |c: usize| 4 * c..4 * c + 4);
    expect("BATCH_NORMALIZATION_GRAD", &dx, |n| dy[n] * scale[n / 4] / deviation[n / 4])?;
    expect("Its scale's gradient", &dscale, |c| plane(c).map(|n| dy[n] * (x[n] - mean[c]) / deviation[c]).sum())?;
    expect("Its bias's gradient", &dbias, |c| dy[plane(c)].iter().sum())
}

fn resample_grad(device: &CStr) -> Outcome {
    let (scales, input_offsets, output_offsets) = ([1.0, 1.0, 2.0, 2.0], [0.5; 4], [-0.5; 4]);
    let desc = DML_RESAMPLE_GRAD_OPERATOR_DESC {
        InputGradientTensor: tensor(&[1, 1, 4, 6]),
        OutputGradientTensor: tensor(&[1, 1, 2, 3]),
        InterpolationMode: DML_INTERPOLATION_MODE_NEAREST_NEIGHBOR,
        DimensionCount: 4,
        Scales: scales.as_ptr(),
        InputPixelOffsets: input_offsets.as_ptr(),
        OutputPixelOffsets: output_offsets.as_ptr(),
    };
    let (dy, mut dx) = (numbers::<24>(1.0), [0.0; 6]);
    Operator::compile(device, operator(DML_OPERATOR_RESAMPLE_GRAD, &desc))?.dispatch(&[&dy], &mut [&mut dx])?;
    expect("RESAMPLE_GRAD", &dx, |n| [0, 1, 6, 7].iter().map(|copy| dy[n / 3 * 12 + n % 3 * 2 + copy]).sum())
}

/// Four steps of one sequence, with two inputs and three hidden units.
fn gru(device: &CStr) -> Outcome {
    let sigmoid = DML_ACTIVATION_SIGMOID_OPERATOR_DESC { InputTensor: null(), OutputTensor: null() };
    let tanh = DML_ACTIVATION_TANH_OPERATOR_DESC { InputTensor: null(), OutputTensor: null() };
    let gates = [operator(DML_OPERATOR_ACTIVATION_SIGMOID, &sigmoid), operator(DML_OPERATOR_ACTIVATION_TANH, &tanh)];
    let desc = DML_GRU_OPERATOR_DESC {
        InputTensor: tensor(&[1, 4, 1, 2]),
        WeightTensor: tensor(&[1, 1, 9, 2]),
        RecurrenceTensor: tensor(&[1, 1, 9, 3]),
        BiasTensor: null(),
        HiddenInitTensor: null(),
        SequenceLengthsTensor: null(),
        OutputSequenceTensor: null(),
        OutputSingleTensor: tensor(&[1, 1, 1, 3]),
        ActivationDescCount: 2,
        ActivationDescs: gates.as_ptr(),
        Direction: DML_RECURRENT_NETWORK_DIRECTION_FORWARD,
        LinearBeforeReset: 1,
    };
    let (x, weight, recurrence, mut last) = (numbers::<8>(1.0), numbers::<18>(2.0), numbers::<27>(3.0), [0.0; 3]);
    let op = Operator::compile(device, operator(DML_OPERATOR_GRU, &desc))?;
    op.dispatch(&[&x, &weight, &recurrence, &[], &[], &[]], &mut [&mut [], &mut last])?;

    let product = |matrix: &[f32], vector: &[f32]| -> Vec<f32> {
        matrix.chunks(vector.len()).map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum()).collect()
    };
    let state = x.chunks(2).fold([0.0; 3], |h, step| {
        let (a, b) = (product(&weight, step), product(&recurrence, &h));
        let gate = |n: usize| 1.0 / (1.0 + (-a[n] - b[n]).exp());
        std::array::from_fn(|n| (1.0 - gate(n)) * (a[6 + n] + gate(3 + n) * b[6 + n]).tanh() + gate(n) * h[n])
    });
    expect("GRU", &last, |n| state[n])
}

fn main() -> Outcome {
    let device = CString::new(std::env::args().nth(1).unwrap_or("cpu".into())).unwrap();
    [leaky_relu, batch_normalization_grad, resample_grad, gru].iter().try_for_each(|run| run(&device))
}
