#include "filter/lossy.h"

#include <H5Ppublic.h>

#include <stdexcept>

#include "engine/options/rounding.h"

namespace hcompress::filter {

void protect_dataset_fill(const Host& host, hid_t dcpl, hid_t type, Parameters& parameters) {
  const codecs::Layout& layout = parameters.layout;
  if (std::ranges::count(layout.fields, codecs::Kind::floating, &codecs::Field::kind) == 0) return;
  H5D_fill_value_t status{};
  Buffer element(layout.element_size());
  if (HCOMPRESS_HOST_FUNCTION(host, H5Pfill_value_defined)(dcpl, &status) < 0 ||
      (status == H5D_FILL_VALUE_USER_DEFINED &&
       HCOMPRESS_HOST_FUNCTION(host, H5Pget_fill_value)(dcpl, type, element.data()) < 0)) {
    throw std::runtime_error("cannot read the dataset's fill value");
  }
  // The default is zero, which is on every grid.
  if (status != H5D_FILL_VALUE_USER_DEFINED) return;
  engine::Accuracy& accuracy = parameters.options.accuracy;
  Buffer memory;
  for (const codecs::Part& part : codecs::parts_of(layout.fields)) {
    if (part.type.kind != codecs::Kind::floating) continue;
    const codecs::Plane plane = codecs::gather(part, element, element.size(), memory);
    for (size_t i = 0; i < plane.count; ++i) {
      accuracy.protect(engine::float_at(plane.data + i * plane.width, plane.width), &engine::Accuracy::dataset_fills);
      accuracy.validate();
    }
  }
}

bool could_be_heap_references(ByteView chunk) {
  // Each is a length, the address of a heap and a 16-bit index in it. As floats, the index would be a denormal number.
  constexpr size_t kReferenceSize = 16;
  if (chunk.size() % kReferenceSize != 0) return false;
  uint32_t indices = 0;
  for (size_t end = kReferenceSize; end <= chunk.size() && indices <= UINT16_MAX; end += kReferenceSize) {
    indices |= load<uint32_t>(&chunk[end - sizeof indices]);
  }
  return indices > 0 && indices <= UINT16_MAX;
}

}  // namespace hcompress::filter
