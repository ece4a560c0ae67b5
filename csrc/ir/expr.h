#pragma once

// Expressions are immutable DAGs of scalar operations over loads. Nodes are interned, so equal
// expressions are one pointer: comparing them is free, and common subexpressions are always shared.

#include <atomic>
#include <cstring>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/buffer.h"
#include "ir/op.h"

namespace pyad::ir {

struct Node;

class Expr {
 public:
  Expr() = default;
  explicit Expr(const Node* node);
  Expr(const Expr& other) : Expr(other.node_) {}
  Expr(Expr&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  Expr& operator=(Expr other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Expr();

  const Node* operator->() const { return node_; }
  const Expr& operator[](size_t k) const;
  [[nodiscard]] const Node* get() const { return node_; }
  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Expr&) const = default;

 private:
  const Node* node_ = nullptr;
};

using Exprs = std::vector<Expr>;

/// What makes a node the node that it is.
struct NodeKey {
  Op op;
  DType dtype;
  /// A guarded load may fall outside its buffer. It then touches no memory, and gives a value that
  /// a Select must discard.
  bool guarded = false;
  uint64_t bits = 0;  ///< a Constant's value, in its own type; an Axis's number
  Buffer buffer;
  Exprs operands;  ///< a Load's are one index for each dimension, or one flat index

  bool operator==(const NodeKey&) const = default;
};

struct Node : NodeKey {
  uint64_t axes = 0;               ///< a bit for each axis that it depends on
  Bounds bounds;                   ///< of an int64, over any domain
  bool relaxed = false;            ///< derived from a relaxed buffer
  bool has_edges = false;          ///< holds an InRange, a Wrap or a guarded load
  int depth = 0;                   ///< the longest path to a leaf
  std::vector<const Node*> loads;  ///< every distinct load in it, those in indices too
  uint64_t serial = 0;             ///< rises with each new node
  size_t hash = 0;
  mutable std::atomic<int64_t> references{0};
  // These belong to the table of nodes, under its lock.
  mutable const Node* next_in_bucket = nullptr;
  mutable uint64_t last_listed_by = 0;  ///< the serial of the newest node with it among its `loads`

  [[nodiscard]] bool is_flat() const { return operands.size() != buffer->rank(); }
};

/// The one node with this key. It simplifies nothing: build through the functions below.
[[nodiscard]] Expr intern(NodeKey key);
void destroy(const Node* node);

inline Expr::Expr(const Node* node) : node_(node) {
  if (node_) node_->references.fetch_add(1, std::memory_order_relaxed);
}

inline Expr::~Expr() {
  if (node_ && node_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) destroy(node_);
}

inline const Expr& Expr::operator[](size_t k) const { return node_->operands[k]; }

struct ExprHash {
  size_t operator()(const Expr& e) const { return e->hash; }
};

/// For look-ups only: its order varies between runs.
template <class T>
using ExprMap = std::unordered_map<Expr, T, ExprHash>;

template <class T>
[[nodiscard]] Expr constant(T value, DType dtype) {
  NodeKey key{Op::Constant, dtype};
  with_type(dtype, [&]<class To>(To) {
    const To converted = static_cast<To>(value);
    std::memcpy(&key.bits, &converted, sizeof converted);
  });
  return intern(std::move(key));
}

/// The value of a Constant, converted to `T`.
template <class T>
[[nodiscard]] std::optional<T> constant_value(const Expr& e) {
  if (e->op != Op::Constant) return std::nullopt;
  return with_type(e->dtype, [&](auto value) {
    std::memcpy(&value, &e->bits, sizeof value);
    return static_cast<T>(value);
  });
}

[[nodiscard]] inline bool is_constant(const Expr& e, double value) {
  return constant_value<double>(e) == value;
}

[[nodiscard]] inline Expr integer(int64_t value) { return constant(value, DType::I64); }
[[nodiscard]] inline Expr boolean(bool value) { return constant(value, DType::Bool); }
[[nodiscard]] inline Expr zero(DType dtype) { return constant(0, dtype); }

[[nodiscard]] Expr axis(size_t k);
[[nodiscard]] Expr load(const Buffer& buffer, Exprs indices = {}, bool guarded = false);
[[nodiscard]] Expr cast(const Expr& value, DType dtype);

/// Builds an operation, folded where that changes no bit of any primal value.
[[nodiscard]] Expr apply(Op op, Exprs operands);

/// `e`'s operation on other operands.
[[nodiscard]] Expr rebuild(const Expr& e, Exprs operands);

/// The bounds of `key`'s value, given those of its operands.
[[nodiscard]] Bounds bounds_of(const NodeKey& key, std::span<const Bounds> operands);

inline Expr operator+(const Expr& a, const Expr& b) { return apply(Op::Add, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return apply(Op::Subtract, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return apply(Op::Multiply, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return apply(Op::Divide, {a, b}); }
inline Expr operator&(const Expr& a, const Expr& b) { return apply(Op::And, {a, b}); }
inline Expr operator|(const Expr& a, const Expr& b) { return apply(Op::Or, {a, b}); }
inline Expr operator-(const Expr& a) { return apply(Op::Negative, {a}); }
inline Expr operator~(const Expr& a) { return apply(Op::Invert, {a}); }
inline Expr equal(const Expr& a, const Expr& b) { return apply(Op::Equal, {a, b}); }
inline Expr less(const Expr& a, const Expr& b) { return apply(Op::Less, {a, b}); }
inline Expr minimum(const Expr& a, const Expr& b) { return apply(Op::Minimum, {a, b}); }
inline Expr maximum(const Expr& a, const Expr& b) { return apply(Op::Maximum, {a, b}); }

inline Expr select(const Expr& condition, const Expr& a, const Expr& b) {
  return apply(Op::Select, {condition, a, b});
}

inline Expr in_range(const Expr& i, int64_t begin, int64_t end) {
  return apply(Op::InRange, {i, integer(begin), integer(end)});
}

}  // namespace pyad::ir
