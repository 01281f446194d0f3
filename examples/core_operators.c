/* Runs the four core operators from DirectML's structs, and checks their results against PyTorch's.

       cc examples/core_operators.c $(anydml config --cflags --libs) -o core_operators && ./core_operators [DEVICE] */

#include <stdio.h>
#include <stdlib.h>

#include <anydml.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define BUFFER(array) {array, sizeof array}
#define NOTHING {NULL, 0}

/* The address of a packed float32 tensor's description, which lasts to the end of the block. */
#define FLAGGED_TENSOR(flags, n, c, h, w)                                                           \
    &(DML_TENSOR_DESC){DML_TENSOR_TYPE_BUFFER,                                                      \
                       &(DML_BUFFER_TENSOR_DESC){DML_TENSOR_DATA_TYPE_FLOAT32, flags, 4,            \
                                                 (UINT[]){n, c, h, w}, NULL, 4 * n * c * h * w, 0}}
#define TENSOR(n, c, h, w) FLAGGED_TENSOR(DML_TENSOR_FLAG_NONE, n, c, h, w)

static const char *device = "cpu";

static void check(int result) {
    if (result == ANYDML_OK) return;
    fprintf(stderr, "error %#x: %s\n", (unsigned)result, anydml_last_error());
    exit(1);
}

static void expect(const char *name, const float *actual, const float *expected, size_t count) {
    for (size_t n = 0; n < count; n++) {
        if (actual[n] > expected[n] - 1e-6f && actual[n] < expected[n] + 1e-6f) continue;
        fprintf(stderr, "%s: element %zu is %g; expected %g\n", name, n, actual[n], expected[n]);
        exit(1);
    }
    printf("%s is right\n", name);
}

static anydml_operator *compile(DML_OPERATOR_TYPE type, const void *desc) {
    anydml_operator *op;
    check(anydml_compile(device, &(DML_OPERATOR_DESC){type, desc}, &op));
    return op;
}

static void leaky_relu(void) {
    DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC desc = {TENSOR(1, 1, 1, 4), TENSOR(1, 1, 1, 4), .Alpha = 0.25f};
    anydml_operator *op = compile(DML_OPERATOR_ACTIVATION_LEAKY_RELU, &desc);

    float x[] = {-2, -1, 0, 3};
    anydml_buffer buffer = BUFFER(x);
    check(anydml_dispatch(op, &buffer, 1, &buffer, 1)); /* in place */
    anydml_release(op);
    expect("ACTIVATION_LEAKY_RELU", x, (float[]){-0.5f, -0.25f, 0, 3}, COUNT(x));
}

static void batch_normalization_grad(void) {
    const DML_TENSOR_DESC *data = TENSOR(1, 2, 1, 2), *channels = TENSOR(1, 2, 1, 1);
    DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC desc = {
        .InputTensor = data,
        .InputGradientTensor = data,
        .MeanTensor = channels,
        .VarianceTensor = channels,
        .ScaleTensor = channels,
        .OutputGradientTensor = data,
        .OutputScaleGradientTensor = channels,
        .OutputBiasGradientTensor = channels,
        .Epsilon = 1,
    };
    anydml_operator *op = compile(DML_OPERATOR_BATCH_NORMALIZATION_GRAD, &desc);

    float x[] = {1, 3, 2, 10}, dy[] = {1, 2, 3, 4}, mean[] = {2, 6}, variance[] = {3, 15}, scale[] = {4, 1};
    float dx[4], dscale[2], dbias[2];
    anydml_buffer inputs[] = {BUFFER(x), BUFFER(dy), BUFFER(mean), BUFFER(variance), BUFFER(scale)};
    anydml_buffer outputs[] = {BUFFER(dx), BUFFER(dscale), BUFFER(dbias)};
    check(anydml_dispatch(op, inputs, COUNT(inputs), outputs, COUNT(outputs)));
    anydml_release(op);
    expect("BATCH_NORMALIZATION_GRAD", dx, (float[]){2, 4, 0.75f, 1}, COUNT(dx));
    expect("Its scale's gradient", dscale, (float[]){0.5f, 1}, COUNT(dscale));
    expect("Its bias's gradient", dbias, (float[]){3, 7}, COUNT(dbias));
}

static void resample_grad(void) {
    DML_RESAMPLE_GRAD_OPERATOR_DESC desc = {
        .InputGradientTensor = TENSOR(1, 1, 1, 6),
        .OutputGradientTensor = TENSOR(1, 1, 1, 3),
        .InterpolationMode = DML_INTERPOLATION_MODE_LINEAR,
        .DimensionCount = 4,
        .Scales = (FLOAT[]){1, 1, 1, 2},
        .InputPixelOffsets = (FLOAT[]){0.5f, 0.5f, 0.5f, 0.5f},
        .OutputPixelOffsets = (FLOAT[]){-0.5f, -0.5f, -0.5f, -0.5f},
    };
    anydml_operator *op = compile(DML_OPERATOR_RESAMPLE_GRAD, &desc);

    float dy[] = {1, 2, 3, 4, 5, 6}, dx[3];
    check(anydml_dispatch(op, &(anydml_buffer)BUFFER(dy), 1, &(anydml_buffer)BUFFER(dx), 1));
    anydml_release(op);
    expect("RESAMPLE_GRAD", dx, (float[]){3.25f, 7, 10.75f}, COUNT(dx));
}

/* Three steps of one sequence, with one input and two hidden units. The operator owns its weights, and packs them once. */
static void gru(void) {
    DML_OPERATOR_DESC gates[] = {
        {DML_OPERATOR_ACTIVATION_SIGMOID, &(DML_ACTIVATION_SIGMOID_OPERATOR_DESC){0}},
        {DML_OPERATOR_ACTIVATION_TANH, &(DML_ACTIVATION_TANH_OPERATOR_DESC){0}},
    };
    DML_GRU_OPERATOR_DESC desc = {
        .InputTensor = TENSOR(1, 3, 1, 1),
        .WeightTensor = FLAGGED_TENSOR(DML_TENSOR_FLAG_OWNED_BY_DML, 1, 1, 6, 1),
        .RecurrenceTensor = FLAGGED_TENSOR(DML_TENSOR_FLAG_OWNED_BY_DML, 1, 1, 6, 2),
        .OutputSequenceTensor = TENSOR(3, 1, 1, 2),
        .ActivationDescCount = COUNT(gates),
        .ActivationDescs = gates,
        .Direction = DML_RECURRENT_NETWORK_DIRECTION_FORWARD,
        .LinearBeforeReset = TRUE,
    };
    anydml_operator *op = compile(DML_OPERATOR_GRU, &desc);

    float weight[] = {0.5f, -0.5f, 0.25f, 1, -1, 0.75f};
    float recurrence[] = {0.5f, 0, 0, 0.5f, 0.25f, -0.25f, 0.5f, 1, 1, -0.5f, 0.25f, 0.75f};
    anydml_buffer owned[] = {NOTHING, BUFFER(weight), BUFFER(recurrence), NOTHING, NOTHING, NOTHING};
    check(anydml_initialize(op, owned, COUNT(owned)));

    float x[] = {1, -2, 0.5f}, sequence[6];
    anydml_buffer inputs[] = {BUFFER(x), NOTHING, NOTHING, NOTHING, NOTHING, NOTHING};
    anydml_buffer outputs[] = {BUFFER(sequence), NOTHING};
    check(anydml_dispatch(op, inputs, COUNT(inputs), outputs, COUNT(outputs)));
    anydml_release(op);
    float expected[] = {-0.2875328f, 0.3953544f, 0.6512743f, 0.09522081f, 0.3602605f, 0.315214f};
    expect("GRU", sequence, expected, COUNT(sequence));
}

int main(int argc, char **argv) {
    if (argc > 1) device = argv[1];
    leaky_relu();
    batch_normalization_grad();
    resample_grad();
    gru();
}
