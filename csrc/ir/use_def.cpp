#include "ir/use_def.h"

#include "ir/access.h"
#include "ir/walk.h"

namespace pyad::ir {

UseDef::UseDef(const Function& function) {
  open_.emplace_back(nullptr, 0);
  for (const Block& entry : function.entries) visit(entry);
  for (const Buffer& result : function.results) ++touch(result).reads;
}

const Usage& UseDef::operator[](const Buffer& buffer) const {
  static const Usage kUnused;
  const auto found = records_.find(buffer);
  return found == records_.end() ? kUnused : found->second;
}

BufferSet UseDef::state_of(const Statement& loop) const {
  BufferMap<int> writes;
  for_each_nested_write(loop, [&](const Buffer& buffer) { ++writes[buffer]; });
  BufferSet state;
  for (const auto& [buffer, count] : writes) {
    const Usage& usage = (*this)[buffer];
    if (buffer->role != Role::Index && !(usage.is_scoped && usage.writes == count))
      state.insert(buffer);
  }
  return state;
}

UseDef::Record& UseDef::touch(const Buffer& buffer) {
  Record& record = records_[buffer];
  if (record.first_time < 0) record.first_time = time_;
  auto common = open_.rbegin();
  while (common->second > record.first_time) ++common;
  record.home = common->first;
  record.is_scoped = record.home && record.home == record.defined_in;
  return record;
}

void UseDef::visit(const Block& block) {
  open_.emplace_back(&block, ++time_);
  for (const Statement& statement : block) {
    ++time_;
    for_each_read(statement, [&](const Buffer& buffer) {
      Record& record = touch(buffer);
      record.reads += std::exchange(record.last_read_time, time_) != time_;
    });
    for_each_definition(statement, [&](const Buffer& buffer) {
      Record& record = records_[buffer];
      if (record.first_time >= 0) return;
      record.defined_in = &block;
      if (buffer->is_ragged && statement.as<Assign>())
        record.extents = statement.as<Assign>()->domain;
    });
    for_each_write(statement, [&](const Buffer& buffer) { ++touch(buffer).writes; });
    for_each_block(statement, [&](const Block& inner) { visit(inner); });
  }
  open_.pop_back();
}

}  // namespace pyad::ir
