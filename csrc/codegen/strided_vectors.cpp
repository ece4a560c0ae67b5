#include "codegen/strided_vectors.h"

#include "codegen/shuffles.h"

namespace pyad::codegen {
namespace {

using namespace ir;

/// The lanes of `vector`, with a zero after each.
Value spaced_out(Writer& w, const Value& vector) {
  return pick_lanes(w, vector, {"zeroinitializer", vector.dtype, vector.lanes}, 2 * vector.lanes,
                    [&](int k) { return k % 2 ? vector.lanes : k / 2; });
}

/// What a masked intrinsic needs to reach a strided vector.
struct MaskedAccess {
  MaskedAccess(Writer& w, const StridedVector& vector)
      : is_run(vector.stride == 1 || vector.stride == 2), mask(vector.mask) {
    // One part of complex numbers is every other lane of a run that is twice as long.
    if (vector.stride == 2) mask = spaced_out(w, mask);
    zeros = {"zeroinitializer", vector.dtype, mask.lanes};
    const std::string count = std::to_string(mask.lanes);
    suffix = zeros.suffix() + (is_run ? ".p0" : ".v" + count + "p0");
    address = {"ptr", vector.pointer};
    if (is_run) return;
    std::string offsets;
    for (int k = 0; k < vector.lanes; ++k)
      offsets += (k ? ", i64 " : "<i64 ") + std::to_string(k * vector.stride);
    address = {"<" + count + " x ptr>", w.element_pointer(vector.pointer, vector.dtype,
                                                          {offsets + ">", DType::I64, mask.lanes})};
  }

  [[nodiscard]] Arguments arguments() const {
    return {address, {"i32", std::to_string(size_of(zeros.dtype))}, {mask.type(), mask.text}};
  }

  bool is_run;
  Value mask, zeros;
  std::string suffix;
  Arguments::value_type address;
};

}  // namespace

Value StridedVector::load(Writer& w) const {
  const MaskedAccess access(w, *this);
  Arguments arguments = access.arguments();
  Value loaded = access.zeros;
  arguments.emplace_back(loaded.type(), loaded.text);
  const char* intrinsic = access.is_run ? "llvm.masked.load." : "llvm.masked.gather.";
  loaded.text = w.call(loaded.type(), intrinsic + access.suffix, arguments);
  return stride == 2 ? pick_lanes(w, loaded, loaded, lanes, [](int k) { return 2 * k; }) : loaded;
}

void StridedVector::store(Writer& w, const Value& value) const {
  const MaskedAccess access(w, *this);
  const Value stored = stride == 2 ? spaced_out(w, value) : value;
  Arguments arguments = access.arguments();
  arguments.emplace(arguments.begin(), stored.type(), stored.text);
  const char* intrinsic = access.is_run ? "llvm.masked.store." : "llvm.masked.scatter.";
  w.call("void", intrinsic + access.suffix, arguments);
}

}  // namespace pyad::codegen
