#include "codegen/lanes.h"

#include <numeric>

#include "codegen/shuffles.h"
#include "ir/access.h"
#include "ir/loop_nest.h"
#include "passes/plan_memory.h"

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

void fetch(Writer& w, const std::string& pointer) {
  w.call("void", "llvm.prefetch.p0", {{"ptr", pointer}, {"i32", "0"}, {"i32", "3"}, {"i32", "1"}});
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

void Lanes::enter(const std::vector<Store>& stores, Value first, std::optional<Value> end) {
  records_ = records_read(stores, axis_, width_);
  first_ = std::move(first);
  end_ = std::move(end);
  mask_.reset();
  if (!end_) return;
  const Value lanes = positions(first_);
  mask_ = writer_.compare("slt", lanes, writer_.splat(*end_, width_));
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

/// Vector `k` of those that hold the lanes' records; nothing if it has no field. A store touches no
/// gap. A load may, but not the one after the last record, for the array may end there.
std::optional<Lanes::Run> Lanes::run_in(const Record& record, int k, bool is_store) {
  const int pitch = record.pitch(width_);
  std::string flags;
  bool has_field = false, is_whole = true;
  for (int position = k * width_; position < (k + 1) * width_; ++position) {
    const bool is_field = record.has_field_at(position % pitch);
    const bool is_between =
        position % pitch < record.span() || (record.is_dense() && position / pitch < width_ - 1);
    const bool is_touched = is_field || (!is_store && is_between);
    has_field |= is_field;
    is_whole &= is_touched;
    flags += (flags.empty() ? "<" : ", ") + int_literal(is_touched, DType::Bool).typed();
  }
  if (!has_field) return std::nullopt;

  const Value stride = int_literal(record.stride);
  const int64_t offset = k * width_ / pitch * record.stride + k * width_ % pitch;
  Mask mask;
  if (!is_whole) mask = Value{flags + ">", DType::Bool, width_};
  if (end_) {
    const Value to_end = writer_.binary("mul", writer_.binary("sub", *end_, first_), stride);
    const Value room =
        writer_.binary("add", to_end, int_literal(record.span() - record.stride - offset));
    const Value lanes = positions(int_literal(0));
    mask = both(mask, writer_.compare("slt", lanes, writer_.splat(room, width_)));
  }
  const Value start = (*this)(record.start);
  const Value first = writer_.binary("add", start, writer_.binary("mul", first_, stride));
  const Buffer& buffer = record.fields[0].access->buffer;
  auto pointer_at = [&](int64_t distance) {
    return writer_.element_pointer(pointers_.at(buffer), buffer->dtype,
                                   writer_.binary("add", first, int_literal(distance)));
  };
  // Among so many shuffles, a processor has too few loads under way to keep memory busy.
  constexpr int64_t kCachedBytes = 1 << 20, kBytesAhead = 2048;
  const int64_t size = size_of(buffer->dtype);
  if (record.is_dense() && buffer->bytes() >= kCachedBytes &&
      offset * size % passes::kCacheLine == 0)
    fetch(writer_, pointer_at(offset + kBytesAhead / size));
  return Run{pointer_at(offset), mask, Run::Forward};
}

void Lanes::load_fields(const Record& record) {
  auto from_memory = [&](int k) -> std::optional<Value> {
    const std::optional<Run> run = run_in(record, k, false);
    if (!run) return std::nullopt;
    return read(*run, record.fields[0].access->dtype, {});
  };
  const Vectors by_field = deinterleave(writer_, from_memory, record.pitch(width_), width_);
  for (const auto& [access, offset] : record.fields) bind(access, by_field(offset).value());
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

void Lanes::update(const Run& run, const Expr& target, Mode mode, const Value& value) {
  if (mode == Mode::Set) return write(run, value);
  const Value old = read(run, target->dtype, {});
  write(run, emit_operation(writer_, combiner(mode), {old, value}, target->relaxed));
}

Value Lanes::scalar_load(const Expr& load) {
  Expr where = address(load).expr();
  if (load->guarded) where = select(is_inside(load), where, integer(0));
  const std::string pointer =
      writer_.element_pointer(pointers_.at(load->buffer), load->dtype, (*this)(where));
  return writer_.load(pointer, load->dtype);
}

void Lanes::prefetch(const Expr& access, int64_t distance) {
  const auto strided = as_strided(access, axis_);
  if (!strided || strided->stride != 1) return;
  const Value ahead = (*this)(strided->start + integer(distance));
  const std::string pointer = writer_.element_pointer(pointers_.at(access->buffer), access->dtype,
                                                      writer_.binary("add", ahead, first_));
  fetch(writer_, pointer);
}

Value Lanes::leaf(const Expr& e) {
  if (e->op == Op::Axis) return positions(first_);
  if (width_ == 1 || !(e->axes >> axis_ & 1)) return scalar_load(e);
  for (const Record& record : records_) {
    if (!std::ranges::count(record.fields, e, &Record::Field::access)) continue;
    load_fields(record);
    return (*this)(e);
  }
  std::optional<Value> value;
  for (const Run& run : runs_of(e)) value = read(run, e->dtype, value);
  return *value;
}

void Lanes::store(const Expr& target, Mode mode, Value value) {
  if (value.lanes > 1) {
    for (const Run& run : runs_of(target)) update(run, target, mode, value);
    return;
  }
  const Value offset = (*this)(address(target).expr());
  const std::string pointer =
      writer_.element_pointer(pointers_.at(target->buffer), target->dtype, offset);
  auto store_one = [&] {
    if (mode != Mode::Set) {
      const Value old = writer_.load(pointer, target->dtype);
      value = emit_operation(writer_, combiner(mode), {old, value}, target->relaxed);
    }
    writer_.store(value, pointer);
  };
  target->guarded ? writer_.when((*this)(is_inside(target)), store_one) : store_one();
}

void Lanes::store_past_cache(const Expr& target, const Value& value) {
  Expr is_in = boolean(true);
  for (size_t d = 0; target->guarded && d < target->operands.size(); ++d) {
    if (!(target[d]->axes >> axis_) &&
        !bounds_in(target[d], domain_).within(0, indexed_length(target, d)))
      is_in = is_in & in_range(target[d], 0, indexed_length(target, d));
  }
  Value is_whole = (*this)(is_in);
  if (end_) {
    const Value next = writer_.binary("add", first_, int_literal(width_));
    is_whole = writer_.binary("and", is_whole, writer_.compare("sle", next, *end_));
  }
  const Run run = runs_of(target).front();
  const std::string bytes = std::to_string(width_ * size_of(value.dtype));
  writer_.when(
      is_whole,
      [&] {
        writer_.line("store " + value.typed() + ", ptr " + run.pointer + ", align " + bytes +
                     ", !nontemporal !{i32 1}");
      },
      [&] {
        if (end_) write(run, value);
      });
}

void Lanes::store(const Record& record, Mode mode, const std::vector<Value>& values) {
  auto at_offset = [&](int offset) -> std::optional<Value> {
    const auto field = std::ranges::find(record.fields, offset, &Record::Field::offset);
    if (field == record.fields.end()) return std::nullopt;
    return values[static_cast<size_t>(field - record.fields.begin())];
  };
  const int pitch = record.pitch(width_);
  const Vectors for_memory = interleave(writer_, at_offset, pitch, width_);
  for (int k = 0; k < pitch; ++k) {
    if (const auto run = run_in(record, k, true))
      update(*run, record.fields[0].access, mode, for_memory(k).value());
  }
}

}  // namespace pyad::codegen
