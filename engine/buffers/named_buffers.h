// The paper's native interface: compressed buffers that stay in the tiers under a name.
// docs/format-tiers.md gives the layout of their files.
#pragma once

#include "engine/options/options.h"
#include "engine/staging/system_monitor.h"

namespace hcompress::engine {

class NoSuchBuffer : public std::runtime_error {
 public:
  explicit NoSuchBuffer(const std::string& name)
      : std::runtime_error("the tiers hold no buffer named '" + name + "'") {}
};

struct NamedBuffer {
  Buffer bytes;
  std::string label;
};

// The user's processes that share the tiers' directories see the same buffers.
class NamedBuffers {
 public:
  NamedBuffers(const config::Config& config, int rank);

  // Replaces any buffer of that name in one step. If the tiers lack room it throws, and the old one stays.
  void put(const std::string& name, ByteView bytes, const codecs::Layout& layout, const Options& options,
           ByteView label);
  // Both throw NoSuchBuffer.
  NamedBuffer get(const std::string& name) const;
  void remove(const std::string& name);

 private:
  config::Learning learning_;
  SystemMonitor monitor_;
};

}  // namespace hcompress::engine
