#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace pyad::ir {

enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64 };

/// NumPy's names, in the order of the enumerators.
inline constexpr std::array<std::string_view, 11> kDTypeNames = {
    "bool",   "int8",   "int16",  "int32",   "int64",  "uint8",
    "uint16", "uint32", "uint64", "float32", "float64"};

constexpr std::string_view name(DType t) { return kDTypeNames[static_cast<size_t>(t)]; }
constexpr bool is_float(DType t) { return t == DType::F32 || t == DType::F64; }
constexpr bool is_signed(DType t) { return t >= DType::I8 && t <= DType::I64; }

/// Calls `f` with a zero of the C++ type that stands for `t`.
template <class F>
constexpr decltype(auto) with_type(DType t, F&& f) {
  switch (t) {
    case DType::Bool:
      return f(bool{});
    case DType::I8:
      return f(int8_t{});
    case DType::I16:
      return f(int16_t{});
    case DType::I32:
      return f(int32_t{});
    case DType::I64:
      return f(int64_t{});
    case DType::U8:
      return f(uint8_t{});
    case DType::U16:
      return f(uint16_t{});
    case DType::U32:
      return f(uint32_t{});
    case DType::U64:
      return f(uint64_t{});
    case DType::F32:
      return f(float{});
    default:
      return f(double{});
  }
}

constexpr int64_t size_of(DType t) {
  return with_type(t, [](auto zero) { return static_cast<int64_t>(sizeof zero); });
}

}  // namespace pyad::ir
