/* Preloaded into a launcher, so that its kernel seems to lack CONFIG_TCP_MD5SIG. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>
#include <unistd.h>

int setsockopt(int fd, int level, int optname, const void *optval, socklen_t optlen)
{
    if (level != IPPROTO_TCP || optname != TCP_MD5SIG_EXT)
        return (int)syscall(SYS_setsockopt, fd, level, optname, optval, optlen);
    errno = ENOPROTOOPT;
    return -1;
}
