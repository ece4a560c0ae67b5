"""The processors that a library can be exported for."""

from dataclasses import replace

from pyad import jit

# LLVM ends the process at a name that it doesn't know, so these are listed. The key is the bytes in
# a vector, and whether there is a fused multiply-add.
_X86 = {
    (16, False): "x86-64 x86-64-v2 nehalem westmere",
    (32, False): "sandybridge ivybridge",
    (32, True): "x86-64-v3 haswell broadwell skylake alderlake znver1 znver2 znver3",
    (64, True): "x86-64-v4 skylake-avx512 cascadelake icelake-server sapphirerapids znver4 znver5",
}
_ARM = {(16, True): "generic neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 apple-m1 apple-m2"}
_BY_ARCHITECTURE = {"x86_64": _X86, "aarch64": _ARM, "arm64": _ARM}


def target_for(cpu: str | None) -> jit.Target:
    """This system with that processor, or with its own."""
    host = replace(jit.host(), is_exported=True)
    if cpu is None:
        return host
    known = _BY_ARCHITECTURE.get(host.triple.partition("-")[0], {})
    for (vector_bytes, fma), names in known.items():
        if cpu in names.split():
            return replace(host, cpu=cpu, features="", vector_bytes=vector_bytes, fma=fma)
    raise ValueError(
        f"`cpu={cpu!r}` is not a processor that pyad exports for on this machine.\n"
        f"Pass None for this one, or one of: {', '.join(' '.join(known.values()).split())}."
    )
