#include "runtime/threads.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#if defined(__unix__) || defined(__APPLE__)
#include <pthread.h>
#endif

namespace pyad::runtime {
namespace {

/// Long enough to bridge the serial code between two kernels, and short beside a time slice.
constexpr std::chrono::microseconds kSpin{300};

/// Returns whether `is_done` came true in time.
bool spin_until(auto&& is_done) {
  const auto deadline = std::chrono::steady_clock::now() + kSpin;
  while (!is_done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  return true;
}

/// Always takes the same part, so that a part's data stays in one core's cache from step to step.
struct alignas(64) Worker {
  enum State { Idle, Offered, Running };
  std::atomic<State> state{Idle};
  std::atomic<bool> is_asleep{false};
  std::mutex mutex;
  std::condition_variable wake;

  bool claim() {
    State expected = Offered;
    return state.compare_exchange_strong(expected, Running);
  }
};

class Pool {
 public:
  bool try_run(int parts, void (*task)(void*, int), void* context) {
    if (is_busy_.exchange(true, std::memory_order_acquire)) return false;
    const int helpers = hire(parts - 1);
    task_ = task;
    context_ = context;
    for (int k = 0; k < helpers; ++k) offer(*workers_[static_cast<size_t>(k)]);
    task(context, 0);
    for (int part = 1; part < parts; ++part) {
      // A worker that has no core right now is not waited for.
      Worker* worker = part <= helpers ? workers_[static_cast<size_t>(part - 1)].get() : nullptr;
      if (worker && !worker->claim()) continue;
      task(context, part);
      if (worker) worker->state = Worker::Idle;
    }
    for (int k = 0; k < helpers; ++k) {
      auto is_idle = [&] { return workers_[static_cast<size_t>(k)]->state == Worker::Idle; };
      while (!spin_until(is_idle)) std::this_thread::yield();
    }
    is_busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  int hire(int wanted) {
    try {
      workers_.reserve(static_cast<size_t>(wanted));
      while (std::ssize(workers_) < wanted) {
        auto worker = std::make_unique<Worker>();
        std::thread(&Pool::serve, this, worker.get(), static_cast<int>(workers_.size()) + 1)
            .detach();
        workers_.push_back(std::move(worker));
      }
    } catch (const std::exception&) {
      return static_cast<int>(workers_.size());
    }
    return wanted;
  }

  static void offer(Worker& worker) {
    worker.state = Worker::Offered;
    if (!worker.is_asleep) return;
    const std::lock_guard lock(worker.mutex);
    worker.wake.notify_one();
  }

  [[noreturn]] void serve(Worker* worker, int part) {
    auto is_offered = [&] { return worker->state == Worker::Offered; };
    while (true) {
      if (!spin_until(is_offered)) {
        std::unique_lock lock(worker->mutex);
        worker->is_asleep = true;
        // Any wake-up starts it spinning again, even if the offer has been taken back meanwhile.
        if (!is_offered()) worker->wake.wait(lock);
        worker->is_asleep = false;
      }
      if (!worker->claim()) continue;
      task_(context_, part);
      worker->state = Worker::Idle;
    }
  }

  std::atomic<bool> is_busy_{false};
  std::vector<std::unique_ptr<Worker>> workers_;
  void (*task_)(void*, int) = nullptr;
  void* context_ = nullptr;
};

/// Never destroyed: its workers outlive `main`, and a forked child has none of them to join.
Pool& pool() {
  static Pool* current = [] {
#if defined(__unix__) || defined(__APPLE__)
    pthread_atfork(nullptr, nullptr, [] { new (&pool()) Pool; });
#endif
    return new Pool;
  }();
  return *current;
}

}  // namespace

void run_in_parallel(int parts, void (*task)(void*, int), void* context) noexcept {
  if (parts > 1 && pool().try_run(parts, task, context)) return;
  for (int part = 0; part < parts; ++part) task(context, part);
}

}  // namespace pyad::runtime
