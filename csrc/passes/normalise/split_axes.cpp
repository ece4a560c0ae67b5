#include "passes/normalise/split_axes.h"

#include <bit>
#include <map>
#include <numeric>

#include "ir/access.h"
#include "ir/builder.h"
#include "ir/walk.h"
#include "passes/products/contractions.h"
#include "passes/products/products.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr int64_t kAlwaysShort = 4;  ///< longer dimensions split only if each index is spelt out
constexpr int64_t kMaxCopies = 32;   ///< of a statement, and of a buffer

struct Dimension {
  bool is_possible = false, is_chosen = false;
  uint64_t constant_indices = 0;
  std::vector<size_t> candidates;  ///< the numbers of those that link to it
};

/// A dimension of a buffer that an axis of a statement runs along.
struct Link {
  size_t axis;
  Dimension* dimension;
  int64_t length;
};

struct Candidate {
  const Assign* assign;
  std::vector<Link> links;

  [[nodiscard]] uint64_t unrolled_axes() const {
    uint64_t axes = 0;
    for (const Link& link : links) axes |= uint64_t{link.dimension->is_chosen} << link.axis;
    return axes;
  }
};

int64_t copies(const Domain& domain, uint64_t axes) {
  int64_t count = 1;
  for (size_t k = 0; k < domain.size(); ++k) count *= axes >> k & 1 ? domain[k].bound : 1;
  return count;
}

class Splitter {
 public:
  explicit Splitter(SmallArrays small_arrays) : small_arrays_(small_arrays) {}

  void run(Function& function) {
    for (const Buffer& result : function.results) forbid(result);
    for_each_statement(function, [&](const Statement& statement) { survey(statement); });
    while (!choose()) continue;
    if (std::ranges::none_of(dimensions_, [&](const auto& entry) { return is_split(entry.first); }))
      return;
    for (const Candidate& candidate : candidates_)
      unrolled_[candidate.assign] = candidate.unrolled_axes();
    for (Block& entry : function.entries) rewrite(entry);
  }

 private:
  std::vector<Dimension>& dimensions(const Buffer& buffer) {
    auto [entry, is_new] = dimensions_.try_emplace(buffer, buffer->rank());
    const bool is_kept = small_arrays_ == SmallArrays::Keep && buffer->size() <= kMaxCopies;
    for (size_t d = 0; is_new && !is_kept && d < buffer->rank(); ++d) {
      const int64_t length = buffer->shape[d];
      entry->second[d].is_possible =
          buffer->role == Role::Local && 0 < length && length <= kMaxCopies;
    }
    return entry->second;
  }

  void forbid(const Buffer& buffer) {
    for (Dimension& dimension : dimensions(buffer)) dimension.is_possible = false;
  }

  void survey(const Expr& access, Candidate* candidate) {
    if (access->operands.empty()) return;
    if (access->is_flat() || access->guarded) return forbid(access->buffer);
    for (size_t d = 0; d < access->operands.size(); ++d) {
      Dimension& dimension = dimensions(access->buffer)[d];
      const Expr& index = access[d];
      const int64_t length = access->buffer->shape[d];
      if (!dimension.is_possible) continue;
      if (index->op == Op::Constant && index->bounds.within(0, length)) {
        dimension.constant_indices |= uint64_t{1} << index->bounds.low;
      } else if (candidate && index->loads.empty() && std::has_single_bit(index->axes) &&
                 !candidate->assign->domain[std::countr_zero(index->axes)].length) {
        candidate->links.push_back({size_t(std::countr_zero(index->axes)), &dimension, length});
      } else {
        dimension.is_possible = false;
      }
    }
  }

  void survey(const Statement& statement) {
    const auto* assign = statement.as<Assign>();
    if (!assign) {
      for_each_read(statement, [&](const Buffer& buffer) { forbid(buffer); });
      for_each_write(statement, [&](const Buffer& buffer) { forbid(buffer); });
      return;
    }
    // Unrolling reorders the points, which matters if several of them set one element.
    const Store& store = assign->store();
    const bool may_unroll = !suits_blas(*assign) && !has_contraction(*assign) &&
                            (store.mode != Mode::Set || is_injective(store.target, assign->domain));
    Candidate candidate{assign, {}};
    Candidate* linked = may_unroll ? &candidate : nullptr;
    for_each_load(statement, [&](const Node* load) { survey(Expr(load), linked); });
    survey(store.target, linked);
    for (const Link& link : candidate.links)
      link.dimension->candidates.push_back(candidates_.size());
    if (!candidate.links.empty()) candidates_.push_back(std::move(candidate));
  }

  /// Returns false if it had to rule something out, and so must run again.
  bool choose() {
    for (auto& [buffer, dimensions] : dimensions_) {
      for (size_t d = 0; d < dimensions.size(); ++d) {
        const bool is_spelt_out = std::popcount(dimensions[d].constant_indices) == buffer->shape[d];
        dimensions[d].is_chosen =
            dimensions[d].is_possible && (buffer->shape[d] <= kAlwaysShort || is_spelt_out);
      }
    }
    // Unrolling an axis spells out every index of the other dimensions that it runs along.
    std::vector<size_t> pending(candidates_.size());
    std::iota(pending.begin(), pending.end(), 0);
    while (!pending.empty()) {
      poll_interrupt();
      const Candidate& candidate = candidates_[pending.back()];
      pending.pop_back();
      const uint64_t axes = candidate.unrolled_axes();
      for (const auto& [k, dimension, length] : candidate.links) {
        if (!(axes >> k & 1) || candidate.assign->domain[k].bound != length) continue;
        if (!dimension->is_possible || std::exchange(dimension->is_chosen, true)) continue;
        pending.insert(pending.end(), dimension->candidates.begin(), dimension->candidates.end());
      }
    }
    bool is_settled = true;
    for (const Candidate& candidate : candidates_) {
      if (copies(candidate.assign->domain, candidate.unrolled_axes()) <= kMaxCopies) continue;
      for (const Link& link : candidate.links)
        link.dimension->is_possible &= !link.dimension->is_chosen;
      is_settled = false;
    }
    return is_settled;
  }

  [[nodiscard]] bool is_split(const Buffer& buffer) const {
    const auto found = dimensions_.find(buffer);
    return found != dimensions_.end() && std::ranges::any_of(found->second, &Dimension::is_chosen);
  }

  Expr piece(const Expr& access) {
    const std::vector<Dimension>& dimensions = dimensions_.at(access->buffer);
    Shape which, shape;
    Exprs indices;
    for (size_t d = 0; d < dimensions.size(); ++d) {
      if (dimensions[d].is_chosen) {
        which.push_back(constant_value<int64_t>(access[d]).value());
      } else {
        shape.push_back(access->buffer->shape[d]);
        indices.push_back(access[d]);
      }
    }
    Buffer& piece = pieces_[{access->buffer, which}];
    if (!piece) piece = local_like(access->buffer, shape);
    return load(piece, std::move(indices));
  }

  void emit_copy(const Statement& original, uint64_t unrolled, int64_t copy, Block& out) {
    const Assign& whole = *original.as<Assign>();
    Domain domain;
    Exprs axes;
    for (size_t k = 0; k < whole.domain.size(); ++k) {
      if (unrolled >> k & 1) {
        const int64_t later = copies(whole.domain, unrolled >> (k + 1) << (k + 1));
        axes.push_back(integer(copy / later % whole.domain[k].bound));
      } else {
        axes.push_back(axis(domain.size()));
        domain.push_back(whole.domain[k]);
      }
    }
    auto split = [&](const Expr& e) {
      return replace_loads(
          unrolled ? substitute_axes(e, axes) : e, [&](const Buffer& b) { return is_split(b); },
          [&](const Expr& access) { return piece(access); });
    };
    const auto& [target, mode, value] = whole.store();
    Expr first = split(target);
    out.push_back(assign(std::move(domain), std::move(first), mode, split(value), original.source));
    canonicalise(*out.back().as<Assign>());
  }

  void rewrite(Block& block) {
    Block out;
    for (Statement& statement : block) {
      for_each_block(statement, [&](Block& inner) { rewrite(inner); });
      if (const auto* assign = statement.as<Assign>()) {
        const auto found = unrolled_.find(assign);
        const uint64_t axes = found == unrolled_.end() ? 0 : found->second;
        for (int64_t k = 0; k < copies(assign->domain, axes); ++k)
          emit_copy(statement, axes, k, out);
      } else {
        out.push_back(std::move(statement));
      }
    }
    block = std::move(out);
  }

  SmallArrays small_arrays_;
  BufferMap<std::vector<Dimension>> dimensions_;
  std::vector<Candidate> candidates_;
  std::unordered_map<const Assign*, uint64_t> unrolled_;
  std::map<std::pair<Buffer, Shape>, Buffer> pieces_;
};

}  // namespace

void split_short_axes(Function& function, SmallArrays small_arrays) {
  Splitter(small_arrays).run(function);
}

}  // namespace pyad::passes
