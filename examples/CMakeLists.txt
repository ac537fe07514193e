find_package(nlohmann_json 3 REQUIRED)

# Link this to include the models and their readers: "minilm/minilm.hpp", "support/safetensors.hpp".
add_library(kdispatch_example_support INTERFACE)
target_include_directories(kdispatch_example_support INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(kdispatch_example_support INTERFACE
  kdispatch::compiled nlohmann_json::nlohmann_json)
