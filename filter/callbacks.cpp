// HDF5's filter callbacks.
#include <hdf5.h>

#include <numeric>

#include "codecs/chunk/chunk.h"
#include "engine/api/c_barrier.h"
#include "engine/encode/chunk_encoder.h"
#include "engine/encode/compress.h"
#include "engine/runtime/parallel.h"
#include "filter/cd_values.h"
#include "filter/datatype.h"

namespace hcompress::filter {
namespace {

// Puts the exception being handled on the error stack of the HDF5 that called.
void push_error(const void* caller, const char* callback) noexcept {
  engine::report_exception();
  try {
    const Host& host = Host::containing(caller);
    const auto id = [&host](const char* name) { return *static_cast<const hid_t*>(host.require(name)); };
    const hid_t error_class = id("H5E_ERR_CLS_g");
    const hid_t major = id("H5E_PLINE_g");
    const hid_t minor = id("H5E_CANTFILTER_g");
    const auto push = HCOMPRESS_HOST_FUNCTION(host, H5Epush2);
    const auto restore = HCOMPRESS_HOST_FUNCTION(host, H5Eset_current_stack);
    // Recent versions ignore pushes to the current stack while a filter runs, but do let it be replaced.
    const hid_t stack = HCOMPRESS_HOST_FUNCTION(host, H5Eget_current_stack)();
    if (stack < 0) return;
    push(stack, "hcompress", callback, 0, error_class, major, minor, "hcompress: %s", hcompress_last_error());
    // This also closes the copy.
    restore(stack);
  } catch (...) {
    return;  // with no error stack within reach, HDF5's own message is all there is
  }
}

void check(herr_t status, const char* what) {
  if (status < 0) throw std::runtime_error(std::string("cannot ") + what);
}

std::vector<H5Z_filter_t> earlier_filters(const Host& host, hid_t dcpl) {
  std::vector<H5Z_filter_t> earlier;
  for (unsigned index = 0;; ++index) {
    const H5Z_filter_t id =
        HCOMPRESS_HOST_FUNCTION(host, H5Pget_filter2)(dcpl, index, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    check(id, "read the dataset's filters");
    if (id == kFilterId) return earlier;
    earlier.push_back(id);
  }
}

void describe_dataset(const Host& host, hid_t dcpl, hid_t type) {
  std::array<unsigned, kMaxCdValues> values{};
  size_t count = values.size();
  unsigned flags = 0;
  check(HCOMPRESS_HOST_FUNCTION(host, H5Pget_filter_by_id2)(dcpl, kFilterId, &flags, &count, values.data(), 0, nullptr,
                                                            nullptr),
        "read the filter's parameters");
  if (count > values.size()) throw std::invalid_argument("the filter takes at most 20 parameters");
  Parameters parameters = unpack_parameters({values.data(), count});
  config::read_environment();
  // Refused here, since HDF5 answers a failure of an optional filter by storing the chunk raw, in silence.
  engine::thread_count();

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
  const std::vector<H5Z_filter_t> earlier = earlier_filters(host, dcpl);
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
  check(HCOMPRESS_HOST_FUNCTION(host, H5Pmodify_filter)(dcpl, kFilterId, flags, packed.size(), packed.data()),
        "store the filter's parameters");
}

herr_t set_local(hid_t dcpl, hid_t type, hid_t /*space*/) {
  const void* const caller = __builtin_return_address(0);
  try {
    describe_dataset(Host::containing(caller), dcpl, type);
    return 0;
  } catch (...) {
    push_error(caller, "set_local");
    return -1;
  }
}

// Before 2.1, HDF5 skips set_local for variable-length data, so a reused property list may describe another dataset.
// Its chunks then say so.
constexpr std::array<uint8_t, 1> kUndescribed{'?'};

size_t size_of_chunk(const codecs::Layout& layout) {
  return std::accumulate(layout.shape.begin(), layout.shape.end(), layout.element_size(), std::multiplies());
}

// Each fletcher32 before ours adds four bytes. After any other filter the layout is the default, and allows any size.
bool fits(const codecs::Layout& layout, size_t size) {
  const size_t least = size_of_chunk(layout);
  return size >= least && (layout == codecs::Layout() || size - least <= size_t{4} * H5Z_MAX_NFILTERS);
}

// HDF5 takes a filter's word for the size. It would read beyond a chunk that came from a smaller dataset, and cut one
// from a larger dataset short.
void require_fitting(ByteView stored, std::span<const unsigned> values) {
  const codecs::ChunkReader reader(stored);
  codecs::Layout layout;
  try {
    if (!std::ranges::equal(reader.label(), kUndescribed)) layout = unpack_parameters(values).layout;
  } catch (const std::invalid_argument&) {
    layout = {};  // a chunk decodes without its parameters
  }
  if (fits(layout, reader.raw_size())) return;
  throw codecs::DamagedChunk(std::string("it is ") +
                             (reader.raw_size() < size_of_chunk(layout) ? "smaller" : "larger") +
                             " than the dataset's chunks");
}

// On failure the input is untouched: HDF5 then stores it as it is.
size_t apply(unsigned flags, size_t count, const unsigned* values, size_t size, size_t* capacity, void** buffer) {
  try {
    const ByteView in(static_cast<const uint8_t*>(*buffer), size);
    const auto replace_buffer = [&](Buffer with) {
      *capacity = with.size();
      std::free(std::exchange(*buffer, with.release()));
    };
    if ((flags & H5Z_FLAG_REVERSE) != 0) {
      require_fitting(in, {values, count});
      replace_buffer(engine::decompress(in));
      return *capacity;
    }
    // HDF5's own buffer takes the result where it can: a new one's first use costs a page fault every 4 KiB.
    Parameters parameters = unpack_parameters({values, count});
    engine::Accuracy& accuracy = parameters.options.accuracy;
    if (accuracy.is_lossy() && (size != size_of_chunk(parameters.layout) || could_be_heap_references(in)))
      accuracy = {};
    const ByteView label = fits(parameters.layout, size) ? ByteView() : ByteView(kUndescribed);
    engine::ChunkEncoder(in, parameters.layout, parameters.options, label).write_to([&](size_t stored_size) {
      if (stored_size > *capacity) replace_buffer(Buffer(stored_size));
      size = stored_size;
      return static_cast<uint8_t*>(*buffer);
    });
    return size;
  } catch (...) {
    push_error(__builtin_return_address(0), "filter");
    return 0;
  }
}

// HDF5 stores the name in the file, and shows it to whoever lacks the plugin.
const H5Z_class2_t kFilter{H5Z_CLASS_T_VERS, kFilterId, 1, 1, "hcompress", nullptr, set_local, apply};

}  // namespace
}  // namespace hcompress::filter

extern "C" {

const void* hcompress_filter_class() { return &hcompress::filter::kFilter; }

// For the Python package: the options as cd_values, of which `values` has room for 20.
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
