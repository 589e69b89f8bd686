/* Takes the place of daemon/series/version.c, to make a welfordd of a later release. */
#include "daemon/series/version.h"

const char release_version[] = "99.0";
const uint32_t tree_version = TREE_VERSION + TREE_STEP;
