/* `welford`: finds the command, reads its options and reports how it ended. */
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "client/cli/command.h"
#include "client/cli/output.h"
#include "client/cli/selection.h"
#include "proto/address.h"

static const struct command *const commands[] = {
    &push_command,   &query_command,  &compare_command, &watch_command,  &wait_command,
    &delete_command, &status_command, &forget_command,  &backup_command, &run_command,
};
#define COMMAND_COUNT (sizeof commands / sizeof(const struct command *))

static struct invocation invocation = {.timeout_ms = 10000};

static const struct option common_options[] = {
    {"server", 's', "HOST:PORT", "a node; repeat it or use commas for several",
     .list = &invocation.servers},
    {"cluster", 0, "NAME", "refuse a node of any other cluster", .string = &invocation.cluster},
    {"tls", 0, NULL, "use TLS, and trust the system's authorities", .flag = &invocation.tls},
    {"tls-ca", 0, "FILE", "use TLS, and trust only these authorities",
     .string = &invocation.tls_ca},
    {"token-file", 0, "FILE", "send the token in this file", .string = &invocation.token_file},
    {"timeout", 0, "DURATION", "how long to wait for a node to answer (10s)",
     .duration_ms = &invocation.timeout_ms},
    {"json", 0, NULL, "print JSON, for scripts", .flag = &invocation.json},
    {"help", 'h', NULL, "print this help", .flag = &invocation.help},
    {"version", 0, NULL, "print the version", .flag = &invocation.version},
    {0},
};

/* A command's own option takes the place of a common one. */
static bool has_option(const struct command *command, const char *name)
{
    for (const struct option *option = command->options; option->name; option++)
        if (strcmp(option->name, name) == 0)
            return true;
    return false;
}

static void print_help(const struct command *command)
{
    if (command) {
        printf("%s\nOptions:\n", command->usage);
        options_describe(command->options, stdout);
    } else {
        puts("Usage: welford COMMAND [OPTION]...\n\n"
             "Pushes samples to a Welford cluster, and asks it for their global statistics.\n\n"
             "Commands:");
        for (size_t i = 0; i < COMMAND_COUNT; i++)
            printf("  %-8s %s\n", commands[i]->name, commands[i]->summary);
        puts("\nOptions:");
    }
    for (const struct option *option = common_options; option->name; option++)
        if (!command || !has_option(command, option->name))
            options_describe((struct option[]){*option, {0}}, stdout);
    printf("\nThe server defaults to $WELFORD_SERVER, else " DEFAULT_SERVER ", and the\n"
           "cluster to $WELFORD_CLUSTER, else any. $WELFORD_TLS=1, $WELFORD_TLS_CA and\n"
           "$WELFORD_TOKEN_FILE stand for their options.\n\n"
           "Examples:\n%s\n%s",
           command ? command->examples
                   : "  welford push step.seconds 0.52 0.48\n"
                     "  welford query 'step.*' --fresh\n"
                     "  welford push --help\n",
           command && command->takes_program
               ? "Exit status: the command's own; 2 wrong usage; 126 or 127 it could not be run.\n"
               : "Exit status: 0 done; 1 refused with nothing sent, or nothing matched; 2 wrong\n"
                 "usage; 3 no answer in time, with nothing sent; 4 partly pushed.\n");
}

static const struct command *command_named(const char *name)
{
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}

/* Options may stand before the command, so their values must not be taken for it. */
static const struct command *find_command(const char *const *arguments, size_t count)
{
    const struct option *tables[COMMAND_COUNT + 2] = {common_options};
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        tables[i + 1] = commands[i]->options;
    for (size_t i = 0; i < count; i++) {
        const char *value = NULL;
        const struct option *option = options_find(tables, arguments[i], &value);
        if (option && !option->flag && !value)
            i++;
        else if (arguments[i][0] != '-' && strcmp(arguments[i], "help") != 0)
            return command_named(arguments[i]);
    }
    return NULL;
}

/* Returns how many of the arguments are welford's own, and stand before the program to run. */
static size_t count_own(const struct option *const *tables, const char *const *arguments,
                        size_t count)
{
    bool has_command = false;
    for (size_t i = 0; i < count; i++) {
        const char *value = NULL;
        const struct option *option = options_find(tables, arguments[i], &value);
        if (option && !option->flag && !value)
            i++;
        else if (has_command && strcmp(arguments[i], "--") == 0)
            return i + 1;
        else if (has_command && arguments[i][0] != '-')
            return i;
        else if (arguments[i][0] != '-' && strcmp(arguments[i], "help") != 0)
            has_command = true;
    }
    return count;
}

static enum exit_status run(const struct command *command, struct string_list words,
                            struct error *error)
{
    bool help_word = words.count > 0 && strcmp(words.items[0], "help") == 0;
    size_t name_at = help_word;
    if (!command && words.count > name_at)
        return usage_error(error, "unknown command \"%s\"",
                           TEXT_EXCERPT(text_of(words.items[name_at])));
    if (invocation.help || help_word) {
        print_help(command);
        return EXIT_DONE;
    }
    if (invocation.version) {
        puts("welford " WELFORD_VERSION);
        return EXIT_DONE;
    }
    if (!command || words.count == 0)
        return usage_error(error, "no command is given");
    if (words.count - 1 > command->max_operands)
        return usage_error(error, "\"%s\" is one argument too many%s",
                           TEXT_EXCERPT(text_of(words.items[command->max_operands + 1])),
                           selection.from || selection.to ? "; quote a time that has a space" : "");
    if (invocation.timeout_ms == 0)
        return usage_error(error, "--timeout must be above 0");
    for (size_t i = 0; i < invocation.servers.count; i++)
        if (!*invocation.servers.items[i])
            return usage_error(error, "--server is empty");
    invocation.operands = (struct string_list){words.items + 1, words.count - 1};
    return command->run(&invocation, error);
}

/* If a standard descriptor is closed, a socket would take its number and be read as input or
 * written to as output. So /dev/null takes its place, opened in the wrong direction so that using
 * it still fails. A program that this one runs finds the descriptor closed again. */
static void reserve_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_CLOEXEC | (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY));
}

int main(int argc, char **argv)
{
    reserve_standard_descriptors();
    invocation.ignored_sigpipe = signal(SIGPIPE, SIG_IGN) == SIG_IGN;

    const char *const *arguments = (const char *const *)argv + 1;
    size_t count = argc > 0 ? (size_t)argc - 1 : 0;
    const struct command *command = find_command(arguments, count);
    const struct option *tables[] = {command ? command->options : common_options,
                                     command ? common_options : NULL, NULL};
    size_t own = command && command->takes_program ? count_own(tables, arguments, count) : count;
    invocation.program = (struct string_list){(const char **)arguments + own, count - own};
    struct string_list words = {0};
    struct error error, output_error;
    bool parsed = options_parse(tables, arguments, own, &words, &error);
    /* If the command is unknown, report that rather than the options that could not be parsed. */
    enum exit_status status =
        parsed || (!command && words.count > 0) ? run(command, words, &error) : EXIT_USAGE;

    if (status != EXIT_DONE && invocation.json)
        json_put_error(output_json(), &error);
    bool written = output_finish(&output_error);
    if (status != EXIT_DONE)
        output_warn("%s", error.text);
    if (status == EXIT_USAGE)
        fprintf(stderr, "See \"welford %s%s--help\".\n", command ? command->name : "",
                command ? " " : "");
    if (!written)
        output_warn("%s", output_error.text);
    /* After a push, status 1 would invite pushing it again. */
    if (!written && status == EXIT_DONE)
        status = command == &push_command && !invocation.help ? EXIT_PARTLY_PUSHED : EXIT_REFUSED;
    options_free(tables, &words);
    return (int)status;
}
