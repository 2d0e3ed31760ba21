// What the Python package needs of the filter.
#include "engine/api/c_barrier.h"
#include "filter/cd_values.h"

extern "C" {

// The options as cd_values, of which `values` has room for 20.
int hcompress_cd_values(const hcompress_options* options, unsigned* values, size_t* count) {
  return hcompress::engine::c_barrier([&] {
    const std::vector<unsigned> packed = hcompress::filter::pack_options(hcompress::engine::options_of(options));
    std::ranges::copy(packed, values);
    *count = packed.size();
  });
}

// The reverse: hands out the options as JSON.
int hcompress_describe_cd_values(const unsigned* values, size_t count, char** json) {
  return hcompress::engine::c_barrier([&] {
    *json = hcompress::engine::hand_out(hcompress::filter::unpack_parameters({values, count}).options.to_json());
  });
}
}
