#include "daemon/app/reloader.h"

#include <signal.h>
#include <stdio.h>

#include "daemon/base/log.h"
#include "daemon/config/hostfile.h"
#include "daemon/config/warning.h"
#include "daemon/server/protocol.h"
#include "proto/date.h"

#define SLOW_READ_US 5000000
#define LAST_READ_SECONDS 1
#define WARN_BEFORE_END_SECONDS (INT64_C(30) * 24 * 3600)

/* What a node can warn of. The first four are the files, in the order in which they are read. */
enum topic {
    TOPIC_TOKENS,
    TOPIC_CERTIFICATE,
    TOPIC_LAUNCHER,
    TOPIC_HOSTFILE,
    TOPIC_SLOW_READ,
    TOPIC_CERTIFICATE_END,
    TOPIC_COUNT,
};

/* A warning for each source that fails. */
struct fault {
    char text[WARNING_SIZE];
};

typedef VEC(struct fault) faults_t;

struct reloader {
    const struct config *config;
    pthread_t thread;

    pthread_mutex_t lock;  /* for the rest; never held during a read */
    struct server *server; /* NULL before the start and after the stop */
    bool has_thread;
    struct identity *identity;
    tokens_t tokens;
    char warnings[TOPIC_COUNT][WARNING_SIZE]; /* empty: none */
    const char *reading;                      /* the path that the thread is reading, or NULL */
    int64_t reading_since_us;
    faults_t faults;
};

/* mpirun ends the job at SIGHUP, but passes SIGUSR2 on to every rank. */
static sigset_t reload_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGUSR2);
    return signals;
}

void reloader_block_signals(void)
{
    sigset_t signals = reload_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

/* ---- With the lock held ---- */

/* Returns whether the warning has changed. */
static bool set_warning(struct reloader *reloader, enum topic topic, const char *text)
{
    char shown[WARNING_SIZE];
    text_escape(text_of(text), shown, sizeof shown);
    if (strcmp(shown, reloader->warnings[topic]) == 0)
        return false;
    memcpy(reloader->warnings[topic], shown, strlen(shown) + 1);
    return true;
}

static bool set_and_log(struct reloader *reloader, enum topic topic, const char *text)
{
    bool has_changed = set_warning(reloader, topic, text);
    if (has_changed && *text)
        log_warning("%s", reloader->warnings[topic]);
    return has_changed;
}

/* Gives only the day, so that hosts whose certificates were made together share a line. */
static bool check_certificate_end(struct reloader *reloader)
{
    char text[WARNING_SIZE] = "";
    const struct identity *identity = reloader->identity;
    int64_t left = identity ? identity->ends_unix - clock_unix_us() / 1000000 : INT64_MAX;
    if (left <= WARN_BEFORE_END_SECONDS)
        snprintf(text, sizeof text, "the certificate %s on %.10s%s. Renew it, and reload",
                 left < 0 ? "expired" : "expires",
                 date_format(identity->ends_unix, (char[DATE_TEXT_SIZE]){0}),
                 left < 0 ? ", so new clients refuse the node" : "");
    return set_and_log(reloader, TOPIC_CERTIFICATE_END, text);
}

static bool check_slow_read(struct reloader *reloader)
{
    char text[WARNING_SIZE] = "";
    if (reloader->reading && clock_monotonic_us() - reloader->reading_since_us > SLOW_READ_US)
        snprintf(text, sizeof text, "a reload is stuck, as the file system does not answer for %s",
                 reloader->reading);
    return set_and_log(reloader, TOPIC_SLOW_READ, text);
}

/* An operator asks one node, which must then know of every host's sources. Each logs for itself. */
static bool check_sources(struct reloader *reloader)
{
    if (!reloader->server)
        return false;
    struct service *service = &reloader->server->service;
    struct arena arena = {0};
    Welford__Status status = WELFORD__STATUS__INIT;
    PROTOCOLS_CALL(service, describe, service, &status, &arena);
    faults_t faults = {0};
    for (size_t i = 0; i < status.n_sources; i++) {
        const Welford__Source *source = status.sources[i];
        if (!*source->error)
            continue;
        char text[2 * WARNING_SIZE];
        snprintf(text, sizeof text, "a source fails (%s%s%s): %s", source->kind,
                 *source->target ? " " : "", TEXT_EXCERPT(text_of(source->target)), source->error);
        vec_push(&faults, (struct fault){0});
        text_escape(text_of(text), faults.at[faults.count - 1].text, WARNING_SIZE);
    }
    arena_free(&arena);
    bool has_changed = faults.count != reloader->faults.count;
    for (size_t i = 0; i < faults.count && !has_changed; i++)
        has_changed = strcmp(faults.at[i].text, reloader->faults.at[i].text) != 0;
    vec_free(&reloader->faults);
    reloader->faults = faults;
    return has_changed;
}

static void publish(struct reloader *reloader)
{
    if (!reloader->server)
        return;
    char **warnings = must_alloc((TOPIC_COUNT + reloader->faults.count) * sizeof *warnings);
    Piece__Condition condition = PIECE__CONDITION__INIT;
    condition.warnings = warnings;
    for (size_t i = 0; i < TOPIC_COUNT; i++)
        if (reloader->warnings[i][0])
            warnings[condition.n_warnings++] = reloader->warnings[i];
    for (size_t i = 0; i < reloader->faults.count; i++)
        warnings[condition.n_warnings++] = reloader->faults.at[i].text;
    condition.tokens = tokens_digest(&reloader->tokens);
    condition.settings = reloader->config->compared.at;
    condition.n_settings = reloader->config->compared.count;
    server_reload(reloader->server,
                  &(struct reloadable){reloader->identity, reloader->tokens, &condition});
    cluster_set_condition(reloader->server->service.cluster, &condition);
    free(warnings);
}

/* ---- On the reloader's thread ---- */

/* These two bracket a read, for which they let go of the lock. */
static void begin_read(struct reloader *reloader, const char *path)
{
    reloader->reading = path;
    reloader->reading_since_us = clock_monotonic_us();
    pthread_mutex_unlock(&reloader->lock);
}

static void end_read(struct reloader *reloader)
{
    pthread_mutex_lock(&reloader->lock);
    reloader->reading = NULL;
}

/* Each file takes effect by itself, so that a bad or a slow one does not hold back the others. */
static bool settle(struct reloader *reloader, enum topic topic, const char *name,
                   struct error *failure)
{
    if (failure) {
        error_prefix(failure, "a reload kept the old %s", name);
        log_error("%s", failure->text);
    }
    set_warning(reloader, topic, failure ? failure->text : "");
    check_slow_read(reloader);
    check_certificate_end(reloader);
    publish(reloader);
    return !failure;
}

static void reload_tokens(struct reloader *reloader)
{
    const char *path = reloader->config->tokens_file;
    struct error error;
    tokens_t tokens = {0};
    begin_read(reloader, path);
    bool is_good = tokens_read(path, &tokens, &error);
    end_read(reloader);
    if (is_good) {
        vec_free(&reloader->tokens);
        reloader->tokens = tokens;
    } else {
        vec_free(&tokens);
    }
    if (settle(reloader, TOPIC_TOKENS, "tokens", is_good ? NULL : &error))
        log_info("reloaded the tokens, of which there are %zu", reloader->tokens.count);
}

static void reload_certificate(struct reloader *reloader)
{
    const struct config *config = reloader->config;
    struct error error;
    begin_read(reloader, config->tls_cert);
    struct identity *identity = identity_read(config->tls_cert, config->tls_key, &error);
    end_read(reloader);
    if (identity) {
        identity_release(reloader->identity);
        reloader->identity = identity;
    }
    settle(reloader, TOPIC_CERTIFICATE, "certificate", identity ? NULL : &error);
    if (identity)
        log_info("reloaded the certificate, which is valid until %s",
                 date_format(identity->ends_unix, (char[DATE_TEXT_SIZE]){0}));
}

static void reload_warning(struct reloader *reloader)
{
    char text[WARNING_SIZE];
    begin_read(reloader, reloader->config->warnings_file);
    warning_read(reloader->config->warnings_file, text);
    end_read(reloader);
    if (set_and_log(reloader, TOPIC_LAUNCHER, text))
        publish(reloader);
}

static void reload_hostfile(struct reloader *reloader)
{
    const struct config *config = reloader->config;
    struct error error;
    config_names hosts = {0}, logins = {0};
    begin_read(reloader, config->hostfile);
    bool is_good = hostfile_read(config->hostfile, config->node, &hosts, &logins, &error);
    end_read(reloader);
    if (is_good && reloader->server)
        cluster_expect(reloader->server->service.cluster, &hosts);
    if (settle(reloader, TOPIC_HOSTFILE, "hostfile", is_good ? NULL : &error))
        log_info("reloaded the hostfile, whose hosts number %zu", hosts.count);
    hosts_free(&hosts);
    hosts_free(&logins);
}

static void reload(struct reloader *reloader)
{
    const struct config *config = reloader->config;
    if (config->tokens_file)
        reload_tokens(reloader);
    if (config->tls_cert)
        reload_certificate(reloader);
    if (config->warnings_file)
        reload_warning(reloader);
    /* Under the service, the launcher follows the hostfile. */
    if (config->expected_hosts.count > 0 && !config->launcher)
        reload_hostfile(reloader);
}

static void *run(void *argument)
{
    struct reloader *reloader = argument;
    sigset_t signals = reload_signals();
    for (bool is_running = true; is_running;) {
        int number;
        sigwait(&signals, &number);
        pthread_mutex_lock(&reloader->lock);
        if ((is_running = reloader->server != NULL)) {
            log_info("reloading, on SIG%s", sigabbrev_np(number));
            reload(reloader);
        }
        pthread_mutex_unlock(&reloader->lock);
    }
    return NULL;
}

/* ---- On the other threads ---- */

struct reloader *reloader_new(const struct config *config)
{
    struct reloader *reloader = must_zalloc(sizeof *reloader);
    reloader->config = config;
    pthread_mutex_init(&reloader->lock, NULL);
    reloader->identity = identity_hold(config->identity);
    reloader->tokens = tokens_copy(&config->tokens);
    if (config->warnings_file)
        warning_read(config->warnings_file, reloader->warnings[TOPIC_LAUNCHER]);
    return reloader;
}

void reloader_start(struct reloader *reloader, struct server *server)
{
    pthread_mutex_lock(&reloader->lock);
    if (reloader->warnings[TOPIC_LAUNCHER][0])
        log_warning("%s", reloader->warnings[TOPIC_LAUNCHER]);
    reloader->server = server;
    check_certificate_end(reloader);
    publish(reloader);
    reloader->thread = thread_start("reload", run, reloader);
    reloader->has_thread = true;
    pthread_mutex_unlock(&reloader->lock);
}

void reloader_tick(struct reloader *reloader)
{
    pthread_mutex_lock(&reloader->lock);
    bool has_changed = check_slow_read(reloader);
    has_changed |= check_sources(reloader);
    if (check_certificate_end(reloader) || has_changed)
        publish(reloader);
    pthread_mutex_unlock(&reloader->lock);
}

void reloader_stop(struct reloader *reloader)
{
    pthread_mutex_lock(&reloader->lock);
    reloader->server = NULL;
    if (reloader->has_thread)
        pthread_kill(reloader->thread, SIGHUP);
    pthread_mutex_unlock(&reloader->lock);
}

bool reloader_free(struct reloader *reloader)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += LAST_READ_SECONDS;
    if (reloader->has_thread && pthread_timedjoin_np(reloader->thread, NULL, &deadline) != 0)
        return false;
    identity_release(reloader->identity);
    vec_free(&reloader->tokens);
    vec_free(&reloader->faults);
    free(reloader);
    return true;
}
