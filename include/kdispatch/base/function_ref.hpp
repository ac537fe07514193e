#pragma once

namespace kdispatch::detail {

/// A non-owning reference to a callable. A function that takes one is compiled once, and not for
/// each type of callable.
template <class... Arguments>
class FunctionRef {
 public:
  template <class Body>
  FunctionRef(const Body& body)  // NOLINT(google-explicit-constructor)
      : body_(&body), call_([](const void* erased, Arguments... arguments) {
          (*static_cast<const Body*>(erased))(arguments...);
        }) {}

  void operator()(Arguments... arguments) const { call_(body_, arguments...); }

 private:
  const void* body_;
  void (*call_)(const void*, Arguments...);
};

}  // namespace kdispatch::detail
