#include "ir/compressed_rows.h"

#include <algorithm>
#include <numeric>

#include "ir/external_call.h"
#include "ir/sparse_kernels.h"

namespace pyad::ir {
namespace {

constexpr int64_t kShortestBand = 8;

Routine sparse_routine(std::string name, std::shared_ptr<const CompressedRows> pattern,
                       SparsePlan::Kind kind, bool has_strong_zeros) {
  auto plan_for = [=](std::span<const Operand> layouts) {
    const Operand& result = layouts[3];
    const int64_t width = kind == SparsePlan::Sampled ? 1 : layouts[2].shape[1];
    return SparsePlan{kind,
                      std::ssize(pattern->bands),
                      width,
                      element_count(result.shape),
                      has_strong_zeros,
                      result.dtype == DType::F32};
  };
  auto run = [=](std::span<const Operand> layouts, void* const* data, size_t) {
    const auto& [starts, columns, bands] = *pattern;
    run_sparse(plan_for(layouts), {starts.data(), columns.data(), bands.data()}, data);
  };
  auto describe = [=](std::span<const Operand> layouts) -> ExternalCall {
    const SparsePlan plan = plan_for(layouts);
    const auto& [starts, columns, bands] = *pattern;
    return {"pyad_sparse_product",
            {bytes_in(std::span(&plan, 1)), bytes_in(std::span(starts)),
             bytes_in(std::span(columns)), bytes_in(std::span(bands))},
            {0, 1, 2, 3}};
  };
  return {.name = std::move(name),
          .run = Exportable{run, describe},
          .is_observer = true,
          .can_fail = false};
}

}  // namespace

CompressedRows::CompressedRows(std::span<const int64_t> rows, std::span<const int64_t> places)
    : starts(rows.back() + 2), columns(places.begin(), places.end()), bands(rows.back() + 1, -1) {
  for (int64_t row : rows) ++starts[row + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (size_t row = 0; row < bands.size(); ++row) {
    const auto own = places.subspan(starts[row], starts[row + 1] - starts[row]);
    auto has_gap = [](int64_t a, int64_t b) { return b != a + 1; };
    if (std::ssize(own) >= kShortestBand && std::ranges::adjacent_find(own, has_gap) == own.end())
      bands[row] = columns[starts[row]];
  }
}

Routine sparse_product(std::shared_ptr<const CompressedRows> pattern, bool is_transposed,
                       bool has_strong_zeros) {
  const auto kind = is_transposed ? SparsePlan::Transposed : SparsePlan::Plain;
  return sparse_routine("sparse product", std::move(pattern), kind, has_strong_zeros);
}

Routine sampled_product(std::shared_ptr<const CompressedRows> pattern) {
  return sparse_routine("sampled product", std::move(pattern), SparsePlan::Sampled, true);
}

}  // namespace pyad::ir
