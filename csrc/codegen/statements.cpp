#include "codegen/statements.h"

#include <map>

#include "codegen/operations.h"
#include "codegen/packing.h"
#include "codegen/scalar_runs.h"
#include "codegen/sharing.h"
#include "codegen/symbols.h"
#include "ir/access.h"
#include "ir/loop_nest.h"
#include "passes/polling.h"

namespace pyad::codegen {
namespace {

using namespace ir;
using passes::kFuel;
using passes::Placement;

/// Any more are read where they are used: LLVM takes quadratic time over values that are all live.
constexpr size_t kMostHeldPointers = 256;

constexpr const char* kEntryParameters = "ptr %pointers, ptr %arena, ptr %rows, ptr %frame";

std::string marked_number(auto number) {
  return marked(int_literal(static_cast<int64_t>(number))).text;
}

bool is_zero_bits(const Expr& e) { return e->op == Op::Constant && e->bits == 0; }

/// What the writer must know of a piece's own code before it starts.
struct Survey {
  Survey(const Piece& piece, const ProgramContext& context) {
    auto note = [&](const Statement& statement) {
      has_loop |= statement.as<Loop>() != nullptr;
      for_each_read(statement, [&](const Buffer& buffer) { buffers.push_back(buffer); });
      for_each_write(statement, [&](const Buffer& buffer) {
        buffers.push_back(buffer);
        written_classes.insert(context.plan.placements.at(buffer).alias_class);
      });
    };
    context.partition.walk(piece, note, [&](const Piece&) { has_parts = true; });
  }

  std::vector<Buffer> buffers;  ///< each time that one is used
  std::set<size_t> written_classes;
  bool has_loop = false, has_parts = false;
};

class PieceWriter : Expressions {
 public:
  PieceWriter(Writer& writer, const Piece& piece, const Survey& survey, ProgramContext& context)
      : Expressions(writer), w_(writer), piece_(piece), survey_(survey), context_(context) {}

  PieceCode write(bool is_entry) {
    std::string parameters = kEntryParameters;
    if (is_entry) {
      fuel_ = w_.stack_slot("i64");
      w_.store(int_literal(kFuel), fuel_);
    } else {
      fuel_ = "%fuel";
      parameters += ", ptr noalias %fuel, ptr %constants";
    }
    for (const Buffer& buffer : survey_.buffers) locate(buffer);
    piece_.parts.empty() ? emit_all(piece_.statements) : call_parts(piece_.parts);
    w_.line("ret i64 0");
    return {"(" + parameters + (is_entry ? ") #0 " : ") noinline #0 ") + w_.finish(),
            alias_tags_.size() + 1, survey_.has_loop};
  }

 private:
  [[nodiscard]] const Placement& placement(const Buffer& buffer) const {
    return context_.plan.placements.at(buffer);
  }

  std::string table_entry(const std::string& table, const std::string& type, const Buffer& buffer) {
    return w_.named("getelementptr " + type + ", ptr " + table + ", i64 " +
                    marked_number(placement(buffer).number));
  }

  std::string read_pointer(const std::string& slot) { return w_.named("load ptr, ptr " + slot); }
  void write_pointer(const std::string& pointer, const std::string& slot) {
    w_.line("store ptr " + pointer + ", ptr " + slot);
  }

  /// Finds the buffer's address, or for one that moves, a slot that holds it. An address in the
  /// arena is left to each use, so that pieces may share code whichever of their reads coincide.
  void locate(const Buffer& buffer) {
    if (locations_.contains(buffer) || piece_.values.contains(buffer)) return;
    if (piece_.locals.contains(buffer)) {
      locations_[buffer] = w_.stack_slot("i" + std::to_string(8 * size_of(buffer->dtype)));
      w_.store((*this)(zero(buffer->dtype)), locations_[buffer]);
    } else if (placement(buffer).moves) {
      std::string& slot = locations_[buffer] = table_entry("%pointers", "ptr", buffer);
      if (survey_.has_parts) return;  // which may move it, and tell only the table
      if (buffer->role == Role::GrowingTape && context_.module.target.tapes_move_together) return;
      const std::string pointer = read_pointer(slot);
      write_pointer(pointer, slot = w_.stack_slot("ptr"));
    } else if (!placement(buffer).is_fixed() && held_pointers_++ < kMostHeldPointers) {
      locations_[buffer] = read_pointer(table_entry("%pointers", "ptr", buffer));
    }
  }

  std::string base(const Buffer& buffer) {
    const Placement& place = placement(buffer);
    if (const auto found = locations_.find(buffer); found != locations_.end())
      return place.moves ? read_pointer(found->second) : found->second;
    if (!place.is_fixed()) return read_pointer(table_entry("%pointers", "ptr", buffer));
    return w_.element_pointer("%arena", DType::U8, marked(int_literal(place.offset)));
  }

  std::string pointer_to(const Expr& element) {
    const std::string start = base(element->buffer);
    if (element->operands.empty()) return start;
    Expr offset = address(element).expr();
    if (element->guarded) offset = select(is_inside(element), offset, integer(0));
    return w_.element_pointer(start, element->dtype, (*this)(offset));
  }

  /// Tells LLVM which buffers can't overlap, so that scalar loops keep elements in registers.
  /// Tags are numbered within the piece, and all that it only reads has the first.
  std::string alias_tag(const Buffer& buffer) {
    if (piece_.locals.contains(buffer)) return "";
    const size_t alias_class = placement(buffer).alias_class;
    if (!survey_.written_classes.contains(alias_class)) return alias_metadata(0);
    return alias_metadata(
        alias_tags_.try_emplace(alias_class, alias_tags_.size() + 1).first->second);
  }

  Value leaf(const Expr& e) override {
    if (piece_.values.contains(e->buffer)) return values_.at(e->buffer);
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

  void return_unless_zero(const std::string& status) {
    return_if(w_.compare("ne", {status, DType::I64}, int_literal(0)), status);
  }

  void call_runtime(const char* symbol, Arguments arguments) {
    arguments.insert(arguments.begin(), {"ptr", "%frame"});
    return_unless_zero(w_.call("i64", symbol, arguments));
  }

  /// A loop over a table, so that the code doesn't grow with the number of parts.
  void call_parts(const std::vector<Piece>& parts) {
    const std::string schedule = context_.schedule(parts), counter = w_.stack_slot("i64");
    w_.store(int_literal(0), counter);
    w_.repeat([&] {
      const Value k = w_.load(counter, DType::I64), next = w_.binary("add", k, int_literal(1));
      auto cell = [&](const char* column) {
        return read_pointer(w_.named("getelementptr [2 x ptr], ptr " + schedule + ", " + k.typed() +
                                     ", i64 " + column));
      };
      const std::string function = cell("0"), table = cell("1");
      return_unless_zero(w_.named("call i64 " + function + "(" + kEntryParameters + ", ptr " +
                                  fuel_ + ", ptr " + table + ")"));
      w_.store(next, counter);
      return w_.compare("slt", next, int_literal(std::ssize(parts)));
    });
  }

  void emit_all(std::span<const Statement> statements) {
    const bool is_hot = w_.style() == Style::Fast && (open_loops_ > 0 || piece_.is_in_loop);
    while (!statements.empty()) {
      const ScalarRun run = is_hot ? leading_run(statements) : ScalarRun();
      const size_t count = std::max<size_t>(run.length, 1);
      if (run.tested.empty()) {
        for (const Statement& statement : statements.first(count))
          std::visit([&](const auto& kind) { emit(kind); }, statement.kind);
      } else {
        scoped([&] { emit_run(run); });
      }
      statements = statements.subspan(count);
    }
  }

  void emit_run(const ScalarRun& run) {
    std::vector<Value> values;
    std::vector<std::string> pointers, slots(run.targets.size());
    for (size_t k = 0; k < run.targets.size(); ++k) {
      const Expr& target = run.targets[k];
      values.push_back((*this)(run.plain[k]));
      pointers.push_back(piece_.values.contains(target->buffer) ? "" : pointer_to(target));
      if (run.strong[k]) w_.store(values[k], slots[k] = w_.stack_slot(values[k].type()));
    }
    Value has_nan = int_literal(0, DType::Bool);
    for (const Expr& e : run.tested)
      has_nan = w_.binary("or", has_nan, w_.compare("uno", (*this)(e), (*this)(e)));
    w_.rarely(has_nan, [&] {
      scoped([&] {
        for (size_t k = 0; k < slots.size(); ++k) {
          if (run.strong[k]) w_.store((*this)(run.strong[k]), slots[k]);
        }
      });
    });
    for (size_t k = 0; k < run.targets.size(); ++k) {
      const Buffer& buffer = run.targets[k]->buffer;
      const Value value = run.strong[k] ? w_.load(slots[k], values[k].dtype) : values[k];
      if (pointers[k].empty()) {
        values_[buffer] = value;
      } else {
        w_.store(value, pointers[k], alias_tag(buffer));
      }
    }
  }

  void block(const Block& statements) {
    const std::vector<Piece>* parts = context_.partition.parts_of(statements);
    parts ? call_parts(*parts) : emit_all(statements);
  }

  void emit_scalar(const Store& store) {
    Value value = (*this)(store.value);
    if (piece_.values.contains(store.buffer())) {
      values_[store.buffer()] = std::move(value);
      return;
    }
    const std::string pointer = pointer_to(store.target), tag = alias_tag(store.buffer());
    if (store.mode != Mode::Set) {
      const Value old = w_.load(pointer, value.dtype, 1, tag);
      value = emit_operation(w_, combiner(store.mode), {old, value}, store.target->relaxed);
    }
    w_.store(value, pointer, tag);
  }

  void emit_as_bytes(const Assign& assign) {
    const Assign nest = as_loop_nest(assign);
    const auto& [target, mode, value] = nest.store();
    const bool is_zero = is_zero_bits(value);
    auto start = [&](const Expr& e) { return pointer_to(substitute_axes(e, {integer(0)})); };
    const std::string to = start(target),
                      bytes = std::to_string(nest.domain[0].bound * size_of(value->dtype));
    w_.call("void", is_zero ? "llvm.memset.p0.i64" : "llvm.memcpy.p0.p0.i64",
            {{"ptr", to},
             {is_zero ? "i8" : "ptr", is_zero ? "0" : start(value)},
             {"i64", bytes},
             {"i1", "false"}});
  }

  void emit_kernel_call(const Assign& assign, const KernelCall& kernel) {
    Arguments arguments;
    for (const auto& [type, literal] : kernel.constants)
      arguments.emplace_back(type, marked(type, literal));
    for (const Buffer& buffer : kernel.pointers) arguments.emplace_back("ptr", base(buffer));
    for (const Buffer& buffer : kernel.registers) {
      const Value value = buffer == assign.part ? int_literal(0) : (*this)(load(buffer));
      arguments.emplace_back(value.type(), value.text);
    }
    if (assign.parts == 1) return w_.call_defined(kernel.name, arguments);
    w_.call(
        "void", kParallelSymbol,
        {{"i32", std::to_string(assign.parts)}, {"ptr", kernel.task}, {"ptr", w_.pack(arguments)}});
  }

  void emit(const Assign& assign) {
    if (context_.needless.contains(&assign)) return;
    scoped([&] {
      if (assign.domain.empty()) return emit_scalar(assign.store());
      const auto kernel = context_.kernels.find(&assign);
      kernel == context_.kernels.end() ? emit_as_bytes(assign)
                                       : emit_kernel_call(assign, kernel->second);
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
    const Value index = loop.reversed ? w_.binary("sub nsw", count, next) : trip;
    w_.store(index, base(loop.index), alias_tag(loop.index));
    w_.store(next, trips);
    ++open_loops_;
    block(loop.body);
    --open_loops_;
    if (const auto fuel = context_.trip_fuel.find(&loop); fuel != context_.trip_fuel.end())
      spend_fuel(fuel->second);
    w_.jump(head);
    w_.start(done);
  }

  void emit(const If& branch) {
    w_.when(now(branch.condition), [&] { block(branch.then); }, [&] { block(branch.otherwise); });
  }

  void emit(const Check& check) { return_if(now(~check.condition), marked_number(check.code)); }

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
                 {{"i64", marked_number(context_.next_call_site++)}, {"ptr", w_.pack(operands)}});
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
      call_runtime(kGrowSymbol, {{"i64", marked_number(placement(tape).number)},
                                 {"i64", wanted.text},
                                 {"i64", std::to_string(tape->strides[0] * size_of(tape->dtype))}});
      write_pointer(read_pointer(table_entry("%pointers", "ptr", tape)), locations_.at(tape));
    });
  }

  Writer& w_;
  const Piece& piece_;
  const Survey& survey_;
  ProgramContext& context_;
  BufferMap<std::string> locations_;
  BufferMap<Value> values_;
  std::map<size_t, size_t> alias_tags_;  ///< by class
  std::string fuel_;
  size_t held_pointers_ = 0, open_loops_ = 0;
};

}  // namespace

bool needs_kernel(const Assign& assign) {
  if (assign.domain.empty()) return false;
  if (assign.parts > 1 || assign.stores.size() > 1 || assign.store().mode != Mode::Set) return true;
  const Assign nest = as_loop_nest(assign);
  if (nest.domain.size() > 1 || nest.domain[0].length) return true;
  auto is_run = [](const Expr& e) {
    const auto strided = e->op == Op::Load && !e->guarded ? as_strided(e, 0) : std::nullopt;
    return strided && strided->stride == 1;
  };
  const auto& [target, mode, value] = nest.store();
  return !is_run(target) || !(is_zero_bits(value) || is_run(value));
}

PieceCode emit_piece(const Piece& piece, bool is_entry, ProgramContext& context) {
  const Survey survey(piece, context);
  const bool may_share =
      !is_entry && context.partition.is_long(piece.is_in_loop || survey.has_loop);
  // A loop within a piece may be bound by latency, which is what a compact product adds to.
  Writer writer(context.module, may_share && !survey.has_loop ? Style::Compact : Style::Fast);
  PieceCode code = PieceWriter(writer, piece, survey, context).write(is_entry);
  if (!may_share) code.text = unmarked(code.text);
  return code;
}

}  // namespace pyad::codegen
