#pragma once

#include <kdispatch/kdispatch.hpp>

/// y = relu(x * weights).
void layer(kdispatch::View<const float, 2> x, kdispatch::View<const float, 2> weights,
           kdispatch::View<float, 2> y);
