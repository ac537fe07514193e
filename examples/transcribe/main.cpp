// Answers each line of JSON on stdin with one on stdout:
// - The first gives the weights' type and the rules, and gets {} once the model is read.
// - {"listen": true}, followed by a window's log-mel spectrogram as raw floats, [frames, mels],
//   gets an `Impression`.
// - {"decode": DecodeOptions} gets a `Text` for the last window.
#include <nlohmann/json.hpp>

#include <exception>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/json.hpp"
#include "transcribe/transcript.hpp"

namespace {

using namespace examples::transcribe;

void read_window(std::vector<float>& window) {
  std::cin.read(reinterpret_cast<char*>(window.data()), std::ssize(window) * Index{sizeof(float)});
  if (!std::cin) throw std::runtime_error("the spectrogram is cut short");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: kdispatch_transcribe MODEL_FOLDER < REQUESTS\n";
    return 2;
  }
  std::string line;
  std::getline(std::cin, line);
  const nlohmann::json settings = examples::parse_object(line);
  Whisper whisper(argv[1], examples::weight_type_named(settings.at("weights")),
                  kdispatch::Config::from_env());
  const Index frames = whisper.window_frames();
  if (frames != 3000) throw std::runtime_error("max_source_positions is not 1500, as 30 s need");
  const Index mels = whisper.model().mels;
  std::vector<float> window(frames * mels);
  Transcript transcript(whisper, settings.at("rules"), kdispatch::view(window, {frames, mels}));
  std::cout << "{}" << std::endl;

  while (std::getline(std::cin, line)) {
    const nlohmann::json request = examples::parse_object(line);
    if (request.contains("listen")) {
      read_window(window);
      std::cout << nlohmann::json(transcript.listen()) << std::endl;
    } else {
      std::cout << nlohmann::json(transcript.decode(request.at("decode"))) << std::endl;
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "transcribe: " << error.what() << '\n';
  return 1;
}
