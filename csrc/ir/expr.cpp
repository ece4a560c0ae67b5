#include "ir/expr.h"

#include <mutex>

#include "ir/error.h"
#include "ir/interrupt.h"

namespace pyad::ir {
namespace {

size_t hash_of(const NodeKey& key) {
  uint64_t hash = static_cast<uint64_t>(key.op) << 8 | static_cast<uint64_t>(key.dtype);
  auto mix = [&](uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  };
  mix(0);
  mix(key.bits);
  if (key.buffer) mix(2 * key.buffer->id + key.guarded);
  for (const Expr& operand : key.operands) mix(operand->hash);
  return hash;
}

void derive_facts(Node& node) {
  std::array<Bounds, 3> operand_bounds;
  for (size_t k = 0; k < node.operands.size(); ++k) {
    const Expr& operand = node.operands[k];
    node.axes |= operand->axes;
    node.relaxed |= operand->relaxed;
    node.has_edges |= operand->has_edges;
    node.depth = std::max(node.depth, operand->depth + 1);
    if (k < operand_bounds.size()) operand_bounds[k] = operand->bounds;
    for (const Node* load : operand->loads) {
      if (std::exchange(load->last_listed_by, node.serial) != node.serial)
        node.loads.push_back(load);
    }
  }
  node.has_edges |= node.guarded || node.op == Op::InRange || node.op == Op::Wrap;
  if (node.op == Op::Axis) node.axes = uint64_t{1} << node.bits;
  if (node.op == Op::Load) {
    node.relaxed = node.buffer->relaxed;
    node.loads.push_back(&node);
  }
  node.bounds = bounds_of(node, operand_bounds);
}

/// A chained hash table of the living nodes, which it doesn't own.
class NodeTable {
 public:
  Expr find_or_add(NodeKey key) {
    const size_t hash = hash_of(key);
    std::lock_guard lock(mutex_);
    for (const Node* node = bucket(hash); node; node = node->next_in_bucket) {
      if (node->hash == hash && key == *node && revive(*node)) {
        Expr found(node);
        --node->references;
        return found;
      }
    }
    auto* node = new Node{std::move(key)};
    node->hash = hash;
    node->serial = ++serial_;
    derive_facts(*node);
    if (++count_ > buckets_.size()) grow();
    node->next_in_bucket = std::exchange(bucket(hash), node);
    return Expr(node);
  }

  void remove(const Node* node) {
    std::lock_guard lock(mutex_);
    const Node** link = &bucket(node->hash);
    while (*link != node) link = &(*link)->next_in_bucket;
    *link = node->next_in_bucket;
    --count_;
  }

 private:
  /// Takes a reference, unless another thread has dropped the last one and is about to remove it.
  static bool revive(const Node& node) {
    int64_t count = node.references;
    while (count > 0 && !node.references.compare_exchange_weak(count, count + 1)) continue;
    return count > 0;
  }

  const Node*& bucket(size_t hash) { return buckets_[hash & (buckets_.size() - 1)]; }

  void grow() {
    for (const Node* node :
         std::exchange(buckets_, std::vector<const Node*>(4 * buckets_.size()))) {
      while (node) {
        const Node* moved = std::exchange(node, node->next_in_bucket);
        moved->next_in_bucket = std::exchange(bucket(moved->hash), moved);
      }
    }
  }

  std::mutex mutex_;
  std::vector<const Node*> buckets_ = std::vector<const Node*>(1024);
  size_t count_ = 0;
  uint64_t serial_ = 0;
};

NodeTable& node_table() {
  static auto* table = new NodeTable;  // never destroyed: expressions may outlive static objects
  return *table;
}

Bounds bounds_of_narrow_type(DType dtype) {
  if (is_float(dtype) || size_of(dtype) == 8) return {};
  return with_type(dtype, []<class T>(T) {
    return Bounds{static_cast<int64_t>(std::numeric_limits<T>::min()),
                  static_cast<int64_t>(std::numeric_limits<T>::max())};
  });
}

}  // namespace

Expr intern(NodeKey key) {
  poll_interrupt();
  return node_table().find_or_add(std::move(key));
}

void destroy(const Node* node) {
  node_table().remove(node);
  delete node;
}

Bounds bounds_of(const NodeKey& key, std::span<const Bounds> operands) {
  if (key.dtype != DType::I64) return {};
  const Bounds a = operands[0], b = operands[1];
  switch (key.op) {
    case Op::Constant:
      return {static_cast<int64_t>(key.bits), static_cast<int64_t>(key.bits)};
    case Op::Axis:
      return {0, kMaxLength - 1};
    case Op::Load:
      return key.guarded ? Bounds{} : key.buffer->bounds;
    case Op::Cast:
      return bounds_of_narrow_type(key.operands[0]->dtype);
    case Op::Add:
      return a + b;
    case Op::Multiply:
      return a * b;
    case Op::Maximum:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::Minimum:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::Select:
      return hull(b, operands[2]);
    case Op::Remainder:
      return b.low > 0 ? Bounds{0, b.high - 1} : Bounds{};
    case Op::FloorDivide:
      return a.low >= 0 && b.low > 0 ? Bounds{a.low / b.high, a.high / b.low} : Bounds{};
    case Op::Wrap:
      if (!a.is_known() || !b.is_known()) return {};
      return {std::min<int64_t>(a.low, 0), std::max(a.high - b.low, b.high - 1)};
    default:
      return {};
  }
}

Expr axis(size_t k) {
  expect(k < 64, "a domain has too many axes");
  return intern({.op = Op::Axis, .dtype = DType::I64, .bits = k});
}

Expr load(const Buffer& buffer, Exprs indices, bool guarded) {
  if (buffer->rank() == 0) indices.clear();
  const bool flat = indices.size() != buffer->rank();
  expect(!flat || indices.size() == 1, "a load needs an index for each dimension, or a flat one");
  expect(!flat || buffer->is_dense(), "a flat index into a strided buffer");
  for (size_t d = 0; d < indices.size(); ++d) {
    expect(indices[d]->dtype == DType::I64, "an index is not an int64");
    if (!flat && buffer->shape[d] == 1) indices[d] = integer(0);
  }
  guarded = guarded && !indices.empty();
  return intern({Op::Load, buffer->dtype, guarded, 0, buffer, std::move(indices)});
}

Expr rebuild(const Expr& e, Exprs operands) {
  if (operands == e->operands) return e;
  if (e->op == Op::Load) return load(e->buffer, std::move(operands), e->guarded);
  if (e->op == Op::Cast) return cast(operands[0], e->dtype);
  return apply(e->op, std::move(operands));
}

}  // namespace pyad::ir
