// The filter's parameters, and the engine under whatever options and layout they give.
#include <cmath>

#include "engine/compress.h"
#include "engine/rounding.h"
#include "filter/cd_values.h"
#include "tests/fuzz/target.h"

namespace {

using namespace hcompress;

// The rest of the input, and then something that compresses.
std::vector<uint8_t> chunk_from(ByteView rest) {
  std::vector<uint8_t> chunk(rest.begin(), rest.end());
  for (int i = 0; i < 600; ++i) {
    chunk.resize(chunk.size() + sizeof(float));
    store(&*(chunk.end() - sizeof(float)), 5 * std::sin(static_cast<float>(i) / 40));
  }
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

  const std::vector<uint8_t> chunk = chunk_from(ByteView(data, size).subspan(values.size() * sizeof(unsigned)));
  const Buffer returned = engine::decompress(engine::compress(chunk, parameters.layout, parameters.options));
  Buffer memory;
  for (const ByteView source : {ByteView(chunk), ByteView(returned)}) {
    expect(std::ranges::equal(returned, engine::rounded(source, parameters.layout, again.accuracy, memory)),
           "the values come back, rounded once and for all");
  }
  return 0;
}
