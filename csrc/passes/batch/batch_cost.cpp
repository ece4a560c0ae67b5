#include "passes/batch/batch_cost.h"

#include "ir/contraction.h"
#include "ir/walk.h"
#include "passes/batch/variation.h"

namespace pyad::passes {
namespace {

using namespace ir;

class Forecaster {
 public:
  Forecaster(const BufferSet& varying, BatchForecast& forecast)
      : varying_(varying), forecast_(forecast) {}

  /// Adds `times` runs of the block to the latest entry.
  void add(const Block& block, double times) {
    for (const Statement& statement : block) {
      if (const auto* assign = statement.as<Assign>()) {
        add(*assign, times);
      } else if (const auto* call = statement.as<Call>()) {
        add(*call, statement.source, times);
      } else if (const auto* loop = statement.as<Loop>()) {
        const auto trips = loop->count ? constant_value<double>(loop->count) : std::nullopt;
        add(loop->body, times * trips.value_or(kUnknownTrips));
      } else {
        for_each_block(statement, [&](const Block& arm) { add(arm, times); });
      }
    }
  }

 private:
  static constexpr double kUnknownTrips = 100, kLanes = 4;
  /// In vectors: the start and the edges of a kernel, and the indexing of one point in a batch.
  static constexpr double kKernelStart = 12, kIndexing = 0.5;
  /// Past this many points a batch leaves the cache that one member would have stayed in.
  static constexpr double kCachedPoints = 4096, kUncachedFactor = 1.3;
  /// A matrix times a batch of vectors is a tiled product, which reads the matrix once.
  static constexpr double kTiledFactor = 0.3;
  static constexpr double kNativeCall = 200, kPythonCall = 20'000, kPerOperandElement = 4;

  void add(const Assign& assign, double times) {
    const auto& [target, mode, value] = assign.store();
    const auto points = static_cast<double>(point_count(assign.domain));
    const double operations = times * static_cast<double>(1 + cost({value}));
    const double alone = operations * std::min(points, kKernelStart + points / kLanes);
    BatchCost& total = forecast_.entries.back();
    if (!varying_.contains(target->buffer)) {
      total.shared += alone;
      return;
    }
    const bool becomes_tiled = value->op == Op::Product && assign.domain.size() > 1 &&
                               !as_contraction(assign.domain, target, value);
    const double factor = becomes_tiled            ? kTiledFactor
                          : points > kCachedPoints ? kUncachedFactor
                                                   : 1;
    total.alone += alone;
    total.fixed += factor * operations * points * kIndexing;
    total.per_member += factor * operations * points / kLanes;
  }

  void add(const Call& call, const SourceLine& source, double times) {
    double elements = 0;
    bool varies = false;
    for (const auto& [element, shape] : call.inputs) {
      elements += static_cast<double>(element_count(shape));
      varies |= varying_.contains(element->buffer);
    }
    for (const Buffer& output : call.outputs) elements += static_cast<double>(output->size());
    const bool is_python = call.routine->calls_python;
    const double once =
        times * ((is_python ? kPythonCall : kNativeCall) + kPerOperandElement * elements);
    BatchCost& total = forecast_.entries.back();
    if (!varies || !call.routine->warning.empty()) {
      total.shared += once;
      return;
    }
    total.alone += once;
    total.per_member += once + times * elements;  // its operands are copied
    if (is_python) forecast_.python_calls.push_back({call.routine->name, source});
  }

  const BufferSet& varying_;
  BatchForecast& forecast_;
};

}  // namespace

BatchForecast forecast_batch(Function function, const std::vector<size_t>& inputs) {
  std::vector<Buffer> sources;
  for (size_t k : inputs) sources.push_back(function.inputs.at(k));
  const BufferSet varying =
      find_varying(function.entries, SkippedWrites(function), std::move(sources));
  BatchForecast forecast;
  for (const Block& entry : function.entries) {
    forecast.entries.emplace_back();
    Forecaster(varying, forecast).add(entry, 1);
  }
  for (size_t k = 0; k < function.results.size(); ++k) {
    if (varying.contains(function.results[k])) forecast.varying_results.push_back(k);
  }
  return forecast;
}

}  // namespace pyad::passes
