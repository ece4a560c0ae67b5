#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace pyad::autodiff {

/// A minimum cut between node 0, the source, and node 1, the sink, by Dinic's algorithm.
class MinCut {
 public:
  static constexpr size_t kSource = 0, kSink = 1;
  static constexpr int64_t kUncuttable = int64_t{1} << 61;

  explicit MinCut(size_t nodes) : edges_of_(nodes) {}

  void connect(size_t from, size_t to, int64_t capacity);

  /// Whether each node is on the sink's side. Of all minimum cuts, this has the fewest there.
  [[nodiscard]] std::vector<bool> solve();

 private:
  struct Edge {
    size_t to;
    int64_t room;
  };

  void measure_distances();
  void saturate_shortest_paths();

  std::vector<Edge> edges_;  ///< `e ^ 1` is the reverse of `e`
  std::vector<std::vector<size_t>> edges_of_;
  std::vector<int> distance_;  ///< to the sink; -1 if it can't be reached
};

}  // namespace pyad::autodiff
