/* The functions of anydml.h. A dispatch on the CPU that passes the binding rules runs here. Everything else goes to
   Python, so every message about a binding is written there. */

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "internal.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { HUGE_PAGE = 2 << 20 };

static int fail_for_null(void) {
    return fail(ANYDML_E_INVALIDARG, "op is null; expected an operator from anydml_compile.");
}

/* Each dispatch under way has its own scratch memory. There is no lock, which a fork could leave taken. */
static void *borrow_scratch(anydml_operator *op) {
    for (size_t n = 0; n < COUNT(op->idle_scratch); n++) {
        void *scratch = __atomic_exchange_n(&op->idle_scratch[n], NULL, __ATOMIC_ACQUIRE);
        if (scratch) return scratch;
    }
    void *scratch = aligned_alloc(op->plan->scratch_alignment, op->plan->scratch_bytes);
    if (!scratch) return NULL;
    if (op->plan->scratch_alignment >= HUGE_PAGE) madvise(scratch, op->plan->scratch_bytes, MADV_HUGEPAGE);
    return memset(scratch, 0, op->plan->scratch_bytes); /* subnormal leftovers in idle lanes would slow the kernels */
}

static void return_scratch(anydml_operator *op, void *scratch) {
    for (size_t n = 0; scratch && n < COUNT(op->idle_scratch); n++)
        scratch = __atomic_exchange_n(&op->idle_scratch[n], scratch, __ATOMIC_ACQ_REL);
    free(scratch);
}

/* Appends the addresses that are bound. Returns their end, or null if a buffer breaks its rule. */
static int64_t *append_addresses(const slot_rule *rules, const anydml_buffer *buffers, size_t count,
                                 int64_t *addresses) {
    if (!addresses || (count && !buffers)) return NULL;
    for (size_t n = 0; n < count; n++) {
        if (rules[n].is_ignored) continue;
        uintptr_t address = (uintptr_t)buffers[n].data;
        bool is_bound = address != 0;
        bool must_be_bound = rules[n].bytes != 0;
        if (is_bound != must_be_bound || buffers[n].size < rules[n].bytes || address & rules[n].alignment_mask)
            return NULL;
        if (is_bound) *addresses++ = (int64_t)address;
    }
    return addresses;
}

typedef struct {
    uint64_t start, bytes;
} span;

static int by_start(const void *a, const void *b) {
    uint64_t first = ((const span *)a)->start, second = ((const span *)b)->start;
    return (first > second) - (first < second);
}

static bool are_all_disjoint(const native_plan *plan, const int64_t *addresses) {
    size_t slot_count = plan->input_count + plan->output_count;
    size_t count = 0;
    span *spans = malloc(slot_count * sizeof *spans);
    if (!spans) return false;
    for (size_t n = 0; n < slot_count; n++)
        if (plan->slots[n].bytes) spans[count++] = (span){(uint64_t)*addresses++, plan->slots[n].bytes};
    qsort(spans, count, sizeof *spans, by_start);
    bool disjoint = true;
    for (size_t n = 1; n < count; n++) disjoint &= spans[n].start - spans[n - 1].start >= spans[n - 1].bytes;
    free(spans);
    return disjoint;
}

static bool passes_overlap_rules(const native_plan *plan, const int64_t *addresses) {
    if (plan->checks_by_sorting) return are_all_disjoint(plan, addresses);
    for (const pair_rule *pair = plan->pairs; pair < plan->pairs + plan->pair_count; pair++) {
        int64_t distance = (int64_t)((uint64_t)addresses[pair->second] - (uint64_t)addresses[pair->first]);
        bool overlaps = pair->low < distance && distance < pair->high;
        if (overlaps && distance != __atomic_load_n(&pair->allowed, __ATOMIC_RELAXED)) return false;
    }
    return true;
}

static int dispatch(anydml_operator *op, const anydml_buffer *inputs, size_t input_count,
                    const anydml_buffer *outputs, size_t output_count) {
    const native_plan *plan = op->plan;
    if (plan && input_count == plan->input_count && output_count == plan->output_count) {
        _Alignas(128) int64_t frame[plan->frame_words];
        memcpy(frame, plan->frame, sizeof frame);
        int64_t *addresses = frame + plan->first_address;
        int64_t *end = append_addresses(plan->slots, inputs, input_count, addresses);
        end = append_addresses(plan->slots + input_count, outputs, output_count, end);
        if (end && passes_overlap_rules(plan, addresses)) {
            void *scratch = plan->scratch_bytes ? borrow_scratch(op) : NULL;
            if (plan->scratch_bytes && !scratch)
                return fail(ANYDML_E_OUTOFMEMORY, "Out of memory for %zu bytes of scratch.", plan->scratch_bytes);
            *end = (int64_t)(uintptr_t)scratch;
            plan->run(frame);
            return_scratch(op, scratch);
            return ANYDML_OK;
        }
    }
    request arguments = {
        .op = op, .inputs = inputs, .input_count = input_count, .outputs = outputs, .output_count = output_count};
    return call_python(python_dispatch, arguments);
}

int anydml_dispatch(anydml_operator *op, const anydml_buffer *inputs, size_t input_count,
                    const anydml_buffer *outputs, size_t output_count) {
    if (!op) return fail_for_null();
#ifdef __x86_64__
    /* A program may flush to zero, as -ffast-math makes it, or trap. fesetenv would take longer than a small kernel. */
    enum { STATUS_BITS = 0x3F, DEFAULT_MODE = 0x1F80 };
    unsigned mode = __builtin_ia32_stmxcsr();
    if ((mode & ~STATUS_BITS) != DEFAULT_MODE) {
        __builtin_ia32_ldmxcsr(DEFAULT_MODE);
        int result = dispatch(op, inputs, input_count, outputs, output_count);
        __builtin_ia32_ldmxcsr(mode);
        return result;
    }
#endif
    return dispatch(op, inputs, input_count, outputs, output_count);
}

int anydml_compile(const char *device, const DML_OPERATOR_DESC *desc, anydml_operator **out) {
    return anydml_compile_with(device, desc, NULL, out);
}

int anydml_compile_with(const char *device, const DML_OPERATOR_DESC *desc, const anydml_options *options,
                        anydml_operator **out) {
    if (out) *out = NULL;
    request arguments = {.device = device, .desc = desc, .options = options, .out = out};
    return call_python_on_new_thread(python_compile, arguments);
}

int anydml_compile_graph(const char *device, const DML_GRAPH_DESC *desc, const anydml_options *options,
                         anydml_operator **out) {
    if (out) *out = NULL;
    request arguments = {.device = device, .desc = desc, .options = options, .out = out};
    return call_python_on_new_thread(python_compile_graph, arguments);
}

int anydml_create_operator(const DML_OPERATOR_DESC *desc, IDMLOperator **out) {
    if (out) *out = NULL;
    return call_python_on_new_thread(python_create_operator, (request){.desc = desc, .node_operator_out = out});
}

void anydml_destroy_operator(IDMLOperator *op) {
    if (op) free_in_python(python_destroy_operator, (request){.node_operator = op});
}

static void free_scratch(anydml_operator *op) {
    for (size_t n = 0; n < COUNT(op->idle_scratch); n++) {
        free(op->idle_scratch[n]);
        op->idle_scratch[n] = NULL;
    }
}

int anydml_initialize(anydml_operator *op, const anydml_buffer *inputs, size_t count) {
    if (!op) return fail_for_null();
    free_scratch(op); /* the scratch memory fits the plan that is about to be replaced */
    return call_python_on_new_thread(python_initialize, (request){.op = op, .inputs = inputs, .input_count = count});
}

void anydml_release(anydml_operator *op) {
    if (!op) return;
    free_scratch(op);
    free_in_python(python_release, (request){.op = op});
}
