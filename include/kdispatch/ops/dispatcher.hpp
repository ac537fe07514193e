// A dispatcher goes first in a call, like an execution policy.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "kdispatch/base/arguments.hpp"
#include "kdispatch/config/config.hpp"
#include "kdispatch/config/rules.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/plan/plan.hpp"
#include "kdispatch/plan/tuning_table.hpp"

namespace kdispatch {

/// Goes first in a call, and steers it by a config that is known when compiling. A bad config
/// does not compile, and a path that it rules out is not instantiated.
/// `table` is the address of a constexpr `StaticTuningTable`.
template <Config config_value = Config{}, auto table = nullptr, class Pool = detail::NoPool>
class Dispatcher : public detail::DispatcherTag {
#define KDISPATCH_ASSERT(condition, message) static_assert(condition, "kdispatch: " message);
  KDISPATCH_CONFIG_RULES(KDISPATCH_ASSERT, config_value)
#undef KDISPATCH_ASSERT

 public:
  /// The config that steers its calls.
  static constexpr const Config& config() { return detail::stored_config<config_value>; }
  /// The tuning table, if the dispatcher has one.
  static constexpr const auto& tuning() requires(!std::is_null_pointer_v<decltype(table)>) {
    return *table;
  }

  /// What a call would do on this machine.
  template <class Problem>
  auto plan(const Problem& problem) const {
    detail::check_problem(problem);
    return detail::Call(*this).plan(problem);
  }

  /// A copy that runs its calls on `pool`, which it borrows. A pool has `threads()`, and
  /// `run(count, body)`: that calls `body(i)` once for each i below `count`, in any order, on any
  /// threads or on one, and returns when all are done.
  template <class ThreadPool>
  auto on(ThreadPool& pool) const {
    Dispatcher<config_value, table, detail::UserPool> copy;
    copy.pool_ = detail::UserPool(std::addressof(pool));
    return copy;
  }

 private:
  template <Config, auto, class>
  friend class Dispatcher;
  friend struct detail::Access;

#if __has_cpp_attribute(no_unique_address)  // clang-cl lacks it
  [[no_unique_address]]
#endif
  Pool pool_{};
};

/// Goes first in a call, and steers it by a config that is known only when running.
class RuntimeDispatcher : public detail::DispatcherTag {
 public:
  /// Uses `Config{}` and no tuning table.
  RuntimeDispatcher() = default;

  /// Uses `config`, and `table` for the problems that it lists. Throws `Error` for a bad config.
  explicit RuntimeDispatcher(const Config& config, TuningTable table = {})
      : config_(config), table_(std::move(table)) {
    detail::check_config(config);
  }

  /// The config that steers its calls.
  const Config& config() const { return config_; }
  /// The tuning table, which may be empty.
  const TuningTable& tuning() const { return table_; }

  /// What a call would do on this machine.
  template <class Problem>
  auto plan(const Problem& problem) const {
    detail::check_problem(problem);
    return detail::Call(*this).plan(problem);
  }

  /// A copy that runs its calls on `pool`, which it borrows. `Dispatcher::on` says what a pool is.
  template <class ThreadPool>
  RuntimeDispatcher on(ThreadPool& pool) const {
    RuntimeDispatcher copy = *this;
    copy.pool_ = detail::UserPool(std::addressof(pool));
    return copy;
  }

 private:
  friend struct detail::Access;

  Config config_;
  TuningTable table_;
  detail::UserPool pool_;
};

namespace detail {
/// A call without a dispatcher is a template only so that it is compiled only when called.
template <class D>
concept DefaultDispatcher = std::same_as<D, Dispatcher<>>;
using Serial = Dispatcher<Config{.max_threads = 1}>;
}  // namespace detail

}  // namespace kdispatch
