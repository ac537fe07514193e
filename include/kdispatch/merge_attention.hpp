#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include "kdispatch/detail/attention/merge.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// From two results of `sdpa` for the same queries on different keys, each with its `log_sum_exp`,
/// gives those for all the keys. The outputs may be exactly those of either part.
template <detail::AnyDispatcher D>
void merge_attention(const D& dispatcher, const View<const float, 4>& a,
                     const View<const float, 3>& a_log_sum_exp, const View<const float, 4>& b,
                     const View<const float, 3>& b_log_sum_exp, const View<float, 4>& out,
                     const View<float, 3>& log_sum_exp) {
  detail::run_merge(detail::Call(dispatcher), {a, a_log_sum_exp}, {b, b_log_sum_exp},
                    {out, log_sum_exp});
}

template <detail::DefaultDispatcher D = Dispatcher<>>
void merge_attention(const View<const float, 4>& a, const View<const float, 3>& a_log_sum_exp,
                     const View<const float, 4>& b, const View<const float, 3>& b_log_sum_exp,
                     const View<float, 4>& out, const View<float, 3>& log_sum_exp) {
  merge_attention(D{}, a, a_log_sum_exp, b, b_log_sum_exp, out, log_sum_exp);
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
