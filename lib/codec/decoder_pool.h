#ifndef HOSTWAVE_LIB_CODEC_DECODER_POOL_H_
#define HOSTWAVE_LIB_CODEC_DECODER_POOL_H_

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <future>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "codec/decoder.h"

namespace hostwave {

// Worker threads with one Decoder each, so that its memory stays in one core's
// cache. The owning thread also runs jobs while it is in Await.
class DecoderPool {
 public:
  using Job = std::packaged_task<void(Decoder&)>;

  // The number of unfinished jobs that keeps every thread busy.
  static size_t GetCapacity() { return 4 + 2 * GetWorkerCount(); }

  // Waits for the jobs that have begun, and drops the rest.
  ~DecoderPool() {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    changed_.notify_all();
  }

  // Starts a worker only when at least two jobs are queued.
  std::future<void> Submit(Job job) {
    std::future<void> done = job.get_future();
    std::unique_lock lock(mutex_);
    jobs_.push_back(std::move(job));
    const bool has_backlog = jobs_.size() > 1;
    lock.unlock();
    changed_.notify_one();
    if (has_backlog && workers_.size() < GetWorkerCount()) {
      // If no thread can be created, the worker is deferred and never runs.
      workers_.push_back(std::async(std::launch::async | std::launch::deferred,
                                    &DecoderPool::RunWorker, this));
    }
    return done;
  }

  void Await(const std::future<void>& done) {
    while (done.wait_for(std::chrono::seconds(0)) !=
           std::future_status::ready) {
      std::unique_lock lock(mutex_);
      if (jobs_.empty()) break;
      // The newest job's text is still in this core's cache.
      Job job = std::move(jobs_.back());
      jobs_.pop_back();
      lock.unlock();
      job(owner_decoder_ ? *owner_decoder_ : owner_decoder_.emplace());
    }
    done.wait();
  }

 private:
  static size_t GetWorkerCount() {
    // More threads would wait for the one that reads input and applies changes.
    constexpr unsigned kMaxThreads = 5;
    static const size_t count =
        std::clamp(std::thread::hardware_concurrency(), 1U, kMaxThreads) - 1;
    return count;
  }

  void RunWorker() {
    Decoder decoder;
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return closing_ || !jobs_.empty(); });
      if (closing_) return;
      Job job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job(decoder);
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  bool closing_ = false;
  std::optional<Decoder> owner_decoder_;
  std::vector<std::future<void>> workers_;  // Last, to be joined first.
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_CODEC_DECODER_POOL_H_
