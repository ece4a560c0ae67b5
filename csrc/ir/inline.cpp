#include "ir/inline.h"

#include "ir/builder.h"
#include "ir/error.h"
#include "ir/walk.h"

namespace pyad::ir {
namespace {

Buffer buffer_with(const View& view, const SourceLine& source, Block& out) {
  const Buffer& viewed = view.element->buffer;
  if (view.shape == viewed->shape && view.element == whole_view(viewed).element) return viewed;
  const Buffer copy = local_like(viewed, view.shape);
  out.push_back(assign(domain_of(view.shape), at_point(copy), Mode::Set, view.element, source));
  canonicalise(*out.back().as<Assign>());
  return copy;
}

}  // namespace

std::vector<Buffer> inline_function(const Function& function, const std::vector<Buffer>& inputs,
                                    const SourceLine& source, Block& out) {
  expect(inputs.size() == function.inputs.size(), "an inlined function has other inputs");
  BufferMap<Buffer> names;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Buffer& parameter = function.inputs[k];
    expect(inputs[k]->shape == parameter->shape && inputs[k]->dtype == parameter->dtype,
           "an inlined function's input has another shape or dtype");
    names[parameter] = inputs[k]->is_dense() ? inputs[k] : local_like(inputs[k]);
    if (!inputs[k]->is_dense()) out.push_back(define(names[parameter], each(inputs[k]), source));
  }
  // The caller may branch on the cotangents that it gets, so they are primal values from here on.
  auto renew = [&](const Buffer& buffer) {
    if (names.contains(buffer)) return;
    BufferInfo info = *buffer.operator->();
    info.relaxed = false;
    if (info.role == Role::Tape) info.role = Role::Local;
    names[buffer] = Buffer(std::move(info));
  };
  for_each_statement(function, [&](const Statement& s) { for_each_write(s, renew); });
  std::vector<Buffer> results;
  for (const Buffer& result : function.results) {
    renew(result);
    results.push_back(names[result]);
  }
  for (Block entry : function.entries) {
    for (Statement& statement : entry) {
      rename(statement, names);
      // A forward loop and its reverse share a counter, but the adjoint tells loops by theirs.
      renew_counters(statement);
      for_each_nested(statement, [&](Statement& s) {
        if (!s.source.file) s.source = source;
      });
      out.push_back(std::move(statement));
    }
  }
  return results;
}

std::vector<Buffer> inline_at_call(Function function, const Call& call,
                                   const std::vector<Buffer>& more, const SourceLine& source,
                                   Block& out) {
  std::vector<Buffer> inputs;
  for (const View& view : call.inputs) inputs.push_back(buffer_with(view, source, out));
  inputs.insert(inputs.end(), more.begin(), more.end());
  for_each_statement(function, [](Statement& s) { s.source = {}; });
  return inline_function(function, inputs, source, out);
}

}  // namespace pyad::ir
