#include "daemon/config/exposure.h"

bool exposure_allows(const struct config *config, const struct address *address,
                     const struct addrinfo *resolved, struct error *error)
{
    while (resolved && address_is_loopback(resolved->ai_addr))
        resolved = resolved->ai_next;
    if (!resolved)
        return true;
    char text[ADDRESS_TEXT_SIZE];
    address_format(address, text);
    if (address == &config->statsd)
        return config->trusted_network ||
               error_set(error, REASON(BAD_REQUEST),
                         "--statsd %s is not a loopback address, and StatsD has neither TLS nor "
                         "tokens. Give --trusted-network if all who can reach it may push",
                         text);
    const char *flag = address == &config->http ? "--http" : "--listen";
    if (config->tokens_file && !config->tls_cert)
        return error_set(error, REASON(BAD_REQUEST),
                         "%s %s is not a loopback address, and tokens never cross a network in "
                         "plain text. Add --tls-cert and --tls-key, or give --trusted-network in "
                         "place of --tokens",
                         flag, text);
    return config->trusted_network || config->tokens_file ||
           error_set(error, REASON(BAD_REQUEST),
                     "%s %s is not a loopback address. Either use TLS with tokens (--tls-cert, "
                     "--tls-key and --tokens), or give --trusted-network if all who can reach it "
                     "may read, push and delete",
                     flag, text);
}

static bool check_one(const struct config *config, const struct address *address,
                      struct error *error)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    if (address->port == 0 || getaddrinfo(address->host, NULL, &hints, &found) != 0)
        return true;
    bool allowed = exposure_allows(config, address, found, error);
    freeaddrinfo(found);
    return allowed;
}

bool exposure_check(const struct config *config, struct error *error)
{
    return check_one(config, &config->listen, error) && check_one(config, &config->http, error) &&
           check_one(config, &config->statsd, error);
}
