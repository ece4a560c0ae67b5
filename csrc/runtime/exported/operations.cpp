// The operations that generated code doesn't inline.

// clang-format off
#include "runtime/exported/symbols.h"
// clang-format on

#include "ir/op.cpp"
#include "ir/special.cpp"

extern "C" void PYAD_SYMBOL(operation)(int64_t op, int64_t dtype, int64_t n, void* out,
                                       const void* a, const void* b, const void* c) {
  pyad::ir::all_ops()[op].functions[dtype](n, out, a, b, c);
}
