"""`NAME.f90`, a module of Fortran 2003 over `iso_c_binding`."""

import textwrap
from collections.abc import Sequence

from pyad.exporting.interface import OPAQUE, STATUSES, Function, Parameter
from pyad.exporting.names import comment_lines
from pyad.exporting.notes import Notes

_MOST_AXES = 7

_ORDER = (
    "Shapes in comments are NumPy's. An array in C order is declared with its axes reversed, so "
    "a[i, j] is a(j + 1, i + 1). For `work`, pass c_loc of any array that is large enough."
)

_MODULE = """\
{notes}
module {name}
  use, intrinsic :: iso_c_binding
  implicit none
  private
{public}

  ! These are the values of pyad.h. A positive status is a check in the function that failed.
{statuses}

  interface
    ! The size of the work array. It keeps nothing from one call to the next.
    integer(c_size_t) function {name}_work_bytes() &
        bind(c, name="{name}_work_bytes")
      import
    end function

{functions}
  end interface

contains

  ! The cause of a status, its place and a way out, in UTF-8.
  function {name}_message(status) result(text)
    integer(c_int64_t), intent(in) :: status
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    integer :: k
    interface
      type(c_ptr) function {name}_c_message(status) &
          bind(c, name="{name}_message")
        import
        integer(c_int64_t), value :: status
      end function
    end interface

    call c_f_pointer({name}_c_message(status), letters, [2**30])
    text = ""
    do k = 1, 2**30
      if (letters(k) == c_null_char) exit
      text = text // letters(k)
    end do
  end function
end module
"""


def fortran_module(name: str, functions: Sequence[Function], notes: Notes) -> str:
    public = [f"{name}_work_bytes", *(function.name for function in functions), f"{name}_message"]
    return _MODULE.format(
        name=name,
        notes=_comment([*notes, [_ORDER]], ""),
        public="\n".join(f"  public :: {one}" for one in public),
        statuses="\n".join(
            f"  integer(c_int64_t), parameter, public :: {name}_{word.lower()} = {k}"
            for word, k in STATUSES.items()
        ),
        functions="\n\n".join(map(_interface, functions)),
    )


def _interface(function: Function) -> str:
    notes = [[function.summary], [f"  {p.description}" for p in function.parameters]]
    names = ", ".join(["work", *(p.name for p in function.parameters)])
    lines = [
        _comment(notes, "    "),
        _statement(f"integer(c_int64_t) function {function.name}( {names})", "    ") + " &",
        f'        bind(c, name="{function.name}")',
        "      import",
        "      type(c_ptr), value :: work",
        *(_statement(_declaration(p), "      ") for p in function.parameters),
        "    end function",
    ]
    return "\n".join(lines)


def _declaration(p: Parameter) -> str:
    if p.is_value or p.type is OPAQUE:
        return f"{p.type.fortran}, value :: {p.name}"
    lengths = ", ".join(map(str, p.shape if p.is_fortran_order else p.shape[::-1]))
    is_dense = p.strides is None or p.is_fortran_order
    if not is_dense or len(p.shape) > _MOST_AXES or max(p.shape, default=0) >= 2**31:
        lengths = "*"
    # Not `out`, which would let the compiler forget what a failed call leaves as it was.
    intent = "inout" if p.is_written else "in"
    return f"{p.type.fortran}, intent({intent}) :: {p.name}{f'({lengths})' if lengths else ''}"


def _statement(text: str, indent: str) -> str:
    lines = textwrap.wrap(
        text, 96, initial_indent=indent, subsequent_indent=indent + "    ", break_long_words=False
    )
    return " &\n".join(lines).replace("( work", "(work")


def _comment(notes: Notes, indent: str) -> str:
    return f"\n{indent}!\n".join(
        "\n".join(f"{indent}! {line}" for text in note for line in comment_lines(text))
        for note in notes
        if note
    )
