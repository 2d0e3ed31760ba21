#include "vol/mpi/mpi_library.h"

#include <dlfcn.h>

#include <array>

namespace hcompress::vol {
namespace {

// MPI counts in ints.
constexpr size_t kLargestSend = size_t{1} << 30;
constexpr int kReadOnly = 2;
constexpr int kUnequal = 3;
// Of both families' texts.
constexpr size_t kLongestText = 8192;

// Where the whole process sees that MPI, a profiler may have put its own functions before it.
void* find_in_mpi(const char* name) {
  constexpr const char* kProbe = "PMPI_Comm_dup";
  const filter::Host& host = h5().host();
  return dlsym(RTLD_DEFAULT, kProbe) == host.find(kProbe) ? dlsym(RTLD_DEFAULT, name) : host.find(name);
}

template <typename Function>
Function* bind(const char* name) {
  void* function = find_in_mpi(name);
  if (function == nullptr) throw UnservedMpi(std::string("the program's MPI has no ") + name);
  return reinterpret_cast<Function*>(function);
}

struct OpenMpi {
  using Handle = void*;

  Handle byte = find_in_mpi("ompi_mpi_byte");
  Handle uint64 = find_in_mpi("ompi_mpi_uint64_t");
  std::array<Handle, 3> reductions{find_in_mpi("ompi_mpi_op_bor"), find_in_mpi("ompi_mpi_op_sum"),
                                   find_in_mpi("ompi_mpi_op_max")};
  Handle self = find_in_mpi("ompi_mpi_comm_self");
  Handle no_info = find_in_mpi("ompi_mpi_info_null");
  Handle errors_return = find_in_mpi("ompi_mpi_errors_return");
  uintptr_t no_statuses = 0;
};

// Intel MPI, MVAPICH and Cray MPICH have agreed on these numbers too.
struct Mpich {
  using Handle = int;

  Handle byte = 0x4c00010d;
  Handle uint64 = 0x4c00083e;
  std::array<Handle, 3> reductions{0x58000008, 0x58000003, 0x58000001};
  Handle self = 0x44000001;
  Handle no_info = 0x1c000000;
  Handle errors_return = 0x54000001;
  uintptr_t no_statuses = 1;

  // Each of its handles says what kind of object it is for.
  static bool is_communicator(Handle handle) { return (handle & 0x3c000000) == 0x04000000; }
};

template <typename Family>
struct Library : Family {
  using Handle = Family::Handle;

#define HCOMPRESS_BIND(name, ...) int (*name)(__VA_ARGS__) = bind<int(__VA_ARGS__)>("MPI_" #name)
  HCOMPRESS_BIND(Allreduce, const void*, void*, int, Handle, Handle, Handle);
  HCOMPRESS_BIND(Bcast, void*, int, Handle, int, Handle);
  HCOMPRESS_BIND(Comm_compare, Handle, Handle, int*);
  HCOMPRESS_BIND(Comm_free, Handle*);
  HCOMPRESS_BIND(Comm_rank, Handle, int*);
  HCOMPRESS_BIND(Comm_set_errhandler, Handle, Handle);
  HCOMPRESS_BIND(Comm_size, Handle, int*);
  HCOMPRESS_BIND(Error_string, int, char*, int*);
  HCOMPRESS_BIND(File_close, void**);
  HCOMPRESS_BIND(File_open, Handle, const char*, int, Handle, void**);
  HCOMPRESS_BIND(Finalized, int*);
  HCOMPRESS_BIND(Gather, const void*, int, Handle, void*, int, Handle, int, Handle);
  HCOMPRESS_BIND(Irecv, void*, int, Handle, int, int, Handle, Handle*);
  HCOMPRESS_BIND(Isend, const void*, int, Handle, int, int, Handle, Handle*);
  HCOMPRESS_BIND(Scatter, const void*, int, Handle, void*, int, Handle, int, Handle);
  HCOMPRESS_BIND(Waitall, int, Handle*, uintptr_t);
#undef HCOMPRESS_BIND
};

template <typename Family>
class MpiCommunicator final : public Communicator {
 public:
  using Handle = Family::Handle;

  // Takes over `comm`, which nobody else uses.
  explicit MpiCommunicator(Handle comm) : comm_(comm) {
    check(mpi_.Comm_set_errhandler(comm_, mpi_.errors_return));
    check(mpi_.Comm_rank(comm_, &rank_));
    check(mpi_.Comm_size(comm_, &size_));
  }
  ~MpiCommunicator() override {
    if (!is_finalized()) mpi_.Comm_free(&comm_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  bool has_same_ranks(const Communicator& other) const override {
    int likeness = kUnequal;
    check(mpi_.Comm_compare(comm(), static_cast<const MpiCommunicator&>(other).comm(), &likeness));
    return likeness != kUnequal;
  }

  void try_to_open(const std::string& name, const std::function<void()>& meanwhile) const override {
    void* file = nullptr;
    if (mpi_.File_open(mpi_.self, name.c_str(), kReadOnly, mpi_.no_info, &file) != 0) return;
    const std::unique_ptr<void*, int (*)(void**)> closes(&file, mpi_.File_close);
    meanwhile();
  }

  uint64_t reduce(uint64_t number, Reduction reduction) override {
    uint64_t result = 0;
    check(mpi_.Allreduce(&number, &result, 1, mpi_.uint64, mpi_.reductions.at(static_cast<size_t>(reduction)), comm()));
    return result;
  }

  void transfer(std::span<const Outgoing> outgoing, std::span<const Incoming> incoming) override {
    std::vector<Handle> requests;
    const auto start = [&](auto* call, const auto& message) {
      for (size_t done = 0; done < message.bytes.size(); done += kLargestSend) {
        check(call(&message.bytes[done], count_of(message.bytes, done), mpi_.byte, message.rank, 0, comm(),
                   &requests.emplace_back()));
      }
    };
    for (const Incoming& message : incoming) start(mpi_.Irecv, message);
    for (const Outgoing& message : outgoing) start(mpi_.Isend, message);
    if (!requests.empty()) check(mpi_.Waitall(static_cast<int>(requests.size()), requests.data(), mpi_.no_statuses));
  }

 protected:
  void broadcast(MutableBytes bytes, int root) override {
    for (size_t done = 0; done < bytes.size(); done += kLargestSend)
      check(mpi_.Bcast(&bytes[done], count_of(bytes, done), mpi_.byte, root, comm()));
  }

  std::vector<uint64_t> gather(uint64_t number) override {
    std::vector<uint64_t> numbers(rank_ == 0 ? size_ : 0);
    check(mpi_.Gather(&number, 1, mpi_.uint64, numbers.data(), 1, mpi_.uint64, 0, comm()));
    return numbers;
  }

  uint64_t scatter(std::span<const uint64_t> numbers) override {
    uint64_t own = 0;
    check(mpi_.Scatter(numbers.data(), 1, mpi_.uint64, &own, 1, mpi_.uint64, 0, comm()));
    return own;
  }

 private:
  static int count_of(ByteView bytes, size_t done) {
    return static_cast<int>(std::min(kLargestSend, bytes.size() - done));
  }

  void check(int code) const {
    if (code == 0) return;
    std::string text(kLongestText, '\0');
    int length = 0;
    mpi_.Error_string(code, text.data(), &length);
    throw std::runtime_error("MPI failed: " + text.substr(0, length));
  }

  bool is_finalized() const {
    int finalized = 0;
    mpi_.Finalized(&finalized);
    return finalized != 0;
  }

  Handle comm() const {
    if (is_finalized()) throw std::runtime_error("the file is still open after MPI_Finalize: close it before");
    return comm_;
  }

  const Library<Family> mpi_;
  Handle comm_;
  int rank_ = 0;
  int size_ = 0;
};

// MPI 5's own handles are of a third kind, whoever implements them.
bool has_standard_abi() {
  auto* get_version = reinterpret_cast<int (*)(int*, int*)>(find_in_mpi("MPI_Abi_get_version"));
  int major = 0;
  int minor = 0;
  return get_version != nullptr && get_version(&major, &minor) == 0 && major > 0;
}

std::string name_of_mpi() {
  std::string text(kLongestText, '\0');
  int length = 0;
  bind<int(char*, int*)>("MPI_Get_library_version")(text.data(), &length);
  return text.substr(0, text.find_first_of(std::string_view(",\n\0", 3)));
}

}  // namespace

std::unique_ptr<Communicator> communicator_of(hid_t access_properties) {
  auto* get = h5().find<herr_t(hid_t, void*, void*)>("H5Pget_fapl_mpio");
  // A handle is an int or a pointer. Where it is an int, the second half stays as it is.
  alignas(void*) std::array<int, 2> duplicate{-1, -1};
  const ExpectedErrors fails_for_other_drivers;
  if (get == nullptr || get(access_properties, duplicate.data(), nullptr) < 0) return nullptr;
  if (!has_standard_abi()) {
    if (duplicate[1] == -1 && Mpich::is_communicator(duplicate[0]))
      return std::make_unique<MpiCommunicator<Mpich>>(duplicate[0]);
    if (find_in_mpi("ompi_mpi_byte") != nullptr)
      return std::make_unique<MpiCommunicator<OpenMpi>>(load<void*>(duplicate.data()));
  }
  bind<int(void*)>("MPI_Comm_free")(duplicate.data());
  throw UnservedMpi("the program's MPI (" + name_of_mpi() + ") has the binary interface of neither Open MPI nor MPICH");
}

bool is_collective(hid_t transfer) {
  H5FD_mpio_xfer_t mode = H5FD_MPIO_INDEPENDENT;
  check(h5().find<herr_t(hid_t, H5FD_mpio_xfer_t*)>("H5Pget_dxpl_mpio")(transfer, &mode), "read the transfer mode");
  return mode == H5FD_MPIO_COLLECTIVE;
}

}  // namespace hcompress::vol
