#include "engine/learn/data_clusters.h"

#include <cmath>

namespace hcompress::engine {
namespace {

constexpr size_t kMostClusters = 64;
constexpr double kReach = 1;
constexpr double kFirstSpread = 0.03;
// An error that says the data has changed, although it looks the same.
constexpr double kChange = 0.25;

double squared_distance(const Features& first, const Features& second) {
  double sum = 0;
  for (size_t i = 0; i < first.size(); ++i) sum += (first[i] - second[i]) * (first[i] - second[i]);
  return sum;
}

}  // namespace

DataCluster::DataCluster() : lessons_(candidates().size()) {}

void DataCluster::learn(size_t candidate, const Features& features, double ratio) {
  const double beyond_analyzer = std::log2(ratio) + features[feature("log_size")];
  Lesson lesson = lessons_[candidate];
  if (lesson.outcomes++ == 0) {
    lesson = {1, beyond_analyzer, kFirstSpread};
  } else {
    const double error = beyond_analyzer - lesson.beyond_analyzer;
    if (std::abs(error) > std::max(kChange, 3 * lesson.spread)) std::ranges::fill(lessons_, Lesson{});
    lesson.beyond_analyzer += error / 2;
    lesson.spread += (1.25 * std::abs(error) - lesson.spread) / 2;
  }
  lessons_[candidate] = lesson;
}

void DataCluster::correct(Estimate& estimate, const Features& features) const {
  const Lesson& lesson = lessons_[estimate.candidate];
  estimate.ratio = std::max(1.0, std::exp2(lesson.beyond_analyzer - features[feature("log_size")]));
  estimate.spread = lesson.spread;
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
