// copy_datasets FROM TO ID [unclosed]: copies a file's datasets through the platform's own HDF5. Each gets the filter
// ID, with its attribute "options" as parameters, or with an ID of 0 no filter. With `unclosed`, the last dataset's
// chunks stay in HDF5's cache for its exit handler to write.
#include <hdf5.h>

#include <array>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

template <typename Result>
Result checked(Result result) {
  if (result < 0) throw std::runtime_error("HDF5 failed");
  return result;
}

class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

void copy(hid_t from, hid_t to, const char* name, H5Z_filter_t id, bool unclosed) {
  const Handle source(H5Dopen2(from, name, H5P_DEFAULT));
  const Handle type(H5Dget_type(source));
  const Handle space(H5Dget_space(source));
  std::vector<char> values(checked(H5Sget_simple_extent_npoints(space)) * H5Tget_size(type));
  checked(H5Dread(source, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));

  const Handle creation(H5Dget_create_plist(source));
  checked(H5Premove_filter(creation, H5Z_FILTER_ALL));
  if (id != 0) {
    const Handle attribute(H5Aopen(source, "options", H5P_DEFAULT));
    std::vector<unsigned> options(H5Aget_storage_size(attribute) / sizeof(unsigned));
    checked(H5Aread(attribute, Handle(H5Aget_type(attribute)), options.data()));
    checked(H5Pset_filter(creation, id, H5Z_FLAG_MANDATORY, options.size(), options.data()));
  }
  const Handle access(H5Dget_access_plist(source));
  checked(H5Pset_chunk_cache(access, 521, unclosed ? 2 * values.size() : 0, 0));
  const Handle target(H5Dcreate2(to, name, type, space, H5P_DEFAULT, creation, access));
  checked(H5Dwrite(target, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
  if (unclosed) checked(H5Iinc_ref(target));
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 4 && count != 5) throw std::runtime_error("usage: copy_datasets FROM TO ID [unclosed]");
  const bool unclosed = count == 5;
  const Handle from(H5Fopen(arguments[1], H5F_ACC_RDONLY, H5P_DEFAULT));
  const Handle to(H5Fcreate(arguments[2], H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
  H5G_info_t root{};
  checked(H5Gget_info(from, &root));
  for (hsize_t i = 0; i < root.nlinks; ++i) {
    std::array<char, 256> name{};
    checked(H5Lget_name_by_idx(from, ".", H5_INDEX_NAME, H5_ITER_INC, i, name.data(), name.size(), H5P_DEFAULT));
    copy(from, to, name.data(), std::stoi(arguments[3]), unclosed && i + 1 == root.nlinks);
  }
  if (!unclosed) checked(H5Fflush(to, H5F_SCOPE_LOCAL));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
