# Install rules. The installed tree can be moved: it names no absolute path.
include(CMakePackageConfigHelpers)

install(TARGETS uct_ud uct_ud_static EXPORT uct_ud INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/uct_ud TYPE INCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/uct_ud)
install(EXPORT uct_ud NAMESPACE uct_ud:: FILE uct_ud-targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(uct_ud-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/uct_ud-config.cmake ${PROJECT_BINARY_DIR}/uct_ud-config-version.cmake
        DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/uct_ud.pc.in uct_ud.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/uct_ud.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(UCTUD_BUILD_TOOLS)
    file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    foreach(folder bench/ud_perf tools/ud_info tools/ud_stat)
        cmake_path(GET folder FILENAME tool)
        set_target_properties(${tool} PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
        install(TARGETS ${tool})
        install(FILES ${folder}/${tool}.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
    endforeach()
    install(DIRECTORY tools/wireshark DESTINATION ${CMAKE_INSTALL_DATADIR}/uct_ud
            FILES_MATCHING PATTERN *.lua)
endif()

install(FILES README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN build EXCLUDE)
