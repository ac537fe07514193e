// How a contestant talks to run.py: a case comes as a line of `key=value` words on standard input,
// and each result leaves as a line of JSON on standard output. A last line says that it is done.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace bench {

using Index = std::int64_t;

class Case {
 public:
  explicit Case(const std::string& line);

  bool has(const std::string& key) const { return fields_.contains(key); }

  // Each throws if the line lacks the key.
  const std::string& text(const std::string& key) const;
  double real(const std::string& key) const { return std::stod(text(key)); }
  Index integer(const std::string& key) const { return std::stoll(text(key)); }
  bool flag(const std::string& key) const { return integer(key) != 0; }

  int threads() const { return static_cast<int>(integer("threads")); }

  void report_time(const std::string& method, double seconds) const;
  void report_rate(const std::string& method, double per_second) const;
  void report_error(const std::string& method, double relative_rms) const;
  // What is not a time: "perplexity", "divergence", "memory", a simulated balance, or
  // "weight_bytes" as stored.
  void report_figure(const std::string& name, double value) const;
  void report_failure(const std::string& method, const std::string& reason) const;

 private:
  void report(const std::string& method, const std::string& key, const std::string& value) const;

  std::map<std::string, std::string> fields_;
};

// A contestant's main(): announces its version, then hands it every case. It passes on a case that
// it has no kernel for by reporting nothing.
int serve(const std::string& version, const std::function<void(const Case&)>& run);

}  // namespace bench
