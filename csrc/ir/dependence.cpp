#include "ir/dependence.h"

#include <unordered_set>

#include "ir/access.h"
#include "ir/walk.h"

namespace pyad::ir {
namespace {

struct Access {
  size_t position;
  Buffer buffer;
  std::optional<Mode> write;
  Expr element;  ///< null if any element may be meant
  const Domain* domain = nullptr;
};

std::vector<Access> accesses_of(const Statement& statement, size_t p) {
  std::vector<Access> accesses;
  if (const auto* assign = statement.as<Assign>()) {
    std::unordered_set<const Node*> listed;  // the stores of a kernel share most of their loads
    for_each_load(statement, [&](const Node* load) {
      if (assign->stores.size() == 1 || listed.insert(load).second)
        accesses.push_back({p, load->buffer, std::nullopt, Expr(load), &assign->domain});
    });
    for (const Store& store : assign->stores) {
      accesses.push_back({p, store.buffer(), store.mode, store.target, &assign->domain});
    }
    return accesses;
  }
  BufferSet read, written;
  for_each_nested(statement, [&](const Statement& s) {
    for_each_read(s, [&](const Buffer& buffer) { read.insert(buffer); });
    for_each_write(s, [&](const Buffer& buffer) { written.insert(buffer); });
  });
  for (const Buffer& buffer : read) accesses.push_back({p, buffer});
  for (const Buffer& buffer : written) accesses.push_back({p, buffer, Mode::Set});
  return accesses;
}

std::optional<Dependence> compare(const Access& first, const Access& second) {
  if (!first.element || !second.element) return Dependence{first.position, false};
  if (are_disjoint(first.element, *first.domain, second.element, *second.domain))
    return std::nullopt;
  const bool commute = first.write == second.write && first.write != Mode::Set;
  const bool is_pointwise =
      *first.domain == *second.domain &&
      (commute || meet_pointwise(first.element, second.element, *first.domain));
  return Dependence{first.position, is_pointwise};
}

bool is_definition(const Access& write) {
  return write.element && defines({write.element, *write.write}, *write.domain);
}

/// The accesses to one buffer that a later one may have to wait for directly.
class History {
 public:
  /// Whether it is so long that a new write should wait for all of it, and stand for all of it.
  [[nodiscard]] bool is_too_long_for(const Access& write) const {
    // Scalar code never fuses, and so loses little by that.
    constexpr size_t kBeforeScalar = 16, kBeforeArray = 256;
    const bool is_scalar = !write.domain || write.domain->empty();
    return reads_.size() + writes_.size() > (is_scalar ? kBeforeScalar : kBeforeArray);
  }

  void list_dependences(const Access& access, std::vector<Dependence>& out) const {
    auto compare_with = [&](const std::vector<Access>& earlier_ones) {
      for (const Access& earlier : earlier_ones) {
        if (auto dependence = compare(earlier, access)) out.push_back(*dependence);
      }
    };
    compare_with(writes_);
    if (access.write) compare_with(reads_);
  }

  /// Forgets what earlier statements did, where all that would wait for it waits for `access` too.
  void add(Access access) {
    if (!access.write) return reads_.push_back(std::move(access));
    const bool replaces_all = !access.element || is_definition(access);
    auto is_hidden = [&](const Access& earlier) {
      if (earlier.position == access.position) return false;
      return replaces_all ||
             (earlier.element == access.element && *earlier.domain == *access.domain &&
              (access.write == Mode::Set || access.write == earlier.write));
    };
    std::erase_if(reads_, is_hidden);
    std::erase_if(writes_, is_hidden);
    writes_.push_back(std::move(access));
  }

 private:
  std::vector<Access> reads_, writes_;
};

}  // namespace

std::vector<std::vector<Dependence>> find_dependences(std::span<const Statement> block) {
  std::vector<std::vector<Dependence>> dependences(block.size());
  BufferMap<History> history;
  std::optional<size_t> last_barrier;
  for (size_t p = 0; p < block.size(); ++p) {
    std::vector<Access> accesses = accesses_of(block[p], p);
    // A check vouches for the computed indices after it, and calls and checks keep their order.
    const bool is_barrier = block[p].as<Call>() || block[p].as<Check>() || is_compound(block[p]);
    bool needs_barrier =
        is_barrier || (block[p].as<Assign>() && !is_static(block[p].as<Assign>()->domain));
    for (Access& access : accesses) {
      needs_barrier |= access.element && access.element->loads.size() > 1;
      if (access.buffer->is_read_only()) continue;
      const History& earlier = history[access.buffer];
      if (access.write && earlier.is_too_long_for(access) && !is_definition(access))
        access.element = {};
      earlier.list_dependences(access, dependences[p]);
    }
    if (needs_barrier && last_barrier) dependences[p].push_back({*last_barrier, false});
    if (is_barrier) last_barrier = p;
    for (Access& access : accesses) {
      if (!access.buffer->is_read_only()) history[access.buffer].add(std::move(access));
    }
  }
  return dependences;
}

}  // namespace pyad::ir
