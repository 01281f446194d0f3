/* Removes the noise from speech in a WAV file, one frame of 16 ms at a time, on a machine with no Python.

       anydml export gtcrn.onnx --name denoiser --state conv_cache_out=conv_cache \
           --state tra_cache_out=tra_cache --state inter_cache_out=inter_cache
       cc examples/denoise.c denoiser.o -lm -o denoise
       ./denoise noisy.wav clean.wav

   The model is the streaming form of GTCRN, by Xiaobin Rong and others: stream/onnx_models/gtcrn.onnx in
   https://github.com/Xiaobin-Rong/gtcrn. It works at 16 kHz, so the file must have that rate. Each channel is denoised
   on its own, and the result has the format of the input. This program needs a little-endian processor. */

#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RATE = 16000, FRAME = 512, HOP = 256, BINS = FRAME / 2 + 1 };

/* The header is the better source of these declarations, since the compiler then checks them against the model. */
#if __has_include("denoiser.h")
#include "denoiser.h"
_Static_assert(denoiser_input0_length == 2 * BINS && denoiser_output0_length == 2 * BINS, "the model is not GTCRN");
#else
typedef struct denoiser denoiser;
denoiser *denoiser_create(void);
void denoiser_run(denoiser *instance, const float *noisy, float *clean);
void denoiser_reset(denoiser *instance);
void denoiser_destroy(denoiser *instance);
#endif

static _Noreturn void fail(const char *subject, const char *cause) {
    fprintf(stderr, "error: %s: %s\n", subject, cause);
    exit(1);
}

static void *checked(void *memory) {
    if (!memory) fail("denoise", "there is not enough memory");
    return memory;
}

/* WAV files */

enum { PCM = 1, IEEE_FLOAT = 3, EXTENSIBLE = 0xFFFE };

typedef struct {
    unsigned char *bytes; /* the whole file, whose samples are replaced in place */
    size_t size;
    unsigned char *samples;
    size_t length; /* samples in each channel */
    unsigned channels, format, width;
} sound;

static uint32_t number_at(const unsigned char *bytes, unsigned width) {
    uint32_t number = 0;
    memcpy(&number, bytes, width);
    return number;
}

static void read_file(const char *path, sound *wav) {
    FILE *file = fopen(path, "rb");
    if (!file) fail(path, strerror(errno));
    for (size_t capacity = 1 << 16;; capacity *= 2) {
        wav->bytes = checked(realloc(wav->bytes, capacity));
        wav->size += fread(wav->bytes + wav->size, 1, capacity - wav->size, file);
        if (ferror(file)) fail(path, strerror(errno));
        if (wav->size < 12 || memcmp(wav->bytes, "RIFF", 4) || memcmp(wav->bytes + 8, "WAVE", 4))
            fail(path, "it is no WAV file");
        if (wav->size < capacity) break;
    }
    fclose(file);
}

static void read_format(const char *path, const unsigned char *chunk, size_t size, sound *wav) {
    if (size < 16) fail(path, "its format is cut short");
    wav->format = number_at(chunk, 2);
    if (wav->format == EXTENSIBLE && size >= 26) wav->format = number_at(chunk + 24, 2);
    wav->channels = number_at(chunk + 2, 2);
    wav->width = (number_at(chunk + 14, 2) + 7) / 8;
    if (number_at(chunk + 4, 4) != RATE) fail(path, "its sample rate is not 16000; resample it first");
    if (!(wav->format == PCM && wav->width >= 1 && wav->width <= 4) && !(wav->format == IEEE_FLOAT && wav->width == 4))
        fail(path, "its samples are neither integers of 8 to 32 bits nor 32-bit floats");
    if (!wav->channels || number_at(chunk + 12, 2) != wav->channels * wav->width)
        fail(path, "its count of channels does not fit the size of its samples");
}

static sound read_wav(const char *path) {
    sound wav = {0};
    read_file(path, &wav);
    for (size_t at = 12; at + 8 <= wav.size && !wav.samples;) {
        unsigned char *chunk = wav.bytes + at;
        size_t size = number_at(chunk + 4, 4), left = wav.size - at - 8;
        if (size > left) size = left; /* A recorder that writes to a pipe cannot know the size. */
        if (!memcmp(chunk, "fmt ", 4)) read_format(path, chunk + 8, size, &wav);
        if (!memcmp(chunk, "data", 4) && wav.channels) {
            wav.samples = chunk + 8;
            wav.length = size / (wav.channels * wav.width);
        }
        at += 8 + size + size % 2;
    }
    if (!wav.length) fail(path, "it holds no sound");
    return wav;
}

static unsigned char *address_of(const sound *wav, unsigned channel, size_t index) {
    return wav->samples + (index * wav->channels + channel) * wav->width;
}

static float get_sample(const sound *wav, unsigned channel, size_t index) {
    uint32_t bits = number_at(address_of(wav, channel, index), wav->width);
    float value;
    memcpy(&value, &bits, sizeof value);
    if (wav->format == IEEE_FLOAT) return value;
    if (wav->width == 1) bits ^= 0x80; /* Only 8-bit samples are unsigned. */
    return (float)(int32_t)(bits << (32 - 8 * wav->width)) / 2147483648.0f;
}

static void set_sample(sound *wav, unsigned channel, size_t index, float value) {
    double scale = ldexp(1, 8 * (int)wav->width - 1);
    int32_t integer = (int32_t)fmin(fmax(round(value * scale), -scale), scale - 1) + (wav->width == 1 ? 0x80 : 0);
    memcpy(address_of(wav, channel, index), wav->format == IEEE_FLOAT ? (void *)&value : (void *)&integer, wav->width);
}

/* The file appears under its name only once it is whole. */
static void write_wav(const char *path, const sound *wav) {
    char *draft = checked(malloc(strlen(path) + sizeof ".part"));
    strcat(strcpy(draft, path), ".part");
    FILE *file = fopen(draft, "wbx");
    if (!file) fail(draft, strerror(errno));
    int is_written = fwrite(wav->bytes, 1, wav->size, file) == wav->size;
    if (fclose(file) || !is_written || rename(draft, path)) {
        int cause = errno;
        remove(draft);
        fail(path, strerror(cause));
    }
    free(draft);
}

/* The short-time Fourier transform */

static float window[FRAME], cosines[FRAME / 2], sines[FRAME / 2];

static void make_tables(void) {
    const double pi = acos(-1);
    for (int i = 0; i < FRAME; i++) window[i] = (float)sin(pi * i / FRAME); /* the square root of Hann's window */
    for (int i = 0; i < FRAME / 2; i++) {
        cosines[i] = (float)cos(2 * pi * i / FRAME);
        sines[i] = (float)sin(2 * pi * i / FRAME);
    }
}

/* A radix-2 FFT in place, of real and imaginary parts. The sign is -1 for the forward transform. */
static void transform(float x[FRAME][2], float sign) {
    for (int i = 1, j = 0; i < FRAME; i++) {
        int bit = FRAME / 2;
        for (; j & bit; bit /= 2) j ^= bit;
        j ^= bit;
        for (int part = 0; part < 2 && i < j; part++) {
            float kept = x[i][part];
            x[i][part] = x[j][part];
            x[j][part] = kept;
        }
    }
    for (int half = 1; half < FRAME; half *= 2)
        for (int start = 0; start < FRAME; start += 2 * half)
            for (int k = 0; k < half; k++) {
                float *even = x[start + k], *odd = x[start + k + half];
                float c = cosines[k * (FRAME / 2 / half)], s = sign * sines[k * (FRAME / 2 / half)];
                float product[2] = {c * odd[0] - s * odd[1], c * odd[1] + s * odd[0]};
                for (int part = 0; part < 2; part++) {
                    odd[part] = even[part] - product[part];
                    even[part] += product[part];
                }
            }
}

/* Denoising */

/* The model takes the first BINS values of a frame's spectrum, and may write its result over them. */
static void denoise_frame(denoiser *model, float frame[FRAME][2]) {
    transform(frame, -1);
    denoiser_run(model, frame[0], frame[0]);
    for (int i = 1; i < FRAME / 2; i++) {
        frame[FRAME - i][0] = frame[i][0];
        frame[FRAME - i][1] = -frame[i][1];
    }
    transform(frame, 1);
}

/* The index of the sample at a position, where the sound is mirrored at both ends. */
static size_t mirrored(int64_t position, size_t length) {
    int64_t period = length > 1 ? 2 * (int64_t)length - 2 : 1;
    int64_t phase = llabs(position) % period;
    return (size_t)(phase < (int64_t)length ? phase : period - phase);
}

/* Frames overlap by half, and one is centred on every HOPth sample. */
static void denoise_channel(denoiser *model, const char *path, sound *wav, unsigned channel) {
    float *clean = checked(calloc(wav->length, sizeof *clean));
    for (int64_t start = -HOP; start < (int64_t)wav->length; start += HOP) {
        float frame[FRAME][2] = {{0}};
        for (int i = 0; i < FRAME; i++) {
            frame[i][0] = window[i] * get_sample(wav, channel, mirrored(start + i, wav->length));
            if (!isfinite(frame[i][0])) fail(path, "it holds samples that are not finite");
        }
        denoise_frame(model, frame);
        for (int i = start < 0 ? HOP : 0; i < FRAME && start + i < (int64_t)wav->length; i++)
            clean[start + i] += window[i] * frame[i][0] / FRAME;
    }
    for (size_t index = 0; index < wav->length; index++) set_sample(wav, channel, index, clean[index]);
    free(clean);
}

int main(int count, char **arguments) {
    if (count != 3) {
        fputs("usage: denoise NOISY.wav CLEAN.wav\n", stderr);
        return 2;
    }
    sound wav = read_wav(arguments[1]);
    denoiser *model = checked(denoiser_create());
    make_tables();
    for (unsigned channel = 0; channel < wav.channels; channel++) {
        denoiser_reset(model);
        denoise_channel(model, arguments[1], &wav, channel);
    }
    denoiser_destroy(model);
    write_wav(arguments[2], &wav);
    free(wav.bytes);
    return 0;
}
