// Reading the words that users type into environment variables.
#pragma once

#include <cstdlib>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kdispatch/base/fail.hpp"

namespace kdispatch::detail {

/// Returns `word` in lower case, without white space, `-` and `_`.
inline std::string folded(std::string_view word) {
  std::string result;
  for (const char letter : word) {
    if (std::string_view(" \t\r\n-_").find(letter) != std::string_view::npos) continue;
    result += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return result;
}

/// The variable without outer spaces; empty when it is unset.
inline std::string_view environment(const char* variable) {
  const char* const value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  const std::string_view text = value != nullptr ? value : "";
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

/// Returns the index of `word` in `names`, or fails with a list of the valid words.
[[gnu::cold]] inline std::size_t parse_word(const char* variable, std::string_view word,
                                            std::span<const std::string_view> names) {
  std::string valid;
  for (std::size_t place = 0; place < names.size(); ++place) {
    if (folded(names[place]) == folded(word)) return place;
    valid.append(place == 0 ? "" : ", ").append(names[place]);
  }
  fail(variable, ": unknown word '", word, "'; the valid ones are ", valid);
}

/// The items of a list separated by commas, without the empty ones.
inline std::vector<std::string_view> list_items(std::string_view list) {
  std::vector<std::string_view> items;
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    if (!folded(item).empty()) items.push_back(item);
    list.remove_prefix(item.size() < list.size() ? item.size() + 1 : item.size());
  }
  return items;
}

}  // namespace kdispatch::detail
