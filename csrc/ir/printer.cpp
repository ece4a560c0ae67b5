#include "ir/printer.h"

#include <map>

#include "ir/text.h"
#include "ir/walk.h"

namespace pyad::ir {
namespace {

const std::map<Op, const char*> kInfix = {
    {Op::Add, "+"},    {Op::Subtract, "-"},   {Op::Multiply, "*"}, {Op::Divide, "/"},
    {Op::Less, "<"},   {Op::LessEqual, "<="}, {Op::Greater, ">"},  {Op::GreaterEqual, ">="},
    {Op::Equal, "=="}, {Op::NotEqual, "!="},  {Op::And, "&"},      {Op::Or, "|"}};

std::string constant_text(const Expr& e) {
  if (e->dtype == DType::Bool) return is_constant(e, 0) ? "false" : "true";
  if (!is_float(e->dtype)) return std::to_string(*constant_value<int64_t>(e));
  return shortest_text(*constant_value<double>(e));
}

class Printer {
 public:
  std::string take() { return std::move(text_); }

  std::string expr(const Expr& e, bool nested = false) {
    if (auto known = shared_.find(e); known != shared_.end()) return known->second;
    const std::string operands =
        e->op == Op::Load || !kInfix.contains(e->op)
            ? joined(e->operands, [&](const Expr& x) { return expr(x); })
            : expr(e[0], true) + " " + kInfix.at(e->op) + " " + expr(e[1], true);
    switch (e->op) {
      case Op::Constant:
        return constant_text(e);
      case Op::Axis:
        return std::string(1, static_cast<char>('i' + e->bits));
      case Op::Cast:
        return std::string(name(e->dtype)) + "(" + operands + ")";
      case Op::Load:
        if (e->operands.empty()) return buffer(e->buffer);
        return buffer(e->buffer) + (e->is_flat() ? ".flat" : "") + (e->guarded ? "?[" : "[") +
               operands + "]";
      default:
        if (kInfix.contains(e->op)) return nested ? "(" + operands + ")" : operands;
        return std::string(info(e->op).name) + "(" + operands + ")";
    }
  }

  void statement(const Statement& s) {
    source_ = s.source;
    std::visit([&](const auto& kind) { print(kind); }, s.kind);
  }

  void function(const Function& f) {
    auto declared = [&](const Buffer& b) { return declaration(b); };
    const std::string inputs = joined(f.inputs, declared);
    line("func " + f.name + "(" + inputs + ") -> (" + joined(f.results, declared) + ") {");
    ++depth_;
    for_each_statement(f, [&](const Statement& s) {
      for_each_write(s, [&](const Buffer& b) {
        if (b->rank() > 0 && !names_.contains(b)) line("buffer " + declaration(b));
      });
    });
    for (size_t k = 0; k < f.entries.size(); ++k) {
      line(k == 0 ? "forward {" : "reverse {");
      block(f.entries[k]);
      line("}");
    }
    --depth_;
    line("}");
  }

 private:
  std::string buffer(const Buffer& b) {
    auto [entry, is_new] = names_.try_emplace(b, "%" + b->name);
    if (is_new) {
      if (const int earlier = name_counts_[b->name]++)
        entry->second += "." + std::to_string(earlier);
    }
    return entry->second;
  }

  std::string declaration(const Buffer& b) {
    std::string shape = joined(b->shape, [](int64_t n) { return std::to_string(n); });
    if (b->role == Role::GrowingTape) shape.replace(0, shape.find(','), "?");
    return buffer(b) + ": " + std::string(name(b->dtype)) + (b->rank() ? "[" + shape + "]" : "");
  }

  void line(const std::string& text) {
    text_ += std::string(2 * depth_, ' ') + text;
    if (const SourceLine source = std::exchange(source_, {}); source.file) {
      const std::string file = source.file->substr(source.file->find_last_of("/\\") + 1);
      text_ += "  ; " + file + ":" + std::to_string(source.line);
    }
    text_ += '\n';
  }

  void block(const Block& statements) {
    ++depth_;
    for (const Statement& s : statements) statement(s);
    --depth_;
  }

  std::vector<std::string> name_shared_nodes(const Assign& assign) {
    Exprs values;
    ExprMap<int> uses;
    for (const Store& store : assign.stores) ++uses[values.emplace_back(store.value)];
    const Exprs nodes = post_order(values, false);
    for (const Expr& node : nodes) {
      for (const Expr& operand : node->operands) ++uses[operand];
    }
    std::vector<std::string> lines;
    for (const Expr& node : nodes) {
      if (uses[node] < 2 || node->op == Op::Load || node->loads.empty()) continue;
      const std::string label = "$" + std::to_string(shared_.size());
      lines.push_back(label + " = " + expr(node));
      shared_[node] = label;
    }
    return lines;
  }

  void print(const Assign& assign) {
    constexpr const char* kModes[] = {" = ", " += ", " max= ", " min= "};
    std::vector<std::string> lines = name_shared_nodes(assign);
    for (const auto& [target, mode, value] : assign.stores) {
      const std::string left = expr(target) + kModes[static_cast<int>(mode)];
      lines.push_back(left + expr(value));
    }
    shared_.clear();
    const std::string extents = joined(assign.domain, [&](const Extent& extent) {
      return (extent.length ? expr(extent.length) + " of " : "") + std::to_string(extent.bound);
    });
    const std::string head =
        extents.empty()
            ? ""
            : "over [" + extents + "] " +
                  (assign.parts > 1 ? "in " + std::to_string(assign.parts) + " parts " : "");
    if (lines.size() == 1) return line(head + lines[0]);
    line(head + "{");
    for (const std::string& text : lines) line("  " + text);
    line("}");
  }

  void print(const Loop& loop) {
    std::string head =
        "for " + buffer(loop.index) + (loop.reversed ? " in reversed 0.." : " in 0..");
    if (loop.count) head += expr(loop.count, true);
    line(head + (loop.running ? " while " + expr(loop.running) : "") + " {");
    block(loop.body);
    line("}");
  }

  void print(const If& branch) {
    line("if " + expr(branch.condition) + " {");
    block(branch.then);
    if (!branch.otherwise.empty()) line("} else {");
    block(branch.otherwise);
    line("}");
  }

  void print(const Check& check) {
    line("check " + expr(check.condition) + " else " + std::to_string(check.code));
  }

  void print(const Call& call) {
    const std::string outputs = joined(call.outputs, [&](const Buffer& b) { return buffer(b); });
    line(outputs + (outputs.empty() ? "call " : " = call ") + call.routine->name + "(" +
         joined(call.inputs, [&](const View& view) { return expr(view.element); }) + ")");
  }

  void print(const Move& move) {
    const std::string to = buffer(move.to);
    line(to + " = move " + buffer(move.from));
  }

  void print(const Reserve& reserve) {
    const std::string tape = buffer(reserve.tape);
    line("reserve " + tape + ", " + expr(reserve.rows));
  }

  std::string text_;
  size_t depth_ = 0;
  SourceLine source_;
  BufferMap<std::string> names_;
  std::map<std::string, int> name_counts_;
  ExprMap<std::string> shared_;
};

}  // namespace

std::string print(const Function& function) {
  Printer printer;
  printer.function(function);
  return printer.take();
}

std::string print(const Statement& statement) {
  Printer printer;
  printer.statement(statement);
  return printer.take();
}

std::string print(const Expr& e) { return Printer().expr(e); }

}  // namespace pyad::ir
