#include "client/cli/screen.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <unistr.h>
#include <uniwidth.h>

#define ENTER "\033[?1049h\033[?25l"
#define LEAVE "\033[?25h\033[?1049l"
#define ERASE_BELOW "\033[J"
#define ERASE_LINE "\033[K"
#define HOME "\033[H"

static volatile sig_atomic_t entered;
static sigset_t caught;

void screen_leave(void)
{
    if (entered && write(STDOUT_FILENO, LEAVE, strlen(LEAVE)) >= 0)
        entered = false;
}

static void on_signal(int number)
{
    screen_leave();
    if (number != SIGTSTP)
        signal(number, SIG_DFL);
    raise(number == SIGTSTP ? SIGSTOP : number);
}

static void catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        sigaddset(&caught, numbers[i]);
        signal(numbers[i], on_signal);
    }
}

struct screen_size screen_size(void)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct screen_size){size.ws_row ? size.ws_row : 24, size.ws_col ? size.ws_col : 80};
}

static void draw_line(const uint8_t *line, size_t size, int columns)
{
    bool cut = u8_width(line, size, "UTF-8") > columns;
    size_t fits = cut ? 0 : size;
    for (int width = 0; fits < size;) {
        ucs4_t character;
        int bytes = u8_mbtouc(&character, line + fits, size - fits);
        width += uc_width(character, "UTF-8");
        if (width >= columns)
            break;
        fits += (size_t)bytes;
    }
    printf(ERASE_LINE "%.*s%s", (int)fits, line, cut ? "…" : "");
}

void screen_draw(const char *text)
{
    pid_t foreground = tcgetpgrp(STDOUT_FILENO);
    if (foreground > 0 && foreground != getpgrp())
        return; /* after bg, the terminal is the shell's */
    struct screen_size size = screen_size();
    sigset_t before;
    /* No signal may leave the screen in the middle of a frame. */
    catch_signals();
    sigprocmask(SIG_BLOCK, &caught, &before);
    fputs(entered ? HOME : ENTER HOME, stdout);
    entered = true;
    for (int row = 1; row <= size.rows; row++) {
        if (!*text) {
            fputs(ERASE_BELOW, stdout);
            break;
        }
        size_t length = strcspn(text, "\n");
        draw_line((const uint8_t *)text, length, size.columns);
        text += length + (text[length] == '\n');
        if (row < size.rows)
            putchar('\n');
    }
    fflush(stdout);
    sigprocmask(SIG_SETMASK, &before, NULL);
}
