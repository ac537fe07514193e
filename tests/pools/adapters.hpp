// The adapters that docs/threads.md shows. Keep the two in step.
#pragma once

#ifdef _OPENMP
#include <omp.h>

struct OpenMpPool {
  int threads() const { return omp_get_max_threads(); }

  template <class Body>
  void run(int count, const Body& body) const {
#pragma omp parallel for schedule(static, 1)
    for (int i = 0; i < count; ++i) body(i);
  }
};
#endif

#if __has_include(<unsupported/Eigen/CXX11/ThreadPool>)
#include <unsupported/Eigen/CXX11/ThreadPool>

struct EigenPool {
  Eigen::ThreadPoolInterface& pool;

  // One of the pool's own threads must not wait for the pool, so its calls stay serial.
  int threads() const { return pool.CurrentThreadId() < 0 ? pool.NumThreads() : 1; }

  template <class Body>
  void run(int count, const Body& body) const {
    Eigen::Barrier done(count - 1);
    const auto task = [&](int i) {
      body(i);
      done.Notify();
    };
    for (int i = 1; i < count; ++i) pool.Schedule([&task, i] { task(i); });
    body(0);
    done.Wait();
  }
};
#endif
