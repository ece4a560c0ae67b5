"""Users' names as identifiers of C, C++ and Fortran alike, and their text as comments."""

import re
import textwrap
from collections.abc import Iterable

_LONGEST = 50  # Fortran allows 63, which leaves room for a suffix

_KEYWORDS = frozenset(
    """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
    virtual void volatile wchar_t while xor xor_eq
    """.split()
)
# What compilers and the standard headers define, and the kinds that the Fortran module imports.
_TAKEN = re.compile(
    r"I|complex|imaginary|noreturn|errno|linux|unix|i386|std(in|out|err)|NULL|EOF|NAN|INFINITY"
    r"|E(DOM|RANGE)|BUFSIZ|M_\w+|\w+_(MIN|MAX|EPSILON)|(size|u?int\d+)_t"
    r"|(?i:c_(ptr|bool|int|int\d+_t|(float|double)(_complex)?))"
)


def require_library_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"`name` must be a string, not {type(name).__name__}.")
    is_identifier = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) and name not in _KEYWORDS
    if not is_identifier or len(name) > _LONGEST:
        raise ValueError(
            f"`name={name!r}` must be a C identifier that Fortran takes too: a letter, and then "
            f"letters, digits and underscores, at most {_LONGEST} in all, and no keyword."
        )
    if name.lower() in ("pyad", "iso_c_binding"):
        raise ValueError(f"`name={name!r}` would clash with the real {name}. Choose another.")


class Namer:
    """Gives out the identifiers of one scope. They differ even where case is ignored."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = {name.lower() for name in taken}

    def new(self, wanted: str, suffix: str = "") -> str:
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", wanted))
        stem = (stem if stem[:1].isalpha() else f"arg{stem}")[:_LONGEST].rstrip("_") + suffix
        name, number = stem + "_" * bool(stem in _KEYWORDS or _TAKEN.fullmatch(stem)), 1
        while name.lower() in self._taken:
            name = f"{stem}_{(number := number + 1)}"
        self._taken.add(name.lower())
        return name


def comment_lines(text: str, width: int = 94) -> list[str]:
    """Lines of printable ASCII that can neither end a comment nor join the next line to it."""
    plain = "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in text)
    plain = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain)
    indent = " " * (len(plain) - len(plain.lstrip()))
    lines = textwrap.wrap(plain, width, subsequent_indent=indent * 2, break_on_hyphens=False)
    return [f"{line} ." if line.endswith("\\") else line for line in lines]
