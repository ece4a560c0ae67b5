#pragma once

// LLVM IR text, a function at a time. Mutable state lives in stack slots, which LLVM promotes to
// registers, so nothing here deals in phi nodes.

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "codegen/target.h"
#include "ir/dtype.h"

namespace pyad::codegen {

/// A scalar, or a vector if it has several lanes. Bools are `i1` here and bytes in memory.
struct Value {
  std::string text;
  ir::DType dtype;
  int lanes = 1;

  [[nodiscard]] std::string type() const;
  [[nodiscard]] std::string typed() const { return type() + " " + text; }
  /// The type as intrinsics spell it in their names.
  [[nodiscard]] std::string suffix() const;
};

[[nodiscard]] inline std::string type_of(ir::DType dtype, int lanes = 1) {
  return Value{"", dtype, lanes}.type();
}

[[nodiscard]] inline ir::DType in_memory(ir::DType dtype) {
  return dtype == ir::DType::Bool ? ir::DType::U8 : dtype;
}

/// `value` in every lane.
[[nodiscard]] Value float_literal(double value, ir::DType dtype, int lanes = 1);
[[nodiscard]] Value int_literal(int64_t value, ir::DType dtype = ir::DType::I64, int lanes = 1);

/// Each is a type and a name.
using Arguments = std::vector<std::pair<std::string, std::string>>;

/// A function that `Writer::call_shared` has defined.
struct SharedFunction {
  std::string result_type;
  std::string text;  ///< from the parameter list on
};

/// The rows and the columns of tiles of matrix products.
using TileShapes = std::set<std::pair<int, int64_t>>;

/// What the functions of one program share.
struct ModuleText {
  Target target;
  std::set<std::string> declarations;
  std::map<std::string, SharedFunction> shared_functions;  ///< by name
  TileShapes tiles;
};

/// From the fastest code to the shortest. All give the same values.
enum class Style {
  Peeled,  ///< as `Fast`, and the vectors at the ends of a row may have bodies of their own
  Fast,
  Outlined,  ///< a transcendental function is a call
  Compact,   ///< and a kernel has one body, and a product no branch
};

class Writer {
 public:
  explicit Writer(ModuleText& module, Style style = Style::Fast) : module_(module), style_(style) {}

  [[nodiscard]] const Target& target() const { return module_.target; }
  [[nodiscard]] Style style() const { return style_; }

  void line(const std::string& instruction) { body_ += "  " + instruction + "\n"; }
  /// Emits an instruction and returns the name of its result.
  std::string named(const std::string& instruction);
  Value value(ir::DType dtype, int lanes, const std::string& instruction) {
    return {named(instruction), dtype, lanes};
  }

  /// `opcode a, b`, of the type of `a`.
  Value binary(const std::string& opcode, const Value& a, const Value& b);
  Value compare(const std::string& predicate, const Value& a, const Value& b);
  Value select(const Value& condition, const Value& a, const Value& b);
  Value convert(const std::string& opcode, const Value& a, ir::DType dtype);
  Value splat(const Value& scalar, int lanes);
  Value shuffle(const Value& vector, const std::vector<int>& lanes);
  /// Whether any lane of a bool is set.
  Value any(const Value& mask);

  /// Declares and calls a function.
  std::string call(const std::string& result_type, const std::string& function,
                   const Arguments& arguments);
  /// Calls a function of this program that returns nothing.
  void call_defined(const std::string& name, const Arguments& arguments);
  using Formula = std::function<Value(Writer&, const std::vector<Value>&)>;
  /// Calls a function that has the type of its first operand, and that `formula` writes only once.
  Value call_shared(std::string name, const std::vector<Value>& operands, const Formula& formula);
  /// Puts each argument in an 8-byte cell on the stack, and returns the address of the first.
  std::string pack(const Arguments& arguments);
  /// An intrinsic that is overloaded on the one type of its operands and result.
  Value intrinsic(const std::string& name, const std::vector<Value>& operands);

  std::string stack_slot(const std::string& type);
  std::string element_pointer(const std::string& base, ir::DType dtype, const Value& index);
  /// `tag` is metadata to append to the instruction.
  Value load(const std::string& pointer, ir::DType dtype, int lanes = 1,
             const std::string& tag = "");
  void store(const Value& value, const std::string& pointer, const std::string& tag = "");

  std::string new_label() { return "b" + std::to_string(next_++); }
  void start(const std::string& label) {
    body_ += label + ":\n";
    stores_in_block_ = 0;
  }
  void jump(const std::string& label) { line("br label %" + label); }
  void branch(const Value& condition, const std::string& then, const std::string& otherwise);
  void when(const Value& condition, const std::function<void()>& then,
            const std::function<void()>& otherwise = {});
  void rarely(const Value& condition, const std::function<void()>& then);
  void leave_rarely(const Value& condition, const std::string& label);
  /// Runs `body` at least once, and again for as long as the value that it returns is true.
  void repeat(const std::function<Value()>& body);

  /// The function's body, with its braces.
  [[nodiscard]] std::string finish() const { return "{\nentry:\n" + slots_ + body_ + "}\n"; }

 private:
  ModuleText& module_;
  const Style style_;
  std::string slots_, body_;
  int next_ = 0, stores_in_block_ = 0;
};

}  // namespace pyad::codegen
