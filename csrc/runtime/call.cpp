#include "runtime/call.h"

#include "runtime/elements.h"
#include "runtime/overlap.h"

namespace pyad::runtime {
namespace {

/// NumPy's limit, an axis for the parts of a complex number, and one that is always appended.
constexpr size_t kMostAxes = 66;

/// Up to this many written arrays, to test each against all the others is quicker than to sort.
constexpr size_t kFewWritten = 4;

intptr_t address_of(const pyad_argument& argument) {
  return reinterpret_cast<intptr_t>(argument.array.data);
}

bool search_arguments(std::span<const pyad_argument> arguments, pyad_shares shares,
                      pyad_claim* claims, pyad_conflict& conflict) {
  for (size_t k = 0; k < arguments.size(); ++k)
    claims[k] = {&arguments[k].array, k, arguments[k].leader, arguments[k].is_exclusive};
  const std::optional<Clash> clash = find_clash({claims, arguments.size()}, shares);
  if (clash) conflict = {PYAD_SHARES_ARGUMENT, clash->exclusive, clash->other};
  return clash.has_value();
}

}  // namespace

bool find_argument_conflict(std::span<const pyad_argument> arguments, pyad_shares shares,
                            pyad_claim* claims, pyad_conflict& conflict) {
  size_t exclusive_count = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const pyad_argument& argument = arguments[i];
    if (address_of(argument) - address_of(arguments[argument.leader]) != argument.offset) {
      conflict = {PYAD_LEFT_ITS_GROUP, i, argument.leader};
      return true;
    }
    exclusive_count += argument.is_exclusive;
  }
  if (exclusive_count > kFewWritten) return search_arguments(arguments, shares, claims, conflict);
  for (size_t i = 0; exclusive_count; ++i) {
    const pyad_argument& argument = arguments[i];
    if (!argument.is_exclusive) continue;
    --exclusive_count;
    for (size_t j = 0; j < arguments.size(); ++j) {
      const pyad_argument& other = arguments[j];
      if (other.leader != argument.leader && overlap(other.array, argument.array, shares)) {
        conflict = {PYAD_SHARES_ARGUMENT, i, j};
        return true;
      }
    }
  }
  return false;
}

ptrdiff_t argument_sharing(std::span<const pyad_argument> arguments, const pyad_array& array,
                           pyad_shares shares) {
  for (const pyad_argument& argument : arguments) {
    if (overlap(argument.array, array, shares)) return &argument - arguments.data();
  }
  return -1;
}

bool Delivery::find_target_conflict(const pyad_request& request, pyad_conflict& conflict) const {
  if (request.target_count > kFewWritten) return search_targets(request, conflict);
  const size_t count = leaves_.size();
  if (request.target_count == count && are_targets_apart(request)) return false;
  const std::span arguments(request.arguments, request.argument_count);
  // `leaf` is `k % count`. A division would be the slowest instruction in a small call.
  for (size_t k = 0, leaf = 0; k < request.target_count; ++k, ++leaf) {
    if (leaf == count) leaf = 0;
    const auto found = [&](pyad_problem problem, size_t other) {
      conflict = {problem, k, other};
      return true;
    };
    const bool is_added = adds(request, leaf);
    const pyad_array& target = or_buffer(request.targets[k], leaf);
    if (needs_own_buffer(request, k, leaf)) return found(PYAD_NEEDS_OWN_BUFFER, k);
    if (const ptrdiff_t j = argument_sharing(arguments, target, request.shares); j >= 0)
      return found(PYAD_SHARES_ARGUMENT, static_cast<size_t>(j));
    for (size_t j = 0; j < request.direction_count; ++j) {
      if (overlap(request.directions[j], target, request.shares))
        return found(PYAD_SHARES_DIRECTION, j);
    }
    for (size_t j = 0; j < request.target_count; ++j) {
      if (j == k || (is_added && adds(request, j % count))) continue;
      if (overlap(request.targets[j], target, request.shares)) return found(PYAD_SHARES_TARGET, j);
    }
  }
  return false;
}

inline bool Delivery::are_targets_apart(const pyad_request& request) const {
  for (size_t k = 0; k < request.target_count; ++k) {
    const pyad_array& target = or_buffer(request.targets[k], k);
    const auto meets = [low = target.low, high = target.high](const pyad_array& other) {
      return other.low < high && low < other.high;
    };
    for (const pyad_argument& argument : std::span(request.arguments, request.argument_count)) {
      if (meets(argument.array)) return false;
    }
    for (const pyad_array& direction : std::span(request.directions, request.direction_count)) {
      if (meets(direction)) return false;
    }
    for (size_t j = 0; j < k; ++j) {
      if (meets(or_buffer(request.targets[j], j))) return false;
    }
  }
  return true;
}

bool Delivery::search_targets(const pyad_request& request, pyad_conflict& conflict) const {
  // A target that is given, and replaced, has a group of its own.
  enum Group : size_t { kRead, kAdded, kBuffer, kFirstOwn };
  size_t count = 0;
  const auto claim = [&](const pyad_array& array, size_t group) {
    request.claims[count] = {&array, count, group, group != kRead};
    ++count;
  };
  for (size_t k = 0, leaf = 0; k < request.target_count; ++k, ++leaf) {
    if (leaf == leaves_.size()) leaf = 0;
    if (needs_own_buffer(request, k, leaf)) {
      conflict = {PYAD_NEEDS_OWN_BUFFER, k, k};
      return true;
    }
    const size_t if_replaced = request.targets[k].is_absent ? kBuffer : kFirstOwn + k;
    claim(or_buffer(request.targets[k], leaf), adds(request, leaf) ? kAdded : if_replaced);
  }
  const size_t first_argument = count, first_direction = count + request.argument_count;
  for (size_t k = 0; k < request.argument_count; ++k) claim(request.arguments[k].array, kRead);
  for (size_t k = 0; k < request.direction_count; ++k) claim(request.directions[k], kRead);

  const std::optional<Clash> clash = find_clash({request.claims, count}, request.shares);
  if (!clash) return false;
  const auto [target, other] = *clash;
  if (other >= first_direction) {
    conflict = {PYAD_SHARES_DIRECTION, target, other - first_direction};
  } else if (other >= first_argument) {
    conflict = {PYAD_SHARES_ARGUMENT, target, other - first_argument};
  } else {
    conflict = {PYAD_SHARES_TARGET, std::min(target, other), std::max(target, other)};
  }
  return true;
}

inline bool Delivery::needs_own_buffer(const pyad_request& request, size_t k, size_t leaf) const {
  return request.target_count > leaves_.size() && request.targets[k].is_absent && buffers_ &&
         adds(request, leaf);
}

void Delivery::redirect_targets(const pyad_request& request) const {
  for (size_t leaf : late_leaves_) {
    const pyad_array& target = request.targets[leaf];
    if (target.data && !target.strides && !adds(request, leaf))
      results_->redirect(leaves_[leaf].result, target.data);
  }
}

void Delivery::redirect_outputs(const pyad_request& request) const {
  // An output may overlap a seed or another argument, which must keep its value through the sweep.
  size_t count = 0;
  const auto claim = [&](const pyad_array& array) {
    request.claims[count] = {&array, count, count, false};
    ++count;
  };
  for (size_t k = 0; k < request.argument_count; ++k) claim(request.arguments[k].array);
  for (size_t k = 0; k < request.direction_count; ++k) claim(request.directions[k]);
  for (const Output& output : late_outputs_)
    request.claims[output.argument].is_exclusive =
        !request.arguments[output.argument].array.strides;
  const pyad_shares by_span = [](const pyad_array*, const pyad_array*) { return 1; };
  if (find_clash({request.claims, count}, by_span)) return;

  for (const Output& output : late_outputs_) {
    const pyad_array& array = request.arguments[output.argument].array;
    if (!array.strides) results_->redirect(output.result, array.data);
  }
}

void Delivery::read_derivative(const pyad_request& request, size_t which, size_t leaf,
                               void* to) const {
  if (request.targets[which * leaves_.size() + leaf].is_absent && buffers_ && adds(request, leaf)) {
    const pyad_array& sum = buffers_[leaf];
    if (sum.high > sum.low) std::memcpy(to, sum.data, sum.high - sum.low);
  }
  put(request, which, leaf, {.data = to});
}

void Delivery::deliver(const pyad_request& request) const {
  for (size_t which = 0, k = 0; k < request.target_count; ++which) {
    for (size_t leaf = 0; leaf < leaves_.size(); ++leaf, ++k) {
      const pyad_array& target = or_buffer(request.targets[k], leaf);
      if (target.data) put(request, which, leaf, target);
    }
  }
}

void Delivery::commit(const pyad_request& request) const {
  if (request.target_count == leaves_.size() && !request.args_to_zero && width_ == 1) {  // usual
    for (size_t k = 0; const Leaf& leaf : leaves_) {
      const pyad_array& target = or_buffer(request.targets[k], k);
      if (target.data) write(leaf.result, results_->result(leaf.result), target, true);
      ++k;
    }
  } else {
    deliver(request);
  }
  for (const auto& [result, argument, input] : outputs_)
    write(result, results_->result(result), request.arguments[argument].array, true);
}

bool Delivery::adds(const pyad_request& request, size_t leaf) const {
  return request.args_to_zero && leaves_[leaf].flag != kNowhere &&
         !request.args_to_zero[leaves_[leaf].flag];
}

const pyad_array& Delivery::or_buffer(const pyad_array& target, size_t leaf) const {
  return target.is_absent && buffers_ ? buffers_[leaf] : target;
}

inline void Delivery::put(const pyad_request& request, size_t which, size_t leaf,
                          const pyad_array& to) const {
  const size_t result = leaves_[leaf].result, sweep = width_ == 1 ? which : which / width_;
  const bool is_last = (sweep + 1) * width_ * leaves_.size() >= request.target_count;
  const void* from = is_last ? results_->result(result) : staged_[sweep * leaves_.size() + leaf];
  if (width_ == 1) return write(result, from, to, !adds(request, leaf));
  if (results_->result_bytes(result) == 0) return;
  const int64_t size = ir::size_of(results_->layout(result).dtype());
  const auto* lane =
      static_cast<const std::byte*>(from) + static_cast<int64_t>(which % width_) * size;
  write_strided(result, lane, width_, to, !adds(request, leaf));
}

inline void Delivery::write(size_t result, const void* from, const pyad_array& to,
                            bool zero_first) const {
  if (to.strides) return write_strided(result, from, 1, to, zero_first);
  results_->deliver(result, from, to.data, nullptr, zero_first);
}

void Delivery::write_strided(size_t result, const void* from, size_t step, const pyad_array& to,
                             bool zero_first) const {
  const Result& layout = results_->layout(result);
  const auto shape = layout.shape.first(layout.shape.size() - (step > 1));
  // The core holds a complex number as two reals, along one more axis.
  intptr_t strides[kMostAxes];
  if (to.strides) *std::copy_n(to.strides, to.rank, strides) = ir::size_of(layout.dtype());
  copy_out({from, layout.dtype(), shape, static_cast<int64_t>(step)}, to.data,
           to.strides ? strides : nullptr, zero_first);
}

}  // namespace pyad::runtime
