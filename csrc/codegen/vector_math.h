#pragma once

// Transcendental functions as inline polynomials, so that they fuse and vectorise. A lane's result
// never depends on the vector width or on other lanes: the reverse sweep recomputes the same bits.

#include "codegen/writer.h"

namespace pyad::codegen {

[[nodiscard]] Value emit_exp(Writer& writer, const Value& x);
[[nodiscard]] Value emit_log(Writer& writer, const Value& x);
[[nodiscard]] Value emit_expm1(Writer& writer, const Value& x);
[[nodiscard]] Value emit_log1p(Writer& writer, const Value& x);
[[nodiscard]] Value emit_tanh(Writer& writer, const Value& x);

/// Needs FMA. `exact` gives the library's result, and runs only if some lane is huge.
[[nodiscard]] Value emit_sin_or_cos(Writer& writer, const Value& x, bool is_cos,
                                    const std::function<Value()>& exact);

}  // namespace pyad::codegen
