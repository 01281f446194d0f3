/* Bare loops that show what the hardware can do. Each thread takes an equal share, and none waits for another. */
#include <omp.h>
#include <stdint.h>

#if defined(__AVX512F__)
#define WIDTH 64
#define STREAM(to, value) _mm512_stream_si512((__m512i *)(to), (__m512i)(value))
#elif defined(__AVX__)
#define WIDTH 32
#define STREAM(to, value) _mm256_stream_si256((__m256i *)(to), (__m256i)(value))
#elif defined(__SSE2__)
#define WIDTH 16
#define STREAM(to, value) _mm_stream_si128((__m128i *)(to), (__m128i)(value))
#else
#define WIDTH 16
#define STREAM(to, value) (*(to) = (value))
#endif
#ifdef __SSE2__
#include <immintrin.h>
#endif

typedef int32_t Bits __attribute__((vector_size(WIDTH)));
typedef float Floats __attribute__((vector_size(WIDTH)));

#define INLINE static inline __attribute__((always_inline))
#define KEEP(value) __asm__ volatile("" : : "m"(value) : "memory") /* so that the compiler drops no work */

enum { PER_LINE = 64 / WIDTH, CHAINS = 12 /* enough to hide an FMA's latency, and within 16 registers */ };

/* Reads this thread's share of `a` (and of `b`, unless null) and writes its share of `out`, at an even pace. */
INLINE void sweep(const Bits *a, const Bits *b, int64_t read_bytes, Bits *out, int64_t write_bytes, int streams,
                  int non_temporal) {
    int64_t parts = omp_get_num_threads() * streams, first = omp_get_thread_num() * streams;
    int64_t reads = read_bytes / 64 / parts, writes = write_bytes / 64 / parts, steps = reads > writes ? reads : writes;
    int64_t from = first * reads, to = first * writes, reads_due = 0, writes_due = 0;
    Bits mixed = {0};
    for (int64_t step = 0; step < steps; step++) {
        if ((reads_due += reads) >= steps) {
            for (int s = 0; s < streams; s++)
                for (int v = 0; v < PER_LINE; v++) {
                    int64_t at = (from + s * reads) * PER_LINE + v;
                    mixed ^= b ? a[at] ^ b[at] : a[at];
                }
            reads_due -= steps, from++;
        }
        if ((writes_due += writes) >= steps) {
            for (int s = 0; s < streams; s++)
                for (int v = 0; v < PER_LINE; v++) {
                    Bits *at = out + (to + s * writes) * PER_LINE + v;
                    if (non_temporal)
                        STREAM(at, mixed);
                    else
                        *at = mixed;
                }
            writes_due -= steps, to++;
        }
    }
    Bits result = mixed;
    KEEP(result);
}

void move_memory(const Bits *a, const Bits *b, int64_t read_bytes, Bits *out, int64_t write_bytes, int64_t streams,
                 int64_t non_temporal, int64_t repeats) {
#pragma omp parallel num_threads(THREADS)
    for (int64_t repeat = 0; repeat < repeats; repeat++) {
        if (streams == 1 && non_temporal) sweep(a, b, read_bytes, out, write_bytes, 1, 1);
        if (streams == 1 && !non_temporal) sweep(a, b, read_bytes, out, write_bytes, 1, 0);
        if (streams == 4 && non_temporal) sweep(a, b, read_bytes, out, write_bytes, 4, 1);
        if (streams == 4 && !non_temporal) sweep(a, b, read_bytes, out, write_bytes, 4, 0);
    }
}

/* `count` float32 FMAs on registers, and then `passes` reads of the weights. */
void multiply_add(int64_t count, const Bits *weights, int64_t weight_bytes, int64_t passes, int64_t repeats) {
#pragma omp parallel num_threads(THREADS)
    for (int64_t repeat = 0; repeat < repeats; repeat++) {
        Floats chains[CHAINS];
        for (int c = 0; c < CHAINS; c++) chains[c] = (Floats){0} + (float)(c + repeat);
        for (int64_t left = count / (omp_get_num_threads() * CHAINS * (WIDTH / 4)); left > 0; left--)
            for (int c = 0; c < CHAINS; c++) chains[c] = chains[c] * 0.999f + 0.7f;
        Floats sum = {0};
        for (int c = 0; c < CHAINS; c++) sum += chains[c];
        KEEP(sum);
        for (int64_t pass = 0; pass < passes; pass++) sweep(weights, 0, weight_bytes, 0, 0, 4, 0);
    }
}
