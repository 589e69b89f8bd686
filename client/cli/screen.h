/* Standard output as a terminal that is drawn again and again. It uses the alternate screen, and
 * leaves it also when a signal ends or suspends the program. */
#pragma once

struct screen_size {
    int rows, columns;
};

struct screen_size screen_size(void);

/* Shows `text`, whose lines have no control characters, cut to the terminal's size. A job in the
 * background shows nothing. */
void screen_draw(const char *text);

void screen_leave(void);
