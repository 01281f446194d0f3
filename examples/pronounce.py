"""Prints the sounds of English words, with a trained GRU encoder and decoder.

    $ python examples/pronounce.py gradient tensor
    gradient  G R EY1 D IY0 AH0 N T
    tensor    T EH1 N S ER0

The sounds are in ARPAbet, where a vowel's digit is its stress. The model is that of g2p_en 2.1.0, by Kyubyong Park
and Jongseok Kim (Apache-2.0, https://github.com/Kyubyong/g2p). Only its weights file is used.
"""

import argparse
import importlib.metadata
import string
import sys
import unicodedata

import numpy as np

import anydml as dml

# The model's two vocabularies, in its order.
LETTERS = ["<pad>", "<unk>", "</s>", *string.ascii_lowercase]
SOUNDS = """<pad> <unk> <s> </s> AA0 AA1 AA2 AE0 AE1 AE2 AH0 AH1 AH2 AO0 AO1 AO2 AW0 AW1 AW2 AY0 AY1 AY2 B CH D DH
    EH0 EH1 EH2 ER0 ER1 ER2 EY0 EY1 EY2 F G HH IH0 IH1 IH2 IY0 IY1 IY2 JH K L M N NG OW0 OW1 OW2 OY0 OY1 OY2 P R S SH
    T TH UH0 UH1 UH2 UW UW0 UW1 UW2 V W Y Z ZH""".split()  # noqa: SIM905
START = SOUNDS.index("<s>")
END = SOUNDS.index("</s>")
MAX_LETTERS = 64
MAX_SOUNDS = 64


def load_model():
    try:  # importing the package would download data, so only look up its folder
        package = importlib.metadata.distribution("g2p_en")
    except importlib.metadata.PackageNotFoundError:
        sys.exit("The model's weights are missing. Install them with: pip install --no-deps g2p_en==2.1.0")
    with np.load(package.locate_file("g2p_en/checkpoint20.npz")) as weights:
        return dict(weights)


def gru_weights(model, part):
    return dml.gru_weights_from_torch(*(model[f"{part}_{name}"] for name in ("w_ih", "w_hh", "b_ih", "b_hh")))


def encode(model, words):
    """Runs the encoder on all the words as one ragged batch, and returns the final state of each word."""
    lengths = np.array([len(word) + 1 for word in words], np.uint32)
    letters = np.zeros((lengths.max(), len(words)), int)
    for column, word in enumerate(words):
        letters[: lengths[column], column] = [LETTERS.index(letter) for letter in [*word, "</s>"]]
    x = model["enc_emb"][letters]
    return dml.gru(x, *gru_weights(model, "enc"), sequence_lengths=lengths, linear_before_reset=True).output_single


def decode(model, state):
    """Yields the next sound of every word, step by step, on an operator that is compiled and bound once."""
    weight, recurrence, bias = gru_weights(model, "dec")
    x = model["dec_emb"][np.full(state.shape[:3], START)]
    desc = dml.ops.Gru(
        InputTensor=dml.TensorDesc("float32", x.shape),
        WeightTensor=dml.TensorDesc("float32", weight.shape),
        RecurrenceTensor=dml.TensorDesc("float32", recurrence.shape),
        BiasTensor=dml.TensorDesc("float32", bias.shape),
        HiddenInitTensor=dml.TensorDesc("float32", state.shape),
        OutputSingleTensor=dml.TensorDesc("float32", state.shape),
        ActivationDescs=[dml.ops.ActivationSigmoid(), dml.ops.ActivationTanh()],
        LinearBeforeReset=True,
    )
    constants = {"WeightTensor": weight, "RecurrenceTensor": recurrence, "BiasTensor": bias}
    op = dml.Device("cpu").compile(desc, constants=constants)
    step = op.bind(InputTensor=x, HiddenInitTensor=state, OutputSingleTensor=state)

    finished = False
    for _ in range(MAX_SOUNDS):
        step()  # one native call, which updates the state in place
        sounds = (state[0, 0] @ model["fc_w"].T + model["fc_b"]).argmax(axis=1)
        finished |= sounds == END
        if finished.all():
            return
        yield np.where(finished, END, sounds)
        x[...] = model["dec_emb"][sounds]


def spell(word):
    """Returns the word in the model's alphabet: in lower case, without accents or punctuation."""
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word).casefold()))
    if not (letters.isascii() and letters.isalpha() and len(letters) <= MAX_LETTERS):
        sys.exit(f"Cannot pronounce {word!r}: the model reads words of 1 to {MAX_LETTERS} letters from a to z.")
    return letters


def main():
    parser = argparse.ArgumentParser(description="Prints the sounds of English words.")
    parser.add_argument("words", metavar="WORD", nargs="+")
    words = [word for argument in parser.parse_args().words for word in argument.split() or [argument]]
    model = load_model()
    steps = list(decode(model, encode(model, [spell(word) for word in words])))
    width = max(map(len, words)) + 1
    for column, word in enumerate(words):
        print(word.ljust(width), *(SOUNDS[sounds[column]] for sounds in steps if sounds[column] != END))


if __name__ == "__main__":
    main()
