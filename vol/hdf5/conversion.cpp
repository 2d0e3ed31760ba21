#include "vol/hdf5/conversion.h"

#include <map>

#include "vol/hdf5/native.h"

namespace hcompress::vol {
namespace {

constexpr const char* kInspect = "inspect a type";
constexpr const char* kTransform = "apply the data transform";

H5T_class_t class_of(hid_t type) { return check(h5().H5Tget_class(type), kInspect); }

Id base_of(hid_t type) { return {h5().H5Tget_super(type), kInspect}; }

struct TypedMember {
  Id type;
  size_t offset;
};

std::map<std::string, TypedMember> members_of(hid_t compound) {
  std::map<std::string, TypedMember> members;
  for (int member = check(h5().H5Tget_nmembers(compound), kInspect); member-- > 0;) {
    const std::unique_ptr<char, decltype(Hdf5::H5free_memory)> name(h5().H5Tget_member_name(compound, member),
                                                                    h5().H5free_memory);
    if (!name) throw_error(kInspect);
    members.emplace(name.get(), TypedMember{Id(h5().H5Tget_member_type(compound, member), kInspect),
                                            h5().H5Tget_member_offset(compound, member)});
  }
  return members;
}

bool has_every_member(hid_t source, hid_t destination) {
  const H5T_class_t kind = class_of(destination);
  if (class_of(source) != kind) return true;
  if (kind == H5T_ARRAY) return has_every_member(base_of(source), base_of(destination));
  if (kind != H5T_COMPOUND) return true;
  const auto given = members_of(source);
  return std::ranges::all_of(members_of(destination), [&](const auto& member) {
    const auto found = given.find(member.first);
    return found != given.end() && has_every_member(found->second.type, member.second.type);
  });
}

std::string data_transform(hid_t transfer) {
  if (transfer == h5().default_transfer()) return {};
  const ExpectedErrors fails_without_one;
  const ssize_t length = h5().H5Pget_data_transform(transfer, nullptr, 0);
  if (length <= 0) return {};
  std::string expression(length, '\0');
  check(h5().H5Pget_data_transform(transfer, expression.data(), length + 1), kTransform);
  return expression;
}

Id file_in_memory() {
  const Id access = native_access_properties();
  check(h5().H5Pset_fapl_core(access, size_t{1} << 20, false), kTransform);
  // HDF5 would first read a file of this name, so it is one that cannot exist.
  return {h5().H5Fcreate("/dev/null/hcompress", kTruncate, H5P_DEFAULT, access), kTransform};
}

}  // namespace

bool is_self_contained(hid_t type) {
  switch (class_of(type)) {
    case H5T_VLEN:
    case H5T_REFERENCE:
      return false;
    case H5T_STRING:
      return check(h5().H5Tis_variable_str(type), kInspect) == 0;
    case H5T_ARRAY:
      return is_self_contained(base_of(type));
    case H5T_COMPOUND:
      return std::ranges::all_of(members_of(type),
                                 [](const auto& member) { return is_self_contained(member.second.type); });
    default:
      return true;
  }
}

Conversion::Conversion(hid_t file_type, size_t file_size, hid_t memory_type, hid_t transfer)
    : file_type_(file_type), memory_type_(memory_type), transfer_(transfer), file_size_(file_size) {
  const bool is_same_type = check(h5().H5Tequal(file_type, memory_type), "use the memory type") > 0;
  memory_size_ = is_same_type ? file_size : h5().H5Tget_size(memory_type);
  if (memory_size_ == 0) throw_error("use the memory type");
  const std::string expression = data_transform(transfer);
  is_identity_ = expression.empty() && is_same_type;
  writes_in_part_ = !is_identity_ && !has_every_member(memory_type, file_type);
  reads_in_part_ = !is_identity_ && check(h5().H5Tdetect_class(memory_type, H5T_COMPOUND), kInspect) > 0;
  if (expression.empty() && writes_in_part_ && class_of(file_type) == H5T_COMPOUND) find_copied_members();
  if (expression.empty()) return;
  transforming_transfer_ = Id(h5().H5Pcreate(*h5().H5P_CLS_DATASET_XFER_ID_g), kTransform);
  check(h5().H5Pset_data_transform(transforming_transfer_, expression.c_str()), kTransform);
  scratch_file_ = file_in_memory();
}

void Conversion::find_copied_members() {
  const auto stored = members_of(file_type_);
  for (const auto& [name, given] : members_of(memory_type_)) {
    const auto found = stored.find(name);
    if (found == stored.end()) continue;
    if (check(h5().H5Tequal(given.type, found->second.type), kInspect) == 0) return copied_members_.clear();
    copied_members_.push_back({given.offset, found->second.offset, h5().H5Tget_size(given.type)});
  }
}

void Conversion::copy_members(const uint8_t* memory, uint8_t* elements, size_t count) const {
  for (const Member& member : copied_members_) {
    const auto copy = [from = memory + member.memory_offset, to = elements + member.file_offset, count,
                       from_step = memory_size_, to_step = file_size_](auto size) {
      for (size_t index = 0; index < count; ++index) std::memcpy(to + index * to_step, from + index * from_step, size);
    };
    // A copy of a known size needs no call.
    member.size == 4   ? copy(std::integral_constant<size_t, 4>())
    : member.size == 8 ? copy(std::integral_constant<size_t, 8>())
                       : copy(member.size);
  }
}

Buffer Conversion::to_file(Buffer values, Buffer background) {
  if (copies_members()) {
    copy_members(values.data(), background.data(), values.size() / memory_size_);
    return background;
  }
  return convert(std::move(values), std::move(background), {memory_type_, memory_size_, transforming_transfer_},
                 {file_type_, file_size_, H5P_DEFAULT});
}

Buffer Conversion::to_memory(Buffer values, Buffer background) {
  return convert(std::move(values), std::move(background), {file_type_, file_size_, H5P_DEFAULT},
                 {memory_type_, memory_size_, transforming_transfer_});
}

Buffer Conversion::convert(Buffer values, Buffer background, const Side& from, const Side& to) {
  const size_t count = values.size() / from.size;
  const size_t room = count * std::max(from.size, to.size);
  values.resize(room);
  if (scratch_file_.valid()) {
    transform(values, count, from, to);
  } else {
    const size_t missing = room - background.size();
    std::memset(background.extend(missing), 0, missing);
    check(h5().H5Tconvert(from.type, to.type, count, values.data(), background.data(), transfer_),
          "convert between the memory type and the dataset's");
  }
  values.resize(count * to.size);
  return values;
}

// HDF5 evaluates a transform only on the way into or out of a dataset.
void Conversion::transform(Buffer& values, size_t count, const Side& from, const Side& to) {
  const hsize_t size = count;
  const Id space(h5().H5Screate_simple(1, &size, nullptr), kTransform);
  const Id dataset(h5().H5Dcreate_anon(scratch_file_, file_type_, space, H5P_DEFAULT, H5P_DEFAULT), kTransform);
  check(h5().H5Dwrite(dataset, from.type, H5S_ALL, H5S_ALL, from.transfer, values.data()), kTransform);
  check(h5().H5Dread(dataset, to.type, H5S_ALL, H5S_ALL, to.transfer, values.data()), kTransform);
}

}  // namespace hcompress::vol
