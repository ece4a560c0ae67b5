#include "ir/liveness.h"

#include "ir/access.h"
#include "ir/walk.h"

namespace pyad::ir {
namespace {

/// A set of small numbers that is cheap to copy at every branch.
class Bits {
 public:
  [[nodiscard]] bool contains(size_t n) const {
    return n / 64 < words_.size() && (words_[n / 64] >> n % 64 & 1);
  }

  void set(size_t n, bool value) {
    if (n / 64 >= words_.size()) words_.resize(n / 64 + 1);
    words_[n / 64] = (words_[n / 64] & ~(uint64_t{1} << n % 64)) | uint64_t{value} << n % 64;
  }

  /// Returns whether that added anything.
  bool include(const Bits& other) {
    words_.resize(std::max(words_.size(), other.words_.size()));
    uint64_t added = 0;
    for (size_t k = 0; k < other.words_.size(); ++k) {
      added |= other.words_[k] & ~words_[k];
      words_[k] |= other.words_[k];
    }
    return added != 0;
  }

 private:
  std::vector<uint64_t> words_;
};

bool does_nothing(const Store& store, const Domain& domain) {
  if (point_count(domain) == 0) return true;
  if (store.mode == Mode::Set) return store.value == store.target;
  return store.mode == Mode::Add && store.target->relaxed && is_constant(store.value, 0);
}

class Sweep {
 public:
  using BlockVisitor = std::function<void(const Block&, const IsLive&)>;

  /// `visit_skip` gets each arm and loop body, with what is live for a run that skips it.
  explicit Sweep(std::function<void(Statement&, const IsLive&)> visit, BlockVisitor visit_skip = {})
      : visit_(std::move(visit)), visit_skip_(std::move(visit_skip)) {}

  void run(Function& function) {
    for (const Buffer& result : function.results) mark(result);
    for (size_t k = function.entries.size(); k-- > 1;) repeated(function.entries[k], true);
    block(function.entries[0], true);
  }

 private:
  size_t number(const Buffer& buffer) {
    // Buffers that are made together are used together, so most look-ups are of the last page.
    if (const uint64_t page = buffer->id / kPage; page != last_page_.first)
      last_page_ = *pages_.try_emplace(page, pages_.size()).first;
    return last_page_.second * kPage + buffer->id % kPage;
  }
  bool is_live(const Buffer& buffer) { return live_.contains(number(buffer)); }
  void mark(const Buffer& buffer) { live_.set(number(buffer), true); }

  void mark_loads(const Expr& e) {
    for (const Node* load : e->loads) mark(load->buffer);
  }

  void note_skip(const Block& skipped, bool edit) {
    if (edit && visit_skip_) visit_skip_(skipped, [this](const Buffer& b) { return is_live(b); });
  }

  /// A block that may run any number of times, none included.
  void repeated(Block& body, bool edit) {
    // Liveness only grows, so what an earlier pass over this loop found is a head start.
    Bits& head = heads_[&body];
    head.include(live_);
    do {
      live_ = head;
      block(body, false);
    } while (head.include(live_));
    live_ = head;
    if (!edit) return;
    block(body, true);
    live_ = head;
  }

  /// Returns whether any statement stays.
  bool block(Block& statements, bool edit) {
    std::vector<bool> is_kept(statements.size());
    for (size_t p = statements.size(); p-- > 0;) is_kept[p] = statement(statements[p], edit);
    size_t p = 0;
    if (edit) std::erase_if(statements, [&](const Statement&) { return !is_kept[p++]; });
    return std::find(is_kept.begin(), is_kept.end(), true) != is_kept.end();
  }

  bool assign(Statement& s, Assign& assign, bool edit) {
    auto is_dead = [&](const Store& store) {
      return !is_live(store.buffer()) || does_nothing(store, assign.domain);
    };
    if (std::ranges::all_of(assign.stores, is_dead)) return false;
    if (assign.stores.size() == 1) return simple(s, edit);
    if (!edit && std::ranges::any_of(assign.stores, is_dead)) {
      Statement copy = s;
      std::erase_if(copy.as<Assign>()->stores, is_dead);
      return simple(copy, false);
    }
    std::erase_if(assign.stores, is_dead);
    return simple(s, edit);
  }

  bool simple(Statement& s, bool edit) {
    if (edit && visit_) visit_(s, [this](const Buffer& buffer) { return is_live(buffer); });
    for_each_definition(s, [&](const Buffer& buffer) { live_.set(number(buffer), false); });
    for_each_read(s, [&](const Buffer& buffer) { mark(buffer); });
    return true;
  }

  bool branch(If& branch, bool edit) {
    note_skip(branch.otherwise, edit);
    Bits after = live_;
    bool stays = block(branch.then, edit);
    std::swap(after, live_);
    stays |= block(branch.otherwise, edit);
    note_skip(branch.then, edit);
    live_.include(after);
    if (stays) mark_loads(branch.condition);
    return stays;
  }

  bool statement(Statement& s, bool edit) {
    if (auto* stores = s.as<Assign>()) return assign(s, *stores, edit);
    if (auto* arms = s.as<If>()) return branch(*arms, edit);
    bool matters = has_effect(s);
    if (const auto* move = s.as<Move>()) {
      matters = is_live(move->to);
    } else if (!matters) {
      for_each_nested_write(
          s, [&](const Buffer& b) { matters |= b->role != Role::Index && is_live(b); });
    }
    if (!matters) return false;

    if (auto* loop = s.as<Loop>()) {
      // A run with fewer trips skips the last ones, or the first if the loop is reversed.
      if (!loop->reversed) note_skip(loop->body, edit);
      if (loop->running) mark_loads(loop->running);
      repeated(loop->body, edit);
      if (loop->reversed) note_skip(loop->body, edit);
      for (const Buffer& buffer : filled_by(s)) live_.set(number(buffer), false);
      if (loop->count) mark_loads(loop->count);
      return !loop->body.empty();
    }
    return simple(s, edit);
  }

  const std::function<void(Statement&, const IsLive&)> visit_;
  const BlockVisitor visit_skip_;
  static constexpr uint64_t kPage = 256;  ///< buffers are numbered in pages of adjacent ids
  std::unordered_map<uint64_t, size_t> pages_;
  std::pair<uint64_t, size_t> last_page_{~uint64_t{0}, 0};
  Bits live_;
  std::unordered_map<const Block*, Bits> heads_;
};

}  // namespace

void remove_dead_code(Function& function,
                      const std::function<void(Statement&, const IsLive&)>& visit) {
  Sweep(visit).run(function);
}

SkippedWrites::SkippedWrites(Function& function) {
  auto note = [&](const Block& block, const IsLive& is_live) {
    for (const Statement& statement : block) {
      for_each_nested_write(statement, [&](const Buffer& buffer) {
        if (buffer->role != Role::Index && is_live(buffer)) by_block_[block.data()].insert(buffer);
      });
    }
  };
  Sweep({}, note).run(function);
}

const BufferSet& SkippedWrites::operator[](const Block& block) const {
  static const BufferSet kNone;
  const auto found = by_block_.find(block.data());
  return found == by_block_.end() ? kNone : found->second;
}

}  // namespace pyad::ir
