// The filter's parameters, and the engine under whatever options and layout they give.
#include <cmath>

#include "engine/encode/compress.h"
#include "engine/options/rounding.h"
#include "filter/cd_values.h"
#include "tests/fuzz/target.h"

namespace {

using namespace hcompress;

// The rest of the input, and then a wave, up to the layout's size where that is moderate.
std::vector<uint8_t> chunk_from(ByteView rest, const codecs::Layout& layout) {
  size_t size = layout.element_size();
  for (const uint32_t length : layout.shape) size *= length;
  std::vector<uint8_t> chunk(size > 0 && size <= 50000 ? size : 2400);
  for (size_t at = 0; at + sizeof(float) <= chunk.size(); at += sizeof(float)) {
    store(&chunk[at], 5 * std::sin(static_cast<float>(at) / 900));
  }
  std::ranges::copy(rest.first(std::min(rest.size(), chunk.size())), chunk.begin());
  return chunk;
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<unsigned> values(std::min(size / sizeof(unsigned), filter::kMaxCdValues));
  for (size_t i = 0; i < values.size(); ++i) values[i] = load<unsigned>(data + i * sizeof(unsigned));
  filter::Parameters parameters;
  std::vector<unsigned> packed;
  try {
    parameters = filter::unpack_parameters(values);
    packed = filter::pack_parameters(parameters);
  } catch (const std::invalid_argument&) {
    return 0;
  }
  expect(packed.size() <= filter::kMaxCdValues, "the parameters fit");
  const engine::Options again = filter::unpack_parameters(packed).options;
  expect(again.accuracy == parameters.options.accuracy && !again.to_json().empty(), "the bound is kept");

  const std::vector<uint8_t> chunk =
      chunk_from(ByteView(data, size).subspan(values.size() * sizeof(unsigned)), parameters.layout);
  const Buffer returned = engine::decompress(engine::compress(chunk, parameters.layout, parameters.options));
  Buffer memory;
  for (const ByteView source : {ByteView(chunk), ByteView(returned)}) {
    expect(std::ranges::equal(returned, engine::rounded(source, parameters.layout, again.accuracy, memory)),
           "the values come back, rounded once and for all");
  }
  return 0;
}
