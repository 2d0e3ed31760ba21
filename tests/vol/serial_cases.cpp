// serial_cases [CASE...]: the calls that h5py cannot make. Works in the current directory, and never starts MPI.
#include <array>
#include <cstring>

#include "cases.h"

namespace {

using namespace support;

constexpr size_t kSize = 300000;

void several_datasets_in_one_call() {
  {
    const Id file = create_file("multi.h5");
    const std::array<Id, 3> owned{create_dataset(file, "large", kSize), create_dataset(file, "small", 10),
                                  create_dataset(file, "chunked", kSize, 7000, true)};
    std::array<hid_t, 3> datasets{owned[0], owned[1], owned[2]}, types{}, spaces{H5S_ALL, H5S_ALL, H5S_ALL};
    types.fill(H5T_NATIVE_INT32);
    const std::array<Values, 3> written{ramp(kSize, 1), ramp(10, 2), ramp(kSize, 3)};
    std::array<Values, 3> read{Values(kSize), Values(10), Values(kSize)};
    std::array<const void*, 3> from{written[0].data(), written[1].data(), written[2].data()};
    std::array<void*, 3> to{read[0].data(), read[1].data(), read[2].data()};
    OK(H5Dwrite_multi(3, datasets.data(), types.data(), spaces.data(), spaces.data(), H5P_DEFAULT, from.data()));
    OK(H5Dread_multi(3, datasets.data(), types.data(), spaces.data(), spaces.data(), H5P_DEFAULT, to.data()));
    REQUIRE(read == written);
  }
  REQUIRE(stored("multi.h5", "large") == ramp(kSize, 1) && stored("multi.h5", "chunked") == ramp(kSize, 3));
}

void asynchronous_calls() {
  const hid_t events = OK(H5EScreate());
  const hid_t file = OK(H5Fcreate_async("async.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT, events));
  const hid_t dataset = OK(H5Dcreate_async(file, "x", H5T_NATIVE_INT32, simple_space({kSize}), H5P_DEFAULT, H5P_DEFAULT,
                                           H5P_DEFAULT, events));
  const Values written = ramp(kSize);
  Values read(kSize);
  OK(H5Dwrite_async(dataset, H5T_NATIVE_INT32, H5S_ALL, H5S_ALL, H5P_DEFAULT, written.data(), events));
  OK(H5Dread_async(dataset, H5T_NATIVE_INT32, H5S_ALL, H5S_ALL, H5P_DEFAULT, read.data(), events));
  OK(H5Dclose_async(dataset, events));
  OK(H5Fflush_async(file, H5F_SCOPE_LOCAL, events));
  OK(H5Fclose_async(file, events));
  size_t unfinished = 1;
  hbool_t failed = true;
  OK(H5ESwait(events, H5ES_WAIT_FOREVER, &unfinished, &failed));
  OK(H5ESclose(events));
  REQUIRE(unfinished == 0 && !failed && read == written && stored("async.h5", "x") == written);
}

void selection_in_the_transfer_properties() {
  Values expected = ramp(kSize);
  {
    const Id file = create_file("plist.h5");
    const Id dataset = create_dataset(file, "x", kSize);
    write(dataset, expected);
    const Id properties = transfer(false);
    const hsize_t start = 5, stride = 10, count = 2, block = 1;
    OK(H5Pset_dataset_io_hyperslab_selection(properties, 1, H5S_SELECT_SET, &start, &stride, &count, &block));
    Values two(2);
    OK(H5Dread(dataset, H5T_NATIVE_INT32, H5S_BLOCK, H5S_PLIST, properties, two.data()));
    REQUIRE(two == Values({5, 15}));
    OK(H5Dread(dataset, H5T_NATIVE_INT32, H5S_BLOCK, range_of(dataset, 0, 2), H5P_DEFAULT, two.data()));
    OK(H5Dwrite(dataset, H5T_NATIVE_INT32, H5S_BLOCK, H5S_PLIST, properties, two.data()));
    expected[5] = 0;
    expected[15] = 1;
    REQUIRE(read_all(dataset) == expected);
  }
  REQUIRE(stored("plist.h5", "x") == expected);
}

void data_transforms() {
  const Id file = create_file("transform.h5");
  const Id dataset = create_dataset(file, "x", kSize);
  const Id properties = transfer(false);
  OK(H5Pset_data_transform(properties, "x+7"));
  write(dataset, ramp(kSize), 0, properties);
  REQUIRE(read_all(dataset) == ramp(kSize, 7) && read_all(dataset, properties) == ramp(kSize, 14));
}

void file_space_of_another_shape() {
  const Id file = create_file("shape.h5");
  const Id contiguous = create_dataset(file, "contiguous", kSize);
  OK(H5Dwrite(contiguous, H5T_NATIVE_INT32, H5S_ALL, simple_space({3, kSize / 3}), H5P_DEFAULT, ramp(kSize).data()));
  REQUIRE(read_all(contiguous) == ramp(kSize));

  const Id grown = create_dataset(file, "grown", 100, 1000);
  const Id before = H5Dget_space(grown);
  const hsize_t size = 200;
  OK(H5Dset_extent(grown, &size));
  OK(H5Dwrite(grown, H5T_NATIVE_INT32, H5S_ALL, before, H5P_DEFAULT, ramp(100).data()));
  Values expected = ramp(100);
  expected.resize(size);
  REQUIRE(read_all(grown) == expected);
}

// The connector's own questions to HDF5 can fail, and must not reach the program's handler.
void errors_reach_the_handler_once() {
  const Id file = create_file("errors.h5");
  const Id dataset = create_dataset(file, "x", kSize);
  H5E_auto2_t usual = nullptr;
  void* usual_data = nullptr;
  int errors = 0;
  OK(H5Eget_auto2(H5E_DEFAULT, &usual, &usual_data));
  OK(H5Eset_auto2(H5E_DEFAULT, [](hid_t, void* count) -> herr_t { return ++*static_cast<int*>(count); }, &errors));
  write(dataset, ramp(10), 5, transfer(false));
  OK(H5Fflush(file, H5F_SCOPE_LOCAL));
  const Values before = read_all(dataset, transfer(false));
  REQUIRE(errors == 0);

  const Values values = ramp(kSize + 1);
  const auto refused = [&](herr_t result, const char* cause) {
    return result < 0 && error_mentions(cause) && std::exchange(errors, 0) == 1;
  };
  const Id outside = range_of(dataset, 1, kSize), longer = simple_space({kSize + 1});
  const hid_t type = H5T_NATIVE_INT32;
  const hsize_t size = 10;
  REQUIRE(refused(H5Dwrite(dataset, type, H5S_BLOCK, outside, H5P_DEFAULT, values.data()), "not within extent"));
  REQUIRE(refused(H5Dwrite(dataset, type, H5S_ALL, longer, H5P_DEFAULT, values.data()), "not within extent"));
  REQUIRE(refused(H5Dwrite(dataset, type, longer, H5S_ALL, H5P_DEFAULT, values.data()), "different number"));
  REQUIRE(refused(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, nullptr), "no buffer"));
  REQUIRE(refused(H5Dset_extent(dataset, &size), "contiguous"));
  const Id space = simple_space({kSize});
  REQUIRE(refused(H5Dcreate2(file, "x", type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT) < 0 ? -1 : 0, "exists"));
  REQUIRE(H5Dwrite(dataset, H5T_C_S1, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()) < 0 && error_mentions("convert"));
  OK(H5Eset_auto2(H5E_DEFAULT, usual, usual_data));
  REQUIRE(read_all(dataset) == before);
}

void mounted_file() {
  {
    const Id parent = create_file("parent.h5"), child = create_file("child.h5");
    write(create_dataset(parent, "x", kSize), ramp(kSize, 1));
    write(create_dataset(child, "x", kSize), ramp(kSize, 2));
    const Id group = H5Gcreate2(parent, "mount", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    OK(H5Fmount(parent, "mount", child, H5P_DEFAULT));
    REQUIRE(read_all(Id(H5Dopen2(parent, "mount/x", H5P_DEFAULT))) == ramp(kSize, 2));
    write(Id(H5Dopen2(parent, "mount/x", H5P_DEFAULT)), ramp(kSize, 3));
    OK(H5Fflush(child, H5F_SCOPE_GLOBAL));
    OK(H5Funmount(parent, "mount"));
  }
  REQUIRE(stored("parent.h5", "x") == ramp(kSize, 1) && stored("child.h5", "x") == ramp(kSize, 3));
}

void objects_without_names() {
  {
    const Id file = create_file("anonymous.h5");
    write(create_dataset(Id(H5Gcreate_anon(file, H5P_DEFAULT, H5P_DEFAULT)), "lost", kSize), ramp(kSize, 1));
    Id group = H5Gcreate_anon(file, H5P_DEFAULT, H5P_DEFAULT);
    write(create_dataset(group, "lost", kSize), ramp(kSize, 2));
    group.close();
    write(Id(H5Dcreate_anon(file, H5T_NATIVE_INT32, simple_space({kSize}), H5P_DEFAULT, H5P_DEFAULT)), ramp(kSize, 3));
    REQUIRE(read_all(create_dataset(file, "unwritten", kSize)) == Values(kSize));

    const Id kept = H5Dcreate_anon(file, H5T_NATIVE_INT32, simple_space({kSize}), H5P_DEFAULT, H5P_DEFAULT);
    write(kept, ramp(kSize, 4));
    OK(H5Olink(kept, file, "kept", H5P_DEFAULT, H5P_DEFAULT));
  }
  REQUIRE(stored("anonymous.h5", "unwritten") == Values(kSize) && stored("anonymous.h5", "kept") == ramp(kSize, 4));
}

void closing_degrees() {
  for (const H5F_close_degree_t degree : {H5F_CLOSE_WEAK, H5F_CLOSE_SEMI, H5F_CLOSE_STRONG}) {
    const Id access = file_access();
    OK(H5Pset_fclose_degree(access, degree));
    const hid_t file = OK(H5Fcreate("degree.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access));
    create_dataset(file, "x", kSize);
    const hid_t dataset = OK(H5Dopen2(file, "x", H5P_DEFAULT));
    write(dataset, ramp(kSize / 2));
    if (degree == H5F_CLOSE_STRONG) write(dataset, ramp(kSize / 2, kSize / 2), kSize / 2);
    H5E_BEGIN_TRY { REQUIRE((H5Fclose(file) < 0) == (degree == H5F_CLOSE_SEMI)); }
    H5E_END_TRY
    if (degree != H5F_CLOSE_STRONG) {
      write(dataset, ramp(kSize / 2, kSize / 2), kSize / 2);
      OK(H5Dclose(dataset));
    }
    if (degree == H5F_CLOSE_SEMI) OK(H5Fclose(file));
    REQUIRE(stored("degree.h5", "x") == ramp(kSize));
  }
}

void reopened_handle() {
  Id file = create_file("reopen.h5");
  Id again = H5Freopen(file);
  file.close();
  write(create_dataset(again, "x", kSize), ramp(kSize));
  again.close();
  REQUIRE(stored("reopen.h5", "x") == ramp(kSize));
}

void flush_and_refresh() {
  const Id file = create_file("refresh.h5");
  const Id dataset = create_dataset(file, "x", kSize, 70000, true);
  int32_t first = 0;
  for (const auto call : {H5Dflush, H5Oflush, H5Drefresh, H5Orefresh}) {
    write(dataset, ramp(kSize, ++first));
    OK(call(dataset));
    const Id second_handle = H5Dopen2(file, "x", H5P_DEFAULT);
    REQUIRE(read_all(dataset) == ramp(kSize, first) && read_all(second_handle) == ramp(kSize, first));
  }
}

void variable_length_buffer_is_freed() {
  const Id file = create_file("strings.h5");
  const Id type = H5Tcopy(H5T_C_S1);
  OK(H5Tset_size(type, H5T_VARIABLE));
  const Id space = simple_space({20000});
  const Id dataset = H5Dcreate2(file, "x", type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  std::vector<char*> strings(20000);
  for (size_t index = 0; index < strings.size(); ++index) strings[index] = strdup(std::to_string(index).c_str());
  OK(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, strings.data()));
  for (char*& string : strings) std::free(std::exchange(string, nullptr));
  OK(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, strings.data()));
  for (size_t index = 0; index < strings.size(); ++index) REQUIRE(strings[index] == std::to_string(index));
  OK(H5Treclaim(type, space, H5P_DEFAULT, strings.data()));
}

void chosen_in_the_properties() {
  const Id connector = H5VLregister_connector_by_value(467, H5P_DEFAULT);
  for (const char* settings : {static_cast<const char*>(nullptr), "", "  "}) {
    const Id access = without_connector();
    OK(H5Pset_vol(access, connector, settings));
    write(create_dataset(create_file("chosen.h5", access), "x", kSize), ramp(kSize));
    REQUIRE(stored("chosen.h5", "x") == ramp(kSize));
  }
}

// Nothing before the exit makes HDF5 write a chunk or use a chunk index.
void leave_open(int32_t first, H5F_libver_t format = H5F_LIBVER_EARLIEST) {
  const Id access = file_access();
  OK(H5Pset_libver_bounds(access, format, H5F_LIBVER_V114));
  const hid_t file = OK(H5Fcreate("open.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access));
  write(create_dataset(file, "closed", kSize), ramp(kSize, first));
  create_dataset(file, "open", kSize, 70000);
  const hid_t dataset = OK(H5Dopen2(file, "open", H5P_DEFAULT));
  write(dataset, ramp(kSize));
  write(dataset, ramp(10), 0);
}

void library_closed_and_opened_again() {
  for (const int32_t first : {1, 2}) {
    leave_open(first);
    OK(H5close());
    REQUIRE(stored("open.h5", "closed") == ramp(kSize, first) && stored("open.h5", "open") == ramp(kSize));
  }
}

}  // namespace

int main(int /*argc*/, char** argv) {
  run_cases(argv + 1,
            {CASE(several_datasets_in_one_call), CASE(asynchronous_calls), CASE(selection_in_the_transfer_properties),
             CASE(data_transforms), CASE(file_space_of_another_shape), CASE(errors_reach_the_handler_once),
             CASE(mounted_file), CASE(objects_without_names), CASE(closing_degrees), CASE(reopened_handle),
             CASE(flush_and_refresh), CASE(variable_length_buffer_is_freed), CASE(chosen_in_the_properties),
             CASE(library_closed_and_opened_again)},
            {{"exit_with_the_earliest_format", [] { leave_open(0); }},
             {"exit_with_the_latest_format", [] { leave_open(0, H5F_LIBVER_V114); }}});
  return 0;
}
