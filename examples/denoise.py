"""Removes the noise from speech, one frame of 16 ms at a time, as in a call.

    python examples/denoise.py gtcrn.onnx noisy.wav clean.wav [--plot spectrograms.png]

The model is the streaming form of GTCRN, by Xiaobin Rong and others: stream/onnx_models/gtcrn.onnx in
https://github.com/Xiaobin-Rong/gtcrn. It works at 16 kHz, so sound at another rate is resampled to that and back, and
loses all frequencies above 8 kHz. Each channel is denoised on its own.

This program needs `pip install 'anydml[onnx]' soundfile soxr`, and matplotlib for the plot.
"""

import argparse
import contextlib
import math
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from anydml.onnx import InferenceSession, SessionOptions

RATE = 16000  # samples per second
FRAME = 512  # samples in a frame
HOP = 256  # samples from one frame to the next
SPECTRUM_SHAPE = [1, FRAME // 2 + 1, 1, 2]  # the real and imaginary part of each frequency
WINDOW = np.sqrt(np.hanning(FRAME + 1)[:-1])  # applied twice, it sums to 1 over frames that overlap by half
MIN_RATE = 1000  # a lower rate holds no speech, and resampling it would multiply the file's size
PLOTTED_DECIBELS = 80


def frames_of(samples: np.ndarray) -> np.ndarray:
    """Cuts the samples into frames that overlap by half, with one centred on every HOPth sample."""
    padded = np.pad(samples, (HOP, HOP + -len(samples) % HOP), mode="reflect")
    return np.lib.stride_tricks.sliding_window_view(padded, FRAME)[::HOP]


class Denoiser:
    """The model takes a frame's spectrum and its state, and gives the clean spectrum and the next state."""

    def __init__(self, model: Path) -> None:
        options = SessionOptions()
        options.intra_op_num_threads = 1
        self.session = InferenceSession(model, options)
        inputs = self.session.get_inputs()
        is_fixed = all(isinstance(size, int) for declared in inputs for size in declared.shape)
        if not (inputs and is_fixed and inputs[0].shape == SPECTRUM_SHAPE):
            raise ValueError(
                f"{model} is no streaming GTCRN, which takes a spectrum of {SPECTRUM_SHAPE} and its state."
            )
        self.names = [declared.name for declared in inputs]
        self.zeros = [np.zeros(declared.shape, np.float32) for declared in inputs]
        self.seconds: list[float] = []  # the model's time for each frame
        results = self.session.run(None, dict(zip(self.names, self.zeros, strict=True)))  # compiles the model
        if [result.shape for result in results] != [array.shape for array in self.zeros]:
            raise ValueError(f"{model} is no streaming GTCRN, whose outputs have the shapes of its inputs.")

    def denoise(self, samples: np.ndarray) -> np.ndarray:
        """Denoises one channel, which must be at the model's sample rate."""
        frames = frames_of(samples)
        state = self.zeros[1:]
        clean = np.zeros((len(frames) + 1) * HOP, np.float32)
        for index, frame in enumerate(frames):
            noisy = np.fft.rfft(frame * WINDOW).astype(np.complex64).view(np.float32).reshape(SPECTRUM_SHAPE)
            feeds = dict(zip(self.names, [noisy, *state], strict=True))
            start = time.perf_counter()
            spectrum, *state = self.session.run(None, feeds)
            self.seconds.append(time.perf_counter() - start)
            clean[index * HOP : index * HOP + FRAME] += np.fft.irfft(spectrum.view(np.complex64).ravel()) * WINDOW
        return clean[HOP : HOP + len(samples)]


@contextlib.contextmanager
def sound_errors_naming(path: Path, action: str) -> Iterator[None]:
    """Puts the user's path in soundfile's errors, which would name a file object or a temporary file."""
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{path} cannot be {action} as sound: {error.error_string}") from None


def read_sound(path: Path) -> tuple[np.ndarray, int, str]:
    """Returns the samples, with a column for each channel, their rate, and the file's encoding."""
    with path.open("rb") as file, sound_errors_naming(path, "read"), soundfile.SoundFile(file) as sound:
        samples = sound.read(dtype="float32", always_2d=True)
        rate = sound.samplerate
        encoding = sound.subtype
    if not samples.size:
        raise ValueError(f"{path} holds no sound.")
    if not np.isfinite(samples).all():
        raise ValueError(f"{path} holds samples that are not finite.")
    if rate < MIN_RATE:
        raise ValueError(f"{path} has {rate} samples a second; expected at least {MIN_RATE}.")
    return samples, rate, encoding


def resample(samples: np.ndarray, rate: int, new_rate: int, length: int) -> np.ndarray:
    resampled = samples if rate == new_rate else soxr.resample(samples, rate, new_rate)
    return np.pad(resampled[:length], ((0, max(length - len(resampled), 0)), (0, 0)))


def write_sound(path: Path, samples: np.ndarray, rate: int, encoding: str) -> None:
    """Writes in the given encoding if the file's format supports it, and otherwise in the format's default."""
    file_format = path.suffix[1:].upper()
    subtype = encoding if soundfile.check_format(file_format, encoding) else None
    with soundfile.SoundFile(path, "w", samplerate=rate, channels=samples.shape[1], subtype=subtype) as sound:
        for start in range(0, len(samples), rate):  # the Vorbis encoder overflows its stack on one long write
            sound.write(samples[start : start + rate])


def plot(path: Path, noisy: np.ndarray, clean: np.ndarray) -> None:
    """Draws the spectrograms of one noisy and one clean channel, both at the model's sample rate."""
    from matplotlib.figure import Figure

    levels = [20 * np.log10(np.abs(np.fft.rfft(frames_of(x) * WINDOW)).T + 1e-9) for x in (noisy, clean)]
    figure = Figure(figsize=(10, 6), layout="constrained")
    panels = figure.subplots(2, sharex=True)
    extent = (0, len(noisy) / RATE, 0, RATE / 2000)  # in seconds and kHz
    for panel, title, level in zip(panels, ("Noisy", "Denoised"), levels, strict=True):
        relative = level - levels[0].max()
        image = panel.imshow(
            relative, "magma", aspect="auto", origin="lower", extent=extent, clim=(-PLOTTED_DECIBELS, 0)
        )
        panel.set(title=title, ylabel="Frequency (kHz)")
    panels[1].set_xlabel("Time (s)")
    figure.colorbar(image, ax=panels, label="Level (dB, relative to the noisy peak)")
    figure.savefig(path)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write to. Its file replaces `path` atomically, unless an error is raised."""
    if path.is_dir():
        raise ValueError(f"{path} cannot be written: it is a folder.")
    if not path.parent.is_dir():
        raise ValueError(f"{path} cannot be written: its folder is missing.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".denoise-") as folder:
        yield Path(folder, path.name)
        Path(folder, path.name).replace(path)


def denoise_file(model: Path, source: Path, target: Path, picture: Path | None) -> None:
    if target.suffix[1:].upper() not in soundfile.available_formats():
        raise ValueError(f"{target} has no sound format's suffix, such as .wav or .flac.")
    if target.exists() and target.samefile(source):
        raise ValueError(f"{target} is the noisy file, which would be lost.")
    samples, rate, encoding = read_sound(source)
    with replacing(target) as new_target, replacing(picture) if picture else contextlib.nullcontext() as new_picture:
        start = time.perf_counter()
        denoiser = Denoiser(model)
        print(f"Loaded and compiled in {time.perf_counter() - start:.2f} s")
        noisy = resample(samples, rate, RATE, length=math.ceil(len(samples) * RATE / rate))
        clean = np.stack([denoiser.denoise(channel) for channel in noisy.T], axis=1)
        with sound_errors_naming(target, "written"):
            write_sound(new_target, resample(clean, RATE, rate, length=len(samples)), rate, encoding)
        if new_picture:
            plot(new_picture, noisy[:, 0], clean[:, 0])
    frame = statistics.median(denoiser.seconds)
    print(f"Denoised {len(denoiser.seconds)} frames of {1000 * HOP // RATE} ms")
    print(f"The model took {1e6 * frame:.0f} us a frame (median), which is {HOP / RATE / frame:.0f} times real time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="GTCRN's streaming ONNX file")
    parser.add_argument("noisy", type=Path, help="a sound file, such as .wav or .flac")
    parser.add_argument("clean", type=Path, help="the sound file to write")
    parser.add_argument("--plot", type=Path, metavar="PICTURE", help="draw both spectrograms in this file")
    arguments = parser.parse_args()
    try:
        denoise_file(arguments.model, arguments.noisy, arguments.clean, arguments.plot)
    except (ImportError, OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
