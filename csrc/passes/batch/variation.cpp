#include "passes/batch/variation.h"

#include "ir/walk.h"

namespace pyad::passes {

using namespace ir;

BufferSet find_varying(std::span<const Block> blocks, const SkippedWrites& skipped,
                       std::vector<Buffer> sources) {
  BufferMap<std::vector<Buffer>> followers;
  auto connect = [&](const Statement& statement) {
    const auto* call = statement.as<Call>();
    if (call && !call->routine->warning.empty()) return;  // its output is about the whole run
    for_each_read(statement, [&](const Buffer& read) {
      std::vector<Buffer>& next = followers[read];
      if (!is_compound(statement)) for_each_write(statement, [&](auto& b) { next.push_back(b); });
      for_each_block(statement, [&](const Block& block) {
        next.insert(next.end(), skipped[block].begin(), skipped[block].end());
      });
    });
  };
  for (const Block& block : blocks) {
    for (const Statement& statement : block) for_each_nested(statement, connect);
  }

  BufferSet varying;
  while (!sources.empty()) {
    const Buffer buffer = std::move(sources.back());
    sources.pop_back();
    if (varying.insert(buffer).second)
      sources.insert(sources.end(), followers[buffer].begin(), followers[buffer].end());
  }
  return varying;
}

}  // namespace pyad::passes
