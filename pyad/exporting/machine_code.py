"""`libNAME.a`: each program's code and tables, the public functions, and the runtime."""

import re
from collections.abc import Sequence
from typing import NamedTuple, get_args

from pyad import _core, jit
from pyad.exporting.archive import Member, archive
from pyad.exporting.interface import Function, Role
from pyad.exporting.runtime_members import runtime_members, runtime_prefix

_DEFINED = re.compile(r"^(?:define [^@\n]*@([\w.]+)\(|@([\w.]+) = (?!external))", re.MULTILINE)
_LOCAL = re.compile(
    r"^(?:define (?:internal|private) [^@\n]*@([\w.]+)\(|@([\w.]+) = (?:internal|private))",
    re.MULTILINE,
)
_DECLARED = re.compile(r"^declare [^@\n]*@(\w+)\(", re.MULTILINE)

_OPERATION = """
define hidden void @{symbol}(i64 %n, ptr %out, ptr %a, ptr %b, ptr %c) nounwind {{
  call void @pyad_operation(i64 {}, i64 {}, i64 %n, ptr %out, ptr %a, ptr %b, ptr %c)
  ret void
}}
"""

_RUNTIME = """
declare i64 @{runtime}_work_bytes(ptr)
declare i64 @{runtime}_run(ptr, ptr, ptr, ptr, ptr, ptr, ptr)
declare ptr @{runtime}_message(i64, ptr, i64)
declare i64 @llvm.umax.i64(i64, i64)
"""


class Executable(NamedTuple):
    """A function of the library, its program, and the text of that program's tables."""

    function: Function
    program: _core.Program
    tables: str


def static_library(
    name: str, executables: Sequence[Executable], messages: Sequence[str], target: jit.Target
) -> tuple[bytes, list[str]]:
    """The archive, and the symbols of LAPACK that it needs."""
    runtime = runtime_prefix(name)
    functions = [executable.function for executable in executables]
    modules = [(_public_module(name, functions, messages, runtime), True)]
    for executable in executables:
        modules += _program_modules(executable, runtime)

    members = [
        Member(
            jit.object_code(text, is_optimised, target),
            sorted(_names(_DEFINED, text) - _names(_LOCAL, text)),
        )
        for text, is_optimised in modules
    ]
    declared = {symbol for text, _ in modules for symbol in _DECLARED.findall(text)}
    members += [member for member in runtime_members(name) if declared.intersection(member.symbols)]
    foreign = declared.difference(*(member.symbols for member in members))
    if missing := [symbol for symbol in foreign if symbol.startswith(runtime)]:
        raise _core.InternalError(f"this is a bug in pyad: its exported runtime lacks {missing}")
    return archive(members, runtime[-6:], is_bsd="-apple-" in target.triple), sorted(foreign)


def _names(pattern: re.Pattern[str], text: str) -> set[str]:
    return {function or data for function, data in pattern.findall(text)}


def _program_modules(executable: Executable, runtime: str) -> list[tuple[str, bool]]:
    """The program's modules, in which each symbol has a name that no other program's has."""
    modules = executable.program.llvm_modules()
    called = {symbol for text, _ in modules for symbol in _DECLARED.findall(text)}
    defined = {symbol for text, _ in modules for symbol in _names(_DEFINED, text)}
    operations = _core.operation_symbols()
    if used := sorted((called - defined).intersection(operations)):
        thunks = "".join(_OPERATION.format(*operations[symbol], symbol=symbol) for symbol in used)
        thunks += "declare void @pyad_operation(i64, i64, i64, ptr, ptr, ptr, ptr)\n"
        modules.append((thunks, True))
    modules.append((executable.tables, False))
    defined.update(used, _names(_DEFINED, executable.tables))

    def renamed(match: re.Match[str]) -> str:
        if match[1] in defined:
            return f"@{executable.function.name}.{match[1]}"
        return re.sub(r"^@pyad_", f"@{runtime}_", match[0])

    return [(re.sub(r"@([\w.]+)", renamed, text), is_optimised) for text, is_optimised in modules]


def _public_module(
    name: str, functions: Sequence[Function], messages: Sequence[str], runtime: str
) -> str:
    lines = [_RUNTIME.format(runtime=runtime)]
    for function in functions:
        lines += [f"@{function.name}.executable = external hidden constant i8"]
        lines += _public_function(function, runtime)

    lines.append(f"define i64 @{name}_work_bytes() nounwind {{")
    for k, function in enumerate(functions):
        most = f"%most{k - 1}" if k else "0"
        lines.append(f"%own{k} = call i64 @{runtime}_work_bytes(ptr @{function.name}.executable)")
        lines.append(f"%most{k} = call i64 @llvm.umax.i64(i64 %own{k}, i64 {most})")
    lines += [f"ret i64 %most{len(functions) - 1}", "}"]

    for k, message in enumerate(messages):
        text = message.encode(errors="replace") + b"\0"
        escaped = "\\" + text.hex("\\")
        lines.append(f'@message.{k} = private constant [{len(text)} x i8] c"{escaped}"')
    table = ", ".join(f"ptr @message.{k}" for k in range(len(messages)))
    return "\n".join(
        [
            *lines,
            f"@messages = private constant [{len(messages)} x ptr] [{table}]",
            f"define ptr @{name}_message(i64 %status) nounwind {{",
            f"%text = call ptr @{runtime}_message(i64 %status, ptr @messages, i64 {len(messages)})",
            "ret ptr %text",
            "}",
        ]
    )


def _public_function(function: Function, runtime: str) -> list[str]:
    """It puts its parameters in the lists of `pyad_pullback`, and has the runtime do the rest."""
    declarations, body = ["ptr %work"], []
    for role in get_args(Role):
        count = max(len(function.parameters), function.slot_count, function.flag_count, 1)
        is_flags = role == "args_to_zero"
        element, empty = ("i32", "1") if is_flags else ("ptr", "null")
        contents = ", ".join([f"{element} {empty}"] * count)
        body.append(f"%{role} = alloca [{count} x {element}]")
        body.append(f"store [{count} x {element}] [{contents}], ptr %{role}")
    for k, p in enumerate(function.parameters):
        declarations.append(f"{p.type.llvm if p.is_value else 'ptr'} %p{k}")
        element, value = (p.type.llvm or "").partition(" ")[0] if p.is_value else "ptr", f"%p{k}"
        if p.is_value and p.role == "args":
            body += [f"%cell{k} = alloca {element}", f"store {element} %p{k}, ptr %cell{k}"]
            element, value = "ptr", f"%cell{k}"
        body.append(f"%at{k} = getelementptr {element}, ptr %{p.role}, i64 {p.position}")
        body.append(f"store {element} {value}, ptr %at{k}")
    has_flags = any(p.role == "args_to_zero" for p in function.parameters)
    flags = "%args_to_zero" if has_flags else "null"
    lists = f"ptr %args, ptr %returned, ptr %directions, ptr %out, ptr {flags}"
    return [
        f"define i64 @{function.name}({', '.join(declarations)}) nounwind {{",
        *body,
        f"%status = call i64 @{runtime}_run(ptr @{function.name}.executable, ptr %work, {lists})",
        "ret i64 %status",
        "}",
    ]
