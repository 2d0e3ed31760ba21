#include "vol/hdf5/selection.h"

#include <array>
#include <stdexcept>

namespace hcompress::vol {
namespace {

constexpr const char* kAction = "read a selection";
constexpr const char* kOutOfBounds = "selection + offset not within extent";
// Fewer are cut row by row in the time that it takes to ask whether they are a block.
constexpr uint64_t kLeastBlockElements = 4096;

// Where a hyperslab starts, if it has no gaps. Making an iterator costs more than all the rest of a small write.
std::optional<uint64_t> start_of_only_span(hid_t space, std::span<const hsize_t> dims, uint64_t elements) {
  std::array<hsize_t, H5S_MAX_RANK> first;
  std::array<hsize_t, H5S_MAX_RANK> last;
  check(h5().H5Sget_select_bounds(space, first.data(), last.data()), kAction);
  uint64_t start = 0;
  uint64_t end = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (last[axis] >= dims[axis]) throw std::invalid_argument(kOutOfBounds);
    start = start * dims[axis] + first[axis];
    end = end * dims[axis] + last[axis];
  }
  return end - start + 1 == elements ? std::optional(start) : std::nullopt;
}

// The selected elements as spans of row-major positions, in the order that pairs them with the other selection's.
class Spans {
 public:
  // Without a dataspace, `whole` elements from the start.
  Spans(hid_t space, uint64_t whole) : space_(space), elements_(whole) {
    std::optional<uint64_t> first = 0;
    if (space != H5S_ALL && space != H5S_BLOCK) {
      type_ = check(h5().H5Sget_select_type(space), kAction);
      elements_ = check(h5().H5Sget_select_npoints(space), kAction);
      if (type_ == H5S_SEL_HYPERSLABS && elements_ > 0) first = start_of_only_span(space, dims(), elements_);
      if (type_ == H5S_SEL_POINTS || !first) {
        if (check(h5().H5Sselect_valid(space), kAction) == 0) throw std::invalid_argument(kOutOfBounds);
        iterator_ = Id(h5().H5Ssel_iter_create(space, 1, H5S_SEL_ITER_SHARE_WITH_DATASPACE), kAction);
        return;
      }
    }
    offsets_[0] = *first;
    lengths_[0] = elements_;
    count_ = 1;
  }

  uint64_t elements() const { return elements_; }
  bool are_points() const { return type_ == H5S_SEL_POINTS; }

  std::span<const hsize_t> dims() {
    if (rank_ < 0) rank_ = check(h5().H5Sget_simple_extent_dims(space_, dims_.data(), nullptr), kAction);
    return std::span(dims_).first(rank_);
  }

  // What is left of the current span.
  std::pair<uint64_t, uint64_t> front() {
    if (next_ == count_) {
      size_t listed = 0;
      check(h5().H5Ssel_iter_get_seq_list(iterator_, kBatch, SIZE_MAX, &count_, &listed, offsets_.data(),
                                          lengths_.data()),
            kAction);
      if (count_ == 0) throw std::runtime_error("a selection has fewer elements than it claims");
      next_ = 0;
    }
    return {offsets_[next_], lengths_[next_]};
  }

  void skip(uint64_t length) {
    offsets_[next_] += length;
    lengths_[next_] -= length;
    if (lengths_[next_] == 0) ++next_;
  }

 private:
  static constexpr size_t kBatch = 512;

  hid_t space_;
  int rank_ = -1;
  std::array<hsize_t, H5S_MAX_RANK> dims_;
  H5S_sel_type type_ = H5S_SEL_ALL;
  uint64_t elements_;
  Id iterator_;
  std::array<hsize_t, kBatch> offsets_;
  std::array<size_t, kBatch> lengths_;
  size_t count_ = 0;
  size_t next_ = 0;
};

// A program may select in a dataspace that it took before the dataset was resized.
void require_within(const Geometry& geometry, hid_t file_space, std::span<const hsize_t> dims) {
  if (std::ranges::equal(dims, geometry.dims)) return;
  if (dims.size() != geometry.dims.size())
    throw std::invalid_argument("the file dataspace has another rank than the dataset");
  Coords first(dims.size());
  Coords last(dims.size());
  check(h5().H5Sget_select_bounds(file_space, first.data(), last.data()), kAction);
  if (!std::ranges::equal(last, geometry.dims, std::less{})) throw std::invalid_argument(kOutOfBounds);
}

}  // namespace

Extent extent_of(hid_t space) {
  std::array<hsize_t, H5S_MAX_RANK> dims;
  std::array<hsize_t, H5S_MAX_RANK> max_dims;
  const int rank = check(h5().H5Sget_simple_extent_dims(space, dims.data(), max_dims.data()), "read a dataspace");
  return {{dims.begin(), dims.begin() + rank}, {max_dims.begin(), max_dims.begin() + rank}};
}

std::optional<Block> selected_block(hid_t file_space, const Coords& dims) {
  if (file_space == H5S_ALL) return Block{Coords(dims.size()), dims};
  if (file_space == H5S_BLOCK || file_space == H5S_PLIST || extent_of(file_space).dims != dims) return std::nullopt;
  const auto elements = static_cast<uint64_t>(check(h5().H5Sget_select_npoints(file_space), kAction));
  if (elements == 0 || check(h5().H5Sselect_valid(file_space), kAction) == 0) return std::nullopt;
  Block block{dims, dims};
  check(h5().H5Sget_select_bounds(file_space, block.start.data(), block.count.data()), kAction);
  for (size_t axis = 0; axis < dims.size(); ++axis) block.count[axis] -= block.start[axis] - 1;
  return product(block.count) == elements ? std::optional(block) : std::nullopt;
}

Selection select_chunks(const Geometry& geometry, bool as_contiguous, hid_t memory_space, hid_t file_space) {
  if (file_space == H5S_BLOCK || memory_space == H5S_PLIST) {
    throw std::invalid_argument("H5S_BLOCK is only for the memory dataspace, and H5S_PLIST only for the file's");
  }
  const uint64_t size = product(geometry.dims);
  Spans file(file_space, size);
  Spans memory(memory_space == H5S_ALL ? file_space : memory_space, file.elements());
  if (file.elements() != memory.elements()) {
    throw std::invalid_argument("src and dest dataspaces have different number of elements selected");
  }
  if (file.elements() == 0) return {};
  if (size == 0) throw std::invalid_argument(kOutOfBounds);

  const bool by_position = as_contiguous || file_space == H5S_ALL;
  if (!by_position) require_within(geometry, file_space, file.dims());
  if (geometry.dims.size() > 1 && file.elements() >= kLeastBlockElements && !file.are_points() &&
      memory.front().second == file.elements()) {
    if (const std::optional<Block> block = selected_block(file_space, geometry.dims))
      return {cut_block(block->start, block->count, geometry.chunk, memory.front().first), false};
  }
  ChunkCutter cutter(by_position ? std::span(geometry.dims) : file.dims(), geometry.chunk);
  for (uint64_t left = file.elements(); left > 0;) {
    const auto [offset, file_length] = file.front();
    const auto [memory_offset, memory_length] = memory.front();
    const uint64_t length = std::min(file_length, memory_length);
    if (by_position && offset + length > size) throw std::invalid_argument(kOutOfBounds);
    cutter.add(offset, memory_offset, length);
    file.skip(length);
    memory.skip(length);
    left -= length;
  }
  return {cutter.finish(), file.are_points()};
}

}  // namespace hcompress::vol
