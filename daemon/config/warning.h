/* The file that --warnings names, in which welford-launch leaves a warning about this host. */
#pragma once

#define WARNING_SIZE 512 /* holds any one warning of a host, with its NUL */

/* Gives the file's lines as one, safe to show and cut short if need be. A missing file gives an
 * empty text, and one that cannot be read gives the cause. */
void warning_read(const char *path, char text[WARNING_SIZE]);
