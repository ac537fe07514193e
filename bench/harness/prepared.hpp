// The files that models/prepare.py writes.
#pragma once

#include <filesystem>
#include <istream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "harness/case.hpp"

namespace bench {

// Contestants run in the build folder.
inline std::filesystem::path model_folder(const Case& spec) {
  return std::filesystem::path("models") / spec.text("model");
}

inline std::filesystem::path gguf_file(const Case& spec) {
  return model_folder(spec) / (spec.text("weights") + ".gguf");
}

template <class T>
std::vector<T> read_line(std::istream& file) {
  std::string line;
  std::getline(file, line);
  std::istringstream numbers(line);
  return {std::istream_iterator<T>(numbers), std::istream_iterator<T>()};
}

}  // namespace bench
