#include "codegen/records.h"

#include <unordered_set>

#include "ir/access.h"
#include "ir/loop_nest.h"

namespace pyad::codegen {
namespace {

using namespace ir;

/// Accesses whose addresses differ only by constants.
struct Neighbours {
  Buffer buffer;
  Linear base;
  int64_t stride;
  std::vector<std::pair<int64_t, Expr>> by_constant;
};

std::vector<Neighbours> find_neighbours(const Exprs& accesses, size_t axis) {
  std::vector<Neighbours> groups;
  for (const Expr& access : accesses) {
    // Only a guarded access may have lanes outside its buffer.
    if (access->guarded || access->dtype == DType::Bool || !(access->axes >> axis)) continue;
    const auto strided = as_strided(access, axis);
    if (!strided || strided->stride < 2) continue;
    Linear base(strided->start);
    const int64_t constant = std::exchange(base.constant, 0);
    auto group = std::ranges::find_if(groups, [&](const Neighbours& known) {
      return known.buffer == access->buffer && known.stride == strided->stride &&
             known.base == base;
    });
    if (group == groups.end())
      group = groups.insert(group, {access->buffer, base, strided->stride});
    group->by_constant.emplace_back(constant, access);
  }
  return groups;
}

std::vector<Record> find_records(const Exprs& accesses, size_t axis, int width) {
  std::vector<Record> records;
  if (width == 1) return records;
  for (auto& [buffer, base, stride, by_constant] : find_neighbours(accesses, axis)) {
    std::ranges::stable_sort(by_constant, {}, &std::pair<int64_t, Expr>::first);
    std::optional<int64_t> first;
    for (const auto& [constant, access] : by_constant) {
      if (!first || constant - *first >= std::min(stride, kLongestRecord)) {
        first = constant;
        records.push_back({base.expr() + integer(constant), stride});
      }
      records.back().fields.push_back({access, static_cast<int>(constant - *first)});
    }
  }
  // Records that lie apart take a load for each lane, which one field can't pay for.
  std::erase_if(records, [&](const Record& record) {
    const auto fields = std::ssize(record.fields);
    return !record.is_dense() && (fields == 1 || 4 * fields < record.pitch(width));
  });
  return records;
}

bool may_reorder(const Record& record, const std::vector<Store>& stores, const Domain& domain) {
  auto store_of = [&](const Expr& target) {
    return std::ranges::find(stores, target, &Store::target);
  };
  const Mode mode = store_of(record.fields[0].access)->mode;
  for (int previous = -1; const auto& [access, offset] : record.fields) {
    const Store& own = *store_of(access);
    if (own.mode != mode || offset == std::exchange(previous, offset)) return false;
    for (const Store& other : stores) {
      if (&other == &own || other.buffer() != own.buffer()) continue;
      const bool commute = other.mode == mode && mode != Mode::Set;
      if (!commute && !are_disjoint(access, domain, other.target, domain)) return false;
    }
  }
  return true;
}

}  // namespace

bool Record::has_field_at(int offset) const {
  return std::ranges::binary_search(fields, offset, {}, &Field::offset);
}

bool Record::is_dense() const { return stride <= kLongestRecord; }

int Record::pitch(int width) const {
  return is_dense() ? static_cast<int>(stride) : (span() + width - 1) / width * width;
}

std::vector<Record> records_read(const std::vector<Store>& stores, size_t axis, int width) {
  Exprs reads;
  std::unordered_set<const Node*> listed;
  auto list = [&](const Expr& e) {
    for (const Node* read : e->loads) {
      if (listed.insert(read).second) reads.emplace_back(read);
    }
  };
  for (const Store& store : stores) {
    list(store.value);
    for (const Expr& index : store.target->operands) list(index);
  }
  return find_records(reads, axis, width);
}

std::vector<Record> records_written(const std::vector<Store>& stores, const Domain& domain,
                                    int width, const Target& target) {
  Exprs targets;
  for (const Store& store : stores) targets.push_back(store.target);
  std::vector<Record> records = find_records(targets, domain.size() - 1, width);
  // A gap must be masked, which is quick only where masks have registers of their own.
  const bool has_quick_masks = target.vector_bytes >= 64;
  std::erase_if(records, [&](const Record& record) {
    const bool has_gaps = std::ssize(record.fields) < record.pitch(width);
    return (has_gaps && !has_quick_masks) || !may_reorder(record, stores, domain);
  });
  return records;
}

}  // namespace pyad::codegen
