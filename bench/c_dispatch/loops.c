/* The loops that suite.py times. Each returns whether any call failed. */
#include <anydml.h>

int through_the_library(long repeats, anydml_operator *op, const anydml_buffer *inputs, size_t input_count,
                        const anydml_buffer *outputs, size_t output_count) {
    int result = 0;
    while (repeats--) result |= anydml_dispatch(op, inputs, input_count, outputs, output_count);
    return result;
}

int kernels_alone(long repeats, void (*run)(int64_t *), int64_t *frame) {
    while (repeats--) run(frame);
    return 0;
}
