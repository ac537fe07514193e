// Reads a line of JSON on stdin, and after it a log-mel spectrogram as raw floats, [frames, mels].
// Writes a line of JSON for each window: its tokens, their language, and the frames done so far.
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

std::vector<float> read_frames(Index mels) {
  std::vector<float> frames;
  std::vector<float> frame(mels);
  while (std::cin.read(reinterpret_cast<char*>(frame.data()), mels * Index{sizeof(float)}))
    frames.insert(frames.end(), frame.begin(), frame.end());
  if (std::cin.gcount() > 0) throw std::runtime_error("the last frame is cut short");
  return frames;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: kdispatch_transcribe MODEL_FOLDER < REQUEST_AND_FRAMES\n";
    return 2;
  }
  std::string line;
  std::getline(std::cin, line);
  const nlohmann::json request = examples::parse_object(line);
  Whisper whisper(argv[1], examples::precision_named(request.at("weights")),
                  kdispatch::Config::from_env());
  const Index mels = whisper.model().mels;
  const std::vector<float> frames = read_frames(mels);

  Transcript transcript(whisper, request.at("rules"),
                        kdispatch::view(frames, {std::ssize(frames) / mels, mels}));
  while (!transcript.is_complete()) {
    nlohmann::json reply{{"tokens", transcript.next_window()}};
    reply["languages"] = transcript.languages();
    reply["frames"] = transcript.frames_done();
    std::cout << reply << std::endl;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "transcribe: " << error.what() << '\n';
  return 1;
}
