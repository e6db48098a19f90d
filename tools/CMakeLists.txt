if(UCTUD_INSTALL)
    install(FILES wireshark/uctud.lua DESTINATION ${CMAKE_INSTALL_DATADIR}/uct_ud/wireshark)
endif()
