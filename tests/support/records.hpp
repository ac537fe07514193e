#pragma once

#include <fstream>
#include <iterator>
#include <kdispatch/kdispatch.hpp>
#include <span>
#include <string>
#include <vector>

#include "support/guarded_memory.hpp"

namespace support {

/// The saved weights that follow each other in a file.
inline std::vector<Bytes> records_in(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  const std::vector<char> all(std::istreambuf_iterator<char>(file), {});
  std::vector<Bytes> records;
  for (auto rest = std::as_bytes(std::span(all)); !rest.empty();) {
    const auto record = rest.first(kdispatch::saved_weights_size(rest));
    records.emplace_back(record.begin(), record.end());
    rest = rest.subspan(record.size());
  }
  return records;
}

}  // namespace support
