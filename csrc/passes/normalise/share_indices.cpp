#include "passes/normalise/share_indices.h"

#include <map>

#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

class Sharer {
 public:
  explicit Sharer(const Function& function) : use_def_(function) {}

  void run(Block& block) {
    std::vector<Key> added;
    for (Statement& statement : block) {
      map_reads(statement, [&](const Expr& e) { return rename(e, twins_); });
      if (const Store* store = index_definition(statement)) {
        const Key key = key_of(store->value);
        const auto [holder, is_new] = holders_.try_emplace(key, store->buffer());
        if (is_new) added.push_back(key);
        if (!is_new) twins_[store->buffer()] = holder->second;
      }
      // What a loop writes may have changed even at the start of its body.
      for_each_nested_write(statement, [&](const Buffer& buffer) { ++writes_[buffer]; });
      for_each_block(statement, [&](Block& inner) { run(inner); });
    }
    for (const Key& key : added) holders_.erase(key);
  }

 private:
  /// An expression, and the writes so far to all that it reads.
  using Key = std::pair<uint64_t, int64_t>;

  Key key_of(const Expr& value) {
    Key key{value->serial, 0};
    for (const Node* load : value->loads) key.second += writes_[load->buffer];
    return key;
  }

  [[nodiscard]] const Store* index_definition(const Statement& statement) const {
    const auto* assign = statement.as<Assign>();
    if (!assign) return nullptr;
    const Buffer& target = assign->store().buffer();
    const bool is_index =
        target->rank() == 0 && !is_float(target->dtype) && use_def_[target].is_temporary();
    return is_index ? &assign->store() : nullptr;
  }

  const UseDef use_def_;
  BufferMap<int64_t> writes_;
  std::map<Key, Buffer> holders_;
  BufferMap<Buffer> twins_;
};

}  // namespace

void share_indices(Function& function) {
  Sharer sharer(function);
  for (Block& entry : function.entries) sharer.run(entry);
}

}  // namespace pyad::passes
