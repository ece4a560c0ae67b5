#include "codegen/module.h"

#include <map>

#include "codegen/kernel.h"
#include "codegen/operations.h"
#include "codegen/symbols.h"
#include "ir/access.h"
#include "ir/loop_nest.h"
#include "ir/walk.h"

namespace pyad::codegen {
namespace {

using namespace ir;
using passes::MemoryPlan;
using passes::Placement;

// Work is counted in elements stored. A tankful takes some tens of milliseconds.
constexpr int64_t kFuel = 20'000'000, kCallWork = kFuel / 64;

bool polls(const Loop& loop);

/// The work of one run of a block, less that of the loops in it that count their own.
int64_t work(const Block& block) {
  int64_t total = 1;
  for (const Statement& statement : block) {
    if (const auto* assign = statement.as<Assign>()) {
      total += std::min(point_count(assign->domain), kFuel) * std::ssize(assign->stores);
    } else if (const auto* loop = statement.as<Loop>()) {
      if (!polls(*loop)) total += loop->index->bounds.length() * work(loop->body);
    } else {
      total += statement.as<Call>() ? kCallWork : 0;
      for_each_block(statement, [&](const Block& inner) { total += work(inner); });
    }
  }
  return std::min(total, kFuel);
}

bool polls(const Loop& loop) {
  return std::ranges::any_of(loop.body, is_compound) ||
         element_count({loop.index->bounds.length(), work(loop.body)}) >= kFuel / 16;
}

/// Any more are read where they are used. A long list of numbers is as many inputs, and LLVM takes
/// quadratic time over values that are all live at once.
constexpr size_t kMostHeldPointers = 256;

/// What the entries of one module share.
struct Shared {
  const MemoryPlan& plan;
  ModuleText module;
  std::map<std::string, size_t> kernel_numbers;
  std::string kernels;
  std::map<size_t, size_t> alias_tags;
  int64_t next_call_site = 0;

  /// Adds a function, given from its parameter list on, unless it is there. Returns its name.
  std::string define(const std::string& text) {
    const auto [known, is_new] = kernel_numbers.try_emplace(text, kernel_numbers.size());
    const std::string name = "@kernel_" + std::to_string(known->second);
    if (is_new) kernels += "define internal void " + name + text + "\n";
    return name;
  }
};

class EntryWriter : Expressions {
 public:
  EntryWriter(Writer& writer, Shared& shared) : Expressions(writer), w_(writer), shared_(shared) {}

  void write(const Block& entry) {
    fuel_ = w_.stack_slot("i64");
    w_.store(int_literal(kFuel), fuel_);
    for (const Statement& statement : entry) {
      for_each_nested_buffer(statement, [&](const Buffer& buffer) { locate(buffer); });
    }
    block(entry);
    w_.line("ret i64 0");
  }

 private:
  [[nodiscard]] const Placement& placement(const Buffer& buffer) const {
    return shared_.plan.placements.at(buffer);
  }

  std::string table_entry(const std::string& table, const std::string& type, const Buffer& buffer) {
    return w_.named("getelementptr " + type + ", ptr " + table + ", i64 " +
                    std::to_string(placement(buffer).number));
  }

  std::string read_pointer(const std::string& slot) { return w_.named("load ptr, ptr " + slot); }
  void write_pointer(const std::string& pointer, const std::string& slot) {
    w_.line("store ptr " + pointer + ", ptr " + slot);
  }

  /// Finds the buffer's address, or for one that moves, a stack slot that holds it.
  void locate(const Buffer& buffer) {
    const auto [entry, is_new] = locations_.try_emplace(buffer);
    if (!is_new) return;
    const Placement& place = placement(buffer);
    if (place.is_private_register) {
      entry->second = w_.stack_slot("i" + std::to_string(8 * size_of(buffer->dtype)));
      w_.store((*this)(zero(buffer->dtype)), entry->second);
    } else if (place.moves) {
      entry->second = w_.stack_slot("ptr");
      write_pointer(read_pointer(table_entry("%pointers", "ptr", buffer)), entry->second);
    } else if (place.offset >= 0) {
      entry->second = w_.element_pointer("%arena", DType::U8, int_literal(place.offset));
    } else if (++held_pointers_ <= kMostHeldPointers) {
      entry->second = read_pointer(table_entry("%pointers", "ptr", buffer));
    }
  }

  std::string base(const Buffer& buffer) {
    const std::string& location = locations_.at(buffer);
    if (location.empty()) return read_pointer(table_entry("%pointers", "ptr", buffer));
    return placement(buffer).moves ? read_pointer(location) : location;
  }

  std::string pointer_to(const Expr& element) {
    const std::string start = base(element->buffer);
    if (element->operands.empty()) return start;
    Expr offset = address(element).expr();
    if (element->guarded) offset = select(is_inside(element), offset, integer(0));
    return w_.element_pointer(start, element->dtype, (*this)(offset));
  }

  /// Tells LLVM which buffers can't overlap, so that scalar loops keep elements in registers.
  std::string alias_tag(const Buffer& buffer) {
    if (placement(buffer).is_private_register) return "";
    auto& tags = shared_.alias_tags;
    const size_t tag = tags.try_emplace(placement(buffer).alias_class, tags.size()).first->second;
    return ", !tbaa !" + std::to_string(2 * tag + 2);
  }

  Value leaf(const Expr& e) override {
    return w_.load(pointer_to(e), e->dtype, 1, alias_tag(e->buffer));
  }

  /// The value of an expression at this moment.
  Value now(const Expr& e) {
    Value value;
    scoped([&] { value = (*this)(e); });
    return value;
  }

  void return_if(const Value& failed, const std::string& status) {
    const std::string stop = w_.new_label(), go_on = w_.new_label();
    w_.branch(failed, stop, go_on);
    w_.start(stop);
    w_.line("ret i64 " + status);
    w_.start(go_on);
  }

  void call_runtime(const char* symbol, Arguments arguments) {
    arguments.insert(arguments.begin(), {"ptr", "%frame"});
    const Value status{w_.call("i64", symbol, arguments), DType::I64};
    return_if(w_.compare("ne", status, int_literal(0)), status.text);
  }

  void block(const Block& statements) {
    for (const Statement& statement : statements) {
      std::visit([&](const auto& kind) { emit(kind); }, statement.kind);
    }
  }

  void emit_scalar(const Store& store) {
    Value value = (*this)(store.value);
    const std::string pointer = pointer_to(store.target), tag = alias_tag(store.buffer());
    if (store.mode != Mode::Set) {
      const Value old = w_.load(pointer, value.dtype, 1, tag);
      value = emit_operation(w_, combiner(store.mode), {old, value}, store.target->relaxed);
    }
    w_.store(value, pointer, tag);
  }

  /// A copy or a zero fill of one run of memory needs no kernel to be compiled.
  bool emit_as_bytes(const Assign& assign) {
    const Assign nest = as_loop_nest(assign);
    if (nest.parts > 1 || nest.stores.size() > 1 || nest.domain.size() > 1) return false;
    const auto& [target, mode, value] = nest.store();
    if (nest.domain[0].length || mode != Mode::Set) return false;
    auto is_run = [](const Expr& e) {
      const auto strided = e->op == Op::Load && !e->guarded ? as_strided(e, 0) : std::nullopt;
      return strided && strided->stride == 1;
    };
    const bool is_zero = value->op == Op::Constant && value->bits == 0;
    if (!is_run(target) || !(is_zero || is_run(value))) return false;
    auto start = [&](const Expr& e) { return pointer_to(substitute_axes(e, {integer(0)})); };
    const std::string to = start(target),
                      bytes = std::to_string(nest.domain[0].bound * size_of(value->dtype));
    w_.call("void", is_zero ? "llvm.memset.p0.i64" : "llvm.memcpy.p0.p0.i64",
            {{"ptr", to},
             {is_zero ? "i8" : "ptr", is_zero ? "0" : start(value)},
             {"i64", bytes},
             {"i1", "false"}});
    return true;
  }

  void emit_kernel_call(const Assign& assign) {
    const Kernel kernel = emit_kernel(assign, shared_.module);
    const std::string name = shared_.define(kernel.text);
    Arguments arguments;
    for (const Buffer& buffer : kernel.pointers) arguments.emplace_back("ptr", base(buffer));
    for (const Buffer& buffer : kernel.registers) {
      const Value value = buffer == assign.part ? int_literal(0) : (*this)(load(buffer));
      arguments.emplace_back(value.type(), value.text);
    }
    if (assign.parts == 1) return w_.call_defined(name, arguments);
    const std::string task = shared_.define(emit_task(assign, kernel, name, shared_.module));
    w_.call("void", kParallelSymbol,
            {{"i32", std::to_string(assign.parts)}, {"ptr", task}, {"ptr", w_.pack(arguments)}});
  }

  void emit(const Assign& assign) {
    scoped([&] {
      if (assign.domain.empty()) {
        emit_scalar(assign.store());
      } else if (!emit_as_bytes(assign)) {
        emit_kernel_call(assign);
      }
    });
  }

  void spend_fuel(int64_t amount) {
    const Value left = w_.binary("sub", w_.load(fuel_, DType::I64), int_literal(amount));
    w_.store(left, fuel_);
    const Value is_empty = w_.compare("slt", left, int_literal(0));
    w_.rarely(is_empty, [&] {
      w_.store(int_literal(kFuel), fuel_);
      call_runtime(kPollSymbol, {});
    });
  }

  void emit(const Loop& loop) {
    const Value count = loop.count ? now(loop.count) : int_literal(kMaxLength);
    const std::string trips = w_.stack_slot("i64");
    const std::string head = w_.new_label(), body = w_.new_label(), done = w_.new_label();
    w_.store(int_literal(0), trips);
    w_.jump(head);
    w_.start(head);
    const Value trip = w_.load(trips, DType::I64),
                next = w_.binary("add nsw", trip, int_literal(1));
    Value goes_on = w_.compare("slt", trip, count);
    if (loop.running) goes_on = w_.binary("and", goes_on, now(loop.running));
    w_.branch(goes_on, body, done);
    w_.start(body);
    w_.store(loop.reversed ? w_.binary("sub nsw", count, next) : trip, locations_.at(loop.index));
    w_.store(next, trips);
    block(loop.body);
    if (polls(loop)) spend_fuel(work(loop.body));
    w_.jump(head);
    w_.start(done);
  }

  void emit(const If& branch) {
    w_.when(now(branch.condition), [&] { block(branch.then); }, [&] { block(branch.otherwise); });
  }

  void emit(const Check& check) { return_if(now(~check.condition), std::to_string(check.code)); }

  void emit(const Call& call) {
    Arguments operands;
    scoped([&] {
      for (const auto& [element, shape] : call.inputs) {
        operands.emplace_back(
            "ptr", pointer_to(substitute_axes(element, Exprs(shape.size(), integer(0)))));
      }
    });
    for (const Buffer& output : call.outputs) operands.emplace_back("ptr", base(output));
    call_runtime(kCallSymbol,
                 {{"i64", std::to_string(shared_.next_call_site++)}, {"ptr", w_.pack(operands)}});
  }

  void emit(const Move& move) {
    const std::string to = base(move.to), from = base(move.from);
    // The table always holds a permutation of the slots, wherever a run stops.
    for (const auto& [buffer, pointer] : {std::pair(move.to, from), std::pair(move.from, to)}) {
      write_pointer(pointer, locations_.at(buffer));
      write_pointer(pointer, table_entry("%pointers", "ptr", buffer));
    }
  }

  void emit(const Reserve& reserve) {
    const Buffer& tape = reserve.tape;
    const Value wanted = now(reserve.rows),
                room = w_.load(table_entry("%rows", "i64", tape), DType::I64);
    const Value is_full = w_.compare("sgt", wanted, room);
    w_.rarely(is_full, [&] {
      call_runtime(kGrowSymbol, {{"i64", std::to_string(placement(tape).number)},
                                 {"i64", wanted.text},
                                 {"i64", std::to_string(tape->strides[0] * size_of(tape->dtype))}});
      write_pointer(read_pointer(table_entry("%pointers", "ptr", tape)), locations_.at(tape));
    });
  }

  Writer& w_;
  Shared& shared_;
  BufferMap<std::string> locations_;
  std::string fuel_;
  size_t held_pointers_ = 0;
};

}  // namespace

std::string emit_module(const Function& function, const MemoryPlan& plan, const Target& target,
                        bool compact) {
  Shared shared{plan, {target, compact}};
  std::string text;
  for (size_t k = 0; k < function.entries.size(); ++k) {
    Writer writer(shared.module);
    EntryWriter(writer, shared).write(function.entries[k]);
    text += "define i64 @pyad_entry_" + std::to_string(k) +
            "(ptr %pointers, ptr %arena, ptr %rows, ptr %frame) #0 " + writer.finish() + "\n";
  }
  text += shared.kernels;
  for (const auto& [name, definition] : shared.module.shared_functions) text += definition;
  for (const std::string& declaration : shared.module.declarations) text += declaration;

  const std::string bits = std::to_string(8 * target.vector_bytes);
  text += "\nattributes #0 = { nounwind \"prefer-vector-width\"=\"" + bits +
          "\" \"min-legal-vector-width\"=\"" + bits + "\" }\n";
  text += "!0 = !{!\"buffers\"}\n";
  for (size_t tag = 0; tag < shared.alias_tags.size(); ++tag) {
    const std::string type = "!" + std::to_string(2 * tag + 1);
    text += type + " = !{!\"class " + std::to_string(tag) + "\", !0}\n";
    text += "!" + std::to_string(2 * tag + 2) + " = !{" + type + ", " + type + ", i64 0}\n";
  }
  return text;
}

}  // namespace pyad::codegen
