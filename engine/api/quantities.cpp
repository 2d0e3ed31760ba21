#include "config/units.h"
#include "engine/api/c_barrier.h"
#include "engine/api/hcompress_quantities.h"
#include "engine/runtime/parallel.h"

namespace {

using namespace hcompress;
using engine::c_barrier;
using engine::require_pointer;

template <typename Number>
int parse_with(Number (*parse)(std::string_view), const char* text, Number* result) {
  return c_barrier([&] {
    require_pointer(text, "text");
    require_pointer(result, "result");
    *result = parse(text);
  });
}

}  // namespace

int hcompress_parse_size(const char* text, uint64_t* bytes) { return parse_with(config::parse_size, text, bytes); }

int hcompress_parse_bandwidth(const char* text, double* bandwidth) {
  return parse_with(config::parse_bandwidth, text, bandwidth);
}

int hcompress_thread_count(size_t* count) {
  return c_barrier([&] {
    require_pointer(count, "count");
    *count = engine::thread_count();
  });
}
