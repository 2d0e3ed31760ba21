#include "vol/write_log.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "vol/message.h"

namespace hcompress::vol {
namespace {

// A frame is its notice between two copies of its length.
constexpr size_t kFrameOverhead = 2 * sizeof(uint64_t);

template <typename Result>
Result check_system(Result result, const char* action) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(),
                            std::string("cannot ") + action + " the ranks' list of writes");
  }
  return result;
}

ByteView bytes_of(const std::string& text) { return {reinterpret_cast<const uint8_t*>(text.data()), text.size()}; }

std::string host_name() {
  char name[256] = "";
  check_system(gethostname(name, sizeof name - 1), "place");
  return name;
}

bool is_on_nfs(int descriptor) {
  struct statfs system{};
  check_system(fstatfs(descriptor, &system), "place");
  return system.f_type == NFS_SUPER_MAGIC;
}

}  // namespace

WriteLog::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

WriteLog::WriteLog(const std::string& file, Communicator& ranks) : ranks_(ranks) {
  constexpr int kFlags = O_APPEND | O_CLOEXEC;
  const bool is_first = ranks.rank() == 0;
  std::string path = std::filesystem::path(file).replace_filename(".hcompress-writes-XXXXXX");
  Buffer place;
  ranks.agree([&] {
    if (!is_first) return;
    put_bytes(place, bytes_of(host_name()));
    log_.number = check_system(mkostemp(path.data(), kFlags), "create");
    put_bytes(place, bytes_of(path));
  });

  const auto remove_name = [&] {
    if (is_first) unlink(path.c_str());
  };
  try {
    place = ranks.from_first(place);
    ranks.agree([&] {
      if (is_first) return;
      MessageReader reader(place);
      const bool is_beside_first = std::ranges::equal(reader.get_bytes(), bytes_of(host_name()));
      const ByteView name = reader.get_bytes();
      path.assign(name.begin(), name.end());
      log_.number = check_system(open(path.c_str(), O_RDWR | O_NOFOLLOW | kFlags), "open");
      if (!is_beside_first && is_on_nfs(log_.number))
        throw std::runtime_error("NFS cannot order the appends of several nodes");
    });
  } catch (...) {
    remove_name();
    throw;
  }
  remove_name();
}

void WriteLog::describe(Buffer& notice, const Token& dataset, const ChunkPlan& plan, ByteView values) const {
  PieceLog pieces;
  pieces.append(0, plan, values.data(), values.size() / plan.elements);
  put(notice, dataset);
  put_coords(notice, plan.origin);
  put(notice, ranks_.rank());
  put<uint8_t>(notice, values.empty() ? 0 : 1);
  put_bytes(notice, pieces.bytes());
}

Stamp WriteLog::post(ByteView notice) {
  if (notice.empty()) return 0;
  Buffer frame;
  put_bytes(frame, notice);
  put<uint64_t>(frame, notice.size());
  ssize_t written = 0;
  do {
    written = write(log_.number, frame.data(), frame.size());
  } while (written < 0 && errno == EINTR);
  if (static_cast<size_t>(check_system(written, "add to")) != frame.size()) {
    throw std::runtime_error("cannot add to the ranks' list of writes: the destination is full");
  }
  return check_system(lseek(log_.number, 0, SEEK_CUR), "add to");
}

Stamp WriteLog::post_together(ByteView notice) {
  const Buffer joined = ranks_.join_at_first(notice);
  Buffer stamp;
  ranks_.agree([&] { put(stamp, post(joined)); });
  return MessageReader(ranks_.from_first(stamp)).get<Stamp>();
}

void WriteLog::clear() {
  ranks_.agree([&] {
    if (ranks_.rank() == 0) check_system(ftruncate(log_.number, 0), "empty");
  });
  notices_.clear();
  read_up_to_ = 0;
}

void WriteLog::catch_up() {
  struct stat status{};
  check_system(fstat(log_.number, &status), "read");
  Buffer added(std::max<uint64_t>(status.st_size, read_up_to_) - read_up_to_);
  for (size_t done = 0; done < added.size();) {
    const ssize_t count = pread(log_.number, added.data() + done, added.size() - done, read_up_to_ + done);
    if (count < 0 && errno == EINTR) continue;
    done += check_system(count, "read");
    if (count == 0) added.resize(done);
  }

  // The last frame may still be arriving.
  for (ByteView rest = added;
       rest.size() >= kFrameOverhead && load<uint64_t>(rest.data()) <= rest.size() - kFrameOverhead;) {
    MessageReader frame(rest);
    const ByteView notice = frame.get_bytes();
    if (frame.get<uint64_t>() != notice.size())
      throw std::runtime_error("the ranks' list of writes is damaged: call H5Fflush");
    const size_t size = notice.size() + kFrameOverhead;
    take_in(notice, read_up_to_ + size);
    read_up_to_ += size;
    rest = rest.subspan(size);
  }
}

void WriteLog::take_in(ByteView notice, Stamp stamp) {
  for (MessageReader reader(notice); !reader.done();) {
    auto& chunks = notices_[reader.get<Token>()];
    std::vector<Notice>& notices = chunks[reader.get_coords()];
    Notice added{.rank = reader.get<int>(), .stamp = stamp, .has_values = reader.get<uint8_t>() != 0, .pieces = {}};
    added.pieces.append(reader.get_bytes());
    notices.push_back(std::move(added));
  }
}

std::span<const WriteLog::Notice> WriteLog::notices_of(const Token& dataset, const Coords& origin) const {
  const auto chunks = notices_.find(dataset);
  if (chunks == notices_.end()) return {};
  const auto found = chunks->second.find(origin);
  return found == chunks->second.end() ? std::span<const Notice>() : found->second;
}

bool WriteLog::others_wrote(const Token& dataset, const Coords& origin) const {
  return std::ranges::any_of(notices_of(dataset, origin),
                             [&](const Notice& notice) { return notice.rank != ranks_.rank(); });
}

std::vector<Piece> WriteLog::values_of_others(const Token& dataset, const Geometry& geometry,
                                              const ChunkPlan& plan) const {
  if (!others_wrote(dataset, plan.origin)) return {};
  std::vector<Piece> values;
  ElementMask out_of_reach(geometry.chunk_elements());
  for (const Notice& notice : notices_of(dataset, plan.origin)) {
    std::vector<Piece> pieces;
    parse_pieces(notice.pieces, notice.has_values ? geometry.element_size : 0, geometry.chunk_elements(), pieces);
    const bool is_own = notice.rank == ranks_.rank();
    out_of_reach.set(pieces, !is_own && !notice.has_values);
    if (is_own || !notice.has_values) continue;
    for (const Piece& piece : pieces) values.push_back({notice.stamp, piece.run, piece.values});
  }
  if (out_of_reach.touches(plan)) {
    throw std::runtime_error(
        "another rank has written these elements and still has them staged: call H5Fflush between the write and the "
        "read, or read collectively");
  }
  return values;
}

}  // namespace hcompress::vol
