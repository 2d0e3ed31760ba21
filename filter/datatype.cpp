#include "filter/datatype.h"

#include <H5Ppublic.h>
#include <H5Tpublic.h>

#include <stdexcept>

#include "engine/options/rounding.h"

namespace hcompress::filter {
namespace {

using codecs::Field;
using codecs::field_of;
using codecs::Kind;

// H5T_COMPLEX, which the headers have only from 2.0.
constexpr int kComplexClass = 11;
constexpr size_t kMostRepeatedFields = 64;

class Type {
 public:
  // Takes over `id`.
  Type(const Host& host, hid_t id) : host_(host), close_(HCOMPRESS_HOST_FUNCTION(host, H5Tclose)), id_(id) {
    if (id < 0) throw std::runtime_error("cannot look into the datatype");
  }
  Type(const Type&) = delete;
  Type& operator=(const Type&) = delete;
  ~Type() { close_(id_); }

  size_t size() const { return HCOMPRESS_HOST_FUNCTION(host_, H5Tget_size)(id_); }
  std::vector<Field> fields() const { return fields_of(host_, id_); }

 private:
  const Host& host_;
  decltype(&H5Tclose) close_;
  hid_t id_;
};

std::vector<Field> compound_fields(const Host& host, hid_t type, size_t size) {
  std::vector<std::pair<size_t, unsigned>> by_offset(std::max(0, HCOMPRESS_HOST_FUNCTION(host, H5Tget_nmembers)(type)));
  for (unsigned m = 0; m < by_offset.size(); ++m) {
    by_offset[m] = {HCOMPRESS_HOST_FUNCTION(host, H5Tget_member_offset)(type, m), m};
  }
  std::ranges::sort(by_offset);
  std::vector<Field> fields;
  size_t covered = 0;
  const auto pad_to = [&](size_t offset) {
    if (offset > covered) fields.push_back(field_of(Kind::bytes, offset - covered, false, 1));
    covered = offset;
  };
  for (const auto& [offset, index] : by_offset) {
    const Type member(host, HCOMPRESS_HOST_FUNCTION(host, H5Tget_member_type)(type, index));
    if (offset < covered || offset + member.size() > size) continue;
    pad_to(offset);
    std::ranges::copy(member.fields(), std::back_inserter(fields));
    covered += member.size();
  }
  pad_to(size);
  return fields;
}

bool is_ieee(const Host& host, hid_t type, size_t size) {
  if (size != 2 && size != 4 && size != 8) return false;
  const size_t exponent_bits = size == 2 ? 5 : (size == 4 ? 8 : 11);
  const size_t mantissa_bits = 8 * size - 1 - exponent_bits;
  size_t sign = 0;
  std::pair<size_t, size_t> exponent;
  std::pair<size_t, size_t> mantissa;
  const H5T_order_t order = HCOMPRESS_HOST_FUNCTION(host, H5Tget_order)(type);
  return (order == H5T_ORDER_LE || order == H5T_ORDER_BE) &&
         HCOMPRESS_HOST_FUNCTION(host, H5Tget_fields)(type, &sign, &exponent.first, &exponent.second, &mantissa.first,
                                                      &mantissa.second) >= 0 &&
         sign == 8 * size - 1 && exponent == std::pair(mantissa_bits, exponent_bits) &&
         mantissa.second == mantissa_bits && HCOMPRESS_HOST_FUNCTION(host, H5Tget_norm)(type) == H5T_NORM_IMPLIED &&
         HCOMPRESS_HOST_FUNCTION(host, H5Tget_ebias)(type) == (size_t{1} << (exponent_bits - 1)) - 1;
}

// Arrays, complex numbers and enumerations: one or more of a base type.
std::vector<Field> repeated_fields(const Host& host, hid_t type, size_t size) {
  const Type base(host, HCOMPRESS_HOST_FUNCTION(host, H5Tget_super)(type));
  std::vector<Field> once = base.fields();
  const size_t times = size / base.size();
  if (size % base.size() != 0 || (once.size() > 1 && times * once.size() > kMostRepeatedFields)) {
    return {field_of(Kind::bytes, size, false, 1)};
  }
  if (once.size() == 1) {
    once[0].count *= times;
    return once;
  }
  std::vector<Field> fields;
  for (size_t i = 0; i < times; ++i) fields.insert(fields.end(), once.begin(), once.end());
  return fields;
}

}  // namespace

std::vector<Field> fields_of(const Host& host, hid_t type) {
  const size_t size = HCOMPRESS_HOST_FUNCTION(host, H5Tget_size)(type);
  if (size == 0) throw std::runtime_error("cannot read the size of the datatype");
  const auto number = [&](Kind kind) {
    return std::vector{field_of(kind, size, HCOMPRESS_HOST_FUNCTION(host, H5Tget_order)(type) == H5T_ORDER_BE, 1)};
  };
  switch (static_cast<int>(HCOMPRESS_HOST_FUNCTION(host, H5Tget_class)(type))) {
    case H5T_INTEGER:
      return number(HCOMPRESS_HOST_FUNCTION(host, H5Tget_sign)(type) == H5T_SGN_NONE ? Kind::unsigned_integer
                                                                                     : Kind::signed_integer);
    case H5T_BITFIELD:
      return number(Kind::unsigned_integer);
    case H5T_FLOAT:
      // Rounding would misread any other, such as bfloat16.
      return number(is_ieee(host, type, size) ? Kind::floating : Kind::unsigned_integer);
    case H5T_STRING:
      return {field_of(Kind::text, size, false, 1)};
    case H5T_COMPOUND:
      return compound_fields(host, type, size);
    case H5T_ARRAY:
    case H5T_ENUM:
    case kComplexClass:
      return repeated_fields(host, type, size);
    default:
      return {field_of(Kind::bytes, size, false, 1)};
  }
}

void protect_dataset_fill(const Host& host, hid_t dcpl, hid_t type, Parameters& parameters) {
  const codecs::Layout& layout = parameters.layout;
  if (std::ranges::count(layout.fields, codecs::Kind::floating, &codecs::Field::kind) == 0) return;
  H5D_fill_value_t status{};
  Buffer element(layout.element_size());
  if (HCOMPRESS_HOST_FUNCTION(host, H5Pfill_value_defined)(dcpl, &status) < 0 ||
      (status == H5D_FILL_VALUE_USER_DEFINED &&
       HCOMPRESS_HOST_FUNCTION(host, H5Pget_fill_value)(dcpl, type, element.data()) < 0)) {
    throw std::runtime_error("cannot read the dataset's fill value");
  }
  // The default is zero, which is on every grid.
  if (status != H5D_FILL_VALUE_USER_DEFINED) return;
  engine::Accuracy& accuracy = parameters.options.accuracy;
  Buffer memory;
  for (const codecs::Part& part : codecs::parts_of(layout.fields)) {
    if (part.type.kind != codecs::Kind::floating) continue;
    const codecs::Plane plane = codecs::gather(part, element, element.size(), memory);
    for (size_t i = 0; i < plane.count; ++i) {
      accuracy.protect(engine::float_at(plane.data + i * plane.width, plane.width), &engine::Accuracy::dataset_fills);
      accuracy.validate();
    }
  }
}

bool could_be_heap_references(ByteView chunk) {
  // Each is a length, the address of a heap and a 16-bit index in it. As floats, the index would be a denormal number.
  constexpr size_t kReferenceSize = 16;
  if (chunk.size() % kReferenceSize != 0) return false;
  uint32_t indices = 0;
  for (size_t end = kReferenceSize; end <= chunk.size() && indices <= UINT16_MAX; end += kReferenceSize) {
    indices |= load<uint32_t>(&chunk[end - sizeof indices]);
  }
  return indices > 0 && indices <= UINT16_MAX;
}

}  // namespace hcompress::filter
