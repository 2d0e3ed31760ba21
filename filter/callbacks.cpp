#include "filter/callbacks.h"

#include "codecs/chunk/chunk.h"
#include "config/environment.h"
#include "engine/encode/chunk_encoder.h"
#include "engine/encode/compress.h"
#include "engine/runtime/parallel.h"
#include "filter/cd_values.h"
#include "filter/chunk_size.h"
#include "filter/datatype.h"
#include "filter/error_stack.h"
#include "filter/host_buffer.h"

namespace hcompress::filter {
namespace {

void check(herr_t status, const char* what) {
  if (status < 0) throw std::runtime_error(std::string("cannot ") + what);
}

std::vector<H5Z_filter_t> earlier_filters(const Host& host, H5Z_filter_t own, hid_t dcpl) {
  std::vector<H5Z_filter_t> earlier;
  for (unsigned index = 0;; ++index) {
    const H5Z_filter_t id =
        HCOMPRESS_HOST_FUNCTION(host, H5Pget_filter2)(dcpl, index, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    check(id, "read the dataset's filters");
    if (id == own) return earlier;
    earlier.push_back(id);
  }
}

void describe_dataset(const Host& host, H5Z_filter_t own, hid_t dcpl, hid_t type) {
  std::array<unsigned, kMaxCdValues> values{};
  size_t count = values.size();
  unsigned flags = 0;
  check(HCOMPRESS_HOST_FUNCTION(host, H5Pget_filter_by_id2)(dcpl, own, &flags, &count, values.data(), 0, nullptr,
                                                            nullptr),
        "read the filter's parameters");
  if (count > values.size()) throw std::invalid_argument("the filter takes at most 20 parameters");
  Parameters parameters = unpack_parameters({values.data(), count});
  config::read_environment();
  // Refused here, since HDF5 answers a failure of an optional filter by storing the chunk raw, in silence.
  engine::thread_count();
  if (const auto codec = parameters.options.pinned_codec()) codecs::codec_of(*codec);

  std::array<hsize_t, H5S_MAX_RANK> chunk{};
  const int rank = HCOMPRESS_HOST_FUNCTION(host, H5Pget_chunk)(dcpl, H5S_MAX_RANK, chunk.data());
  check(rank, "read the chunk shape");
  auto size = static_cast<double>(HCOMPRESS_HOST_FUNCTION(host, H5Tget_size)(type));
  for (const hsize_t length : std::span(chunk).first(rank)) size *= static_cast<double>(length);
  if (size > codecs::kMaxChunkSize)
    throw std::invalid_argument("a chunk must be at least 1 MiB under 4 GiB: choose a smaller chunk shape");
  // Whatever was there before may describe another dataset: h5repack copies the values.
  parameters.layout = {};
  parameters.options.accuracy.dataset_fills.clear();
  const std::vector<H5Z_filter_t> earlier = earlier_filters(host, own, dcpl);
  // After any other, the bytes are no longer values of the dataset's type. A checksum only adds four bytes at the end.
  if (std::ranges::all_of(earlier, [](H5Z_filter_t id) { return id == H5Z_FILTER_FLETCHER32; }))
    parameters.layout = {fields_of(host, type), {chunk.begin(), chunk.begin() + rank}};
  if (parameters.options.accuracy.is_lossy()) {
    if (!earlier.empty()) {
      throw std::invalid_argument("abs_error and significant_bits need hcompress to be the first filter, but filter " +
                                  std::to_string(earlier.front()) +
                                  " runs before it: turn off shuffle, scale-offset and fletcher32");
    }
    protect_dataset_fill(host, dcpl, type, parameters);
  }

  // HDF5 loads a plugin to read but not to write, so a later program could not append under a mandatory filter.
  flags |= H5Z_FLAG_OPTIONAL;
  const std::vector<unsigned> packed = pack_parameters(parameters);
  check(HCOMPRESS_HOST_FUNCTION(host, H5Pmodify_filter)(dcpl, own, flags, packed.size(), packed.data()),
        "store the filter's parameters");
}

size_t decode(const void* caller, std::span<const unsigned> values, size_t size, size_t* capacity, void** buffer) {
  const ByteView in(static_cast<const uint8_t*>(*buffer), size);
  HostBuffer out(caller, fitting_size(in, values));
  engine::decompress(in, out.bytes());
  std::move(out).replace(buffer, capacity);
  return *capacity;
}

size_t encode(const void* caller, std::span<const unsigned> values, size_t size, size_t* capacity, void** buffer) {
  const ByteView in(static_cast<const uint8_t*>(*buffer), size);
  Parameters parameters = unpack_parameters(values);
  engine::Accuracy& accuracy = parameters.options.accuracy;
  if (accuracy.is_lossy() && (size != size_of_chunk(parameters.layout) || could_be_heap_references(in))) accuracy = {};
  const ByteView label = fits(parameters.layout, size) ? ByteView() : ByteView(kUndescribed);
  // HDF5's own buffer takes the result where it can: a new one's first use costs a page fault every 4 KiB.
  engine::ChunkEncoder(in, parameters.layout, parameters.options, label).write_to([&](size_t stored_size) {
    if (stored_size > *capacity) HostBuffer(caller, stored_size).replace(buffer, capacity);
    size = stored_size;
    return static_cast<uint8_t*>(*buffer);
  });
  return size;
}

}  // namespace
}  // namespace hcompress::filter

herr_t hcompress_filter_set_local(H5Z_filter_t id, const void* caller, hid_t dcpl, hid_t type) {
  try {
    hcompress::filter::describe_dataset(hcompress::filter::Host::containing(caller), id, dcpl, type);
    return 0;
  } catch (...) {
    hcompress::filter::push_error(caller, "set_local");
    return -1;
  }
}

// On failure the input is untouched: HDF5 then stores it as it is.
size_t hcompress_filter_apply(unsigned flags, size_t count, const unsigned* values, size_t size, size_t* capacity,
                              void** buffer) {
  const void* const caller = __builtin_return_address(0);
  try {
    const auto apply = (flags & H5Z_FLAG_REVERSE) != 0 ? hcompress::filter::decode : hcompress::filter::encode;
    return apply(caller, {values, count}, size, capacity, buffer);
  } catch (...) {
    hcompress::filter::push_error(caller, "filter");
    return 0;
  }
}
