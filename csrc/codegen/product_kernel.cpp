#include "codegen/product_kernel.h"

#include "codegen/lanes.h"
#include "codegen/product_plan.h"
#include "codegen/sharing.h"
#include "codegen/shuffles.h"
#include "codegen/strided_vectors.h"
#include "ir/linear.h"
#include "passes/plan_memory.h"

namespace pyad::codegen {
namespace {

using namespace ir;

/// The domain of one part of a statement. If the parts differ, axis 0 has the length `rows`.
Domain domain_of_part(const Assign& assign, const Expr& rows) {
  Domain domain = assign.domain;
  auto& [bound, length] = domain[0];
  if (assign.parts > 1 && (length || bound % assign.parts != 0)) length = rows;
  bound = (bound + assign.parts - 1) / assign.parts;
  return domain;
}

/// Products with one shape of tile share a kernel, since each takes long to compile. So whatever
/// else may differ between them is a marked constant, which LLVM folds if they all agree on it.
class ProductWriter {
 public:
  ProductWriter(const Assign& assign, bool overwrites, ModuleText& module)
      : assign_(assign),
        product_(as_tiled_product(assign).value()),
        domain_(domain_of_part(assign, part_rows_)),
        plan_(plan_product(product_, domain_, module.target, module.tiles)),
        dtype_(product_.c->dtype),
        overwrites_(overwrites),
        w_(module),
        scalars_(w_, pointers_, domain_, 1) {}

  Kernel write() {
    Kernel kernel;
    Assign oriented = assign_;
    oriented.store().value = apply(Op::Product, {plan_.operands[A], plan_.operands[B]});
    const std::string parameters = declare_parameters(oriented, {}, kernel, pointers_, scalars_);
    const Place start = locate_operands();
    Value has_points = int_literal(1, DType::Bool);
    for (const Extent& extent : domain_) {
      if (!extent.length && extent.bound > 0) continue;
      const Value length = scalars_(length_of(extent));
      has_points = w_.binary("and", has_points, less_than(int_literal(0), length));
    }
    w_.when(has_points, [&] { run_blocks(start); });
    w_.line("ret void");
    kernel.text = "(" + parameters + ") noinline #0 " + w_.finish();
    return kernel;
  }

 private:
  using enum ProductPlan::Operand;
  using Axis = ProductPlan::Axis;
  using Place = std::array<std::string, 4>;  ///< a pointer into each operand
  using Values = std::vector<Value>;

  /// The part of an axis that is in the present block.
  struct Range {
    const Axis* axis;
    Value count;
  };
  using Ranges = std::vector<Range>;

  struct Panel {
    Ranges summed;
    Value columns;
    Values masks;    ///< for each vector
    Value is_unset;  ///< whether the target holds nothing yet
  };

  static Value shared(int64_t number) { return marked(int_literal(number)); }
  Value flag(bool is_set) { return w_.compare("ne", shared(is_set), int_literal(0)); }
  Value less_than(const Value& a, const Value& b) { return w_.compare("slt", a, b); }
  Value plus(const Value& a, int64_t b) { return w_.binary("add nsw", a, int_literal(b)); }
  Value at_most(const Value& a, const Value& b) { return w_.intrinsic("smin", {a, b}); }

  /// How many of the `most` points from `i` on are below `end`. That is all, if `is_known_whole`.
  Value count_from(const Value& i, const Value& end, const Value& most, bool is_known_whole) {
    const Value count = at_most(most, w_.binary("sub nsw", end, i));
    return w_.select(flag(is_known_whole), most, count);
  }

  std::string stepped(const std::string& pointer, const Value& steps, int64_t stride) {
    if (stride == 0) return pointer;
    return w_.element_pointer(pointer, dtype_, w_.binary("mul nsw", steps, shared(stride)));
  }

  std::string stepped(const std::string& pointer, int64_t elements) {
    return elements ? w_.element_pointer(pointer, dtype_, int_literal(elements)) : pointer;
  }

  Place stepped(Place place, const Value& steps, const Axis& axis, bool moves_packed = true) {
    for (size_t k = 0; k < place.size(); ++k) {
      if (k != Packed || moves_packed) place[k] = stepped(place[k], steps, axis.strides[k]);
    }
    return place;
  }

  std::string vector_slots(int64_t elements) {
    return w_.stack_slot("[" + std::to_string(elements) + " x " + type_of(dtype_) + "], align 64");
  }

  Place locate_operands() {
    Place start;
    Value begin = int_literal(0);
    if (assign_.parts > 1) {
      begin = {"%begin", DType::I64};
      const Value end = at_most({"%end", DType::I64}, scalars_(length_of(assign_.domain[0])));
      scalars_.bind(part_rows_, w_.binary("sub nsw", end, begin));
    }
    for (size_t k : {A, B, C}) {
      const Linear at = address(plan_.operands[k]);
      const Linear moving = at.only([](const Expr& atom) { return atom->axes != 0; });
      const std::string first = w_.element_pointer(pointers_.at(plan_.operands[k]->buffer), dtype_,
                                                   scalars_((at - moving).expr()));
      start[k] = stepped(first, begin, assign_.parts > 1 ? at.factor_of(axis(0)) : 0);
    }
    if (plan_.packed_size) start[Packed] = vector_slots(plan_.packed_size);
    return start;
  }

  /// Runs `body` at 0, `step` and so on below `end`, which is positive.
  void count_to(const Value& end, const Value& step,
                const std::function<void(const Value&)>& body) {
    const std::string counter = w_.stack_slot("i64");
    w_.store(int_literal(0), counter);
    w_.repeat([&] {
      const Value i = w_.load(counter, DType::I64), next = w_.binary("add nsw", i, step);
      scalars_.scoped([&] { body(i); });
      w_.store(next, counter);
      return less_than(next, end);
    });
  }

  /// Runs `body` on each block of the axes, and tells it whether that is the first.
  using BlockBody = std::function<void(const Place&, const Ranges&, const Value& is_first)>;
  void for_blocks(std::span<const Axis> axes, const Place& place, const BlockBody& body,
                  const Ranges& ranges = {}, const Value& is_first = int_literal(1, DType::Bool)) {
    if (axes.empty()) return body(place, ranges, is_first);
    const Axis& axis = axes.front();
    const Value length = scalars_(axis.length), block = shared(axis.block);
    count_to(length, block, [&](const Value& i) {
      Ranges more = ranges;
      more.push_back({&axis, count_from(i, length, block, axis.is_multiple_of(axis.block))});
      const Value is_still_first = w_.binary("and", is_first, w_.compare("eq", i, int_literal(0)));
      for_blocks(axes.subspan(1), stepped(place, i, axis, false), body, more, is_still_first);
    });
  }

  void for_points(std::span<const Range> ranges, const Place& place,
                  const std::function<void(const Place&)>& body) {
    if (ranges.empty()) return body(place);
    if (ranges[0].axis->block == 1) return for_points(ranges.subspan(1), place, body);
    count_to(ranges[0].count, int_literal(1), [&](const Value& i) {
      for_points(ranges.subspan(1), stepped(place, i, *ranges[0].axis), body);
    });
  }

  static std::span<const Range> all_but_last(const Ranges& ranges) {
    return std::span(ranges).first(ranges.size() - 1);
  }

  void run_blocks(const Place& start) {
    for_blocks(plan_.outer, start, [&](const Place& matrix, const Ranges&, const Value&) {
      for_blocks(plan_.rows, matrix, [&](const Place& band, const Ranges& rows, const Value&) {
        for_blocks(plan_.summed, band,
                   [&](const Place& block, const Ranges& summed, const Value& is_first) {
                     const Value is_unset = w_.binary("and", is_first, flag(overwrites_));
                     run_panels(block, rows, summed, is_unset);
                   });
      });
    });
  }

  /// The lanes that are below `end` in a vector that begins at `first`.
  Value lanes_below(const Value& end, const Value& first, bool is_known_whole) {
    const Value count = count_from(first, end, int_literal(plan_.lanes), is_known_whole);
    std::string positions;
    for (int k = 0; k < plan_.lanes; ++k) positions += (k ? ", i32 " : "<i32 ") + std::to_string(k);
    return less_than({positions + ">", DType::I32, plan_.lanes},
                     w_.splat(w_.convert("trunc", count, DType::I32), plan_.lanes));
  }

  void run_panels(const Place& block, const Ranges& rows, const Ranges& summed,
                  const Value& is_unset) {
    const Axis& columns = plan_.columns;
    const int64_t always_there = columns.is_static() ? (columns.bound - 1) % columns.block + 1 : 1;
    for_blocks({&columns, 1}, block, [&](const Place& corner, const Ranges& range, const Value&) {
      Panel panel{summed, range[0].count, {}, is_unset};
      for (int64_t first = 0; first < columns.block; first += plan_.lanes) {
        const bool is_whole = first + plan_.lanes <= always_there;
        panel.masks.push_back(lanes_below(panel.columns, int_literal(first), is_whole));
      }
      if (plan_.packed_size) {
        w_.when(
            flag(plan_.transposes), [&] { pack_transposed(corner, panel); },
            [&] { pack(corner, panel); });
      }
      const Range& tiled = rows.back();
      const Value full = int_literal(plan_.tile_rows);
      for_points(all_but_last(rows), corner, [&](const Place& top) {
        count_to(tiled.count, full, [&](const Value& i) {
          run_tile(stepped(top, i, *tiled.axis), panel,
                   count_from(i, tiled.count, full, tiled.axis->is_multiple_of(plan_.tile_rows)));
        });
      });
    });
  }

  /// The panel's vectors of `operand`, which is B or C.
  StridedVector vector_of(const Place& place, size_t operand, const Panel& panel, int v) {
    // For a panel that is transposed, this is in the branch that never runs.
    const int64_t stride = operand == B && plan_.transposes ? 1 : plan_.columns.strides[operand];
    return {stepped(place[operand], v * plan_.lanes * stride), stride, dtype_, plan_.lanes,
            panel.masks[static_cast<size_t>(v)]};
  }

  void pack(const Place& corner, const Panel& panel) {
    for_points(panel.summed, corner, [&](const Place& row) {
      when_prefetching(B, [&] { prefetch(row, B); });
      for (int v = 0; v < plan_.tile_vectors; ++v)
        w_.store(vector_of(row, B, panel, v).load(w_), stepped(row[Packed], v * plan_.lanes));
    });
  }

  void pack_transposed(const Place& corner, const Panel& panel) {
    const Range& depth = panel.summed.back();
    const Value last_column = plus(panel.columns, -1), side = int_literal(plan_.lanes);
    auto pack_square = [&](const Place& row, const Value& column, const Value& mask) {
      Values square;
      for (int k = 0; k < plan_.lanes; ++k) {
        const Value source = at_most(plus(column, k), last_column);
        const std::string from = stepped(row[B], source, plan_.columns.strides[B]);
        square.push_back(StridedVector{from, 1, dtype_, plan_.lanes, mask}.load(w_));
      }
      const std::string to = stepped(row[Packed], column, 1);
      for (int64_t k = 0; const Value& vector : transposed(w_, std::move(square)))
        w_.store(vector, stepped(to, k++ * plan_.columns.block));
    };
    for_points(all_but_last(panel.summed), corner, [&](const Place& top) {
      count_to(int_literal(plan_.columns.block), side, [&](const Value& column) {
        count_to(depth.count, side, [&](const Value& k) {
          pack_square(stepped(top, k, *depth.axis), column,
                      lanes_below(depth.count, k, depth.axis->is_multiple_of(plan_.lanes)));
        });
      });
    });
  }

  /// The sums over the block for rows that are these many steps from `corner`, row by row.
  Values sum_rows(const Place& corner, const Panel& panel, const Values& rows, bool is_strong) {
    const Value zeros = float_literal(0, dtype_, plan_.lanes);
    std::vector<std::string> slots(rows.size() * panel.masks.size());
    for (std::string& slot : slots) w_.store(zeros, slot = w_.stack_slot(zeros.type()));
    for_points(panel.summed, corner, [&](const Place& point) {
      Values b;
      when_prefetching(A, [&] { prefetch(point, A); });
      if (!plan_.packed_size) when_prefetching(B, [&] { prefetch(point, B); });
      for (int v = 0; v < plan_.tile_vectors; ++v) {
        b.push_back(plan_.packed_size
                        ? w_.load(stepped(point[Packed], v * plan_.lanes), dtype_, plan_.lanes)
                        : vector_of(point, B, panel, v).load(w_));
      }
      auto slot = slots.begin();
      for (const Value& row : rows) {
        const std::string element = stepped(point[A], row, plan_.rows.back().strides[A]);
        const Value a = w_.splat(w_.load(element, dtype_), plan_.lanes);
        for (const Value& vector : b) {
          w_.store(add_product(w_.load(*slot, dtype_, plan_.lanes), a, vector, is_strong), *slot);
          ++slot;
        }
      }
    });
    Values sums;
    for (const std::string& slot : slots) sums.push_back(w_.load(slot, dtype_, plan_.lanes));
    return sums;
  }

  Value add_product(const Value& sum, const Value& a, const Value& b, bool is_strong) {
    // A matrix product is fused in BLAS too. Any other primal product is rounded, as in NumPy.
    const bool may_fuse = product_.multiply == Op::Product || product_.c->relaxed;
    if (may_fuse && !is_strong && w_.target().has_fma) return w_.intrinsic("fma", {a, b, sum});
    return w_.binary("fadd", sum, emit_operation(w_, is_strong ? Op::Mul0 : Op::Multiply, {a, b}));
  }

  /// One tile. Where it has fewer than its full `count` of rows, the last is summed in place of the
  /// others, so that there is one body for all tiles.
  void run_tile(const Place& corner, const Panel& panel, const Value& count) {
    const Axis& axis = plan_.rows.back();
    Values rows;
    const Value last_row = plus(count, -1);
    for (int r = 0; r < plan_.tile_rows; ++r)
      rows.push_back(r ? at_most(int_literal(r), last_row) : int_literal(0));
    when_prefetching(C, [&] {
      count_to(count, int_literal(1),
               [&](const Value& r) { prefetch(stepped(corner, r, axis), C); });
    });
    const std::string tile = vector_slots(plan_.tile_rows * plan_.columns.block);
    auto keep = [&](const Values& sums, const std::string& to) {
      for (int64_t k = 0; const Value& sum : sums) w_.store(sum, stepped(to, k++ * plan_.lanes));
    };
    keep(sum_rows(corner, panel, rows, false), tile);
    count_to(count, int_literal(1), [&](const Value& r) {
      const Place row = stepped(corner, r, axis);
      const std::string sums = stepped(tile, r, plan_.columns.block);
      if (product_.multiply == Op::Mul0) {
        // Strong zeros change only what would otherwise be a NaN.
        w_.rarely(has_nan(sums), [&] { keep(sum_rows(row, panel, {int_literal(0)}, true), sums); });
      }
      w_.when(
          panel.is_unset, [&] { store_row(row, panel, sums, false); },
          [&] { store_row(row, panel, sums, true); });
    });
  }

  void when_prefetching(size_t operand, const std::function<void()>& then) {
    w_.when(flag(plan_.prefetches[operand].has_value()), then);
  }

  /// Asks for what a tile will take from one row of an operand.
  void prefetch(const Place& row, size_t operand) {
    const std::string first =
        w_.element_pointer(row[operand], dtype_, shared(plan_.prefetches[operand].value_or(0)));
    const char* locality = operand == C ? "3" : "2";  // the factors would crowd the first cache
    const int64_t width = operand == A ? 1 : plan_.columns.block;
    for (int64_t j = 0; j < width; j += passes::kCacheLine / size_of(dtype_)) {
      w_.call("void", "llvm.prefetch.p0",
              {{"ptr", stepped(first, j)}, {"i32", "0"}, {"i32", locality}, {"i32", "1"}});
    }
  }

  Value has_nan(const std::string& sums) {
    Value found = int_literal(0, DType::Bool, plan_.lanes);
    for (int v = 0; v < plan_.tile_vectors; ++v) {
      const Value sum = w_.load(stepped(sums, v * plan_.lanes), dtype_, plan_.lanes);
      found = w_.binary("or", found, w_.compare("uno", sum, sum));
    }
    return w_.any(found);
  }

  void store_row(const Place& row, const Panel& panel, const std::string& sums, bool adds) {
    const Value sign =
        w_.splat(marked(float_literal(product_.is_negated ? -1 : 1, dtype_)), plan_.lanes);
    for (int v = 0; v < plan_.tile_vectors; ++v) {
      const StridedVector target = vector_of(row, C, panel, v);
      const Value old = adds ? target.load(w_) : float_literal(0, dtype_, plan_.lanes);
      const Value sum = w_.load(stepped(sums, v * plan_.lanes), dtype_, plan_.lanes);
      target.store(w_, w_.binary("fadd", old, w_.binary("fmul", sum, sign)));
    }
  }

  const Assign& assign_;
  const Contraction product_;
  const Expr part_rows_ = load(local("rows", DType::I64));
  const Domain domain_;
  const ProductPlan plan_;
  const DType dtype_;
  const bool overwrites_;
  Writer w_;
  Lanes::Pointers pointers_;
  Lanes scalars_;
};

}  // namespace

bool is_needless_fill(const Statement& fill, const Statement& next) {
  const auto *zeros = fill.as<Assign>(), *product = next.as<Assign>();
  return zeros && product && zeros->stores.size() == 1 &&
         clears_target_of(zeros->store(), zeros->domain, *product);
}

Kernel emit_product_kernel(const Assign& assign, bool overwrites, ModuleText& module) {
  return ProductWriter(assign, overwrites, module).write();
}

}  // namespace pyad::codegen
