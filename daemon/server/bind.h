/* Binds the HOST:PORT of a setting. A name stands for all of its addresses, since a client may use
 * any of them. */
#pragma once

#include "daemon/server/service.h"

struct bound {
    VEC(int) descriptors;
    char address[ADDRESS_TEXT_SIZE]; /* as in the setting, with this rank's port */
};

/* Makes a socket of `type` for each address that this host has, with the rank's offset on the port.
 * After a success the caller owns the descriptors and
 * their list. */
bool bind_all(struct bound *bound, int type, const struct port *port, const struct service *service,
              struct error *error);
