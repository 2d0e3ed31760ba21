// mpi_cases [CASE...], on two ranks or more. Works in the current directory.
#include <sys/resource.h>

#include <array>
#include <csignal>
#include <random>
#include <tuple>

#include "cases.h"

namespace {

using namespace support;

constexpr hsize_t kShare = 100003;  // so that neighbours share a chunk
int rank = 0;
int ranks = 0;

Id create_shared(const std::string& name) { return create_file(name, file_access(MPI_COMM_WORLD)); }
Id open_shared(const std::string& name) { return H5Fopen(name.c_str(), H5F_ACC_RDWR, file_access(MPI_COMM_WORLD)); }

void write_share(hid_t dataset, bool collective, int32_t first = 0) {
  write(dataset, ramp(kShare, first + rank * kShare), rank * kShare, transfer(collective));
}

void require_stored(const std::string& file, const char* name, const Values& expected) {
  MPI_Barrier(MPI_COMM_WORLD);
  REQUIRE(stored(file, name) == expected);
  MPI_Barrier(MPI_COMM_WORLD);
}

Values noise(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  Values values(count);
  for (int32_t& value : values) value = static_cast<int32_t>(random());
  return values;
}

void one_rank_selects_nothing() {
  {
    const Id file = create_shared("nothing.h5");
    const Id dataset = create_dataset(file, "x", (ranks - 1) * kShare);
    if (rank < ranks - 1) {
      write_share(dataset, true);
    } else {
      const Id none = H5Dget_space(dataset);
      OK(H5Sselect_none(none));
      OK(H5Dwrite(dataset, H5T_NATIVE_INT32, none, none, transfer(true), nullptr));
    }
  }
  require_stored("nothing.h5", "x", ramp((ranks - 1) * kShare));
}

void independent_write_with_conversion() {
  {
    const Id file = create_shared("convert.h5");
    const Id dataset = create_dataset(file, "x", ranks * kShare, 30000, true);
    const Values narrow = ramp(kShare, rank * kShare);
    const std::vector<int64_t> wide(narrow.begin(), narrow.end());
    OK(H5Dwrite(dataset, H5T_NATIVE_INT64, H5S_BLOCK, range_of(dataset, rank * kShare, kShare), H5P_DEFAULT,
                wide.data()));
  }
  require_stored("convert.h5", "x", ramp(ranks * kShare));
}

// Plain HDF5 allows this, since writing changes no metadata.
void each_rank_opens_its_own_dataset() {
  {
    const Id file = create_shared("own.h5");
    for (int each = 0; each < ranks; ++each)
      create_dataset(file, std::to_string(each).c_str(), kShare, each % 2 * 9000, each % 2 == 1);
    Id dataset = H5Dopen2(file, std::to_string(rank).c_str(), H5P_DEFAULT);
    write(dataset, ramp(kShare, rank));
    if (rank == 0) dataset.close();
    OK(H5Fflush(file, H5F_SCOPE_LOCAL));
  }
  for (int each = 0; each < ranks; ++each) require_stored("own.h5", std::to_string(each).c_str(), ramp(kShare, each));
}

void sub_communicators_and_private_files() {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  int size = 0;
  MPI_Comm_size(half, &size);
  const std::string half_name = "half" + std::to_string(rank % 2) + ".h5";
  const std::string own_name = "rank" + std::to_string(rank) + ".h5";
  {
    const Id all = create_shared("all.h5"), some = create_file(half_name, file_access(half));
    const Id own = create_file(own_name, file_access(rank % 2 == 0 ? MPI_COMM_SELF : MPI_COMM_NULL));
    MPI_Comm_free(&half);
    write_share(create_dataset(all, "x", ranks * kShare), false);
    write(create_dataset(some, "x", size * kShare), ramp(kShare, rank / 2 * kShare), rank / 2 * kShare, transfer(true));
    write(create_dataset(own, "x", kShare), ramp(kShare, rank));
    if (rank % 2 == 0) OK(H5Fflush(some, H5F_SCOPE_LOCAL));
  }
  require_stored("all.h5", "x", ramp(ranks * kShare));
  require_stored(half_name, "x", ramp(size * kShare));
  require_stored(own_name, "x", ramp(kShare, rank));
}

void reopening_to_append() {
  create_dataset(create_shared("append.h5"), "x", 0, 30000);
  for (hsize_t step = 0; step < 3; ++step) {
    const Id file = open_shared("append.h5");
    const Id dataset = H5Dopen2(file, "x", H5P_DEFAULT);
    const hsize_t size = (step + 1) * ranks * kShare;
    const hsize_t first = (step * ranks + rank) * kShare;
    OK(H5Dset_extent(dataset, &size));
    write(dataset, ramp(kShare, first), first, transfer(step == 1));
  }
  require_stored("append.h5", "x", ramp(3 * kShare * ranks));
}

void reading_what_others_wrote() {
  const Id file = create_shared("others.h5");
  const Id dataset = create_dataset(file, "x", ranks * kShare);
  write_share(dataset, false);
  MPI_Barrier(MPI_COMM_WORLD);
  REQUIRE(read_all(dataset) == ramp(ranks * kShare));
  MPI_Barrier(MPI_COMM_WORLD);
  // Newer values than those just read, and only one rank looks.
  write_share(dataset, true, 5);
  if (rank == 0) REQUIRE(read_all(dataset) == ramp(ranks * kShare, 5));
  MPI_Barrier(MPI_COMM_WORLD);
  write_share(dataset, false);
  REQUIRE(read_all(dataset, transfer(true)) == ramp(ranks * kShare));
  MPI_Barrier(MPI_COMM_WORLD);

  write_share(dataset, false, 1);
  OK(H5Fflush(file, H5F_SCOPE_LOCAL));
  REQUIRE(read_all(dataset) == ramp(ranks * kShare, 1));

  OK(H5Fset_mpi_atomicity(file, true));
  MPI_Barrier(MPI_COMM_WORLD);
  write_share(dataset, false, 2);
  MPI_Barrier(MPI_COMM_WORLD);
  REQUIRE(read_all(dataset) == ramp(ranks * kShare, 2));
}

// The size and the bytes of what is staged are those that the file then gets.
void one_rank_asks_how_a_dataset_is_stored() {
  const Id file = create_shared("asked.h5");
  const Id own = create_dataset(file, "own", ranks * kShare, 30000, true);
  const Id plain = create_dataset(file, "plain", ranks * kShare, 30000);
  const auto describe = [&] {
    const hsize_t origin = 90000;
    hsize_t size = 0, chunks = 0;
    H5D_space_status_t status{};
    OK(H5Dget_chunk_storage_size(own, &origin, &size));
    OK(H5Dget_num_chunks(own, H5S_ALL, &chunks));
    OK(H5Dget_space_status(own, &status));
    return std::tuple(H5Dget_storage_size(own), size, chunks, status, H5Dget_storage_size(plain));
  };
  write_share(own, true);
  const auto staged = rank == 0 ? describe() : decltype(describe()){};
  OK(H5Fflush(file, H5F_SCOPE_LOCAL));
  REQUIRE(rank > 0 || (describe() == staged && std::get<0>(staged) > 0));
  REQUIRE(H5Dget_storage_size(plain) == (ranks * kShare + 29999) / 30000 * 30000 * sizeof(int32_t));
}

void copying_between_shared_files() {
  {
    const Id from = create_shared("from.h5"), to = create_shared("to.h5");
    write_share(create_dataset(from, "x", ranks * kShare), false);
    OK(H5Ocopy(from, "x", to, "x", H5P_DEFAULT, H5P_DEFAULT));
  }
  require_stored("to.h5", "x", ramp(ranks * kShare));
}

void several_datasets_in_one_call() {
  {
    const Id file = create_shared("multi.h5");
    const Id large = create_dataset(file, "large", ranks * kShare), small = create_dataset(file, "small", ranks);
    const Id large_part = range_of(large, rank * kShare, kShare), small_part = range_of(small, rank, 1);
    std::array<hid_t, 2> datasets{large, small}, types{H5T_NATIVE_INT32, H5T_NATIVE_INT32};
    std::array<hid_t, 2> memory{H5S_BLOCK, H5S_BLOCK}, parts{large_part, small_part};
    const Values values = ramp(kShare, rank * kShare);
    std::array<const void*, 2> from{values.data(), &rank};
    OK(H5Dwrite_multi(2, datasets.data(), types.data(), memory.data(), parts.data(), transfer(true), from.data()));
    MPI_Barrier(MPI_COMM_WORLD);
    REQUIRE(read_all(small, transfer(true)) == ramp(ranks));
  }
  require_stored("multi.h5", "large", ramp(ranks * kShare));
}

void one_rank_makes_a_bad_collective_write() {
  {
    const Id file = create_shared("bad.h5");
    const Id dataset = create_dataset(file, "x", ranks * kShare);
    const Id part = range_of(dataset, rank * kShare + (rank == ranks - 1 ? 1 : 0), kShare);
    const Id collective = transfer(true);
    REQUIRE(H5Dwrite(dataset, H5T_NATIVE_INT32, H5S_BLOCK, part, collective, Values(kShare).data()) < 0);
    REQUIRE(error_mentions("on rank " + std::to_string(ranks - 1) + ": selection"));
    write_share(dataset, true);
  }
  require_stored("bad.h5", "x", ramp(ranks * kShare));
}

// With files limited to that size on one rank.
bool is_refused_on(int failing, rlim_t bytes, const std::function<herr_t()>& call) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{.rlim_cur = bytes, .rlim_max = usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  if (rank == failing) setrlimit(RLIMIT_FSIZE, &small);
  const bool is_refused = call() < 0 && error_mentions("on rank " + std::to_string(failing));
  setrlimit(RLIMIT_FSIZE, &usual);
  return is_refused;
}

// Each rank has some columns, where the connector expects rows. A dataset that something else is tied to stays.
void chunks_follow_the_first_write() {
  constexpr hsize_t kSide = 300;
  const Dims dims{kSide, ranks * kSide}, start{0, rank * kSide}, count{kSide, kSide};
  const Values expected = ramp(ranks * kSide * kSide);
  const Id columns = simple_space(dims);
  OK(H5Sselect_hyperslab(columns, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
  for (const std::string_view tie : {"none", "attribute", "reference", "link", "handle", "order", "write"}) {
    context = tie;
    hobj_ref_t reference{};
    {
      const Id access = file_access(MPI_COMM_WORLD), creation = H5Pcreate(H5P_GROUP_CREATE);
      OK(H5Pset_all_coll_metadata_ops(access, true));
      if (tie == "order") OK(H5Pset_link_creation_order(creation, H5P_CRT_ORDER_TRACKED));
      const Id file = create_file("fit.h5", access);
      const Id group = H5Gcreate2(file, "g", H5P_DEFAULT, creation, H5P_DEFAULT);
      const auto create = [&](const char* name) -> Id {
        return H5Dcreate2(group, name, H5T_NATIVE_INT32, simple_space(dims), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
      };
      const Id dataset = create("x");
      const Id second = tie == "handle" ? Id(H5Dopen2(group, "x", H5P_DEFAULT)) : Id();
      if (tie == "attribute")
        Id(H5Acreate2(dataset, "a", H5T_NATIVE_INT32, simple_space({1}), H5P_DEFAULT, H5P_DEFAULT)).close();
      if (tie == "reference") OK(H5Rcreate(&reference, group, "x", H5R_OBJECT, -1));
      if (tie == "link") OK(H5Lcreate_hard(group, "x", file, "also", H5P_DEFAULT, H5P_DEFAULT));
      if (tie == "write" && rank == 1)
        OK(H5Dwrite(dataset, H5T_NATIVE_INT32, columns, columns, H5P_DEFAULT, expected.data()));
      OK(H5Dwrite(dataset, H5T_NATIVE_INT32, columns, columns, transfer(true), expected.data()));
      std::array<char, 8> name{};
      OK(H5Iget_name(dataset, name.data(), name.size()));
      REQUIRE(name.data() == std::string("/g/x") && read_all(tie == "handle" ? second : dataset) == expected);
      REQUIRE(H5Pget_layout(Id(H5Dget_create_plist(dataset))) == H5D_CONTIGUOUS);
      OK(H5Dwrite(create("later"), H5T_NATIVE_INT32, columns, columns, H5P_DEFAULT, expected.data()));
    }
    require_stored("fit.h5", tie == "link" ? "also" : "g/x", expected);
    require_stored("fit.h5", "g/later", expected);
    const Id file = H5Fopen("fit.h5", H5F_ACC_RDONLY, without_connector());
    const auto chunk_of = [&](const char* name) {
      Dims chunk(2);
      OK(H5Pget_chunk(Id(H5Dget_create_plist(Id(H5Dopen2(file, name, H5P_DEFAULT)))), 2, chunk.data()));
      return chunk;
    };
    REQUIRE((chunk_of("g/x") == count) == (tie == "none") && chunk_of("g/later") == count);
    if (tie == "reference")
      REQUIRE(read_all(Id(H5Rdereference2(file, H5P_DEFAULT, H5R_OBJECT, &reference))) == expected);
    if (tie == "attribute") REQUIRE(H5Aexists_by_name(file, "g/x", "a", H5P_DEFAULT) > 0);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

// One rank's selection is in its transfer properties, where only HDF5 can see it.
void a_hidden_selection() {
  {
    const Id file = create_shared("hidden.h5");
    const Id dataset = create_dataset(file, "x", ranks * kShare), properties = transfer(true);
    const hsize_t first = rank * kShare, one = 1;
    const Id own = range_of(dataset, first, kShare);
    OK(H5Pset_dataset_io_hyperslab_selection(properties, 1, H5S_SELECT_SET, &first, &one, &kShare, &one));
    OK(H5Dwrite(dataset, H5T_NATIVE_INT32, simple_space({kShare}), rank == 0 ? H5S_PLIST : hid_t{own}, properties,
                ramp(kShare, first).data()));
  }
  require_stored("hidden.h5", "x", ramp(ranks * kShare));
}

void one_rank_cannot_write_to_the_destination() {
  const Values values = noise(ranks * kShare * 4, 1);
  {
    const Id file = create_shared("full.h5");
    const Id dataset = create_dataset(file, "x", values.size(), 30000);
    const auto share = values.begin() + rank * kShare * 4;
    write(dataset, Values(share, share + kShare * 4), rank * kShare * 4);
    REQUIRE(is_refused_on(1, kShare, [&] { return H5Fflush(file, H5F_SCOPE_LOCAL); }));
  }
  require_stored("full.h5", "x", values);
}

// A rank fails to write its chunks; or the first writes its own, and then fails to add the index after the others'.
void a_close_fails_and_is_repeated() {
  constexpr hsize_t kChunk = 30000;
  const Values values = noise(ranks * kChunk, 2);
  for (const int failing : {1, 0}) {
    const hid_t file = OK(H5Fcreate("again.h5", H5F_ACC_TRUNC, H5P_DEFAULT, file_access(MPI_COMM_WORLD)));
    const auto share = values.begin() + rank * kChunk;
    write(create_dataset(file, "x", values.size(), kChunk), Values(share, share + kChunk), rank * kChunk);
    REQUIRE(is_refused_on(failing, 6 * kChunk, [&] { return H5Fclose(file); }));
    REQUIRE(read_all(Id(H5Dopen2(file, "x", H5P_DEFAULT))) == values);
    OK(H5Fclose(file));
    require_stored("again.h5", "x", values);
  }
}

// More than the tiers, a round of the drain or the memory for pieces can hold.
void large_writes() {
  constexpr hsize_t kLarge = 18000001;
  const auto require_share = [&](const char* name, hid_t share, const Values& expected) {
    const Id file = H5Fopen("large.h5", H5F_ACC_RDONLY, without_connector());
    Values values(kLarge);
    OK(H5Dread(Id(H5Dopen2(file, name, H5P_DEFAULT)), H5T_NATIVE_INT32, H5S_BLOCK, share, H5P_DEFAULT, values.data()));
    REQUIRE(values == expected);
  };
  const Values values = noise(kLarge, rank);
  const Id block = simple_space({ranks * kLarge}), stripes = simple_space({ranks * kLarge});
  const hsize_t first = rank * kLarge, offset = rank, stride = ranks;
  OK(H5Sselect_hyperslab(block, H5S_SELECT_SET, &first, nullptr, &kLarge, nullptr));
  OK(H5Sselect_hyperslab(stripes, H5S_SELECT_SET, &offset, &stride, &kLarge, nullptr));
  {
    const Id file = create_shared("large.h5");
    const auto write_to = [&](const char* name, hid_t share, bool collective) {
      OK(H5Dwrite(create_dataset(file, name, ranks * kLarge), H5T_NATIVE_INT32, H5S_BLOCK, share, transfer(collective),
                  values.data()));
    };
    write_to("collective", block, true);
    write_to("independent", block, false);
    write_to("interleaved", stripes, false);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  require_share("collective", block, values);
  require_share("independent", block, values);
  require_share("interleaved", stripes, values);
}

void finalize_without_closing() {
  const hid_t file = OK(H5Fcreate("open.h5", H5F_ACC_TRUNC, H5P_DEFAULT, file_access(MPI_COMM_WORLD)));
  write_share(create_dataset(file, "x", ranks * kShare), false);
}

void ranks_disagree_on_their_settings() {
  const Id access = file_access(MPI_COMM_WORLD);
  for (const auto& [name, value, blamed] : {std::tuple("HCOMPRESS_DRAIN", "manual", "`drain`"),
                                            std::tuple("HCOMPRESS_PRIORITY", "fast", "how to compress")}) {
    if (rank == 1) setenv(name, value, 1);
    REQUIRE(H5Fcreate("never.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access) < 0);
    REQUIRE(error_mentions(std::string("ranks 0 and 1 disagree on ") + blamed));
    unsetenv(name);
  }
}

void one_rank_has_a_bad_configuration() {
  const Id access = file_access(MPI_COMM_WORLD);
  if (rank == 1) setenv("HCOMPRESS_CONFIG", "absent.yaml", 1);
  REQUIRE(H5Fcreate("never.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access) < 0 && error_mentions("absent.yaml"));
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  OK(H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr));
  run_cases(
      argv + 1,
      {CASE(one_rank_selects_nothing), CASE(independent_write_with_conversion), CASE(each_rank_opens_its_own_dataset),
       CASE(sub_communicators_and_private_files), CASE(reopening_to_append), CASE(reading_what_others_wrote),
       CASE(several_datasets_in_one_call), CASE(one_rank_asks_how_a_dataset_is_stored),
       CASE(copying_between_shared_files), CASE(one_rank_makes_a_bad_collective_write),
       CASE(chunks_follow_the_first_write), CASE(a_hidden_selection)},
      {CASE(one_rank_cannot_write_to_the_destination), CASE(large_writes), CASE(finalize_without_closing),
       CASE(one_rank_has_a_bad_configuration), CASE(a_close_fails_and_is_repeated),
       CASE(ranks_disagree_on_their_settings)});
  MPI_Finalize();
  return 0;
}
