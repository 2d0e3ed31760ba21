// Stands in for libFuzzer in the ordinary build: runs the target once on each file, and on a few corruptions of it.
#include <fstream>
#include <iterator>
#include <random>
#include <vector>

#include "tests/fuzz/target.h"

int main(int argc, char** argv) {
  constexpr int kCorruptions = 200;
  std::mt19937 random(argc);
  for (const char* path : std::span(argv, argc).subspan(1)) {
    std::ifstream file(path, std::ios::binary);
    const std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
    expect(!bytes.empty(), "each file can be read");
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
    for (int i = 0; i < kCorruptions; ++i) {
      std::vector<uint8_t> changed = bytes;
      changed[random() % changed.size()] ^= 1 << random() % 8;
      LLVMFuzzerTestOneInput(changed.data(), changed.size());
    }
  }
  std::printf("replayed %d files\n", argc - 1);
}
