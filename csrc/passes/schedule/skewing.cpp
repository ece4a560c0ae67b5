#include "passes/schedule/skewing.h"

#include <map>

#include "ir/access.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// A statement with less than this share of the largest one's points is a boundary's or a source's.
constexpr int64_t kBulkShare = 4;

struct Touch {
  Expr element;
  bool writes;
};

std::vector<Touch> touches_of(const Statement& statement) {
  std::vector<Touch> touches;
  for_each_load(statement, [&](const Node* read) { touches.push_back({Expr(read), false}); });
  if (const auto* assign = statement.as<Assign>()) {
    for (const Store& store : assign->stores) touches.push_back({store.target, true});
  }
  return touches;
}

int64_t points_of(const Statement& statement) {
  const auto* assign = statement.as<Assign>();
  return assign && !assign->domain.empty() ? point_count(assign->domain) : 0;
}

/// An index without its roll, if it has one of a constant period.
const Expr& unrolled(const Expr& index) {
  return index->op == Op::Wrap && index->axes && index[1]->op == Op::Constant ? index[0] : index;
}

/// The dimension whose index is axis 0 plus a constant, perhaps rolled.
std::optional<size_t> swept_dimension(const Expr& element) {
  for (size_t d = 0; d < element->operands.size() && !element->is_flat(); ++d) {
    if ((unrolled(element[d]) - axis(0))->op == Op::Constant) return d;
  }
  return std::nullopt;
}

/// Emits a statement for each store of a kernel, unless one would change what a later one reads.
/// Fusion joins the walls of a grid, which are far apart in a sweep.
void unfuse(Statement statement, Block& out) {
  const Assign& kernel = *statement.as<Assign>();
  Block apart;
  for (const auto& [target, mode, value] : kernel.stores) {
    apart.push_back(assign(kernel.domain, target, mode, value, statement.source));
    bool is_affected = false;
    for_each_load(apart.back(), [&](const Node* read) {
      for (const Store& earlier : std::span(kernel.stores).first(apart.size() - 1)) {
        is_affected |= earlier.buffer() == read->buffer &&
                       !are_disjoint(earlier.target, kernel.domain, Expr(read), kernel.domain);
      }
    });
    if (is_affected) return out.push_back(std::move(statement));
  }
  append(out, std::move(apart));
}

class Skewer {
 public:
  Skewer(Block body, const Buffer& counter) : written_{counter} {
    int64_t largest = 1;
    for (const Statement& statement : body) largest = std::max(largest, points_of(statement));
    for (Statement& statement : body) {
      const int64_t points = points_of(statement);
      const bool is_bulk = kBulkShare * points >= largest;
      Block pieces;
      points && !is_bulk ? unfuse(std::move(statement), pieces) : pieces.push_back(statement);
      for (Statement& piece : pieces) add(std::move(piece), is_bulk ? Part::Sweeps : Part::Before);
    }
  }

  std::optional<Skewing> run(int64_t max_skew, int64_t unit) {
    if (!find_fields() || !set_totals_apart() || !pin_statements()) return std::nullopt;
    find_consequences();
    if (!distribute() || !find_lags(max_skew, unit)) return std::nullopt;
    auto fits = [&](const SkewedStatement& s) { return s.positions <= result_.ring; };
    if (result_.ring && (result_.ring % unit != 0 || !std::ranges::all_of(result_.sweep, fits)))
      return std::nullopt;
    return std::move(result_);
  }

 private:
  enum class Part { Before, Sweeps, Pinned, After };

  struct Member {
    Statement statement;
    Part part;
    Expr position;
    std::vector<Touch> touches;
  };

  /// The distances from a statement's position to the rows of one buffer that it touches.
  struct Reach {
    Bounds all;
    std::optional<Bounds> written;
  };

  void add(Statement statement, Part part) {
    for_each_write(statement, [&](const Buffer& buffer) { written_.insert(buffer); });
    std::vector<Touch> touches = touches_of(statement);
    members_.push_back({std::move(statement), part, {}, std::move(touches)});
  }

  /// Calls `promote` on the statements still in `Before`, until it takes no more of them.
  void spread(auto&& promote) {
    for (bool grew = true; std::exchange(grew, false);) {
      for (Member& member : members_) grew |= member.part == Part::Before && promote(member);
    }
  }

  /// The row that an access reaches. Null if its buffer has none, or if that can't be told.
  [[nodiscard]] Expr row_of(const Expr& element) const {
    if (const auto field = fields_.find(element->buffer); field != fields_.end())
      return element->is_flat() ? Expr() : element[field->second];
    const auto anchor = anchors_.find(element->buffer);
    return anchor == anchors_.end() ? Expr() : anchor->second;
  }

  [[nodiscard]] bool has_rows(const Buffer& buffer) const {
    return fields_.contains(buffer) || anchors_.contains(buffer);
  }

  bool find_fields() {
    auto sweep = [&](Member& member) {
      member.part = Part::Sweeps;
      member.position = axis(0);
      for (const auto& [element, writes] : member.touches) {
        if (const auto d = swept_dimension(element); d && written_.contains(element->buffer))
          fields_.try_emplace(element->buffer, *d);
      }
    };
    for (Member& member : members_) {
      if (member.part == Part::Sweeps) sweep(member);
    }
    spread([&](Member& member) {
      const bool sweeps = std::ranges::any_of(member.touches, [&](const Touch& touch) {
        const Expr row = row_of(touch.element);
        return row && row->axes;
      });
      if (sweeps) sweep(member);
      return sweeps;
    });
    return !fields_.empty();
  }

  /// Whether the loop only adds cotangents to the buffer, which it may do in any order.
  [[nodiscard]] bool is_free_sum(const Buffer& buffer) const {
    bool is_free = buffer->relaxed;
    for (const Member& member : members_) {
      for_each_read(member.statement, [&](const Buffer& read) { is_free &= read != buffer; });
      if (const auto* assign = member.statement.as<Assign>()) {
        for (const Store& store : assign->stores)
          is_free &= store.buffer() != buffer || store.mode == Mode::Add;
      }
    }
    return is_free;
  }

  /// Has each kernel add its sums to totals of their own, which reach their targets afterwards.
  bool set_totals_apart() {
    for (Member& member : std::exchange(members_, {})) {
      Block later;
      for (size_t s = 0; member.part == Part::Sweeps && s < stores_of(member).size(); ++s) {
        Store& store = stores_of(member)[s];
        const Expr target = store.target;
        if (has_rows(target->buffer) || target->axes || target->guarded) continue;
        if (store.mode != Mode::Add || !target->relaxed) return false;
        const SourceLine& source = member.statement.source;
        const Buffer total = local("total", DType::F64, {}, true);
        result_.before.push_back(define(total, constant(-0.0, DType::F64), source));
        result_.handed_on.push_back(total);
        store = {load(total), Mode::Add, cast(store.value, DType::F64)};
        later.push_back(assign({}, target, Mode::Add, cast(load(total), target->dtype), source));
        unordered_.insert(total);
      }
      member.touches = touches_of(member.statement);
      members_.push_back(std::move(member));
      for (Statement& statement : later) add(std::move(statement), Part::After);
    }
    for (const Member& member : members_) {
      for (const auto& [element, writes] : member.touches) {
        const Buffer& buffer = element->buffer;
        if (member.part != Part::Sweeps || !writes || has_rows(buffer)) continue;
        if (!unordered_.contains(buffer) && !is_free_sum(buffer)) return false;
        unordered_.insert(buffer);
      }
    }
    return true;
  }

  static std::vector<Store>& stores_of(Member& member) {
    return member.statement.as<Assign>()->stores;
  }

  /// Gives a position to each other statement that touches a row. What else it writes is then taken
  /// to lie in that row, so that all who use it keep their order.
  bool pin_statements() {
    bool is_possible = true;
    spread([&](Member& member) {
      const auto first = std::ranges::find_if(
          member.touches, [&](const Touch& touch) { return has_rows(touch.element->buffer); });
      if (first == member.touches.end()) return false;
      member.part = Part::Pinned;
      const Expr row = member.position = row_of(first->element);
      auto varies = [&](const Node* read) { return written_.contains(read->buffer); };
      is_possible &= row && !row->axes && std::ranges::none_of(row->loads, varies) &&
                     is_inside_its_field(first->element);
      for (const auto& [element, writes] : member.touches) {
        if (writes && !has_rows(element->buffer) && !unordered_.contains(element->buffer))
          anchors_[element->buffer] = row;
      }
      return true;
    });
    return is_possible;
  }

  [[nodiscard]] bool is_inside_its_field(const Expr& element) const {
    const auto field = fields_.find(element->buffer);
    return !element->guarded || field == fields_.end() ||
           element[field->second]->bounds.within(0, element->buffer->shape[field->second]);
  }

  /// Puts after the sweep all that shares a buffer with what is there already.
  void find_consequences() {
    auto delay = [&](Member& member) {
      member.part = Part::After;
      for_each_write(member.statement, [&](const Buffer& buffer) { delayed_.insert(buffer); });
    };
    for (Member& member : members_) {
      if (member.part == Part::After) delay(member);
    }
    spread([&](Member& member) {
      const bool waits = std::ranges::any_of(member.touches, [&](const Touch& touch) {
        return delayed_.contains(touch.element->buffer);
      });
      if (waits) delay(member);
      return waits;
    });
  }

  /// Fills the three parts. The later two read copies of the registers that the first one sets.
  bool distribute() {
    BufferMap<Buffer> copies;
    for (Member& member : members_) {
      Statement& statement = member.statement;
      if (member.part == Part::Before) {
        for_each_write(statement, [&](const Buffer& buffer) { copies.erase(buffer); });
        result_.before.push_back(std::move(statement));
        continue;
      }
      if (!statement.as<Assign>()) return false;
      const bool is_after = member.part == Part::After;
      for (const auto& [element, writes] : member.touches) {
        const Buffer& buffer = element->buffer;
        if (!written_.contains(buffer) || unordered_.contains(buffer)) continue;
        if (is_after ? has_rows(buffer) : delayed_.contains(buffer)) return false;
        if (has_rows(buffer) || delayed_.contains(buffer) || copies.contains(buffer)) continue;
        if (buffer->rank() > 0) return false;
        copies[buffer] = result_.handed_on.emplace_back(local_like(buffer));
        result_.before.push_back(define(copies[buffer], element, statement.source));
      }
      rename(statement, copies);
      if (is_after) {
        result_.after.push_back(std::move(statement));
      } else if (!add_to_sweep(member)) {
        return false;
      }
    }
    return true;
  }

  /// Round a ring, it is the shorter way.
  std::optional<int64_t> distance_to(const Expr& row, const Expr& position) {
    const auto distance = row ? constant_value<int64_t>(unrolled(row) - position) : std::nullopt;
    if (!distance || unrolled(row) == row) return distance;
    const int64_t ring = row[1]->bounds.low;
    if (result_.ring && result_.ring != ring) return std::nullopt;
    result_.ring = ring;
    return 2 * *distance > ring ? *distance - ring : *distance;
  }

  bool add_to_sweep(Member& member) {
    std::map<Buffer, Reach>& reaches = reaches_.emplace_back();
    for (const auto& [element, writes] : member.touches) {
      if (!has_rows(element->buffer)) continue;
      const std::optional<int64_t> distance = distance_to(row_of(element), member.position);
      if (!distance) return false;
      const Bounds here{*distance, *distance};
      Reach& reach = reaches.try_emplace(element->buffer, here).first->second;
      reach.all = hull(reach.all, here);
      if (writes) reach.written = hull(reach.written.value_or(here), here);
    }
    int64_t positions = 0;
    if (member.part == Part::Sweeps) {
      const Assign& kernel = *member.statement.as<Assign>();
      const Extent& rows = kernel.domain[0];
      // A backend may loop over a tile's axes in another order than over the whole domain's.
      auto rounds_by_order = [&](const Store& store) {
        return store.mode == Mode::Add && is_float(store.target->dtype) && !store.target->relaxed &&
               !is_injective(store.target, kernel.domain);
      };
      if (rows.length || std::ranges::any_of(kernel.stores, rounds_by_order)) return false;
      positions = rows.bound;
    } else {
      for (const auto& [field, d] : fields_) positions = std::max(positions, field->shape[d]);
      positions = std::min(positions - 1, member.position->bounds.high) + 1;
    }
    result_.sweep.push_back({std::move(member.statement), member.position, positions});
    return true;
  }

  /// How far statement `b` must lag behind `a`, when it is the later. Nothing if they never meet.
  [[nodiscard]] std::optional<int64_t> least_lag(size_t a, size_t b) const {
    std::optional<int64_t> least;
    auto require = [&](Bounds earlier, Bounds later) {
      int64_t lag = later.high - earlier.low;
      // Nor may it begin with rows that the earlier one comes to last.
      if (result_.ring) lag = std::max(lag, earlier.high - later.low);
      least = std::max(least.value_or(lag), lag);
    };
    for (const auto& [buffer, first] : reaches_[a]) {
      const auto found = reaches_[b].find(buffer);
      if (found == reaches_[b].end()) continue;
      const Reach& second = found->second;
      if (first.written) require(*first.written, second.all);
      if (second.written) require(first.all, *second.written);
    }
    return least;
  }

  /// The constraints are differences, so the lags are longest paths, by Bellman and Ford. A cycle
  /// that gains means that the skew is too small.
  bool find_lags(int64_t max_skew, int64_t unit) {
    struct Constraint {
      size_t from, to;
      int64_t lag;
    };
    std::vector<SkewedStatement>& sweep = result_.sweep;
    std::vector<Constraint> constraints;
    for (size_t a = 0; a < sweep.size(); ++a) {
      for (size_t b = 0; b < sweep.size(); ++b) {
        if (const auto lag = least_lag(a, b))
          constraints.push_back({a, b, (*lag > 0 ? *lag + unit - 1 : *lag) / unit * unit});
      }
    }
    auto settles = [&](int64_t skew) {
      for (SkewedStatement& statement : sweep) statement.lag = 0;
      for (size_t round = 0; round <= sweep.size(); ++round) {
        bool has_changed = false;
        for (const auto& [from, to, lag] : constraints) {
          const int64_t needed = sweep[from].lag + lag - (from < to ? 0 : skew);
          if (sweep[to].lag < needed) sweep[to].lag = needed, has_changed = true;
        }
        if (!has_changed) return true;
      }
      return false;
    };
    int64_t too_small = -1, enough = max_skew / unit;
    if (!settles(enough * unit)) return false;
    while (too_small + 1 < enough) {
      const int64_t middle = (too_small + enough) / 2;
      (settles(middle * unit) ? enough : too_small) = middle;
    }
    return settles(result_.skew = enough * unit);
  }

  std::vector<Member> members_;
  BufferSet written_;
  std::map<Buffer, size_t> fields_;  ///< with the dimension of their rows
  BufferMap<Expr> anchors_;          ///< what else pinned statements write, and its row
  BufferSet unordered_;              ///< sums that the sweep adds to
  BufferSet delayed_;                ///< what is written after the sweep
  std::vector<std::map<Buffer, Reach>> reaches_;  ///< of each statement of the sweep
  Skewing result_;
};

}  // namespace

std::optional<Skewing> find_skewing(Block body, const Buffer& counter, int64_t max_skew,
                                    int64_t unit) {
  return Skewer(std::move(body), counter).run(max_skew, unit);
}

}  // namespace pyad::passes
