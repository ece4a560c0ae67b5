#pragma once

namespace pyad::codegen {

struct Target {
  int vector_bytes;
  bool has_fma;
};

}  // namespace pyad::codegen
