//! DirectML's constants and structs, and the types and functions of `anydml.h`.
//!
//! Generated from anydml's declarations by tools/generate.py.

use std::ffi::{c_char, c_void};

use super::{IDMLOperator, BOOL, HRESULT, PCSTR};

pub const DML_TENSOR_DIMENSION_COUNT_MAX: u32 = 5;
pub const DML_TENSOR_DIMENSION_COUNT_MAX1: u32 = 8;
pub const DML_MINIMUM_BUFFER_TENSOR_ALIGNMENT: u32 = 16;
pub const DML_TEMPORARY_BUFFER_ALIGNMENT: u32 = 256;
pub const DML_PERSISTENT_BUFFER_ALIGNMENT: u32 = 256;

pub type DML_TENSOR_DATA_TYPE = i32;
pub const DML_TENSOR_DATA_TYPE_UNKNOWN: DML_TENSOR_DATA_TYPE = 0;
pub const DML_TENSOR_DATA_TYPE_FLOAT32: DML_TENSOR_DATA_TYPE = 1;
pub const DML_TENSOR_DATA_TYPE_FLOAT16: DML_TENSOR_DATA_TYPE = 2;
pub const DML_TENSOR_DATA_TYPE_UINT32: DML_TENSOR_DATA_TYPE = 3;
pub const DML_TENSOR_DATA_TYPE_UINT16: DML_TENSOR_DATA_TYPE = 4;
pub const DML_TENSOR_DATA_TYPE_UINT8: DML_TENSOR_DATA_TYPE = 5;
pub const DML_TENSOR_DATA_TYPE_INT32: DML_TENSOR_DATA_TYPE = 6;
pub const DML_TENSOR_DATA_TYPE_INT16: DML_TENSOR_DATA_TYPE = 7;
pub const DML_TENSOR_DATA_TYPE_INT8: DML_TENSOR_DATA_TYPE = 8;
pub const DML_TENSOR_DATA_TYPE_FLOAT64: DML_TENSOR_DATA_TYPE = 9;
pub const DML_TENSOR_DATA_TYPE_UINT64: DML_TENSOR_DATA_TYPE = 10;
pub const DML_TENSOR_DATA_TYPE_INT64: DML_TENSOR_DATA_TYPE = 11;
pub const DML_TENSOR_DATA_TYPE_UINT4: DML_TENSOR_DATA_TYPE = 12;
pub const DML_TENSOR_DATA_TYPE_INT4: DML_TENSOR_DATA_TYPE = 13;

pub type DML_TENSOR_TYPE = i32;
pub const DML_TENSOR_TYPE_INVALID: DML_TENSOR_TYPE = 0;
pub const DML_TENSOR_TYPE_BUFFER: DML_TENSOR_TYPE = 1;

pub type DML_OPERATOR_TYPE = i32;
pub const DML_OPERATOR_INVALID: DML_OPERATOR_TYPE = 0;
pub const DML_OPERATOR_ELEMENT_WISE_IDENTITY: DML_OPERATOR_TYPE = 1;
pub const DML_OPERATOR_ELEMENT_WISE_ABS: DML_OPERATOR_TYPE = 2;
pub const DML_OPERATOR_ELEMENT_WISE_ACOS: DML_OPERATOR_TYPE = 3;
pub const DML_OPERATOR_ELEMENT_WISE_ADD: DML_OPERATOR_TYPE = 4;
pub const DML_OPERATOR_ELEMENT_WISE_ASIN: DML_OPERATOR_TYPE = 5;
pub const DML_OPERATOR_ELEMENT_WISE_ATAN: DML_OPERATOR_TYPE = 6;
pub const DML_OPERATOR_ELEMENT_WISE_CEIL: DML_OPERATOR_TYPE = 7;
pub const DML_OPERATOR_ELEMENT_WISE_CLIP: DML_OPERATOR_TYPE = 8;
pub const DML_OPERATOR_ELEMENT_WISE_COS: DML_OPERATOR_TYPE = 9;
pub const DML_OPERATOR_ELEMENT_WISE_DIVIDE: DML_OPERATOR_TYPE = 10;
pub const DML_OPERATOR_ELEMENT_WISE_EXP: DML_OPERATOR_TYPE = 11;
pub const DML_OPERATOR_ELEMENT_WISE_FLOOR: DML_OPERATOR_TYPE = 12;
pub const DML_OPERATOR_ELEMENT_WISE_LOG: DML_OPERATOR_TYPE = 13;
pub const DML_OPERATOR_ELEMENT_WISE_LOGICAL_AND: DML_OPERATOR_TYPE = 14;
pub const DML_OPERATOR_ELEMENT_WISE_LOGICAL_EQUALS: DML_OPERATOR_TYPE = 15;
pub const DML_OPERATOR_ELEMENT_WISE_LOGICAL_GREATER_THAN: DML_OPERATOR_TYPE = 16;
pub const DML_OPERATOR_ELEMENT_WISE_LOGICAL_LESS_THAN: DML_OPERATOR_TYPE = 17;
pub const DML_OPERATOR_ELEMENT_WISE_LOGICAL_NOT: DML_OPERATOR_TYPE = 18;
pub const DML_OPERATOR_ELEMENT_WISE_LOGICAL_OR: DML_OPERATOR_TYPE = 19;
pub const DML_OPERATOR_ELEMENT_WISE_LOGICAL_XOR: DML_OPERATOR_TYPE = 20;
pub const DML_OPERATOR_ELEMENT_WISE_MAX: DML_OPERATOR_TYPE = 21;
pub const DML_OPERATOR_ELEMENT_WISE_MEAN: DML_OPERATOR_TYPE = 22;
pub const DML_OPERATOR_ELEMENT_WISE_MIN: DML_OPERATOR_TYPE = 23;
pub const DML_OPERATOR_ELEMENT_WISE_MULTIPLY: DML_OPERATOR_TYPE = 24;
pub const DML_OPERATOR_ELEMENT_WISE_POW: DML_OPERATOR_TYPE = 25;
pub const DML_OPERATOR_ELEMENT_WISE_CONSTANT_POW: DML_OPERATOR_TYPE = 26;
pub const DML_OPERATOR_ELEMENT_WISE_RECIP: DML_OPERATOR_TYPE = 27;
pub const DML_OPERATOR_ELEMENT_WISE_SIN: DML_OPERATOR_TYPE = 28;
pub const DML_OPERATOR_ELEMENT_WISE_SQRT: DML_OPERATOR_TYPE = 29;
pub const DML_OPERATOR_ELEMENT_WISE_SUBTRACT: DML_OPERATOR_TYPE = 30;
pub const DML_OPERATOR_ELEMENT_WISE_TAN: DML_OPERATOR_TYPE = 31;
pub const DML_OPERATOR_ELEMENT_WISE_THRESHOLD: DML_OPERATOR_TYPE = 32;
pub const DML_OPERATOR_ELEMENT_WISE_QUANTIZE_LINEAR: DML_OPERATOR_TYPE = 33;
pub const DML_OPERATOR_ELEMENT_WISE_DEQUANTIZE_LINEAR: DML_OPERATOR_TYPE = 34;
pub const DML_OPERATOR_ACTIVATION_ELU: DML_OPERATOR_TYPE = 35;
pub const DML_OPERATOR_ACTIVATION_HARDMAX: DML_OPERATOR_TYPE = 36;
pub const DML_OPERATOR_ACTIVATION_HARD_SIGMOID: DML_OPERATOR_TYPE = 37;
pub const DML_OPERATOR_ACTIVATION_IDENTITY: DML_OPERATOR_TYPE = 38;
pub const DML_OPERATOR_ACTIVATION_LEAKY_RELU: DML_OPERATOR_TYPE = 39;
pub const DML_OPERATOR_ACTIVATION_LINEAR: DML_OPERATOR_TYPE = 40;
pub const DML_OPERATOR_ACTIVATION_LOG_SOFTMAX: DML_OPERATOR_TYPE = 41;
pub const DML_OPERATOR_ACTIVATION_PARAMETERIZED_RELU: DML_OPERATOR_TYPE = 42;
pub const DML_OPERATOR_ACTIVATION_PARAMETRIC_SOFTPLUS: DML_OPERATOR_TYPE = 43;
pub const DML_OPERATOR_ACTIVATION_RELU: DML_OPERATOR_TYPE = 44;
pub const DML_OPERATOR_ACTIVATION_SCALED_ELU: DML_OPERATOR_TYPE = 45;
pub const DML_OPERATOR_ACTIVATION_SCALED_TANH: DML_OPERATOR_TYPE = 46;
pub const DML_OPERATOR_ACTIVATION_SIGMOID: DML_OPERATOR_TYPE = 47;
pub const DML_OPERATOR_ACTIVATION_SOFTMAX: DML_OPERATOR_TYPE = 48;
pub const DML_OPERATOR_ACTIVATION_SOFTPLUS: DML_OPERATOR_TYPE = 49;
pub const DML_OPERATOR_ACTIVATION_SOFTSIGN: DML_OPERATOR_TYPE = 50;
pub const DML_OPERATOR_ACTIVATION_TANH: DML_OPERATOR_TYPE = 51;
pub const DML_OPERATOR_ACTIVATION_THRESHOLDED_RELU: DML_OPERATOR_TYPE = 52;
pub const DML_OPERATOR_CONVOLUTION: DML_OPERATOR_TYPE = 53;
pub const DML_OPERATOR_GEMM: DML_OPERATOR_TYPE = 54;
pub const DML_OPERATOR_REDUCE: DML_OPERATOR_TYPE = 55;
pub const DML_OPERATOR_AVERAGE_POOLING: DML_OPERATOR_TYPE = 56;
pub const DML_OPERATOR_LP_POOLING: DML_OPERATOR_TYPE = 57;
pub const DML_OPERATOR_MAX_POOLING: DML_OPERATOR_TYPE = 58;
pub const DML_OPERATOR_ROI_POOLING: DML_OPERATOR_TYPE = 59;
pub const DML_OPERATOR_SLICE: DML_OPERATOR_TYPE = 60;
pub const DML_OPERATOR_CAST: DML_OPERATOR_TYPE = 61;
pub const DML_OPERATOR_SPLIT: DML_OPERATOR_TYPE = 62;
pub const DML_OPERATOR_JOIN: DML_OPERATOR_TYPE = 63;
pub const DML_OPERATOR_PADDING: DML_OPERATOR_TYPE = 64;
pub const DML_OPERATOR_VALUE_SCALE_2D: DML_OPERATOR_TYPE = 65;
pub const DML_OPERATOR_UPSAMPLE_2D: DML_OPERATOR_TYPE = 66;
pub const DML_OPERATOR_GATHER: DML_OPERATOR_TYPE = 67;
pub const DML_OPERATOR_SPACE_TO_DEPTH: DML_OPERATOR_TYPE = 68;
pub const DML_OPERATOR_DEPTH_TO_SPACE: DML_OPERATOR_TYPE = 69;
pub const DML_OPERATOR_TILE: DML_OPERATOR_TYPE = 70;
pub const DML_OPERATOR_TOP_K: DML_OPERATOR_TYPE = 71;
pub const DML_OPERATOR_BATCH_NORMALIZATION: DML_OPERATOR_TYPE = 72;
pub const DML_OPERATOR_MEAN_VARIANCE_NORMALIZATION: DML_OPERATOR_TYPE = 73;
pub const DML_OPERATOR_LOCAL_RESPONSE_NORMALIZATION: DML_OPERATOR_TYPE = 74;
pub const DML_OPERATOR_LP_NORMALIZATION: DML_OPERATOR_TYPE = 75;
pub const DML_OPERATOR_RNN: DML_OPERATOR_TYPE = 76;
pub const DML_OPERATOR_LSTM: DML_OPERATOR_TYPE = 77;
pub const DML_OPERATOR_GRU: DML_OPERATOR_TYPE = 78;
pub const DML_OPERATOR_ELEMENT_WISE_SIGN: DML_OPERATOR_TYPE = 79;
pub const DML_OPERATOR_ELEMENT_WISE_IS_NAN: DML_OPERATOR_TYPE = 80;
pub const DML_OPERATOR_ELEMENT_WISE_ERF: DML_OPERATOR_TYPE = 81;
pub const DML_OPERATOR_ELEMENT_WISE_SINH: DML_OPERATOR_TYPE = 82;
pub const DML_OPERATOR_ELEMENT_WISE_COSH: DML_OPERATOR_TYPE = 83;
pub const DML_OPERATOR_ELEMENT_WISE_TANH: DML_OPERATOR_TYPE = 84;
pub const DML_OPERATOR_ELEMENT_WISE_ASINH: DML_OPERATOR_TYPE = 85;
pub const DML_OPERATOR_ELEMENT_WISE_ACOSH: DML_OPERATOR_TYPE = 86;
pub const DML_OPERATOR_ELEMENT_WISE_ATANH: DML_OPERATOR_TYPE = 87;
pub const DML_OPERATOR_ELEMENT_WISE_IF: DML_OPERATOR_TYPE = 88;
pub const DML_OPERATOR_ELEMENT_WISE_ADD1: DML_OPERATOR_TYPE = 89;
pub const DML_OPERATOR_ACTIVATION_SHRINK: DML_OPERATOR_TYPE = 90;
pub const DML_OPERATOR_MAX_POOLING1: DML_OPERATOR_TYPE = 91;
pub const DML_OPERATOR_MAX_UNPOOLING: DML_OPERATOR_TYPE = 92;
pub const DML_OPERATOR_DIAGONAL_MATRIX: DML_OPERATOR_TYPE = 93;
pub const DML_OPERATOR_SCATTER_ELEMENTS: DML_OPERATOR_TYPE = 94;
pub const DML_OPERATOR_SCATTER: DML_OPERATOR_TYPE = 94;
pub const DML_OPERATOR_ONE_HOT: DML_OPERATOR_TYPE = 95;
pub const DML_OPERATOR_RESAMPLE: DML_OPERATOR_TYPE = 96;
pub const DML_OPERATOR_ELEMENT_WISE_BIT_SHIFT_LEFT: DML_OPERATOR_TYPE = 97;
pub const DML_OPERATOR_ELEMENT_WISE_BIT_SHIFT_RIGHT: DML_OPERATOR_TYPE = 98;
pub const DML_OPERATOR_ELEMENT_WISE_ROUND: DML_OPERATOR_TYPE = 99;
pub const DML_OPERATOR_ELEMENT_WISE_IS_INFINITY: DML_OPERATOR_TYPE = 100;
pub const DML_OPERATOR_ELEMENT_WISE_MODULUS_TRUNCATE: DML_OPERATOR_TYPE = 101;
pub const DML_OPERATOR_ELEMENT_WISE_MODULUS_FLOOR: DML_OPERATOR_TYPE = 102;
pub const DML_OPERATOR_FILL_VALUE_CONSTANT: DML_OPERATOR_TYPE = 103;
pub const DML_OPERATOR_FILL_VALUE_SEQUENCE: DML_OPERATOR_TYPE = 104;
pub const DML_OPERATOR_CUMULATIVE_SUMMATION: DML_OPERATOR_TYPE = 105;
pub const DML_OPERATOR_REVERSE_SUBSEQUENCES: DML_OPERATOR_TYPE = 106;
pub const DML_OPERATOR_GATHER_ELEMENTS: DML_OPERATOR_TYPE = 107;
pub const DML_OPERATOR_GATHER_ND: DML_OPERATOR_TYPE = 108;
pub const DML_OPERATOR_SCATTER_ND: DML_OPERATOR_TYPE = 109;
pub const DML_OPERATOR_MAX_POOLING2: DML_OPERATOR_TYPE = 110;
pub const DML_OPERATOR_SLICE1: DML_OPERATOR_TYPE = 111;
pub const DML_OPERATOR_TOP_K1: DML_OPERATOR_TYPE = 112;
pub const DML_OPERATOR_DEPTH_TO_SPACE1: DML_OPERATOR_TYPE = 113;
pub const DML_OPERATOR_SPACE_TO_DEPTH1: DML_OPERATOR_TYPE = 114;
pub const DML_OPERATOR_MEAN_VARIANCE_NORMALIZATION1: DML_OPERATOR_TYPE = 115;
pub const DML_OPERATOR_RESAMPLE1: DML_OPERATOR_TYPE = 116;
pub const DML_OPERATOR_MATRIX_MULTIPLY_INTEGER: DML_OPERATOR_TYPE = 117;
pub const DML_OPERATOR_QUANTIZED_LINEAR_MATRIX_MULTIPLY: DML_OPERATOR_TYPE = 118;
pub const DML_OPERATOR_CONVOLUTION_INTEGER: DML_OPERATOR_TYPE = 119;
pub const DML_OPERATOR_QUANTIZED_LINEAR_CONVOLUTION: DML_OPERATOR_TYPE = 120;
pub const DML_OPERATOR_ELEMENT_WISE_BIT_AND: DML_OPERATOR_TYPE = 121;
pub const DML_OPERATOR_ELEMENT_WISE_BIT_OR: DML_OPERATOR_TYPE = 122;
pub const DML_OPERATOR_ELEMENT_WISE_BIT_XOR: DML_OPERATOR_TYPE = 123;
pub const DML_OPERATOR_ELEMENT_WISE_BIT_NOT: DML_OPERATOR_TYPE = 124;
pub const DML_OPERATOR_ELEMENT_WISE_BIT_COUNT: DML_OPERATOR_TYPE = 125;
pub const DML_OPERATOR_ELEMENT_WISE_LOGICAL_GREATER_THAN_OR_EQUAL: DML_OPERATOR_TYPE = 126;
pub const DML_OPERATOR_ELEMENT_WISE_LOGICAL_LESS_THAN_OR_EQUAL: DML_OPERATOR_TYPE = 127;
pub const DML_OPERATOR_ACTIVATION_CELU: DML_OPERATOR_TYPE = 128;
pub const DML_OPERATOR_ACTIVATION_RELU_GRAD: DML_OPERATOR_TYPE = 129;
pub const DML_OPERATOR_AVERAGE_POOLING_GRAD: DML_OPERATOR_TYPE = 130;
pub const DML_OPERATOR_MAX_POOLING_GRAD: DML_OPERATOR_TYPE = 131;
pub const DML_OPERATOR_RANDOM_GENERATOR: DML_OPERATOR_TYPE = 132;
pub const DML_OPERATOR_NONZERO_COORDINATES: DML_OPERATOR_TYPE = 133;
pub const DML_OPERATOR_RESAMPLE_GRAD: DML_OPERATOR_TYPE = 134;
pub const DML_OPERATOR_SLICE_GRAD: DML_OPERATOR_TYPE = 135;
pub const DML_OPERATOR_ADAM_OPTIMIZER: DML_OPERATOR_TYPE = 136;
pub const DML_OPERATOR_ARGMIN: DML_OPERATOR_TYPE = 137;
pub const DML_OPERATOR_ARGMAX: DML_OPERATOR_TYPE = 138;
pub const DML_OPERATOR_ROI_ALIGN: DML_OPERATOR_TYPE = 139;
pub const DML_OPERATOR_GATHER_ND1: DML_OPERATOR_TYPE = 140;
pub const DML_OPERATOR_ELEMENT_WISE_ATAN_YX: DML_OPERATOR_TYPE = 141;
pub const DML_OPERATOR_ELEMENT_WISE_CLIP_GRAD: DML_OPERATOR_TYPE = 142;
pub const DML_OPERATOR_ELEMENT_WISE_DIFFERENCE_SQUARE: DML_OPERATOR_TYPE = 143;
pub const DML_OPERATOR_LOCAL_RESPONSE_NORMALIZATION_GRAD: DML_OPERATOR_TYPE = 144;
pub const DML_OPERATOR_CUMULATIVE_PRODUCT: DML_OPERATOR_TYPE = 145;
pub const DML_OPERATOR_BATCH_NORMALIZATION_GRAD: DML_OPERATOR_TYPE = 146;
pub const DML_OPERATOR_ELEMENT_WISE_QUANTIZED_LINEAR_ADD: DML_OPERATOR_TYPE = 147;
pub const DML_OPERATOR_DYNAMIC_QUANTIZE_LINEAR: DML_OPERATOR_TYPE = 148;
pub const DML_OPERATOR_ROI_ALIGN1: DML_OPERATOR_TYPE = 149;
pub const DML_OPERATOR_ROI_ALIGN_GRAD: DML_OPERATOR_TYPE = 150;
pub const DML_OPERATOR_BATCH_NORMALIZATION_TRAINING: DML_OPERATOR_TYPE = 151;
pub const DML_OPERATOR_BATCH_NORMALIZATION_TRAINING_GRAD: DML_OPERATOR_TYPE = 152;
pub const DML_OPERATOR_ELEMENT_WISE_CLIP1: DML_OPERATOR_TYPE = 153;
pub const DML_OPERATOR_ELEMENT_WISE_CLIP_GRAD1: DML_OPERATOR_TYPE = 154;
pub const DML_OPERATOR_PADDING1: DML_OPERATOR_TYPE = 155;
pub const DML_OPERATOR_ELEMENT_WISE_NEGATE: DML_OPERATOR_TYPE = 156;
pub const DML_OPERATOR_ACTIVATION_GELU: DML_OPERATOR_TYPE = 157;
pub const DML_OPERATOR_ACTIVATION_SOFTMAX1: DML_OPERATOR_TYPE = 158;
pub const DML_OPERATOR_ACTIVATION_LOG_SOFTMAX1: DML_OPERATOR_TYPE = 159;
pub const DML_OPERATOR_ACTIVATION_HARDMAX1: DML_OPERATOR_TYPE = 160;
pub const DML_OPERATOR_RESAMPLE2: DML_OPERATOR_TYPE = 161;
pub const DML_OPERATOR_RESAMPLE_GRAD1: DML_OPERATOR_TYPE = 162;
pub const DML_OPERATOR_DIAGONAL_MATRIX1: DML_OPERATOR_TYPE = 163;
pub const DML_OPERATOR_MULTIHEAD_ATTENTION: DML_OPERATOR_TYPE = 164;
pub const DML_OPERATOR_LP_POOLING1: DML_OPERATOR_TYPE = 165;
pub const DML_OPERATOR_AVERAGE_POOLING1: DML_OPERATOR_TYPE = 166;
pub const DML_OPERATOR_ACTIVATION_SWISH: DML_OPERATOR_TYPE = 167;
pub const DML_OPERATOR_ACTIVATION_HARD_SWISH: DML_OPERATOR_TYPE = 168;
pub const DML_OPERATOR_QUANTIZED_LINEAR_AVERAGE_POOLING: DML_OPERATOR_TYPE = 169;
pub const DML_OPERATOR_MATRIX_MULTIPLY_INTEGER_TO_FLOAT: DML_OPERATOR_TYPE = 170;
pub const DML_OPERATOR_MEAN_VARIANCE_NORMALIZATION2: DML_OPERATOR_TYPE = 171;
pub const DML_OPERATOR_MULTIHEAD_ATTENTION1: DML_OPERATOR_TYPE = 172;
pub const DML_OPERATOR_QUANTIZE: DML_OPERATOR_TYPE = 173;
pub const DML_OPERATOR_DEQUANTIZE: DML_OPERATOR_TYPE = 174;
pub const DML_OPERATOR_RESAMPLE3: DML_OPERATOR_TYPE = 175;
pub const DML_OPERATOR_FOLD: DML_OPERATOR_TYPE = 176;
pub const DML_OPERATOR_UNFOLD: DML_OPERATOR_TYPE = 177;

pub type DML_GRAPH_EDGE_TYPE = i32;
pub const DML_GRAPH_EDGE_TYPE_INVALID: DML_GRAPH_EDGE_TYPE = 0;
pub const DML_GRAPH_EDGE_TYPE_INPUT: DML_GRAPH_EDGE_TYPE = 1;
pub const DML_GRAPH_EDGE_TYPE_OUTPUT: DML_GRAPH_EDGE_TYPE = 2;
pub const DML_GRAPH_EDGE_TYPE_INTERMEDIATE: DML_GRAPH_EDGE_TYPE = 3;

pub type DML_GRAPH_NODE_TYPE = i32;
pub const DML_GRAPH_NODE_TYPE_INVALID: DML_GRAPH_NODE_TYPE = 0;
pub const DML_GRAPH_NODE_TYPE_OPERATOR: DML_GRAPH_NODE_TYPE = 1;
pub const DML_GRAPH_NODE_TYPE_CONSTANT: DML_GRAPH_NODE_TYPE = 2;

pub type DML_TENSOR_FLAGS = u32;
pub const DML_TENSOR_FLAG_NONE: DML_TENSOR_FLAGS = 0;
pub const DML_TENSOR_FLAG_OWNED_BY_DML: DML_TENSOR_FLAGS = 1;

pub type DML_EXECUTION_FLAGS = u32;
pub const DML_EXECUTION_FLAG_NONE: DML_EXECUTION_FLAGS = 0;
pub const DML_EXECUTION_FLAG_ALLOW_HALF_PRECISION_COMPUTATION: DML_EXECUTION_FLAGS = 1;
pub const DML_EXECUTION_FLAG_DISABLE_META_COMMANDS: DML_EXECUTION_FLAGS = 2;
pub const DML_EXECUTION_FLAG_DESCRIPTORS_VOLATILE: DML_EXECUTION_FLAGS = 4;

pub type DML_INTERPOLATION_MODE = i32;
pub const DML_INTERPOLATION_MODE_NEAREST_NEIGHBOR: DML_INTERPOLATION_MODE = 0;
pub const DML_INTERPOLATION_MODE_LINEAR: DML_INTERPOLATION_MODE = 1;

pub type DML_RECURRENT_NETWORK_DIRECTION = i32;
pub const DML_RECURRENT_NETWORK_DIRECTION_FORWARD: DML_RECURRENT_NETWORK_DIRECTION = 0;
pub const DML_RECURRENT_NETWORK_DIRECTION_BACKWARD: DML_RECURRENT_NETWORK_DIRECTION = 1;
pub const DML_RECURRENT_NETWORK_DIRECTION_BIDIRECTIONAL: DML_RECURRENT_NETWORK_DIRECTION = 2;

pub type DML_AXIS_DIRECTION = i32;
pub const DML_AXIS_DIRECTION_INCREASING: DML_AXIS_DIRECTION = 0;
pub const DML_AXIS_DIRECTION_DECREASING: DML_AXIS_DIRECTION = 1;

pub type DML_REDUCE_FUNCTION = i32;
pub const DML_REDUCE_FUNCTION_ARGMAX: DML_REDUCE_FUNCTION = 0;
pub const DML_REDUCE_FUNCTION_ARGMIN: DML_REDUCE_FUNCTION = 1;
pub const DML_REDUCE_FUNCTION_AVERAGE: DML_REDUCE_FUNCTION = 2;
pub const DML_REDUCE_FUNCTION_L1: DML_REDUCE_FUNCTION = 3;
pub const DML_REDUCE_FUNCTION_L2: DML_REDUCE_FUNCTION = 4;
pub const DML_REDUCE_FUNCTION_LOG_SUM: DML_REDUCE_FUNCTION = 5;
pub const DML_REDUCE_FUNCTION_LOG_SUM_EXP: DML_REDUCE_FUNCTION = 6;
pub const DML_REDUCE_FUNCTION_MAX: DML_REDUCE_FUNCTION = 7;
pub const DML_REDUCE_FUNCTION_MIN: DML_REDUCE_FUNCTION = 8;
pub const DML_REDUCE_FUNCTION_MULTIPLY: DML_REDUCE_FUNCTION = 9;
pub const DML_REDUCE_FUNCTION_SUM: DML_REDUCE_FUNCTION = 10;
pub const DML_REDUCE_FUNCTION_SUM_SQUARE: DML_REDUCE_FUNCTION = 11;

pub type DML_MATRIX_TRANSFORM = i32;
pub const DML_MATRIX_TRANSFORM_NONE: DML_MATRIX_TRANSFORM = 0;
pub const DML_MATRIX_TRANSFORM_TRANSPOSE: DML_MATRIX_TRANSFORM = 1;

pub type DML_CONVOLUTION_MODE = i32;
pub const DML_CONVOLUTION_MODE_CONVOLUTION: DML_CONVOLUTION_MODE = 0;
pub const DML_CONVOLUTION_MODE_CROSS_CORRELATION: DML_CONVOLUTION_MODE = 1;

pub type DML_CONVOLUTION_DIRECTION = i32;
pub const DML_CONVOLUTION_DIRECTION_FORWARD: DML_CONVOLUTION_DIRECTION = 0;
pub const DML_CONVOLUTION_DIRECTION_BACKWARD: DML_CONVOLUTION_DIRECTION = 1;

pub type DML_PADDING_MODE = i32;
pub const DML_PADDING_MODE_CONSTANT: DML_PADDING_MODE = 0;
pub const DML_PADDING_MODE_EDGE: DML_PADDING_MODE = 1;
pub const DML_PADDING_MODE_REFLECTION: DML_PADDING_MODE = 2;
pub const DML_PADDING_MODE_SYMMETRIC: DML_PADDING_MODE = 3;
pub const DML_PADDING_MODE_WRAP: DML_PADDING_MODE = 4;

pub type DML_ROUNDING_MODE = i32;
pub const DML_ROUNDING_MODE_HALVES_TO_NEAREST_EVEN: DML_ROUNDING_MODE = 0;
pub const DML_ROUNDING_MODE_TOWARD_ZERO: DML_ROUNDING_MODE = 1;
pub const DML_ROUNDING_MODE_TOWARD_INFINITY: DML_ROUNDING_MODE = 2;

pub type DML_IS_INFINITY_MODE = i32;
pub const DML_IS_INFINITY_MODE_EITHER: DML_IS_INFINITY_MODE = 0;
pub const DML_IS_INFINITY_MODE_POSITIVE: DML_IS_INFINITY_MODE = 1;
pub const DML_IS_INFINITY_MODE_NEGATIVE: DML_IS_INFINITY_MODE = 2;

pub type DML_DEPTH_SPACE_ORDER = i32;
pub const DML_DEPTH_SPACE_ORDER_DEPTH_COLUMN_ROW: DML_DEPTH_SPACE_ORDER = 0;
pub const DML_DEPTH_SPACE_ORDER_COLUMN_ROW_DEPTH: DML_DEPTH_SPACE_ORDER = 1;

pub type DML_RANDOM_GENERATOR_TYPE = i32;
pub const DML_RANDOM_GENERATOR_TYPE_PHILOX_4X32_10: DML_RANDOM_GENERATOR_TYPE = 0;

pub type DML_MULTIHEAD_ATTENTION_MASK_TYPE = i32;
pub const DML_MULTIHEAD_ATTENTION_MASK_TYPE_NONE: DML_MULTIHEAD_ATTENTION_MASK_TYPE = 0;
pub const DML_MULTIHEAD_ATTENTION_MASK_TYPE_KEY_SEQUENCE_LENGTH: DML_MULTIHEAD_ATTENTION_MASK_TYPE = 1;
pub const DML_MULTIHEAD_ATTENTION_MASK_TYPE_KEY_SEQUENCE_END_START: DML_MULTIHEAD_ATTENTION_MASK_TYPE = 2;
pub const DML_MULTIHEAD_ATTENTION_MASK_TYPE_KEY_QUERY_SEQUENCE_LENGTH_START_END: DML_MULTIHEAD_ATTENTION_MASK_TYPE = 3;
pub const DML_MULTIHEAD_ATTENTION_MASK_TYPE_BOOLEAN: DML_MULTIHEAD_ATTENTION_MASK_TYPE = 4;

pub type DML_QUANTIZATION_TYPE = i32;
pub const DML_QUANTIZATION_TYPE_NONE: DML_QUANTIZATION_TYPE = 0;
pub const DML_QUANTIZATION_TYPE_SCALE: DML_QUANTIZATION_TYPE = 1;
pub const DML_QUANTIZATION_TYPE_SCALE_ZERO_POINT: DML_QUANTIZATION_TYPE = 2;

#[repr(C)]
#[derive(Clone, Copy)]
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
#[derive(Clone, Copy)]
pub struct DML_TENSOR_DESC {
    pub Type: DML_TENSOR_TYPE,
    pub Desc: *const c_void,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_OPERATOR_DESC {
    pub Type: DML_OPERATOR_TYPE,
    pub Desc: *const c_void,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_SCALE_BIAS {
    pub Scale: f32,
    pub Bias: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_SIZE_2D {
    pub Width: u32,
    pub Height: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub union DML_SCALAR_UNION {
    pub Bytes: [u8; 8],
    pub Int8: i8,
    pub UInt8: u8,
    pub Int16: i16,
    pub UInt16: u16,
    pub Int32: i32,
    pub UInt32: u32,
    pub Int64: i64,
    pub UInt64: u64,
    pub Float32: f32,
    pub Float64: f64,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_IDENTITY_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_ABS_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_ACOS_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_ADD_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_ASIN_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_ATAN_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_CEIL_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_CLIP_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
    pub Min: f32,
    pub Max: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_COS_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_DIVIDE_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_EXP_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_FLOOR_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_LOG_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_LOGICAL_AND_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_LOGICAL_EQUALS_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_LOGICAL_GREATER_THAN_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_LOGICAL_LESS_THAN_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_LOGICAL_NOT_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_LOGICAL_OR_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_LOGICAL_XOR_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_MAX_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_MEAN_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_MIN_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_MULTIPLY_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_POW_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub ExponentTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_CONSTANT_POW_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
    pub Exponent: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_RECIP_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_SIN_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_SQRT_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_SUBTRACT_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_TAN_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_THRESHOLD_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
    pub Min: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_QUANTIZE_LINEAR_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub ScaleTensor: *const DML_TENSOR_DESC,
    pub ZeroPointTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_DEQUANTIZE_LINEAR_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub ScaleTensor: *const DML_TENSOR_DESC,
    pub ZeroPointTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_ELU_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Alpha: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_HARDMAX_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_HARD_SIGMOID_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Alpha: f32,
    pub Beta: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_IDENTITY_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Alpha: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_LINEAR_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Alpha: f32,
    pub Beta: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_LOG_SOFTMAX_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_PARAMETERIZED_RELU_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub SlopeTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_PARAMETRIC_SOFTPLUS_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Alpha: f32,
    pub Beta: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_RELU_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_SCALED_ELU_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Alpha: f32,
    pub Gamma: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_SCALED_TANH_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Alpha: f32,
    pub Beta: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_SIGMOID_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_SOFTMAX_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_SOFTPLUS_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Steepness: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_SOFTSIGN_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_TANH_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_THRESHOLDED_RELU_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Alpha: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_CONVOLUTION_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub FilterTensor: *const DML_TENSOR_DESC,
    pub BiasTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Mode: DML_CONVOLUTION_MODE,
    pub Direction: DML_CONVOLUTION_DIRECTION,
    pub DimensionCount: u32,
    pub Strides: *const u32,
    pub Dilations: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
    pub OutputPadding: *const u32,
    pub GroupCount: u32,
    pub FusedActivation: *const DML_OPERATOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_GEMM_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub CTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub TransA: DML_MATRIX_TRANSFORM,
    pub TransB: DML_MATRIX_TRANSFORM,
    pub Alpha: f32,
    pub Beta: f32,
    pub FusedActivation: *const DML_OPERATOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_REDUCE_OPERATOR_DESC {
    pub Function: DML_REDUCE_FUNCTION,
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub AxisCount: u32,
    pub Axes: *const u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_AVERAGE_POOLING_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub Strides: *const u32,
    pub WindowSize: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
    pub IncludePadding: BOOL,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_LP_POOLING_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub Strides: *const u32,
    pub WindowSize: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
    pub P: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_MAX_POOLING_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub Strides: *const u32,
    pub WindowSize: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ROI_POOLING_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub ROITensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub SpatialScale: f32,
    pub PooledSize: DML_SIZE_2D,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_SLICE_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub Offsets: *const u32,
    pub Sizes: *const u32,
    pub Strides: *const u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_CAST_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_SPLIT_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputCount: u32,
    pub OutputTensors: *const DML_TENSOR_DESC,
    pub Axis: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_JOIN_OPERATOR_DESC {
    pub InputCount: u32,
    pub InputTensors: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Axis: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_PADDING_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub PaddingMode: DML_PADDING_MODE,
    pub PaddingValue: f32,
    pub DimensionCount: u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_VALUE_SCALE_2D_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Scale: f32,
    pub ChannelCount: u32,
    pub Bias: *const f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_UPSAMPLE_2D_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleSize: DML_SIZE_2D,
    pub InterpolationMode: DML_INTERPOLATION_MODE,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_GATHER_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub IndicesTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Axis: u32,
    pub IndexDimensions: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_SPACE_TO_DEPTH_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub BlockSize: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_DEPTH_TO_SPACE_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub BlockSize: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_TILE_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub RepeatsCount: u32,
    pub Repeats: *const u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_TOP_K_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputValueTensor: *const DML_TENSOR_DESC,
    pub OutputIndexTensor: *const DML_TENSOR_DESC,
    pub Axis: u32,
    pub K: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_BATCH_NORMALIZATION_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub MeanTensor: *const DML_TENSOR_DESC,
    pub VarianceTensor: *const DML_TENSOR_DESC,
    pub ScaleTensor: *const DML_TENSOR_DESC,
    pub BiasTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Spatial: BOOL,
    pub Epsilon: f32,
    pub FusedActivation: *const DML_OPERATOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_MEAN_VARIANCE_NORMALIZATION_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub ScaleTensor: *const DML_TENSOR_DESC,
    pub BiasTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub CrossChannel: BOOL,
    pub NormalizeVariance: BOOL,
    pub Epsilon: f32,
    pub FusedActivation: *const DML_OPERATOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_LOCAL_RESPONSE_NORMALIZATION_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub CrossChannel: BOOL,
    pub LocalSize: u32,
    pub Alpha: f32,
    pub Beta: f32,
    pub Bias: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_LP_NORMALIZATION_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Axis: u32,
    pub Epsilon: f32,
    pub P: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_RNN_OPERATOR_DESC {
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
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_LSTM_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub WeightTensor: *const DML_TENSOR_DESC,
    pub RecurrenceTensor: *const DML_TENSOR_DESC,
    pub BiasTensor: *const DML_TENSOR_DESC,
    pub HiddenInitTensor: *const DML_TENSOR_DESC,
    pub CellMemInitTensor: *const DML_TENSOR_DESC,
    pub SequenceLengthsTensor: *const DML_TENSOR_DESC,
    pub PeepholeTensor: *const DML_TENSOR_DESC,
    pub OutputSequenceTensor: *const DML_TENSOR_DESC,
    pub OutputSingleTensor: *const DML_TENSOR_DESC,
    pub OutputCellSingleTensor: *const DML_TENSOR_DESC,
    pub ActivationDescCount: u32,
    pub ActivationDescs: *const DML_OPERATOR_DESC,
    pub Direction: DML_RECURRENT_NETWORK_DIRECTION,
    pub ClipThreshold: f32,
    pub UseClipThreshold: BOOL,
    pub CoupleInputForget: BOOL,
}

#[repr(C)]
#[derive(Clone, Copy)]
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

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_SIGN_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_IS_NAN_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_ERF_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_SINH_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_COSH_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_TANH_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_ASINH_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_ACOSH_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_ATANH_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_IF_OPERATOR_DESC {
    pub ConditionTensor: *const DML_TENSOR_DESC,
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_ADD1_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub FusedActivation: *const DML_OPERATOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_SHRINK_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Bias: f32,
    pub Threshold: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_MAX_POOLING1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub OutputIndicesTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub Strides: *const u32,
    pub WindowSize: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_MAX_UNPOOLING_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub IndicesTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_DIAGONAL_MATRIX_OPERATOR_DESC {
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Offset: i32,
    pub Value: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_SCATTER_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub IndicesTensor: *const DML_TENSOR_DESC,
    pub UpdatesTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Axis: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ONE_HOT_OPERATOR_DESC {
    pub IndicesTensor: *const DML_TENSOR_DESC,
    pub ValuesTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Axis: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_RESAMPLE_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub InterpolationMode: DML_INTERPOLATION_MODE,
    pub ScaleCount: u32,
    pub Scales: *const f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_BIT_SHIFT_LEFT_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_BIT_SHIFT_RIGHT_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_ROUND_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub RoundingMode: DML_ROUNDING_MODE,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_IS_INFINITY_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub InfinityMode: DML_IS_INFINITY_MODE,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_MODULUS_TRUNCATE_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_MODULUS_FLOOR_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_FILL_VALUE_CONSTANT_OPERATOR_DESC {
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ValueDataType: DML_TENSOR_DATA_TYPE,
    pub Value: DML_SCALAR_UNION,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_FILL_VALUE_SEQUENCE_OPERATOR_DESC {
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ValueDataType: DML_TENSOR_DATA_TYPE,
    pub ValueStart: DML_SCALAR_UNION,
    pub ValueDelta: DML_SCALAR_UNION,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_CUMULATIVE_SUMMATION_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Axis: u32,
    pub AxisDirection: DML_AXIS_DIRECTION,
    pub HasExclusiveSum: BOOL,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_REVERSE_SUBSEQUENCES_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub SequenceLengthsTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Axis: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_GATHER_ELEMENTS_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub IndicesTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Axis: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_GATHER_ND_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub IndicesTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub InputDimensionCount: u32,
    pub IndicesDimensionCount: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_SCATTER_ND_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub IndicesTensor: *const DML_TENSOR_DESC,
    pub UpdatesTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub InputDimensionCount: u32,
    pub IndicesDimensionCount: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_MAX_POOLING2_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub OutputIndicesTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub Strides: *const u32,
    pub WindowSize: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
    pub Dilations: *const u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_SLICE1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub InputWindowOffsets: *const u32,
    pub InputWindowSizes: *const u32,
    pub InputWindowStrides: *const i32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_TOP_K1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputValueTensor: *const DML_TENSOR_DESC,
    pub OutputIndexTensor: *const DML_TENSOR_DESC,
    pub Axis: u32,
    pub K: u32,
    pub AxisDirection: DML_AXIS_DIRECTION,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_DEPTH_TO_SPACE1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub BlockSize: u32,
    pub Order: DML_DEPTH_SPACE_ORDER,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_SPACE_TO_DEPTH1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub BlockSize: u32,
    pub Order: DML_DEPTH_SPACE_ORDER,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_MEAN_VARIANCE_NORMALIZATION1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub ScaleTensor: *const DML_TENSOR_DESC,
    pub BiasTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub AxisCount: u32,
    pub Axes: *const u32,
    pub NormalizeVariance: BOOL,
    pub Epsilon: f32,
    pub FusedActivation: *const DML_OPERATOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_RESAMPLE1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub InterpolationMode: DML_INTERPOLATION_MODE,
    pub DimensionCount: u32,
    pub Scales: *const f32,
    pub InputPixelOffsets: *const f32,
    pub OutputPixelOffsets: *const f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_MATRIX_MULTIPLY_INTEGER_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub AZeroPointTensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub BZeroPointTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_QUANTIZED_LINEAR_MATRIX_MULTIPLY_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub AScaleTensor: *const DML_TENSOR_DESC,
    pub AZeroPointTensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub BScaleTensor: *const DML_TENSOR_DESC,
    pub BZeroPointTensor: *const DML_TENSOR_DESC,
    pub OutputScaleTensor: *const DML_TENSOR_DESC,
    pub OutputZeroPointTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_CONVOLUTION_INTEGER_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub InputZeroPointTensor: *const DML_TENSOR_DESC,
    pub FilterTensor: *const DML_TENSOR_DESC,
    pub FilterZeroPointTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub Strides: *const u32,
    pub Dilations: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
    pub GroupCount: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub InputScaleTensor: *const DML_TENSOR_DESC,
    pub InputZeroPointTensor: *const DML_TENSOR_DESC,
    pub FilterTensor: *const DML_TENSOR_DESC,
    pub FilterScaleTensor: *const DML_TENSOR_DESC,
    pub FilterZeroPointTensor: *const DML_TENSOR_DESC,
    pub BiasTensor: *const DML_TENSOR_DESC,
    pub OutputScaleTensor: *const DML_TENSOR_DESC,
    pub OutputZeroPointTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub Strides: *const u32,
    pub Dilations: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
    pub GroupCount: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_BIT_AND_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_BIT_OR_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_BIT_XOR_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_BIT_NOT_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_BIT_COUNT_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_LOGICAL_GREATER_THAN_OR_EQUAL_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_LOGICAL_LESS_THAN_OR_EQUAL_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_CELU_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Alpha: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_RELU_GRAD_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub InputGradientTensor: *const DML_TENSOR_DESC,
    pub OutputGradientTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_AVERAGE_POOLING_GRAD_OPERATOR_DESC {
    pub InputGradientTensor: *const DML_TENSOR_DESC,
    pub OutputGradientTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub Strides: *const u32,
    pub WindowSize: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
    pub IncludePadding: BOOL,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_MAX_POOLING_GRAD_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub InputGradientTensor: *const DML_TENSOR_DESC,
    pub OutputGradientTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub Strides: *const u32,
    pub WindowSize: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
    pub Dilations: *const u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_RANDOM_GENERATOR_OPERATOR_DESC {
    pub InputStateTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub OutputStateTensor: *const DML_TENSOR_DESC,
    pub Type: DML_RANDOM_GENERATOR_TYPE,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_NONZERO_COORDINATES_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputCountTensor: *const DML_TENSOR_DESC,
    pub OutputCoordinatesTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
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
#[derive(Clone, Copy)]
pub struct DML_SLICE_GRAD_OPERATOR_DESC {
    pub InputGradientTensor: *const DML_TENSOR_DESC,
    pub OutputGradientTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub InputWindowOffsets: *const u32,
    pub InputWindowSizes: *const u32,
    pub InputWindowStrides: *const i32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ADAM_OPTIMIZER_OPERATOR_DESC {
    pub InputParametersTensor: *const DML_TENSOR_DESC,
    pub InputFirstMomentTensor: *const DML_TENSOR_DESC,
    pub InputSecondMomentTensor: *const DML_TENSOR_DESC,
    pub GradientTensor: *const DML_TENSOR_DESC,
    pub TrainingStepTensor: *const DML_TENSOR_DESC,
    pub OutputParametersTensor: *const DML_TENSOR_DESC,
    pub OutputFirstMomentTensor: *const DML_TENSOR_DESC,
    pub OutputSecondMomentTensor: *const DML_TENSOR_DESC,
    pub LearningRate: f32,
    pub Beta1: f32,
    pub Beta2: f32,
    pub Epsilon: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ARGMIN_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub AxisCount: u32,
    pub Axes: *const u32,
    pub AxisDirection: DML_AXIS_DIRECTION,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ARGMAX_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub AxisCount: u32,
    pub Axes: *const u32,
    pub AxisDirection: DML_AXIS_DIRECTION,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ROI_ALIGN_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub ROITensor: *const DML_TENSOR_DESC,
    pub BatchIndicesTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ReductionFunction: DML_REDUCE_FUNCTION,
    pub InterpolationMode: DML_INTERPOLATION_MODE,
    pub SpatialScaleX: f32,
    pub SpatialScaleY: f32,
    pub OutOfBoundsInputValue: f32,
    pub MinimumSamplesPerOutput: u32,
    pub MaximumSamplesPerOutput: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_GATHER_ND1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub IndicesTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub InputDimensionCount: u32,
    pub IndicesDimensionCount: u32,
    pub BatchDimensionCount: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_ATAN_YX_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_CLIP_GRAD_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub InputGradientTensor: *const DML_TENSOR_DESC,
    pub OutputGradientTensor: *const DML_TENSOR_DESC,
    pub Min: f32,
    pub Max: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_DIFFERENCE_SQUARE_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_LOCAL_RESPONSE_NORMALIZATION_GRAD_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub InputGradientTensor: *const DML_TENSOR_DESC,
    pub OutputGradientTensor: *const DML_TENSOR_DESC,
    pub CrossChannel: BOOL,
    pub LocalSize: u32,
    pub Alpha: f32,
    pub Beta: f32,
    pub Bias: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_CUMULATIVE_PRODUCT_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Axis: u32,
    pub AxisDirection: DML_AXIS_DIRECTION,
    pub HasExclusiveProduct: BOOL,
}

#[repr(C)]
#[derive(Clone, Copy)]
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
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_QUANTIZED_LINEAR_ADD_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub AScaleTensor: *const DML_TENSOR_DESC,
    pub AZeroPointTensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub BScaleTensor: *const DML_TENSOR_DESC,
    pub BZeroPointTensor: *const DML_TENSOR_DESC,
    pub OutputScaleTensor: *const DML_TENSOR_DESC,
    pub OutputZeroPointTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_DYNAMIC_QUANTIZE_LINEAR_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub OutputScaleTensor: *const DML_TENSOR_DESC,
    pub OutputZeroPointTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ROI_ALIGN1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub ROITensor: *const DML_TENSOR_DESC,
    pub BatchIndicesTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ReductionFunction: DML_REDUCE_FUNCTION,
    pub InterpolationMode: DML_INTERPOLATION_MODE,
    pub SpatialScaleX: f32,
    pub SpatialScaleY: f32,
    pub InputPixelOffset: f32,
    pub OutputPixelOffset: f32,
    pub OutOfBoundsInputValue: f32,
    pub MinimumSamplesPerOutput: u32,
    pub MaximumSamplesPerOutput: u32,
    pub AlignRegionsToCorners: BOOL,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ROI_ALIGN_GRAD_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub InputGradientTensor: *const DML_TENSOR_DESC,
    pub ROITensor: *const DML_TENSOR_DESC,
    pub BatchIndicesTensor: *const DML_TENSOR_DESC,
    pub OutputGradientTensor: *const DML_TENSOR_DESC,
    pub OutputROIGradientTensor: *const DML_TENSOR_DESC,
    pub ReductionFunction: DML_REDUCE_FUNCTION,
    pub InterpolationMode: DML_INTERPOLATION_MODE,
    pub SpatialScaleX: f32,
    pub SpatialScaleY: f32,
    pub InputPixelOffset: f32,
    pub OutputPixelOffset: f32,
    pub MinimumSamplesPerOutput: u32,
    pub MaximumSamplesPerOutput: u32,
    pub AlignRegionsToCorners: BOOL,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_BATCH_NORMALIZATION_TRAINING_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub ScaleTensor: *const DML_TENSOR_DESC,
    pub BiasTensor: *const DML_TENSOR_DESC,
    pub FusedAddTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub OutputMeanTensor: *const DML_TENSOR_DESC,
    pub OutputVarianceTensor: *const DML_TENSOR_DESC,
    pub Epsilon: f32,
    pub FusedActivation: *const DML_OPERATOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_BATCH_NORMALIZATION_TRAINING_GRAD_OPERATOR_DESC {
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
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_CLIP1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ScaleBias: *const DML_SCALE_BIAS,
    pub MinMaxDataType: DML_TENSOR_DATA_TYPE,
    pub Min: DML_SCALAR_UNION,
    pub Max: DML_SCALAR_UNION,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_CLIP_GRAD1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub InputGradientTensor: *const DML_TENSOR_DESC,
    pub OutputGradientTensor: *const DML_TENSOR_DESC,
    pub MinMaxDataType: DML_TENSOR_DATA_TYPE,
    pub Min: DML_SCALAR_UNION,
    pub Max: DML_SCALAR_UNION,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_PADDING1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub PaddingMode: DML_PADDING_MODE,
    pub PaddingValueDataType: DML_TENSOR_DATA_TYPE,
    pub PaddingValue: DML_SCALAR_UNION,
    pub DimensionCount: u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ELEMENT_WISE_NEGATE_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_GELU_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_SOFTMAX1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub AxisCount: u32,
    pub Axes: *const u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_LOG_SOFTMAX1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub AxisCount: u32,
    pub Axes: *const u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_HARDMAX1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub AxisCount: u32,
    pub Axes: *const u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_RESAMPLE2_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub InterpolationMode: DML_INTERPOLATION_MODE,
    pub RoundingDirection: DML_AXIS_DIRECTION,
    pub DimensionCount: u32,
    pub Scales: *const f32,
    pub InputPixelOffsets: *const f32,
    pub OutputPixelOffsets: *const f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_RESAMPLE_GRAD1_OPERATOR_DESC {
    pub InputGradientTensor: *const DML_TENSOR_DESC,
    pub OutputGradientTensor: *const DML_TENSOR_DESC,
    pub InterpolationMode: DML_INTERPOLATION_MODE,
    pub RoundingDirection: DML_AXIS_DIRECTION,
    pub DimensionCount: u32,
    pub Scales: *const f32,
    pub InputPixelOffsets: *const f32,
    pub OutputPixelOffsets: *const f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_DIAGONAL_MATRIX1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub ValueDataType: DML_TENSOR_DATA_TYPE,
    pub Value: DML_SCALAR_UNION,
    pub DiagonalFillBegin: i32,
    pub DiagonalFillEnd: i32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_MULTIHEAD_ATTENTION_OPERATOR_DESC {
    pub QueryTensor: *const DML_TENSOR_DESC,
    pub KeyTensor: *const DML_TENSOR_DESC,
    pub ValueTensor: *const DML_TENSOR_DESC,
    pub StackedQueryKeyTensor: *const DML_TENSOR_DESC,
    pub StackedKeyValueTensor: *const DML_TENSOR_DESC,
    pub StackedQueryKeyValueTensor: *const DML_TENSOR_DESC,
    pub BiasTensor: *const DML_TENSOR_DESC,
    pub MaskTensor: *const DML_TENSOR_DESC,
    pub RelativePositionBiasTensor: *const DML_TENSOR_DESC,
    pub PastKeyTensor: *const DML_TENSOR_DESC,
    pub PastValueTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub OutputPresentKeyTensor: *const DML_TENSOR_DESC,
    pub OutputPresentValueTensor: *const DML_TENSOR_DESC,
    pub Scale: f32,
    pub MaskFilterValue: f32,
    pub HeadCount: u32,
    pub MaskType: DML_MULTIHEAD_ATTENTION_MASK_TYPE,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_LP_POOLING1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub Strides: *const u32,
    pub WindowSize: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
    pub Dilations: *const u32,
    pub P: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_AVERAGE_POOLING1_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub Strides: *const u32,
    pub WindowSize: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
    pub Dilations: *const u32,
    pub IncludePadding: BOOL,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_SWISH_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub SigmoidInputScale: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_ACTIVATION_HARD_SWISH_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub Alpha: f32,
    pub Beta: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub InputScaleTensor: *const DML_TENSOR_DESC,
    pub InputZeroPointTensor: *const DML_TENSOR_DESC,
    pub OutputScaleTensor: *const DML_TENSOR_DESC,
    pub OutputZeroPointTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub Strides: *const u32,
    pub WindowSize: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
    pub Dilations: *const u32,
    pub IncludePadding: BOOL,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_MATRIX_MULTIPLY_INTEGER_TO_FLOAT_OPERATOR_DESC {
    pub ATensor: *const DML_TENSOR_DESC,
    pub AScaleTensor: *const DML_TENSOR_DESC,
    pub AZeroPointTensor: *const DML_TENSOR_DESC,
    pub BTensor: *const DML_TENSOR_DESC,
    pub BScaleTensor: *const DML_TENSOR_DESC,
    pub BZeroPointTensor: *const DML_TENSOR_DESC,
    pub BiasTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub ScaleTensor: *const DML_TENSOR_DESC,
    pub BiasTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub AxisCount: u32,
    pub Axes: *const u32,
    pub UseMean: BOOL,
    pub UseVariance: BOOL,
    pub Epsilon: f32,
    pub FusedActivation: *const DML_OPERATOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC {
    pub QueryTensor: *const DML_TENSOR_DESC,
    pub KeyTensor: *const DML_TENSOR_DESC,
    pub ValueTensor: *const DML_TENSOR_DESC,
    pub StackedQueryKeyTensor: *const DML_TENSOR_DESC,
    pub StackedKeyValueTensor: *const DML_TENSOR_DESC,
    pub StackedQueryKeyValueTensor: *const DML_TENSOR_DESC,
    pub BiasTensor: *const DML_TENSOR_DESC,
    pub MaskTensor: *const DML_TENSOR_DESC,
    pub RelativePositionBiasTensor: *const DML_TENSOR_DESC,
    pub PastKeyTensor: *const DML_TENSOR_DESC,
    pub PastValueTensor: *const DML_TENSOR_DESC,
    pub PastSequenceLengthsTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub OutputPresentKeyTensor: *const DML_TENSOR_DESC,
    pub OutputPresentValueTensor: *const DML_TENSOR_DESC,
    pub Scale: f32,
    pub MaskFilterValue: f32,
    pub QueryHeadCount: u32,
    pub KeyValueHeadCount: u32,
    pub MaskType: DML_MULTIHEAD_ATTENTION_MASK_TYPE,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_QUANTIZE_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub QuantizationType: DML_QUANTIZATION_TYPE,
    pub QuantizationTensorCount: u32,
    pub QuantizationTensors: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_DEQUANTIZE_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub QuantizationType: DML_QUANTIZATION_TYPE,
    pub QuantizationTensorCount: u32,
    pub QuantizationTensors: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_RESAMPLE3_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub InterpolationMode: DML_INTERPOLATION_MODE,
    pub RoundingDirection: DML_AXIS_DIRECTION,
    pub DimensionCount: u32,
    pub Scales: *const f32,
    pub InputPixelOffsets: *const f32,
    pub OutputPixelOffsets: *const f32,
    pub Antialiased: BOOL,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_FOLD_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub WindowSizes: *const u32,
    pub Strides: *const u32,
    pub Dilations: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_UNFOLD_OPERATOR_DESC {
    pub InputTensor: *const DML_TENSOR_DESC,
    pub OutputTensor: *const DML_TENSOR_DESC,
    pub DimensionCount: u32,
    pub WindowSizes: *const u32,
    pub Strides: *const u32,
    pub Dilations: *const u32,
    pub StartPadding: *const u32,
    pub EndPadding: *const u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_GRAPH_EDGE_DESC {
    pub Type: DML_GRAPH_EDGE_TYPE,
    pub Desc: *const c_void,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_INPUT_GRAPH_EDGE_DESC {
    pub GraphInputIndex: u32,
    pub ToNodeIndex: u32,
    pub ToNodeInputIndex: u32,
    pub Name: PCSTR,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_OUTPUT_GRAPH_EDGE_DESC {
    pub FromNodeIndex: u32,
    pub FromNodeOutputIndex: u32,
    pub GraphOutputIndex: u32,
    pub Name: PCSTR,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_INTERMEDIATE_GRAPH_EDGE_DESC {
    pub FromNodeIndex: u32,
    pub FromNodeOutputIndex: u32,
    pub ToNodeIndex: u32,
    pub ToNodeInputIndex: u32,
    pub Name: PCSTR,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_GRAPH_NODE_DESC {
    pub Type: DML_GRAPH_NODE_TYPE,
    pub Desc: *const c_void,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_OPERATOR_GRAPH_NODE_DESC {
    pub Operator: IDMLOperator,
    pub Name: PCSTR,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_CONSTANT_DATA_GRAPH_NODE_DESC {
    pub Data: *const c_void,
    pub DataSize: usize,
    pub Name: PCSTR,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_GRAPH_DESC {
    pub InputCount: u32,
    pub OutputCount: u32,
    pub NodeCount: u32,
    pub Nodes: *const DML_GRAPH_NODE_DESC,
    pub InputEdgeCount: u32,
    pub InputEdges: *const DML_GRAPH_EDGE_DESC,
    pub OutputEdgeCount: u32,
    pub OutputEdges: *const DML_GRAPH_EDGE_DESC,
    pub IntermediateEdgeCount: u32,
    pub IntermediateEdges: *const DML_GRAPH_EDGE_DESC,
}

pub type DML_SCATTER_ELEMENTS_OPERATOR_DESC = DML_SCATTER_OPERATOR_DESC;

pub const ANYDML_OK: HRESULT = 0x00000000_u32 as i32;
pub const ANYDML_E_FAIL: HRESULT = 0x80004005_u32 as i32;
pub const ANYDML_E_INVALIDARG: HRESULT = 0x80070057_u32 as i32;
pub const ANYDML_E_OUTOFMEMORY: HRESULT = 0x8007000E_u32 as i32;
pub const ANYDML_E_UNSUPPORTED: HRESULT = 0x887A0004_u32 as i32;

#[repr(C)]
pub struct anydml_operator {
    _opaque: [u8; 0],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct anydml_buffer {
    pub data: *mut c_void,
    pub size: usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct anydml_options {
    pub size: u32,
    pub flags: DML_EXECUTION_FLAGS,
    pub strict: i32,
    pub threads: u32,
}

extern "C" {
    /// The device is "cpu", "cuda", one such as "cuda:1", or "reference". The description is copied, with all that it
    /// points to. On failure, *out is null.
    pub fn anydml_compile(
        device: *const c_char,
        desc: *const DML_OPERATOR_DESC,
        out: *mut *mut anydml_operator,
    ) -> HRESULT;

    /// As anydml_compile, with options. Null options stand for the defaults.
    pub fn anydml_compile_with(
        device: *const c_char,
        desc: *const DML_OPERATOR_DESC,
        options: *const anydml_options,
        out: *mut *mut anydml_operator,
    ) -> HRESULT;

    /// For the nodes of graphs, in place of IDMLDevice::CreateOperator. The description is checked and copied, with all
    /// that it points to. On failure, *out is null.
    pub fn anydml_create_operator(desc: *const DML_OPERATOR_DESC, out: *mut IDMLOperator) -> HRESULT;

    /// Frees an IDMLOperator, or does nothing if it is null. Graphs that were compiled with it stay usable.
    pub fn anydml_destroy_operator(op: IDMLOperator);

    /// In place of IDMLDevice1::CompileGraph. The whole graph is copied, with its constants. The result is used as a
    /// compiled operator is, with a buffer for each input and output of the graph, by index. An unused input's buffer
    /// is ignored.
    pub fn anydml_compile_graph(
        device: *const c_char,
        desc: *const DML_GRAPH_DESC,
        options: *const anydml_options,
        out: *mut *mut anydml_operator,
    ) -> HRESULT;

    /// Needed only where inputs are OWNED_BY_DML, whose values it copies. There is a buffer for each input, and those
    /// that are not owned are null. No other call on this operator may be under way.
    pub fn anydml_initialize(op: *mut anydml_operator, inputs: *const anydml_buffer, count: usize) -> HRESULT;

    /// Returns once the outputs are written. There is a buffer for each tensor field, in the description's order, and
    /// for each tensor of a field that is an array. Absent tensors and owned inputs have null buffers. Several threads
    /// may dispatch one operator at once.
    pub fn anydml_dispatch(
        op: *mut anydml_operator,
        inputs: *const anydml_buffer,
        input_count: usize,
        outputs: *const anydml_buffer,
        output_count: usize,
    ) -> HRESULT;

    /// Frees an operator, or does nothing if it is null. No other call on it may be under way, or come later.
    pub fn anydml_release(op: *mut anydml_operator);

    /// The message of this thread's last failure, in UTF-8, or "" if there was none. It lasts until the next failure.
    pub fn anydml_last_error() -> *const c_char;
}

/// Each data type, with its name and its width in bits.
pub(crate) const DATA_TYPES: &[(DML_TENSOR_DATA_TYPE, &str, u64)] = &[
    (DML_TENSOR_DATA_TYPE_FLOAT32, "FLOAT32", 32),
    (DML_TENSOR_DATA_TYPE_FLOAT16, "FLOAT16", 16),
    (DML_TENSOR_DATA_TYPE_UINT32, "UINT32", 32),
    (DML_TENSOR_DATA_TYPE_UINT16, "UINT16", 16),
    (DML_TENSOR_DATA_TYPE_UINT8, "UINT8", 8),
    (DML_TENSOR_DATA_TYPE_INT32, "INT32", 32),
    (DML_TENSOR_DATA_TYPE_INT16, "INT16", 16),
    (DML_TENSOR_DATA_TYPE_INT8, "INT8", 8),
    (DML_TENSOR_DATA_TYPE_FLOAT64, "FLOAT64", 64),
    (DML_TENSOR_DATA_TYPE_UINT64, "UINT64", 64),
    (DML_TENSOR_DATA_TYPE_INT64, "INT64", 64),
    (DML_TENSOR_DATA_TYPE_UINT4, "UINT4", 4),
    (DML_TENSOR_DATA_TYPE_INT4, "INT4", 4),
];

assert_layouts! {
    DML_BUFFER_TENSOR_DESC: 48 { DataType: 0, Flags: 4, DimensionCount: 8, Sizes: 16, Strides: 24,
        TotalTensorSizeInBytes: 32, GuaranteedBaseOffsetAlignment: 40 }
    DML_TENSOR_DESC: 16 { Type: 0, Desc: 8 }
    DML_OPERATOR_DESC: 16 { Type: 0, Desc: 8 }
    DML_SCALE_BIAS: 8 { Scale: 0, Bias: 4 }
    DML_SIZE_2D: 8 { Width: 0, Height: 4 }
    DML_SCALAR_UNION: 8 { Bytes: 0, Int8: 0, UInt8: 0, Int16: 0, UInt16: 0, Int32: 0, UInt32: 0, Int64: 0, UInt64: 0,
        Float32: 0, Float64: 0 }
    DML_ELEMENT_WISE_IDENTITY_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_ABS_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_ACOS_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_ADD_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_ASIN_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_ATAN_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_CEIL_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_CLIP_OPERATOR_DESC: 32 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16, Min: 24, Max: 28 }
    DML_ELEMENT_WISE_COS_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_DIVIDE_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_EXP_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_FLOOR_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_LOG_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_LOGICAL_AND_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_LOGICAL_EQUALS_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_LOGICAL_GREATER_THAN_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_LOGICAL_LESS_THAN_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_LOGICAL_NOT_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ELEMENT_WISE_LOGICAL_OR_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_LOGICAL_XOR_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_MAX_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_MEAN_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_MIN_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_MULTIPLY_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_POW_OPERATOR_DESC: 32 { InputTensor: 0, ExponentTensor: 8, OutputTensor: 16, ScaleBias: 24 }
    DML_ELEMENT_WISE_CONSTANT_POW_OPERATOR_DESC: 32 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16, Exponent: 24 }
    DML_ELEMENT_WISE_RECIP_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_SIN_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_SQRT_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_SUBTRACT_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_TAN_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_THRESHOLD_OPERATOR_DESC: 32 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16, Min: 24 }
    DML_ELEMENT_WISE_QUANTIZE_LINEAR_OPERATOR_DESC: 32 { InputTensor: 0, ScaleTensor: 8, ZeroPointTensor: 16,
        OutputTensor: 24 }
    DML_ELEMENT_WISE_DEQUANTIZE_LINEAR_OPERATOR_DESC: 32 { InputTensor: 0, ScaleTensor: 8, ZeroPointTensor: 16,
        OutputTensor: 24 }
    DML_ACTIVATION_ELU_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, Alpha: 16 }
    DML_ACTIVATION_HARDMAX_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ACTIVATION_HARD_SIGMOID_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, Alpha: 16, Beta: 20 }
    DML_ACTIVATION_IDENTITY_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, Alpha: 16 }
    DML_ACTIVATION_LINEAR_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, Alpha: 16, Beta: 20 }
    DML_ACTIVATION_LOG_SOFTMAX_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ACTIVATION_PARAMETERIZED_RELU_OPERATOR_DESC: 24 { InputTensor: 0, SlopeTensor: 8, OutputTensor: 16 }
    DML_ACTIVATION_PARAMETRIC_SOFTPLUS_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, Alpha: 16, Beta: 20 }
    DML_ACTIVATION_RELU_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ACTIVATION_SCALED_ELU_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, Alpha: 16, Gamma: 20 }
    DML_ACTIVATION_SCALED_TANH_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, Alpha: 16, Beta: 20 }
    DML_ACTIVATION_SIGMOID_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ACTIVATION_SOFTMAX_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ACTIVATION_SOFTPLUS_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, Steepness: 16 }
    DML_ACTIVATION_SOFTSIGN_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ACTIVATION_TANH_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ACTIVATION_THRESHOLDED_RELU_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, Alpha: 16 }
    DML_CONVOLUTION_OPERATOR_DESC: 104 { InputTensor: 0, FilterTensor: 8, BiasTensor: 16, OutputTensor: 24, Mode: 32,
        Direction: 36, DimensionCount: 40, Strides: 48, Dilations: 56, StartPadding: 64, EndPadding: 72,
        OutputPadding: 80, GroupCount: 88, FusedActivation: 96 }
    DML_GEMM_OPERATOR_DESC: 56 { ATensor: 0, BTensor: 8, CTensor: 16, OutputTensor: 24, TransA: 32, TransB: 36,
        Alpha: 40, Beta: 44, FusedActivation: 48 }
    DML_REDUCE_OPERATOR_DESC: 40 { Function: 0, InputTensor: 8, OutputTensor: 16, AxisCount: 24, Axes: 32 }
    DML_AVERAGE_POOLING_OPERATOR_DESC: 64 { InputTensor: 0, OutputTensor: 8, DimensionCount: 16, Strides: 24,
        WindowSize: 32, StartPadding: 40, EndPadding: 48, IncludePadding: 56 }
    DML_LP_POOLING_OPERATOR_DESC: 64 { InputTensor: 0, OutputTensor: 8, DimensionCount: 16, Strides: 24, WindowSize: 32,
        StartPadding: 40, EndPadding: 48, P: 56 }
    DML_MAX_POOLING_OPERATOR_DESC: 56 { InputTensor: 0, OutputTensor: 8, DimensionCount: 16, Strides: 24,
        WindowSize: 32, StartPadding: 40, EndPadding: 48 }
    DML_ROI_POOLING_OPERATOR_DESC: 40 { InputTensor: 0, ROITensor: 8, OutputTensor: 16, SpatialScale: 24,
        PooledSize: 28 }
    DML_SLICE_OPERATOR_DESC: 48 { InputTensor: 0, OutputTensor: 8, DimensionCount: 16, Offsets: 24, Sizes: 32,
        Strides: 40 }
    DML_CAST_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_SPLIT_OPERATOR_DESC: 32 { InputTensor: 0, OutputCount: 8, OutputTensors: 16, Axis: 24 }
    DML_JOIN_OPERATOR_DESC: 32 { InputCount: 0, InputTensors: 8, OutputTensor: 16, Axis: 24 }
    DML_PADDING_OPERATOR_DESC: 48 { InputTensor: 0, OutputTensor: 8, PaddingMode: 16, PaddingValue: 20,
        DimensionCount: 24, StartPadding: 32, EndPadding: 40 }
    DML_VALUE_SCALE_2D_OPERATOR_DESC: 32 { InputTensor: 0, OutputTensor: 8, Scale: 16, ChannelCount: 20, Bias: 24 }
    DML_UPSAMPLE_2D_OPERATOR_DESC: 32 { InputTensor: 0, OutputTensor: 8, ScaleSize: 16, InterpolationMode: 24 }
    DML_GATHER_OPERATOR_DESC: 32 { InputTensor: 0, IndicesTensor: 8, OutputTensor: 16, Axis: 24, IndexDimensions: 28 }
    DML_SPACE_TO_DEPTH_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, BlockSize: 16 }
    DML_DEPTH_TO_SPACE_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, BlockSize: 16 }
    DML_TILE_OPERATOR_DESC: 32 { InputTensor: 0, OutputTensor: 8, RepeatsCount: 16, Repeats: 24 }
    DML_TOP_K_OPERATOR_DESC: 32 { InputTensor: 0, OutputValueTensor: 8, OutputIndexTensor: 16, Axis: 24, K: 28 }
    DML_BATCH_NORMALIZATION_OPERATOR_DESC: 64 { InputTensor: 0, MeanTensor: 8, VarianceTensor: 16, ScaleTensor: 24,
        BiasTensor: 32, OutputTensor: 40, Spatial: 48, Epsilon: 52, FusedActivation: 56 }
    DML_MEAN_VARIANCE_NORMALIZATION_OPERATOR_DESC: 56 { InputTensor: 0, ScaleTensor: 8, BiasTensor: 16,
        OutputTensor: 24, CrossChannel: 32, NormalizeVariance: 36, Epsilon: 40, FusedActivation: 48 }
    DML_LOCAL_RESPONSE_NORMALIZATION_OPERATOR_DESC: 40 { InputTensor: 0, OutputTensor: 8, CrossChannel: 16,
        LocalSize: 20, Alpha: 24, Beta: 28, Bias: 32 }
    DML_LP_NORMALIZATION_OPERATOR_DESC: 32 { InputTensor: 0, OutputTensor: 8, Axis: 16, Epsilon: 20, P: 24 }
    DML_RNN_OPERATOR_DESC: 88 { InputTensor: 0, WeightTensor: 8, RecurrenceTensor: 16, BiasTensor: 24,
        HiddenInitTensor: 32, SequenceLengthsTensor: 40, OutputSequenceTensor: 48, OutputSingleTensor: 56,
        ActivationDescCount: 64, ActivationDescs: 72, Direction: 80 }
    DML_LSTM_OPERATOR_DESC: 120 { InputTensor: 0, WeightTensor: 8, RecurrenceTensor: 16, BiasTensor: 24,
        HiddenInitTensor: 32, CellMemInitTensor: 40, SequenceLengthsTensor: 48, PeepholeTensor: 56,
        OutputSequenceTensor: 64, OutputSingleTensor: 72, OutputCellSingleTensor: 80, ActivationDescCount: 88,
        ActivationDescs: 96, Direction: 104, ClipThreshold: 108, UseClipThreshold: 112, CoupleInputForget: 116 }
    DML_GRU_OPERATOR_DESC: 88 { InputTensor: 0, WeightTensor: 8, RecurrenceTensor: 16, BiasTensor: 24,
        HiddenInitTensor: 32, SequenceLengthsTensor: 40, OutputSequenceTensor: 48, OutputSingleTensor: 56,
        ActivationDescCount: 64, ActivationDescs: 72, Direction: 80, LinearBeforeReset: 84 }
    DML_ELEMENT_WISE_SIGN_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ELEMENT_WISE_IS_NAN_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ELEMENT_WISE_ERF_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_SINH_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_COSH_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_TANH_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_ASINH_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_ACOSH_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_ATANH_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16 }
    DML_ELEMENT_WISE_IF_OPERATOR_DESC: 32 { ConditionTensor: 0, ATensor: 8, BTensor: 16, OutputTensor: 24 }
    DML_ELEMENT_WISE_ADD1_OPERATOR_DESC: 32 { ATensor: 0, BTensor: 8, OutputTensor: 16, FusedActivation: 24 }
    DML_ACTIVATION_SHRINK_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, Bias: 16, Threshold: 20 }
    DML_MAX_POOLING1_OPERATOR_DESC: 64 { InputTensor: 0, OutputTensor: 8, OutputIndicesTensor: 16, DimensionCount: 24,
        Strides: 32, WindowSize: 40, StartPadding: 48, EndPadding: 56 }
    DML_MAX_UNPOOLING_OPERATOR_DESC: 24 { InputTensor: 0, IndicesTensor: 8, OutputTensor: 16 }
    DML_DIAGONAL_MATRIX_OPERATOR_DESC: 16 { OutputTensor: 0, Offset: 8, Value: 12 }
    DML_SCATTER_OPERATOR_DESC: 40 { InputTensor: 0, IndicesTensor: 8, UpdatesTensor: 16, OutputTensor: 24, Axis: 32 }
    DML_ONE_HOT_OPERATOR_DESC: 32 { IndicesTensor: 0, ValuesTensor: 8, OutputTensor: 16, Axis: 24 }
    DML_RESAMPLE_OPERATOR_DESC: 32 { InputTensor: 0, OutputTensor: 8, InterpolationMode: 16, ScaleCount: 20,
        Scales: 24 }
    DML_ELEMENT_WISE_BIT_SHIFT_LEFT_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_BIT_SHIFT_RIGHT_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_ROUND_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, RoundingMode: 16 }
    DML_ELEMENT_WISE_IS_INFINITY_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, InfinityMode: 16 }
    DML_ELEMENT_WISE_MODULUS_TRUNCATE_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_MODULUS_FLOOR_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_FILL_VALUE_CONSTANT_OPERATOR_DESC: 24 { OutputTensor: 0, ValueDataType: 8, Value: 16 }
    DML_FILL_VALUE_SEQUENCE_OPERATOR_DESC: 32 { OutputTensor: 0, ValueDataType: 8, ValueStart: 16, ValueDelta: 24 }
    DML_CUMULATIVE_SUMMATION_OPERATOR_DESC: 32 { InputTensor: 0, OutputTensor: 8, Axis: 16, AxisDirection: 20,
        HasExclusiveSum: 24 }
    DML_REVERSE_SUBSEQUENCES_OPERATOR_DESC: 32 { InputTensor: 0, SequenceLengthsTensor: 8, OutputTensor: 16, Axis: 24 }
    DML_GATHER_ELEMENTS_OPERATOR_DESC: 32 { InputTensor: 0, IndicesTensor: 8, OutputTensor: 16, Axis: 24 }
    DML_GATHER_ND_OPERATOR_DESC: 32 { InputTensor: 0, IndicesTensor: 8, OutputTensor: 16, InputDimensionCount: 24,
        IndicesDimensionCount: 28 }
    DML_SCATTER_ND_OPERATOR_DESC: 40 { InputTensor: 0, IndicesTensor: 8, UpdatesTensor: 16, OutputTensor: 24,
        InputDimensionCount: 32, IndicesDimensionCount: 36 }
    DML_MAX_POOLING2_OPERATOR_DESC: 72 { InputTensor: 0, OutputTensor: 8, OutputIndicesTensor: 16, DimensionCount: 24,
        Strides: 32, WindowSize: 40, StartPadding: 48, EndPadding: 56, Dilations: 64 }
    DML_SLICE1_OPERATOR_DESC: 48 { InputTensor: 0, OutputTensor: 8, DimensionCount: 16, InputWindowOffsets: 24,
        InputWindowSizes: 32, InputWindowStrides: 40 }
    DML_TOP_K1_OPERATOR_DESC: 40 { InputTensor: 0, OutputValueTensor: 8, OutputIndexTensor: 16, Axis: 24, K: 28,
        AxisDirection: 32 }
    DML_DEPTH_TO_SPACE1_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, BlockSize: 16, Order: 20 }
    DML_SPACE_TO_DEPTH1_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, BlockSize: 16, Order: 20 }
    DML_MEAN_VARIANCE_NORMALIZATION1_OPERATOR_DESC: 64 { InputTensor: 0, ScaleTensor: 8, BiasTensor: 16,
        OutputTensor: 24, AxisCount: 32, Axes: 40, NormalizeVariance: 48, Epsilon: 52, FusedActivation: 56 }
    DML_RESAMPLE1_OPERATOR_DESC: 48 { InputTensor: 0, OutputTensor: 8, InterpolationMode: 16, DimensionCount: 20,
        Scales: 24, InputPixelOffsets: 32, OutputPixelOffsets: 40 }
    DML_MATRIX_MULTIPLY_INTEGER_OPERATOR_DESC: 40 { ATensor: 0, AZeroPointTensor: 8, BTensor: 16, BZeroPointTensor: 24,
        OutputTensor: 32 }
    DML_QUANTIZED_LINEAR_MATRIX_MULTIPLY_OPERATOR_DESC: 72 { ATensor: 0, AScaleTensor: 8, AZeroPointTensor: 16,
        BTensor: 24, BScaleTensor: 32, BZeroPointTensor: 40, OutputScaleTensor: 48, OutputZeroPointTensor: 56,
        OutputTensor: 64 }
    DML_CONVOLUTION_INTEGER_OPERATOR_DESC: 88 { InputTensor: 0, InputZeroPointTensor: 8, FilterTensor: 16,
        FilterZeroPointTensor: 24, OutputTensor: 32, DimensionCount: 40, Strides: 48, Dilations: 56, StartPadding: 64,
        EndPadding: 72, GroupCount: 80 }
    DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC: 128 { InputTensor: 0, InputScaleTensor: 8, InputZeroPointTensor: 16,
        FilterTensor: 24, FilterScaleTensor: 32, FilterZeroPointTensor: 40, BiasTensor: 48, OutputScaleTensor: 56,
        OutputZeroPointTensor: 64, OutputTensor: 72, DimensionCount: 80, Strides: 88, Dilations: 96, StartPadding: 104,
        EndPadding: 112, GroupCount: 120 }
    DML_ELEMENT_WISE_BIT_AND_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_BIT_OR_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_BIT_XOR_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_BIT_NOT_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ELEMENT_WISE_BIT_COUNT_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ELEMENT_WISE_LOGICAL_GREATER_THAN_OR_EQUAL_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_LOGICAL_LESS_THAN_OR_EQUAL_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ACTIVATION_CELU_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, Alpha: 16 }
    DML_ACTIVATION_RELU_GRAD_OPERATOR_DESC: 24 { InputTensor: 0, InputGradientTensor: 8, OutputGradientTensor: 16 }
    DML_AVERAGE_POOLING_GRAD_OPERATOR_DESC: 64 { InputGradientTensor: 0, OutputGradientTensor: 8, DimensionCount: 16,
        Strides: 24, WindowSize: 32, StartPadding: 40, EndPadding: 48, IncludePadding: 56 }
    DML_MAX_POOLING_GRAD_OPERATOR_DESC: 72 { InputTensor: 0, InputGradientTensor: 8, OutputGradientTensor: 16,
        DimensionCount: 24, Strides: 32, WindowSize: 40, StartPadding: 48, EndPadding: 56, Dilations: 64 }
    DML_RANDOM_GENERATOR_OPERATOR_DESC: 32 { InputStateTensor: 0, OutputTensor: 8, OutputStateTensor: 16, Type: 24 }
    DML_NONZERO_COORDINATES_OPERATOR_DESC: 24 { InputTensor: 0, OutputCountTensor: 8, OutputCoordinatesTensor: 16 }
    DML_RESAMPLE_GRAD_OPERATOR_DESC: 48 { InputGradientTensor: 0, OutputGradientTensor: 8, InterpolationMode: 16,
        DimensionCount: 20, Scales: 24, InputPixelOffsets: 32, OutputPixelOffsets: 40 }
    DML_SLICE_GRAD_OPERATOR_DESC: 48 { InputGradientTensor: 0, OutputGradientTensor: 8, DimensionCount: 16,
        InputWindowOffsets: 24, InputWindowSizes: 32, InputWindowStrides: 40 }
    DML_ADAM_OPTIMIZER_OPERATOR_DESC: 80 { InputParametersTensor: 0, InputFirstMomentTensor: 8,
        InputSecondMomentTensor: 16, GradientTensor: 24, TrainingStepTensor: 32, OutputParametersTensor: 40,
        OutputFirstMomentTensor: 48, OutputSecondMomentTensor: 56, LearningRate: 64, Beta1: 68, Beta2: 72, Epsilon: 76 }
    DML_ARGMIN_OPERATOR_DESC: 40 { InputTensor: 0, OutputTensor: 8, AxisCount: 16, Axes: 24, AxisDirection: 32 }
    DML_ARGMAX_OPERATOR_DESC: 40 { InputTensor: 0, OutputTensor: 8, AxisCount: 16, Axes: 24, AxisDirection: 32 }
    DML_ROI_ALIGN_OPERATOR_DESC: 64 { InputTensor: 0, ROITensor: 8, BatchIndicesTensor: 16, OutputTensor: 24,
        ReductionFunction: 32, InterpolationMode: 36, SpatialScaleX: 40, SpatialScaleY: 44, OutOfBoundsInputValue: 48,
        MinimumSamplesPerOutput: 52, MaximumSamplesPerOutput: 56 }
    DML_GATHER_ND1_OPERATOR_DESC: 40 { InputTensor: 0, IndicesTensor: 8, OutputTensor: 16, InputDimensionCount: 24,
        IndicesDimensionCount: 28, BatchDimensionCount: 32 }
    DML_ELEMENT_WISE_ATAN_YX_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_ELEMENT_WISE_CLIP_GRAD_OPERATOR_DESC: 32 { InputTensor: 0, InputGradientTensor: 8, OutputGradientTensor: 16,
        Min: 24, Max: 28 }
    DML_ELEMENT_WISE_DIFFERENCE_SQUARE_OPERATOR_DESC: 24 { ATensor: 0, BTensor: 8, OutputTensor: 16 }
    DML_LOCAL_RESPONSE_NORMALIZATION_GRAD_OPERATOR_DESC: 48 { InputTensor: 0, InputGradientTensor: 8,
        OutputGradientTensor: 16, CrossChannel: 24, LocalSize: 28, Alpha: 32, Beta: 36, Bias: 40 }
    DML_CUMULATIVE_PRODUCT_OPERATOR_DESC: 32 { InputTensor: 0, OutputTensor: 8, Axis: 16, AxisDirection: 20,
        HasExclusiveProduct: 24 }
    DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC: 72 { InputTensor: 0, InputGradientTensor: 8, MeanTensor: 16,
        VarianceTensor: 24, ScaleTensor: 32, OutputGradientTensor: 40, OutputScaleGradientTensor: 48,
        OutputBiasGradientTensor: 56, Epsilon: 64 }
    DML_ELEMENT_WISE_QUANTIZED_LINEAR_ADD_OPERATOR_DESC: 72 { ATensor: 0, AScaleTensor: 8, AZeroPointTensor: 16,
        BTensor: 24, BScaleTensor: 32, BZeroPointTensor: 40, OutputScaleTensor: 48, OutputZeroPointTensor: 56,
        OutputTensor: 64 }
    DML_DYNAMIC_QUANTIZE_LINEAR_OPERATOR_DESC: 32 { InputTensor: 0, OutputTensor: 8, OutputScaleTensor: 16,
        OutputZeroPointTensor: 24 }
    DML_ROI_ALIGN1_OPERATOR_DESC: 72 { InputTensor: 0, ROITensor: 8, BatchIndicesTensor: 16, OutputTensor: 24,
        ReductionFunction: 32, InterpolationMode: 36, SpatialScaleX: 40, SpatialScaleY: 44, InputPixelOffset: 48,
        OutputPixelOffset: 52, OutOfBoundsInputValue: 56, MinimumSamplesPerOutput: 60, MaximumSamplesPerOutput: 64,
        AlignRegionsToCorners: 68 }
    DML_ROI_ALIGN_GRAD_OPERATOR_DESC: 88 { InputTensor: 0, InputGradientTensor: 8, ROITensor: 16,
        BatchIndicesTensor: 24, OutputGradientTensor: 32, OutputROIGradientTensor: 40, ReductionFunction: 48,
        InterpolationMode: 52, SpatialScaleX: 56, SpatialScaleY: 60, InputPixelOffset: 64, OutputPixelOffset: 68,
        MinimumSamplesPerOutput: 72, MaximumSamplesPerOutput: 76, AlignRegionsToCorners: 80 }
    DML_BATCH_NORMALIZATION_TRAINING_OPERATOR_DESC: 72 { InputTensor: 0, ScaleTensor: 8, BiasTensor: 16,
        FusedAddTensor: 24, OutputTensor: 32, OutputMeanTensor: 40, OutputVarianceTensor: 48, Epsilon: 56,
        FusedActivation: 64 }
    DML_BATCH_NORMALIZATION_TRAINING_GRAD_OPERATOR_DESC: 72 { InputTensor: 0, InputGradientTensor: 8, MeanTensor: 16,
        VarianceTensor: 24, ScaleTensor: 32, OutputGradientTensor: 40, OutputScaleGradientTensor: 48,
        OutputBiasGradientTensor: 56, Epsilon: 64 }
    DML_ELEMENT_WISE_CLIP1_OPERATOR_DESC: 48 { InputTensor: 0, OutputTensor: 8, ScaleBias: 16, MinMaxDataType: 24,
        Min: 32, Max: 40 }
    DML_ELEMENT_WISE_CLIP_GRAD1_OPERATOR_DESC: 48 { InputTensor: 0, InputGradientTensor: 8, OutputGradientTensor: 16,
        MinMaxDataType: 24, Min: 32, Max: 40 }
    DML_PADDING1_OPERATOR_DESC: 56 { InputTensor: 0, OutputTensor: 8, PaddingMode: 16, PaddingValueDataType: 20,
        PaddingValue: 24, DimensionCount: 32, StartPadding: 40, EndPadding: 48 }
    DML_ELEMENT_WISE_NEGATE_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ACTIVATION_GELU_OPERATOR_DESC: 16 { InputTensor: 0, OutputTensor: 8 }
    DML_ACTIVATION_SOFTMAX1_OPERATOR_DESC: 32 { InputTensor: 0, OutputTensor: 8, AxisCount: 16, Axes: 24 }
    DML_ACTIVATION_LOG_SOFTMAX1_OPERATOR_DESC: 32 { InputTensor: 0, OutputTensor: 8, AxisCount: 16, Axes: 24 }
    DML_ACTIVATION_HARDMAX1_OPERATOR_DESC: 32 { InputTensor: 0, OutputTensor: 8, AxisCount: 16, Axes: 24 }
    DML_RESAMPLE2_OPERATOR_DESC: 56 { InputTensor: 0, OutputTensor: 8, InterpolationMode: 16, RoundingDirection: 20,
        DimensionCount: 24, Scales: 32, InputPixelOffsets: 40, OutputPixelOffsets: 48 }
    DML_RESAMPLE_GRAD1_OPERATOR_DESC: 56 { InputGradientTensor: 0, OutputGradientTensor: 8, InterpolationMode: 16,
        RoundingDirection: 20, DimensionCount: 24, Scales: 32, InputPixelOffsets: 40, OutputPixelOffsets: 48 }
    DML_DIAGONAL_MATRIX1_OPERATOR_DESC: 40 { InputTensor: 0, OutputTensor: 8, ValueDataType: 16, Value: 24,
        DiagonalFillBegin: 32, DiagonalFillEnd: 36 }
    DML_MULTIHEAD_ATTENTION_OPERATOR_DESC: 128 { QueryTensor: 0, KeyTensor: 8, ValueTensor: 16,
        StackedQueryKeyTensor: 24, StackedKeyValueTensor: 32, StackedQueryKeyValueTensor: 40, BiasTensor: 48,
        MaskTensor: 56, RelativePositionBiasTensor: 64, PastKeyTensor: 72, PastValueTensor: 80, OutputTensor: 88,
        OutputPresentKeyTensor: 96, OutputPresentValueTensor: 104, Scale: 112, MaskFilterValue: 116, HeadCount: 120,
        MaskType: 124 }
    DML_LP_POOLING1_OPERATOR_DESC: 72 { InputTensor: 0, OutputTensor: 8, DimensionCount: 16, Strides: 24,
        WindowSize: 32, StartPadding: 40, EndPadding: 48, Dilations: 56, P: 64 }
    DML_AVERAGE_POOLING1_OPERATOR_DESC: 72 { InputTensor: 0, OutputTensor: 8, DimensionCount: 16, Strides: 24,
        WindowSize: 32, StartPadding: 40, EndPadding: 48, Dilations: 56, IncludePadding: 64 }
    DML_ACTIVATION_SWISH_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, SigmoidInputScale: 16 }
    DML_ACTIVATION_HARD_SWISH_OPERATOR_DESC: 24 { InputTensor: 0, OutputTensor: 8, Alpha: 16, Beta: 20 }
    DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC: 104 { InputTensor: 0, InputScaleTensor: 8,
        InputZeroPointTensor: 16, OutputScaleTensor: 24, OutputZeroPointTensor: 32, OutputTensor: 40,
        DimensionCount: 48, Strides: 56, WindowSize: 64, StartPadding: 72, EndPadding: 80, Dilations: 88,
        IncludePadding: 96 }
    DML_MATRIX_MULTIPLY_INTEGER_TO_FLOAT_OPERATOR_DESC: 64 { ATensor: 0, AScaleTensor: 8, AZeroPointTensor: 16,
        BTensor: 24, BScaleTensor: 32, BZeroPointTensor: 40, BiasTensor: 48, OutputTensor: 56 }
    DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC: 72 { InputTensor: 0, ScaleTensor: 8, BiasTensor: 16,
        OutputTensor: 24, AxisCount: 32, Axes: 40, UseMean: 48, UseVariance: 52, Epsilon: 56, FusedActivation: 64 }
    DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC: 144 { QueryTensor: 0, KeyTensor: 8, ValueTensor: 16,
        StackedQueryKeyTensor: 24, StackedKeyValueTensor: 32, StackedQueryKeyValueTensor: 40, BiasTensor: 48,
        MaskTensor: 56, RelativePositionBiasTensor: 64, PastKeyTensor: 72, PastValueTensor: 80,
        PastSequenceLengthsTensor: 88, OutputTensor: 96, OutputPresentKeyTensor: 104, OutputPresentValueTensor: 112,
        Scale: 120, MaskFilterValue: 124, QueryHeadCount: 128, KeyValueHeadCount: 132, MaskType: 136 }
    DML_QUANTIZE_OPERATOR_DESC: 32 { InputTensor: 0, QuantizationType: 8, QuantizationTensorCount: 12,
        QuantizationTensors: 16, OutputTensor: 24 }
    DML_DEQUANTIZE_OPERATOR_DESC: 32 { InputTensor: 0, QuantizationType: 8, QuantizationTensorCount: 12,
        QuantizationTensors: 16, OutputTensor: 24 }
    DML_RESAMPLE3_OPERATOR_DESC: 64 { InputTensor: 0, OutputTensor: 8, InterpolationMode: 16, RoundingDirection: 20,
        DimensionCount: 24, Scales: 32, InputPixelOffsets: 40, OutputPixelOffsets: 48, Antialiased: 56 }
    DML_FOLD_OPERATOR_DESC: 64 { InputTensor: 0, OutputTensor: 8, DimensionCount: 16, WindowSizes: 24, Strides: 32,
        Dilations: 40, StartPadding: 48, EndPadding: 56 }
    DML_UNFOLD_OPERATOR_DESC: 64 { InputTensor: 0, OutputTensor: 8, DimensionCount: 16, WindowSizes: 24, Strides: 32,
        Dilations: 40, StartPadding: 48, EndPadding: 56 }
    DML_GRAPH_EDGE_DESC: 16 { Type: 0, Desc: 8 }
    DML_INPUT_GRAPH_EDGE_DESC: 24 { GraphInputIndex: 0, ToNodeIndex: 4, ToNodeInputIndex: 8, Name: 16 }
    DML_OUTPUT_GRAPH_EDGE_DESC: 24 { FromNodeIndex: 0, FromNodeOutputIndex: 4, GraphOutputIndex: 8, Name: 16 }
    DML_INTERMEDIATE_GRAPH_EDGE_DESC: 24 { FromNodeIndex: 0, FromNodeOutputIndex: 4, ToNodeIndex: 8,
        ToNodeInputIndex: 12, Name: 16 }
    DML_GRAPH_NODE_DESC: 16 { Type: 0, Desc: 8 }
    DML_OPERATOR_GRAPH_NODE_DESC: 16 { Operator: 0, Name: 8 }
    DML_CONSTANT_DATA_GRAPH_NODE_DESC: 24 { Data: 0, DataSize: 8, Name: 16 }
    DML_GRAPH_DESC: 72 { InputCount: 0, OutputCount: 4, NodeCount: 8, Nodes: 16, InputEdgeCount: 24, InputEdges: 32,
        OutputEdgeCount: 40, OutputEdges: 48, IntermediateEdgeCount: 56, IntermediateEdges: 64 }
    anydml_options: 16 { size: 0, flags: 4, strict: 8, threads: 12 }
}

default_to_zeros! {
    DML_BUFFER_TENSOR_DESC DML_TENSOR_DESC DML_OPERATOR_DESC DML_SCALE_BIAS DML_SIZE_2D DML_SCALAR_UNION
    DML_ELEMENT_WISE_IDENTITY_OPERATOR_DESC DML_ELEMENT_WISE_ABS_OPERATOR_DESC DML_ELEMENT_WISE_ACOS_OPERATOR_DESC
    DML_ELEMENT_WISE_ADD_OPERATOR_DESC DML_ELEMENT_WISE_ASIN_OPERATOR_DESC DML_ELEMENT_WISE_ATAN_OPERATOR_DESC
    DML_ELEMENT_WISE_CEIL_OPERATOR_DESC DML_ELEMENT_WISE_CLIP_OPERATOR_DESC DML_ELEMENT_WISE_COS_OPERATOR_DESC
    DML_ELEMENT_WISE_DIVIDE_OPERATOR_DESC DML_ELEMENT_WISE_EXP_OPERATOR_DESC DML_ELEMENT_WISE_FLOOR_OPERATOR_DESC
    DML_ELEMENT_WISE_LOG_OPERATOR_DESC DML_ELEMENT_WISE_LOGICAL_AND_OPERATOR_DESC
    DML_ELEMENT_WISE_LOGICAL_EQUALS_OPERATOR_DESC DML_ELEMENT_WISE_LOGICAL_GREATER_THAN_OPERATOR_DESC
    DML_ELEMENT_WISE_LOGICAL_LESS_THAN_OPERATOR_DESC DML_ELEMENT_WISE_LOGICAL_NOT_OPERATOR_DESC
    DML_ELEMENT_WISE_LOGICAL_OR_OPERATOR_DESC DML_ELEMENT_WISE_LOGICAL_XOR_OPERATOR_DESC
    DML_ELEMENT_WISE_MAX_OPERATOR_DESC DML_ELEMENT_WISE_MEAN_OPERATOR_DESC DML_ELEMENT_WISE_MIN_OPERATOR_DESC
    DML_ELEMENT_WISE_MULTIPLY_OPERATOR_DESC DML_ELEMENT_WISE_POW_OPERATOR_DESC
    DML_ELEMENT_WISE_CONSTANT_POW_OPERATOR_DESC DML_ELEMENT_WISE_RECIP_OPERATOR_DESC DML_ELEMENT_WISE_SIN_OPERATOR_DESC
    DML_ELEMENT_WISE_SQRT_OPERATOR_DESC DML_ELEMENT_WISE_SUBTRACT_OPERATOR_DESC DML_ELEMENT_WISE_TAN_OPERATOR_DESC
    DML_ELEMENT_WISE_THRESHOLD_OPERATOR_DESC DML_ELEMENT_WISE_QUANTIZE_LINEAR_OPERATOR_DESC
    DML_ELEMENT_WISE_DEQUANTIZE_LINEAR_OPERATOR_DESC DML_ACTIVATION_ELU_OPERATOR_DESC
    DML_ACTIVATION_HARDMAX_OPERATOR_DESC DML_ACTIVATION_HARD_SIGMOID_OPERATOR_DESC DML_ACTIVATION_IDENTITY_OPERATOR_DESC
    DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC DML_ACTIVATION_LINEAR_OPERATOR_DESC DML_ACTIVATION_LOG_SOFTMAX_OPERATOR_DESC
    DML_ACTIVATION_PARAMETERIZED_RELU_OPERATOR_DESC DML_ACTIVATION_PARAMETRIC_SOFTPLUS_OPERATOR_DESC
    DML_ACTIVATION_RELU_OPERATOR_DESC DML_ACTIVATION_SCALED_ELU_OPERATOR_DESC DML_ACTIVATION_SCALED_TANH_OPERATOR_DESC
    DML_ACTIVATION_SIGMOID_OPERATOR_DESC DML_ACTIVATION_SOFTMAX_OPERATOR_DESC DML_ACTIVATION_SOFTPLUS_OPERATOR_DESC
    DML_ACTIVATION_SOFTSIGN_OPERATOR_DESC DML_ACTIVATION_TANH_OPERATOR_DESC
    DML_ACTIVATION_THRESHOLDED_RELU_OPERATOR_DESC DML_CONVOLUTION_OPERATOR_DESC DML_GEMM_OPERATOR_DESC
    DML_REDUCE_OPERATOR_DESC DML_AVERAGE_POOLING_OPERATOR_DESC DML_LP_POOLING_OPERATOR_DESC
    DML_MAX_POOLING_OPERATOR_DESC DML_ROI_POOLING_OPERATOR_DESC DML_SLICE_OPERATOR_DESC DML_CAST_OPERATOR_DESC
    DML_SPLIT_OPERATOR_DESC DML_JOIN_OPERATOR_DESC DML_PADDING_OPERATOR_DESC DML_VALUE_SCALE_2D_OPERATOR_DESC
    DML_UPSAMPLE_2D_OPERATOR_DESC DML_GATHER_OPERATOR_DESC DML_SPACE_TO_DEPTH_OPERATOR_DESC
    DML_DEPTH_TO_SPACE_OPERATOR_DESC DML_TILE_OPERATOR_DESC DML_TOP_K_OPERATOR_DESC
    DML_BATCH_NORMALIZATION_OPERATOR_DESC DML_MEAN_VARIANCE_NORMALIZATION_OPERATOR_DESC
    DML_LOCAL_RESPONSE_NORMALIZATION_OPERATOR_DESC DML_LP_NORMALIZATION_OPERATOR_DESC DML_RNN_OPERATOR_DESC
    DML_LSTM_OPERATOR_DESC DML_GRU_OPERATOR_DESC DML_ELEMENT_WISE_SIGN_OPERATOR_DESC
    DML_ELEMENT_WISE_IS_NAN_OPERATOR_DESC DML_ELEMENT_WISE_ERF_OPERATOR_DESC DML_ELEMENT_WISE_SINH_OPERATOR_DESC
    DML_ELEMENT_WISE_COSH_OPERATOR_DESC DML_ELEMENT_WISE_TANH_OPERATOR_DESC DML_ELEMENT_WISE_ASINH_OPERATOR_DESC
    DML_ELEMENT_WISE_ACOSH_OPERATOR_DESC DML_ELEMENT_WISE_ATANH_OPERATOR_DESC DML_ELEMENT_WISE_IF_OPERATOR_DESC
    DML_ELEMENT_WISE_ADD1_OPERATOR_DESC DML_ACTIVATION_SHRINK_OPERATOR_DESC DML_MAX_POOLING1_OPERATOR_DESC
    DML_MAX_UNPOOLING_OPERATOR_DESC DML_DIAGONAL_MATRIX_OPERATOR_DESC DML_SCATTER_OPERATOR_DESC
    DML_ONE_HOT_OPERATOR_DESC DML_RESAMPLE_OPERATOR_DESC DML_ELEMENT_WISE_BIT_SHIFT_LEFT_OPERATOR_DESC
    DML_ELEMENT_WISE_BIT_SHIFT_RIGHT_OPERATOR_DESC DML_ELEMENT_WISE_ROUND_OPERATOR_DESC
    DML_ELEMENT_WISE_IS_INFINITY_OPERATOR_DESC DML_ELEMENT_WISE_MODULUS_TRUNCATE_OPERATOR_DESC
    DML_ELEMENT_WISE_MODULUS_FLOOR_OPERATOR_DESC DML_FILL_VALUE_CONSTANT_OPERATOR_DESC
    DML_FILL_VALUE_SEQUENCE_OPERATOR_DESC DML_CUMULATIVE_SUMMATION_OPERATOR_DESC DML_REVERSE_SUBSEQUENCES_OPERATOR_DESC
    DML_GATHER_ELEMENTS_OPERATOR_DESC DML_GATHER_ND_OPERATOR_DESC DML_SCATTER_ND_OPERATOR_DESC
    DML_MAX_POOLING2_OPERATOR_DESC DML_SLICE1_OPERATOR_DESC DML_TOP_K1_OPERATOR_DESC DML_DEPTH_TO_SPACE1_OPERATOR_DESC
    DML_SPACE_TO_DEPTH1_OPERATOR_DESC DML_MEAN_VARIANCE_NORMALIZATION1_OPERATOR_DESC DML_RESAMPLE1_OPERATOR_DESC
    DML_MATRIX_MULTIPLY_INTEGER_OPERATOR_DESC DML_QUANTIZED_LINEAR_MATRIX_MULTIPLY_OPERATOR_DESC
    DML_CONVOLUTION_INTEGER_OPERATOR_DESC DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC
    DML_ELEMENT_WISE_BIT_AND_OPERATOR_DESC DML_ELEMENT_WISE_BIT_OR_OPERATOR_DESC DML_ELEMENT_WISE_BIT_XOR_OPERATOR_DESC
    DML_ELEMENT_WISE_BIT_NOT_OPERATOR_DESC DML_ELEMENT_WISE_BIT_COUNT_OPERATOR_DESC
    DML_ELEMENT_WISE_LOGICAL_GREATER_THAN_OR_EQUAL_OPERATOR_DESC
    DML_ELEMENT_WISE_LOGICAL_LESS_THAN_OR_EQUAL_OPERATOR_DESC DML_ACTIVATION_CELU_OPERATOR_DESC
    DML_ACTIVATION_RELU_GRAD_OPERATOR_DESC DML_AVERAGE_POOLING_GRAD_OPERATOR_DESC DML_MAX_POOLING_GRAD_OPERATOR_DESC
    DML_RANDOM_GENERATOR_OPERATOR_DESC DML_NONZERO_COORDINATES_OPERATOR_DESC DML_RESAMPLE_GRAD_OPERATOR_DESC
    DML_SLICE_GRAD_OPERATOR_DESC DML_ADAM_OPTIMIZER_OPERATOR_DESC DML_ARGMIN_OPERATOR_DESC DML_ARGMAX_OPERATOR_DESC
    DML_ROI_ALIGN_OPERATOR_DESC DML_GATHER_ND1_OPERATOR_DESC DML_ELEMENT_WISE_ATAN_YX_OPERATOR_DESC
    DML_ELEMENT_WISE_CLIP_GRAD_OPERATOR_DESC DML_ELEMENT_WISE_DIFFERENCE_SQUARE_OPERATOR_DESC
    DML_LOCAL_RESPONSE_NORMALIZATION_GRAD_OPERATOR_DESC DML_CUMULATIVE_PRODUCT_OPERATOR_DESC
    DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC DML_ELEMENT_WISE_QUANTIZED_LINEAR_ADD_OPERATOR_DESC
    DML_DYNAMIC_QUANTIZE_LINEAR_OPERATOR_DESC DML_ROI_ALIGN1_OPERATOR_DESC DML_ROI_ALIGN_GRAD_OPERATOR_DESC
    DML_BATCH_NORMALIZATION_TRAINING_OPERATOR_DESC DML_BATCH_NORMALIZATION_TRAINING_GRAD_OPERATOR_DESC
    DML_ELEMENT_WISE_CLIP1_OPERATOR_DESC DML_ELEMENT_WISE_CLIP_GRAD1_OPERATOR_DESC DML_PADDING1_OPERATOR_DESC
    DML_ELEMENT_WISE_NEGATE_OPERATOR_DESC DML_ACTIVATION_GELU_OPERATOR_DESC DML_ACTIVATION_SOFTMAX1_OPERATOR_DESC
    DML_ACTIVATION_LOG_SOFTMAX1_OPERATOR_DESC DML_ACTIVATION_HARDMAX1_OPERATOR_DESC DML_RESAMPLE2_OPERATOR_DESC
    DML_RESAMPLE_GRAD1_OPERATOR_DESC DML_DIAGONAL_MATRIX1_OPERATOR_DESC DML_MULTIHEAD_ATTENTION_OPERATOR_DESC
    DML_LP_POOLING1_OPERATOR_DESC DML_AVERAGE_POOLING1_OPERATOR_DESC DML_ACTIVATION_SWISH_OPERATOR_DESC
    DML_ACTIVATION_HARD_SWISH_OPERATOR_DESC DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC
    DML_MATRIX_MULTIPLY_INTEGER_TO_FLOAT_OPERATOR_DESC DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC
    DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC DML_QUANTIZE_OPERATOR_DESC DML_DEQUANTIZE_OPERATOR_DESC
    DML_RESAMPLE3_OPERATOR_DESC DML_FOLD_OPERATOR_DESC DML_UNFOLD_OPERATOR_DESC DML_GRAPH_EDGE_DESC
    DML_INPUT_GRAPH_EDGE_DESC DML_OUTPUT_GRAPH_EDGE_DESC DML_INTERMEDIATE_GRAPH_EDGE_DESC DML_GRAPH_NODE_DESC
    DML_OPERATOR_GRAPH_NODE_DESC DML_CONSTANT_DATA_GRAPH_NODE_DESC DML_GRAPH_DESC
}
