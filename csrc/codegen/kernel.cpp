#include "codegen/kernel.h"

#include <bit>
#include <map>
#include <numeric>

#include "codegen/interior.h"
#include "codegen/lanes.h"
#include "codegen/look_ahead.h"
#include "codegen/plain_products.h"
#include "codegen/reciprocals.h"
#include "codegen/sliding_loads.h"
#include "codegen/tape_streams.h"
#include "ir/access.h"
#include "ir/linear.h"
#include "ir/loop_nest.h"
#include "ir/rewrite.h"
#include "ir/short_rows.h"

namespace pyad::codegen {
namespace {

using namespace ir;

constexpr int kMaxWidth = 16;
/// Above this cost a mask is lost in the arithmetic, and a second body isn't worth compiling.
constexpr int64_t kMaskIsFree = 120;
constexpr double kWorthPlainProducts = 0.9;
constexpr int64_t kVectorsToLookAhead = 12;  ///< in a row, for its last look is wasted
constexpr int64_t kInlinedPoints = 16;
/// The vectors at the ends of a row get bodies of their own if they are this few, and are one in
/// this many of the row's, or more.
constexpr int64_t kMostEndVectors = 3, kShareOfEnds = 32;
constexpr int64_t kMostPeeledCost = 240;

Assign choose_nest(const Assign& assign, Style style) {
  std::optional<Assign> unrolled;
  if (style != Style::Compact) unrolled = unroll_short_rows(assign);
  if (!unrolled) return as_loop_nest(assign);
  // Its parts were cut at any row, so each may end within a vector, as a run-time length does.
  if (assign.parts > 1) unrolled->domain[0].length = length_of(assign.domain[0]);
  return as_loop_nest(*std::move(unrolled));
}

int choose_width(const Assign& nest, const Target& target) {
  auto can_store = [&](const Store& store) { return Lanes::can_store(store, nest.domain); };
  if (!std::ranges::all_of(nest.stores, can_store)) return 1;
  int64_t widest = 1;
  for (const Store& store : nest.stores) widest = std::max(widest, size_of(store.value->dtype));
  for (const Expr& node : post_order(values_of(nest.stores), false)) {
    const bool is_data = is_float(node->dtype) || node->op == Op::Load;
    if (is_data && node->axes >> (nest.domain.size() - 1))
      widest = std::max(widest, size_of(node->dtype));
  }
  const auto enough =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(nest.domain.back().bound)));
  return static_cast<int>(std::min({target.vector_bytes / widest, enough, int64_t{kMaxWidth}}));
}

/// The value that combining in `mode` leaves any other unchanged by.
Expr identity(Mode mode, DType dtype) {
  if (mode == Mode::Add) return constant(-0.0, dtype);
  return with_type(dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    if constexpr (Limits::has_infinity) {
      return constant(mode == Mode::Max ? -Limits::infinity() : Limits::infinity(), dtype);
    } else {
      return constant(mode == Mode::Max ? Limits::min() : Limits::max(), dtype);
    }
  });
}

/// Stores in a quicker form than their own, which now and then goes wrong: with plain products, and
/// with shared reciprocals.
struct Speculation {
  Speculation(const std::vector<Store>& exact, size_t axis)
      : stores(exact),
        shared(share_reciprocals(values_of(stores), axis)),
        roots(with_plain_products(shared.roots, axis)) {}

  const std::vector<Store>& stores;
  const SharedReciprocals shared;
  const Exprs roots;
};

class KernelWriter {
 public:
  KernelWriter(const Assign& assign, ModuleText& module, Style style)
      : nest_(choose_nest(assign, style)),
        last_(nest_.domain.size() - 1),
        width_(choose_width(nest_, module.target)),
        interior_(find_interior(nest_)),
        streams_(find_tape_streams(nest_, width_,
                                   assign.parts == 1 || assign.domain.size() == nest_.domain.size(),
                                   module.target)),
        w_(module, style),
        lanes_(w_, pointers_, nest_.domain, width_) {}

  Kernel write(const BufferSet& aliases) {
    Kernel kernel;
    const std::string parameters = declare_parameters(nest_, aliases, kernel, pointers_, lanes_);
    Value has_points = int_literal(1, DType::Bool);
    for (size_t k = 0; k <= last_; ++k)
      has_points = w_.binary("and", has_points, w_.compare("sgt", end_of(k), begin_of(k)));
    w_.when(has_points, [&] { loop_over(0, int_literal(1, DType::Bool)); });
    w_.line("ret void");
    kernel.text =
        "(" + parameters + ") " + (is_inlined(nest_) ? "" : "noinline ") + "#0 " + w_.finish();
    return kernel;
  }

 private:
  /// A reduction's partial results, kept in a vector while the loops from `level` inward run.
  struct Accumulator {
    size_t level;
    DType dtype;
    std::string slot;
  };

  /// Computes now whatever doesn't depend on axis `k` or a later one.
  void hoist(const std::vector<Store>& stores, size_t k) {
    for (const Expr& node : post_order(values_of(stores), false)) {
      if (node->axes >> k == 0) lanes_(node);
    }
  }

  void open_accumulators(size_t k) {
    for (size_t s = 0; s < nest_.stores.size(); ++s) {
      const auto& [target, mode, value] = nest_.stores[s];
      if (mode == Mode::Set || static_cast<size_t>(std::bit_width(target->axes)) != k) continue;
      // Single-precision sums are kept wide, for accuracy like that of NumPy's pairwise sum.
      const DType dtype = mode == Mode::Add && is_float(value->dtype) ? DType::F64 : value->dtype;
      accumulators_[s] = {k, dtype, w_.stack_slot(type_of(in_memory(dtype), width_))};
      w_.store(w_.splat(lanes_(identity(mode, dtype)), width_), accumulators_[s].slot);
    }
  }

  void close_accumulators(size_t k) {
    for (const auto& [s, accumulator] : accumulators_) {
      if (accumulator.level != k) continue;
      const auto& [target, mode, value] = nest_.stores[s];
      Value partial = w_.load(accumulator.slot, accumulator.dtype, width_);
      while (partial.lanes > 1) {
        std::vector<int> low(static_cast<size_t>(partial.lanes / 2)), high = low;
        std::iota(low.begin(), low.end(), 0);
        std::iota(high.begin(), high.end(), partial.lanes / 2);
        const Value first = w_.shuffle(partial, low);
        partial = emit_operation(w_, combiner(mode), {first, w_.shuffle(partial, high)});
      }
      if (partial.dtype != target->dtype) partial = w_.convert("fptrunc", partial, target->dtype);
      lanes_.store(target, mode, partial);
    }
  }

  [[nodiscard]] bool is_split(size_t k) const { return k == 0 && nest_.parts > 1; }

  Value begin_of(size_t k) { return is_split(k) ? Value{"%begin", DType::I64} : int_literal(0); }

  Value end_of(size_t k) {
    const Value length = lanes_(length_of(nest_.domain[k]));
    return is_split(k) ? w_.intrinsic("smin", {{"%end", DType::I64}, length}) : length;
  }

  void loop_over(size_t k, const Value& is_interior) {
    hoist(nest_.stores, k);
    open_accumulators(k);
    const std::string counter = w_.stack_slot("i64");
    w_.store(begin_of(k), counter);
    const Value length = end_of(k);
    if (k == last_) {
      row(counter, length, is_interior);
    } else {
      w_.repeat([&] {
        const Value i = w_.load(counter, DType::I64);
        lanes_.scoped([&] {
          lanes_.bind(axis(k), i);
          const Bounds side = interior_.box[k];
          const Expr position = interior_.origin[k] + axis(k);
          const bool is_all = bounds_in(position, nest_.domain).within(side.low, side.high + 1);
          const Value inside =
              lanes_(is_all ? boolean(true) : in_range(position, side.low, side.high + 1));
          loop_over(k + 1, w_.binary("and", is_interior, inside));
        });
        return w_.compare("slt", advance(counter, 1), length);
      });
    }
    close_accumulators(k);
  }

  Value advance(const std::string& counter, int64_t step) {
    const Value next = w_.binary("add nsw", w_.load(counter, DType::I64), int_literal(step));
    w_.store(next, counter);
    return next;
  }

  /// Whole vectors in the interior run a speculative body with no masks. All others run the general
  /// one, as does a vector in which that goes wrong.
  void row(const std::string& counter, const Value& length, const Value& is_interior) {
    const Extent& extent = nest_.domain[last_];
    const bool has_tail = width_ > 1 && (extent.length || extent.bound % width_ != 0);
    const Exprs values = values_of(interior_.stores);
    const bool has_edges =
        values != values_of(nest_.stores) ||
        !std::ranges::equal(interior_.stores, nest_.stores, {}, &Store::target, &Store::target);
    const Bounds side = interior_.box[last_];
    const int64_t first_whole = (side.low + width_ - 1) / width_,
                  end_whole = (side.high + 1) / width_;
    const Speculation inner(interior_.stores, last_);
    const bool wants_fast = w_.style() != Style::Compact && end_whole - first_whole >= 2 &&
                            (has_edges || (has_tail && cost(values) < kMaskIsFree) ||
                             cost(inner.roots) < kWorthPlainProducts * cost(values));

    auto has_more = [&] { return w_.compare("slt", w_.load(counter, DType::I64), length); };
    auto general = [&] {
      const Value first = w_.load(counter, DType::I64);
      const std::optional<Value> tail = has_tail ? std::optional(length) : std::nullopt;
      lanes_.scoped([&] {
        commit(nest_.stores, compute(nest_.stores, values_of(nest_.stores), first, tail));
      });
      advance(counter, width_);
    };
    if (wants_fast && has_few_end_vectors(end_whole - first_whole)) {
      w_.when(is_interior,
              [&] { whole_row(inner, counter, first_whole * width_, end_whole * width_); });
      return w_.when(has_more(), [&] { w_.repeat([&] { return general(), has_more(); }); });
    }
    const Value begin = lanes_(integer(side.low) - interior_.origin[last_]);
    const Value end =
        w_.intrinsic("smin", {length, lanes_(integer(side.high + 1) - interior_.origin[last_])});
    w_.repeat([&] {
      if (!wants_fast) return general(), has_more();
      const Value first = w_.load(counter, DType::I64);
      const Value has_begun = w_.binary("and", is_interior, w_.compare("sge", first, begin));
      w_.when(w_.binary("and", has_begun, has_room(first, end)), [&] {
        until_wrong([&](const std::string& wrong) { inner_vectors(inner, counter, end, wrong); });
      });
      w_.when(has_more(), general);
      return has_more();
    });
  }

  [[nodiscard]] bool has_few_end_vectors(int64_t inner_vectors) const {
    const Extent& extent = nest_.domain[last_];
    const int64_t vectors = divide_up(extent.bound, width_), ends = vectors - inner_vectors;
    return w_.style() == Style::Peeled && last_ > 0 && width_ > 1 && !extent.length &&
           is_constant(interior_.origin[last_], 0) && ends <= kMostEndVectors &&
           vectors <= ends * kShareOfEnds && cost(values_of(interior_.stores)) < kMostPeeledCost;
  }

  /// A row that crosses the interior, up to where a speculation goes wrong. The vectors outside
  /// `begin` and `end` are written out one by one, which makes their masks constants.
  void whole_row(const Speculation& inner, const std::string& counter, int64_t begin, int64_t end) {
    const Speculation outer(nest_.stores, last_);
    const int64_t length = nest_.domain[last_].bound;
    until_wrong([&](const std::string& wrong) {
      auto end_vector = [&](int64_t first) {
        lanes_.scoped([&] {
          for (const Expr& fact : interior_.row_facts) lanes_.bind(fact, lanes_(boolean(true)));
          const bool is_short = first + width_ > length;
          speculate(outer, int_literal(first),
                    is_short ? std::optional(int_literal(length)) : std::nullopt, wrong);
        });
        advance(counter, width_);
      };
      for (int64_t first = 0; first < begin; first += width_) end_vector(first);
      inner_vectors(inner, counter, int_literal(end), wrong);
      for (int64_t first = end; first < length; first += width_) end_vector(first);
    });
  }

  /// One or more vectors of the interior, for as long as they fit before `end`.
  void inner_vectors(const Speculation& inner, const std::string& counter, const Value& end,
                     const std::string& wrong) {
    SlidingLoads sliding(inner.roots, inner.stores, last_, width_);
    auto enter = [&] {
      const Value first = w_.load(counter, DType::I64);
      lanes_.enter(inner.stores, first, std::nullopt);
      return first;
    };
    lanes_.scoped([&] {
      hoist(inner.stores, last_);
      std::optional<LookAhead> ahead;
      if (interior_.box[last_].length() >= kVectorsToLookAhead * width_) {
        ahead.emplace(w_, lanes_, inner.roots, last_, width_);
        ahead->start(w_.load(counter, DType::I64));
      }
      lanes_.scoped([&] { enter(), sliding.open(w_, lanes_); });
      w_.repeat([&] {
        // First, for it evaluates loads at the next vector, which must not be bound to this one.
        if (ahead) ahead->advance(w_.load(counter, DType::I64), end);
        const Value first = enter();
        sliding.advance(w_, lanes_);
        speculate(inner, first, std::nullopt, wrong);
        return has_room(advance(counter, width_), end);
      });
    });
  }

  Value has_room(const Value& first, const Value& end) {
    return w_.compare("sle", w_.binary("add nsw", first, int_literal(width_)), end);
  }

  /// Gives `emit` the label of what follows it.
  void until_wrong(const std::function<void(const std::string&)>& emit) {
    const std::string after = w_.new_label();
    emit(after);
    w_.jump(after);
    w_.start(after);
  }

  /// Runs one vector, or else jumps to `wrong` with nothing stored.
  void speculate(const Speculation& quick, const Value& first, std::optional<Value> end,
                 const std::string& wrong) {
    const std::vector<Value> found = compute(quick.stores, quick.roots, first, std::move(end));
    Value is_wrong = w_.splat(lanes_(~quick.shared.is_accurate), width_);
    for (size_t s = 0; s < found.size(); ++s) {
      if (quick.roots[s] == quick.shared.roots[s]) continue;
      is_wrong = w_.binary("or", is_wrong, w_.compare("uno", found[s], found[s]));
    }
    if (quick.roots != values_of(quick.stores)) w_.leave_rarely(w_.any(is_wrong), wrong);
    commit(quick.stores, found);
  }

  /// One vector of each of `roots`, and all else that `stores` read before any of them writes.
  std::vector<Value> compute(const std::vector<Store>& stores, const Exprs& roots,
                             const Value& first, std::optional<Value> end) {
    lanes_.enter(stores, first, std::move(end));
    for (const auto& [access, ahead] : streams_.prefetched) lanes_.prefetch(access, ahead);
    std::vector<Value> values;
    for (size_t s = 0; s < stores.size(); ++s) {
      values.push_back(w_.splat(lanes_(roots[s]), width_));
      for (const Node* read : stores[s].target->loads) {
        if (read != stores[s].target.get()) lanes_(Expr(read));
      }
    }
    return values;
  }

  void commit(const std::vector<Store>& stores, const std::vector<Value>& values) {
    std::vector<bool> is_stored(stores.size());
    for (const Record& record : records_written(stores, nest_.domain, width_, w_.target())) {
      std::vector<Value> fields;
      size_t s = 0;
      for (const Record::Field& field : record.fields) {
        s = std::ranges::find(stores, field.access, &Store::target) - stores.begin();
        fields.push_back(values[s]);
        is_stored[s] = true;
      }
      lanes_.store(record, stores[s].mode, fields);
    }
    for (size_t s = 0; s < stores.size(); ++s) {
      if (is_stored[s]) continue;
      if (accumulators_.contains(s)) {
        accumulate(accumulators_.at(s), stores[s], values[s]);
      } else if (streams_.uncached.contains(stores[s].buffer())) {
        lanes_.store_past_cache(stores[s].target, values[s]);
      } else {
        lanes_.store(stores[s].target, stores[s].mode, values[s]);
      }
    }
  }

  void accumulate(const Accumulator& accumulator, const Store& store, Value value) {
    if (value.dtype != accumulator.dtype) value = w_.convert("fpext", value, accumulator.dtype);
    const Value old = w_.load(accumulator.slot, accumulator.dtype, width_);
    const Value sum = emit_operation(w_, combiner(store.mode), {old, value}, store.target->relaxed);
    w_.store(lanes_.mask() ? w_.select(*lanes_.mask(), sum, old) : sum, accumulator.slot);
  }

  const Assign nest_;
  const size_t last_;
  const int width_;
  const Interior interior_;
  const TapeStreams streams_;
  Writer w_;
  Lanes::Pointers pointers_;
  Lanes lanes_;
  std::map<size_t, Accumulator> accumulators_;  ///< by store
};

}  // namespace

bool is_inlined(const Assign& assign) { return point_count(assign.domain) <= kInlinedPoints; }

std::string declare_parameters(const Assign& nest, const BufferSet& aliases, Kernel& kernel,
                               Lanes::Pointers& pointers, Lanes& lanes) {
  Exprs reads = values_of(nest.stores);
  auto add_pointer = [&](const Buffer& buffer) {
    const std::string name = "%p" + std::to_string(kernel.pointers.size());
    if (pointers.try_emplace(buffer, name).second) kernel.pointers.push_back(buffer);
  };
  for (const Store& store : nest.stores) {
    add_pointer(store.buffer());
    reads.insert(reads.end(), store.target->operands.begin(), store.target->operands.end());
  }
  for (const Extent& extent : nest.domain) reads.push_back(length_of(extent));

  std::string by_value, parameters;
  for (const Expr& node : post_order(reads)) {
    if (node->op != Op::Load) continue;
    if (!node->operands.empty()) {
      add_pointer(node->buffer);
      continue;
    }
    const Value value{"%r" + std::to_string(kernel.registers.size()), node->dtype};
    kernel.registers.push_back(node->buffer);
    lanes.bind(node, value);
    by_value += ", " + value.typed();
  }
  for (const Buffer& buffer : kernel.pointers) {
    parameters += parameters.empty() ? "ptr " : ", ptr ";
    parameters += (aliases.contains(buffer) ? "" : "noalias ") + pointers.at(buffer);
  }
  return parameters + by_value + (nest.parts > 1 ? ", i64 %begin, i64 %end" : "");
}

Kernel emit_kernel(const Assign& assign, const BufferSet& aliases, ModuleText& module,
                   Style style) {
  return KernelWriter(assign, module, style).write(aliases);
}

std::string emit_task(const Assign& assign, const KernelCall& call, ModuleText& module) {
  Writer w(module);
  const Value part = w.convert("sext", {"%part", DType::I32}, DType::I64);
  Arguments arguments;
  auto unpack = [&](const std::string& type) {
    const std::string cell =
        w.element_pointer("%cells", DType::I64, int_literal(std::ssize(arguments)));
    arguments.emplace_back(type, w.named("load " + type + ", ptr " + cell));
  };
  for (const auto& [type, literal] : call.constants) unpack(type);
  for (size_t k = 0; k < call.pointers.size(); ++k) unpack("ptr");
  for (const Buffer& buffer : call.registers) {
    unpack(type_of(buffer->dtype));
    if (buffer == assign.part) arguments.back().second = part.text;
  }
  const int64_t rows = assign.domain[0].bound, unit = assign.domain.size() == 1 ? kRowsPerPart : 1;
  for (const Value& boundary : {part, w.binary("add", part, int_literal(1))}) {
    const Value units = w.binary("mul", boundary, int_literal((rows + unit - 1) / unit));
    const Value row =
        w.binary("mul", w.binary("udiv", units, int_literal(assign.parts)), int_literal(unit));
    arguments.emplace_back("i64", w.intrinsic("smin", {row, int_literal(rows)}).text);
  }
  w.call_defined(call.name, arguments);
  w.line("ret void");
  return "(ptr %cells, i32 %part) #0 " + w.finish();
}

}  // namespace pyad::codegen
