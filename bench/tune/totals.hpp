// Tells a row of totals from a layer that happens to be called "sum".
#pragma once

#include <algorithm>
#include <array>
#include <kdispatch/tune/fields.hpp>
#include <map>
#include <string>

#include "cells.hpp"
#include "problem.hpp"

namespace tuner {

class Totals {
 public:
  void add(kd::TunableProblem problem) {
    const auto add_field = [&]<class T>(const char* name, const T& size) {
      if constexpr (std::same_as<T, kd::Index>) {
        for (double& sum : sums_[name]) sum += static_cast<double>(size);
      }
    };
    std::visit([&](auto& one) { kd::detail::for_each_field(one, add_field); }, problem);
  }

  /// Whether the row is a total, which starts a new section. Throws if that cannot be told.
  bool closes_section(const Cells& cells, const Values& values) {
    const auto label = std::ranges::find_if(cells, [](const std::string& cell) {
      return word_of(cell) == "sum" || word_of(cell).find("total") != std::string::npos;
    });
    if (label == cells.end()) return false;
    Values sizes = values;
    std::erase_if(sizes, [](const auto& value) { return !is_digit(value.second[0]); });
    if (!adds_up(sizes, whole_table) && !adds_up(sizes, section)) {
      const std::string word = word_of(*label);
      if (word != "total" && word != "totals" && word != "subtotal" && word != "grandtotal")
        return false;
      if (!complete_ops(sizes).empty()) {
        kd::detail::fail("the row is called ", shown(*label),
                         ", but is not the sum of the rows above; rename it or put # before it");
      }
    }
    for (auto& [name, sums] : sums_) sums[section] = 0;
    return true;
  }

 private:
  static constexpr std::size_t whole_table = 0;
  static constexpr std::size_t section = 1;

  static std::string word_of(std::string_view cell) {
    return kd::detail::folded(trimmed(cell, "*:"));
  }

  bool adds_up(const Values& sizes, std::size_t span) const {
    return std::ranges::all_of(sizes, [&](const auto& size) {
      const auto& [name, text] = size;
      if (!is_required(name) || name == "image" || name == "filter") return true;
      const auto sums = sums_.find(name);
      const double sum = sums != sums_.end() ? sums->second[span] : 0;
      // The digits alone settle "4,000", which has two readings.
      std::string digits = text;
      std::erase_if(digits, [](char letter) { return !is_digit(letter); });
      return digits == std::to_string(static_cast<kd::Index>(std::min(sum, 0x1p62))) ||
             static_cast<double>(whole_number(name, text)) == sum;
    });
  }

  std::map<std::string_view, std::array<double, 2>> sums_;
};

}  // namespace tuner
