#include "daemon/series/version.h"

const char release_version[] = WELFORD_VERSION;
const uint32_t tree_version = TREE_VERSION;
