# The .deb and the tarball; scripts/package builds them.
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_NAME uct-ud)
set(CPACK_PACKAGE_CONTACT "The uct_ud developers")
set(CPACK_PACKAGE_DESCRIPTION "The library with its C and C++ headers, and the tools ud_perf, ud_info and ud_stat.")
set(CPACK_PACKAGE_FILE_NAME uct-ud-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ibverbs-providers)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libibverbs-dev)

include(CPack)
