# `cmake --install`, find_package(attest) and the .deb.
add_library(attest::attest ALIAS attest_bundles)
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# A wheel takes the components `runtime` and `judge`.
install(TARGETS attest COMPONENT runtime)
install(DIRECTORY bundles/golden tools/templates DESTINATION ${CMAKE_INSTALL_DATADIR}/attest COMPONENT runtime
        PATTERN "*pp" EXCLUDE)
function(attest_install_known file engine)
  install(FILES ${file} DESTINATION ${CMAKE_INSTALL_DATADIR}/attest/known RENAME ${engine}.json COMPONENT runtime)
endfunction()
foreach(engine aiter cudnn)
  attest_install_known(kernels/engines/${engine}/known.json ${engine})
endforeach()
foreach(engine aiter-triton-decode aiter-triton-mha aiter-triton-unified aotriton flydsl pytorch vllm)
  attest_install_known(tools/python/attest/adapters/${engine}-known.json ${engine})
endforeach()
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT runtime)
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT runtime)

install(TARGETS attest_reference attest_oracles attest_bundles)
install(DIRECTORY reference oracles bundles DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/attest
        FILES_MATCHING PATTERN "*.hpp")
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/attest)
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/attestConfig.cmake.in attestConfig.cmake
  INSTALL_DESTINATION ${config_folder} PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(attestConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/attestConfig.cmake ${PROJECT_BINARY_DIR}/attestConfigVersion.cmake
        DESTINATION ${config_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The attest contributors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Reference and differential testing for attention kernels")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libfmt-dev, libgtest-dev, libxxhash-dev, nlohmann-json3-dev")
set(CPACK_STRIP_FILES ON)
include(CPack)
