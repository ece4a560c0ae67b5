#include "runtime/embedded.h"

#include <chrono>
#include <thread>

namespace pyad::runtime {

EmbeddedPrep::EmbeddedPrep(std::shared_ptr<const PreparedCall> call,
                           std::shared_ptr<const SignatureTables> tables, Derivative derivative,
                           std::vector<std::string> messages)
    : call_(std::move(call)),
      tables_(std::move(tables)),
      derivative_(derivative),
      messages_(std::move(messages)) {
  const Signature& signature = tables_->signature();
  const size_t leaf_count = call_->leaves().size();
  version = PYAD_PREP_VERSION;
  arg_count = static_cast<int>(tables_->slot_count());
  returned_count = static_cast<int>(signature.returned_count);
  const auto direction_count = static_cast<int>(signature.directions.size());
  seed_count = derivative == Derivative::Pullback ? direction_count : 0;
  tangent_count = derivative == Derivative::Pushforward ? direction_count : 0;
  out_count = static_cast<int>(leaf_count) - returned_count;
  forward = [](pyad_prep* prep, void* const* args, void* const* returned) {
    return static_cast<EmbeddedPrep*>(prep)->run({args, returned}, Derivative::None);
  };
  pullback = [](pyad_prep* prep, void* const* args, void* const* returned, const void* const* seed,
                void* const* out, const int* args_to_zero) {
    return static_cast<EmbeddedPrep*>(prep)->run({args, returned, seed, out, args_to_zero},
                                                 Derivative::Pullback);
  };
  pushforward = [](pyad_prep* prep, void* const* args, void* const* returned,
                   const void* const* tangent, void* const* out) {
    return static_cast<EmbeddedPrep*>(prep)->run({args, returned, tangent, out},
                                                 Derivative::Pushforward);
  };
  message = [](const pyad_prep* prep, int64_t status) {
    return message_for(status, static_cast<const EmbeddedPrep*>(prep)->texts_);
  };
  for (const std::string& text : messages_) texts_.push_back(text.c_str());

  Room measure;
  pointer_call_.emplace(signature, leaf_count, measure);
  memory_ = Allocation(static_cast<int64_t>(measure.bytes()));
  Room room(memory_.data());
  pointer_call_.emplace(signature, leaf_count, room);
}

void EmbeddedPrep::close() {
  is_closed_ = true;
  while (is_busy_) std::this_thread::sleep_for(std::chrono::microseconds(100));
  pointer_call_.reset();
  memory_ = {};
  call_.reset();
  tables_.reset();
}

int64_t EmbeddedPrep::run(const Pointers& pointers, Derivative wanted) {
  const bool has_lists = pointers.out && (pointers.directions || seed_count + tangent_count == 0);
  if (wanted != Derivative::None && (wanted != derivative_ || !has_lists)) return PYAD_BAD_POINTER;
  // The first test lets `close` find the prep idle. The second sees a `close` that has done so.
  if (is_closed_) return PYAD_CLOSED;
  if (is_busy_.exchange(true)) return PYAD_BUSY;
  const int64_t status = is_closed_ ? int64_t{PYAD_CLOSED}
                                    : pointer_call_->run(call_->arena(), *call_, pointers,
                                                         wanted == Derivative::Pullback);
  is_busy_.store(false, std::memory_order_release);
  return status;
}

}  // namespace pyad::runtime
