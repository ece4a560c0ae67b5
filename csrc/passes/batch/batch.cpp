#include "passes/batch/batch.h"

#include "passes/batch/variation.h"

namespace pyad::passes {

using namespace ir;

std::vector<SerialStep> batch(Function& function, int64_t count, const std::vector<size_t>& inputs,
                              const std::vector<size_t>& results) {
  expect(count > 0, "a batch has no members");
  std::vector<Buffer> sources;
  for (size_t k : inputs) sources.push_back(function.inputs.at(k));
  for (size_t k : results) sources.push_back(function.results.at(k));
  const SkippedWrites skipped(function);
  Batch members{.index = loop_index(count), .count = {count}, .skipped = &skipped};
  for (const Buffer& buffer : find_varying(function.entries, skipped, std::move(sources)))
    members.wide[buffer] = members.widened(buffer);

  std::vector<SerialStep> serial;
  for (Block& entry : function.entries) entry = widen(entry, members, &serial);
  for (auto* signature : {&function.inputs, &function.results}) {
    for (Buffer& buffer : *signature) {
      if (members.wide.contains(buffer)) buffer = members.wide.at(buffer);
    }
  }
  function.phase = Phase::Recorded;
  return serial;
}

}  // namespace pyad::passes
