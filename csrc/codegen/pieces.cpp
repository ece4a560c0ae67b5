#include "codegen/pieces.h"

#include "codegen/kernel.h"
#include "ir/interrupt.h"
#include "ir/use_def.h"

namespace pyad::codegen {
namespace {

using namespace ir;

/// What a call or a branch counts for, in operations.
constexpr int64_t kControlSize = 4;
/// How many statements after a place decide whether to cut there.
constexpr size_t kContext = 12;
/// The most statements that get the fastest code, as a multiple of the size of a block.
constexpr int64_t kFastStatements = 3;

uint64_t mixed(uint64_t hash, uint64_t item) {
  hash = (hash ^ item) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 29;
}

/// Of one statement, without the blocks inside it.
struct Summary {
  int64_t size;   ///< of the code that it puts in its piece
  uint64_t hash;  ///< of its operations, whatever their buffers and constants
};

Summary summarise(const Statement& statement) {
  const auto* assign = statement.as<Assign>();
  Exprs roots;
  for_each_operand(statement, [&](const Expr& e) { roots.push_back(e); });
  for (size_t s = 0; assign && s < assign->stores.size(); ++s)
    roots.push_back(assign->stores[s].target);

  const bool is_kernel = assign && !assign->domain.empty();
  const bool is_called = is_kernel && !is_inlined(*assign);
  Summary summary{assign && !is_kernel ? 0 : kControlSize, statement.kind.index()};
  for (const Expr& node : post_order(roots)) {
    if (node->op == Op::Constant) continue;
    summary.hash = mixed(summary.hash, static_cast<uint64_t>(node->op));
    summary.size += is_called ? node->op == Op::Load : 1;
  }
  if (!is_called) summary.size += cost(roots) / 2;  // for functions that are written out inline
  return summary;
}

/// Where each piece ends. A cut goes where the statements that follow have the least hash, which
/// doesn't depend on where the piece began.
std::vector<size_t> piece_ends(const std::vector<Summary>& summaries, int64_t most) {
  const size_t count = summaries.size();
  auto context = [&](size_t place) {
    uint64_t hash = 0;
    for (size_t p = place; p < std::min(place + kContext, count); ++p)
      hash = mixed(hash, summaries[p].hash);
    return hash;
  };
  std::vector<size_t> ends;
  for (size_t begin = 0; begin < count; begin = ends.back()) {
    std::optional<std::pair<uint64_t, size_t>> best;
    size_t end = begin + 1;
    for (int64_t size = summaries[begin].size; end < count; ++end) {
      if (4 * size >= most && (!best || context(end) <= best->first)) best = {context(end), end};
      if ((size += summaries[end].size) > most) break;
    }
    ends.push_back(best && end < count ? best->second : end);
  }
  return ends;
}

/// Calls `f` on each buffer that the statement itself reaches through a pointer.
void for_each_addressed(const Statement& statement, auto&& f) {
  const auto* assign = statement.as<Assign>();
  for_each_load(statement, [&](const Node* read) {
    if (!read->operands.empty() || statement.as<Call>()) f(read->buffer);
  });
  if (!assign || !assign->domain.empty() || !assign->store().target->operands.empty())
    for_each_write(statement, f);
}

}  // namespace

Partition::Partition(const Function& function, const passes::MemoryPlan& plan, int64_t max_size)
    : max_size_(max_size) {
  for (const Block& entry : function.entries) count(entry, false);
  for (const Block& entry : function.entries) {
    cut(entry, false);
    auto parts = cuts_.extract(&entry);
    entries_.push_back(parts ? Piece{.parts = std::move(parts.mapped())} : Piece{entry});
  }
  find_locals(function, plan);
}

bool Partition::is_long(bool in_loops) const {
  return (in_loops ? statements_in_loops_ : statements_) > kFastStatements * max_size_;
}

void Partition::count(const Block& block, bool is_in_loop) {
  statements_ += std::ssize(block);
  if (is_in_loop) statements_in_loops_ += std::ssize(block);
  for (const Statement& s : block)
    for_each_block(s, [&](const Block& inner) { count(inner, is_in_loop || s.as<Loop>()); });
}

/// Cuts the block, and those inside it, where they are too long. Returns the size of what is left.
int64_t Partition::cut(const Block& block, bool is_in_loop) {
  std::vector<Summary> summaries;
  int64_t total = 0;
  for (const Statement& statement : block) {
    poll_interrupt();
    Summary summary = summarise(statement);
    for_each_block(statement, [&](const Block& inner) {
      summary.size += cut(inner, is_in_loop || statement.as<Loop>());
    });
    total += summary.size;
    summaries.push_back(summary);
  }
  if (total <= max_size_) return total;

  // Small pieces are more often alike, and large ones keep more in registers.
  const int64_t most = max_size_ / (is_long(is_in_loop) ? 8 : 2);
  std::vector<Piece> pieces;
  size_t begin = 0;
  for (size_t end : piece_ends(summaries, most)) {
    pieces.push_back({std::span(block).subspan(begin, end - begin), {}, is_in_loop});
    begin = end;
  }
  cuts_[&block] = std::move(pieces);
  return 2 * kControlSize;
}

void Partition::walk(const Piece& piece, const std::function<void(const Statement&)>& on_statement,
                     const std::function<void(const Piece&)>& on_part) const {
  auto visit = [&](auto& self, std::span<const Statement> statements) -> void {
    for (const Statement& statement : statements) {
      poll_interrupt();
      on_statement(statement);
      for_each_block(statement, [&](const Block& inner) {
        const std::vector<Piece>* parts = parts_of(inner);
        parts ? void(std::ranges::for_each(*parts, std::cref(on_part))) : self(self, inner);
      });
    }
  };
  visit(visit, piece.statements);
  std::ranges::for_each(piece.parts, std::cref(on_part));
}

void Partition::find_locals(const Function& function, const passes::MemoryPlan& plan) {
  const UseDef use_def(function);
  // Entry by entry, for a reverse loop has the counter of its forward loop.
  for (Piece& entry : entries_) {
    BufferMap<Piece*> sole_user;
    BufferSet addressed;
    for (std::vector<Piece*> left{&entry}; !left.empty();) {
      Piece* piece = left.back();
      left.pop_back();
      auto use = [&](const Buffer& buffer) {
        if (!plan.placements.at(buffer).is_private_register) return;
        Piece*& user = sole_user.try_emplace(buffer, piece).first->second;
        if (user != piece) user = nullptr;
      };
      walk(
          *piece,
          [&](const Statement& s) {
            for_each_read(s, use), for_each_write(s, use);
            for_each_addressed(s, [&](const Buffer& buffer) { addressed.insert(buffer); });
          },
          [&](const Piece& part) { left.push_back(const_cast<Piece*>(&part)); });
    }
    for (const auto& [buffer, piece] : sole_user) {
      const Usage& usage = use_def[buffer];
      const bool starts_afresh = buffer->role == Role::Index || usage.is_scoped;
      if (!piece || (piece->is_in_loop && !starts_afresh)) continue;
      piece->locals.insert(buffer);
      if (usage.is_temporary() && !addressed.contains(buffer)) piece->values.insert(buffer);
    }
  }
}

}  // namespace pyad::codegen
