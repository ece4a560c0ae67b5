#pragma once

#include <optional>

#include "ir/statement.h"
#include "runtime/pointer_call.h"

namespace pyad::runtime {

/// What a `Signature` points to.
class SignatureTables {
 public:
  /// As in `Signature::Input`. A number has no leader, and may overlap anything.
  struct Input {
    std::optional<size_t> slot;
    const void* given;
    std::optional<size_t> leader;
    bool is_exclusive;
  };

  /// `buffers` are a program's inputs. `owner` keeps alive all that is given by address.
  SignatureTables(std::span<const ir::Buffer> buffers, std::span<const Input> inputs,
                  std::vector<Signature::Fixed> fixed, const void* unit_seed, size_t slot_count,
                  size_t returned_count, std::shared_ptr<void> owner);
  SignatureTables(const SignatureTables&) = delete;

  [[nodiscard]] const Signature& signature() const { return signature_; }
  [[nodiscard]] size_t slot_count() const { return slot_count_; }
  [[nodiscard]] size_t unit_seed_bytes() const { return unit_seed_bytes_; }

 private:
  void measure(const ir::Buffer& buffer, Signature::Input& input);

  std::vector<Signature::Input> inputs_;
  std::vector<Signature::Fixed> fixed_;
  std::vector<Signature::Direction> directions_;
  std::vector<std::vector<intptr_t>> axes_;
  size_t slot_count_, unit_seed_bytes_;
  std::shared_ptr<void> owner_;
  Signature signature_;
};

}  // namespace pyad::runtime
