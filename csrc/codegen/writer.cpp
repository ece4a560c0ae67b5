#include "codegen/writer.h"

#include <bit>
#include <cinttypes>
#include <cstdio>

#include "ir/text.h"

namespace pyad::codegen {

using ir::DType;

namespace {

std::string bits_of(DType dtype) {
  return std::to_string(dtype == DType::Bool ? 1 : 8 * size_of(dtype));
}

Value repeated(const std::string& text, DType dtype, int lanes) {
  if (lanes == 1) return {text, dtype};
  std::string all;
  for (int k = 0; k < lanes; ++k) all += (k ? ", " : "<") + type_of(dtype) + " " + text;
  return {all + ">", dtype, lanes};
}

std::string listed(const Arguments& arguments) {
  auto typed = [](const auto& argument) { return argument.first + " " + argument.second; };
  return "(" + ir::joined(arguments, typed) + ")";
}

}  // namespace

std::string Value::type() const {
  const std::string element = dtype == DType::F64   ? "double"
                              : dtype == DType::F32 ? "float"
                                                    : "i" + bits_of(dtype);
  return lanes == 1 ? element : "<" + std::to_string(lanes) + " x " + element + ">";
}

std::string Value::suffix() const {
  return (lanes == 1 ? "" : "v" + std::to_string(lanes)) + (is_float(dtype) ? "f" : "i") +
         bits_of(dtype);
}

Value float_literal(double value, DType dtype, int lanes) {
  // LLVM spells floats of both widths as the bits of a double.
  if (dtype == DType::F32) value = static_cast<float>(value);
  char text[24];
  std::snprintf(text, sizeof text, "0x%016" PRIX64, std::bit_cast<uint64_t>(value));
  return repeated(text, dtype, lanes);
}

Value int_literal(int64_t value, DType dtype, int lanes) {
  const int unused = 64 - 8 * static_cast<int>(size_of(dtype));
  const std::string text =
      dtype == DType::Bool ? (value ? "true" : "false") : std::to_string(value << unused >> unused);
  return repeated(text, dtype, lanes);
}

std::string Writer::named(const std::string& instruction) {
  std::string name = "%v" + std::to_string(next_++);
  line(name + " = " + instruction);
  return name;
}

Value Writer::binary(const std::string& opcode, const Value& a, const Value& b) {
  return value(a.dtype, a.lanes, opcode + " " + a.typed() + ", " + b.text);
}

Value Writer::compare(const std::string& predicate, const Value& a, const Value& b) {
  return {binary((is_float(a.dtype) ? "fcmp " : "icmp ") + predicate, a, b).text, DType::Bool,
          a.lanes};
}

Value Writer::select(const Value& condition, const Value& a, const Value& b) {
  return value(a.dtype, a.lanes,
               "select " + condition.typed() + ", " + a.typed() + ", " + b.typed());
}

Value Writer::convert(const std::string& opcode, const Value& a, DType dtype) {
  return value(dtype, a.lanes, opcode + " " + a.typed() + " to " + type_of(dtype, a.lanes));
}

Value Writer::splat(const Value& scalar, int lanes) {
  if (scalar.lanes == lanes) return scalar;
  const std::string type = type_of(scalar.dtype, lanes);
  const Value first = value(scalar.dtype, lanes,
                            "insertelement " + type + " poison, " + scalar.typed() + ", i32 0");
  return shuffle(first, std::vector<int>(static_cast<size_t>(lanes), 0));
}

Value Writer::shuffle(const Value& vector, const std::vector<int>& lanes) {
  const int count = static_cast<int>(lanes.size());
  if (count == 1)
    return value(vector.dtype, 1,
                 "extractelement " + vector.typed() + ", i32 " + std::to_string(lanes[0]));
  std::string order;
  for (int lane : lanes) order += (order.empty() ? "<i32 " : ", i32 ") + std::to_string(lane);
  return value(vector.dtype, count,
               "shufflevector " + vector.typed() + ", " + vector.type() + " poison, " +
                   type_of(DType::I32, count) + " " + order + ">");
}

Value Writer::any(const Value& mask) {
  if (mask.lanes == 1) return mask;
  return {call("i1", "llvm.vector.reduce.or." + mask.suffix(), {{mask.type(), mask.text}}),
          DType::Bool};
}

std::string Writer::call(const std::string& result_type, const std::string& function,
                         const Arguments& arguments) {
  const std::string types = ir::joined(arguments, &Arguments::value_type::first);
  module_.declarations.insert("declare " + result_type + " @" + function + "(" + types +
                              ") nounwind\n");
  const std::string instruction = "call " + result_type + " @" + function + listed(arguments);
  if (result_type != "void") return named(instruction);
  line(instruction);
  return {};
}

void Writer::call_defined(const std::string& name, const Arguments& arguments) {
  line("call void " + name + listed(arguments));
}

Value Writer::call_shared(std::string name, const std::vector<Value>& operands,
                          const Formula& formula) {
  name.insert(0, "@shared.");
  Arguments arguments, parameters;
  std::vector<Value> inner = operands;
  for (Value& operand : inner) {
    name += "." + operand.suffix();
    arguments.emplace_back(operand.type(), operand.text);
    operand.text = "%x" + std::to_string(parameters.size());
    parameters.emplace_back(operand.type(), operand.text);
  }
  const std::string type = inner[0].type();
  if (!module_.shared_functions.contains(name)) {
    Writer body(module_);
    body.line("ret " + formula(body, inner).typed());
    module_.shared_functions[name] = {
        type, listed(parameters) + " noinline willreturn memory(none) #0 " + body.finish()};
  }
  return value(inner[0].dtype, inner[0].lanes, "call " + type + " " + name + listed(arguments));
}

std::string Writer::pack(const Arguments& arguments) {
  const std::string cells = stack_slot("[" + std::to_string(arguments.size()) + " x i64]");
  for (int64_t k = 0; const auto& [type, name] : arguments) {
    const std::string cell = element_pointer(cells, DType::I64, int_literal(k++));
    line("store " + type + " " + name + ", ptr " + cell);
  }
  return cells;
}

Value Writer::intrinsic(const std::string& name, const std::vector<Value>& operands) {
  Arguments arguments;
  for (const Value& operand : operands) arguments.emplace_back(operand.type(), operand.text);
  const Value& first = operands[0];
  return {call(first.type(), "llvm." + name + "." + first.suffix(), arguments), first.dtype,
          first.lanes};
}

std::string Writer::stack_slot(const std::string& type) {
  std::string name = "%v" + std::to_string(next_++);
  slots_ += "  " + name + " = alloca " + type + "\n";
  return name;
}

std::string Writer::element_pointer(const std::string& base, DType dtype, const Value& index) {
  // Not `inbounds`: the first lane of a masked access may lie outside the buffer.
  return named("getelementptr " + type_of(in_memory(dtype)) + ", ptr " + base + ", " +
               index.typed());
}

Value Writer::load(const std::string& pointer, DType dtype, int lanes, const std::string& tag) {
  const DType stored = in_memory(dtype);
  const Value loaded = value(stored, lanes,
                             "load " + type_of(stored, lanes) + ", ptr " + pointer + ", align " +
                                 std::to_string(size_of(dtype)) + tag);
  return stored == dtype ? loaded : compare("ne", loaded, int_literal(0, stored, lanes));
}

void Writer::store(const Value& value, const std::string& pointer, const std::string& tag) {
  // LLVM takes quadratic time to find the stores of a block that it can merge, unless told not to.
  constexpr int kMostMergedStores = 256;
  const bool is_apart = !tag.empty() && ++stores_in_block_ > kMostMergedStores;
  const Value stored = value.dtype == DType::Bool ? convert("zext", value, DType::U8) : value;
  line((is_apart ? "store volatile " : "store ") + stored.typed() + ", ptr " + pointer +
       ", align " + std::to_string(size_of(value.dtype)) + tag);
}

void Writer::branch(const Value& condition, const std::string& then, const std::string& otherwise) {
  line("br " + condition.typed() + ", label %" + then + ", label %" + otherwise);
}

void Writer::when(const Value& condition, const std::function<void()>& then,
                  const std::function<void()>& otherwise) {
  const std::string yes = new_label(), no = new_label(), done = otherwise ? new_label() : no;
  branch(condition, yes, no);
  start(yes);
  then();
  jump(done);
  if (otherwise) {
    start(no);
    otherwise();
    jump(done);
  }
  start(done);
}

void Writer::rarely(const Value& condition, const std::function<void()>& then) {
  when(intrinsic("expect", {condition, int_literal(0, DType::Bool)}), then);
}

void Writer::leave_rarely(const Value& condition, const std::string& label) {
  const std::string next = new_label();
  branch(intrinsic("expect", {condition, int_literal(0, DType::Bool)}), label, next);
  start(next);
}

void Writer::repeat(const std::function<Value()>& body) {
  const std::string top = new_label(), done = new_label();
  jump(top);
  start(top);
  branch(body(), top, done);
  start(done);
}

}  // namespace pyad::codegen
