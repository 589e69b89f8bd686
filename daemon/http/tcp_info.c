#include "daemon/http/tcp_info.h"

#include <linux/tcp.h>
#include <netinet/in.h>

static struct tcp_info info_of(int descriptor)
{
    struct tcp_info info = {0};
    getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info;
}

bool socket_has_received(int descriptor)
{
    return info_of(descriptor).tcpi_data_segs_in > 0;
}

/* The first read takes the socket's error. But an orderly close has our FIN acknowledged, and that
 * counts as a byte. */
bool socket_was_reset_unanswered(int descriptor)
{
    struct sockaddr peer;
    if (getpeername(descriptor, &peer, &(socklen_t){sizeof peer}) == 0)
        return false;
    struct tcp_info info = info_of(descriptor);
    return info.tcpi_data_segs_out == 0 && info.tcpi_bytes_acked == 0;
}
