// What the candidates did lately on slabs that look alike. One regression for all data leaves an error that is the
// same for every chunk of a dataset, and bending it to one dataset would spoil it for the next.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/analysis/feature_vector.h"
#include "engine/model/candidates.h"

namespace hcompress::engine {

class DataCluster {
 public:
  DataCluster();

  uint64_t slabs() const { return slabs_; }
  uint32_t outcomes(size_t candidate) const { return lessons_[candidate].outcomes; }
  void learn(size_t candidate, const Features& features, double ratio);
  // Replaces the ratio and its spread. The candidate must have had an outcome.
  void correct(Estimate& estimate, const Features& features) const;

 private:
  friend class DataClusters;

  // Logarithms to base 2.
  struct Lesson {
    uint32_t outcomes = 0;
    double log_ratio = 0;
    double log_size = 0;  // the analyzer's, for the same slabs
    double spread = 0;

    double gain_since(const Features& features) const;
  };

  Features signature_{};
  uint64_t slabs_ = 0;
  uint64_t last_use_ = 0;
  uint64_t id_ = 0;
  std::vector<Lesson> lessons_;  // for each candidate
};

// Not thread-safe.
class DataClusters {
 public:
  // Counts a slab for the nearest cluster, or for a new one in place of the one longest unused. Returns the cluster's
  // number.
  uint64_t classify(const Features& signature);
  // Null once it has been replaced.
  DataCluster* find(uint64_t number);

 private:
  std::vector<DataCluster> clusters_;
  uint64_t slabs_ = 0;
};

}  // namespace hcompress::engine
