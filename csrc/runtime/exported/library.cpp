// The calls of an exported library: the core's own steps, in the caller's work array.

// clang-format off
#include "runtime/exported/symbols.h"
// clang-format on

#include "runtime/exported/library.h"

#include "runtime/call.cpp"
#include "runtime/elements.cpp"
#include "runtime/exported/tapes.h"
#include "runtime/huge_pages.h"
#include "runtime/overlap.cpp"
#include "runtime/pointer_arguments.h"
#include "runtime/pointer_call.cpp"
#include "runtime/results.cpp"

namespace pyad::runtime::exported {

/// What an arena and its frame are to the core. The work array keeps nothing between calls.
class Machine : public Results {
 public:
  /// Takes its memory from `room`, and writes none yet.
  Machine(const Executable& executable, Room& room)
      : executable_(executable),
        table_(room.take<void*>(executable.starts.size())),
        rows_(room.take<int64_t>(executable.starts.size())),
        destinations_(room.take<Redirection>(executable.results.size())),
        pointer_call_(executable.signature, executable.routes.leaves.size(), room),
        arena_(room.take<std::byte>(executable.arena_bytes, Room::kAlignment)),
        tapes_(executable.tapes, executable.tape_bytes, table_, rows_, room) {}

  int64_t call(const Pointers& pointers) {
    for (size_t k = 0; const auto& [table, offset] : executable_.starts)
      table_[k++] = offset < 0 ? const_cast<void*>(table) : arena_.data() + offset;
    prefer_huge_pages(arena_.data(), std::ssize(arena_));
    // Code may read a register that no statement has set, and trusts it to be within its bounds.
    std::memset(arena_.data(), 0, executable_.register_bytes);
    std::ranges::fill(destinations_, Redirection{});
    tapes_.clear();
    attach(table_, executable_.input_count, executable_.results, destinations_);
    const Delivery delivery(*this, executable_.routes, 1);
    return pointer_call_.run(*this, delivery, pointers, executable_.entries.size() > 1);
  }

  int64_t run(size_t entry, const void* const* inputs) {
    using Entry = int64_t (*)(void**, std::byte*, const int64_t*, Machine*);
    take_inputs(inputs);
    const auto code = reinterpret_cast<Entry>(executable_.entries[entry]);
    return code(table_.data(), arena_.data(), rows_.data(), this);
  }

  void call_routine(size_t number, void* const* data) const {
    const Site& site = executable_.sites[number];
    for (const auto& [from, to, bytes] : site.copies) std::memcpy(data[to], data[from], bytes);
    for (int64_t done = 0; done < site.count; ++done) {
      void* arguments[kMaxPointers];
      size_t count = 0;
      for (const void* constant : site.constants) arguments[count++] = const_cast<void*>(constant);
      for (const auto& [operand, step] : site.pointers)
        arguments[count++] = static_cast<std::byte*>(data[operand]) + done * step;
      for (size_t k = 0; k < site.letter_count; ++k)
        arguments[count++] = reinterpret_cast<void*>(1);
      call_with_pointers(site.function, arguments, count);
    }
  }

  [[nodiscard]] Tapes& tapes() { return tapes_; }

 private:
  const Executable& executable_;
  std::span<void*> table_;
  std::span<int64_t> rows_;
  std::span<Redirection> destinations_;
  PointerCall pointer_call_;
  std::span<std::byte> arena_;
  Tapes tapes_;
};

namespace {

size_t work_bytes(const Executable& executable) {
  Room measure;
  const Machine measured(executable, measure);
  return measure.bytes();
}

/// Whether any of the caller's arrays has an address in `work`.
bool lies_in(const pyad_array& work, const Executable& executable, const Pointers& pointers) {
  const auto meets = [&](const void* address, intptr_t low, intptr_t high) {
    const auto start = reinterpret_cast<uintptr_t>(address);
    return address && overlap({.low = start + low, .high = start + high}, work, nullptr);
  };
  const Signature& signature = executable.signature;
  for (const Signature::Input& input : signature.inputs) {
    if (input.slot != kNowhere && meets(pointers.args[input.slot], input.low, input.high))
      return true;
  }
  for (size_t k = 0; k < signature.directions.size(); ++k) {
    if (meets(pointers.directions[k], 0, signature.directions[k].bytes)) return true;
  }
  for (size_t k = 0, first_out = signature.returned_count; k < executable.routes.leaves.size();
       ++k) {
    const void* address = k < first_out ? pointers.returned[k] : pointers.out[k - first_out];
    if (meets(address, 0, executable.results[executable.routes.leaves[k].result].bytes))
      return true;
  }
  return false;
}

}  // namespace

extern "C" {

// For the library's public functions. No list is null.

size_t PYAD_SYMBOL(work_bytes)(const Executable* executable) { return work_bytes(*executable); }

int64_t PYAD_SYMBOL(run)(const Executable* executable, void* work, void* const* args,
                         void* const* returned, const void* const* directions, void* const* out,
                         const int* args_to_zero) {
  if (!work) return PYAD_BAD_POINTER;
  const Pointers pointers{args, returned, directions, out, args_to_zero};
  const auto bytes = static_cast<int64_t>(work_bytes(*executable));
  if (lies_in(dense_array(work, bytes), *executable, pointers)) return PYAD_OVERLAP;
  Room room(work);
  return Machine(*executable, room).call(pointers);
}

const char* PYAD_SYMBOL(message)(int64_t status, const char* const* messages, size_t count) {
  return message_for(status, {messages, count});
}

// For generated code: see `codegen/symbols.h`.

int64_t PYAD_SYMBOL(call)(Machine* machine, int64_t site, void* const* data) {
  machine->call_routine(static_cast<size_t>(site), data);
  return PYAD_OK;
}

int64_t PYAD_SYMBOL(grow)(Machine* machine, int64_t tape, int64_t rows, int64_t row_bytes) {
  return machine->tapes().grow(static_cast<size_t>(tape), rows, row_bytes) ? PYAD_OK : PYAD_RAISED;
}

int64_t PYAD_SYMBOL(poll)(Machine*) { return PYAD_OK; }

/// A library has nowhere to draw a warning, and so never perturbs its data either.
void PYAD_SYMBOL(ignore_warning)(const bool*, bool* is_perturbed) { *is_perturbed = false; }
}

}  // namespace pyad::runtime::exported
