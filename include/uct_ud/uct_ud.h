// The whole C++ API.
#pragma once

#include "uct_ud/device.h"
#include "uct_ud/domain.h"
#include "uct_ud/iface.h"
#include "uct_ud/listener.h"
#include "uct_ud/worker.h"
