// Reads a normalised image on stdin, as 224 x 224 x 3 raw floats, and writes its logits as JSON.
#include <nlohmann/json.hpp>

#include <exception>
#include <iostream>
#include <stdexcept>
#include <vector>

#include "classify/resnet.hpp"

using examples::classify::ResNet;

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) {
    std::cerr << "usage: kdispatch_classify MODEL_FOLDER [f32|int8] < PIXELS\n";
    return 2;
  }
  ResNet model(argv[1], kdispatch::Config::from_env(),
               examples::weight_type_named(argc == 3 ? argv[2] : "f32"));
  std::vector<float> pixels(ResNet::input_size);
  std::cin.read(reinterpret_cast<char*>(pixels.data()), ResNet::input_size * sizeof(float));
  if (!std::cin || std::cin.peek() != EOF) throw std::runtime_error("expected 224x224x3 floats");
  const auto logits = model.classify(pixels);
  std::cout << nlohmann::json(std::vector(logits.begin(), logits.end())) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "classify: " << error.what() << '\n';
  return 1;
}
