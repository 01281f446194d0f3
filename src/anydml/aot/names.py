"""The name of an exported model, which becomes a C type, the prefix of four functions, and two file names."""

import re

from anydml.core.exceptions import ValidationError

MAX_LENGTH = 100

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else
    enum explicit export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return short signed
    sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq
"""
# Each pattern has the reason for which a name that matches it is refused.
_TAKEN = {
    "|".join(_KEYWORDS.split()): "It is a keyword of C or C++.",
    r"_.*|.*_|.*__.*": "C and C++ reserve names that start with an underscore, or have two in a row.",
    r".*_t|main|std|linux|unix|NULL|errno|U?INT\w*_(MIN|MAX|C|WIDTH)|SIZE_MAX": "C compilers or their headers use it.",
    r"aio|cnd|epoll|memfd|mtx|posix_\w+|pthread(_\w+)?|sem|thrd|timer|timerfd|tss": (
        "Its functions would replace some of the C library's."
    ),
    r"(?i:aux|con|nul|prn|com\d|lpt\d)": "Windows allows no file of that name.",
}


def require_model_name(name: object) -> None:
    if not isinstance(name, str) or not (name.isascii() and name.isidentifier() and len(name) <= MAX_LENGTH):
        expected = f"a C identifier of at most {MAX_LENGTH} letters, digits and underscores, such as 'denoiser'"
        raise ValidationError("The name", actual=repr(name), expected=expected)
    for pattern, why in _TAKEN.items():
        if re.fullmatch(pattern, name):
            raise ValidationError("The name", actual=repr(name), expected="one that is free in C and C++", why=why)
