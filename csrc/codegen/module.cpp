#include "codegen/module.h"

#include <map>

#include "codegen/packing.h"
#include "codegen/product_kernel.h"
#include "codegen/sharing.h"
#include "codegen/statements.h"
#include "codegen/unroll_and_jam.h"
#include "ir/contraction.h"
#include "ir/error.h"
#include "ir/interrupt.h"
#include "ir/text.h"
#include "passes/polling.h"

namespace pyad::codegen {
namespace {

using namespace ir;

// In multiples of the piece size.
constexpr int64_t kModuleLines = 3;
/// Code that runs little is compiled like the rest, up to this many lines of pieces or of kernels.
constexpr int64_t kColdLines = 25;

/// A piece that is called from this many places is as good as in a loop.
constexpr size_t kHotMembers = 8;
/// A kernel with this many points in a call repays its fastest code within some thousand calls.
constexpr double kHotPoints = 1 << 14;
/// And one with this many, for each line that a module may have, repays twice as much code.
constexpr double kPeeledPoints = 128;

/// Calls `f` on each statement that needs a kernel, with the most points that it runs in all, and
/// with the zero fill that it makes needless, if there is one.
void for_each_kernel(const Block& block, double runs, auto&& f) {
  const Assign* fill = nullptr;
  for (const Statement& statement : block) {
    poll_interrupt();
    const auto* assign = statement.as<Assign>();
    if (&statement != &block.back() && is_needless_fill(statement, (&statement)[1])) {
      fill = assign;
    } else if (assign && needs_kernel(*assign)) {
      f(*assign, runs * static_cast<double>(point_count(assign->domain)), std::exchange(fill, {}));
    }
    const auto* loop = statement.as<Loop>();
    const double trips = loop ? static_cast<double>(loop->index->bounds.length()) : 1;
    for_each_block(statement, [&](const Block& inner) { for_each_kernel(inner, runs * trips, f); });
  }
}

/// The kernels of a program, by family.
struct KernelFamilies {
  /// If `is_long`, those that run little are compact. One of over `max_lines` is always shortened.
  KernelFamilies(const Function& function, const passes::MemoryPlan& plan, ModuleText& module,
                 int64_t max_lines, bool is_long) {
    for (const Block& entry : function.entries) {
      for_each_kernel(entry, 1, [&](const Assign& assign, double points, const Assign* fill) {
        const bool is_cold = points < kHotPoints;
        const bool is_hottest =
            !is_cold && points >= kPeeledPoints * static_cast<double>(max_lines);
        const BufferSet aliases = plan.direct_results.aliases_in(assign);
        auto emit = [&](Style style) {
          return as_tiled_product(assign) ? emit_product_kernel(assign, fill != nullptr, module)
                                          : emit_kernel(assign, aliases, module, style);
        };
        Kernel kernel = emit(is_long && is_cold ? Style::Compact
                             : is_hottest       ? Style::Peeled
                                                : Style::Fast);
        if (is_hottest && line_count(kernel.text) > max_lines) kernel = emit(Style::Fast);
        if (line_count(kernel.text) > max_lines)
          kernel = emit(is_cold ? Style::Compact : Style::Outlined);
        if (fill) needless.insert(fill);
        const auto [family, number] = families.add(kernel.text);
        if (number == 0) members.emplace_back();
        if (number == 0 && is_cold) cold_lines += line_count(kernel.text);
        members[family].push_back({&assign,
                                   {.name = "@kernel_" + std::to_string(family),
                                    .pointers = std::move(kernel.pointers),
                                    .registers = std::move(kernel.registers)}});
      });
    }
  }

  Families families;
  std::vector<std::vector<std::pair<const Assign*, KernelCall>>> members;
  std::unordered_set<const Assign*> needless;
  int64_t cold_lines = 0;
};

std::vector<const Loop*> loops_in(const Function& function) {
  std::vector<const Loop*> loops;
  for_each_statement(function, [&](const Statement& statement) {
    if (const auto* loop = statement.as<Loop>()) loops.push_back(loop);
  });
  return loops;
}

/// Each emitted loop spends the fuel of the planned one, however its kernels were rewritten since.
/// Results go straight to the caller on the plan's word that no poll follows their first write.
std::unordered_map<const Loop*, int64_t> planned_fuel(const Function& planned,
                                                      const Function& emitted) {
  const std::vector<const Loop*> originals = loops_in(planned), loops = loops_in(emitted);
  expect(originals.size() == loops.size(), "machine code has other loops than the plan");
  std::unordered_map<const Loop*, int64_t> fuel;
  for (size_t k = 0; k < loops.size(); ++k) {
    if (passes::polls(*originals[k])) fuel[loops[k]] = passes::fuel_for(originals[k]->body);
  }
  return fuel;
}

/// Emits all the functions and tables of one program.
class ProgramWriter {
 public:
  ProgramWriter(const Function& function, const passes::MemoryPlan& plan, const Target& target,
                int64_t piece_size)
      : function_(unroll_and_jam(function)),
        partition_(function_, plan, piece_size),
        module_{target},
        context_{plan, partition_, module_, {}, [this](auto& parts) { return schedule(parts); }} {
    context_.trip_fuel = planned_fuel(function, function_);
    const std::vector<Global> kernels = define_kernels(function_, piece_size);
    for (const Piece& entry : partition_.entries()) {
      const PieceCode code = emit_piece(entry, true, context_);
      globals_.push_back({Global::Kind::Entry, "@pyad_entry_" + std::to_string(globals_.size()),
                          code.text, "i64", code.alias_tags});
    }
    define_pieces();
    define_schedules();
    globals_.insert(globals_.end(), kernels.begin(), kernels.end());
    for (const auto& [name, shared] : module_.shared_functions)
      globals_.push_back({Global::Kind::Kernel, name, shared.text, shared.result_type});
  }

  /// Gives up optimising the pieces that run least, if they are over `most` lines in all.
  void limit_cold_lines(int64_t most) {
    int64_t lines = 0;
    for (size_t k : cold_) lines += line_count(globals_[k].text);
    for (size_t k : cold_) globals_[k].is_optimised = lines <= most;
  }

  [[nodiscard]] std::vector<Module> modules(int64_t max_lines) const {
    return pack_modules(globals_, module_, max_lines);
  }

 private:
  /// What is known of a family of pieces beside its text.
  struct Traits {
    size_t alias_tags = 0;
    bool is_hot = false, has_tables = false;
  };

  static std::string piece_name(size_t family) { return "@piece_" + std::to_string(family); }
  static std::string schedule_name(size_t k) { return "@schedule_" + std::to_string(k); }
  static std::string table_name(const Families::Member& member) {
    return "@table_" + std::to_string(member.family) + "_" + std::to_string(member.number);
  }

  /// Kernels come first, for a call of one passes the constants in which its family differs.
  std::vector<Global> define_kernels(const Function& function, int64_t piece_size) {
    const int64_t max_lines = kModuleLines * piece_size;
    KernelFamilies kernels(function, context_.plan, module_, max_lines, false);
    if (kernels.cold_lines > kColdLines * piece_size)
      kernels = {function, context_.plan, module_, max_lines, true};

    context_.needless = std::move(kernels.needless);
    std::vector<Global> globals;
    std::map<std::string, std::string> task_names;
    for (size_t family = 0; auto& members : kernels.members) {
      auto [text, constants] = kernels.families.all()[family++].merge(Family::Passing::Arguments);
      globals.push_back(
          {is_inlined(*members[0].first) ? Global::Kind::Helper : Global::Kind::Kernel,
           members[0].second.name, std::move(text)});
      for (size_t m = 0; auto& [assign, call] : members) {
        call.constants = std::move(constants[m++]);
        if (assign->parts > 1) {
          const auto [task, is_new] = task_names.try_emplace(
              emit_task(*assign, call, module_), "@task_" + std::to_string(task_names.size()));
          if (is_new) globals.push_back({Global::Kind::Helper, task->second, task->first});
          call.task = task->second;
        }
        context_.kernels[assign] = std::move(call);
      }
    }
    return globals;
  }

  std::string schedule(const std::vector<Piece>& parts) {
    std::vector<Families::Member> members;
    for (const Piece& part : parts) members.push_back(add_piece(part));
    schedules_.push_back(std::move(members));
    return schedule_name(schedules_.size() - 1);
  }

  Families::Member add_piece(const Piece& piece) {
    const PieceCode code = emit_piece(piece, false, context_);
    const Families::Member member = pieces_.add(code.text);
    traits_.resize(pieces_.all().size());
    Traits& traits = traits_[member.family];
    traits.alias_tags = code.alias_tags;
    traits.is_hot |= piece.is_in_loop || code.has_loop || member.number + 1 >= kHotMembers;
    return member;
  }

  void define_pieces() {
    for (size_t family = 0; Traits& traits : traits_) {
      poll_interrupt();
      auto [text, constants] = pieces_.all()[family].merge(Family::Passing::Table);
      if (!traits.is_hot) cold_.push_back(globals_.size());
      globals_.push_back(
          {Global::Kind::Piece, piece_name(family), std::move(text), "i64", traits.alias_tags});
      traits.has_tables = !constants[0].empty();
      for (size_t m = 0; traits.has_tables && m < constants.size(); ++m)
        globals_.push_back({Global::Kind::Table, table_name({family, m}), table_of(constants[m])});
      ++family;
    }
  }

  void define_schedules() {
    auto row = [&](const Families::Member& member) {
      return "[2 x ptr] [ptr " + piece_name(member.family) + ", ptr " +
             (traits_[member.family].has_tables ? table_name(member) : "null") + "]";
    };
    for (size_t k = 0; const auto& members : schedules_) {
      globals_.push_back(
          {Global::Kind::Schedule, schedule_name(k++),
           "[" + std::to_string(members.size()) + " x [2 x ptr]] [" + joined(members, row) + "]"});
    }
  }

  const Function function_;
  const Partition partition_;
  ModuleText module_;
  ProgramContext context_;
  Families pieces_;
  std::vector<Traits> traits_;  ///< by family
  std::vector<std::vector<Families::Member>> schedules_;
  std::vector<Global> globals_;
  std::vector<size_t> cold_;  ///< positions in `globals_`
};

}  // namespace

std::vector<Module> emit_modules(const Function& function, const passes::MemoryPlan& plan,
                                 const Target& target, int64_t piece_size) {
  ProgramWriter writer(function, plan, target, piece_size);
  writer.limit_cold_lines(kColdLines * piece_size);
  return writer.modules(kModuleLines * piece_size);
}

std::string emit_module(const Function& function, const passes::MemoryPlan& plan,
                        const Target& target, int64_t piece_size) {
  const ProgramWriter writer(function, plan, target, piece_size);
  return writer.modules(std::numeric_limits<int64_t>::max())[0].text;
}

}  // namespace pyad::codegen
