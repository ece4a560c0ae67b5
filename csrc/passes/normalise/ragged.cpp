#include "passes/normalise/ragged.h"

#include "ir/access.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// Whether each index that runs along a run-time extent of `extents` is an axis of that extent.
bool stays_within(const Node& access, const Domain& domain, const Domain& extents) {
  if (access.is_flat() || access.guarded) return false;
  for (size_t d = 0, k = 0; d < access.operands.size(); ++d) {
    if (access.buffer->shape[d] == 1) continue;
    const Extent& extent = extents[k++];
    const Expr& index = access.operands[d];
    if (extent.length && (index->op != Op::Axis || domain[index->bits] != extent)) return false;
  }
  return true;
}

class Survey {
 public:
  explicit Survey(const Function& function) {
    for (const Block& entry : function.entries) visit(entry);
    for (const Buffer& result : function.results) verdicts_[result] = false;
  }

  /// New names for the buffers whose mark is wrong.
  [[nodiscard]] BufferMap<Buffer> corrections() const {
    BufferMap<Buffer> names;
    for (const Buffer& buffer : in_order_) {
      if (verdicts_.at(buffer) == buffer->is_ragged) continue;
      BufferInfo info = *buffer.operator->();
      info.is_ragged = !info.is_ragged;
      names[buffer] = Buffer(std::move(info));
    }
    return names;
  }

 private:
  void note(const Buffer& buffer, bool holds) {
    if (buffer->rank() == 0) return;
    const auto [verdict, is_new] = verdicts_.try_emplace(buffer, true);
    if (is_new) in_order_.push_back(buffer);
    verdict->second &= holds;
  }

  void use(const Node& access, const Domain& domain) {
    const auto set = open_.find(access.buffer);
    note(access.buffer, set != open_.end() && stays_within(access, domain, *set->second));
  }

  void visit(const Block& block) {
    std::vector<Buffer> opened;
    for (const Statement& statement : block) {
      if (const auto* assign = statement.as<Assign>()) {
        const auto& [target, mode, value] = assign->store();
        for_each_load(statement, [&](const Node* load) { use(*load, assign->domain); });
        if (mode != Mode::Set) {
          use(*target.get(), assign->domain);
        } else if (begins_a_buffer(*assign)) {
          note(opened.emplace_back(target->buffer), true);
          open_[target->buffer] = &assign->domain;
          for (const Extent& extent : assign->domain) {
            if (!extent.length) continue;
            for (const Node* load : extent.length->loads)
              measured_by_[load->buffer].push_back(target->buffer);
          }
        } else {
          note(target->buffer, false);
        }
      } else {
        for_each_read(statement, [&](const Buffer& buffer) { note(buffer, false); });
        for_each_write(statement, [&](const Buffer& buffer) { note(buffer, false); });
      }
      // In a loop, a use that comes before a write to the length may also come after it.
      for_each_nested_write(statement, [&](const Buffer& written) {
        if (auto sized = measured_by_.extract(written)) {
          for (const Buffer& buffer : sized.mapped()) open_.erase(buffer);
        }
      });
      for_each_block(statement, [&](const Block& inner) { visit(inner); });
    }
    for (const Buffer& buffer : opened) open_.erase(buffer);
  }

  [[nodiscard]] bool begins_a_buffer(const Assign& assign) const {
    const Expr& target = assign.store().target;
    return !is_static(assign.domain) && target->buffer->role == Role::Local && !target->guarded &&
           !verdicts_.contains(target->buffer) &&
           is_whole(target, domain_of(bounds_of(assign.domain)));
  }

  BufferMap<bool> verdicts_;
  std::vector<Buffer> in_order_;
  BufferMap<const Domain*> open_;  ///< buffers that are set, and whose extents still hold
  BufferMap<std::vector<Buffer>> measured_by_;  ///< by what their extents read
};

}  // namespace

void mark_ragged(Function& function) {
  const BufferMap<Buffer> names = Survey(function).corrections();
  for (Block& entry : function.entries) {
    for (Statement& statement : entry) rename(statement, names);
  }
  for (Buffer& result : function.results) {
    if (names.contains(result)) result = names.at(result);
  }
}

}  // namespace pyad::passes
