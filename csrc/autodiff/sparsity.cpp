#include "autodiff/sparsity.h"

#include "autodiff/activity.h"
#include "autodiff/dependences.h"
#include "ir/linear.h"
#include "ir/walk.h"

namespace pyad::autodiff {
namespace {

using namespace ir;

/// The active loads of a statement that a derivative passes through, then its target.
Exprs linked_accesses(const Store& store, const Activity& active) {
  Exprs accesses;
  for (const Expr& node : differentiable_nodes(store.value)) {
    if (node->op == Op::Load && active(node->buffer)) accesses.push_back(node);
  }
  accesses.push_back(store.target);
  return accesses;
}

/// The position of an element in C order, whatever the strides of its buffer.
Expr position_of(const Expr& access) {
  return address(load(local_like(access->buffer), access->operands)).expr();
}

Statement observe(std::vector<View> inputs, decltype(Routine::run) run, const SourceLine& source) {
  auto routine = std::make_shared<Routine>(
      Routine{.name = "sparsity", .run = std::move(run), .has_effect = true, .is_observer = true});
  return {Call{std::move(routine), std::move(inputs), {}}, source};
}

/// Has the program work out the positions that an Assign touches, and hand them over.
void probe(const Assign& assign, const Activity& active, const std::shared_ptr<Dependences>& state,
           const SourceLine& source, Block& out) {
  std::vector<View> positions;
  std::vector<Buffer> buffers;
  for (const Expr& access : linked_accesses(assign.store(), active)) {
    const Buffer list = temporary_for(integer(0), assign.domain);
    if (!is_static(assign.domain)) out.push_back(define(list, integer(-1), source));
    out.push_back(
        ir::assign(assign.domain, at_point(list), Mode::Set, position_of(access), source));
    positions.push_back(whole_view(list));
    buffers.push_back(access->buffer);
  }
  auto run = [state, buffers, points = point_count(assign.domain), mode = assign.store().mode](
                 std::span<const Operand>, void* const* data, size_t) {
    auto position = [&](size_t k, int64_t point) {
      return static_cast<const int64_t*>(data[k])[point];
    };
    state->compact();
    const size_t target = buffers.size() - 1;
    std::vector<std::pair<int64_t, Dependences::Set>> stores;
    for (int64_t point = 0; point < points; ++point) {
      if (position(target, point) < 0) continue;
      Dependences::Set set = Dependences::kEmpty;
      for (size_t k = 0; k < target; ++k)
        set = state->unite(set, state->at(buffers[k], position(k, point)));
      stores.emplace_back(position(target, point), set);
    }
    for (const auto& [element, set] : stores) {
      Dependences::Set& old = state->at(buffers[target], element);
      old = mode == Mode::Set ? set : state->unite(old, set);
    }
  };
  out.push_back(observe(std::move(positions), run, source));
}

/// Every output of a routine is taken to depend on all of its inputs.
void probe(const Call& call, const std::shared_ptr<Dependences>& state, const SourceLine& source,
           Block& out) {
  if (call.routine->is_exchange)
    throw NoDerivative("the sparsity of " + call.routine->name, source);
  auto run = [state, call](std::span<const Operand>, void* const*, size_t) {
    state->compact();
    Dependences::Set all = Dependences::kEmpty;
    for (const View& input : call.routine->is_observer ? std::vector<View>() : call.inputs) {
      const Buffer& buffer = input.element->buffer;
      for (int64_t k = 0; k < buffer->size(); ++k) all = state->unite(all, state->at(buffer, k));
    }
    for (const Buffer& output : call.outputs) {
      for (int64_t k = 0; k < output->size(); ++k) state->at(output, k) = all;
    }
  };
  out.push_back(observe({}, run, source));
}

Expr word(uint64_t value) { return constant(value, DType::U64); }

/// A bijection of 64 bits in which each bit moves all the others.
Expr scramble(Expr bits) {
  for (uint64_t factor : {0x9e3779b97f4a7c15, 0xd6e8feb86659fd93}) {
    bits = bits * word(factor);
    bits = apply(Op::Xor, {bits, apply(Op::RightShift, {bits, word(32)})});
  }
  return bits;
}

/// Counters are left out of the hash, for the trips of their loops are in it.
bool is_computed(const Expr& e) {
  return std::ranges::any_of(e->loads, [](const Node* load) {
    return load->buffer->role != Role::Index && load->buffer->role != Role::Table;
  });
}

}  // namespace

PatternProbe probe_pattern(Function function, const std::vector<size_t>& wrt,
                           const std::vector<size_t>& of) {
  const Activity active(function, wrt, of, Direction::Forward);
  const auto state = std::make_shared<Dependences>();
  for (size_t k : wrt) state->add_columns(function.inputs.at(k));
  for_each_block_upward(function, [&](Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      if (const auto* assign = statement.as<Assign>(); assign && active(assign->store().buffer())) {
        probe(*assign, active, state, statement.source, block);
      } else if (const auto* call = statement.as<Call>()) {
        probe(*call, state, statement.source, block);
      }
      block.push_back(std::move(statement));
    }
  });
  std::vector<Buffer> rows;
  for (size_t k : of) rows.push_back(function.results.at(k));
  function.results.clear();
  return {std::move(function), [state, rows] { return state->pattern(rows); }};
}

Function add_fingerprint(Function function, const std::vector<size_t>& wrt,
                         const std::vector<size_t>& of) {
  const Activity active(function, wrt, of, Direction::Forward);
  const Buffer hash = local("fingerprint", DType::U64), part = local("part", DType::U64);
  uint64_t sites = 0;
  auto mix = [&](const Expr& value) {
    return define(hash, scramble(load(hash) + value + word(++sites)), {});
  };
  for_each_block_upward(function, [&](Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      bool matters = false;
      for_each_nested_write(statement, [&](const Buffer& buffer) { matters |= active(buffer); });
      if (matters)
        for_each_block(statement, [&](Block& inner) { inner.insert(inner.begin(), mix(word(0))); });
      if (const auto* assign = statement.as<Assign>(); assign && matters) {
        for (const Extent& extent : assign->domain) {
          if (extent.length) block.push_back(mix(cast(extent.length, DType::U64)));
        }
        const Expr point = position_of(at_point(temporary_for(word(0), assign->domain)));
        for (const Expr& access : linked_accesses(assign->store(), active)) {
          const Expr position = position_of(access);
          if (!is_computed(position)) continue;
          const Expr term =
              scramble(scramble(cast(point, DType::U64) + word(1)) + cast(position, DType::U64));
          block.push_back(define(part, word(0), {}));
          block.push_back(ir::assign(assign->domain, load(part), Mode::Add, term, {}));
          block.push_back(mix(load(part)));
        }
      }
      block.push_back(std::move(statement));
    }
  });
  function.entries[0].insert(function.entries[0].begin(), define(hash, word(0), {}));
  function.results.push_back(hash);
  return function;
}

std::vector<int64_t> colour_columns(const Pattern& pattern, int64_t column_count) {
  std::vector<std::vector<size_t>> rows_of(static_cast<size_t>(column_count));
  for (size_t row = 0; row + 1 < pattern.row_starts.size(); ++row) {
    for (int64_t k = pattern.row_starts[row]; k < pattern.row_starts[row + 1]; ++k) {
      rows_of.at(static_cast<size_t>(pattern.columns.at(static_cast<size_t>(k)))).push_back(row);
    }
  }
  std::vector<std::vector<size_t>> colours_in(pattern.row_starts.size());
  std::vector<size_t> last_barred_for(rows_of.size() + 1, rows_of.size());
  std::vector<int64_t> colours;
  for (size_t column = 0; column < rows_of.size(); ++column) {
    for (size_t row : rows_of[column]) {
      for (size_t colour : colours_in[row]) last_barred_for[colour] = column;
    }
    size_t colour = 0;
    while (last_barred_for[colour] == column) ++colour;
    for (size_t row : rows_of[column]) colours_in[row].push_back(colour);
    colours.push_back(static_cast<int64_t>(colour));
  }
  return colours;
}

}  // namespace pyad::autodiff
