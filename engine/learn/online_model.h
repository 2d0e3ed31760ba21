// The predictor's feedback loop: corrects the model with what compression really did.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "config/config.h"
#include "engine/learn/data_clusters.h"
#include "engine/model/model.h"
#include "engine/select/slab_plan.h"

namespace hcompress::engine {

// What one candidate did on one slab. What was not measured is 0.
struct Outcome {
  Features features{};
  Estimate measured{0, 0};
  uint64_t cluster = 0;  // from the slab's Forecast
};

struct Forecast {
  std::vector<Estimate> estimates;
  uint64_t cluster = 0;
  // How many slabs would gain from finding a better candidate now. Above 1 only at doubling intervals.
  uint64_t horizon = 1;
};

// Any thread may call any member, but a forked child must make its own.
class OnlineModel {
 public:
  OnlineModel(Model start, uint32_t interval);
  ~OnlineModel();

  // The process's online model for these settings. It starts from their model file, and saves to it at exit.
  static OnlineModel& shared(const config::Learning& settings);

  std::shared_ptr<const Model> model() const;
  // The model's estimates, corrected by the outcomes on slabs of the same cluster. To be called once for each slab.
  Forecast forecast(const SlabPlan& plan);
  // The model follows after `interval` outcomes, and at once after a speed that it had badly wrong.
  void record(const Outcome& outcome);
  // Copies into `other` the candidates that have had an outcome, and those that nobody else has changed there. Returns
  // whether any had an outcome.
  bool merge_into(Model& other);

  // A candidate that is believed to be slow is never chosen, and so never corrected. To be called after each slab, with
  // the time that it took: a small share of that is saved up for timing candidates that would win if they were much
  // faster than believed. Returns the one to time now, if any; finish_trial must follow.
  std::optional<size_t> next_trial(std::span<const Estimate> estimates, const Goal& goal, double seconds);
  // A trial's sample is small, so only a speed that is far from the model's counts.
  void finish_trial(const std::optional<Outcome>& outcome, double seconds);

 private:
  struct Belief;

  void update();
  void share_good_news(const Outcome& outcome, Model& model);
  void follow_pace(Model& model);
  void fade_bad_news(Model& model);

  const uint32_t interval_;
  mutable std::mutex mutex_;
  const std::shared_ptr<const Model> start_;
  std::shared_ptr<const Model> model_;
  double pace_ = 0;              // the logarithm of this machine's speed over that of the one that start_ was made on
  std::vector<Belief> beliefs_;  // for each candidate
  DataClusters clusters_;
  std::vector<Outcome> pending_;
  uint64_t slabs_ = 0;
  uint64_t outcomes_ = 0;
  double trial_credit_;  // seconds
};

}  // namespace hcompress::engine
