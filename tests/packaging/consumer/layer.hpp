#pragma once

#include <kdispatch/kdispatch.hpp>

/// y = relu(x * weights).
void layer(kdispatch::View<const float, 2> x, kdispatch::View<const float, 2> weights,
           kdispatch::View<float, 2> y);

/// Causal attention of one head, in which all scores are equal: a running mean of the rows of x.
void running_mean(kdispatch::View<const float, 4> x, kdispatch::View<float, 4> y);
