// For HCOMPRESS_FILTER_ONLY, in the place of engine/encode/adaptive_slab.cpp, which needs the tiers. The filter never
// passes an Adaptation.
#include <stdexcept>

#include "engine/encode/adaptive_slab.h"

namespace hcompress::engine {

EngineSeconds encode_adaptively(const SlabInput& /*input*/, const Adaptation& /*adaptation*/, Buffer& /*stored*/,
                                const PieceSink& /*sink*/) {
  throw std::logic_error("this build of hcompress has only the filter");
}

EngineSeconds& EngineSeconds::operator+=(const EngineSeconds& /*other*/) { return *this; }

}  // namespace hcompress::engine
