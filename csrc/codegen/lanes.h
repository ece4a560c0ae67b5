#pragma once

#include "codegen/operations.h"
#include "codegen/records.h"
#include "ir/statement.h"

namespace pyad::codegen {

/// Expressions inside a kernel, where the last axis runs along the lanes of a vector.
class Lanes : public Expressions {
 public:
  using Pointers = ir::BufferMap<std::string>;

  Lanes(Writer& writer, const Pointers& pointers, const ir::Domain& domain, int width)
      : Expressions(writer),
        pointers_(pointers),
        domain_(domain),
        axis_(domain.size() - 1),
        width_(width) {}

  /// Whether the store can be done a vector at a time, with the same outcome as in order.
  [[nodiscard]] static bool can_store(const ir::Store& store, const ir::Domain& domain);

  using Expressions::bind;

  /// Starts a vector of `stores` at `first` along the last axis. With `end`, only the lanes before
  /// that touch memory.
  void enter(const std::vector<ir::Store>& stores, Value first, std::optional<Value> end);

  [[nodiscard]] const std::optional<Value>& mask() const { return mask_; }

  /// `value` is a vector if the target moves along the last axis, and else a scalar.
  void store(const ir::Expr& target, ir::Mode mode, Value value);

  /// Sets a target of `TapeStreams::uncached`. Other threads see that after this one's next atomic
  /// exchange, which the end of a part has.
  void store_past_cache(const ir::Expr& target, const Value& value);

  /// Stores a vector for each field.
  void store(const Record& record, ir::Mode mode, const std::vector<Value>& values);

  /// Asks for the memory that is `distance` elements on from this access.
  void prefetch(const ir::Expr& access, int64_t distance);

 private:
  using Mask = std::optional<Value>;

  /// A run of adjacent elements that some of the lanes map to, or a pointer for each lane.
  struct Run {
    std::string pointer;
    Mask mask;
    enum { Forward, Backward, Scattered } order;
  };

  Value leaf(const ir::Expr& e) override;
  Value positions(const Value& first);
  Value scalar_load(const ir::Expr& load);
  std::vector<Run> runs_of(const ir::Expr& access);
  std::optional<Run> run_in(const Record& record, int k, bool is_store);
  void load_fields(const Record& record);
  Value read(const Run& run, ir::DType dtype, const std::optional<Value>& elsewhere);
  void write(const Run& run, Value value);
  void update(const Run& run, const ir::Expr& target, ir::Mode mode, const Value& value);
  Mask both(const Mask& a, const Value& b);
  Value in_memory_order(const Run& run, const Value& vector);

  const Pointers& pointers_;
  const ir::Domain& domain_;
  size_t axis_;
  int width_;
  Value first_;
  std::optional<Value> end_;
  Mask mask_;
  std::vector<Record> records_;  ///< that the present vector reads
};

}  // namespace pyad::codegen
