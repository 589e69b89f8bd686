/* What the options of scraping give. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/scrape/target.h"

struct scrape_settings {
    targets_t targets;
    int64_t interval_ms, timeout_ms;
    struct config_patterns only, skip;
    char *ca_file, *password; /* NULL: none */
};
