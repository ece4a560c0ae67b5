#include "ir/statement.h"

namespace pyad::ir {

Exprs values_of(const std::vector<Store>& stores) {
  Exprs values;
  for (const Store& store : stores) values.push_back(store.value);
  return values;
}

Domain domain_of(const Shape& shape) {
  Domain domain;
  for (int64_t length : shape) domain.push_back({length});
  return domain;
}

Shape bounds_of(const Domain& domain) {
  Shape shape;
  for (const Extent& extent : domain) shape.push_back(extent.bound);
  return shape;
}

bool is_static(const Domain& domain) {
  return std::ranges::none_of(domain, [](const Extent& extent) { return bool(extent.length); });
}

Op combiner(Mode mode) {
  return mode == Mode::Add ? Op::Add : mode == Mode::Max ? Op::Maximum : Op::Minimum;
}

Domain whole_domain(const Buffer& buffer) {
  Domain domain;
  for (int64_t length : buffer->shape) {
    if (length != 1) domain.push_back({length});
  }
  return domain;
}

Expr each(const Buffer& buffer) {
  Exprs indices;
  size_t next_axis = 0;
  for (int64_t length : buffer->shape)
    indices.push_back(length == 1 ? integer(0) : axis(next_axis++));
  return load(buffer, std::move(indices));
}

Buffer temporary_for(const Expr& value, const Domain& domain) {
  return local("t", value->dtype, bounds_of(domain), value->relaxed);
}

Expr at_point(const Buffer& temporary) {
  Exprs indices;
  for (size_t d = 0; d < temporary->rank(); ++d) indices.push_back(axis(d));
  return load(temporary, std::move(indices));
}

View whole_view(const Buffer& buffer) { return {at_point(buffer), buffer->shape}; }

Statement assign(Domain domain, Expr target, Mode mode, Expr value, SourceLine source) {
  Assign statement{std::move(domain)};
  statement.stores.push_back({std::move(target), mode, std::move(value)});
  return {std::move(statement), std::move(source)};
}

Statement define(const Buffer& buffer, Expr value, SourceLine source) {
  return assign(whole_domain(buffer), each(buffer), Mode::Set, std::move(value), std::move(source));
}

void append(Block& block, Block more) {
  block.insert(block.end(), std::move_iterator(more.begin()), std::move_iterator(more.end()));
}

}  // namespace pyad::ir
