attest_layer(reference)

find_library(ATTEST_XXHASH xxhash REQUIRED)
target_link_libraries(attest_reference
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE ${ATTEST_XXHASH} OpenMP::OpenMP_CXX)
