#include "runtime/export_tables.h"

#include <map>

#include "ir/external_call.h"
#include "ir/walk.h"
#include "runtime/exported/library.h"
#include "runtime/pointer_arguments.h"

namespace pyad::runtime {
namespace {

/// Writes structs of words as LLVM constants. The pointers that it gives, to be put in other
/// structs, are tokens: no size, offset or position is that large.
class ConstantWriter {
 public:
  /// The address `offset` bytes into a copy of these bytes.
  const void* bytes(const void* data, size_t size, intptr_t offset = 0) {
    constexpr char kDigits[] = "0123456789ABCDEF";
    std::string text = "[" + std::to_string(size) + " x i8] c\"";
    for (unsigned byte : std::span(static_cast<const unsigned char*>(data), size))
      text.append({'\\', kDigits[byte / 16], kDigits[byte % 16]});
    const std::string name = define(text + "\", align 64");
    return token("getelementptr (i8, ptr " + name + ", i64 " + std::to_string(offset) + ")");
  }

  template <class T>
  std::span<const T> rows(std::span<const T> given) {
    if (given.empty()) return {};
    return {static_cast<const T*>(token(define(words(given)))), given.size()};
  }

  template <class T>
  std::span<const T> rows(const std::vector<T>& given) {
    return rows(std::span(given));
  }

  exported::Function function(const std::string& symbol) {
    declarations_.insert("declare void @" + symbol + "()\n");
    return reinterpret_cast<exported::Function>(const_cast<void*>(token("@" + symbol)));
  }

  std::string finish(const exported::Executable& executable) {
    std::string text = "@executable = hidden constant " + words(std::span(&executable, 1)) + "\n";
    std::vector<const std::string*> in_order(numbers_.size());
    for (const auto& [definition, number] : numbers_) in_order[number] = &definition;
    for (size_t k = 0; k < in_order.size(); ++k)
      text += "@constant_" + std::to_string(k) + " = private constant " + *in_order[k] + "\n";
    for (const std::string& line : declarations_) text += line;
    return text;
  }

 private:
  static constexpr uint64_t kFirstToken = uint64_t{0x7a} << 56, kTokenStep = 64;

  std::string define(std::string definition) {
    const size_t number =
        numbers_.try_emplace(std::move(definition), numbers_.size()).first->second;
    return "@constant_" + std::to_string(number);
  }

  const void* token(std::string address) {
    addresses_.push_back(std::move(address));
    return reinterpret_cast<const void*>(kFirstToken + kTokenStep * (addresses_.size() - 1));
  }

  template <class T>
  std::string words(std::span<const T> given) const {
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) == sizeof(uint64_t));
    std::vector<uint64_t> all(given.size_bytes() / sizeof(uint64_t));
    std::memcpy(all.data(), given.data(), given.size_bytes());
    std::string types, values;
    for (const char* comma = ""; uint64_t word : all) {
      const uint64_t k = (word - kFirstToken) / kTokenStep;
      const std::string type =
          std::exchange(comma, ", ") + std::string(k < addresses_.size() ? "ptr " : "i64 ");
      types += type;
      values += type + (k < addresses_.size() ? addresses_[k]
                                              : std::to_string(static_cast<int64_t>(word)));
    }
    return "{" + types + "} {" + values + "}, align 8";
  }

  std::map<std::string, size_t> numbers_;  ///< by definition
  std::vector<std::string> addresses_;     ///< by token
  std::set<std::string> declarations_;
};

/// Moves the inputs far apart, but for those whose spans meet, so that no real address is left.
void renumber_places(std::vector<Signature::Input>& inputs) {
  std::vector<Signature::Input*> by_address;
  for (Signature::Input& input : inputs) by_address.push_back(&input);
  std::ranges::sort(by_address, {}, [](const auto* input) { return input->place + input->low; });
  constexpr intptr_t kApart = intptr_t{1} << 40;
  for (size_t k = 0; k < by_address.size();) {
    const size_t first = k;
    const intptr_t origin = by_address[k]->place + by_address[k]->low;
    intptr_t end = by_address[k]->place + by_address[k]->high;
    for (++k; k < by_address.size() && by_address[k]->place + by_address[k]->low < end; ++k)
      end = std::max(end, by_address[k]->place + by_address[k]->high);
    const auto cluster = std::span(by_address).subspan(first, k - first);
    const intptr_t start = kApart * (1 + (std::ranges::min(cluster) - inputs.data()));
    for (Signature::Input* input : cluster) input->place += start - origin;
  }
}

Signature write_signature(const SignatureTables& tables, ConstantWriter& w) {
  const Signature& signature = tables.signature();
  std::vector inputs(signature.inputs.begin(), signature.inputs.end());
  for (Signature::Input& input : inputs) {
    const auto* first = static_cast<const std::byte*>(input.given) + input.low;
    const auto size = static_cast<size_t>(input.high - input.low);
    input.given = input.slot == kNowhere ? w.bytes(first, size, -input.low) : nullptr;
    input.shape = w.rows(input.shape);
    input.strides = w.rows(input.strides);
  }
  renumber_places(inputs);
  std::vector<Signature::Fixed> fixed;
  for (const auto& [slot, given, bytes] : signature.fixed) {
    if (bytes) fixed.push_back({slot, w.bytes(given, bytes), bytes});
  }
  const void* one = signature.unit_seed;
  return {w.rows(inputs), w.rows(fixed), w.rows(signature.directions),
          one ? w.bytes(one, tables.unit_seed_bytes()) : nullptr, signature.returned_count};
}

exported::Site write_site(const CallSite& site, ConstantWriter& w) {
  ir::expect(is_exportable(*site.routine), "a routine can't be exported");
  const ir::ExternalCall call =
      site.warning.text.empty()
          ? ir::export_of(*site.routine)->describe(site.layouts)
          : ir::ExternalCall{.symbol = "pyad_ignore_warning", .operands = {0, 1}};
  ir::expect(call.constants.size() + call.operands.size() + call.letter_count <= kMaxPointers,
             "a C function takes too many pointers");
  const auto bytes_of = [&](size_t operand) {
    const ir::Operand& layout = site.layouts.at(operand);
    return ir::element_count(layout.shape) * ir::size_of(layout.dtype);
  };
  std::vector<const void*> constants;
  for (const auto& constant : call.constants)
    constants.push_back(w.bytes(constant.data(), constant.size()));
  std::vector<exported::Site::Pointer> pointers;
  for (size_t operand : call.operands) {
    const bool advances = call.count > 1 && !site.layouts.at(operand).shape.empty();
    pointers.push_back({operand, advances ? bytes_of(operand) / call.count : 0});
  }
  std::vector<exported::Site::Copy> copies;
  for (const auto& [from, to] : call.copies)
    copies.push_back({from, to, static_cast<size_t>(bytes_of(to))});
  return {w.function(call.symbol), w.rows(constants), w.rows(pointers),
          call.letter_count,       w.rows(copies),    call.count};
}

using ReplacedRoutines =
    std::map<std::shared_ptr<const ir::Routine>, std::shared_ptr<const ir::Routine>>;

void replace_routines(ir::Function& function, ReplacedRoutines& replaced) {
  ir::for_each_statement(function, [&](ir::Statement& statement) {
    auto* call = statement.as<ir::Call>();
    if (!call) return;
    const ir::Exportable* exportable = ir::export_of(*call->routine);
    if (!call->routine->body && !(exportable && exportable->replacement)) return;
    auto& known = replaced[call->routine];
    if (!known) {
      ir::Function body = call->routine->body ? *call->routine->body : exportable->replacement();
      replace_routines(body, replaced);
      auto routine = std::make_shared<ir::Routine>(*call->routine);
      routine->run = nullptr;
      routine->calls_python = false;
      routine->body = std::make_shared<ir::Function>(std::move(body));
      known = std::move(routine);
    }
    call->routine = known;
  });
}

}  // namespace

ir::Function with_exportable_routines(ir::Function function) {
  ReplacedRoutines replaced;
  replace_routines(function, replaced);
  return function;
}

bool is_exportable(const ir::Routine& routine) {
  const ir::Exportable* exportable = ir::export_of(routine);
  return !routine.warning.empty() || (exportable && exportable->describe);
}

std::string export_tables(const Program& program, const RouteTables& routes,
                          const SignatureTables& signature, size_t tape_bytes) {
  ConstantWriter w;
  const passes::MemoryPlan& plan = program.plan();
  std::vector<exported::Function> entries;
  for (size_t k = 0; k < program.function().entries.size(); ++k)
    entries.push_back(w.function("pyad_entry_" + std::to_string(k)));

  std::vector<exported::Start> starts;
  std::vector<size_t> tapes;
  int64_t register_bytes = 0;
  for (const ir::Buffer& buffer : plan.buffers) {
    const int64_t offset = plan.placements.at(buffer).offset;
    const auto& contents = buffer->contents;
    const bool is_table = buffer->role == ir::Role::Table;
    if (buffer->role == ir::Role::GrowingTape) tapes.push_back(starts.size());
    if (offset >= 0 && buffer->rank() == 0)
      register_bytes = std::max(register_bytes, offset + buffer->bytes());
    starts.push_back({is_table ? w.bytes(contents.data(), contents.size()) : nullptr, offset});
  }

  std::vector<Result> results = results_of(program);
  for (Result& result : results) result.shape = w.rows(result.shape);
  std::vector<exported::Site> sites;
  for (const CallSite& site : program.call_sites()) sites.push_back(write_site(site, w));
  return w.finish({.entries = w.rows(entries),
                   .starts = w.rows(starts),
                   .input_count = program.function().inputs.size(),
                   .results = w.rows(results),
                   .sites = w.rows(sites),
                   .tapes = w.rows(tapes),
                   .arena_bytes = static_cast<size_t>(plan.arena_bytes),
                   .register_bytes = static_cast<size_t>(register_bytes),
                   .tape_bytes = tapes.empty() ? 0 : tape_bytes,
                   .routes = {w.rows(routes.leaves), w.rows(routes.outputs),
                              w.rows(routes.late_leaves), w.rows(routes.late_outputs)},
                   .signature = write_signature(signature, w)});
}

}  // namespace pyad::runtime
