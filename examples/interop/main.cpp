// kdispatch on Eigen's matrices, in place: a dense layer that writes into a block of a larger one.
#include <Eigen/Core>
#include <iostream>
#include <kdispatch/kdispatch.hpp>

namespace kd = kdispatch;

int main() {
  const Eigen::MatrixXf x = Eigen::MatrixXf::Random(4, 64);
  const Eigen::MatrixXf weights = Eigen::MatrixXf::Random(3, 64);  // a row for each output
  const Eigen::VectorXf bias = Eigen::VectorXf::Random(3);
  Eigen::MatrixXf features = Eigen::MatrixXf::Zero(4, 5);

  // Either storage order, a transpose, a block and a vector are all just strides.
  kd::matmul(kd::view(x), kd::view(weights.transpose()), kd::view(features.rightCols(3)),
             {.bias = kd::view(bias), .activation = kd::Activation::Relu});

  const Eigen::MatrixXf expected =
      ((x * weights.transpose()).rowwise() + bias.transpose()).cwiseMax(0);
  const float difference = (features.rightCols(3) - expected).cwiseAbs().maxCoeff();
  std::cout << features << "\nlargest difference from Eigen's own result: " << difference << '\n';
  return difference < 1e-4F ? 0 : 1;
}
