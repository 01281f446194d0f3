//! Runs the four core operators from DirectML's structs, and checks their results against plain formulas.
//!
//!     cargo run --example core_operators [DEVICE]

use anydml::sys::*;
use anydml::{Absent, Operator, TensorDesc};

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn main() -> Outcome {
    let device = std::env::args().nth(1).unwrap_or("cpu".into());
    [leaky_relu, batch_normalization_grad, resample_grad, gru].iter().try_for_each(|run| run(&device))
}

fn leaky_relu(device: &str) -> Outcome {
    let data = tensor(&[1, 1, 3, 7]);
    let desc = DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC { InputTensor: &*data, OutputTensor: &*data, Alpha: 0.1 };
    // SAFETY: The tensor outlives the call.
    let op = unsafe { Operator::compile(device, &desc) }?;

    let (x, mut y) = (numbers::<21>(1.0), [0.0; 21]);
    op.dispatch(&[&x], &mut [&mut y])?;
    expect("ACTIVATION_LEAKY_RELU", &y, |n| if x[n] < 0.0 { 0.1 * x[n] } else { x[n] })
}

fn batch_normalization_grad(device: &str) -> Outcome {
    let (data, channels) = (tensor(&[1, 3, 2, 2]), tensor(&[1, 3, 1, 1]));
    let desc = DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC {
        InputTensor: &*data,
        InputGradientTensor: &*data,
        MeanTensor: &*channels,
        VarianceTensor: &*channels,
        ScaleTensor: &*channels,
        OutputGradientTensor: &*data,
        OutputScaleGradientTensor: &*channels,
        OutputBiasGradientTensor: &*channels,
        Epsilon: 1e-5,
    };
    // SAFETY: The tensors outlive the call.
    let op = unsafe { Operator::compile(device, &desc) }?;

    let (x, dy, mean, scale) = (numbers::<12>(1.0), numbers::<12>(2.0), numbers::<3>(3.0), numbers::<3>(4.0));
    let variance: [f32; 3] = [0.5, 1.0, 2.0];
    let (mut dx, mut dscale, mut dbias) = ([0.0; 12], [0.0; 3], [0.0; 3]);
    op.dispatch(&[&x, &dy, &mean, &variance, &scale], &mut [&mut dx, &mut dscale, &mut dbias])?;

    let (deviation, plane) = (variance.map(|v| (v + 1e-5).sqrt()), |c: usize| 4 * c..4 * c + 4);
    expect("BATCH_NORMALIZATION_GRAD", &dx, |n| dy[n] * scale[n / 4] / deviation[n / 4])?;
    expect("Its scale's gradient", &dscale, |c| plane(c).map(|n| dy[n] * (x[n] - mean[c]) / deviation[c]).sum())?;
    expect("Its bias's gradient", &dbias, |c| dy[plane(c)].iter().sum())
}

fn resample_grad(device: &str) -> Outcome {
    let (large, small) = (tensor(&[1, 1, 4, 6]), tensor(&[1, 1, 2, 3]));
    let (scales, input_offsets, output_offsets) = ([1.0, 1.0, 2.0, 2.0], [0.5; 4], [-0.5; 4]);
    let desc = DML_RESAMPLE_GRAD_OPERATOR_DESC {
        InputGradientTensor: &*large,
        OutputGradientTensor: &*small,
        InterpolationMode: DML_INTERPOLATION_MODE_NEAREST_NEIGHBOR,
        DimensionCount: 4,
        Scales: scales.as_ptr(),
        InputPixelOffsets: input_offsets.as_ptr(),
        OutputPixelOffsets: output_offsets.as_ptr(),
    };
    // SAFETY: The tensors and the arrays outlive the call, and each array has DimensionCount numbers.
    let op = unsafe { Operator::compile(device, &desc) }?;

    let (dy, mut dx) = (numbers::<24>(1.0), [0.0; 6]);
    op.dispatch(&[&dy], &mut [&mut dx])?;
    expect("RESAMPLE_GRAD", &dx, |n| [0, 1, 6, 7].iter().map(|copy| dy[n / 3 * 12 + n % 3 * 2 + copy]).sum())
}

/// Four steps of one sequence, with two inputs and three hidden units. The operator owns the weights.
fn gru(device: &str) -> Outcome {
    let (sequence, state) = (tensor(&[1, 4, 1, 2]), tensor(&[1, 1, 1, 3]));
    let (weight, recurrence) = (tensor(&[1, 1, 9, 2]).owned_by_dml(), tensor(&[1, 1, 9, 3]).owned_by_dml());
    let sigmoid = DML_ACTIVATION_SIGMOID_OPERATOR_DESC::default();
    let tanh = DML_ACTIVATION_TANH_OPERATOR_DESC::default();
    let gates = [DML_OPERATOR_DESC::from(&sigmoid), DML_OPERATOR_DESC::from(&tanh)];
    let desc = DML_GRU_OPERATOR_DESC {
        InputTensor: &*sequence,
        WeightTensor: &*weight,
        RecurrenceTensor: &*recurrence,
        OutputSingleTensor: &*state,
        ActivationDescCount: 2,
        ActivationDescs: gates.as_ptr(),
        Direction: DML_RECURRENT_NETWORK_DIRECTION_FORWARD,
        LinearBeforeReset: 1,
        ..Default::default()
    };
    // SAFETY: The tensors and both activations outlive the call.
    let mut op = unsafe { Operator::compile(device, &desc) }?;

    let (x, w, r, mut last) = (numbers::<8>(1.0), numbers::<18>(2.0), numbers::<27>(3.0), [0.0; 3]);
    op.initialize(&[&Absent, &w, &r, &Absent, &Absent, &Absent])?;
    op.dispatch(&[&x, &Absent, &Absent, &Absent, &Absent, &Absent], &mut [&mut Absent, &mut last])?;

    let product = |matrix: &[f32], vector: &[f32]| -> Vec<f32> {
        matrix.chunks(vector.len()).map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum()).collect()
    };
    let expected = x.chunks(2).fold([0.0; 3], |h, step| {
        let (a, b) = (product(&w, step), product(&r, &h));
        let gate = |n: usize| 1.0 / (1.0 + (-a[n] - b[n]).exp());
        std::array::from_fn(|n| (1.0 - gate(n)) * (a[6 + n] + gate(3 + n) * b[6 + n]).tanh() + gate(n) * h[n])
    });
    expect("GRU", &last, |n| expected[n])
}

fn tensor(sizes: &[u32]) -> TensorDesc {
    TensorDesc::new(DML_TENSOR_DATA_TYPE_FLOAT32, sizes)
}

/// Arbitrary numbers between -1 and 1.
fn numbers<const N: usize>(seed: f32) -> [f32; N] {
    std::array::from_fn(|n| (seed * (n + 1) as f32).sin())
}

fn expect(name: &str, actual: &[f32], formula: impl Fn(usize) -> f32) -> Outcome {
    let is_right = |n: usize| (actual[n] - formula(n)).abs() < 2e-6;
    if let Some(n) = (0..actual.len()).find(|&n| !is_right(n)) {
        return Err(format!("{name}: element {n} is {}; expected {}", actual[n], formula(n)).into());
    }
    println!("{name} is right");
    Ok(())
}
