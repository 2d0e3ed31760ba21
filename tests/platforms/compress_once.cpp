// compress_once INPUTS CHUNKS: makes a chunk of each two records, the filter's parameters and the values. It codes them
// as data that is written once, and so reaches the wavelets, which the filter never chooses.
#include "engine/encode/write_once.h"
#include "filter/cd_values.h"
#include "records.h"

int main(int count, char** arguments) try {
  using namespace hcompress;
  testing::require(count == 3, "usage: compress_once INPUTS CHUNKS");
  testing::Records records(arguments[1], arguments[2]);
  while (const auto packed = records.read()) {
    std::vector<unsigned> words(packed->size() / sizeof(unsigned));
    for (size_t i = 0; i < words.size(); ++i) words[i] = load<unsigned>(&(*packed)[i * sizeof(unsigned)]);
    const filter::Parameters parameters = filter::unpack_parameters(words);
    const auto values = records.read();
    if (!values) throw std::runtime_error("the last parameters have no values");
    const Buffer chunk = engine::compress_once(*values, parameters.layout, parameters.options, {});
    records.write({reinterpret_cast<const char*>(chunk.data()), chunk.size()});
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
