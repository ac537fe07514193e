#include "harness/case.hpp"

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <thread>

namespace bench {
namespace {

std::string json(std::string text) {
  const auto is_unprintable = [](unsigned char letter) { return letter < ' ' || letter > '~'; };
  std::replace_if(text.begin(), text.end(), is_unprintable, ' ');
  std::ostringstream out;
  out << std::quoted(text);
  return out.str();
}

std::string json(double number) {
  std::ostringstream out;
  out << number;
  return out.str();
}

}  // namespace

Case::Case(const std::string& line) {
  std::istringstream words(line);
  for (std::string word; words >> word;) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos) throw std::invalid_argument("not key=value: " + word);
    fields_[word.substr(0, equals)] = word.substr(equals + 1);
  }
}

const std::string& Case::text(const std::string& key) const {
  const auto field = fields_.find(key);
  if (field == fields_.end()) throw std::invalid_argument("the case has no field " + key);
  return field->second;
}

void Case::report_time(const std::string& method, double seconds) const {
  report(method, "seconds", json(seconds));
}

void Case::report_rate(const std::string& method, double per_second) const {
  report(method, "rate", json(per_second));
}

void Case::report_error(const std::string& method, double relative_rms) const {
  report(method, "error", json(relative_rms));
}

void Case::report_figure(const std::string& name, double value) const {
  report("", name, json(value));
}

void Case::report_failure(const std::string& method, const std::string& reason) const {
  report(method, "failure", json(reason));
}

void Case::report(const std::string& method, const std::string& key,
                  const std::string& value) const {
  std::cout << "{\"case\": " << json(text("case")) << ", \"method\": " << json(method) << ", "
            << json(key) << ": " << value << "}" << std::endl;
}

int serve(const std::string& version, const std::function<void(const Case&)>& run) {
  std::cout << "{\"version\": " << json(version) << "}" << std::endl;
  // OpenBLAS's pool spins for about 0.1 s once loaded, taking cores from whoever links it.
  const auto settled = std::chrono::steady_clock::now() + std::chrono::milliseconds(150);
  for (std::string line; std::getline(std::cin, line);) {
    const Case spec(line);
    if (spec.threads() > 1) std::this_thread::sleep_until(settled);
    try {
      run(spec);
    } catch (const std::exception& error) {
      spec.report_failure("setup", error.what());
    }
    std::cout << "\n{\"done\": true}" << std::endl;  // a library may have left a line open
  }
  return 0;
}

}  // namespace bench
