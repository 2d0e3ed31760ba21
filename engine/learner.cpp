#include "engine/learner.h"

#include <Eigen/Core>
#include <cmath>
#include <cstdlib>
#include <map>

#include "config/log.h"
#include "engine/candidates.h"
#include "engine/model_file.h"
#include "engine/per_process.h"
#include "engine/selector.h"

namespace hcompress::engine {
namespace {

constexpr int kFeatureCount = kFeatureNames.size();
using Vector = Eigen::Matrix<double, kFeatureCount, 1>;
using Matrix = Eigen::Matrix<double, kFeatureCount, kFeatureCount>;

constexpr double kTrialShare = 0.01;
constexpr double kFirstTrialCredit = 8e-3;
constexpr double kOptimism = 12;
constexpr uint64_t kFirstTrialPause = 256;  // slabs

// Variances, of logarithms to base 2.
struct Doubt {
  double intercept;
  double slope;
  double measurement;
  double drift;  // the share of the first doubt that returns with each outcome, so that learning never stops
};

// A wrong ratio comes from the kind of data, and a wrong speed mostly from the machine.
constexpr Doubt kRatioDoubt{0.01, 0.01, 0.002, 0.02};
constexpr Doubt kSpeedDoubt{4, 0.02, 0.05, 0.005};

// Recursive least squares, as a Kalman filter over the coefficients.
class Regression {
 public:
  explicit Regression(const Doubt& doubt) : doubt_(doubt), covariance_(first_variances().asDiagonal()) {}

  // How far each coefficient should move for an error of 1 at these features.
  Vector gain(const Features& features) {
    const Eigen::Map<const Vector> x(features.data());
    const Vector leverage = covariance_.lazyProduct(x);
    const double variance = x.dot(leverage) + doubt_.measurement;
    const Vector root = leverage / std::sqrt(variance);
    covariance_ = (1 - doubt_.drift) * (covariance_ - root.lazyProduct(root.transpose()));
    covariance_.diagonal() += doubt_.drift * first_variances();
    return leverage / variance;
  }

 private:
  Vector first_variances() const {
    Vector variances = Vector::Constant(doubt_.slope);
    variances[feature("one")] = doubt_.intercept;
    return variances;
  }

  Doubt doubt_;
  Matrix covariance_;
};

double error_of(const Features& coefficients, const Features& features, double measured) {
  return measured > 0 ? std::log2(measured) - dot(coefficients, features) : 0;
}

void move(Features& coefficients, const Vector& step) { Eigen::Map<Vector>(coefficients.data()) += step; }

bool is_surprise(const CandidateModel& model, const Outcome& outcome) {
  const auto& [features, measured] = outcome;
  return std::abs(error_of(model.log_ratio, features, measured.ratio)) > 0.1 ||
         std::abs(error_of(model.log_compress_speed, features, measured.compress_speed)) > 1 ||
         std::abs(error_of(model.log_decompress_speed, features, measured.decompress_speed)) > 1;
}

class SharedLearners {
 public:
  Learner& find(const config::Learning& settings) {
    const std::scoped_lock lock(mutex_);
    std::unique_ptr<Learner>& learner = by_settings_[{settings.model, settings.interval}];
    if (!learner) learner = std::make_unique<Learner>(load_model(settings.model), settings.interval);
    if (!settings.model.empty() && !saves_at_exit_) {
      saves_at_exit_ = std::atexit([] { process_wide<SharedLearners>().save(); }) == 0;
    }
    return *learner;
  }

 private:
  void save() noexcept {
    const std::scoped_lock lock(mutex_);
    for (const auto& [settings, learner] : by_settings_) {
      if (settings.first.empty()) continue;
      try {
        update_model_file(settings.first, [&](Model& saved) { return learner->merge_into(saved); });
      } catch (const std::exception& error) {
        config::log_warning("the learned model is not saved: ", error.what());
      }
    }
  }

  std::mutex mutex_;
  std::map<std::pair<std::string, uint32_t>, std::unique_ptr<Learner>> by_settings_;
  bool saves_at_exit_ = false;
};

}  // namespace

struct Learner::Belief {
  void learn(const Outcome& outcome, CandidateModel& model) {
    const auto& [features, measured] = outcome;
    learned = true;
    if (measured.ratio > 0) {
      const Vector gain = ratio.gain(features);
      const double error = error_of(model.log_ratio, features, measured.ratio);
      move(model.log_ratio, error * gain);
      // Most of this error has just been corrected.
      move(model.log_spread, error_of(model.log_spread, features, 0.005 + std::abs(error) / 2) * gain);
    }
    const auto learn_speed = [&](Regression& regression, Features& coefficients, double speed) {
      if (speed > 0) move(coefficients, error_of(coefficients, features, speed) * regression.gain(features));
    };
    learn_speed(compress_speed, model.log_compress_speed, measured.compress_speed);
    learn_speed(decompress_speed, model.log_decompress_speed, measured.decompress_speed);
  }

  Regression ratio{kRatioDoubt};
  Regression compress_speed{kSpeedDoubt};
  Regression decompress_speed{kSpeedDoubt};
  bool learned = false;
  uint64_t next_trial = 0;  // a count of slabs
};

Learner::Learner(Model start, uint32_t interval)
    : interval_(interval),
      model_(std::make_shared<const Model>(std::move(start))),
      beliefs_(candidates().size()),
      trial_credit_(kFirstTrialCredit) {}

Learner::~Learner() = default;

Learner& Learner::shared(const config::Learning& settings) { return process_wide<SharedLearners>().find(settings); }

std::shared_ptr<const Model> Learner::model() const {
  const std::scoped_lock lock(mutex_);
  return model_;
}

void Learner::record(const Outcome& outcome) {
  const std::scoped_lock lock(mutex_);
  pending_.push_back(outcome);
  if (pending_.size() >= interval_ || is_surprise(model_->by_candidate.at(outcome.measured.candidate), outcome))
    update();
}

void Learner::update() {
  auto next = std::make_shared<Model>(*model_);
  for (const Outcome& outcome : pending_) {
    beliefs_[outcome.measured.candidate].learn(outcome, next->by_candidate[outcome.measured.candidate]);
  }
  pending_.clear();
  model_ = std::move(next);
}

bool Learner::merge_into(Model& other) {
  const std::scoped_lock lock(mutex_);
  update();
  for (size_t c = 0; c < beliefs_.size(); ++c) {
    if (beliefs_[c].learned) other.by_candidate.at(c) = model_->by_candidate[c];
  }
  return std::ranges::any_of(beliefs_, &Belief::learned);
}

std::optional<size_t> Learner::next_trial(std::span<const Estimate> estimates, const Goal& goal, double seconds) {
  const std::scoped_lock lock(mutex_);
  ++slabs_;
  trial_credit_ = std::min(trial_credit_ + kTrialShare * seconds, kFirstTrialCredit);
  if (trial_credit_ <= 0) return std::nullopt;

  double to_beat = INFINITY;
  for (const Estimate& estimate : estimates) to_beat = std::min(to_beat, cost_of(estimate, goal));
  std::optional<size_t> trial;
  for (Estimate hoped : estimates) {
    if (!is_modelled(hoped.candidate) || beliefs_[hoped.candidate].next_trial > slabs_) continue;
    hoped.compress_speed *= kOptimism;
    hoped.decompress_speed *= kOptimism;
    if (cost_of(hoped, goal) >= to_beat) continue;
    to_beat = cost_of(hoped, goal);
    trial = hoped.candidate;
  }
  if (trial) beliefs_[*trial].next_trial = 2 * slabs_ + kFirstTrialPause;
  return trial;
}

void Learner::pay_for_trial(double seconds) {
  const std::scoped_lock lock(mutex_);
  trial_credit_ -= seconds;
}

}  // namespace hcompress::engine
