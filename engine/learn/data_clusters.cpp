#include "engine/learn/data_clusters.h"

#include <cmath>

namespace hcompress::engine {
namespace {

constexpr size_t kMostClusters = 64;
constexpr double kReach = 1;
constexpr double kFirstSpread = 0.03;
// An error that says the data has changed, although it looks the same, and one that says it is other data altogether.
constexpr double kChange = 0.25;
constexpr double kCompleteChange = 1;
// The analyzer may be wrong by this share of what it says has changed since a lesson.
constexpr double kDoubtOfChange = 0.5;

double squared_distance(const Features& first, const Features& second) {
  double sum = 0;
  for (size_t i = 0; i < first.size(); ++i) sum += (first[i] - second[i]) * (first[i] - second[i]);
  return sum;
}

}  // namespace

DataCluster::DataCluster() : lessons_(candidates().size()) {}

// Where the sample sees next to nothing, its differences from slab to slab are mostly chance.
double DataCluster::Lesson::gain_since(const Features& features) const {
  return (1 - features[feature("unseen")]) * (log_size - features[feature("log_size")]);
}

void DataCluster::learn(size_t candidate, const Features& features, double ratio) {
  const double log_ratio = std::log2(ratio);
  const double log_size = features[feature("log_size")];
  Lesson lesson = lessons_[candidate];
  if (lesson.outcomes++ == 0) {
    lesson = {1, log_ratio, log_size, kFirstSpread};
  } else {
    const double error = std::abs(log_ratio - lesson.log_ratio - lesson.gain_since(features));
    if (error > std::max(kChange, 3 * lesson.spread)) {
      for (Lesson& other : lessons_) other.spread = std::max(other.spread, error);
      if (error > kCompleteChange) std::ranges::fill(lessons_, Lesson{});
    }
    lesson.log_ratio = (lesson.log_ratio + log_ratio) / 2;
    lesson.log_size = (lesson.log_size + log_size) / 2;
    lesson.spread += (1.25 * error - lesson.spread) / 2;
  }
  lessons_[candidate] = lesson;
}

void DataCluster::correct(Estimate& estimate, const Features& features) const {
  const Lesson& lesson = lessons_[estimate.candidate];
  const double gain = lesson.gain_since(features);
  estimate.ratio = std::max(1.0, std::exp2(lesson.log_ratio + gain));
  estimate.spread = std::max(lesson.spread, kDoubtOfChange * std::abs(gain));
}

uint64_t DataClusters::classify(const Features& signature) {
  const auto distance = [&](const DataCluster& cluster) { return squared_distance(cluster.signature_, signature); };
  auto cluster = std::ranges::min_element(clusters_, {}, distance);
  ++slabs_;
  if (cluster == clusters_.end() || distance(*cluster) > kReach * kReach) {
    if (clusters_.size() == kMostClusters)
      clusters_.erase(std::ranges::min_element(clusters_, {}, &DataCluster::last_use_));
    cluster = clusters_.emplace(clusters_.end());
    cluster->id_ = slabs_;
  }
  cluster->signature_ = signature;
  cluster->last_use_ = slabs_;
  ++cluster->slabs_;
  return cluster->id_;
}

DataCluster* DataClusters::find(uint64_t number) {
  const auto cluster = std::ranges::find(clusters_, number, &DataCluster::id_);
  return cluster == clusters_.end() ? nullptr : &*cluster;
}

}  // namespace hcompress::engine
