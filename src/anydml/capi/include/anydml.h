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
    DML_TENSOR_DATA_TYPE_BFLOAT16 = 256,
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
    DML_OPERATOR_ACTIVATION_HARD_SIGMOID = 37,
    DML_OPERATOR_ACTIVATION_IDENTITY = 38,
    DML_OPERATOR_ACTIVATION_LEAKY_RELU = 39,
    DML_OPERATOR_ACTIVATION_LINEAR = 40,
    DML_OPERATOR_ACTIVATION_PARAMETRIC_SOFTPLUS = 43,
    DML_OPERATOR_ACTIVATION_RELU = 44,
    DML_OPERATOR_ACTIVATION_SCALED_ELU = 45,
    DML_OPERATOR_ACTIVATION_SCALED_TANH = 46,
    DML_OPERATOR_ACTIVATION_SIGMOID = 47,
    DML_OPERATOR_ACTIVATION_SOFTPLUS = 49,
    DML_OPERATOR_ACTIVATION_SOFTSIGN = 50,
    DML_OPERATOR_ACTIVATION_TANH = 51,
    DML_OPERATOR_ACTIVATION_THRESHOLDED_RELU = 52,
    DML_OPERATOR_BATCH_NORMALIZATION = 72,
    DML_OPERATOR_GRU = 78,
    DML_OPERATOR_ACTIVATION_SHRINK = 90,
    DML_OPERATOR_RESAMPLE = 96,
    DML_OPERATOR_RESAMPLE1 = 116,
    DML_OPERATOR_ACTIVATION_CELU = 128,
    DML_OPERATOR_ACTIVATION_RELU_GRAD = 129,
    DML_OPERATOR_RESAMPLE_GRAD = 134,
    DML_OPERATOR_ELEMENT_WISE_CLIP_GRAD = 142,
    DML_OPERATOR_BATCH_NORMALIZATION_GRAD = 146,
    DML_OPERATOR_BATCH_NORMALIZATION_TRAINING = 151,
    DML_OPERATOR_BATCH_NORMALIZATION_TRAINING_GRAD = 152,
    DML_OPERATOR_ELEMENT_WISE_CLIP1 = 153,
    DML_OPERATOR_ELEMENT_WISE_CLIP_GRAD1 = 154,
    DML_OPERATOR_ACTIVATION_GELU = 157,
    DML_OPERATOR_RESAMPLE2 = 161,
    DML_OPERATOR_RESAMPLE_GRAD1 = 162,
} DML_OPERATOR_TYPE;

typedef ANYDML_ENUM(DML_EXECUTION_FLAGS) {
    DML_EXECUTION_FLAG_NONE = 0,
    DML_EXECUTION_FLAG_ALLOW_HALF_PRECISION_COMPUTATION = 1,
    DML_EXECUTION_FLAG_DISABLE_META_COMMANDS = 2,
    DML_EXECUTION_FLAG_DESCRIPTORS_VOLATILE = 4,
} DML_EXECUTION_FLAGS;
ANYDML_FLAGS(DML_EXECUTION_FLAGS)

typedef ANYDML_ENUM(DML_TENSOR_FLAGS) {
    DML_TENSOR_FLAG_NONE = 0,
    DML_TENSOR_FLAG_OWNED_BY_DML = 1,
} DML_TENSOR_FLAGS;
ANYDML_FLAGS(DML_TENSOR_FLAGS)

typedef ANYDML_ENUM(DML_RECURRENT_NETWORK_DIRECTION) {
    DML_RECURRENT_NETWORK_DIRECTION_FORWARD = 0,
    DML_RECURRENT_NETWORK_DIRECTION_BACKWARD = 1,
    DML_RECURRENT_NETWORK_DIRECTION_BIDIRECTIONAL = 2,
} DML_RECURRENT_NETWORK_DIRECTION;

typedef ANYDML_ENUM(DML_INTERPOLATION_MODE) {
    DML_INTERPOLATION_MODE_NEAREST_NEIGHBOR = 0,
    DML_INTERPOLATION_MODE_LINEAR = 1,
} DML_INTERPOLATION_MODE;

typedef ANYDML_ENUM(DML_AXIS_DIRECTION) {
    DML_AXIS_DIRECTION_INCREASING = 0,
    DML_AXIS_DIRECTION_DECREASING = 1,
} DML_AXIS_DIRECTION;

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

typedef struct DML_ELEMENT_WISE_CLIP_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    const void *ScaleBias;
    float Min;
    float Max;
} DML_ELEMENT_WISE_CLIP_OPERATOR_DESC;

typedef struct DML_ELEMENT_WISE_CLIP1_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    const void *ScaleBias;
    DML_TENSOR_DATA_TYPE MinMaxDataType;
    uint64_t Min;
    uint64_t Max;
} DML_ELEMENT_WISE_CLIP1_OPERATOR_DESC;

typedef struct DML_ELEMENT_WISE_THRESHOLD_OPERATOR_DESC {
    const DML_TENSOR_DESC *InputTensor;
    const DML_TENSOR_DESC *OutputTensor;
    const void *ScaleBias;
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
    uint64_t Min;
    uint64_t Max;
} DML_ELEMENT_WISE_CLIP_GRAD1_OPERATOR_DESC;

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

ANYDML_ASSERT(sizeof(DML_TENSOR_DATA_TYPE) == 4);
ANYDML_ASSERT(sizeof(DML_TENSOR_TYPE) == 4);
ANYDML_ASSERT(sizeof(DML_OPERATOR_TYPE) == 4);
ANYDML_ASSERT(sizeof(DML_EXECUTION_FLAGS) == 4);
ANYDML_ASSERT(sizeof(DML_TENSOR_FLAGS) == 4);
ANYDML_ASSERT(sizeof(DML_RECURRENT_NETWORK_DIRECTION) == 4);
ANYDML_ASSERT(sizeof(DML_INTERPOLATION_MODE) == 4);
ANYDML_ASSERT(sizeof(DML_AXIS_DIRECTION) == 4);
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

/* Returns once the outputs are written. There is a buffer for each tensor field, in the description's order. Those of
   absent tensors and of owned inputs are null. Several threads may dispatch one operator at once. */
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
