#include <array>
#include <nlohmann/json.hpp>
#include <sstream>

#include "engine/inference/inference.h"

namespace hcompress::engine {
namespace {

using namespace std::string_view_literals;
using Json = nlohmann::json;

constexpr size_t kWindow = 8192;
constexpr std::string_view kSpaces = " \t\r\n";

bool has_compressed_signature(std::string_view head) {
  constexpr std::array kSignatures{
      "\x1f\x8b\x08"sv,        // gzip
      "\x28\xb5\x2f\xfd"sv,    // zstd
      "\x04\x22\x4d\x18"sv,    // lz4
      "\xfd\x37zXZ\0"sv,       // xz
      "7z\xbc\xaf\x27\x1c"sv,  // 7-Zip
      "PK\x03\x04"sv,          // zip
      "\x89PNG\r\n"sv,         // PNG
      "\xff\xd8\xff"sv,        // JPEG
  };
  const bool bzip2 = head.size() > 10 && head.starts_with("BZh") && head.substr(4).starts_with("1AY&SY");
  return bzip2 || std::ranges::any_of(kSignatures, [&](auto signature) { return head.starts_with(signature); });
}

// Every byte value is about as common as any other, as in deflate's output or in random bytes.
bool is_noise(std::string_view window) {
  if (window.size() < 1024) return false;
  std::array<size_t, 256> counts{};
  for (const char byte : window) ++counts[static_cast<uint8_t>(byte)];
  double collisions = 0;
  for (const size_t count : counts) collisions += count * (count - 1.0);
  return collisions / (window.size() * (window.size() - 1.0)) < 1.15 / 256;
}

// ASCII or UTF-8, with a stray byte or two: a window may cut a letter, and old files have Latin-1 accents.
bool is_text(std::string_view window) {
  const auto is_control = [](uint8_t byte) {
    return byte < ' ' && kSpaces.find(static_cast<char>(byte)) == kSpaces.npos;
  };
  const size_t strays = 4 * std::ranges::count_if(window, is_control);
  const size_t most = window.size() / 50;
  // What is not UTF-8 is either left out, or becomes the three bytes of U+FFFD.
  const auto length = [&](Json::error_handler_t invalid) { return Json(window).dump(-1, ' ', false, invalid).size(); };
  using enum Json::error_handler_t;
  return strays <= most && strays + (length(replace) - length(ignore)) / 3 <= most;
}

// One value or several, as in JSON Lines. The window may end anywhere in them.
bool is_json(std::string_view head) {
  head.remove_prefix(std::min(head.find_first_not_of(kSpaces), head.size()));
  if (!head.starts_with('{') && !head.starts_with('[')) return false;
  std::istringstream text{std::string(head)};
  try {
    for (Json value;;) text >> value;
  } catch (const Json::exception&) {
    return text.eof();
  }
}

// Nearly all lines have the same number of separators outside quotes; a title or comment may differ.
bool is_table(std::string_view head, char separator) {
  std::vector<size_t> counts;
  size_t count = 0;
  bool quoted = false;
  for (const char letter : head) {
    if (letter == '"') quoted = !quoted;
    if (quoted) continue;
    if (letter == separator) ++count;
    if (letter == '\n') counts.push_back(std::exchange(count, 0));
  }
  if (counts.size() < 2) return false;
  std::ranges::sort(counts);
  const size_t usual = counts[counts.size() / 2];
  return usual > 0 && std::ranges::count(counts, usual) >= 0.8 * counts.size();
}

}  // namespace

std::string_view name(Format format) {
  return std::array{"binary"sv, "text"sv, "csv"sv, "json"sv, "compressed"sv}[static_cast<size_t>(format)];
}

Format infer_format(ByteView bytes) {
  const std::string_view all(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  std::string_view head = all.substr(0, kWindow);
  const std::string_view middle = all.substr(all.size() / 2, kWindow);
  if (has_compressed_signature(head) || (is_noise(head) && is_noise(middle))) return Format::compressed;
  if (all.empty() || !is_text(head) || !is_text(middle)) return Format::binary;
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  if (is_json(head)) return Format::json;
  return std::ranges::any_of(",;\t|"sv, [&](char one) { return is_table(head, one); }) ? Format::csv : Format::text;
}

}  // namespace hcompress::engine
