// The main() of a program that measures kdispatch against itself. driver/sections.py runs it.
#pragma once

#include <iostream>
#include <kdispatch/kdispatch.hpp>
#include <span>
#include <string_view>

namespace bench {

struct Section {
  std::string_view name;
  void (*report)();
};

// With no argument it prints what it runs on and the names of its sections, a line each. With a
// name it prints that section in Markdown.
inline int serve_sections(std::span<const Section> sections, int argc, char** argv) {
  if (argc == 1) {
    std::cout << "kdispatch " << BENCH_KDISPATCH_VERSION << "; " << kdispatch::Machine::detect()
              << '\n';
    for (const Section& section : sections) std::cout << section.name << '\n';
    return 0;
  }
  for (const Section& section : sections) {
    if (argc != 2 || section.name != argv[1]) continue;
    section.report();
    return 0;
  }
  std::cerr << "expected the name of one section, or no argument to list them\n";
  return 2;
}

}  // namespace bench
