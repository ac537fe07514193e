#pragma once

namespace kdispatch::detail {

/// A borrowed `void(int worker)`.
class WorkerBody {
 public:
  template <class Body>
  explicit WorkerBody(const Body& body)
      : body_(&body),
        call_([](const void* erased, int worker) { (*static_cast<const Body*>(erased))(worker); }) {
  }

  void operator()(int worker) const { call_(body_, worker); }

 private:
  const void* body_;
  void (*call_)(const void*, int);
};

}  // namespace kdispatch::detail
