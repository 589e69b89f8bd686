#include "daemon/http/heard.h"

#include <linux/tcp.h>
#include <netinet/in.h>

bool socket_has_heard(int descriptor)
{
    struct tcp_info info = {0};
    getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_data_segs_in > 0;
}
