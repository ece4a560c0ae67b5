#include "codegen/lanes.h"

#include <numeric>

#include "ir/access.h"
#include "ir/loop_nest.h"

namespace pyad::codegen {

using namespace ir;

namespace {

/// An address that is `start + wrap(shift + axis, period)`: two runs of adjacent elements.
struct Rolled {
  Expr start, wrap, shift;
};

std::optional<Rolled> as_rolled(const Expr& access, size_t k) {
  const Linear at = address(access);
  const Linear moving = at.only([&](const Expr& atom) { return atom->axes >> k & 1; });
  if (moving.terms.size() != 1 || moving.terms[0].factor != 1) return std::nullopt;
  const Expr& wrap = moving.terms[0].atom;
  if (wrap->op != Op::Wrap || wrap[1]->axes) return std::nullopt;
  Expr shift = wrap[0] - axis(k);
  if (shift->axes >> k & 1) return std::nullopt;
  return Rolled{(at - moving).expr(), wrap, std::move(shift)};
}

}  // namespace

bool Lanes::can_store(const Store& store, const Domain& domain) {
  const size_t k = domain.size() - 1;
  if (!(store.target->axes >> k & 1)) return store.mode != Mode::Set;
  if (store.mode == Mode::Set) return true;  // a scatter writes its lanes in order
  const auto strided = as_strided(store.target, k);
  const auto rolled = as_rolled(store.target, k);
  return (strided && strided->stride != 0) ||
         (rolled && rolled->wrap[1]->bounds.low >= domain[k].bound);
}

void Lanes::enter(Value first, std::optional<Value> mask) {
  first_ = std::move(first);
  mask_ = std::move(mask);
}

Value Lanes::positions(const Value& first) {
  if (width_ == 1) return first;
  std::string steps;
  for (int k = 0; k < width_; ++k) steps += (k ? ", i64 " : "<i64 ") + std::to_string(k);
  return writer_.binary("add", writer_.splat(first, width_), {steps + ">", DType::I64, width_});
}

Lanes::Mask Lanes::both(const Mask& a, const Value& b) {
  const Value wide = writer_.splat(b, width_);
  return a ? writer_.binary("and", *a, wide) : wide;
}

std::vector<Lanes::Run> Lanes::runs_of(const Expr& access) {
  Mask mask = mask_;
  if (access->guarded) {
    for (size_t d = 0; d < access->operands.size(); ++d) {
      const int64_t length = indexed_length(access, d);
      if (bounds_in(access[d], domain_).within(0, length)) continue;
      mask = both(mask, (*this)(in_range(access[d], 0, length)));
    }
  }
  const std::string& base = pointers_.at(access->buffer);
  auto pointer = [&](const Expr& start, const char* step) {
    return writer_.element_pointer(base, access->dtype,
                                   writer_.binary(step, (*this)(start), first_));
  };
  if (const auto strided = as_strided(access, axis_); strided && std::abs(strided->stride) == 1) {
    if (strided->stride == 1) return {{pointer(strided->start, "add"), mask, Run::Forward}};
    return {{pointer(strided->start - integer(width_ - 1), "sub"), mask, Run::Backward}};
  }
  if (const auto rolled = as_rolled(access, axis_)) {
    const Expr start = rolled->start + rolled->shift,
               before = less(rolled->wrap[0], rolled->wrap[1]);
    const Run head{pointer(start, "add"), both(mask, (*this)(before)), Run::Forward};
    return {head,
            {pointer(start - rolled->wrap[1], "add"), both(mask, (*this)(~before)), Run::Forward}};
  }
  const Value offsets = writer_.splat((*this)(address(access).expr()), width_);
  const Value all = int_literal(1, DType::Bool, width_);
  return {
      {writer_.element_pointer(base, access->dtype, offsets), mask.value_or(all), Run::Scattered}};
}

Value Lanes::in_memory_order(const Run& run, const Value& vector) {
  if (run.order != Run::Backward) return vector;
  std::vector<int> reversed(static_cast<size_t>(width_));
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return writer_.shuffle(vector, reversed);
}

Value Lanes::read(const Run& run, DType dtype, const std::optional<Value>& elsewhere) {
  if (!run.mask) return in_memory_order(run, writer_.load(run.pointer, dtype, width_));
  Value loaded{"zeroinitializer", in_memory(dtype), width_};
  const Value mask = in_memory_order(run, *run.mask);
  const std::string count = std::to_string(width_);
  const bool is_gather = run.order == Run::Scattered;
  loaded.text =
      writer_.call(loaded.type(),
                   is_gather ? "llvm.masked.gather." + loaded.suffix() + ".v" + count + "p0"
                             : "llvm.masked.load." + loaded.suffix() + ".p0",
                   {{is_gather ? "<" + count + " x ptr>" : "ptr", run.pointer},
                    {"i32", std::to_string(size_of(dtype))},
                    {mask.type(), mask.text},
                    {loaded.type(), loaded.text}});
  if (dtype == DType::Bool)
    loaded = writer_.compare("ne", loaded, int_literal(0, loaded.dtype, width_));
  loaded = in_memory_order(run, loaded);
  return elsewhere ? writer_.select(*run.mask, loaded, *elsewhere) : loaded;
}

void Lanes::write(const Run& run, Value value) {
  value = in_memory_order(run, value);
  if (!run.mask) return writer_.store(value, run.pointer);
  if (value.dtype == DType::Bool) value = writer_.convert("zext", value, DType::U8);
  const Value mask = in_memory_order(run, *run.mask);
  const std::string count = std::to_string(width_);
  const bool is_scatter = run.order == Run::Scattered;
  writer_.call("void",
               is_scatter ? "llvm.masked.scatter." + value.suffix() + ".v" + count + "p0"
                          : "llvm.masked.store." + value.suffix() + ".p0",
               {{value.type(), value.text},
                {is_scatter ? "<" + count + " x ptr>" : "ptr", run.pointer},
                {"i32", std::to_string(size_of(value.dtype))},
                {mask.type(), mask.text}});
}

Value Lanes::scalar_load(const Expr& load) {
  Expr where = address(load).expr();
  if (load->guarded) where = select(is_inside(load), where, integer(0));
  const std::string pointer =
      writer_.element_pointer(pointers_.at(load->buffer), load->dtype, (*this)(where));
  return writer_.load(pointer, load->dtype);
}

void Lanes::prefetch(const Expr& access) {
  constexpr int64_t kBytesAhead = 1024;
  const auto strided = as_strided(access, axis_);
  if (!strided || strided->stride != 1) return;
  const Value ahead = (*this)(strided->start + integer(kBytesAhead / size_of(access->dtype)));
  const std::string pointer = writer_.element_pointer(pointers_.at(access->buffer), access->dtype,
                                                      writer_.binary("add", ahead, first_));
  writer_.call("void", "llvm.prefetch.p0",
               {{"ptr", pointer}, {"i32", "0"}, {"i32", "3"}, {"i32", "1"}});
}

Value Lanes::leaf(const Expr& e) {
  if (e->op == Op::Axis) return positions(first_);
  if (width_ == 1 || !(e->axes >> axis_ & 1)) return scalar_load(e);
  std::optional<Value> value;
  for (const Run& run : runs_of(e)) value = read(run, e->dtype, value);
  return *value;
}

void Lanes::store(const Expr& target, Mode mode, Value value) {
  auto combined = [&](const std::function<Value()>& old) {
    return mode == Mode::Set
               ? value
               : emit_operation(writer_, combiner(mode), {old(), value}, target->relaxed);
  };
  if (value.lanes == 1) {
    const Value offset = (*this)(address(target).expr());
    const std::string pointer =
        writer_.element_pointer(pointers_.at(target->buffer), target->dtype, offset);
    auto update = [&] {
      writer_.store(combined([&] { return writer_.load(pointer, target->dtype); }), pointer);
    };
    return target->guarded ? writer_.when((*this)(is_inside(target)), update) : update();
  }
  for (const Run& run : runs_of(target))
    write(run, combined([&] { return read(run, target->dtype, {}); }));
}

}  // namespace pyad::codegen
