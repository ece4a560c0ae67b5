"""Turns a function into a program that is ready to run, compiling it with LLVM if asked."""

import functools
import itertools
import os
import re
import threading
from dataclasses import dataclass
from typing import Any

from pyad import _core, code_cache

# Rough costs of compiling, which decide only when to stop interpreting.
LEAST_COMPILE_SECONDS, _SECONDS_PER_OPERATION = 0.03, 1e-4

_LIBRARIES_PER_LINKER = 32

_lock = threading.RLock()
_library_numbers = itertools.count()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@dataclass(frozen=True)
class Target:
    """A system and a processor to generate code for, in LLVM's terms."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    fma: bool
    is_exported: bool = False
    """Whether the system's own linker takes the code."""

    @property
    def has_jit_link(self) -> bool:
        """Whether llvmlite offers LLVM's newer linker, which keeps a program in one mapping."""
        return "-windows" not in self.triple


def plan_for(function: _core.Function, compiled: bool, threads: int = 1) -> _core.Program:
    """Return `function` optimised and planned for the host or the interpreter, with no code yet."""
    if not compiled:
        return _core.Program(function)
    target = host()
    return _core.Program(
        function, vector_bytes=target.vector_bytes, fma=target.fma, threads=threads
    )


def linked(program: _core.Program) -> _core.Program:
    """Give `program` its machine code, unless it is unfused, and return it."""
    if program.is_fused:
        modules = program.llvm_modules()
        # Ctrl-C is answered, and other threads get their turn, between one module and the next.
        objects = [_object_code(text, is_optimised, host()) for text, is_optimised in modules]
        with _lock:
            _link(program, [text for text, _ in modules], objects)
    return program


def program_for(function: _core.Function, compiled: bool, threads: int = 1) -> _core.Program:
    """Return `function` as machine code for the host, or ready for the interpreter."""
    return linked(plan_for(function, compiled, threads))


def compile_seconds(interpreted: _core.Program) -> float:
    """Return about how long the function of this program would take to compile."""
    return LEAST_COMPILE_SECONDS + _SECONDS_PER_OPERATION * interpreted.size


@functools.cache
def host() -> Target:
    """Return the processor that this process runs on, at its full vector width."""
    llvm = _llvm()
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    vector_bytes = 64 if features.get("avx512vl") else 32 if features.get("avx") else 16
    fma = bool(features.get("fma")) or triple.startswith(("aarch64", "arm64"))
    return Target(triple, llvm.get_host_cpu_name(), features.flatten(), vector_bytes, fma)


def assembly(program: _core.Program) -> str:
    """Return the machine code that `program` compiles to, as text."""
    target = host()
    with _lock:
        return "".join(
            _machine(target, is_optimised).emit_assembly(_prepared(text, is_optimised, target))
            for text, is_optimised in program.llvm_modules()
        )


def object_code(text: str, is_optimised: bool, target: Target) -> bytes:
    """Return the object file for a module of LLVM IR."""
    with _lock:
        module = _prepared(text, is_optimised, target)
        return bytes(_machine(target, is_optimised).emit_object(module))


@functools.cache
def _llvm() -> Any:
    # Imported at the first compile, since it takes longer than all the rest of pyad.
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@functools.cache
def _machine(target: Target, is_optimised: bool) -> Any:
    triple, relocations, code_model = target.triple, "pic", "small"
    if not (target.has_jit_link or target.is_exported):
        # The older linker maps code, constants and the runtime at any distance from each other, so
        # addresses take 64 bits. COFF has 32 for its unwind tables, whatever the code model, so the
        # objects are ELF. Their code still has Windows's calling convention and stack probes.
        triple, relocations, code_model = f"{triple}-elf", "static", "large"
    architecture = _llvm().Target.from_triple(triple)
    return architecture.create_target_machine(
        cpu=target.cpu,
        features=target.features,
        opt=2 if is_optimised else 0,
        reloc=relocations,
        codemodel=code_model,
    )


@functools.lru_cache(maxsize=1)
def _linker(generation: int) -> tuple[Any, dict[str, int]]:
    """A linker keeps a husk of each library that it has held, so it is replaced now and then.

    Inside llvmlite, each library keeps its linker alive.
    """
    return _llvm().create_lljit_compiler(use_jit_link=host().has_jit_link), _core.runtime_symbols()


def _prepared(text: str, is_optimised: bool, target: Target) -> Any:
    """The module that LLVM's code generator is given."""
    llvm, machine = _llvm(), _machine(target, is_optimised)
    module = llvm.parse_assembly(text, llvm.create_context())  # a context never frees a constant
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    if is_optimised:
        _optimise(module, machine)
    return module


def _optimise(module: Any, machine: Any) -> None:
    llvm = _llvm()
    # Kernels arrive as vectors, and scalar loops are left scalar: both would only cost time.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager()
    passes.run(module, builder)
    # llvmlite's own `close` finds the empty `_dispose` of another base class first.
    if dispose := getattr(llvm.newpassmanagers.NewPassManager, "_dispose", None):
        dispose(passes)
        passes.detach()


def _object_code(text: str, is_optimised: bool, target: Target) -> bytes:
    llvm = _llvm()
    compiler = (target, is_optimised, llvm.llvm_version_info)
    key = code_cache.key_for(text, repr(compiler))
    code = code_cache.load(key)
    if code is None:
        code = object_code(text, is_optimised, target)
        code_cache.store(key, code)
    return code


def _link(program: _core.Program, texts: list[str], objects: list[bytes]) -> None:
    def names(pattern: str) -> list[str]:
        return sorted({name for text in texts for name in re.findall(pattern, text)})

    number = next(_library_numbers)
    linker, runtime = _linker(number // _LIBRARIES_PER_LINKER)
    library = _llvm().JITLibraryBuilder()
    for code in objects:
        library.add_object_img(code)
    library.add_current_process()
    for name in names(r"declare \w+ @(pyad_\w+)"):
        library.import_symbol(name, runtime[name])
    entries = names(r"define i64 @(\w+)")
    for name in entries:
        library.export_symbol(name)
    linked = library.link(linker, f"pyad_{number}")
    program.link([linked[name] for name in entries], linked)
