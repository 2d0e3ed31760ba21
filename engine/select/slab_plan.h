// Chooses how to encode one slab.
#pragma once

#include "codecs/chunk/chunk.h"
#include "engine/analysis/analyzer.h"
#include "engine/model/candidates.h"
#include "engine/model/model.h"
#include "engine/options/options.h"
#include "engine/select/shortlist.h"

namespace hcompress::engine {

// An analysed slab. It keeps no reference to its arguments, and depends on nothing else.
class SlabPlan {
 public:
  SlabPlan(ByteView slab, const codecs::Layout& layout, const Options& options);

  // One for each candidate that suits the slab and the options' pins; "no compression" is first unless a pin forbids
  // it. With `frozen`, only the candidates that the filter considers.
  std::vector<Estimate> estimates(const Model& model, bool frozen = false) const;
  // What the model was given for that candidate. Nothing where a measurement of it should teach the model nothing.
  std::optional<Features> features(size_t candidate) const;
  // For ChunkWriter::encode, on the slab or any run of its elements.
  codecs::Recipe recipe(size_t candidate) const;

  // The one-tier case under the options' goal and the built-in model: the cheapest candidate, and its rivals.
  codecs::Recipe best_recipe() const;

 private:
  std::vector<Estimate> estimates_for(const Analysis& analysis, const Model& model, bool frozen) const;
  bool considers(const Analysis& analysis, const Candidate& candidate, bool frozen) const;
  // Whether that priority, and nothing else, guides the choice.
  bool is_left_to(config::Priority priority) const;
  std::vector<Trial> trials_for(const Analysis* analysis, std::span<const Estimate> estimates, double best_ratio,
                                size_t size) const;
  // What a priority tries beyond the model's advice, where there are repeats.
  void add_follow_ups(const Analysis& analysis, std::vector<codecs::Method>& methods) const;
  std::vector<codecs::Method> methods_for(const Analysis* analysis, std::span<const Trial> trials) const;
  codecs::Recipe recipe_for(std::span<const Trial> trials) const;
  void choose_for_parts(ByteView elements, const codecs::Layout& layout, const Accuracy& accuracy);

  Goal goal_;
  size_t size_;
  size_t element_size_;
  config::Priority priority_;
  std::optional<codecs::CodecId> codec_;
  std::optional<codecs::Transform> transform_;
  std::optional<Analysis> whole_;  // nothing where the slab is stored as it is, or field by field only
  std::vector<std::vector<codecs::Method>> by_part_;
  Estimate fields_;
};

}  // namespace hcompress::engine
