#include "runtime/bytecode.h"

#include "ir/access.h"
#include "ir/loop_nest.h"

namespace pyad::runtime {
namespace {

using namespace ir;

/// The scratch offset of an int64 that is always zero.
constexpr uint32_t kZero = 0;
/// The address of a guarded access that is outside its buffer.
constexpr int64_t kOutside = std::numeric_limits<int64_t>::min();

template <class T>
T* at(const Machine& machine, uint32_t offset) {
  return reinterpret_cast<T*>(machine.scratch + offset);
}

/// A bool in a buffer may be any byte: the caller's arrays and unset memory promise no more.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class T>
Stored<T>* first_element(const Instruction& i, const Machine& m) {
  return static_cast<Stored<T>*>(m.pointers[i.buffer]) +
         (i.offset + *at<int64_t>(m, i.a) + i.stride * m.position);
}

void run_function(const Instruction& i, const Machine& m, int64_t n) {
  i.function(n, m.scratch + i.out, m.scratch + i.a, m.scratch + i.b, m.scratch + i.c);
}

void run_constant(const Instruction& i, const Machine& m, int64_t) {
  std::memcpy(m.scratch + i.out, &i.offset, 8);
}

void run_positions(const Instruction& i, const Machine& m, int64_t n) {
  for (int64_t k = 0; k < n; ++k) at<int64_t>(m, i.out)[k] = m.position + k;
}

template <class T>
void run_splat(const Instruction& i, const Machine& m, int64_t) {
  std::fill_n(at<T>(m, i.out), m.block_length, *at<T>(m, i.a));
}

template <class T>
void run_load(const Instruction& i, const Machine& m, int64_t n) {
  const auto* from = first_element<T>(i, m);
  T* to = at<T>(m, i.out);
  if (n == 1) {
    *to = *from;
  } else if (i.stride == 1) {
    std::copy_n(from, n, to);
  } else {
    for (int64_t k = 0; k < n; ++k) to[k] = from[k * i.stride];
  }
}

template <class T>
void run_gather(const Instruction& i, const Machine& m, int64_t n) {
  const auto* from = static_cast<const Stored<T>*>(m.pointers[i.buffer]);
  const int64_t* where = at<int64_t>(m, i.a);
  for (int64_t k = 0; k < n; ++k)
    at<T>(m, i.out)[k] = where[k] == kOutside ? T{} : T(from[where[k]]);
}

template <class T, Mode mode>
T combine(T old, T value) {
  if constexpr (mode == Mode::Add) return static_cast<T>(old + value);
  if constexpr (mode == Mode::Max) return old > value || old != old ? old : value;
  if constexpr (mode == Mode::Min) return old < value || old != old ? old : value;
  return value;
}

template <class T, Mode mode>
void run_store(const Instruction& i, const Machine& m, int64_t n) {
  auto* to = first_element<T>(i, m);
  const T* from = at<T>(m, i.b);
  if (n == 1) {
    *to = combine<T, mode>(*to, *from);
  } else if (i.stride == 1) {
    for (int64_t k = 0; k < n; ++k) to[k] = combine<T, mode>(to[k], from[k]);
  } else if (i.stride == 0 && mode == Mode::Add && std::is_floating_point_v<T>) {
    double sums[4] = {};  // wide, and in parts, for accuracy like that of NumPy's pairwise sum
    for (int64_t k = 0; k < n; ++k) sums[k % 4] += static_cast<double>(from[k]);
    // What rounding to T loses is carried to the row's next block.
    double& lost = *at<double>(m, i.out);
    const double total = (m.position ? lost : 0) + ((sums[0] + sums[1]) + (sums[2] + sums[3])) +
                         static_cast<double>(*to);
    *to = static_cast<T>(total);
    lost = std::isfinite(static_cast<double>(*to)) ? total - static_cast<double>(*to) : 0;
  } else {
    for (int64_t k = 0; k < n; ++k) to[k * i.stride] = combine<T, mode>(to[k * i.stride], from[k]);
  }
}

template <class T, Mode mode>
void run_scatter(const Instruction& i, const Machine& m, int64_t n) {
  auto* to = static_cast<Stored<T>*>(m.pointers[i.buffer]);
  for (int64_t k = 0; k < n; ++k) {
    const int64_t where = at<int64_t>(m, i.a)[k];
    if (where != kOutside) to[where] = combine<T, mode>(to[where], at<T>(m, i.b)[k]);
  }
}

using Run = decltype(Instruction::run);

Run store_function(DType dtype, Mode mode, bool is_strided) {
  return with_type(dtype, [&]<class T>(T) {
    constexpr Run kRuns[][2] = {{run_scatter<T, Mode::Set>, run_store<T, Mode::Set>},
                                {run_scatter<T, Mode::Add>, run_store<T, Mode::Add>},
                                {run_scatter<T, Mode::Max>, run_store<T, Mode::Max>},
                                {run_scatter<T, Mode::Min>, run_store<T, Mode::Min>}};
    return kRuns[static_cast<size_t>(mode)][is_strided];
  });
}

}  // namespace

Assembler::Assembler(size_t rank, const Numbering& number) : rank_(rank), number_(number) {
  code_.scratch_bytes = static_cast<uint32_t>(8 * (rank + 1));
}

uint32_t Assembler::emit(Instruction instruction, const Expr& e, bool as_block) {
  constexpr uint32_t kAlignment = 64;
  uint32_t& top = code_.scratch_bytes;
  instruction.out = as_block ? (top + kAlignment - 1) / kAlignment * kAlignment : top;
  top = instruction.out + static_cast<uint32_t>(as_block ? kBlockLength * size_of(e->dtype) : 8);
  std::vector<Instruction>& invariant = is_in_domain_ ? code_.before_rows : code_.once;
  (varies(e) ? code_.each_block : e->axes ? code_.each_row : invariant).push_back(instruction);
  return instruction.out;
}

Instruction Assembler::access(const Expr& load, bool as_block, bool& is_strided) {
  Instruction instruction{.a = kZero, .buffer = static_cast<uint32_t>(number_(load->buffer))};
  is_strided = true;
  if (load->operands.empty()) return instruction;
  std::optional<Strided> strided;
  if (!load->guarded)
    strided = as_block ? as_strided(load, rank_ - 1) : Strided{address(load).expr(), 0};
  is_strided = strided.has_value();
  if (strided) {
    Linear start(strided->start);
    instruction.offset = std::exchange(start.constant, 0);
    instruction.stride = strided->stride;
    if (!start.terms.empty()) instruction.a = scalar(start.expr());
  } else {
    Expr where = address(load).expr();
    if (load->guarded) where = select(is_inside(load), where, integer(kOutside));
    instruction.a = as_block ? block(where) : scalar(where);
  }
  return instruction;
}

uint32_t Assembler::compute(const Expr& e, bool as_block) {
  if (e->op == Op::Constant)
    return emit({.run = run_constant, .offset = int64_t(e->bits)}, e, false);
  if (e->op == Op::Axis) {
    return as_block ? emit({run_positions}, e, true) : static_cast<uint32_t>(8 * (e->bits + 1));
  }
  if (e->op == Op::Load) {
    bool is_strided = false;
    Instruction load = access(e, as_block, is_strided);
    load.run = with_type(
        e->dtype, [&]<class T>(T) -> Run { return is_strided ? run_load<T> : run_gather<T>; });
    return emit(load, e, as_block);
  }
  Instruction instruction{run_function};
  instruction.function = e->op == Op::Cast ? cast_function(e[0]->dtype, e->dtype)
                                           : info(e->op).function(e->operands.back()->dtype);
  uint32_t* const operands[] = {&instruction.a, &instruction.b, &instruction.c};
  for (size_t k = 0; k < e->operands.size(); ++k)
    *operands[k] = as_block ? block(e[k]) : scalar(e[k]);
  return emit(instruction, e, as_block);
}

uint32_t Assembler::scalar(const Expr& e) {
  if (auto known = scalars_.find(e); known != scalars_.end()) return known->second;
  const uint32_t where = compute(e, false);
  return scalars_[e] = where;
}

uint32_t Assembler::block(const Expr& e) {
  if (auto known = blocks_.find(e); known != blocks_.end()) return known->second;
  const Run splat = with_type(e->dtype, []<class T>(T) -> Run { return run_splat<T>; });
  const uint32_t where =
      varies(e) ? compute(e, true) : emit({.run = splat, .a = scalar(e)}, e, true);
  return blocks_[e] = where;
}

void Assembler::stores(const std::vector<Store>& stores) {
  is_in_domain_ = rank_ > 0;
  std::vector<Instruction> writes;
  for (const auto& [target, mode, value] : stores) {
    bool is_strided = false;
    Instruction& write = writes.emplace_back(access(target, rank_ > 0, is_strided));
    write.run = store_function(value->dtype, mode, is_strided);
    write.b = rank_ ? block(value) : scalar(value);
    write.out = std::exchange(code_.scratch_bytes, code_.scratch_bytes + 8);
  }
  std::vector<Instruction>& code = rank_ ? code_.each_block : code_.once;
  code.insert(code.end(), writes.begin(), writes.end());
}

}  // namespace pyad::runtime
