#include "daemon/app/protocols.h"

/* One row for each protocol. --help lists their options in this order, and the log names the port
 * of the first. */
#define TABLE(ROW)                                                                                 \
    ROW(native_protocol)                                                                           \
    ROW(http_protocol)                                                                             \
    ROW(statsd_protocol)                                                                           \
    ROW(otlp_protocol)                                                                             \
    ROW(host_protocol)                                                                             \
    ROW(scrape_protocol)                                                                           \
    ROW(influx_protocol)                                                                           \
    ROW(graphite_protocol)                                                                         \
    /* the end of the table */

#define DECLARATION(name) extern const struct protocol name;
#define ADDRESS(name) &(name),
#define OPTIONS(name) &(name).options,

TABLE(DECLARATION)

const struct protocol *const protocols[] = {TABLE(ADDRESS) NULL};

enum config_outcome protocols_read_config(struct config *config, int argc, char **argv,
                                          struct error *error)
{
    static const struct option_table *const tables[] = {TABLE(OPTIONS) NULL};
    return config_read(config, tables, argc, argv, error);
}
