#include "vol/policy/replacement.h"

namespace hcompress::vol {
namespace {

constexpr const char* kAction = "fit a dataset's chunks to the ranks";

// HDF5's H5D_t, which is what a handle points to. All else about a dataset is behind `shared`.
struct HandleContents {
  void* file;
  haddr_t address;
  bool holds_file;
  std::array<void*, 2> names;
  unsigned is_hidden;
  void* shared;
};

// Should that struct change, two handles of one dataset will not have these in common.
bool has_known_contents(void* file, void* dataset, const Token& token) {
  OpenedDataset second(file, token);
  const auto one = load<HandleContents>(dataset);
  const auto other = load<HandleContents>(second.get());
  second.close();
  return one.address == load<haddr_t>(token.data()) && other.address == one.address && one.shared != nullptr &&
         other.shared == one.shared && one.names[0] != nullptr && other.names[0] == nullptr;
}

// A new link would change the order of a group that keeps one.
bool is_plain_link(void* file, const std::string& path) {
  H5L_info2_t link{};
  H5VL_link_get_args_t arguments{.op_type = H5VL_LINK_GET_INFO, .args = {.get_info = {&link}}};
  const H5VL_loc_params_t location = by_name(H5I_FILE, path.c_str());
  check(h5().native().link_cls.get(file, &location, &arguments, h5().default_transfer(), nullptr), kAction);
  return link.type == H5L_TYPE_HARD && !link.corder_valid && link.cset == H5T_CSET_ASCII;
}

}  // namespace

bool is_replaceable(void* file, void* dataset) {
  const ObjectInfo info = object_info(dataset, H5I_DATASET, H5O_INFO_BASIC | H5O_INFO_NUM_ATTRS);
  const std::string path = object_path(dataset, H5I_DATASET);
  if (info.links != 1 || info.attributes > 0 || path.empty()) return false;
  const std::optional<ObjectInfo> named = object_at(file, by_name(H5I_FILE, path.c_str()));
  return named && named->key == info.key && is_plain_link(file, path) &&
         check(h5().H5Tcommitted(dataset_type(dataset)), kAction) == 0 &&
         has_known_contents(file, dataset, info.key.token);
}

void replace_with_chunk(void* file, void* dataset, const Coords& chunk) {
  const std::string path = object_path(dataset, H5I_DATASET);
  const Id type = dataset_type(dataset);
  const Id space = dataset_space(dataset);
  const Id access = dataset_access_properties(dataset);
  const Id creation = dataset_properties(dataset);
  check(h5().H5Pset_chunk(creation, static_cast<int>(chunk.size()), chunk.data()), kAction);

  const FreshContext context;
  const H5VL_class_t& native = h5().native();
  const H5VL_loc_params_t by_path = by_name(H5I_FILE, path.c_str());
  H5VL_link_specific_args_t unlink{.op_type = H5VL_LINK_DELETE, .args = {}};
  check(native.link_cls.specific(file, &by_path, &unlink, h5().default_transfer(), nullptr), kAction);
  const H5VL_loc_params_t root{.obj_type = H5I_FILE, .type = H5VL_OBJECT_BY_SELF, .loc_data = {}};
  void* other = native.dataset_cls.create(file, &root, path.c_str(), *h5().H5P_LST_LINK_CREATE_ID_g, type, space,
                                          creation, access, h5().default_transfer(), nullptr);
  if (other == nullptr) throw_error(kAction);
  const auto old = load<HandleContents>(dataset);
  store(dataset, load<HandleContents>(other));
  store(other, old);
  check(native.dataset_cls.close(other, h5().default_transfer(), nullptr), kAction);
}

}  // namespace hcompress::vol
