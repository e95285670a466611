attest_layer(reference)

find_library(ATTEST_XXHASH xxhash REQUIRED)
target_link_libraries(attest_reference
  PUBLIC ${ATTEST_FMT} nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE ${ATTEST_XXHASH})
