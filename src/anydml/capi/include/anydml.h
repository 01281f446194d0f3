/* anydml: runs DirectML's operator descriptions without Windows or Direct3D 12. For C11 and C++11.

       cc app.c $(anydml config --cflags --libs)

   Generated from anydml's declarations by tools/generate.py. anydml is not Microsoft's. MIT licence. */

#ifndef ANYDML_H
#define ANYDML_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define ANYDML_ASSERT(condition) static_assert(condition, #condition)
#else
#define ANYDML_ASSERT(condition) _Static_assert(condition, #condition)
#endif

/* Where Microsoft's DirectML.h came first, its definitions serve instead. */
#ifndef DIRECTML_H

/* Windows' names for numbers, unless its own headers or their stand-ins have brought them. */
#if !defined(DEFINE_ENUM_FLAG_OPERATORS) && !defined(ANYDML_NO_WINDOWS_TYPES)
typedef int32_t BOOL, INT, INT32;
typedef uint32_t UINT, UINT32;
typedef int64_t INT64;
typedef uint64_t UINT64;
typedef float FLOAT;
#ifndef TRUE
#define TRUE 1
#endif
#ifndef FALSE
#define FALSE 0
#endif
#endif

#ifdef __cplusplus
#define ANYDML_FLAG_OPERATOR(type, op) \
    extern "C++" constexpr type operator op(type a, type b) { return type(int(a) op int(b)); } \
    extern "C++" inline type &operator op##=(type &a, type b) { return a = a op b; }
#define ANYDML_FLAGS(type) \
    ANYDML_FLAG_OPERATOR(type, |) ANYDML_FLAG_OPERATOR(type, &) ANYDML_FLAG_OPERATOR(type, ^) \
    extern "C++" constexpr type operator~(type a) { return type(~int(a)); }
#define ANYDML_ENUM(name) enum name : int32_t /* so that it can hold any value */
#else
#define ANYDML_FLAGS(type)
#define ANYDML_ENUM(name) enum name
#endif

#define DML_TENSOR_DIMENSION_COUNT_MAX 5u
#define DML_TENSOR_DIMENSION_COUNT_MAX1 8u
#define DML_MINIMUM_BUFFER_TENSOR_ALIGNMENT 16u
#define DML_TEMPORARY_BUFFER_ALIGNMENT 256u
#define DML_PERSISTENT_BUFFER_ALIGNMENT 256u

typedef ANYDML_ENUM(DML_TENSOR_DATA_TYPE) {
    DML_TENSOR_DATA_TYPE_UNKNOWN = 0,
    DML_TENSOR_DATA_TYPE_FLOAT32 = 1,
    DML_TENSOR_DATA_TYPE_FLOAT16 = 2,
    DML_TENSOR_DATA_TYPE_UINT32 = 3,
    DML_TENSOR_DATA_TYPE_UINT16 = 4,
    DML_TENSOR_DATA_TYPE_UINT8 = 5,
    DML_TENSOR_DATA_TYPE_INT32 = 6,
    DML_TENSOR_DATA_TYPE_INT16 = 7,
    DML_TENSOR_DATA_TYPE_INT8 = 8,
    DML_TENSOR_DATA_TYPE_FLOAT64 = 9,
    DML_TENSOR_DATA_TYPE_UINT64 = 10,
    DML_TENSOR_DATA_TYPE_INT64 = 11,
    DML_TENSOR_DATA_TYPE_UINT4 = 12,
    DML_TENSOR_DATA_TYPE_INT4 = 13,
} DML_TENSOR_DATA_TYPE;

typedef ANYDML_ENUM(DML_TENSOR_TYPE) {
    DML_TENSOR_TYPE_INVALID = 0,
    DML_TENSOR_TYPE_BUFFER = 1,
} DML_TENSOR_TYPE;

typedef ANYDML_ENUM(DML_OPERATOR_TYPE) {
    DML_OPERATOR_INVALID = 0,
    DML_OPERATOR_ELEMENT_WISE_CLIP = 8,
    DML_OPERATOR_ELEMENT_WISE_THRESHOLD = 32,
    DML_OPERATOR_ACTIVATION_ELU = 35,
    DML_OPERATOR_ACTIVATION_HARDMAX = 36,
    DML_OPERATOR_ACTIVATION_HARD_SIGMOID = 37,
    DML_OPERATOR_ACTIVATION_IDENTITY = 38,
    DML_OPERATOR_ACTIVATION_LEAKY_RELU = 39,
    DML_OPERATOR_ACTIVATION_LINEAR = 40,
    DML_OPERATOR_ACTIVATION_LOG_SOFTMAX = 41,
    DML_OPERATOR_ACTIVATION_PARAMETRIC_SOFTPLUS = 43,
    DML_OPERATOR_ACTIVATION_RELU = 44,
    DML_OPERATOR_ACTIVATION_SCALED_ELU = 45,
    DML_OPERATOR_ACTIVATION_SCALED_TANH = 46,
    DML_OPERATOR_ACTIVATION_SIGMOID = 47,
    DML_OPERATOR_ACTIVATION_SOFTMAX = 48,
    DML_OPERATOR_ACTIVATION_SOFTPLUS = 49,
    DML_OPERATOR_ACTIVATION_SOFTSIGN = 50,
    DML_OPERATOR_ACTIVATION_TANH = 51,
    DML_OPERATOR_ACTIVATION_THRESHOLDED_RELU = 52,
    DML_OPERATOR_CONVOLUTION = 53,
    DML_OPERATOR_GEMM = 54,
    DML_OPERATOR_REDUCE = 55,
    DML_OPERATOR_AVERAGE_POOLING = 56,
    DML_OPERATOR_LP_POOLING = 57,
    DML_OPERATOR_MAX_POOLING = 58,
    DML_OPERATOR_ROI_POOLING = 59,
    DML_OPERATOR_SLICE = 60,
    DML_OPERATOR_SPLIT = 62,
    DML_OPERATOR_JOIN = 63,
    DML_OPERATOR_PADDING = 64,
    DML_OPERATOR_UPSAMPLE_2D = 66,
    DML_OPERATOR_GATHER = 67,
    DML_OPERATOR_SPACE_TO_DEPTH = 68,
    DML_OPERATOR_DEPTH_TO_SPACE = 69,
    DML_OPERATOR_TILE = 70,
    DML_OPERATOR_TOP_K = 71,
    DML_OPERATOR_BATCH_NORMALIZATION = 72,
    DML_OPERATOR_MEAN_VARIANCE_NORMALIZATION = 73,
    DML_OPERATOR_LOCAL_RESPONSE_NORMALIZATION = 74,
    DML_OPERATOR_LP_NORMALIZATION = 75,
    DML_OPERATOR_RNN = 76,
    DML_OPERATOR_LSTM = 77,
    DML_OPERATOR_GRU = 78,
    DML_OPERATOR_ACTIVATION_SHRINK = 90,
    DML_OPERATOR_MAX_POOLING1 = 91,
    DML_OPERATOR_MAX_UNPOOLING = 92,
    DML_OPERATOR_DIAGONAL_MATRIX = 93,
    DML_OPERATOR_SCATTER_ELEMENTS = 94,
    DML_OPERATOR_SCATTER = 94,
    DML_OPERATOR_ONE_HOT = 95,
    DML_OPERATOR_RESAMPLE = 96,
    DML_OPERATOR_FILL_VALUE_CONSTANT = 103,
    DML_OPERATOR_FILL_VALUE_SEQUENCE = 104,
    DML_OPERATOR_CUMULATIVE_SUMMATION = 105,
    DML_OPERATOR_REVERSE_SUBSEQUENCES = 106,
    DML_OPERATOR_GATHER_ELEMENTS = 107,
    DML_OPERATOR_GATHER_ND = 108,
    DML_OPERATOR_SCATTER_ND = 109,
    DML_OPERATOR_MAX_POOLING2 = 110,
    DML_OPERATOR_SLICE1 = 111,
    DML_OPERATOR_TOP_K1 = 112,
    DML_OPERATOR_DEPTH_TO_SPACE1 = 113,
    DML_OPERATOR_SPACE_TO_DEPTH1 = 114,
    DML_OPERATOR_MEAN_VARIANCE_NORMALIZATION1 = 115,
    DML_OPERATOR_RESAMPLE1 = 116,
    DML_OPERATOR_MATRIX_MULTIPLY_INTEGER = 117,
    DML_OPERATOR_QUANTIZED_LINEAR_MATRIX_MULTIPLY = 118,
    DML_OPERATOR_CONVOLUTION_INTEGER = 119,
    DML_OPERATOR_QUANTIZED_LINEAR_CONVOLUTION = 120,
    DML_OPERATOR_ACTIVATION_CELU = 128,
    DML_OPERATOR_ACTIVATION_RELU_GRAD = 129,
    DML_OPERATOR_AVERAGE_POOLING_GRAD = 130,
    DML_OPERATOR_MAX_POOLING_GRAD = 131,
    DML_OPERATOR_RANDOM_GENERATOR = 132,
    DML_OPERATOR_NONZERO_COORDINATES = 133,
    DML_OPERATOR_RESAMPLE_GRAD = 134,
    DML_OPERATOR_SLICE_GRAD = 135,
    DML_OPERATOR_ARGMIN = 137,
    DML_OPERATOR_ARGMAX = 138,
    DML_OPERATOR_ROI_ALIGN = 139,
    DML_OPERATOR_GATHER_ND1 = 140,
    DML_OPERATOR_ELEMENT_WISE_CLIP_GRAD = 142,
    DML_OPERATOR_LOCAL_RESPONSE_NORMALIZATION_GRAD = 144,
    DML_OPERATOR_CUMULATIVE_PRODUCT = 145,
    DML_OPERATOR_BATCH_NORMALIZATION_GRAD = 146,
    DML_OPERATOR_ROI_ALIGN1 = 149,
    DML_OPERATOR_ROI_ALIGN_GRAD = 150,
    DML_OPERATOR_BATCH_NORMALIZATION_TRAINING = 151,
    DML_OPERATOR_BATCH_NORMALIZATION_TRAINING_GRAD = 152,
    DML_OPERATOR_ELEMENT_WISE_CLIP1 = 153,
    DML_OPERATOR_ELEMENT_WISE_CLIP_GRAD1 = 154,
    DML_OPERATOR_PADDING1 = 155,
    DML_OPERATOR_ACTIVATION_GELU = 157,
    DML_OPERATOR_ACTIVATION_SOFTMAX1 = 158,
    DML_OPERATOR_ACTIVATION_LOG_SOFTMAX1 = 159,
    DML_OPERATOR_ACTIVATION_HARDMAX1 = 160,
    DML_OPERATOR_RESAMPLE2 = 161,
    DML_OPERATOR_RESAMPLE_GRAD1 = 162,
    DML_OPERATOR_DIAGONAL_MATRIX1 = 163,
    DML_OPERATOR_MULTIHEAD_ATTENTION = 164,
    DML_OPERATOR_LP_POOLING1 = 165,
    DML_OPERATOR_AVERAGE_POOLING1 = 166,
    DML_OPERATOR_QUANTIZED_LINEAR_AVERAGE_POOLING = 169,
    DML_OPERATOR_MATRIX_MULTIPLY_INTEGER_TO_FLOAT = 170,
    DML_OPERATOR_MEAN_VARIANCE_NORMALIZATION2 = 171,
    DML_OPERATOR_MULTIHEAD_ATTENTION1 = 172,
    DML_OPERATOR_RESAMPLE3 = 175,
    DML_OPERATOR_FOLD = 176,
    DML_OPERATOR_UNFOLD = 177,
} DML_OPERATOR_TYPE;

typedef ANYDML_ENUM(DML_TENSOR_FLAGS) {
    DML_TENSOR_FLAG_NONE = 0,
    DML_TENSOR_FLAG_OWNED_BY_DML = 1,
} DML_TENSOR_FLAGS;
ANYDML_FLAGS(DML_TENSOR_FLAGS)

typedef ANYDML_ENUM(DML_EXECUTION_FLAGS) {
    DML_EXECUTION_FLAG_NONE = 0,
    DML_EXECUTION_FLAG_ALLOW_HALF_PRECISION_COMPUTATION = 1,
    DML_EXECUTION_FLAG_DISABLE_META_COMMANDS = 2,
    DML_EXECUTION_FLAG_DESCRIPTORS_VOLATILE = 4,
} DML_EXECUTION_FLAGS;
ANYDML_FLAGS(DML_EXECUTION_FLAGS)

typedef ANYDML_ENUM(DML_INTERPOLATION_MODE) {
    DML_INTERPOLATION_MODE_NEAREST_NEIGHBOR = 0,
    DML_INTERPOLATION_MODE_LINEAR = 1,
} DML_INTERPOLATION_MODE;

typedef ANYDML_ENUM(DML_RECURRENT_NETWORK_DIRECTION) {
    DML_RECURRENT_NETWORK_DIRECTION_FORWARD = 0,
    DML_RECURRENT_NETWORK_DIRECTION_BACKWARD = 1,
    DML_RECURRENT_NETWORK_DIRECTION_BIDIRECTIONAL = 2,
} DML_RECURRENT_NETWORK_DIRECTION;

typedef ANYDML_ENUM(DML_AXIS_DIRECTION) {
    DML_AXIS_DIRECTION_INCREASING = 0,
    DML_AXIS_DIRECTION_DECREASING = 1,
} DML_AXIS_DIRECTION;

typedef ANYDML_ENUM(DML_REDUCE_FUNCTION) {
    DML_REDUCE_FUNCTION_ARGMAX = 0,
    DML_REDUCE_FUNCTION_ARGMIN = 1,
    DML_REDUCE_FUNCTION_AVERAGE = 2,
    DML_REDUCE_FUNCTION_L1 = 3,
    DML_REDUCE_FUNCTION_L2 = 4,
    DML_REDUCE_FUNCTION_LOG_SUM = 5,
    DML_REDUCE_FUNCTION_LOG_SUM_EXP = 6,
    DML_REDUCE_FUNCTION_MAX = 7,
    DML_REDUCE_FUNCTION_MIN = 8,
    DML_REDUCE_FUNCTION_MULTIPLY = 9,
    DML_REDUCE_FUNCTION_SUM = 10,
    DML_REDUCE_FUNCTION_SUM_SQUARE = 11,
} DML_REDUCE_FUNCTION;

typedef ANYDML_ENUM(DML_MATRIX_TRANSFORM) {
    DML_MATRIX_TRANSFORM_NONE = 0,
    DML_MATRIX_TRANSFORM_TRANSPOSE = 1,
} DML_MATRIX_TRANSFORM;

typedef ANYDML_ENUM(DML_CONVOLUTION_MODE) {
    DML_CONVOLUTION_MODE_CONVOLUTION = 0,
    DML_CONVOLUTION_MODE_CROSS_CORRELATION = 1,
} DML_CONVOLUTION_MODE;

typedef ANYDML_ENUM(DML_CONVOLUTION_DIRECTION) {
    DML_CONVOLUTION_DIRECTION_FORWARD = 0,
    DML_CONVOLUTION_DIRECTION_BACKWARD = 1,
} DML_CONVOLUTION_DIRECTION;

typedef ANYDML_ENUM(DML_PADDING_MODE) {
    DML_PADDING_MODE_CONSTANT = 0,
    DML_PADDING_MODE_EDGE = 1,
    DML_PADDING_MODE_REFLECTION = 2,
    DML_PADDING_MODE_SYMMETRIC = 3,
    DML_PADDING_MODE_WRAP = 4,
} DML_PADDING_MODE;

typedef ANYDML_ENUM(DML_ROUNDING_MODE) {
    DML_ROUNDING_MODE_HALVES_TO_NEAREST_EVEN = 0,
    DML_ROUNDING_MODE_TOWARD_ZERO = 1,
    DML_ROUNDING_MODE_TOWARD_INFINITY = 2,
} DML_ROUNDING_MODE;

typedef ANYDML_ENUM(DML_IS_INFINITY_MODE) {
    DML_IS_INFINITY_MODE_EITHER = 0,
    DML_IS_INFINITY_MODE_POSITIVE = 1,
    DML_IS_INFINITY_MODE_NEGATIVE = 2,
} DML_IS_INFINITY_MODE;

typedef ANYDML_ENUM(DML_DEPTH_SPACE_ORDER) {
    DML_DEPTH_SPACE_ORDER_DEPTH_COLUMN_ROW = 0,
    DML_DEPTH_SPACE_ORDER_COLUMN_ROW_DEPTH = 1,
} DML_DEPTH_SPACE_ORDER;

typedef ANYDML_ENUM(DML_RANDOM_GENERATOR_TYPE) {
    DML_RANDOM_GENERATOR_TYPE_PHILOX_4X32_10 = 0,
} DML_RANDOM_GENERATOR_TYPE;

typedef ANYDML_ENUM(DML_MULTIHEAD_ATTENTION_MASK_TYPE) {
    DML_MULTIHEAD_ATTENTION_MASK_TYPE_NONE = 0,
    DML_MULTIHEAD_ATTENTION_MASK_TYPE_KEY_SEQUENCE_LENGTH = 1,
    DML_MULTIHEAD_ATTENTION_MASK_TYPE_KEY_SEQUENCE_END_START = 2,
    DML_MULTIHEAD_ATTENTION_MASK_TYPE_KEY_QUERY_SEQUENCE_LENGTH_START_END = 3,
    DML_MULTIHEAD_ATTENTION_MASK_TYPE_BOOLEAN = 4,
} DML_MULTIHEAD_ATTENTION_MASK_TYPE;

typedef ANYDML_ENUM(DML_QUANTIZATION_TYPE) {
    DML_QUANTIZATION_TYPE_NONE = 0,
    DML_QUANTIZATION_TYPE_SCALE = 1,
    DML_QUANTIZATION_TYPE_SCALE_ZERO_POINT = 2,
} DML_QUANTIZATION_TYPE;

typedef struct DML_BUFFER_TENSOR_DESC {
    DML_TENSOR_DATA_TYPE DataType;
    DML_TENSOR_FLAGS Flags;
    uint32_t DimensionCount;
    const uint32_t *Sizes;
    const uint32_t *Strides;
    uint64_t TotalTensorSizeInBytes;
    uint32_t GuaranteedBaseOffsetAlignment;
} DML_BUFFER_TENSOR_DESC;

typedef struct DML_TENSOR_DESC {
    DML_TENSOR_TYPE Type;
    const void *Desc;
} DML_TENSOR_DESC;

typedef struct DML_OPERATOR_DESC {
    DML_OPERATOR_TYPE Type;
    const void *Desc;
} DML_OPERATOR_DESC;

typedef struct DML_SCALE_BIAS {
    float Scale;
    float Bias;
} DML_SCALE_BIAS;

typedef struct DML_SIZE_2D {
    uint32_t Width;
    uint32_t Height;
} DML_SIZE_2D;

typedef union DML_SCALAR_UNION {
    uint8_t Bytes[8];
    int8_t Int8;
    uint8_t UInt8;
    int16_t Int16;
    uint16_t UInt16;
    int32_t Int32;
    uint32_t UInt32;
    int64_t Int64;
    uint64_t UInt64;
    float Float32;
    double Float64;
} DML_SCALAR_UNION;

typedef struct DML_ACTIVATION_CELU_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    float Alpha;
} DML_ACTIVATION_CELU_OPERATOR_DESC;

typedef struct DML_ACTIVATION_ELU_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    float Alpha;
} DML_ACTIVATION_ELU_OPERATOR_DESC;

typedef struct DML_ACTIVATION_GELU_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
} DML_ACTIVATION_GELU_OPERATOR_DESC;

typedef struct DML_ACTIVATION_HARD_SIGMOID_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    float Alpha;
    float Beta;
} DML_ACTIVATION_HARD_SIGMOID_OPERATOR_DESC;

typedef struct DML_ACTIVATION_IDENTITY_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
} DML_ACTIVATION_IDENTITY_OPERATOR_DESC;

typedef struct DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    float Alpha;
} DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC;

typedef struct DML_ACTIVATION_LINEAR_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    float Alpha;
    float Beta;
} DML_ACTIVATION_LINEAR_OPERATOR_DESC;

typedef struct DML_ACTIVATION_PARAMETRIC_SOFTPLUS_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    float Alpha;
    float Beta;
} DML_ACTIVATION_PARAMETRIC_SOFTPLUS_OPERATOR_DESC;

typedef struct DML_ACTIVATION_RELU_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
} DML_ACTIVATION_RELU_OPERATOR_DESC;

typedef struct DML_ACTIVATION_SCALED_ELU_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    float Alpha;
    float Gamma;
} DML_ACTIVATION_SCALED_ELU_OPERATOR_DESC;

typedef struct DML_ACTIVATION_SCALED_TANH_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    float Alpha;
    float Beta;
} DML_ACTIVATION_SCALED_TANH_OPERATOR_DESC;

typedef struct DML_ACTIVATION_SHRINK_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    float Bias;
    float Threshold;
} DML_ACTIVATION_SHRINK_OPERATOR_DESC;

typedef struct DML_ACTIVATION_SIGMOID_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
} DML_ACTIVATION_SIGMOID_OPERATOR_DESC;

typedef struct DML_ACTIVATION_SOFTPLUS_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    float Steepness;
} DML_ACTIVATION_SOFTPLUS_OPERATOR_DESC;

typedef struct DML_ACTIVATION_SOFTSIGN_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
} DML_ACTIVATION_SOFTSIGN_OPERATOR_DESC;

typedef struct DML_ACTIVATION_TANH_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
} DML_ACTIVATION_TANH_OPERATOR_DESC;

typedef struct DML_ACTIVATION_THRESHOLDED_RELU_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    float Alpha;
} DML_ACTIVATION_THRESHOLDED_RELU_OPERATOR_DESC;

typedef struct DML_MULTIHEAD_ATTENTION_OPERATOR_DESC {
    const DML_TENSOR_DESC *QueryTensor;
    const DML_TENSOR_DESC *KeyTensor;
    const DML_TENSOR_DESC *ValueTensor;
    const DML_TENSOR_DESC *StackedQueryKeyTensor;
    const DML_TENSOR_DESC *StackedKeyValueTensor;
    const DML_TENSOR_DESC *StackedQueryKeyValueTensor;
    const DML_TENSOR_DESC *BiasTensor;
    const DML_TENSOR_DESC *MaskTensor;
    const DML_TENSOR_DESC *RelativePositionBiasTensor;
    const DML_TENSOR_DESC *PastKeyTensor;
    const DML_TENSOR_DESC *PastValueTensor;
    const DML_TENSOR_DESC *OutputTensor;
    const DML_TENSOR_DESC *OutputPresentKeyTensor;
    const DML_TENSOR_DESC *OutputPresentValueTensor;
    float Scale;
    float MaskFilterValue;
    uint32_t HeadCount;
    DML_MULTIHEAD_ATTENTION_MASK_TYPE MaskType;
} DML_MULTIHEAD_ATTENTION_OPERATOR_DESC;

typedef struct DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC {
    const DML_TENSOR_DESC *QueryTensor;
    const DML_TENSOR_DESC *KeyTensor;
    const DML_TENSOR_DESC *ValueTensor;
    const DML_TENSOR_DESC *StackedQueryKeyTensor;
    const DML_TENSOR_DESC *StackedKeyValueTensor;
    const DML_TENSOR_DESC *StackedQueryKeyValueTensor;
    const DML_TENSOR_DESC *BiasTensor;
    const DML_TENSOR_DESC *MaskTensor;
    const DML_TENSOR_DESC *RelativePositionBiasTensor;
    const DML_TENSOR_DESC *PastKeyTensor;
    const DML_TENSOR_DESC *PastValueTensor;
    const DML_TENSOR_DESC *PastSequenceLengthsTensor;
    const DML_TENSOR_DESC *OutputTensor;
    const DML_TENSOR_DESC *OutputPresentKeyTensor;
    const DML_TENSOR_DESC *OutputPresentValueTensor;
    float Scale;
    float MaskFilterValue;
    uint32_t QueryHeadCount;
    uint32_t KeyValueHeadCount;
    DML_MULTIHEAD_ATTENTION_MASK_TYPE MaskType;
} DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC;

typedef struct DML_CUMULATIVE_SUMMATION_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t Axis;
    DML_AXIS_DIRECTION AxisDirection;
    int32_t HasExclusiveSum;
} DML_CUMULATIVE_SUMMATION_OPERATOR_DESC;

typedef struct DML_CUMULATIVE_PRODUCT_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t Axis;
    DML_AXIS_DIRECTION AxisDirection;
    int32_t HasExclusiveProduct;
} DML_CUMULATIVE_PRODUCT_OPERATOR_DESC;

typedef struct DML_ELEMENT_WISE_CLIP_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    const DML_SCALE_BIAS *ScaleBias;
    float Min;
    float Max;
} DML_ELEMENT_WISE_CLIP_OPERATOR_DESC;

typedef struct DML_ELEMENT_WISE_CLIP1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    const DML_SCALE_BIAS *ScaleBias;
    DML_TENSOR_DATA_TYPE MinMaxDataType;
    DML_SCALAR_UNION Min;
    DML_SCALAR_UNION Max;
} DML_ELEMENT_WISE_CLIP1_OPERATOR_DESC;

typedef struct DML_ELEMENT_WISE_THRESHOLD_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    const DML_SCALE_BIAS *ScaleBias;
    float Min;
} DML_ELEMENT_WISE_THRESHOLD_OPERATOR_DESC;

typedef struct DML_ACTIVATION_RELU_GRAD_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *InputGradientTensor;
    const DML_TENSOR_DESC *OutputGradientTensor;
} DML_ACTIVATION_RELU_GRAD_OPERATOR_DESC;

typedef struct DML_ELEMENT_WISE_CLIP_GRAD_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *InputGradientTensor;
    const DML_TENSOR_DESC *OutputGradientTensor;
    float Min;
    float Max;
} DML_ELEMENT_WISE_CLIP_GRAD_OPERATOR_DESC;

typedef struct DML_ELEMENT_WISE_CLIP_GRAD1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *InputGradientTensor;
    const DML_TENSOR_DESC *OutputGradientTensor;
    DML_TENSOR_DATA_TYPE MinMaxDataType;
    DML_SCALAR_UNION Min;
    DML_SCALAR_UNION Max;
} DML_ELEMENT_WISE_CLIP_GRAD1_OPERATOR_DESC;

typedef struct DML_AVERAGE_POOLING_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t DimensionCount;
    const uint32_t *Strides;
    const uint32_t *WindowSize;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
    int32_t IncludePadding;
} DML_AVERAGE_POOLING_OPERATOR_DESC;

typedef struct DML_AVERAGE_POOLING1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t DimensionCount;
    const uint32_t *Strides;
    const uint32_t *WindowSize;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
    const uint32_t *Dilations;
    int32_t IncludePadding;
} DML_AVERAGE_POOLING1_OPERATOR_DESC;

typedef struct DML_LP_POOLING_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t DimensionCount;
    const uint32_t *Strides;
    const uint32_t *WindowSize;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
    uint32_t P;
} DML_LP_POOLING_OPERATOR_DESC;

typedef struct DML_LP_POOLING1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t DimensionCount;
    const uint32_t *Strides;
    const uint32_t *WindowSize;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
    const uint32_t *Dilations;
    uint32_t P;
} DML_LP_POOLING1_OPERATOR_DESC;

typedef struct DML_AVERAGE_POOLING_GRAD_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputGradientTensor;
    const DML_TENSOR_DESC *OutputGradientTensor;
    uint32_t DimensionCount;
    const uint32_t *Strides;
    const uint32_t *WindowSize;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
    int32_t IncludePadding;
} DML_AVERAGE_POOLING_GRAD_OPERATOR_DESC;

typedef struct DML_UNFOLD_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t DimensionCount;
    const uint32_t *WindowSizes;
    const uint32_t *Strides;
    const uint32_t *Dilations;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
} DML_UNFOLD_OPERATOR_DESC;

typedef struct DML_FOLD_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t DimensionCount;
    const uint32_t *WindowSizes;
    const uint32_t *Strides;
    const uint32_t *Dilations;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
} DML_FOLD_OPERATOR_DESC;

typedef struct DML_GATHER_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *IndicesTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t Axis;
    uint32_t IndexDimensions;
} DML_GATHER_OPERATOR_DESC;

typedef struct DML_GATHER_ELEMENTS_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *IndicesTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t Axis;
} DML_GATHER_ELEMENTS_OPERATOR_DESC;

typedef struct DML_SCATTER_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *IndicesTensor;
    const DML_TENSOR_DESC *UpdatesTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t Axis;
} DML_SCATTER_OPERATOR_DESC;

typedef struct DML_GATHER_ND_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *IndicesTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t InputDimensionCount;
    uint32_t IndicesDimensionCount;
} DML_GATHER_ND_OPERATOR_DESC;

typedef struct DML_GATHER_ND1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *IndicesTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t InputDimensionCount;
    uint32_t IndicesDimensionCount;
    uint32_t BatchDimensionCount;
} DML_GATHER_ND1_OPERATOR_DESC;

typedef struct DML_SCATTER_ND_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *IndicesTensor;
    const DML_TENSOR_DESC *UpdatesTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t InputDimensionCount;
    uint32_t IndicesDimensionCount;
} DML_SCATTER_ND_OPERATOR_DESC;

typedef struct DML_FILL_VALUE_CONSTANT_OPERATOR_DESC {
    const DML_TENSOR_DESC *OutputTensor;
    DML_TENSOR_DATA_TYPE ValueDataType;
    DML_SCALAR_UNION Value;
} DML_FILL_VALUE_CONSTANT_OPERATOR_DESC;

typedef struct DML_FILL_VALUE_SEQUENCE_OPERATOR_DESC {
    const DML_TENSOR_DESC *OutputTensor;
    DML_TENSOR_DATA_TYPE ValueDataType;
    DML_SCALAR_UNION ValueStart;
    DML_SCALAR_UNION ValueDelta;
} DML_FILL_VALUE_SEQUENCE_OPERATOR_DESC;

typedef struct DML_DIAGONAL_MATRIX_OPERATOR_DESC {
    const DML_TENSOR_DESC *OutputTensor;
    int32_t Offset;
    float Value;
} DML_DIAGONAL_MATRIX_OPERATOR_DESC;

typedef struct DML_DIAGONAL_MATRIX1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    DML_TENSOR_DATA_TYPE ValueDataType;
    DML_SCALAR_UNION Value;
    int32_t DiagonalFillBegin;
    int32_t DiagonalFillEnd;
} DML_DIAGONAL_MATRIX1_OPERATOR_DESC;

typedef struct DML_BATCH_NORMALIZATION_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *MeanTensor;
    const DML_TENSOR_DESC *VarianceTensor;
    const DML_TENSOR_DESC *ScaleTensor;
    const DML_TENSOR_DESC *BiasTensor;
    const DML_TENSOR_DESC *OutputTensor;
    int32_t Spatial;
    float Epsilon;
    const DML_OPERATOR_DESC *FusedActivation;
} DML_BATCH_NORMALIZATION_OPERATOR_DESC;

typedef struct DML_BATCH_NORMALIZATION_TRAINING_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *ScaleTensor;
    const DML_TENSOR_DESC *BiasTensor;
    const DML_TENSOR_DESC *FusedAddTensor;
    const DML_TENSOR_DESC *OutputTensor;
    const DML_TENSOR_DESC *OutputMeanTensor;
    const DML_TENSOR_DESC *OutputVarianceTensor;
    float Epsilon;
    const DML_OPERATOR_DESC *FusedActivation;
} DML_BATCH_NORMALIZATION_TRAINING_OPERATOR_DESC;

typedef struct DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *InputGradientTensor;
    const DML_TENSOR_DESC *MeanTensor;
    const DML_TENSOR_DESC *VarianceTensor;
    const DML_TENSOR_DESC *ScaleTensor;
    const DML_TENSOR_DESC *OutputGradientTensor;
    const DML_TENSOR_DESC *OutputScaleGradientTensor;
    const DML_TENSOR_DESC *OutputBiasGradientTensor;
    float Epsilon;
} DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC;

typedef struct DML_BATCH_NORMALIZATION_TRAINING_GRAD_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *InputGradientTensor;
    const DML_TENSOR_DESC *MeanTensor;
    const DML_TENSOR_DESC *VarianceTensor;
    const DML_TENSOR_DESC *ScaleTensor;
    const DML_TENSOR_DESC *OutputGradientTensor;
    const DML_TENSOR_DESC *OutputScaleGradientTensor;
    const DML_TENSOR_DESC *OutputBiasGradientTensor;
    float Epsilon;
} DML_BATCH_NORMALIZATION_TRAINING_GRAD_OPERATOR_DESC;

typedef struct DML_REDUCE_OPERATOR_DESC {
    DML_REDUCE_FUNCTION Function;
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t AxisCount;
    const uint32_t *Axes;
} DML_REDUCE_OPERATOR_DESC;

typedef struct DML_ARGMAX_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t AxisCount;
    const uint32_t *Axes;
    DML_AXIS_DIRECTION AxisDirection;
} DML_ARGMAX_OPERATOR_DESC;

typedef struct DML_ARGMIN_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t AxisCount;
    const uint32_t *Axes;
    DML_AXIS_DIRECTION AxisDirection;
} DML_ARGMIN_OPERATOR_DESC;

typedef struct DML_MEAN_VARIANCE_NORMALIZATION_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *ScaleTensor;
    const DML_TENSOR_DESC *BiasTensor;
    const DML_TENSOR_DESC *OutputTensor;
    int32_t CrossChannel;
    int32_t NormalizeVariance;
    float Epsilon;
    const DML_OPERATOR_DESC *FusedActivation;
} DML_MEAN_VARIANCE_NORMALIZATION_OPERATOR_DESC;

typedef struct DML_MEAN_VARIANCE_NORMALIZATION1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *ScaleTensor;
    const DML_TENSOR_DESC *BiasTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t AxisCount;
    const uint32_t *Axes;
    int32_t NormalizeVariance;
    float Epsilon;
    const DML_OPERATOR_DESC *FusedActivation;
} DML_MEAN_VARIANCE_NORMALIZATION1_OPERATOR_DESC;

typedef struct DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *ScaleTensor;
    const DML_TENSOR_DESC *BiasTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t AxisCount;
    const uint32_t *Axes;
    int32_t UseMean;
    int32_t UseVariance;
    float Epsilon;
    const DML_OPERATOR_DESC *FusedActivation;
} DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC;

typedef struct DML_LP_NORMALIZATION_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t Axis;
    float Epsilon;
    uint32_t P;
} DML_LP_NORMALIZATION_OPERATOR_DESC;

typedef struct DML_LOCAL_RESPONSE_NORMALIZATION_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    int32_t CrossChannel;
    uint32_t LocalSize;
    float Alpha;
    float Beta;
    float Bias;
} DML_LOCAL_RESPONSE_NORMALIZATION_OPERATOR_DESC;

typedef struct DML_LOCAL_RESPONSE_NORMALIZATION_GRAD_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *InputGradientTensor;
    const DML_TENSOR_DESC *OutputGradientTensor;
    int32_t CrossChannel;
    uint32_t LocalSize;
    float Alpha;
    float Beta;
    float Bias;
} DML_LOCAL_RESPONSE_NORMALIZATION_GRAD_OPERATOR_DESC;

typedef struct DML_MAX_POOLING_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t DimensionCount;
    const uint32_t *Strides;
    const uint32_t *WindowSize;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
} DML_MAX_POOLING_OPERATOR_DESC;

typedef struct DML_MAX_POOLING1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    const DML_TENSOR_DESC *OutputIndicesTensor;
    uint32_t DimensionCount;
    const uint32_t *Strides;
    const uint32_t *WindowSize;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
} DML_MAX_POOLING1_OPERATOR_DESC;

typedef struct DML_MAX_POOLING2_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    const DML_TENSOR_DESC *OutputIndicesTensor;
    uint32_t DimensionCount;
    const uint32_t *Strides;
    const uint32_t *WindowSize;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
    const uint32_t *Dilations;
} DML_MAX_POOLING2_OPERATOR_DESC;

typedef struct DML_MAX_POOLING_GRAD_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *InputGradientTensor;
    const DML_TENSOR_DESC *OutputGradientTensor;
    uint32_t DimensionCount;
    const uint32_t *Strides;
    const uint32_t *WindowSize;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
    const uint32_t *Dilations;
} DML_MAX_POOLING_GRAD_OPERATOR_DESC;

typedef struct DML_MAX_UNPOOLING_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *IndicesTensor;
    const DML_TENSOR_DESC *OutputTensor;
} DML_MAX_UNPOOLING_OPERATOR_DESC;

typedef struct DML_PADDING_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    DML_PADDING_MODE PaddingMode;
    float PaddingValue;
    uint32_t DimensionCount;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
} DML_PADDING_OPERATOR_DESC;

typedef struct DML_PADDING1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    DML_PADDING_MODE PaddingMode;
    DML_TENSOR_DATA_TYPE PaddingValueDataType;
    DML_SCALAR_UNION PaddingValue;
    uint32_t DimensionCount;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
} DML_PADDING1_OPERATOR_DESC;

typedef struct DML_CONVOLUTION_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *FilterTensor;
    const DML_TENSOR_DESC *BiasTensor;
    const DML_TENSOR_DESC *OutputTensor;
    DML_CONVOLUTION_MODE Mode;
    DML_CONVOLUTION_DIRECTION Direction;
    uint32_t DimensionCount;
    const uint32_t *Strides;
    const uint32_t *Dilations;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
    const uint32_t *OutputPadding;
    uint32_t GroupCount;
    const DML_OPERATOR_DESC *FusedActivation;
} DML_CONVOLUTION_OPERATOR_DESC;

typedef struct DML_CONVOLUTION_INTEGER_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *InputZeroPointTensor;
    const DML_TENSOR_DESC *FilterTensor;
    const DML_TENSOR_DESC *FilterZeroPointTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t DimensionCount;
    const uint32_t *Strides;
    const uint32_t *Dilations;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
    uint32_t GroupCount;
} DML_CONVOLUTION_INTEGER_OPERATOR_DESC;

typedef struct DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *InputScaleTensor;
    const DML_TENSOR_DESC *InputZeroPointTensor;
    const DML_TENSOR_DESC *FilterTensor;
    const DML_TENSOR_DESC *FilterScaleTensor;
    const DML_TENSOR_DESC *FilterZeroPointTensor;
    const DML_TENSOR_DESC *BiasTensor;
    const DML_TENSOR_DESC *OutputScaleTensor;
    const DML_TENSOR_DESC *OutputZeroPointTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t DimensionCount;
    const uint32_t *Strides;
    const uint32_t *Dilations;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
    uint32_t GroupCount;
} DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC;

typedef struct DML_ACTIVATION_SOFTMAX_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
} DML_ACTIVATION_SOFTMAX_OPERATOR_DESC;

typedef struct DML_ACTIVATION_LOG_SOFTMAX_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
} DML_ACTIVATION_LOG_SOFTMAX_OPERATOR_DESC;

typedef struct DML_ACTIVATION_HARDMAX_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
} DML_ACTIVATION_HARDMAX_OPERATOR_DESC;

typedef struct DML_ACTIVATION_SOFTMAX1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t AxisCount;
    const uint32_t *Axes;
} DML_ACTIVATION_SOFTMAX1_OPERATOR_DESC;

typedef struct DML_ACTIVATION_LOG_SOFTMAX1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t AxisCount;
    const uint32_t *Axes;
} DML_ACTIVATION_LOG_SOFTMAX1_OPERATOR_DESC;

typedef struct DML_ACTIVATION_HARDMAX1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t AxisCount;
    const uint32_t *Axes;
} DML_ACTIVATION_HARDMAX1_OPERATOR_DESC;

typedef struct DML_GEMM_OPERATOR_DESC {
    const DML_TENSOR_DESC *ATensor;
    const DML_TENSOR_DESC *BTensor;
    const DML_TENSOR_DESC *CTensor;
    const DML_TENSOR_DESC *OutputTensor;
    DML_MATRIX_TRANSFORM TransA;
    DML_MATRIX_TRANSFORM TransB;
    float Alpha;
    float Beta;
    const DML_OPERATOR_DESC *FusedActivation;
} DML_GEMM_OPERATOR_DESC;

typedef struct DML_MATRIX_MULTIPLY_INTEGER_OPERATOR_DESC {
    const DML_TENSOR_DESC *ATensor;
    const DML_TENSOR_DESC *AZeroPointTensor;
    const DML_TENSOR_DESC *BTensor;
    const DML_TENSOR_DESC *BZeroPointTensor;
    const DML_TENSOR_DESC *OutputTensor;
} DML_MATRIX_MULTIPLY_INTEGER_OPERATOR_DESC;

typedef struct DML_QUANTIZED_LINEAR_MATRIX_MULTIPLY_OPERATOR_DESC {
    const DML_TENSOR_DESC *ATensor;
    const DML_TENSOR_DESC *AScaleTensor;
    const DML_TENSOR_DESC *AZeroPointTensor;
    const DML_TENSOR_DESC *BTensor;
    const DML_TENSOR_DESC *BScaleTensor;
    const DML_TENSOR_DESC *BZeroPointTensor;
    const DML_TENSOR_DESC *OutputScaleTensor;
    const DML_TENSOR_DESC *OutputZeroPointTensor;
    const DML_TENSOR_DESC *OutputTensor;
} DML_QUANTIZED_LINEAR_MATRIX_MULTIPLY_OPERATOR_DESC;

typedef struct DML_MATRIX_MULTIPLY_INTEGER_TO_FLOAT_OPERATOR_DESC {
    const DML_TENSOR_DESC *ATensor;
    const DML_TENSOR_DESC *AScaleTensor;
    const DML_TENSOR_DESC *AZeroPointTensor;
    const DML_TENSOR_DESC *BTensor;
    const DML_TENSOR_DESC *BScaleTensor;
    const DML_TENSOR_DESC *BZeroPointTensor;
    const DML_TENSOR_DESC *BiasTensor;
    const DML_TENSOR_DESC *OutputTensor;
} DML_MATRIX_MULTIPLY_INTEGER_TO_FLOAT_OPERATOR_DESC;

typedef struct DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *InputScaleTensor;
    const DML_TENSOR_DESC *InputZeroPointTensor;
    const DML_TENSOR_DESC *OutputScaleTensor;
    const DML_TENSOR_DESC *OutputZeroPointTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t DimensionCount;
    const uint32_t *Strides;
    const uint32_t *WindowSize;
    const uint32_t *StartPadding;
    const uint32_t *EndPadding;
    const uint32_t *Dilations;
    int32_t IncludePadding;
} DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC;

typedef struct DML_RANDOM_GENERATOR_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputStateTensor;
    const DML_TENSOR_DESC *OutputTensor;
    const DML_TENSOR_DESC *OutputStateTensor;
    DML_RANDOM_GENERATOR_TYPE Type;
} DML_RANDOM_GENERATOR_OPERATOR_DESC;

typedef struct DML_TILE_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t RepeatsCount;
    const uint32_t *Repeats;
} DML_TILE_OPERATOR_DESC;

typedef struct DML_DEPTH_TO_SPACE_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t BlockSize;
} DML_DEPTH_TO_SPACE_OPERATOR_DESC;

typedef struct DML_DEPTH_TO_SPACE1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t BlockSize;
    DML_DEPTH_SPACE_ORDER Order;
} DML_DEPTH_TO_SPACE1_OPERATOR_DESC;

typedef struct DML_SPACE_TO_DEPTH_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t BlockSize;
} DML_SPACE_TO_DEPTH_OPERATOR_DESC;

typedef struct DML_SPACE_TO_DEPTH1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t BlockSize;
    DML_DEPTH_SPACE_ORDER Order;
} DML_SPACE_TO_DEPTH1_OPERATOR_DESC;

typedef struct DML_REVERSE_SUBSEQUENCES_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *SequenceLengthsTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t Axis;
} DML_REVERSE_SUBSEQUENCES_OPERATOR_DESC;

typedef struct DML_RNN_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *WeightTensor;
    const DML_TENSOR_DESC *RecurrenceTensor;
    const DML_TENSOR_DESC *BiasTensor;
    const DML_TENSOR_DESC *HiddenInitTensor;
    const DML_TENSOR_DESC *SequenceLengthsTensor;
    const DML_TENSOR_DESC *OutputSequenceTensor;
    const DML_TENSOR_DESC *OutputSingleTensor;
    uint32_t ActivationDescCount;
    const DML_OPERATOR_DESC *ActivationDescs;
    DML_RECURRENT_NETWORK_DIRECTION Direction;
} DML_RNN_OPERATOR_DESC;

typedef struct DML_GRU_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *WeightTensor;
    const DML_TENSOR_DESC *RecurrenceTensor;
    const DML_TENSOR_DESC *BiasTensor;
    const DML_TENSOR_DESC *HiddenInitTensor;
    const DML_TENSOR_DESC *SequenceLengthsTensor;
    const DML_TENSOR_DESC *OutputSequenceTensor;
    const DML_TENSOR_DESC *OutputSingleTensor;
    uint32_t ActivationDescCount;
    const DML_OPERATOR_DESC *ActivationDescs;
    DML_RECURRENT_NETWORK_DIRECTION Direction;
    int32_t LinearBeforeReset;
} DML_GRU_OPERATOR_DESC;

typedef struct DML_LSTM_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *WeightTensor;
    const DML_TENSOR_DESC *RecurrenceTensor;
    const DML_TENSOR_DESC *BiasTensor;
    const DML_TENSOR_DESC *HiddenInitTensor;
    const DML_TENSOR_DESC *CellMemInitTensor;
    const DML_TENSOR_DESC *SequenceLengthsTensor;
    const DML_TENSOR_DESC *PeepholeTensor;
    const DML_TENSOR_DESC *OutputSequenceTensor;
    const DML_TENSOR_DESC *OutputSingleTensor;
    const DML_TENSOR_DESC *OutputCellSingleTensor;
    uint32_t ActivationDescCount;
    const DML_OPERATOR_DESC *ActivationDescs;
    DML_RECURRENT_NETWORK_DIRECTION Direction;
    float ClipThreshold;
    int32_t UseClipThreshold;
    int32_t CoupleInputForget;
} DML_LSTM_OPERATOR_DESC;

typedef struct DML_RESAMPLE_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    DML_INTERPOLATION_MODE InterpolationMode;
    uint32_t ScaleCount;
    const float *Scales;
} DML_RESAMPLE_OPERATOR_DESC;

typedef struct DML_RESAMPLE1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    DML_INTERPOLATION_MODE InterpolationMode;
    uint32_t DimensionCount;
    const float *Scales;
    const float *InputPixelOffsets;
    const float *OutputPixelOffsets;
} DML_RESAMPLE1_OPERATOR_DESC;

typedef struct DML_RESAMPLE2_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    DML_INTERPOLATION_MODE InterpolationMode;
    DML_AXIS_DIRECTION RoundingDirection;
    uint32_t DimensionCount;
    const float *Scales;
    const float *InputPixelOffsets;
    const float *OutputPixelOffsets;
} DML_RESAMPLE2_OPERATOR_DESC;

typedef struct DML_RESAMPLE3_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    DML_INTERPOLATION_MODE InterpolationMode;
    DML_AXIS_DIRECTION RoundingDirection;
    uint32_t DimensionCount;
    const float *Scales;
    const float *InputPixelOffsets;
    const float *OutputPixelOffsets;
    int32_t Antialiased;
} DML_RESAMPLE3_OPERATOR_DESC;

typedef struct DML_UPSAMPLE_2D_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    DML_SIZE_2D ScaleSize;
    DML_INTERPOLATION_MODE InterpolationMode;
} DML_UPSAMPLE_2D_OPERATOR_DESC;

typedef struct DML_RESAMPLE_GRAD_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputGradientTensor;
    const DML_TENSOR_DESC *OutputGradientTensor;
    DML_INTERPOLATION_MODE InterpolationMode;
    uint32_t DimensionCount;
    const float *Scales;
    const float *InputPixelOffsets;
    const float *OutputPixelOffsets;
} DML_RESAMPLE_GRAD_OPERATOR_DESC;

typedef struct DML_RESAMPLE_GRAD1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputGradientTensor;
    const DML_TENSOR_DESC *OutputGradientTensor;
    DML_INTERPOLATION_MODE InterpolationMode;
    DML_AXIS_DIRECTION RoundingDirection;
    uint32_t DimensionCount;
    const float *Scales;
    const float *InputPixelOffsets;
    const float *OutputPixelOffsets;
} DML_RESAMPLE_GRAD1_OPERATOR_DESC;

typedef struct DML_ROI_ALIGN_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *ROITensor;
    const DML_TENSOR_DESC *BatchIndicesTensor;
    const DML_TENSOR_DESC *OutputTensor;
    DML_REDUCE_FUNCTION ReductionFunction;
    DML_INTERPOLATION_MODE InterpolationMode;
    float SpatialScaleX;
    float SpatialScaleY;
    float OutOfBoundsInputValue;
    uint32_t MinimumSamplesPerOutput;
    uint32_t MaximumSamplesPerOutput;
} DML_ROI_ALIGN_OPERATOR_DESC;

typedef struct DML_ROI_ALIGN1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *ROITensor;
    const DML_TENSOR_DESC *BatchIndicesTensor;
    const DML_TENSOR_DESC *OutputTensor;
    DML_REDUCE_FUNCTION ReductionFunction;
    DML_INTERPOLATION_MODE InterpolationMode;
    float SpatialScaleX;
    float SpatialScaleY;
    float InputPixelOffset;
    float OutputPixelOffset;
    float OutOfBoundsInputValue;
    uint32_t MinimumSamplesPerOutput;
    uint32_t MaximumSamplesPerOutput;
    int32_t AlignRegionsToCorners;
} DML_ROI_ALIGN1_OPERATOR_DESC;

typedef struct DML_ROI_ALIGN_GRAD_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *InputGradientTensor;
    const DML_TENSOR_DESC *ROITensor;
    const DML_TENSOR_DESC *BatchIndicesTensor;
    const DML_TENSOR_DESC *OutputGradientTensor;
    const DML_TENSOR_DESC *OutputROIGradientTensor;
    DML_REDUCE_FUNCTION ReductionFunction;
    DML_INTERPOLATION_MODE InterpolationMode;
    float SpatialScaleX;
    float SpatialScaleY;
    float InputPixelOffset;
    float OutputPixelOffset;
    uint32_t MinimumSamplesPerOutput;
    uint32_t MaximumSamplesPerOutput;
    int32_t AlignRegionsToCorners;
} DML_ROI_ALIGN_GRAD_OPERATOR_DESC;

typedef struct DML_ROI_POOLING_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *ROITensor;
    const DML_TENSOR_DESC *OutputTensor;
    float SpatialScale;
    DML_SIZE_2D PooledSize;
} DML_ROI_POOLING_OPERATOR_DESC;

typedef struct DML_TOP_K_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputValueTensor;
    const DML_TENSOR_DESC *OutputIndexTensor;
    uint32_t Axis;
    uint32_t K;
} DML_TOP_K_OPERATOR_DESC;

typedef struct DML_TOP_K1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputValueTensor;
    const DML_TENSOR_DESC *OutputIndexTensor;
    uint32_t Axis;
    uint32_t K;
    DML_AXIS_DIRECTION AxisDirection;
} DML_TOP_K1_OPERATOR_DESC;

typedef struct DML_NONZERO_COORDINATES_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputCountTensor;
    const DML_TENSOR_DESC *OutputCoordinatesTensor;
} DML_NONZERO_COORDINATES_OPERATOR_DESC;

typedef struct DML_ONE_HOT_OPERATOR_DESC {
    const DML_TENSOR_DESC *IndicesTensor;
    const DML_TENSOR_DESC *ValuesTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t Axis;
} DML_ONE_HOT_OPERATOR_DESC;

typedef struct DML_SLICE_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t DimensionCount;
    const uint32_t *Offsets;
    const uint32_t *Sizes;
    const uint32_t *Strides;
} DML_SLICE_OPERATOR_DESC;

typedef struct DML_SLICE1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t DimensionCount;
    const uint32_t *InputWindowOffsets;
    const uint32_t *InputWindowSizes;
    const int32_t *InputWindowStrides;
} DML_SLICE1_OPERATOR_DESC;

typedef struct DML_SLICE_GRAD_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputGradientTensor;
    const DML_TENSOR_DESC *OutputGradientTensor;
    uint32_t DimensionCount;
    const uint32_t *InputWindowOffsets;
    const uint32_t *InputWindowSizes;
    const int32_t *InputWindowStrides;
} DML_SLICE_GRAD_OPERATOR_DESC;

typedef struct DML_JOIN_OPERATOR_DESC {
    uint32_t InputCount;
    const DML_TENSOR_DESC *InputTensors;
    const DML_TENSOR_DESC *OutputTensor;
    uint32_t Axis;
} DML_JOIN_OPERATOR_DESC;

typedef struct DML_SPLIT_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    uint32_t OutputCount;
    const DML_TENSOR_DESC *OutputTensors;
    uint32_t Axis;
} DML_SPLIT_OPERATOR_DESC;

typedef DML_SCATTER_OPERATOR_DESC DML_SCATTER_ELEMENTS_OPERATOR_DESC;

ANYDML_ASSERT(sizeof(DML_TENSOR_DATA_TYPE) == 4);
ANYDML_ASSERT(sizeof(DML_TENSOR_TYPE) == 4);
ANYDML_ASSERT(sizeof(DML_OPERATOR_TYPE) == 4);
ANYDML_ASSERT(sizeof(DML_TENSOR_FLAGS) == 4);
ANYDML_ASSERT(sizeof(DML_EXECUTION_FLAGS) == 4);
ANYDML_ASSERT(sizeof(DML_INTERPOLATION_MODE) == 4);
ANYDML_ASSERT(sizeof(DML_RECURRENT_NETWORK_DIRECTION) == 4);
ANYDML_ASSERT(sizeof(DML_AXIS_DIRECTION) == 4);
ANYDML_ASSERT(sizeof(DML_REDUCE_FUNCTION) == 4);
ANYDML_ASSERT(sizeof(DML_MATRIX_TRANSFORM) == 4);
ANYDML_ASSERT(sizeof(DML_CONVOLUTION_MODE) == 4);
ANYDML_ASSERT(sizeof(DML_CONVOLUTION_DIRECTION) == 4);
ANYDML_ASSERT(sizeof(DML_PADDING_MODE) == 4);
ANYDML_ASSERT(sizeof(DML_ROUNDING_MODE) == 4);
ANYDML_ASSERT(sizeof(DML_IS_INFINITY_MODE) == 4);
ANYDML_ASSERT(sizeof(DML_DEPTH_SPACE_ORDER) == 4);
ANYDML_ASSERT(sizeof(DML_RANDOM_GENERATOR_TYPE) == 4);
ANYDML_ASSERT(sizeof(DML_MULTIHEAD_ATTENTION_MASK_TYPE) == 4);
ANYDML_ASSERT(sizeof(DML_QUANTIZATION_TYPE) == 4);
ANYDML_ASSERT(sizeof(DML_SCALE_BIAS) == 8);
ANYDML_ASSERT(offsetof(DML_SCALE_BIAS, Bias) == 4);
ANYDML_ASSERT(sizeof(DML_SIZE_2D) == 8);
ANYDML_ASSERT(offsetof(DML_SIZE_2D, Height) == 4);
ANYDML_ASSERT(sizeof(DML_SCALAR_UNION) == 8);
ANYDML_ASSERT(offsetof(DML_SCALAR_UNION, Int8) == 0);
ANYDML_ASSERT(offsetof(DML_SCALAR_UNION, UInt8) == 0);
ANYDML_ASSERT(offsetof(DML_SCALAR_UNION, Int16) == 0);
ANYDML_ASSERT(offsetof(DML_SCALAR_UNION, UInt16) == 0);
ANYDML_ASSERT(offsetof(DML_SCALAR_UNION, Int32) == 0);
ANYDML_ASSERT(offsetof(DML_SCALAR_UNION, UInt32) == 0);
ANYDML_ASSERT(offsetof(DML_SCALAR_UNION, Int64) == 0);
ANYDML_ASSERT(offsetof(DML_SCALAR_UNION, UInt64) == 0);
ANYDML_ASSERT(offsetof(DML_SCALAR_UNION, Float32) == 0);
ANYDML_ASSERT(offsetof(DML_SCALAR_UNION, Float64) == 0);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_CELU_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_CELU_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_CELU_OPERATOR_DESC, Alpha) == 16);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_ELU_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_ELU_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_ELU_OPERATOR_DESC, Alpha) == 16);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_GELU_OPERATOR_DESC) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_GELU_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_HARD_SIGMOID_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_HARD_SIGMOID_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_HARD_SIGMOID_OPERATOR_DESC, Alpha) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_HARD_SIGMOID_OPERATOR_DESC, Beta) == 20);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_IDENTITY_OPERATOR_DESC) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_IDENTITY_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC, Alpha) == 16);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_LINEAR_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_LINEAR_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_LINEAR_OPERATOR_DESC, Alpha) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_LINEAR_OPERATOR_DESC, Beta) == 20);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_PARAMETRIC_SOFTPLUS_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_PARAMETRIC_SOFTPLUS_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_PARAMETRIC_SOFTPLUS_OPERATOR_DESC, Alpha) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_PARAMETRIC_SOFTPLUS_OPERATOR_DESC, Beta) == 20);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_RELU_OPERATOR_DESC) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_RELU_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_SCALED_ELU_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SCALED_ELU_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SCALED_ELU_OPERATOR_DESC, Alpha) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SCALED_ELU_OPERATOR_DESC, Gamma) == 20);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_SCALED_TANH_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SCALED_TANH_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SCALED_TANH_OPERATOR_DESC, Alpha) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SCALED_TANH_OPERATOR_DESC, Beta) == 20);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_SHRINK_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SHRINK_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SHRINK_OPERATOR_DESC, Bias) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SHRINK_OPERATOR_DESC, Threshold) == 20);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_SIGMOID_OPERATOR_DESC) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SIGMOID_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_SOFTPLUS_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SOFTPLUS_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SOFTPLUS_OPERATOR_DESC, Steepness) == 16);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_SOFTSIGN_OPERATOR_DESC) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SOFTSIGN_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_TANH_OPERATOR_DESC) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_TANH_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_THRESHOLDED_RELU_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_THRESHOLDED_RELU_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_THRESHOLDED_RELU_OPERATOR_DESC, Alpha) == 16);
ANYDML_ASSERT(sizeof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC) == 128);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, KeyTensor) == 8);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, ValueTensor) == 16);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, StackedQueryKeyTensor) == 24);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, StackedKeyValueTensor) == 32);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, StackedQueryKeyValueTensor) == 40);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, BiasTensor) == 48);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, MaskTensor) == 56);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, RelativePositionBiasTensor) == 64);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, PastKeyTensor) == 72);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, PastValueTensor) == 80);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, OutputTensor) == 88);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, OutputPresentKeyTensor) == 96);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, OutputPresentValueTensor) == 104);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, Scale) == 112);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, MaskFilterValue) == 116);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, HeadCount) == 120);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION_OPERATOR_DESC, MaskType) == 124);
ANYDML_ASSERT(sizeof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC) == 144);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, KeyTensor) == 8);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, ValueTensor) == 16);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, StackedQueryKeyTensor) == 24);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, StackedKeyValueTensor) == 32);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, StackedQueryKeyValueTensor) == 40);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, BiasTensor) == 48);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, MaskTensor) == 56);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, RelativePositionBiasTensor) == 64);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, PastKeyTensor) == 72);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, PastValueTensor) == 80);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, PastSequenceLengthsTensor) == 88);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, OutputTensor) == 96);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, OutputPresentKeyTensor) == 104);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, OutputPresentValueTensor) == 112);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, Scale) == 120);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, MaskFilterValue) == 124);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, QueryHeadCount) == 128);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, KeyValueHeadCount) == 132);
ANYDML_ASSERT(offsetof(DML_MULTIHEAD_ATTENTION1_OPERATOR_DESC, MaskType) == 136);
ANYDML_ASSERT(sizeof(DML_CUMULATIVE_SUMMATION_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_CUMULATIVE_SUMMATION_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_CUMULATIVE_SUMMATION_OPERATOR_DESC, Axis) == 16);
ANYDML_ASSERT(offsetof(DML_CUMULATIVE_SUMMATION_OPERATOR_DESC, AxisDirection) == 20);
ANYDML_ASSERT(offsetof(DML_CUMULATIVE_SUMMATION_OPERATOR_DESC, HasExclusiveSum) == 24);
ANYDML_ASSERT(sizeof(DML_CUMULATIVE_PRODUCT_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_CUMULATIVE_PRODUCT_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_CUMULATIVE_PRODUCT_OPERATOR_DESC, Axis) == 16);
ANYDML_ASSERT(offsetof(DML_CUMULATIVE_PRODUCT_OPERATOR_DESC, AxisDirection) == 20);
ANYDML_ASSERT(offsetof(DML_CUMULATIVE_PRODUCT_OPERATOR_DESC, HasExclusiveProduct) == 24);
ANYDML_ASSERT(sizeof(DML_ELEMENT_WISE_CLIP_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP_OPERATOR_DESC, ScaleBias) == 16);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP_OPERATOR_DESC, Min) == 24);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP_OPERATOR_DESC, Max) == 28);
ANYDML_ASSERT(sizeof(DML_ELEMENT_WISE_CLIP1_OPERATOR_DESC) == 48);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP1_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP1_OPERATOR_DESC, ScaleBias) == 16);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP1_OPERATOR_DESC, MinMaxDataType) == 24);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP1_OPERATOR_DESC, Min) == 32);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP1_OPERATOR_DESC, Max) == 40);
ANYDML_ASSERT(sizeof(DML_ELEMENT_WISE_THRESHOLD_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_THRESHOLD_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_THRESHOLD_OPERATOR_DESC, ScaleBias) == 16);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_THRESHOLD_OPERATOR_DESC, Min) == 24);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_RELU_GRAD_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_RELU_GRAD_OPERATOR_DESC, InputGradientTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_RELU_GRAD_OPERATOR_DESC, OutputGradientTensor) == 16);
ANYDML_ASSERT(sizeof(DML_ELEMENT_WISE_CLIP_GRAD_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP_GRAD_OPERATOR_DESC, InputGradientTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP_GRAD_OPERATOR_DESC, OutputGradientTensor) == 16);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP_GRAD_OPERATOR_DESC, Min) == 24);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP_GRAD_OPERATOR_DESC, Max) == 28);
ANYDML_ASSERT(sizeof(DML_ELEMENT_WISE_CLIP_GRAD1_OPERATOR_DESC) == 48);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP_GRAD1_OPERATOR_DESC, InputGradientTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP_GRAD1_OPERATOR_DESC, OutputGradientTensor) == 16);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP_GRAD1_OPERATOR_DESC, MinMaxDataType) == 24);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP_GRAD1_OPERATOR_DESC, Min) == 32);
ANYDML_ASSERT(offsetof(DML_ELEMENT_WISE_CLIP_GRAD1_OPERATOR_DESC, Max) == 40);
ANYDML_ASSERT(sizeof(DML_AVERAGE_POOLING_OPERATOR_DESC) == 64);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING_OPERATOR_DESC, DimensionCount) == 16);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING_OPERATOR_DESC, Strides) == 24);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING_OPERATOR_DESC, WindowSize) == 32);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING_OPERATOR_DESC, StartPadding) == 40);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING_OPERATOR_DESC, EndPadding) == 48);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING_OPERATOR_DESC, IncludePadding) == 56);
ANYDML_ASSERT(sizeof(DML_AVERAGE_POOLING1_OPERATOR_DESC) == 72);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING1_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING1_OPERATOR_DESC, DimensionCount) == 16);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING1_OPERATOR_DESC, Strides) == 24);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING1_OPERATOR_DESC, WindowSize) == 32);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING1_OPERATOR_DESC, StartPadding) == 40);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING1_OPERATOR_DESC, EndPadding) == 48);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING1_OPERATOR_DESC, Dilations) == 56);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING1_OPERATOR_DESC, IncludePadding) == 64);
ANYDML_ASSERT(sizeof(DML_LP_POOLING_OPERATOR_DESC) == 64);
ANYDML_ASSERT(offsetof(DML_LP_POOLING_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_LP_POOLING_OPERATOR_DESC, DimensionCount) == 16);
ANYDML_ASSERT(offsetof(DML_LP_POOLING_OPERATOR_DESC, Strides) == 24);
ANYDML_ASSERT(offsetof(DML_LP_POOLING_OPERATOR_DESC, WindowSize) == 32);
ANYDML_ASSERT(offsetof(DML_LP_POOLING_OPERATOR_DESC, StartPadding) == 40);
ANYDML_ASSERT(offsetof(DML_LP_POOLING_OPERATOR_DESC, EndPadding) == 48);
ANYDML_ASSERT(offsetof(DML_LP_POOLING_OPERATOR_DESC, P) == 56);
ANYDML_ASSERT(sizeof(DML_LP_POOLING1_OPERATOR_DESC) == 72);
ANYDML_ASSERT(offsetof(DML_LP_POOLING1_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_LP_POOLING1_OPERATOR_DESC, DimensionCount) == 16);
ANYDML_ASSERT(offsetof(DML_LP_POOLING1_OPERATOR_DESC, Strides) == 24);
ANYDML_ASSERT(offsetof(DML_LP_POOLING1_OPERATOR_DESC, WindowSize) == 32);
ANYDML_ASSERT(offsetof(DML_LP_POOLING1_OPERATOR_DESC, StartPadding) == 40);
ANYDML_ASSERT(offsetof(DML_LP_POOLING1_OPERATOR_DESC, EndPadding) == 48);
ANYDML_ASSERT(offsetof(DML_LP_POOLING1_OPERATOR_DESC, Dilations) == 56);
ANYDML_ASSERT(offsetof(DML_LP_POOLING1_OPERATOR_DESC, P) == 64);
ANYDML_ASSERT(sizeof(DML_AVERAGE_POOLING_GRAD_OPERATOR_DESC) == 64);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING_GRAD_OPERATOR_DESC, OutputGradientTensor) == 8);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING_GRAD_OPERATOR_DESC, DimensionCount) == 16);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING_GRAD_OPERATOR_DESC, Strides) == 24);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING_GRAD_OPERATOR_DESC, WindowSize) == 32);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING_GRAD_OPERATOR_DESC, StartPadding) == 40);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING_GRAD_OPERATOR_DESC, EndPadding) == 48);
ANYDML_ASSERT(offsetof(DML_AVERAGE_POOLING_GRAD_OPERATOR_DESC, IncludePadding) == 56);
ANYDML_ASSERT(sizeof(DML_UNFOLD_OPERATOR_DESC) == 64);
ANYDML_ASSERT(offsetof(DML_UNFOLD_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_UNFOLD_OPERATOR_DESC, DimensionCount) == 16);
ANYDML_ASSERT(offsetof(DML_UNFOLD_OPERATOR_DESC, WindowSizes) == 24);
ANYDML_ASSERT(offsetof(DML_UNFOLD_OPERATOR_DESC, Strides) == 32);
ANYDML_ASSERT(offsetof(DML_UNFOLD_OPERATOR_DESC, Dilations) == 40);
ANYDML_ASSERT(offsetof(DML_UNFOLD_OPERATOR_DESC, StartPadding) == 48);
ANYDML_ASSERT(offsetof(DML_UNFOLD_OPERATOR_DESC, EndPadding) == 56);
ANYDML_ASSERT(sizeof(DML_FOLD_OPERATOR_DESC) == 64);
ANYDML_ASSERT(offsetof(DML_FOLD_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_FOLD_OPERATOR_DESC, DimensionCount) == 16);
ANYDML_ASSERT(offsetof(DML_FOLD_OPERATOR_DESC, WindowSizes) == 24);
ANYDML_ASSERT(offsetof(DML_FOLD_OPERATOR_DESC, Strides) == 32);
ANYDML_ASSERT(offsetof(DML_FOLD_OPERATOR_DESC, Dilations) == 40);
ANYDML_ASSERT(offsetof(DML_FOLD_OPERATOR_DESC, StartPadding) == 48);
ANYDML_ASSERT(offsetof(DML_FOLD_OPERATOR_DESC, EndPadding) == 56);
ANYDML_ASSERT(sizeof(DML_GATHER_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_GATHER_OPERATOR_DESC, IndicesTensor) == 8);
ANYDML_ASSERT(offsetof(DML_GATHER_OPERATOR_DESC, OutputTensor) == 16);
ANYDML_ASSERT(offsetof(DML_GATHER_OPERATOR_DESC, Axis) == 24);
ANYDML_ASSERT(offsetof(DML_GATHER_OPERATOR_DESC, IndexDimensions) == 28);
ANYDML_ASSERT(sizeof(DML_GATHER_ELEMENTS_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_GATHER_ELEMENTS_OPERATOR_DESC, IndicesTensor) == 8);
ANYDML_ASSERT(offsetof(DML_GATHER_ELEMENTS_OPERATOR_DESC, OutputTensor) == 16);
ANYDML_ASSERT(offsetof(DML_GATHER_ELEMENTS_OPERATOR_DESC, Axis) == 24);
ANYDML_ASSERT(sizeof(DML_SCATTER_OPERATOR_DESC) == 40);
ANYDML_ASSERT(offsetof(DML_SCATTER_OPERATOR_DESC, IndicesTensor) == 8);
ANYDML_ASSERT(offsetof(DML_SCATTER_OPERATOR_DESC, UpdatesTensor) == 16);
ANYDML_ASSERT(offsetof(DML_SCATTER_OPERATOR_DESC, OutputTensor) == 24);
ANYDML_ASSERT(offsetof(DML_SCATTER_OPERATOR_DESC, Axis) == 32);
ANYDML_ASSERT(sizeof(DML_GATHER_ND_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_GATHER_ND_OPERATOR_DESC, IndicesTensor) == 8);
ANYDML_ASSERT(offsetof(DML_GATHER_ND_OPERATOR_DESC, OutputTensor) == 16);
ANYDML_ASSERT(offsetof(DML_GATHER_ND_OPERATOR_DESC, InputDimensionCount) == 24);
ANYDML_ASSERT(offsetof(DML_GATHER_ND_OPERATOR_DESC, IndicesDimensionCount) == 28);
ANYDML_ASSERT(sizeof(DML_GATHER_ND1_OPERATOR_DESC) == 40);
ANYDML_ASSERT(offsetof(DML_GATHER_ND1_OPERATOR_DESC, IndicesTensor) == 8);
ANYDML_ASSERT(offsetof(DML_GATHER_ND1_OPERATOR_DESC, OutputTensor) == 16);
ANYDML_ASSERT(offsetof(DML_GATHER_ND1_OPERATOR_DESC, InputDimensionCount) == 24);
ANYDML_ASSERT(offsetof(DML_GATHER_ND1_OPERATOR_DESC, IndicesDimensionCount) == 28);
ANYDML_ASSERT(offsetof(DML_GATHER_ND1_OPERATOR_DESC, BatchDimensionCount) == 32);
ANYDML_ASSERT(sizeof(DML_SCATTER_ND_OPERATOR_DESC) == 40);
ANYDML_ASSERT(offsetof(DML_SCATTER_ND_OPERATOR_DESC, IndicesTensor) == 8);
ANYDML_ASSERT(offsetof(DML_SCATTER_ND_OPERATOR_DESC, UpdatesTensor) == 16);
ANYDML_ASSERT(offsetof(DML_SCATTER_ND_OPERATOR_DESC, OutputTensor) == 24);
ANYDML_ASSERT(offsetof(DML_SCATTER_ND_OPERATOR_DESC, InputDimensionCount) == 32);
ANYDML_ASSERT(offsetof(DML_SCATTER_ND_OPERATOR_DESC, IndicesDimensionCount) == 36);
ANYDML_ASSERT(sizeof(DML_FILL_VALUE_CONSTANT_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_FILL_VALUE_CONSTANT_OPERATOR_DESC, ValueDataType) == 8);
ANYDML_ASSERT(offsetof(DML_FILL_VALUE_CONSTANT_OPERATOR_DESC, Value) == 16);
ANYDML_ASSERT(sizeof(DML_FILL_VALUE_SEQUENCE_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_FILL_VALUE_SEQUENCE_OPERATOR_DESC, ValueDataType) == 8);
ANYDML_ASSERT(offsetof(DML_FILL_VALUE_SEQUENCE_OPERATOR_DESC, ValueStart) == 16);
ANYDML_ASSERT(offsetof(DML_FILL_VALUE_SEQUENCE_OPERATOR_DESC, ValueDelta) == 24);
ANYDML_ASSERT(sizeof(DML_DIAGONAL_MATRIX_OPERATOR_DESC) == 16);
ANYDML_ASSERT(offsetof(DML_DIAGONAL_MATRIX_OPERATOR_DESC, Offset) == 8);
ANYDML_ASSERT(offsetof(DML_DIAGONAL_MATRIX_OPERATOR_DESC, Value) == 12);
ANYDML_ASSERT(sizeof(DML_DIAGONAL_MATRIX1_OPERATOR_DESC) == 40);
ANYDML_ASSERT(offsetof(DML_DIAGONAL_MATRIX1_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_DIAGONAL_MATRIX1_OPERATOR_DESC, ValueDataType) == 16);
ANYDML_ASSERT(offsetof(DML_DIAGONAL_MATRIX1_OPERATOR_DESC, Value) == 24);
ANYDML_ASSERT(offsetof(DML_DIAGONAL_MATRIX1_OPERATOR_DESC, DiagonalFillBegin) == 32);
ANYDML_ASSERT(offsetof(DML_DIAGONAL_MATRIX1_OPERATOR_DESC, DiagonalFillEnd) == 36);
ANYDML_ASSERT(sizeof(DML_BATCH_NORMALIZATION_OPERATOR_DESC) == 64);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_OPERATOR_DESC, MeanTensor) == 8);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_OPERATOR_DESC, VarianceTensor) == 16);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_OPERATOR_DESC, ScaleTensor) == 24);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_OPERATOR_DESC, BiasTensor) == 32);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_OPERATOR_DESC, OutputTensor) == 40);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_OPERATOR_DESC, Spatial) == 48);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_OPERATOR_DESC, Epsilon) == 52);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_OPERATOR_DESC, FusedActivation) == 56);
ANYDML_ASSERT(sizeof(DML_BATCH_NORMALIZATION_TRAINING_OPERATOR_DESC) == 72);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_OPERATOR_DESC, ScaleTensor) == 8);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_OPERATOR_DESC, BiasTensor) == 16);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_OPERATOR_DESC, FusedAddTensor) == 24);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_OPERATOR_DESC, OutputTensor) == 32);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_OPERATOR_DESC, OutputMeanTensor) == 40);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_OPERATOR_DESC, OutputVarianceTensor) == 48);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_OPERATOR_DESC, Epsilon) == 56);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_OPERATOR_DESC, FusedActivation) == 64);
ANYDML_ASSERT(sizeof(DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC) == 72);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC, InputGradientTensor) == 8);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC, MeanTensor) == 16);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC, VarianceTensor) == 24);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC, ScaleTensor) == 32);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC, OutputGradientTensor) == 40);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC, OutputScaleGradientTensor) == 48);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC, OutputBiasGradientTensor) == 56);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC, Epsilon) == 64);
ANYDML_ASSERT(sizeof(DML_BATCH_NORMALIZATION_TRAINING_GRAD_OPERATOR_DESC) == 72);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_GRAD_OPERATOR_DESC, InputGradientTensor) == 8);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_GRAD_OPERATOR_DESC, MeanTensor) == 16);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_GRAD_OPERATOR_DESC, VarianceTensor) == 24);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_GRAD_OPERATOR_DESC, ScaleTensor) == 32);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_GRAD_OPERATOR_DESC, OutputGradientTensor) == 40);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_GRAD_OPERATOR_DESC, OutputScaleGradientTensor) == 48);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_GRAD_OPERATOR_DESC, OutputBiasGradientTensor) == 56);
ANYDML_ASSERT(offsetof(DML_BATCH_NORMALIZATION_TRAINING_GRAD_OPERATOR_DESC, Epsilon) == 64);
ANYDML_ASSERT(sizeof(DML_REDUCE_OPERATOR_DESC) == 40);
ANYDML_ASSERT(offsetof(DML_REDUCE_OPERATOR_DESC, InputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_REDUCE_OPERATOR_DESC, OutputTensor) == 16);
ANYDML_ASSERT(offsetof(DML_REDUCE_OPERATOR_DESC, AxisCount) == 24);
ANYDML_ASSERT(offsetof(DML_REDUCE_OPERATOR_DESC, Axes) == 32);
ANYDML_ASSERT(sizeof(DML_ARGMAX_OPERATOR_DESC) == 40);
ANYDML_ASSERT(offsetof(DML_ARGMAX_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ARGMAX_OPERATOR_DESC, AxisCount) == 16);
ANYDML_ASSERT(offsetof(DML_ARGMAX_OPERATOR_DESC, Axes) == 24);
ANYDML_ASSERT(offsetof(DML_ARGMAX_OPERATOR_DESC, AxisDirection) == 32);
ANYDML_ASSERT(sizeof(DML_ARGMIN_OPERATOR_DESC) == 40);
ANYDML_ASSERT(offsetof(DML_ARGMIN_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ARGMIN_OPERATOR_DESC, AxisCount) == 16);
ANYDML_ASSERT(offsetof(DML_ARGMIN_OPERATOR_DESC, Axes) == 24);
ANYDML_ASSERT(offsetof(DML_ARGMIN_OPERATOR_DESC, AxisDirection) == 32);
ANYDML_ASSERT(sizeof(DML_MEAN_VARIANCE_NORMALIZATION_OPERATOR_DESC) == 56);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION_OPERATOR_DESC, ScaleTensor) == 8);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION_OPERATOR_DESC, BiasTensor) == 16);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION_OPERATOR_DESC, OutputTensor) == 24);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION_OPERATOR_DESC, CrossChannel) == 32);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION_OPERATOR_DESC, NormalizeVariance) == 36);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION_OPERATOR_DESC, Epsilon) == 40);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION_OPERATOR_DESC, FusedActivation) == 48);
ANYDML_ASSERT(sizeof(DML_MEAN_VARIANCE_NORMALIZATION1_OPERATOR_DESC) == 64);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION1_OPERATOR_DESC, ScaleTensor) == 8);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION1_OPERATOR_DESC, BiasTensor) == 16);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION1_OPERATOR_DESC, OutputTensor) == 24);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION1_OPERATOR_DESC, AxisCount) == 32);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION1_OPERATOR_DESC, Axes) == 40);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION1_OPERATOR_DESC, NormalizeVariance) == 48);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION1_OPERATOR_DESC, Epsilon) == 52);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION1_OPERATOR_DESC, FusedActivation) == 56);
ANYDML_ASSERT(sizeof(DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC) == 72);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC, ScaleTensor) == 8);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC, BiasTensor) == 16);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC, OutputTensor) == 24);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC, AxisCount) == 32);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC, Axes) == 40);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC, UseMean) == 48);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC, UseVariance) == 52);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC, Epsilon) == 56);
ANYDML_ASSERT(offsetof(DML_MEAN_VARIANCE_NORMALIZATION2_OPERATOR_DESC, FusedActivation) == 64);
ANYDML_ASSERT(sizeof(DML_LP_NORMALIZATION_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_LP_NORMALIZATION_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_LP_NORMALIZATION_OPERATOR_DESC, Axis) == 16);
ANYDML_ASSERT(offsetof(DML_LP_NORMALIZATION_OPERATOR_DESC, Epsilon) == 20);
ANYDML_ASSERT(offsetof(DML_LP_NORMALIZATION_OPERATOR_DESC, P) == 24);
ANYDML_ASSERT(sizeof(DML_LOCAL_RESPONSE_NORMALIZATION_OPERATOR_DESC) == 40);
ANYDML_ASSERT(offsetof(DML_LOCAL_RESPONSE_NORMALIZATION_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_LOCAL_RESPONSE_NORMALIZATION_OPERATOR_DESC, CrossChannel) == 16);
ANYDML_ASSERT(offsetof(DML_LOCAL_RESPONSE_NORMALIZATION_OPERATOR_DESC, LocalSize) == 20);
ANYDML_ASSERT(offsetof(DML_LOCAL_RESPONSE_NORMALIZATION_OPERATOR_DESC, Alpha) == 24);
ANYDML_ASSERT(offsetof(DML_LOCAL_RESPONSE_NORMALIZATION_OPERATOR_DESC, Beta) == 28);
ANYDML_ASSERT(offsetof(DML_LOCAL_RESPONSE_NORMALIZATION_OPERATOR_DESC, Bias) == 32);
ANYDML_ASSERT(sizeof(DML_LOCAL_RESPONSE_NORMALIZATION_GRAD_OPERATOR_DESC) == 48);
ANYDML_ASSERT(offsetof(DML_LOCAL_RESPONSE_NORMALIZATION_GRAD_OPERATOR_DESC, InputGradientTensor) == 8);
ANYDML_ASSERT(offsetof(DML_LOCAL_RESPONSE_NORMALIZATION_GRAD_OPERATOR_DESC, OutputGradientTensor) == 16);
ANYDML_ASSERT(offsetof(DML_LOCAL_RESPONSE_NORMALIZATION_GRAD_OPERATOR_DESC, CrossChannel) == 24);
ANYDML_ASSERT(offsetof(DML_LOCAL_RESPONSE_NORMALIZATION_GRAD_OPERATOR_DESC, LocalSize) == 28);
ANYDML_ASSERT(offsetof(DML_LOCAL_RESPONSE_NORMALIZATION_GRAD_OPERATOR_DESC, Alpha) == 32);
ANYDML_ASSERT(offsetof(DML_LOCAL_RESPONSE_NORMALIZATION_GRAD_OPERATOR_DESC, Beta) == 36);
ANYDML_ASSERT(offsetof(DML_LOCAL_RESPONSE_NORMALIZATION_GRAD_OPERATOR_DESC, Bias) == 40);
ANYDML_ASSERT(sizeof(DML_MAX_POOLING_OPERATOR_DESC) == 56);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING_OPERATOR_DESC, DimensionCount) == 16);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING_OPERATOR_DESC, Strides) == 24);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING_OPERATOR_DESC, WindowSize) == 32);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING_OPERATOR_DESC, StartPadding) == 40);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING_OPERATOR_DESC, EndPadding) == 48);
ANYDML_ASSERT(sizeof(DML_MAX_POOLING1_OPERATOR_DESC) == 64);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING1_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING1_OPERATOR_DESC, OutputIndicesTensor) == 16);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING1_OPERATOR_DESC, DimensionCount) == 24);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING1_OPERATOR_DESC, Strides) == 32);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING1_OPERATOR_DESC, WindowSize) == 40);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING1_OPERATOR_DESC, StartPadding) == 48);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING1_OPERATOR_DESC, EndPadding) == 56);
ANYDML_ASSERT(sizeof(DML_MAX_POOLING2_OPERATOR_DESC) == 72);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING2_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING2_OPERATOR_DESC, OutputIndicesTensor) == 16);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING2_OPERATOR_DESC, DimensionCount) == 24);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING2_OPERATOR_DESC, Strides) == 32);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING2_OPERATOR_DESC, WindowSize) == 40);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING2_OPERATOR_DESC, StartPadding) == 48);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING2_OPERATOR_DESC, EndPadding) == 56);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING2_OPERATOR_DESC, Dilations) == 64);
ANYDML_ASSERT(sizeof(DML_MAX_POOLING_GRAD_OPERATOR_DESC) == 72);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING_GRAD_OPERATOR_DESC, InputGradientTensor) == 8);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING_GRAD_OPERATOR_DESC, OutputGradientTensor) == 16);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING_GRAD_OPERATOR_DESC, DimensionCount) == 24);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING_GRAD_OPERATOR_DESC, Strides) == 32);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING_GRAD_OPERATOR_DESC, WindowSize) == 40);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING_GRAD_OPERATOR_DESC, StartPadding) == 48);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING_GRAD_OPERATOR_DESC, EndPadding) == 56);
ANYDML_ASSERT(offsetof(DML_MAX_POOLING_GRAD_OPERATOR_DESC, Dilations) == 64);
ANYDML_ASSERT(sizeof(DML_MAX_UNPOOLING_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_MAX_UNPOOLING_OPERATOR_DESC, IndicesTensor) == 8);
ANYDML_ASSERT(offsetof(DML_MAX_UNPOOLING_OPERATOR_DESC, OutputTensor) == 16);
ANYDML_ASSERT(sizeof(DML_PADDING_OPERATOR_DESC) == 48);
ANYDML_ASSERT(offsetof(DML_PADDING_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_PADDING_OPERATOR_DESC, PaddingMode) == 16);
ANYDML_ASSERT(offsetof(DML_PADDING_OPERATOR_DESC, PaddingValue) == 20);
ANYDML_ASSERT(offsetof(DML_PADDING_OPERATOR_DESC, DimensionCount) == 24);
ANYDML_ASSERT(offsetof(DML_PADDING_OPERATOR_DESC, StartPadding) == 32);
ANYDML_ASSERT(offsetof(DML_PADDING_OPERATOR_DESC, EndPadding) == 40);
ANYDML_ASSERT(sizeof(DML_PADDING1_OPERATOR_DESC) == 56);
ANYDML_ASSERT(offsetof(DML_PADDING1_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_PADDING1_OPERATOR_DESC, PaddingMode) == 16);
ANYDML_ASSERT(offsetof(DML_PADDING1_OPERATOR_DESC, PaddingValueDataType) == 20);
ANYDML_ASSERT(offsetof(DML_PADDING1_OPERATOR_DESC, PaddingValue) == 24);
ANYDML_ASSERT(offsetof(DML_PADDING1_OPERATOR_DESC, DimensionCount) == 32);
ANYDML_ASSERT(offsetof(DML_PADDING1_OPERATOR_DESC, StartPadding) == 40);
ANYDML_ASSERT(offsetof(DML_PADDING1_OPERATOR_DESC, EndPadding) == 48);
ANYDML_ASSERT(sizeof(DML_CONVOLUTION_OPERATOR_DESC) == 104);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_OPERATOR_DESC, FilterTensor) == 8);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_OPERATOR_DESC, BiasTensor) == 16);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_OPERATOR_DESC, OutputTensor) == 24);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_OPERATOR_DESC, Mode) == 32);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_OPERATOR_DESC, Direction) == 36);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_OPERATOR_DESC, DimensionCount) == 40);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_OPERATOR_DESC, Strides) == 48);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_OPERATOR_DESC, Dilations) == 56);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_OPERATOR_DESC, StartPadding) == 64);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_OPERATOR_DESC, EndPadding) == 72);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_OPERATOR_DESC, OutputPadding) == 80);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_OPERATOR_DESC, GroupCount) == 88);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_OPERATOR_DESC, FusedActivation) == 96);
ANYDML_ASSERT(sizeof(DML_CONVOLUTION_INTEGER_OPERATOR_DESC) == 88);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_INTEGER_OPERATOR_DESC, InputZeroPointTensor) == 8);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_INTEGER_OPERATOR_DESC, FilterTensor) == 16);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_INTEGER_OPERATOR_DESC, FilterZeroPointTensor) == 24);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_INTEGER_OPERATOR_DESC, OutputTensor) == 32);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_INTEGER_OPERATOR_DESC, DimensionCount) == 40);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_INTEGER_OPERATOR_DESC, Strides) == 48);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_INTEGER_OPERATOR_DESC, Dilations) == 56);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_INTEGER_OPERATOR_DESC, StartPadding) == 64);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_INTEGER_OPERATOR_DESC, EndPadding) == 72);
ANYDML_ASSERT(offsetof(DML_CONVOLUTION_INTEGER_OPERATOR_DESC, GroupCount) == 80);
ANYDML_ASSERT(sizeof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC) == 128);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, InputScaleTensor) == 8);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, InputZeroPointTensor) == 16);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, FilterTensor) == 24);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, FilterScaleTensor) == 32);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, FilterZeroPointTensor) == 40);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, BiasTensor) == 48);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, OutputScaleTensor) == 56);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, OutputZeroPointTensor) == 64);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, OutputTensor) == 72);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, DimensionCount) == 80);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, Strides) == 88);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, Dilations) == 96);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, StartPadding) == 104);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, EndPadding) == 112);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_CONVOLUTION_OPERATOR_DESC, GroupCount) == 120);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_SOFTMAX_OPERATOR_DESC) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SOFTMAX_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_LOG_SOFTMAX_OPERATOR_DESC) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_LOG_SOFTMAX_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_HARDMAX_OPERATOR_DESC) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_HARDMAX_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_SOFTMAX1_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SOFTMAX1_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SOFTMAX1_OPERATOR_DESC, AxisCount) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_SOFTMAX1_OPERATOR_DESC, Axes) == 24);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_LOG_SOFTMAX1_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_LOG_SOFTMAX1_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_LOG_SOFTMAX1_OPERATOR_DESC, AxisCount) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_LOG_SOFTMAX1_OPERATOR_DESC, Axes) == 24);
ANYDML_ASSERT(sizeof(DML_ACTIVATION_HARDMAX1_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_HARDMAX1_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_HARDMAX1_OPERATOR_DESC, AxisCount) == 16);
ANYDML_ASSERT(offsetof(DML_ACTIVATION_HARDMAX1_OPERATOR_DESC, Axes) == 24);
ANYDML_ASSERT(sizeof(DML_GEMM_OPERATOR_DESC) == 56);
ANYDML_ASSERT(offsetof(DML_GEMM_OPERATOR_DESC, BTensor) == 8);
ANYDML_ASSERT(offsetof(DML_GEMM_OPERATOR_DESC, CTensor) == 16);
ANYDML_ASSERT(offsetof(DML_GEMM_OPERATOR_DESC, OutputTensor) == 24);
ANYDML_ASSERT(offsetof(DML_GEMM_OPERATOR_DESC, TransA) == 32);
ANYDML_ASSERT(offsetof(DML_GEMM_OPERATOR_DESC, TransB) == 36);
ANYDML_ASSERT(offsetof(DML_GEMM_OPERATOR_DESC, Alpha) == 40);
ANYDML_ASSERT(offsetof(DML_GEMM_OPERATOR_DESC, Beta) == 44);
ANYDML_ASSERT(offsetof(DML_GEMM_OPERATOR_DESC, FusedActivation) == 48);
ANYDML_ASSERT(sizeof(DML_MATRIX_MULTIPLY_INTEGER_OPERATOR_DESC) == 40);
ANYDML_ASSERT(offsetof(DML_MATRIX_MULTIPLY_INTEGER_OPERATOR_DESC, AZeroPointTensor) == 8);
ANYDML_ASSERT(offsetof(DML_MATRIX_MULTIPLY_INTEGER_OPERATOR_DESC, BTensor) == 16);
ANYDML_ASSERT(offsetof(DML_MATRIX_MULTIPLY_INTEGER_OPERATOR_DESC, BZeroPointTensor) == 24);
ANYDML_ASSERT(offsetof(DML_MATRIX_MULTIPLY_INTEGER_OPERATOR_DESC, OutputTensor) == 32);
ANYDML_ASSERT(sizeof(DML_QUANTIZED_LINEAR_MATRIX_MULTIPLY_OPERATOR_DESC) == 72);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_MATRIX_MULTIPLY_OPERATOR_DESC, AScaleTensor) == 8);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_MATRIX_MULTIPLY_OPERATOR_DESC, AZeroPointTensor) == 16);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_MATRIX_MULTIPLY_OPERATOR_DESC, BTensor) == 24);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_MATRIX_MULTIPLY_OPERATOR_DESC, BScaleTensor) == 32);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_MATRIX_MULTIPLY_OPERATOR_DESC, BZeroPointTensor) == 40);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_MATRIX_MULTIPLY_OPERATOR_DESC, OutputScaleTensor) == 48);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_MATRIX_MULTIPLY_OPERATOR_DESC, OutputZeroPointTensor) == 56);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_MATRIX_MULTIPLY_OPERATOR_DESC, OutputTensor) == 64);
ANYDML_ASSERT(sizeof(DML_MATRIX_MULTIPLY_INTEGER_TO_FLOAT_OPERATOR_DESC) == 64);
ANYDML_ASSERT(offsetof(DML_MATRIX_MULTIPLY_INTEGER_TO_FLOAT_OPERATOR_DESC, AScaleTensor) == 8);
ANYDML_ASSERT(offsetof(DML_MATRIX_MULTIPLY_INTEGER_TO_FLOAT_OPERATOR_DESC, AZeroPointTensor) == 16);
ANYDML_ASSERT(offsetof(DML_MATRIX_MULTIPLY_INTEGER_TO_FLOAT_OPERATOR_DESC, BTensor) == 24);
ANYDML_ASSERT(offsetof(DML_MATRIX_MULTIPLY_INTEGER_TO_FLOAT_OPERATOR_DESC, BScaleTensor) == 32);
ANYDML_ASSERT(offsetof(DML_MATRIX_MULTIPLY_INTEGER_TO_FLOAT_OPERATOR_DESC, BZeroPointTensor) == 40);
ANYDML_ASSERT(offsetof(DML_MATRIX_MULTIPLY_INTEGER_TO_FLOAT_OPERATOR_DESC, BiasTensor) == 48);
ANYDML_ASSERT(offsetof(DML_MATRIX_MULTIPLY_INTEGER_TO_FLOAT_OPERATOR_DESC, OutputTensor) == 56);
ANYDML_ASSERT(sizeof(DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC) == 104);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC, InputScaleTensor) == 8);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC, InputZeroPointTensor) == 16);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC, OutputScaleTensor) == 24);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC, OutputZeroPointTensor) == 32);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC, OutputTensor) == 40);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC, DimensionCount) == 48);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC, Strides) == 56);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC, WindowSize) == 64);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC, StartPadding) == 72);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC, EndPadding) == 80);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC, Dilations) == 88);
ANYDML_ASSERT(offsetof(DML_QUANTIZED_LINEAR_AVERAGE_POOLING_OPERATOR_DESC, IncludePadding) == 96);
ANYDML_ASSERT(sizeof(DML_RANDOM_GENERATOR_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_RANDOM_GENERATOR_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_RANDOM_GENERATOR_OPERATOR_DESC, OutputStateTensor) == 16);
ANYDML_ASSERT(offsetof(DML_RANDOM_GENERATOR_OPERATOR_DESC, Type) == 24);
ANYDML_ASSERT(sizeof(DML_TILE_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_TILE_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_TILE_OPERATOR_DESC, RepeatsCount) == 16);
ANYDML_ASSERT(offsetof(DML_TILE_OPERATOR_DESC, Repeats) == 24);
ANYDML_ASSERT(sizeof(DML_DEPTH_TO_SPACE_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_DEPTH_TO_SPACE_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_DEPTH_TO_SPACE_OPERATOR_DESC, BlockSize) == 16);
ANYDML_ASSERT(sizeof(DML_DEPTH_TO_SPACE1_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_DEPTH_TO_SPACE1_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_DEPTH_TO_SPACE1_OPERATOR_DESC, BlockSize) == 16);
ANYDML_ASSERT(offsetof(DML_DEPTH_TO_SPACE1_OPERATOR_DESC, Order) == 20);
ANYDML_ASSERT(sizeof(DML_SPACE_TO_DEPTH_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_SPACE_TO_DEPTH_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_SPACE_TO_DEPTH_OPERATOR_DESC, BlockSize) == 16);
ANYDML_ASSERT(sizeof(DML_SPACE_TO_DEPTH1_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_SPACE_TO_DEPTH1_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_SPACE_TO_DEPTH1_OPERATOR_DESC, BlockSize) == 16);
ANYDML_ASSERT(offsetof(DML_SPACE_TO_DEPTH1_OPERATOR_DESC, Order) == 20);
ANYDML_ASSERT(sizeof(DML_REVERSE_SUBSEQUENCES_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_REVERSE_SUBSEQUENCES_OPERATOR_DESC, SequenceLengthsTensor) == 8);
ANYDML_ASSERT(offsetof(DML_REVERSE_SUBSEQUENCES_OPERATOR_DESC, OutputTensor) == 16);
ANYDML_ASSERT(offsetof(DML_REVERSE_SUBSEQUENCES_OPERATOR_DESC, Axis) == 24);
ANYDML_ASSERT(sizeof(DML_RNN_OPERATOR_DESC) == 88);
ANYDML_ASSERT(offsetof(DML_RNN_OPERATOR_DESC, WeightTensor) == 8);
ANYDML_ASSERT(offsetof(DML_RNN_OPERATOR_DESC, RecurrenceTensor) == 16);
ANYDML_ASSERT(offsetof(DML_RNN_OPERATOR_DESC, BiasTensor) == 24);
ANYDML_ASSERT(offsetof(DML_RNN_OPERATOR_DESC, HiddenInitTensor) == 32);
ANYDML_ASSERT(offsetof(DML_RNN_OPERATOR_DESC, SequenceLengthsTensor) == 40);
ANYDML_ASSERT(offsetof(DML_RNN_OPERATOR_DESC, OutputSequenceTensor) == 48);
ANYDML_ASSERT(offsetof(DML_RNN_OPERATOR_DESC, OutputSingleTensor) == 56);
ANYDML_ASSERT(offsetof(DML_RNN_OPERATOR_DESC, ActivationDescCount) == 64);
ANYDML_ASSERT(offsetof(DML_RNN_OPERATOR_DESC, ActivationDescs) == 72);
ANYDML_ASSERT(offsetof(DML_RNN_OPERATOR_DESC, Direction) == 80);
ANYDML_ASSERT(sizeof(DML_GRU_OPERATOR_DESC) == 88);
ANYDML_ASSERT(offsetof(DML_GRU_OPERATOR_DESC, WeightTensor) == 8);
ANYDML_ASSERT(offsetof(DML_GRU_OPERATOR_DESC, RecurrenceTensor) == 16);
ANYDML_ASSERT(offsetof(DML_GRU_OPERATOR_DESC, BiasTensor) == 24);
ANYDML_ASSERT(offsetof(DML_GRU_OPERATOR_DESC, HiddenInitTensor) == 32);
ANYDML_ASSERT(offsetof(DML_GRU_OPERATOR_DESC, SequenceLengthsTensor) == 40);
ANYDML_ASSERT(offsetof(DML_GRU_OPERATOR_DESC, OutputSequenceTensor) == 48);
ANYDML_ASSERT(offsetof(DML_GRU_OPERATOR_DESC, OutputSingleTensor) == 56);
ANYDML_ASSERT(offsetof(DML_GRU_OPERATOR_DESC, ActivationDescCount) == 64);
ANYDML_ASSERT(offsetof(DML_GRU_OPERATOR_DESC, ActivationDescs) == 72);
ANYDML_ASSERT(offsetof(DML_GRU_OPERATOR_DESC, Direction) == 80);
ANYDML_ASSERT(offsetof(DML_GRU_OPERATOR_DESC, LinearBeforeReset) == 84);
ANYDML_ASSERT(sizeof(DML_LSTM_OPERATOR_DESC) == 120);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, WeightTensor) == 8);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, RecurrenceTensor) == 16);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, BiasTensor) == 24);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, HiddenInitTensor) == 32);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, CellMemInitTensor) == 40);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, SequenceLengthsTensor) == 48);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, PeepholeTensor) == 56);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, OutputSequenceTensor) == 64);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, OutputSingleTensor) == 72);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, OutputCellSingleTensor) == 80);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, ActivationDescCount) == 88);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, ActivationDescs) == 96);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, Direction) == 104);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, ClipThreshold) == 108);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, UseClipThreshold) == 112);
ANYDML_ASSERT(offsetof(DML_LSTM_OPERATOR_DESC, CoupleInputForget) == 116);
ANYDML_ASSERT(sizeof(DML_RESAMPLE_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_OPERATOR_DESC, InterpolationMode) == 16);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_OPERATOR_DESC, ScaleCount) == 20);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_OPERATOR_DESC, Scales) == 24);
ANYDML_ASSERT(sizeof(DML_RESAMPLE1_OPERATOR_DESC) == 48);
ANYDML_ASSERT(offsetof(DML_RESAMPLE1_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_RESAMPLE1_OPERATOR_DESC, InterpolationMode) == 16);
ANYDML_ASSERT(offsetof(DML_RESAMPLE1_OPERATOR_DESC, DimensionCount) == 20);
ANYDML_ASSERT(offsetof(DML_RESAMPLE1_OPERATOR_DESC, Scales) == 24);
ANYDML_ASSERT(offsetof(DML_RESAMPLE1_OPERATOR_DESC, InputPixelOffsets) == 32);
ANYDML_ASSERT(offsetof(DML_RESAMPLE1_OPERATOR_DESC, OutputPixelOffsets) == 40);
ANYDML_ASSERT(sizeof(DML_RESAMPLE2_OPERATOR_DESC) == 56);
ANYDML_ASSERT(offsetof(DML_RESAMPLE2_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_RESAMPLE2_OPERATOR_DESC, InterpolationMode) == 16);
ANYDML_ASSERT(offsetof(DML_RESAMPLE2_OPERATOR_DESC, RoundingDirection) == 20);
ANYDML_ASSERT(offsetof(DML_RESAMPLE2_OPERATOR_DESC, DimensionCount) == 24);
ANYDML_ASSERT(offsetof(DML_RESAMPLE2_OPERATOR_DESC, Scales) == 32);
ANYDML_ASSERT(offsetof(DML_RESAMPLE2_OPERATOR_DESC, InputPixelOffsets) == 40);
ANYDML_ASSERT(offsetof(DML_RESAMPLE2_OPERATOR_DESC, OutputPixelOffsets) == 48);
ANYDML_ASSERT(sizeof(DML_RESAMPLE3_OPERATOR_DESC) == 64);
ANYDML_ASSERT(offsetof(DML_RESAMPLE3_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_RESAMPLE3_OPERATOR_DESC, InterpolationMode) == 16);
ANYDML_ASSERT(offsetof(DML_RESAMPLE3_OPERATOR_DESC, RoundingDirection) == 20);
ANYDML_ASSERT(offsetof(DML_RESAMPLE3_OPERATOR_DESC, DimensionCount) == 24);
ANYDML_ASSERT(offsetof(DML_RESAMPLE3_OPERATOR_DESC, Scales) == 32);
ANYDML_ASSERT(offsetof(DML_RESAMPLE3_OPERATOR_DESC, InputPixelOffsets) == 40);
ANYDML_ASSERT(offsetof(DML_RESAMPLE3_OPERATOR_DESC, OutputPixelOffsets) == 48);
ANYDML_ASSERT(offsetof(DML_RESAMPLE3_OPERATOR_DESC, Antialiased) == 56);
ANYDML_ASSERT(sizeof(DML_UPSAMPLE_2D_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_UPSAMPLE_2D_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_UPSAMPLE_2D_OPERATOR_DESC, ScaleSize) == 16);
ANYDML_ASSERT(offsetof(DML_UPSAMPLE_2D_OPERATOR_DESC, InterpolationMode) == 24);
ANYDML_ASSERT(sizeof(DML_RESAMPLE_GRAD_OPERATOR_DESC) == 48);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_GRAD_OPERATOR_DESC, OutputGradientTensor) == 8);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_GRAD_OPERATOR_DESC, InterpolationMode) == 16);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_GRAD_OPERATOR_DESC, DimensionCount) == 20);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_GRAD_OPERATOR_DESC, Scales) == 24);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_GRAD_OPERATOR_DESC, InputPixelOffsets) == 32);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_GRAD_OPERATOR_DESC, OutputPixelOffsets) == 40);
ANYDML_ASSERT(sizeof(DML_RESAMPLE_GRAD1_OPERATOR_DESC) == 56);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_GRAD1_OPERATOR_DESC, OutputGradientTensor) == 8);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_GRAD1_OPERATOR_DESC, InterpolationMode) == 16);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_GRAD1_OPERATOR_DESC, RoundingDirection) == 20);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_GRAD1_OPERATOR_DESC, DimensionCount) == 24);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_GRAD1_OPERATOR_DESC, Scales) == 32);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_GRAD1_OPERATOR_DESC, InputPixelOffsets) == 40);
ANYDML_ASSERT(offsetof(DML_RESAMPLE_GRAD1_OPERATOR_DESC, OutputPixelOffsets) == 48);
ANYDML_ASSERT(sizeof(DML_ROI_ALIGN_OPERATOR_DESC) == 64);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_OPERATOR_DESC, ROITensor) == 8);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_OPERATOR_DESC, BatchIndicesTensor) == 16);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_OPERATOR_DESC, OutputTensor) == 24);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_OPERATOR_DESC, ReductionFunction) == 32);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_OPERATOR_DESC, InterpolationMode) == 36);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_OPERATOR_DESC, SpatialScaleX) == 40);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_OPERATOR_DESC, SpatialScaleY) == 44);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_OPERATOR_DESC, OutOfBoundsInputValue) == 48);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_OPERATOR_DESC, MinimumSamplesPerOutput) == 52);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_OPERATOR_DESC, MaximumSamplesPerOutput) == 56);
ANYDML_ASSERT(sizeof(DML_ROI_ALIGN1_OPERATOR_DESC) == 72);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN1_OPERATOR_DESC, ROITensor) == 8);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN1_OPERATOR_DESC, BatchIndicesTensor) == 16);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN1_OPERATOR_DESC, OutputTensor) == 24);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN1_OPERATOR_DESC, ReductionFunction) == 32);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN1_OPERATOR_DESC, InterpolationMode) == 36);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN1_OPERATOR_DESC, SpatialScaleX) == 40);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN1_OPERATOR_DESC, SpatialScaleY) == 44);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN1_OPERATOR_DESC, InputPixelOffset) == 48);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN1_OPERATOR_DESC, OutputPixelOffset) == 52);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN1_OPERATOR_DESC, OutOfBoundsInputValue) == 56);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN1_OPERATOR_DESC, MinimumSamplesPerOutput) == 60);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN1_OPERATOR_DESC, MaximumSamplesPerOutput) == 64);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN1_OPERATOR_DESC, AlignRegionsToCorners) == 68);
ANYDML_ASSERT(sizeof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC) == 88);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC, InputGradientTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC, ROITensor) == 16);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC, BatchIndicesTensor) == 24);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC, OutputGradientTensor) == 32);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC, OutputROIGradientTensor) == 40);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC, ReductionFunction) == 48);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC, InterpolationMode) == 52);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC, SpatialScaleX) == 56);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC, SpatialScaleY) == 60);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC, InputPixelOffset) == 64);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC, OutputPixelOffset) == 68);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC, MinimumSamplesPerOutput) == 72);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC, MaximumSamplesPerOutput) == 76);
ANYDML_ASSERT(offsetof(DML_ROI_ALIGN_GRAD_OPERATOR_DESC, AlignRegionsToCorners) == 80);
ANYDML_ASSERT(sizeof(DML_ROI_POOLING_OPERATOR_DESC) == 40);
ANYDML_ASSERT(offsetof(DML_ROI_POOLING_OPERATOR_DESC, ROITensor) == 8);
ANYDML_ASSERT(offsetof(DML_ROI_POOLING_OPERATOR_DESC, OutputTensor) == 16);
ANYDML_ASSERT(offsetof(DML_ROI_POOLING_OPERATOR_DESC, SpatialScale) == 24);
ANYDML_ASSERT(offsetof(DML_ROI_POOLING_OPERATOR_DESC, PooledSize) == 28);
ANYDML_ASSERT(sizeof(DML_TOP_K_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_TOP_K_OPERATOR_DESC, OutputValueTensor) == 8);
ANYDML_ASSERT(offsetof(DML_TOP_K_OPERATOR_DESC, OutputIndexTensor) == 16);
ANYDML_ASSERT(offsetof(DML_TOP_K_OPERATOR_DESC, Axis) == 24);
ANYDML_ASSERT(offsetof(DML_TOP_K_OPERATOR_DESC, K) == 28);
ANYDML_ASSERT(sizeof(DML_TOP_K1_OPERATOR_DESC) == 40);
ANYDML_ASSERT(offsetof(DML_TOP_K1_OPERATOR_DESC, OutputValueTensor) == 8);
ANYDML_ASSERT(offsetof(DML_TOP_K1_OPERATOR_DESC, OutputIndexTensor) == 16);
ANYDML_ASSERT(offsetof(DML_TOP_K1_OPERATOR_DESC, Axis) == 24);
ANYDML_ASSERT(offsetof(DML_TOP_K1_OPERATOR_DESC, K) == 28);
ANYDML_ASSERT(offsetof(DML_TOP_K1_OPERATOR_DESC, AxisDirection) == 32);
ANYDML_ASSERT(sizeof(DML_NONZERO_COORDINATES_OPERATOR_DESC) == 24);
ANYDML_ASSERT(offsetof(DML_NONZERO_COORDINATES_OPERATOR_DESC, OutputCountTensor) == 8);
ANYDML_ASSERT(offsetof(DML_NONZERO_COORDINATES_OPERATOR_DESC, OutputCoordinatesTensor) == 16);
ANYDML_ASSERT(sizeof(DML_ONE_HOT_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_ONE_HOT_OPERATOR_DESC, ValuesTensor) == 8);
ANYDML_ASSERT(offsetof(DML_ONE_HOT_OPERATOR_DESC, OutputTensor) == 16);
ANYDML_ASSERT(offsetof(DML_ONE_HOT_OPERATOR_DESC, Axis) == 24);
ANYDML_ASSERT(sizeof(DML_SLICE_OPERATOR_DESC) == 48);
ANYDML_ASSERT(offsetof(DML_SLICE_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_SLICE_OPERATOR_DESC, DimensionCount) == 16);
ANYDML_ASSERT(offsetof(DML_SLICE_OPERATOR_DESC, Offsets) == 24);
ANYDML_ASSERT(offsetof(DML_SLICE_OPERATOR_DESC, Sizes) == 32);
ANYDML_ASSERT(offsetof(DML_SLICE_OPERATOR_DESC, Strides) == 40);
ANYDML_ASSERT(sizeof(DML_SLICE1_OPERATOR_DESC) == 48);
ANYDML_ASSERT(offsetof(DML_SLICE1_OPERATOR_DESC, OutputTensor) == 8);
ANYDML_ASSERT(offsetof(DML_SLICE1_OPERATOR_DESC, DimensionCount) == 16);
ANYDML_ASSERT(offsetof(DML_SLICE1_OPERATOR_DESC, InputWindowOffsets) == 24);
ANYDML_ASSERT(offsetof(DML_SLICE1_OPERATOR_DESC, InputWindowSizes) == 32);
ANYDML_ASSERT(offsetof(DML_SLICE1_OPERATOR_DESC, InputWindowStrides) == 40);
ANYDML_ASSERT(sizeof(DML_SLICE_GRAD_OPERATOR_DESC) == 48);
ANYDML_ASSERT(offsetof(DML_SLICE_GRAD_OPERATOR_DESC, OutputGradientTensor) == 8);
ANYDML_ASSERT(offsetof(DML_SLICE_GRAD_OPERATOR_DESC, DimensionCount) == 16);
ANYDML_ASSERT(offsetof(DML_SLICE_GRAD_OPERATOR_DESC, InputWindowOffsets) == 24);
ANYDML_ASSERT(offsetof(DML_SLICE_GRAD_OPERATOR_DESC, InputWindowSizes) == 32);
ANYDML_ASSERT(offsetof(DML_SLICE_GRAD_OPERATOR_DESC, InputWindowStrides) == 40);
ANYDML_ASSERT(sizeof(DML_JOIN_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_JOIN_OPERATOR_DESC, InputTensors) == 8);
ANYDML_ASSERT(offsetof(DML_JOIN_OPERATOR_DESC, OutputTensor) == 16);
ANYDML_ASSERT(offsetof(DML_JOIN_OPERATOR_DESC, Axis) == 24);
ANYDML_ASSERT(sizeof(DML_SPLIT_OPERATOR_DESC) == 32);
ANYDML_ASSERT(offsetof(DML_SPLIT_OPERATOR_DESC, OutputCount) == 8);
ANYDML_ASSERT(offsetof(DML_SPLIT_OPERATOR_DESC, OutputTensors) == 16);
ANYDML_ASSERT(offsetof(DML_SPLIT_OPERATOR_DESC, Axis) == 24);

#undef ANYDML_FLAG_OPERATOR
#undef ANYDML_FLAGS
#undef ANYDML_ENUM
#endif /* DIRECTML_H */

/* These hold of either header's definitions. */
ANYDML_ASSERT(sizeof(DML_BUFFER_TENSOR_DESC) == 48);
ANYDML_ASSERT(offsetof(DML_BUFFER_TENSOR_DESC, Flags) == 4);
ANYDML_ASSERT(offsetof(DML_BUFFER_TENSOR_DESC, DimensionCount) == 8);
ANYDML_ASSERT(offsetof(DML_BUFFER_TENSOR_DESC, Sizes) == 16);
ANYDML_ASSERT(offsetof(DML_BUFFER_TENSOR_DESC, Strides) == 24);
ANYDML_ASSERT(offsetof(DML_BUFFER_TENSOR_DESC, TotalTensorSizeInBytes) == 32);
ANYDML_ASSERT(offsetof(DML_BUFFER_TENSOR_DESC, GuaranteedBaseOffsetAlignment) == 40);
ANYDML_ASSERT(sizeof(DML_TENSOR_DESC) == 16);
ANYDML_ASSERT(offsetof(DML_TENSOR_DESC, Desc) == 8);
ANYDML_ASSERT(sizeof(DML_OPERATOR_DESC) == 16);
ANYDML_ASSERT(offsetof(DML_OPERATOR_DESC, Desc) == 8);

#ifdef __cplusplus
extern "C" {
#endif

/* Results are HRESULTs, so a failure is negative. It has written no buffer, unless a GPU failed on the way. */
#define ANYDML_OK 0
#define ANYDML_E_FAIL ((int)0x80004005u) /* anything else, as when Python cannot start */
#define ANYDML_E_INVALIDARG ((int)0x80070057u) /* a description, a buffer or another argument is refused */
#define ANYDML_E_OUTOFMEMORY ((int)0x8007000Eu)
#define ANYDML_E_UNSUPPORTED ((int)0x887A0004u) /* DXGI_ERROR_UNSUPPORTED: this machine cannot use that device */

typedef struct anydml_operator anydml_operator;

/* Host memory, on every device. Its size is in bytes. A null pointer binds nothing. */
typedef struct {
    void *data;
    size_t size;
} anydml_buffer;

/* Fill it with zeros, which are the defaults, and then set its size. */
typedef struct {
    uint32_t size; /* sizeof(anydml_options) */
    DML_EXECUTION_FLAGS flags;
    int32_t strict;   /* refuse all that DirectML documents as refused */
    uint32_t threads; /* on the CPU; 0 means all that the process may use */
} anydml_options;

ANYDML_ASSERT(sizeof(anydml_options) == 16);

/* The device is "cpu", "cuda", one such as "cuda:1", or "reference". The description is copied, with all that it
   points to. On failure, *out is null. */
int anydml_compile(const char *device, const DML_OPERATOR_DESC *desc, anydml_operator **out);

/* The same, with options. Null stands for the defaults. */
int anydml_compile_with(const char *device, const DML_OPERATOR_DESC *desc, const anydml_options *options,
                        anydml_operator **out);

/* Needed only where inputs are OWNED_BY_DML, whose values it copies. There is a buffer for each input, and those that
   are not owned are null. No other call on this operator may be under way. */
int anydml_initialize(anydml_operator *op, const anydml_buffer *inputs, size_t count);

/* Returns once the outputs are written. There is a buffer for each tensor field, in the description's order, and for
   each tensor of a field that is an array. Those of absent tensors and of owned inputs are null. Several threads may
   dispatch one operator at once. */
int anydml_dispatch(anydml_operator *op, const anydml_buffer *inputs, size_t input_count,
                    const anydml_buffer *outputs, size_t output_count);

/* Takes null too. No other call on this operator may be under way, or come later. */
void anydml_release(anydml_operator *op);

/* Why this thread's last failed call failed, in UTF-8, or "" if none has. It lasts until the thread's next failure. */
const char *anydml_last_error(void);

#ifdef __cplusplus
}
#endif

#undef ANYDML_ASSERT
#endif /* ANYDML_H */
