#include "config/words.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace hcompress::config {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

// An abbreviation, or a word with a tail, is nearer than its edit distance says.
size_t distance(std::string_view word, std::string_view choice) {
  const size_t edits = edit_distance(word, choice);
  const bool overlaps = word.size() > 2 && (choice.find(word) != choice.npos || word.find(choice) != word.npos);
  return overlaps ? std::min<size_t>(edits, 2) : edits;
}

}  // namespace

std::string_view trimmed(std::string_view text, std::string_view outer) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(outer)));
  return text.substr(0, text.find_last_not_of(outer) + 1);
}

std::string canonical(std::string_view word) {
  std::string result(trimmed(word));
  for (char& letter : result) {
    // Not std::tolower, which follows the host program's locale.
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    if (letter == '-' || letter == ' ') letter = '_';
  }
  return result;
}

size_t choose(std::string_view word, const Names& choices, std::string_view what) {
  const std::string wanted = canonical(word);
  const auto nearest = std::ranges::min_element(choices, {}, [&](auto choice) { return distance(wanted, choice); });
  if (*nearest == wanted) return nearest - choices.begin();

  std::string message = "unknown " + std::string(what) + " '" + std::string(word) + "'; the nearest is '" +
                        std::string(*nearest) + "' (valid: ";
  for (const std::string_view choice : choices) message.append(choice).append(choice == choices.back() ? ")" : ", ");
  throw std::invalid_argument(message);
}

}  // namespace hcompress::config
