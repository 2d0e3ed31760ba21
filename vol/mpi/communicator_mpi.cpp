#include <dlfcn.h>

#include <climits>
#include <stdexcept>

#include "vol/mpi/communicator.h"

// Open MPI's constants are the addresses of its variables.
#ifdef OPEN_MPI
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, variable)          \
  ([] {                                                 \
    static void* const address = mpi().find(#variable); \
    return static_cast<type>(address);                  \
  }())
#endif

namespace hcompress::vol {
namespace {

constexpr size_t kLargestSend = size_t{1} << 30;

// clang-format off
#define HCOMPRESS_MPI_FUNCTIONS(X) \
  X(MPI_Allgather) X(MPI_Allgatherv) X(MPI_Allreduce) X(MPI_Alltoall) X(MPI_Bcast) \
  X(MPI_Comm_compare) X(MPI_Comm_free) X(MPI_Comm_rank) X(MPI_Comm_set_errhandler) X(MPI_Comm_size) \
  X(MPI_Error_string) X(MPI_File_close) X(MPI_File_open) X(MPI_Finalized) X(MPI_Gatherv) \
  X(MPI_Irecv) X(MPI_Isend) X(MPI_Waitall)
// clang-format on

// The MPI of the calling HDF5. Linking one would load it, and its signal handlers, into every program that looks for
// a filter in the plugins' directory.
class Mpi {
 public:
  explicit Mpi(const filter::Host& host) : host_(host) {
#define HCOMPRESS_BIND(name) is_served_ &= (name = reinterpret_cast<decltype(name)>(find(#name))) != nullptr;
    HCOMPRESS_MPI_FUNCTIONS(HCOMPRESS_BIND)
#undef HCOMPRESS_BIND
  }

  // Whether it is of the family whose header this was compiled with, and that HDF5 has this one.
  bool serves(const filter::Host& host) const {
#ifdef OPEN_MPI
    constexpr bool kIsOpenMpi = true;
#else
    constexpr bool kIsOpenMpi = false;
#endif
    return is_served_ && (find("ompi_mpi_byte") != nullptr) == kIsOpenMpi && host.find(kProbe) == host_.find(kProbe);
  }

  // Where the whole process sees that MPI, a profiler may have put its own functions before it.
  void* find(const char* name) const {
    return dlsym(RTLD_DEFAULT, kProbe) == host_.find(kProbe) ? dlsym(RTLD_DEFAULT, name) : host_.find(name);
  }

#define HCOMPRESS_DECLARE(name) decltype(&::name) name = nullptr;
  HCOMPRESS_MPI_FUNCTIONS(HCOMPRESS_DECLARE)
#undef HCOMPRESS_DECLARE

 private:
  static constexpr const char* kProbe = "PMPI_Comm_dup";

  const filter::Host& host_;
  bool is_served_ = true;
};

const Mpi& mpi() {
  static const Mpi first(h5().host());
  return first;
}

void check_mpi(int code) {
  if (code == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  mpi().MPI_Error_string(code, text, &length);
  throw std::runtime_error(std::string("MPI failed: ") + text);
}

bool is_finalized() {
  int finalized = 0;
  mpi().MPI_Finalized(&finalized);
  return finalized != 0;
}

class MpiCommunicator final : public Communicator {
 public:
  // Takes over `comm`, which nobody else uses.
  explicit MpiCommunicator(MPI_Comm comm) : comm_(comm) {
    check_mpi(mpi().MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN));
    check_mpi(mpi().MPI_Comm_rank(comm_, &rank_));
    check_mpi(mpi().MPI_Comm_size(comm_, &size_));
  }
  ~MpiCommunicator() override {
    if (!is_finalized()) mpi().MPI_Comm_free(&comm_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  bool has_same_ranks(const Communicator& other) const override {
    int likeness = MPI_UNEQUAL;
    check_mpi(mpi().MPI_Comm_compare(comm(), static_cast<const MpiCommunicator&>(other).comm(), &likeness));
    return likeness != MPI_UNEQUAL;
  }

  void try_to_open(const std::string& name, const std::function<void()>& meanwhile) const override {
    const std::unique_ptr<MPI_File, void (*)(MPI_File*)> file(new MPI_File(MPI_FILE_NULL), [](MPI_File* opened) {
      if (*opened != MPI_FILE_NULL) mpi().MPI_File_close(opened);
      delete opened;
    });
    if (mpi().MPI_File_open(MPI_COMM_SELF, name.c_str(), MPI_MODE_RDONLY, MPI_INFO_NULL, file.get()) == MPI_SUCCESS)
      meanwhile();
  }

  uint64_t sum(uint64_t number) override {
    check_mpi(mpi().MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_UINT64_T, MPI_SUM, comm()));
    return number;
  }

  unsigned bitwise_or(unsigned flags) override {
    check_mpi(mpi().MPI_Allreduce(MPI_IN_PLACE, &flags, 1, MPI_UNSIGNED, MPI_BOR, comm()));
    return flags;
  }

  Buffer from_first(ByteView message) override {
    int size = static_cast<int>(message.size());
    check_mpi(mpi().MPI_Bcast(&size, 1, MPI_INT, 0, comm()));
    Buffer result;
    if (rank_ == 0) result.append(message);
    result.resize(size);
    check_mpi(mpi().MPI_Bcast(result.data(), size, MPI_BYTE, 0, comm()));
    return result;
  }

  Buffer join_at_first(ByteView message) override {
    const Sizes sizes = sizes_of(message);
    Buffer joined(rank_ == 0 ? sizes.total : 0);
    check_mpi(mpi().MPI_Gatherv(message.data(), sizes.counts[rank_], MPI_BYTE, joined.data(), sizes.counts.data(),
                                sizes.starts.data(), MPI_BYTE, 0, comm()));
    return joined;
  }

  std::vector<Buffer> all_gather(ByteView message) override {
    const Sizes sizes = sizes_of(message);
    Buffer joined(sizes.total);
    check_mpi(mpi().MPI_Allgatherv(message.data(), sizes.counts[rank_], MPI_BYTE, joined.data(), sizes.counts.data(),
                                   sizes.starts.data(), MPI_BYTE, comm()));
    std::vector<Buffer> messages(size_);
    for (int rank = 0; rank < size_; ++rank)
      messages[rank].append(ByteView(joined).subspan(sizes.starts[rank], sizes.counts[rank]));
    return messages;
  }

  std::vector<Buffer> exchange(const std::vector<Buffer>& to_each_rank) override {
    std::vector<uint64_t> sizes(size_);
    std::ranges::transform(to_each_rank, sizes.begin(), &Buffer::size);
    check_mpi(mpi().MPI_Alltoall(MPI_IN_PLACE, 1, MPI_UINT64_T, sizes.data(), 1, MPI_UINT64_T, comm()));
    std::vector<Buffer> received(size_);
    agree([&] {
      for (int rank = 0; rank < size_; ++rank) received[rank].resize(sizes[rank]);
    });

    std::vector<MPI_Request> requests;
    const auto start = [&](auto* transfer, auto& message, int rank) {
      for (size_t done = 0; done < message.size(); done += kLargestSend) {
        const int count = static_cast<int>(std::min(kLargestSend, message.size() - done));
        check_mpi(transfer(message.data() + done, count, MPI_BYTE, rank, 0, comm(), &requests.emplace_back()));
      }
    };
    for (int rank = 0; rank < size_; ++rank) start(mpi().MPI_Irecv, received[rank], rank);
    for (int rank = 0; rank < size_; ++rank) start(mpi().MPI_Isend, to_each_rank[rank], rank);
    check_mpi(mpi().MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE));
    return received;
  }

 private:
  struct Sizes {
    std::vector<int> counts;
    std::vector<int> starts;
    size_t total = 0;
  };

  MPI_Comm comm() const {
    if (is_finalized()) throw std::runtime_error("the file is still open after MPI_Finalize: close it before");
    return comm_;
  }

  Sizes sizes_of(ByteView message) {
    const uint64_t own = message.size();
    std::vector<uint64_t> all(size_);
    check_mpi(mpi().MPI_Allgather(&own, 1, MPI_UINT64_T, all.data(), 1, MPI_UINT64_T, comm()));
    Sizes sizes;
    for (uint64_t size : all) {
      if (sizes.total + size > INT_MAX)
        throw std::length_error("the ranks' lists of writes exceed 2 GiB: flush more often");
      sizes.counts.push_back(static_cast<int>(size));
      sizes.starts.push_back(static_cast<int>(sizes.total));
      sizes.total += size;
    }
    return sizes;
  }

  MPI_Comm comm_;
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace

std::unique_ptr<Communicator> Communicator::of_file(hid_t access_properties) {
  auto* get = h5().find<decltype(H5Pget_fapl_mpio)>("H5Pget_fapl_mpio");
  if (get == nullptr || !mpi().serves(h5().host())) return nullptr;
  MPI_Comm duplicate = MPI_COMM_NULL;
  const ExpectedErrors fails_for_other_drivers;
  if (get(access_properties, &duplicate, nullptr) < 0) return nullptr;
  return std::make_unique<MpiCommunicator>(duplicate);
}

bool is_collective(hid_t transfer) {
  H5FD_mpio_xfer_t mode = H5FD_MPIO_INDEPENDENT;
  check(h5().find<decltype(H5Pget_dxpl_mpio)>("H5Pget_dxpl_mpio")(transfer, &mode), "read the transfer mode");
  return mode == H5FD_MPIO_COLLECTIVE;
}

}  // namespace hcompress::vol
