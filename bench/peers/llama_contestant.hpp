// The main() of the programs that time llama.cpp.
#pragma once

#include <llama.h>

#include <iostream>

#include "harness/case.hpp"

namespace bench {

inline int serve_llama(void (*run)(const Case&)) {
  const auto log_errors = [](ggml_log_level level, const char* text, void* /*user_data*/) {
    if (level == GGML_LOG_LEVEL_ERROR) std::cerr << text;
  };
  llama_log_set(log_errors, nullptr);
  llama_backend_init();
  return serve(llama_print_system_info(), run);
}

}  // namespace bench
