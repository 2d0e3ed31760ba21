#include <nlohmann/json.hpp>

#include "config/units.h"
#include "engine/api/c_barrier.h"
#include "engine/runtime/parallel.h"

using namespace hcompress;
using namespace hcompress::engine;

int hcompress_parse_size(const char* text, uint64_t* bytes) {
  return c_barrier([&] { *non_null(bytes, "bytes") = config::parse_size(non_null(text, "text")); });
}

int hcompress_parse_bandwidth(const char* text, double* bandwidth) {
  return c_barrier([&] { *non_null(bandwidth, "bandwidth") = config::parse_bandwidth(non_null(text, "text")); });
}

int hcompress_format_size(double bytes, char** text) {
  return c_barrier([&] {
    non_null(text, "text");
    *text = hand_out(config::format_size(bytes));
  });
}

int hcompress_thread_count(size_t* count) {
  return c_barrier([&] { *non_null(count, "count") = thread_count(); });
}

int hcompress_job_rank(char** json) {
  return c_barrier([&] {
    const config::JobRank rank = config::job_rank();
    hand_out({rank.index, rank.count, rank.on_this_host}, json);
  });
}
