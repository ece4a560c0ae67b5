#include "ir/dependence.h"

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
    for_each_load(statement, [&](const Node* load) {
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
  if (!first.write && !second.write) return std::nullopt;
  if (!first.element || !second.element) return Dependence{first.position, false};
  if (are_disjoint(first.element, *first.domain, second.element, *second.domain))
    return std::nullopt;
  const bool commute = first.write == second.write && first.write != Mode::Set;
  const bool is_pointwise =
      *first.domain == *second.domain &&
      (commute || meet_pointwise(first.element, second.element, *first.domain));
  return Dependence{first.position, is_pointwise};
}

}  // namespace

std::vector<std::vector<Dependence>> find_dependences(std::span<const Statement> block) {
  std::vector<std::vector<Dependence>> dependences(block.size());
  BufferMap<std::vector<Access>> history;
  std::optional<size_t> last_barrier;
  for (size_t p = 0; p < block.size(); ++p) {
    std::vector<Access> accesses = accesses_of(block[p], p);
    // A check vouches for the computed indices after it, and calls and checks keep their order.
    const bool is_barrier = block[p].as<Call>() || block[p].as<Check>() || is_compound(block[p]);
    bool needs_barrier =
        is_barrier || (block[p].as<Assign>() && !is_static(block[p].as<Assign>()->domain));
    for (const Access& access : accesses) {
      needs_barrier |= access.element && access.element->loads.size() > 1;
      if (access.buffer->is_read_only()) continue;
      for (const Access& earlier : history[access.buffer]) {
        if (auto dependence = compare(earlier, access)) dependences[p].push_back(*dependence);
      }
    }
    if (needs_barrier && last_barrier) dependences[p].push_back({*last_barrier, false});
    if (is_barrier) last_barrier = p;
    // A register's new value orders all that follows after all that went before.
    for_each_definition(block[p], [&](const Buffer& buffer) {
      if (buffer->rank() == 0) history[buffer].clear();
    });
    for (Access& access : accesses) history[access.buffer].push_back(std::move(access));
  }
  return dependences;
}

}  // namespace pyad::ir
