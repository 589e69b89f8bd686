#include "daemon/config/exposure.h"

#include "daemon/config/values.h"

bool exposure_allows(const struct config *config, const struct port *port,
                     const struct addrinfo *resolved, struct error *error)
{
    while (resolved && address_is_loopback(resolved->ai_addr))
        resolved = resolved->ai_next;
    if (!resolved)
        return true;
    char text[ADDRESS_TEXT_SIZE];
    address_format(&port->address, text);
    const char *flag = port->option->name;
    if (!port->option->table->is_securable)
        return config->trusted_network ||
               error_set(error, REASON(BAD_REQUEST),
                         "--%s %s is not a loopback address, and %s has neither TLS nor "
                         "tokens. Give --trusted-network if all who can reach it may push",
                         flag, text, port->option->table->title);
    if (config->tokens_file && !config->tls_cert)
        return error_set(error, REASON(BAD_REQUEST),
                         "--%s %s is not a loopback address, and tokens never cross a network in "
                         "plain text. Add --tls-cert and --tls-key, or give --trusted-network in "
                         "place of --tokens",
                         flag, text);
    return config->trusted_network || config->tokens_file ||
           error_set(error, REASON(BAD_REQUEST),
                     "--%s %s is not a loopback address. Either use TLS with tokens (--tls-cert, "
                     "--tls-key and --tokens), or give --trusted-network if all who can reach it "
                     "may read, push and delete",
                     flag, text);
}

bool exposure_check(const struct config *config, struct error *error)
{
    bool allowed = true;
    for (const struct config_option *option = config->options.at; allowed && option->name;
         option++) {
        if (option->type != &value_port && option->type != &value_port_or_off)
            continue;
        const struct port *port = option->field;
        struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
        if (port->address.port == 0 || getaddrinfo(port->address.host, NULL, &hints, &found) != 0)
            continue;
        allowed = exposure_allows(config, port, found, error);
        freeaddrinfo(found);
    }
    return allowed;
}
