// random_operations FILE FIRST_SEED SEEDS STEPS [mpi]
//
// Does the same random operations to FILE, through the selected connector, and to a file in memory through the native
// one, and requires the same values from both: after each read, and from the closed FILE with the filter alone. Under
// MPI every rank keeps such a model, and replays all the ranks' writes in it.
#include <array>
#include <map>
#include <optional>

#include "random_selections.h"

namespace {

using namespace support;

enum Side { kTested, kModel };
enum Storage { kContiguous, kChunked, kOwnFilter, kGzip };

struct Dataset {
  Dims dims;
  Dims max_dims;
  Dims chunk;
  Storage storage = kContiguous;
  int type = 0;
  bool is_compressed = true;
  std::vector<Id> handles;  // those kept open in the tested file
};

bool has_our_filter(const Dataset& dataset) {
  const char* variable = std::getenv("HCOMPRESS_FORMAT");
  const std::string format = variable != nullptr ? variable : "auto";
  return dataset.is_compressed && format != "gzip" && (dataset.storage != kGzip || format == "hcompress");
}

Id compound(const std::vector<std::pair<const char*, hid_t>>& members) {
  size_t size = 0;
  for (const auto& [name, type] : members) size += H5Tget_size(type);
  Id result = H5Tcreate(H5T_COMPOUND, size);
  size_t offset = 0;
  for (const auto& [name, type] : members) {
    OK(H5Tinsert(result, name, offset, type));
    offset += H5Tget_size(type);
  }
  return result;
}

constexpr int kCompound = 3;

// The first is the file's type, and the rest convert to it.
std::array<Id, 3> type_family(int family) {
  const hid_t i32 = H5T_NATIVE_INT32, f64 = H5T_NATIVE_DOUBLE;
  if (family == 0) return {H5Tcopy(i32), H5Tcopy(H5T_NATIVE_INT64), H5Tcopy(H5T_NATIVE_UINT8)};
  if (family == 1) return {H5Tcopy(f64), H5Tcopy(H5T_NATIVE_FLOAT), H5Tcopy(H5T_IEEE_F64BE)};
  if (family == 2) return {H5Tcopy(H5T_STD_I16BE), H5Tcopy(H5T_NATIVE_INT16), H5Tcopy(i32)};
  return {compound({{"a", i32}, {"b", f64}, {"c", H5T_NATIVE_UINT8}}), compound({{"b", f64}}),
          compound({{"c", i32}, {"other", i32}, {"a", H5T_NATIVE_INT16}})};
}

std::string describe(const Dataset& dataset, hid_t file_space, const MemorySpace& memory) {
  std::string text =
      "storage " + std::to_string(dataset.storage) + ", type " + std::to_string(dataset.type) + ", shape";
  for (const hsize_t size : dataset.dims) text += " " + std::to_string(size);
  return text + ", selection " + std::to_string(H5Sget_select_type(file_space)) + ", memory " +
         std::to_string(memory.kind);
}

class Run {
 public:
  Run(std::string path, uint64_t seed, MPI_Comm comm) : path_(std::move(path)), random_(seed), comm_(comm) {
    if (comm != MPI_COMM_NULL) {
      MPI_Comm_rank(comm, &rank_);
      MPI_Comm_size(comm, &ranks_);
    }
    access_ = file_access(comm);
    if (random_.one_in(2)) OK(H5Pset_libver_bounds(access_, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST));
    if (comm != MPI_COMM_NULL) {
      OK(H5Pset_coll_metadata_write(access_, random_.one_in(2)));
      reads_metadata_collectively_ = random_.one_in(2);
      OK(H5Pset_all_coll_metadata_ops(access_, reads_metadata_collectively_));
    }
    const Id creation = H5Pcreate(H5P_FILE_CREATE);
    if (random_.one_in(3)) OK(H5Pset_userblock(creation, 1024));
    files_[kTested] = H5Fcreate(path_.c_str(), H5F_ACC_TRUNC, creation, access_);
    const Id in_memory = without_connector();
    OK(H5Pset_fapl_core(in_memory, 1 << 20, false));
    files_[kModel] = H5Fcreate((path_ + ".model").c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, in_memory);
  }

  void step() {
    const uint64_t choice = random_.below(100);
    if (datasets_.empty() || (choice < 6 && datasets_.size() < 5)) return create();
    auto& [name, dataset] = *std::next(datasets_.begin(), random_.below(datasets_.size()));
    context += " on " + name + ", choice " + std::to_string(choice);
    if (choice < 30) return write_in_turn(name, dataset);
    if (choice < 50) return write_at_once(name, dataset);
    if (choice < 74) return read(name, dataset);
    if (choice < 82) return resize(name, dataset);
    if (choice < 88) return random_.one_in(2) ? dataset.handles.clear() : keep_open(name, dataset);
    if (choice < 91) return write_raw_chunk(name, dataset);
    if (choice < 93) return flush();
    if (choice < 95) return reopen();
    if (choice < 96) return switch_atomicity();
    relink(std::string(name), choice - 96);
  }

  void check_closed_file() {
    const std::string when = context + ", in the closed file, on ";
    for (auto& [name, dataset] : datasets_) dataset.handles.clear();
    files_[kTested].close();
    barrier();
    // What `drain: background` or `manual` has left is read from the tiers, until opening to write completes the file.
    check_through(access_, when);
    Id(H5Fopen(path_.c_str(), H5F_ACC_RDWR, access_)).close();
    barrier();
    is_through_connector_ = false;
    check_through(without_connector(), when);
  }

 private:
  void check_through(hid_t access, const std::string& when) {
    files_[kTested] = H5Fopen(path_.c_str(), H5F_ACC_RDONLY, access);
    for (auto& [name, dataset] : datasets_) {
      context = when + name;
      const Id stored = open(kTested, name);
      REQUIRE(is_through_connector_ || has_filter(stored) == has_our_filter(dataset));
      REQUIRE(read_matches(stored, name, dataset, simple_space(dataset.dims), H5P_DEFAULT));
    }
    files_[kTested].close();
    barrier();
  }

  void barrier() const {
    if (comm_ != MPI_COMM_NULL) MPI_Barrier(comm_);
  }
  Id open(Side side, const std::string& name) const { return H5Dopen2(files_[side], name.c_str(), H5P_DEFAULT); }
  void keep_open(const std::string& name, Dataset& dataset) { dataset.handles.push_back(open(kTested, name)); }
  std::string new_name() { return "d" + std::to_string(names_used_++); }

  void create() {
    Dataset dataset;
    dataset.storage = static_cast<Storage>(random_.below(4));
    dataset.type = static_cast<int>(random_.below(4));
    dataset.is_compressed = dataset.storage >= kOwnFilter || !is_atomic_;
    const size_t rank = random_.between(1, 3);
    const bool is_large = random_.one_in(4);
    const hsize_t longest = is_large ? Dims{600000, 900, 100}[rank - 1] : Dims{3000, 60, 16}[rank - 1];
    for (size_t axis = 0; axis < rank; ++axis) {
      const hsize_t size = random_.between(is_large ? longest / 2 : 1, longest);
      const bool grows = dataset.storage != kContiguous && random_.one_in(2);
      dataset.dims.push_back(grows && random_.one_in(6) ? 0 : size);
      dataset.max_dims.push_back(!grows ? size : random_.one_in(2) ? H5S_UNLIMITED : size + random_.below(size));
      dataset.chunk.push_back(random_.one_in(4) ? size : random_.between(size / 6 + 1, size));
    }

    const Id type = std::move(type_family(dataset.type)[0]);
    const Id properties = H5Pcreate(H5P_DATASET_CREATE);
    if (dataset.storage != kContiguous) OK(H5Pset_chunk(properties, rank, dataset.chunk.data()));
    if (random_.one_in(2)) OK(H5Pset_fill_value(properties, type, random_.bytes(H5Tget_size(type)).data()));
    OK(H5Pset_fill_time(properties, H5D_FILL_TIME_ALLOC));
    const std::string name = new_name();
    const Id space = simple_space(dataset.dims, dataset.max_dims.data());
    // Where there is no storage yet, HDF5 zeroes the members of a compound that a read should leave alone.
    const Id allocated = H5Pcopy(properties);
    OK(H5Pset_alloc_time(allocated, H5D_ALLOC_TIME_EARLY));
    const Id model = H5Dcreate2(files_[kModel], name.c_str(), type, space, H5P_DEFAULT, allocated, H5P_DEFAULT);
    const unsigned fast = 1;
    if (dataset.storage == kOwnFilter) OK(H5Pset_filter(properties, kFilter, H5Z_FLAG_OPTIONAL, 1, &fast));
    if (dataset.storage == kGzip) {
      if (random_.one_in(2)) OK(H5Pset_shuffle(properties));
      OK(H5Pset_deflate(properties, random_.below(10)));
      if (random_.one_in(3)) OK(H5Pset_fletcher32(properties));
    }
    const Id tested = H5Dcreate2(files_[kTested], name.c_str(), type, space, H5P_DEFAULT, properties, H5P_DEFAULT);
    const Id reported = H5Dget_create_plist(tested);
    REQUIRE(H5Pget_layout(reported) == H5Pget_layout(properties) &&
            (H5Pget_nfilters(reported) == H5Pget_nfilters(properties) ||
             (dataset.storage == kOwnFilter && !has_our_filter(dataset))));
    datasets_.emplace(name, std::move(dataset));
  }

  // Every rank calls this for every writer, and draws the same random numbers.
  void write_as(int writer, hid_t handle, const std::string& name, Dataset& dataset, hid_t file_space, int variant,
                bool collective) {
    const Id type = std::move(type_family(dataset.type)[variant]);
    const MemorySpace memory = random_memory_space(random_, file_space);
    std::vector<uint8_t> values = random_.bytes(memory.elements * H5Tget_size(type) + 1);
    const std::array<Id, 2> properties{transfer(collective), transfer(false)};
    if (dataset.type == 0 && dataset.is_compressed && random_.one_in(12)) {
      for (const Id& each : properties) OK(H5Pset_data_transform(each, "x/2+3"));
    }
    OK(H5Dwrite(open(kModel, name), type, memory.id, file_space, properties[kModel], values.data()));
    if (writer == rank_)
      OK(H5Dwrite(handle, type, memory.id_for(dataset.is_compressed), file_space, properties[kTested], values.data()));
    std::ranges::fill(values, 0xee);
  }

  int pick_type() { return random_.one_in(2) ? 0 : static_cast<int>(random_.below(3)); }

  // Overlaps what any rank wrote before, with only a barrier between.
  void write_in_turn(const std::string& name, Dataset& dataset) {
    const int variant = pick_type();
    const int writer = static_cast<int>(random_.below(ranks_));
    const Id space = random_file_space(random_, dataset.dims);
    const Id handle = open(kTested, name);
    write_as(writer, handle, name, dataset, space, variant, false);
    barrier();
  }

  void write_at_once(const std::string& name, Dataset& dataset) {
    const bool collective = comm_ != MPI_COMM_NULL && random_.one_in(2);
    const int variant = pick_type();
    const std::vector<Id> spaces = disjoint_file_spaces(random_, dataset.dims, ranks_);
    const Id handle = open(kTested, name);
    for (int writer = 0; writer < ranks_; ++writer)
      write_as(writer, handle, name, dataset, spaces[writer], variant, collective);
    if (!dataset.is_compressed) barrier();
    if (random_.one_in(3)) REQUIRE(read_matches(handle, name, dataset, spaces[rank_], H5P_DEFAULT));
    barrier();
  }

  bool read_matches(hid_t handle, const std::string& name, const Dataset& dataset, hid_t file_space, hid_t properties) {
    Random own(random_.below(UINT32_MAX) + rank_);
    const bool is_connector = dataset.is_compressed && is_through_connector_;
    const bool converts = own.one_in(2) && (is_connector || dataset.type != kCompound);
    const Id type = std::move(type_family(dataset.type)[converts ? own.below(3) : 0]);
    const MemorySpace memory = random_memory_space(own, file_space);
    std::vector<uint8_t> expected = own.bytes(memory.elements * H5Tget_size(type) + 1);
    std::vector<uint8_t> values = expected;
    context += ", reading " + describe(dataset, file_space, memory);
    OK(H5Dread(open(kModel, name), type, memory.id, file_space, H5P_DEFAULT, expected.data()));
    OK(H5Dread(handle, type, memory.id_for(is_connector), file_space, properties, values.data()));
    return values == expected;
  }

  void read(const std::string& name, Dataset& dataset) {
    const bool collective = comm_ != MPI_COMM_NULL && random_.one_in(3);
    Random own(random_.below(UINT32_MAX) + rank_);
    const Id handle = open(kTested, name);
    REQUIRE(read_matches(handle, name, dataset, random_file_space(own, dataset.dims), transfer(collective)));
    barrier();
  }

  void resize(const std::string& name, Dataset& dataset) {
    if (dataset.storage == kContiguous) return;
    for (size_t axis = 0; axis < dataset.dims.size(); ++axis) {
      const hsize_t most =
          std::min({dataset.max_dims[axis], dataset.dims[axis] + dataset.chunk[axis], 8 * dataset.chunk[axis]});
      const hsize_t least = random_.one_in(10) ? 0 : dataset.dims[axis] * 2 / 3;
      if (random_.one_in(2) && count_of(dataset.dims) < 1000000) dataset.dims[axis] = random_.between(least, most);
    }
    for (const Side side : {kTested, kModel}) OK(H5Dset_extent(open(side, name), dataset.dims.data()));
    barrier();
  }

  void write_raw_chunk(const std::string& name, Dataset& dataset) {
    if (dataset.storage != kChunked || !dataset.is_compressed) return;
    Dims origin;
    for (size_t axis = 0; axis < dataset.dims.size(); ++axis) {
      if (dataset.dims[axis] < dataset.chunk[axis]) return;
      origin.push_back(random_.below(dataset.dims[axis] / dataset.chunk[axis]) * dataset.chunk[axis]);
    }
    const std::vector<uint8_t> values =
        random_.bytes(count_of(dataset.chunk) * H5Tget_size(type_family(dataset.type)[0]));
    const Id handle = open(kTested, name);
    OK(H5Dwrite_chunk(open(kModel, name), H5P_DEFAULT, 0, origin.data(), values.size(), values.data()));
    if (static_cast<int>(random_.below(ranks_)) == rank_) {
      OK(H5Dwrite_chunk(handle, H5P_DEFAULT, 0, origin.data(), values.size(), values.data()));
    }
    barrier();
  }

  void flush() {
    OK(H5Fflush(files_[kTested], H5F_SCOPE_LOCAL));
    barrier();
  }

  void reopen() {
    check_closed_file();
    files_[kTested] = H5Fopen(path_.c_str(), H5F_ACC_RDWR, access_);
    is_atomic_ = false;
    is_through_connector_ = true;
  }

  void switch_atomicity() {
    // New datasets then pass through, and HDF5 itself hangs when one rank opens a chunk index that all should read.
    if (ranks_ == 1 || reads_metadata_collectively_) return;
    is_atomic_ = !is_atomic_;
    OK(H5Fset_mpi_atomicity(files_[kTested], is_atomic_));
  }

  void relink(const std::string& name, uint64_t kind) {
    const std::string other = new_name();
    Dataset& dataset = datasets_.at(name);
    if (kind == 0 && ranks_ == 1) {
      for (const Id& file : files_) OK(H5Ocopy(file, name.c_str(), file, other.c_str(), H5P_DEFAULT, H5P_DEFAULT));
      datasets_[other] = {
          dataset.dims, dataset.max_dims, dataset.chunk, dataset.storage, dataset.type, dataset.is_compressed, {}};
      return;
    }
    if (kind == 1) {
      for (const Id& file : files_) OK(H5Lmove(file, name.c_str(), file, other.c_str(), H5P_DEFAULT, H5P_DEFAULT));
      datasets_[other] = std::move(dataset);
    } else {
      // What is written to a dataset that has lost its name must not reach the next one in its place.
      const Id handle = open(kTested, name);
      OK(H5Ldelete(files_[kTested], name.c_str(), H5P_DEFAULT));
      if (kind == 2) write_as(0, handle, name, dataset, simple_space(dataset.dims), 0, false);
      OK(H5Ldelete(files_[kModel], name.c_str(), H5P_DEFAULT));
      barrier();
    }
    datasets_.erase(name);
  }

  std::string path_;
  Random random_;
  MPI_Comm comm_;
  int rank_ = 0;
  int ranks_ = 1;
  Id access_;
  std::array<Id, 2> files_;
  std::map<std::string, Dataset> datasets_;
  int names_used_ = 0;
  bool reads_metadata_collectively_ = false;
  bool is_atomic_ = false;
  bool is_through_connector_ = true;
};

}  // namespace

int main(int argc, char** argv) {
  REQUIRE(argc == 5 || argc == 6);
  const bool with_mpi = argc == 6;
  if (with_mpi) MPI_Init(&argc, &argv);
  OK(H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr));
  const uint64_t first = std::stoull(argv[2]);
  for (uint64_t seed = first; seed < first + std::stoull(argv[3]); ++seed) {
    Run run(argv[1], seed, with_mpi ? MPI_COMM_WORLD : MPI_COMM_NULL);
    for (int step = 0; step < std::stoi(argv[4]); ++step) {
      context = "Seed " + std::to_string(seed) + ", step " + std::to_string(step);
      run.step();
    }
    run.check_closed_file();
  }
  REQUIRE(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL) == 0);
  if (with_mpi) MPI_Finalize();
  return 0;
}
