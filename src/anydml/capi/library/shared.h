/* The structs that the library's C code shares with Python. cffi reads this file too, so it has only plain
   declarations. A library starts only with a package whose copy of this file is the same. */

/* What one binding slot requires of its buffer. */
typedef struct {
    bool is_ignored;       /* an input that a graph does not use: any buffer will do, or none */
    size_t bytes;          /* the least that the buffer holds, or 0 if the buffer must be null or is ignored */
    size_t alignment_mask; /* the bits of the address that must be zero */
} slot_rule;

/* An output and another tensor, by their indices among the bound tensors. Their memory overlaps if the distance from
   the first address to the second lies strictly between `low` and `high`. The distance `allowed` is accepted anyway. */
typedef struct {
    size_t first, second;
    int64_t low, high, allowed;
} pair_rule;

/* All that a dispatch on the CPU needs. */
typedef struct {
    void (*run)(int64_t *frame);
    /* A template that each dispatch copies. The bound addresses, and then the scratch memory's, go into the copy from
       the word `first_address` on. */
    int64_t *frame;
    size_t frame_words, first_address;
    size_t scratch_bytes, scratch_alignment;
    size_t input_count, output_count, pair_count;
    /* Set where there would be too many pairs. The buffers are then sorted by address, and no two may overlap. */
    bool checks_by_sorting;
    slot_rule *slots;
    pair_rule *pairs;
} native_plan;

/* A binding slot as DirectML's binding tables see it, before the operator is initialised. */
typedef struct {
    const char *name;
    slot_rule rule;
    bool is_owned; /* It is bound at initialisation, and not at a dispatch. */
} named_slot;

struct anydml_operator {
    native_plan *plan;      /* null where Python dispatches */
    void *idle_scratch[16]; /* the only memory here that the C code owns */
    const char *name;       /* the operator's type, as messages give it */
    size_t input_count, output_count;
    named_slot *slots; /* the inputs and then the outputs */
};

/* The arguments of whichever public function was called. */
typedef struct {
    anydml_operator *op, **out;
    IDMLOperator *node_operator, **node_operator_out;
    const char *device;
    const void *desc; /* a DML_OPERATOR_DESC or a DML_GRAPH_DESC, which Python reads by its address */
    const void *options;
    const anydml_buffer *inputs, *outputs;
    size_t input_count, output_count;
    char *message; /* where Python describes a failure */
    size_t message_bytes;
} request;
