#include "autodiff/min_cut.h"

#include <algorithm>

#include "ir/interrupt.h"

namespace pyad::autodiff {

void MinCut::connect(size_t from, size_t to, int64_t capacity) {
  edges_of_[from].push_back(edges_.size());
  edges_.push_back({to, capacity});
  edges_of_[to].push_back(edges_.size());
  edges_.push_back({from, 0});
}

void MinCut::measure_distances() {
  distance_.assign(edges_of_.size(), -1);
  distance_[kSink] = 0;
  std::vector<size_t> queue{kSink};
  for (size_t head = 0; head < queue.size(); ++head) {
    ir::poll_interrupt();
    for (size_t e : edges_of_[queue[head]]) {
      const size_t from = edges_[e].to;
      if (edges_[e ^ 1].room == 0 || distance_[from] >= 0) continue;
      distance_[from] = distance_[queue[head]] + 1;
      queue.push_back(from);
    }
  }
}

// Iterative, because a path can be as long as an unrolled program.
void MinCut::saturate_shortest_paths() {
  std::vector<size_t> tried(edges_of_.size()), path;
  while (true) {
    const size_t node = path.empty() ? kSource : edges_[path.back()].to;
    if (node == kSink) {
      int64_t flow = kUncuttable;
      for (size_t e : path) flow = std::min(flow, edges_[e].room);
      for (size_t e : path) edges_[e].room -= flow, edges_[e ^ 1].room += flow;
      // The path is still good up to the first edge that is now full.
      path.erase(std::ranges::find_if(path, [&](size_t e) { return edges_[e].room == 0; }),
                 path.end());
      ir::poll_interrupt();
    } else if (tried[node] < edges_of_[node].size()) {
      const size_t e = edges_of_[node][tried[node]];
      if (edges_[e].room > 0 && distance_[edges_[e].to] == distance_[node] - 1) {
        path.push_back(e);
      } else {
        ++tried[node];
      }
    } else if (path.empty()) {
      return;
    } else {
      distance_[node] = -1;
      path.pop_back();
    }
  }
}

std::vector<bool> MinCut::solve() {
  for (measure_distances(); distance_[kSource] >= 0; measure_distances()) saturate_shortest_paths();
  std::vector<bool> with_sink;
  for (int distance : distance_) with_sink.push_back(distance >= 0);
  return with_sink;
}

}  // namespace pyad::autodiff
