#include "codegen/numpy_source.h"

#include <bit>
#include <map>

#include "autodiff/activity.h"
#include "ir/access.h"
#include "ir/text.h"
#include "ir/walk.h"

namespace pyad::codegen {
namespace {

using namespace ir;

const std::map<Op, std::string> kInfix = {
    {Op::Add, "+"},    {Op::Subtract, "-"},   {Op::Multiply, "*"}, {Op::Product, "*"},
    {Op::Divide, "/"}, {Op::Remainder, "%"},  {Op::Wrap, "%"},     {Op::FloorDivide, "//"},
    {Op::Less, "<"},   {Op::LessEqual, "<="}, {Op::Greater, ">"},  {Op::GreaterEqual, ">="},
    {Op::Equal, "=="}, {Op::NotEqual, "!="},  {Op::And, "&"},      {Op::Or, "|"}};

const std::map<Op, std::string> kFromSciPy = {{Op::Erf, "erf"},
                                              {Op::Erfc, "erfc"},
                                              {Op::Gamma, "gamma"},
                                              {Op::Lgamma, "gammaln"},
                                              {Op::Polygamma, "polygamma"}};

constexpr const char* kMul0 = R"(def mul0(derivative, partial):
    """Their product, but zero wherever either is, even if the other is infinite."""
    return np.where((derivative == 0) | (partial == 0), 0, derivative * partial)[()]
)";

constexpr const char* kReserve = R"(def reserve(tape, rows):
    return tape if rows <= len(tape) else np.resize(tape, (2 * rows, *tape.shape[1:]))
)";

std::string tuple(const std::vector<std::string>& items) {
  return "(" + joined(items) + (items.size() == 1 ? ",)" : ")");
}

std::string type_name(DType dtype) { return "np." + std::string(name(dtype)); }

std::string number(const Expr& e) {
  if (e->dtype == DType::Bool) return is_constant(e, 0) ? "False" : "True";
  if (e->dtype == DType::U64) return std::to_string(*constant_value<uint64_t>(e));
  if (!is_float(e->dtype)) return std::to_string(*constant_value<int64_t>(e));
  std::string text = shortest_text(*constant_value<double>(e));
  if (const size_t word = text.find_first_of("in"); word != text.npos)
    return text.insert(word, "np.");
  return text.find_first_of(".e") == text.npos ? text + ".0" : text;
}

class SourceWriter {
 public:
  std::string write(const Function& f, size_t seed_count, size_t cotangent_count) {
    const auto inputs = std::span(f.inputs).first(f.inputs.size() - seed_count);
    const auto results = std::span(f.results).first(f.results.size() - cotangent_count);
    entry("sweep", inputs, f.entries[0], results);
    line("");
    entry("reverse", std::span(f.inputs).last(seed_count), f.entries[1],
          std::span(f.results).last(cotangent_count));
    line("return " + copies(std::span(f.results).last(cotangent_count)));
    --depth_;
    line("");
    line("return " + copies(results) + ", reverse");
    std::string text = "import numpy as np\n";
    for (const std::string& part : preamble_) text += "\n\n" + part;
    return text + "\n\n" + body_;
  }

 private:
  void line(const std::string& text) {
    body_ += (text.empty() ? "" : std::string(4 * depth_, ' ') + text) + "\n";
  }

  /// The user's names only ever lend letters and digits, and the number keeps keywords out.
  const std::string& name_of(const Buffer& buffer) {
    auto [entry, is_new] = names_.try_emplace(buffer);
    if (!is_new) return entry->second;
    std::string stem;
    for (char c : buffer->name) {
      const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
      if (is_letter || (!stem.empty() && c >= '0' && c <= '9'))
        stem += c;
      else if (!stem.empty() && stem.back() != '_')
        stem += '_';
    }
    if (stem.empty() || stem.back() != '_') stem += '_';
    entry->second = stem + std::to_string(counts_[stem]++);
    if (buffer->role == Role::Table) preamble_.insert(entry->second + " = " + table(buffer) + "\n");
    return entry->second;
  }

  static std::string shape_of(const Shape& shape) {
    std::vector<std::string> lengths;
    for (int64_t length : shape) lengths.push_back(std::to_string(length));
    return tuple(lengths);
  }

  static std::string table(const Buffer& buffer) {
    std::vector<std::string> items;
    for (int64_t k = 0; k < buffer->size(); ++k) {
      NodeKey key{Op::Constant, buffer->dtype};
      std::memcpy(&key.bits, buffer->contents.data() + k * size_of(buffer->dtype),
                  static_cast<size_t>(size_of(buffer->dtype)));
      items.push_back(number(intern(key)));
    }
    return "np.array([" + joined(items) + "], " + type_name(buffer->dtype) + ").reshape(" +
           shape_of(buffer->shape) + ")[()]";
  }

  std::string copies(std::span<const Buffer> buffers) {
    std::vector<std::string> items;
    for (const Buffer& b : buffers) items.push_back(name_of(b) + (b->rank() ? ".copy()" : ""));
    return tuple(items);
  }

  void entry(const std::string& name, std::span<const Buffer> parameters, const Block& block,
             std::span<const Buffer> results) {
    std::vector<std::string> names;
    for (const Buffer& parameter : parameters) names.push_back(name_of(parameter));
    line("@np.errstate(all=\"ignore\")");
    line("def " + name + "(" + joined(names) + "):");
    ++depth_;
    for (const Buffer& b : parameters) {
      const std::string type = type_name(b->dtype);
      line(name_of(b) + " = " +
           (b->rank() ? "np.array(" + name_of(b) + ", " + type + ")"
                      : type + "(" + name_of(b) + ")"));
    }
    auto allocate = [&](const Buffer& b) {
      if (b->rank() == 0 || names_.contains(b)) return;
      Shape shape = b->shape;
      if (b->role == Role::GrowingTape) shape[0] = 0;
      line(name_of(b) + " = np.zeros(" + shape_of(shape) + ", " + type_name(b->dtype) + ")");
    };
    for (const Statement& statement : block) for_each_nested_write(statement, allocate);
    std::ranges::for_each(results, allocate);
    for (const Statement& statement : block) emit(statement);
  }

  std::string axis_name(size_t k) { return std::string(1, static_cast<char>('i' + k)); }

  std::string index_text(const Linear& index) {
    std::string text;
    auto add = [&](int64_t factor, const std::string& atom) {
      const std::string size = std::to_string(std::abs(factor));
      text += text.empty() ? (factor < 0 ? "-" : "") : factor < 0 ? " - " : " + ";
      text += atom.empty() ? size : size == "1" ? atom : size + " * " + atom;
    };
    for (const auto& [atom, factor] : index.terms) add(factor, expr(atom, true));
    if (index.constant != 0 || text.empty()) add(index.constant, "");
    return text;
  }

  /// The access as basic slices, if it takes the axes in their order. `kept` lists those axes.
  std::optional<std::vector<std::string>> slices(const Expr& access, std::vector<size_t>& kept) {
    if (access->is_flat()) return std::nullopt;
    std::vector<std::string> parts;
    for (size_t d = 0; d < access->operands.size(); ++d) {
      const Linear index(access[d]);
      if (access[d]->axes == 0) {
        parts.push_back(index_text(index));
        continue;
      }
      const Linear::Term* term = index.sole_axis();
      if (!term || term->factor < 1 || (!kept.empty() && term->atom->bits <= kept.back()))
        return std::nullopt;
      const Extent& extent = domain_[kept.emplace_back(term->atom->bits)];
      if (extent.length) return std::nullopt;
      const Linear start = index - Linear(term->atom) * term->factor;
      const Linear stop = start + Linear(integer((extent.bound - 1) * term->factor + 1));
      parts.push_back((start == Linear() ? "" : index_text(start)) + ":" +
                      (stop.expr() == integer(access->buffer->shape[d]) ? "" : index_text(stop)) +
                      (term->factor == 1 ? "" : ":" + std::to_string(term->factor)));
    }
    return parts;
  }

  std::string indexed(const Expr& access, const std::vector<std::string>& parts) {
    const bool is_all =
        std::ranges::all_of(parts, [](const std::string& part) { return part == ":"; });
    return name_of(access->buffer) + (is_all ? "" : "[" + joined(parts) + "]");
  }

  std::vector<std::string> index_arrays(const Expr& access) {
    std::vector<std::string> parts;
    for (const Expr& index : access->operands) parts.push_back(expr(index));
    return parts;
  }

  std::string base(const Expr& access) {
    return name_of(access->buffer) + (access->is_flat() ? ".reshape(-1)" : "");
  }

  std::string load_text(const Expr& e) {
    std::vector<size_t> kept;
    const auto parts = slices(e, kept);
    if (!parts) return base(e) + "[" + joined(index_arrays(e)) + "]";
    if (kept.empty() || kept.size() == domain_.size() - kept.front()) return indexed(e, *parts);
    std::vector<std::string> spread;
    for (size_t k = kept.front(); k < domain_.size(); ++k)
      spread.push_back(e->axes >> k & 1 ? ":" : "None");
    return indexed(e, *parts) + "[" + joined(spread) + "]";
  }

  std::string expr(const Expr& e, bool nested = false) {
    auto bracketed = [&](const std::string& text) { return nested ? "(" + text + ")" : text; };
    auto call = [&](const std::string& function) {
      return function + "(" + joined(index_arrays(e)) + ")";
    };
    if (e->op == Op::Constant) return number(e)[0] == '-' ? bracketed(number(e)) : number(e);
    if (e->op == Op::Load) return load_text(e);
    if (e->op == Op::Axis) return uses_axes_ = true, axis_name(e->bits);
    if (e->op == Op::Cast) return call(type_name(e->dtype));
    if (e->op == Op::Add && e->dtype == DType::I64) return bracketed(index_text(Linear(e)));
    if (e->op == Op::Negative) return bracketed("-" + expr(e[0], true));
    if (e->op == Op::Select) return call("np.where");
    if (e->op == Op::Mul0) return preamble_.insert(kMul0), call("mul0");
    if (kFromSciPy.contains(e->op))
      return preamble_.insert("from scipy import special\n"),
             call("special." + kFromSciPy.at(e->op));
    if (!kInfix.contains(e->op)) return call("np." + std::string(info(e->op).name));
    const std::string left = expr(e[0], true);
    return bracketed(left + " " + kInfix.at(e->op) + " " + expr(e[1], true));
  }

  std::string assignment(const Store& store, const std::string& shape) {
    const auto& [target, mode, value] = store;
    const std::string ufunc =
        "np." + std::string(mode == Mode::Set ? "" : info(combiner(mode)).name);
    std::string right = expr(value);
    std::vector<size_t> kept;
    const auto parts = slices(target, kept);
    if (!parts || (mode == Mode::Set && kept.size() < domain_.size())) {
      std::vector<std::string> at = index_arrays(target);
      if (at.empty())
        return base(target) + " = np.broadcast_to(" + right + ", " + shape + ").flat[-1]";
      if (std::popcount(target->axes) < std::ssize(domain_))
        at[0] = "np.broadcast_to(" + at[0] + ", " + shape + ")";
      if (mode == Mode::Set) return base(target) + "[" + joined(at) + "] = " + right;
      return ufunc + ".at(" + base(target) + ", " + tuple(at) + ", " + right + ")";
    }
    if (kept.size() < domain_.size()) {
      std::vector<std::string> reduced;
      for (size_t k = 0; k < domain_.size(); ++k) {
        if (!(target->axes >> k & 1)) reduced.push_back(std::to_string(k));
      }
      if (std::popcount(value->axes) < std::ssize(domain_))
        right = "np.broadcast_to(" + right + ", " + shape + ")";
      right = ufunc + ".reduce(" + right + ", axis=" + tuple(reduced) + ")";
    } else if (target->operands.empty() && (value->op == Op::Constant || value->op == Op::Select)) {
      right = type_name(value->dtype) + "(" + right + ")";
    }
    std::string left = indexed(target, *parts);
    if (mode == Mode::Add) return left + " += " + right;
    if (mode != Mode::Set) right = ufunc + "(" + left + ", " + right + ")";
    return left + (!parts->empty() && left.back() != ']' ? "[...] = " : " = ") + right;
  }

  void emit(const Assign& assign) {
    std::vector<std::string> lengths, names, has_points;
    for (const Extent& extent : assign.domain) {
      names.push_back(axis_name(names.size()));
      lengths.push_back(expr(length_of(extent)));
      if (extent.length) has_points.push_back(lengths.back());
    }
    domain_ = assign.domain;
    uses_axes_ = false;
    const std::string text = assignment(assign.store(), tuple(lengths));
    if (!has_points.empty()) line("if min(" + tuple(has_points) + ") > 0:");
    depth_ += !has_points.empty();
    if (uses_axes_) line(tuple(names) + " = np.indices(" + tuple(lengths) + ", sparse=True)");
    line(text);
    depth_ -= !has_points.empty();
  }

  void suite(const std::string& head, const Block& block, const Expr& running = {}) {
    line(head + ":");
    ++depth_;
    if (running) line("if not " + expr(running, true) + ":"), line("    break");
    if (block.empty()) line("pass");
    for (const Statement& statement : block) emit(statement);
    --depth_;
  }

  void emit(const Statement& s) {
    if (const auto* assign = s.as<Assign>()) {
      emit(*assign);
    } else if (const auto* loop = s.as<Loop>()) {
      const std::string range =
          "range(" + expr(loop->count ? loop->count : integer(kMaxLength)) + ")";
      suite("for " + name_of(loop->index) + " in " +
                (loop->reversed ? "reversed(" + range + ")" : range),
            loop->body, loop->running);
    } else if (const auto* branch = s.as<If>()) {
      suite("if " + expr(branch->condition), branch->then);
      if (!branch->otherwise.empty()) suite("else", branch->otherwise);
    } else if (const auto* check = s.as<Check>()) {
      line("if not " + expr(check->condition, true) + ":");
      line("    raise ValueError(\"these values fail the check of line " +
           std::to_string(s.source.line) + ", which this rule assumes\")");
    } else if (const auto* reserve = s.as<Reserve>()) {
      preamble_.insert(kReserve);
      line(name_of(reserve->tape) + " = reserve(" + name_of(reserve->tape) + ", " +
           expr(reserve->rows) + ")");
    } else if (const Call& call = *s.as<Call>(); !call.routine->warning.empty()) {
      preamble_.insert("import warnings\n");
      line("if " + expr(call.inputs[0].element) + ":");
      line("    warnings.warn(r'''" + call.routine->warning + "''')");
      emit(define(call.outputs[0], boolean(false), s.source));
    } else {
      throw autodiff::NoDerivative(call.routine->name, s.source);
    }
  }

  std::string body_;
  std::set<std::string> preamble_;
  size_t depth_ = 0;
  BufferMap<std::string> names_;
  std::map<std::string, int> counts_;
  Domain domain_;
  bool uses_axes_ = false;
};

}  // namespace

std::string numpy_source(const Function& function, size_t seed_count, size_t cotangent_count) {
  return SourceWriter().write(function, seed_count, cotangent_count);
}

}  // namespace pyad::codegen
