#include "vol/mpi/shared_log.h"

#include <bit>
#include <filesystem>

#include "codecs/base/checksum.h"
#include "vol/mpi/message.h"

namespace hcompress::vol {
namespace {

// A stamp counts the calls in step above these bits, and the appends since the last one below them.
constexpr int kStepShift = 40;
// A log is a row of blocks, each twice as large as the one before. All ranks' blocks of one size lie together.
constexpr uint64_t kFirstBlock = 4096;
constexpr int kMostTornReads = 100;

}  // namespace

uint64_t SharedLog::Slot::right_checksum() const {
  return stamp == 0 && end == 0 ? 0 : codecs::xxh3(tiers::bytes_of_value(stamp), end);
}

SharedLog::SharedLog(const std::string& file, Communicator& ranks, const Hosts& hosts)
    : rank_(ranks.rank()), ranks_(ranks.size()) {
  tiers::Storage& storage = tiers::posix_storage();
  const auto create = [&](const Communicator::Messages&) {
    const std::string path = std::filesystem::path(file).replace_filename(tiers::new_scratch_name(tiers::kNobody));
    const bool stays_open = hosts.count == 1 || tiers::is_coherent_between_hosts(file);
    name_.emplace(storage, path);
    if (stays_open) (*name_)->unlock();  // or SMB lets nobody else open it
    (*name_)->resize(size_of_slots());
    Buffer message;
    put(message, stays_open);
    put_text(message, std::filesystem::path(path).filename().string());
    return message;
  };
  const Buffer message = ranks.consult_for_all([] { return Buffer(); }, create);
  MessageReader reader(message);
  const bool stays_open = reader.get<bool>();
  path_ = std::filesystem::path(file).replace_filename(reader.get_text());
  ranks.agree([&] {
    std::shared_ptr<tiers::File> opened = stays_open ? storage.open(path_) : tiers::open_uncached(path_);
    if (stays_open) file_ = std::move(opened);
  });
  if (stays_open) name_.reset();
}

std::shared_ptr<tiers::File> SharedLog::file() const { return file_ ? file_ : tiers::open_uncached(path_); }

std::vector<SharedLog::Slot> SharedLog::read_slots() const {
  std::vector<Slot> slots(ranks_);
  const auto is_whole = [](const Slot& slot) { return slot.checksum == slot.right_checksum(); };
  file()->read(0, {reinterpret_cast<uint8_t*>(slots.data()), size_of_slots()});
  // Its rank may be writing it.
  for (Slot& slot : slots) {
    for (int tries = 0; !is_whole(slot); ++tries) {
      if (tries == kMostTornReads) throw std::runtime_error("the ranks' list of writes is damaged: call H5Fflush");
      slot = file()->read_value<Slot>((&slot - slots.data()) * sizeof slot);
    }
  }
  return slots;
}

Stamp SharedLog::next_stamp() {
  const Stamp newest = std::max(clock_, std::ranges::max(read_slots(), {}, &Slot::stamp).stamp);
  const Stamp next = (newest / ranks_ + 1) * ranks_ + rank_;
  if (next >> kStepShift != newest >> kStepShift)
    throw std::runtime_error("the ranks have made too many independent writes: call H5Fflush");
  return clock_ = next;
}

Stamp SharedLog::next_stamp_in_step() { return clock_ = ((clock_ >> kStepShift) + 1) << kStepShift; }

bool SharedLog::is_short_of_stamps() const { return std::countl_zero(clock_) == 0; }

// Calls visit(address in the file, offset in the part, size).
template <typename Visit>
void SharedLog::for_each_extent(const Part& part, const Visit& visit) const {
  const uint64_t first_address = (size_of_slots() / kFirstBlock + 1) * kFirstBlock;
  for (uint64_t done = 0, size = 0; done < part.size; done += size) {
    const uint64_t block = std::bit_floor(part.offset + done + kFirstBlock);
    const uint64_t before = block - kFirstBlock;
    const uint64_t within = part.offset + done - before;
    size = std::min(part.size - done, block - within);
    visit(first_address + ranks_ * before + part.rank * block + within, done, size);
  }
}

void SharedLog::append(Stamp stamp, ByteView bytes) {
  const std::shared_ptr<tiers::File> opened = file();
  for_each_extent({rank_, end_, bytes.size()}, [&](uint64_t address, uint64_t at, uint64_t size) {
    opened->write(address, bytes.subspan(at, size));
  });
  Slot slot{stamp, end_ + bytes.size()};
  slot.checksum = slot.right_checksum();
  opened->write(rank_ * sizeof slot, tiers::bytes_of_value(slot));
  end_ = slot.end;
}

void SharedLog::catch_up(const std::function<void(const Part&)>& take) {
  read_up_to_.resize(ranks_);
  for (int rank = 0; const Slot& slot : read_slots()) {
    if (uint64_t& known = read_up_to_[rank]; slot.end > known) {
      take({rank, known, slot.end - known});
      known = slot.end;
    }
    ++rank;
  }
}

Buffer SharedLog::read(const Part& part) const {
  Buffer bytes(part.size);
  const std::shared_ptr<tiers::File> opened = file();
  for_each_extent(part, [&](uint64_t address, uint64_t at, uint64_t size) {
    opened->read(address, MutableBytes(bytes).subspan(at, size));
  });
  return bytes;
}

void SharedLog::clear() {
  clock_ = end_ = 0;
  read_up_to_.clear();
  if (rank_ != 0) return;
  const std::shared_ptr<tiers::File> opened = file();
  if (opened->status().size == size_of_slots()) return;
  opened->resize(0);
  opened->resize(size_of_slots());
}

}  // namespace hcompress::vol
