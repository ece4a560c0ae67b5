#pragma once

// A program is nested blocks of statements over buffers. Loops stay loops and writes stay writes,
// so the size of the IR never depends on a trip count.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <variant>

#include "ir/error.h"
#include "ir/expr.h"

namespace pyad::ir {

struct SourceLine {
  std::shared_ptr<const std::string> file;
  int line = 0;
  bool operator==(const SourceLine&) const = default;
};

/// Parts of a kernel with one axis begin at multiples of this, and so on whole vectors.
inline constexpr int64_t kRowsPerPart = 64;

struct Extent {
  int64_t bound;
  Expr length;  ///< a run-time length of at most `bound`; null if it is `bound` itself
  bool operator==(const Extent&) const = default;
};

/// The points `axis(k) = 0, 1, ...` below each extent. The empty domain has one point.
using Domain = std::vector<Extent>;

enum class Mode : uint8_t { Set, Add, Max, Min };

struct Store {
  Expr target;  ///< a load, which stands for its address; if guarded, nothing is stored outside
  Mode mode;
  Expr value;

  [[nodiscard]] const Buffer& buffer() const { return target->buffer; }
};

[[nodiscard]] Exprs values_of(const std::vector<Store>& stores);

struct Routine;

/// How NumPy adds the terms of a sum. See `passes::order_sums`.
struct SumOrder {
  int64_t run = 1;  ///< each this many terms in a row are summed pairwise, then added to the total
  std::shared_ptr<const Routine> dot;  ///< if set, it multiplies the two vectors, as in `Options`
};

/// Elementwise work, broadcasts, reductions, gathers and scatters; scalar code, at rank 0.
///
/// All reads happen before any write, as in NumPy, and the writes go in C order. An Assign with
/// several stores is a *kernel*: only fusion makes those, and they are never differentiated.
struct Assign {
  Domain domain;
  std::vector<Store> stores;
  std::vector<SourceLine> fused_lines;
  /// Equal ranges of axis 0 that may run on separate threads. Within each, `part` holds its number;
  /// run as one, the statement is right with `part` at zero.
  int parts = 1;
  Buffer part;
  std::optional<SumOrder> order;

  /// The one store of an Assign that is not a kernel.
  [[nodiscard]] const Store& store() const {
    expect(stores.size() == 1, "a kernel was taken for one store");
    return stores.front();
  }
  [[nodiscard]] Store& store() { return const_cast<Store&>(std::as_const(*this).store()); }
};

struct Statement;
using Block = std::vector<Statement>;

/// `for` and `while` in one. There is no jump: `break` clears `running` and skips the rest by an
/// If.
struct Loop {
  Buffer index;
  Expr count;    ///< read once; null if there is no limit
  Expr running;  ///< read before each trip; null if the loop never stops early
  Block body;
  bool reversed = false;
  /// A segment: the trips that one trip of the loop around it stands for. The adjoint saves nothing
  /// in it, and runs it again.
  bool is_rerun = false;
  /// If not 0, each trip is a segment, and this many states are kept to run them again from.
  int64_t checkpoints = 0;
  /// Runs the segments before the present one of the loop around it. Its counter is how many more.
  bool catches_up = false;
};

struct If {
  Expr condition;
  Block then, otherwise;
};

/// Stops the run with the status `code` unless the condition holds.
struct Check {
  Expr condition;
  int64_t code;
};

/// The elements `element` for `axis(k) < shape[k]`, where its indices are affine in the axes.
struct View {
  Expr element;
  Shape shape;
};

struct Operand {
  DType dtype;
  Shape shape, byte_strides;
};

struct Function;

/// Builds a routine's derivative when it is first wanted, so that it may call routines that have
/// rules of their own, to any depth. It is told which float inputs and outputs are active.
using Rule =
    std::function<Function(const std::vector<bool>& inputs, const std::vector<bool>& outputs)>;

/// Code outside the program: a library routine, or a call back into Python.
struct Routine {
  std::string name;
  /// Gets the inputs, then the outputs. It may throw.
  std::function<void(std::span<const Operand> layouts, void* const* data, size_t input_count)> run;
  /// If set, what it does, in place of `run`. It is inlined once its rules have been used.
  std::shared_ptr<const Function> body;
  bool calls_python = false;
  bool has_effect = false;   ///< runs exactly once, in order
  bool is_observer = false;  ///< may read active data, for nothing flows back from it
  /// An effect that trades data with another process. Derivatives may arrive and leave with that
  /// data, so its rule runs whatever is active on this side.
  bool is_exchange = false;
  bool can_fail = true;  ///< whether `run` may throw, other than for a bug in pyad
  /// If not empty, the routine has no `run`, and draws this warning if its one input is true. Its
  /// one output is whether the run is perturbing what the warning is about: see `Warnings`.
  std::string warning;
  /// (inputs, outputs, cotangents of float outputs) -> (cotangents of float inputs)
  Rule pullback;
  /// (inputs, outputs, tangents of float inputs) -> (tangents of float outputs). If it gives the
  /// outputs before those, they take the place of the routine's.
  Rule pushforward;
};

struct Call {
  std::shared_ptr<const Routine> routine;
  std::vector<View> inputs;
  std::vector<Buffer> outputs;  ///< overwritten whole
};

/// A whole copy that leaves its source undefined, and so can run as a swap of two pointers.
struct Move {
  Buffer to, from;
};

/// Makes room for `rows` rows in a growing tape, and keeps those that it has.
struct Reserve {
  Buffer tape;
  Expr rows;
};

struct Statement {
  std::variant<Assign, Loop, If, Check, Call, Move, Reserve> kind;
  SourceLine source;

  template <class T>
  [[nodiscard]] T* as() {
    return std::get_if<T>(&kind);
  }
  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&kind);
  }
};

/// What a function may hold. Each phase keeps the promises of those before it: see `verify_phase`.
enum class Phase : uint8_t {
  Recorded,    ///< as the builder and the derivative transforms leave it
  Normalised,  ///< no hazard and no SumOrder, so it can be differentiated
  Lowered,     ///< no StopGradient, no WithDerivative, and no call of a routine with a body
  Scheduled,   ///< the only phase with kernels, Moves and parts
};

struct Function {
  std::string name;
  std::vector<Buffer> inputs;
  std::vector<Buffer> results;  ///< Locals that the caller reads once the last entry has run
  /// The forward entry, then perhaps a reverse one, which may run any number of times after it.
  std::vector<Block> entries;
  /// Keeps the user's loops and shapes through the transforms, for reports that name them.
  bool is_literal = false;
  /// Goes without the passes that trade memory for speed.
  bool is_frugal = false;
  Phase phase = Phase::Recorded;
};

[[nodiscard]] Domain domain_of(const Shape& shape);
[[nodiscard]] Shape bounds_of(const Domain& domain);
[[nodiscard]] bool is_static(const Domain& domain);
[[nodiscard]] inline int64_t point_count(const Domain& d) { return element_count(bounds_of(d)); }
[[nodiscard]] inline Expr length_of(const Extent& e) {
  return e.length ? e.length : integer(e.bound);
}

/// The operation by which a store in `mode`, which is not Set, combines values.
[[nodiscard]] Op combiner(Mode mode);

/// The domain of all of `buffer`, which leaves out its dimensions of length 1.
[[nodiscard]] Domain whole_domain(const Buffer& buffer);

/// Each element of `buffer` in turn, over its whole domain.
[[nodiscard]] Expr each(const Buffer& buffer);

/// A new Local with an element for each point of `domain`, to hold `value`.
[[nodiscard]] Buffer temporary_for(const Expr& value, const Domain& domain);

/// The element of `temporary_for(..., domain)` at the present point.
[[nodiscard]] Expr at_point(const Buffer& temporary);

[[nodiscard]] View whole_view(const Buffer& buffer);

[[nodiscard]] Statement assign(Domain domain, Expr target, Mode mode, Expr value,
                               SourceLine source);

/// Sets all of `buffer` to `value`, which is written over its whole domain.
[[nodiscard]] Statement define(const Buffer& buffer, Expr value, SourceLine source);

void append(Block& block, Block more);

}  // namespace pyad::ir
