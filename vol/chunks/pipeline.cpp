#include "vol/chunks/pipeline.h"

#include <algorithm>

#include "engine/runtime/parallel.h"

namespace hcompress::vol {
namespace {

constexpr size_t kBatchBytes = size_t{256} << 10;
constexpr size_t kBatchSteps = 64;

void run_all(const std::vector<Pipeline::Action>& actions) {
  for (const Pipeline::Action& action : actions) action();
}

}  // namespace

size_t in_flight_limit() { return engine::thread_count() * (size_t{4} << 20); }

Pipeline::~Pipeline() {
  for (const auto& batch : started_) {
    if (batch->done.valid()) batch->done.wait();
  }
}

void Pipeline::add(size_t bytes, Action work, Action then) {
  // The last batch is held back until there is a next, so that a single step never changes threads.
  if (open_ && (open_->bytes >= kBatchBytes || open_->work.size() >= kBatchSteps)) start_open_batch();
  // A short queue keeps the workers busy and its buffers in the processor's cache.
  while (!open_ && !started_.empty() &&
         (started_bytes_ + bytes > in_flight_limit() || started_.size() > 4 * engine::thread_count())) {
    finish_oldest_batch();
  }
  if (!open_) open_ = std::make_unique<Batch>();
  open_->work.push_back(std::move(work));
  open_->then.push_back(std::move(then));
  open_->bytes += bytes;
}

void Pipeline::finish() {
  if (open_ && started_.empty()) {
    const std::unique_ptr<Batch> batch = std::move(open_);
    run_all(batch->work);
    run_all(batch->then);
  }
  if (open_) start_open_batch();
  while (!started_.empty()) finish_oldest_batch();
}

void Pipeline::start_open_batch() {
  Batch* batch = started_.emplace_back(std::move(open_)).get();
  started_bytes_ += batch->bytes;
  batch->done = engine::submit([batch] { run_all(batch->work); });
}

void Pipeline::finish_oldest_batch() {
  const std::unique_ptr<Batch> batch = std::move(started_.front());
  started_.pop_front();
  started_bytes_ -= batch->bytes;
  batch->done.get();
  run_all(batch->then);
}

}  // namespace hcompress::vol
