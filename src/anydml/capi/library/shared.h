/* What the library's C code shares with Python. cffi reads this file too, so it has only plain declarations. */

/* One binding slot. */
typedef struct {
    size_t bytes; /* the least that its buffer holds, or 0 if the buffer must be null */
    size_t alignment_mask;
} slot_rule;

/* An output and another tensor, by their numbers among the bound ones. They meet if the distance from the first
   address to the second lies between `low` and `high`. They may do so at the distance `allowed`. */
typedef struct {
    size_t first, second;
    int64_t low, high, allowed;
} pair_rule;

/* All that a dispatch on the CPU needs. */
typedef struct {
    void (*run)(int64_t *frame);
    int64_t *frame; /* to be copied. From `first_address` on go the bound addresses, and then that of the scratch */
    size_t frame_words, first_address;
    size_t scratch_bytes, scratch_alignment;
    size_t input_count, output_count, pair_count;
    int sorts; /* instead of pairs, of which there would be too many: no two buffers may meet */
    slot_rule *slots;
    pair_rule *pairs;
} native_plan;

struct anydml_operator {
    native_plan *plan;      /* null where Python dispatches */
    void *idle_scratch[16]; /* owned by the C side, like nothing else here */
};

/* The arguments of whichever public function was called. */
typedef struct {
    anydml_operator *op, **out;
    const char *device;
    const void *desc, *options;
    const anydml_buffer *inputs, *outputs;
    size_t input_count, output_count;
    char *message; /* for a failure */
    size_t message_bytes;
} request;
