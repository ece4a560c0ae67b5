#pragma once

#include "codegen/target.h"
#include "ir/statement.h"

namespace pyad::codegen {

/// Accesses that step through a buffer side by side, as `x[i, 0]` and `x[i, 2]` do. Each lane has a
/// record, and each access is a field of it. They move as whole vectors, and are sorted by
/// shuffles.
struct Record {
  struct Field {
    ir::Expr access;
    int offset;
  };

  ir::Expr start;             ///< the first field's address, where the axis is zero
  int64_t stride;             ///< from one lane's record to the next
  std::vector<Field> fields;  ///< by offset, from zero

  [[nodiscard]] int span() const { return fields.back().offset + 1; }
  [[nodiscard]] bool has_field_at(int offset) const;

  /// Whether the records are so near that the gaps between them are moved too.
  [[nodiscard]] bool is_dense() const;

  /// How many elements are moved for each record, which is also how many vectors for all of them.
  [[nodiscard]] int pitch(int width) const;
};

/// The records that the stores read along `axis`, wherever that beats a gather for each field.
[[nodiscard]] std::vector<Record> records_read(const std::vector<ir::Store>& stores, size_t axis,
                                               int width);

/// The same for their targets, along the last axis. A record's fields have one mode, and may be
/// stored in any order with the other stores.
[[nodiscard]] std::vector<Record> records_written(const std::vector<ir::Store>& stores,
                                                  const ir::Domain& domain, int width,
                                                  const Target& target);

}  // namespace pyad::codegen
