#pragma once
#include <cstdlib>
#define KNOB(name, usual)                                                           \
    ([] {                                                                           \
        static const double v =                                                     \
            std::getenv("K_" #name) ? std::atof(std::getenv("K_" #name)) : (usual); \
        return v;                                                                   \
    }())
