#include "daemon/scrape/transfer.h"

#include <strings.h>

#include "daemon/base/log.h"
#include "proto/duration.h"

#define ACCEPT                                                                                     \
    "Accept: text/plain;version=1.0.0;escaping=allow-utf-8,text/plain;version=0.0.4;q=0.9,"        \
    "*/*;q=0.1"

#define fail(error, ...) error_set(error, REASON(FAILED), __VA_ARGS__)

static bool check_status(const struct transfer *transfer, struct error *error)
{
    long status = 0;
    curl_easy_getinfo(transfer->request, CURLINFO_RESPONSE_CODE, &status);
    const char *advice = "";
    if (status / 100 == 3)
        advice = ", and a redirect is not followed";
    else if (status == 401)
        advice = ". Check the URL's user and --scrape-password";
    return status == 200 || fail(error, "it answers with HTTP status %ld%s", status, advice);
}

/* ---- libcurl's callbacks. Those that take bytes return 0 to end the request ---- */

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature */
static size_t on_header(char *data, size_t one, size_t size, void *context)
{
    static const char name[] = "Transfer-Encoding:";
    struct transfer *transfer = context;
    transfer->is_chunked |= size >= sizeof name && strncasecmp(data, name, sizeof name - 1) == 0;
    if ((transfer->header_bytes += one * size) <= TRANSFER_MAX_HEADER_BYTES)
        return size;
    return fail(&transfer->fault, "its headers are longer than %u bytes",
                TRANSFER_MAX_HEADER_BYTES);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature */
static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    if (*transfer->is_stopped || !check_status(transfer, &transfer->fault))
        return 0;
    if ((transfer->body_bytes += one * size) > (size_t)TRANSFER_MAX_MIB << 20)
        return fail(&transfer->fault, "its answer is longer than %d MiB", TRANSFER_MAX_MIB);
    return points_read(transfer->points, (struct text){data, size}, &transfer->fault) ? size : 0;
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *to)
{
    (void)purpose;
    struct transfer *transfer = context;
    if (address_is_own(&to->addr))
        return socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
    transfer->met_other_host = true;
    return CURL_SOCKET_BAD;
}

/* ---- Requests ---- */

void transfer_init(struct transfer *transfer, const struct target *target,
                   const struct scrape_settings *settings, const atomic_bool *is_stopped)
{
    *transfer = (struct transfer){.request = curl_easy_init(),
                                  .headers = curl_slist_append(NULL, ACCEPT),
                                  .timeout_ms = settings->timeout_ms,
                                  .is_stopped = is_stopped};
    CURL *request = transfer->request;
    if (!request || !transfer->headers)
        log_fatal("libcurl is out of memory");
    curl_easy_setopt(request, CURLOPT_URL, target->url);
    curl_easy_setopt(request, CURLOPT_PROXY, ""); /* not the environment's */
    curl_easy_setopt(request, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(request, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(request, CURLOPT_TIMEOUT_MS, (long)int64_min(transfer->timeout_ms, INT32_MAX));
    curl_easy_setopt(request, CURLOPT_ACCEPT_ENCODING, "gzip");
    curl_easy_setopt(request, CURLOPT_USERAGENT, "welfordd/" WELFORD_VERSION);
    curl_easy_setopt(request, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(request, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(request, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(request, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(request, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(request, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(request, CURLOPT_OPENSOCKETDATA, transfer);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Otherwise a request that times out still waits for DNS, and the other targets with it. */
    curl_easy_setopt(request, CURLOPT_QUICK_EXIT, 1L);
#endif
    if (settings->ca_file) {
        curl_easy_setopt(request, CURLOPT_CAINFO, settings->ca_file);
        curl_easy_setopt(request, CURLOPT_CAPATH, NULL);
    }
    if (target->user) {
        curl_easy_setopt(request, CURLOPT_USERNAME, target->user);
        curl_easy_setopt(request, CURLOPT_PASSWORD, settings->password);
    }
}

void transfer_begin(struct transfer *transfer, struct points *points)
{
    transfer->points = points;
    transfer->header_bytes = transfer->body_bytes = 0;
    transfer->is_chunked = transfer->met_other_host = false;
    transfer->fault.text[0] = '\0';
}

static bool explain(const struct transfer *transfer, CURLcode result, struct error *error)
{
    long number = 0;
    curl_easy_getinfo(transfer->request, CURLINFO_OS_ERRNO, &number);
    switch (result) {
    case CURLE_COULDNT_CONNECT:
        if (transfer->met_other_host)
            return fail(error, "its name resolves to an address that is not this host's");
        return number ? fail(error, "cannot connect: %s", strerror((int)number))
                      : fail(error, "cannot connect");
    case CURLE_OPERATION_TIMEDOUT:
        return fail(error, "it gives no whole answer within the --scrape-timeout of %s",
                    duration_format(transfer->timeout_ms, (char[DURATION_TEXT_SIZE]){0}));
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_GOT_NOTHING:
        return fail(error, "its answer broke off");
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
        return fail(error, "its answer is not HTTP");
    case CURLE_PEER_FAILED_VERIFICATION:
        return fail(error, "its certificate has ended, is not for the URL's host, or is not from "
                           "an authority of the system or of --scrape-ca");
    case CURLE_SSL_CACERT_BADFILE:
        return fail(error, "cannot read the authorities' certificates. Check --scrape-ca");
    default:
        return fail(error, "%s", curl_easy_strerror(result));
    }
}

bool transfer_end(struct transfer *transfer, CURLcode result, struct error *error)
{
    if (transfer->fault.text[0]) {
        *error = transfer->fault;
        return false;
    }
    if (result != CURLE_OK)
        return explain(transfer, result, error);
    curl_off_t length = -1;
    curl_easy_getinfo(transfer->request, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    return check_status(transfer, error) &&
           points_finish(transfer->points, length >= 0 || transfer->is_chunked, error);
}

void transfer_free(struct transfer *transfer)
{
    curl_easy_cleanup(transfer->request);
    curl_slist_free_all(transfer->headers);
}
