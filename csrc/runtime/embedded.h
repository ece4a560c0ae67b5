#pragma once

#include <atomic>

#include "runtime/prepared_call.h"
#include "runtime/signature_tables.h"

namespace pyad::runtime {

/// The `pyad_prep` of `pyad.h`: a `PointerCall` in an arena, which one thread at a time may run.
class EmbeddedPrep : public pyad_prep {
 public:
  enum class Derivative { None, Pullback, Pushforward };

  /// The leaves of `call` are the returned values, then the derivatives, and its arguments are the
  /// inputs. `messages` are for each status, from PYAD_TOO_OLD up.
  EmbeddedPrep(std::shared_ptr<const PreparedCall> call,
               std::shared_ptr<const SignatureTables> tables, Derivative derivative,
               std::vector<std::string> messages);

  /// Waits for the call in progress, refuses all later ones, and lets go of the memory.
  void close();

 private:
  int64_t run(const Pointers& pointers, Derivative wanted);

  std::shared_ptr<const PreparedCall> call_;
  std::shared_ptr<const SignatureTables> tables_;
  Derivative derivative_;
  std::vector<std::string> messages_;
  std::vector<const char*> texts_;
  Allocation memory_;
  std::optional<PointerCall> pointer_call_;
  std::atomic<bool> is_busy_ = false, is_closed_ = false;
};

}  // namespace pyad::runtime
