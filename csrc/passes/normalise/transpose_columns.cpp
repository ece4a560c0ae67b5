#include "passes/normalise/transpose_columns.h"

#include <map>

#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// A smaller array stays in the cache, where gathers cost less than compiling two copies.
constexpr int64_t kLeastTransposedSize = 1 << 14;
/// Fewer columns, or shorter ones, are moved by shuffles or unrolled.
constexpr int64_t kLeastTransposedSide = 16;
/// How often each element must be reached by columns, on average, to repay the copies.
constexpr double kLeastColumnVisits = 1.5;

bool may_transpose(const Buffer& array) {
  return array->rank() > 1 && array->size() >= kLeastTransposedSize && !array->is_ragged &&
         (array->role == Role::Local || array->is_read_only());
}

/// The dimension along which a loop's counter picks the column that this access walks, if it does.
/// With that dimension first, the access would be contiguous, or as nearly as complex numbers are.
std::optional<size_t> column_dimension(const Expr& access) {
  const Buffer& array = access->buffer;
  int64_t finest_step = kMaxLength;
  for (size_t d = 0; d < array->rank(); ++d) {
    if (access[d]->axes) finest_step = std::min(finest_step, std::abs(array->strides[d]));
  }
  auto is_counter = [](const Node* read) { return read->buffer->role == Role::Index; };
  for (size_t d = 0; d < array->rank(); ++d) {
    const int64_t step = std::abs(array->strides[d]), count = array->shape[d];
    if (!access[d]->axes && std::ranges::any_of(access[d]->loads, is_counter) && step <= 2 &&
        count >= kLeastTransposedSide && count <= finest_step && finest_step <= 2 * step * count)
      return d;
  }
  return std::nullopt;
}

/// How one statement of a block, with all that is inside it, uses one array.
struct ColumnUse {
  size_t position;
  std::map<size_t, double> visits;  ///< the elements that it surely reaches, by column dimension
  uint64_t swept = 0;               ///< a bit for each dimension that must keep its place
  bool writes = false;

  [[nodiscard]] bool allows(size_t d) const { return !(swept >> d & 1); }
};

class ColumnSurvey {
 public:
  explicit ColumnSurvey(const Block& block) {
    for (; position_ < block.size(); ++position_) visit(block[position_], 1);
  }

  std::map<Buffer, std::vector<ColumnUse>> uses;  ///< in the order of the block

 private:
  static constexpr uint64_t kEveryDimension = ~uint64_t{0};

  ColumnUse& use_of(const Buffer& array) {
    std::vector<ColumnUse>& all = uses[array];
    if (all.empty() || all.back().position != position_) all.push_back({position_});
    return all.back();
  }

  /// The statement runs at least `runs` times.
  void visit(const Statement& statement, double runs) {
    const auto* assign = statement.as<Assign>();
    for_each_load(statement, [&](const Node* read) { note(Expr(read), assign, runs); });
    if (assign) note(assign->store().target, assign, runs);
    for_each_write(statement, [&](const Buffer& array) {
      if (!may_transpose(array)) return;
      use_of(array).writes = true;
      if (!assign) use_of(array).swept = kEveryDimension;
    });
    const auto* loop = statement.as<Loop>();
    const int64_t trips = loop && !loop->running ? loop->count->bounds.low : 0;
    for_each_block(statement, [&](const Block& block) {
      for (const Statement& inner : block)
        visit(inner, runs * static_cast<double>(std::max<int64_t>(trips, 0)));
    });
  }

  void note(const Expr& access, const Assign* assign, double runs) {
    if (!may_transpose(access->buffer)) return;
    ColumnUse& use = use_of(access->buffer);
    if (access->is_flat() || (!assign && access->axes)) return void(use.swept = kEveryDimension);
    for (size_t d = 0; d < access->operands.size(); ++d)
      use.swept |= uint64_t{access[d]->axes != 0} << d;
    if (!access->axes || !is_static(assign->domain)) return;
    int64_t length = 1;
    for (size_t k = 0; k < assign->domain.size(); ++k)
      length *= access->axes >> k & 1 ? assign->domain[k].bound : 1;
    if (const auto d = column_dimension(access); d && length >= kLeastTransposedSide)
      use.visits[*d] += runs * static_cast<double>(length);
  }

  size_t position_ = 0;
};

template <class T>
std::vector<T> with_first(std::vector<T> items, size_t d) {
  const auto moved = items.begin() + static_cast<ptrdiff_t>(d);
  std::rotate(items.begin(), moved, moved + 1);
  return items;
}

/// A copy of an array with one dimension moved to the front.
class Transposed {
 public:
  Transposed(const Buffer& array, size_t d)
      : array_(array), copy_(local_like(array, with_first(array->shape, d))), d_(d) {}

  [[nodiscard]] Statement copy_in(const SourceLine& source) const {
    Exprs indices = each(copy_)->operands;
    std::rotate(indices.begin(), indices.begin() + 1,
                indices.begin() + static_cast<ptrdiff_t>(d_) + 1);
    return define(copy_, load(array_, std::move(indices)), source);
  }

  [[nodiscard]] Statement copy_out(const SourceLine& source) const {
    return define(array_, in_copy(each(array_)), source);
  }

  void redirect(Statement& outermost) const {
    auto is_array = [&](const Buffer& buffer) { return buffer == array_; };
    auto moved = [&](const Expr& access) { return in_copy(access); };
    for_each_nested(outermost, [&](Statement& statement) {
      map_reads(statement, [&](const Expr& e) { return replace_loads(e, is_array, moved); });
      if (auto* assign = statement.as<Assign>(); assign && is_array(assign->store().buffer()))
        assign->store().target = moved(assign->store().target);
    });
  }

 private:
  [[nodiscard]] Expr in_copy(const Expr& access) const {
    return load(copy_, with_first(access->operands, d_), access->guarded);
  }

  Buffer array_, copy_;
  size_t d_;
};

/// Consecutive uses of an array that can all have dimension `d` first.
struct ColumnRun {
  std::span<const ColumnUse> uses;
  size_t d;
};

/// The longest runs round each use by columns, if they repay their copies.
std::vector<ColumnRun> column_runs(const Buffer& array, std::span<const ColumnUse> uses) {
  std::vector<ColumnRun> runs;
  for (size_t k = 0, taken = 0; k < uses.size(); k = std::max(k + 1, taken)) {
    if (uses[k].visits.size() != 1) continue;
    const size_t d = uses[k].visits.begin()->first;
    if (!uses[k].allows(d)) continue;
    size_t first = k, end = k;
    while (first > taken && uses[first - 1].allows(d)) --first;
    double visits = 0;
    for (; end < uses.size() && uses[end].allows(d); ++end)
      visits += uses[end].visits.contains(d) ? uses[end].visits.at(d) : 0;
    if (visits >= kLeastColumnVisits * static_cast<double>(array->size()))
      runs.push_back({uses.subspan(first, end - first), d});
    taken = end;
  }
  return runs;
}

/// Outer blocks go first, so that a copy is made as seldom as it can be.
void transpose_columns_in(Block& block) {
  if (std::ranges::none_of(block, is_compound)) return;
  const ColumnSurvey survey(block);
  std::map<size_t, Block> before, after;
  for (const auto& [array, uses] : survey.uses) {
    for (const auto& [run, d] : column_runs(array, uses)) {
      const Transposed transposed(array, d);
      const size_t first = run.front().position, last = run.back().position;
      for (const ColumnUse& use : run) transposed.redirect(block[use.position]);
      before[first].push_back(transposed.copy_in(block[first].source));
      if (std::ranges::any_of(run, &ColumnUse::writes))
        after[last].push_back(transposed.copy_out(block[last].source));
    }
  }
  for (size_t position = 0; Statement& statement : std::exchange(block, {})) {
    for_each_block(statement, transpose_columns_in);
    if (before.contains(position)) append(block, std::move(before[position]));
    block.push_back(std::move(statement));
    if (after.contains(position)) append(block, std::move(after[position]));
    ++position;
  }
}

}  // namespace

void transpose_columns(Function& function) {
  for (Block& entry : function.entries) transpose_columns_in(entry);
}

}  // namespace pyad::passes
